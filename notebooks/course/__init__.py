"""What only the lessons need.

`lessonNN` holds one lesson's quizzes, exercises and widgets, `kit` what they are built with, and
`gan` the toy GAN of lessons 06 and 07.
"""

from autograd_viz.parts import Markup, note, side_by_side, source

from .kit.errors import raises, warns
from .kit.exercise import Exercise
from .kit.expectations import Wrong, expect, expect_tensor
from .kit.in_step import in_step
from .kit.live import Live
from .kit.output import figure, stack, table
from .kit.quiz import Option, Quiz

__all__ = [
    "Exercise",
    "Live",
    "Markup",
    "Option",
    "Quiz",
    "Wrong",
    "expect",
    "expect_tensor",
    "figure",
    "in_step",
    "note",
    "raises",
    "side_by_side",
    "source",
    "stack",
    "table",
    "warns",
]
