"""The pictures that `backward` returns: the finished pass, and each step of it."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...sentences import paragraph, say
from ...snapshots import Backward
from ...torch_access.collector import collector_paused
from .. import text
from ..graph import layout
from ..graph.diagram import Diagram
from ..graph.fitting import fitted
from ..picture import Picture
from ..scene import MARGIN, WIDEST, Curve, Rect, Scene, Text
from ..style import FAINT, INK, MUTED, PAPER
from .history import PassHistory
from .storyboard import Storyboard
from .words import StepWords, closing

if TYPE_CHECKING:
    import graphviz

# The words stand under a low graph and beside a tall one, so that they stay near the controls.
_LOW, _TALLEST = 440, 1000
_WINDOW = 560  # a step of a taller graph shows this much of it, around the node that runs
_NARROWEST, _COLUMN = 430, 300  # two of the narrowest stand side by side
_HEADING, _SIZE, _ROW = 24, 13, 18


class _Stage:
    """What all the pictures of one pass share."""

    def __init__(self, history: PassHistory) -> None:
        boards: dict[int, Storyboard] = {}

        def reword(diagram: Diagram) -> Diagram:
            board = Storyboard(history, diagram)
            boards[id(board.roomy)] = board
            return board.roomy

        with collector_paused():
            room = WIDEST - 2 * MARGIN, _TALLEST
            self.layout = fitted(history.graph, _fits, panel=room, reword=reword)
        self.board = boards[id(self.layout.diagram)]

    def paint(self, step: int, heading: str, sentences: list[str]) -> Scene:
        placed = replace(self.layout, diagram=self.board.after(step))
        width, height = placed.size
        is_beside = height > _LOW and width + _COLUMN <= WIDEST
        column = min(WIDEST - width, 1.4 * _COLUMN)
        scene = Scene(round(width + column if is_beside else max(width, _NARROWEST)), 0)
        if height > _WINDOW + 2 * _ROW and step <= len(self.board.visits):
            height = _draw_window(scene, placed, self.board.visits[step - 1].box)
        else:
            layout.draw(scene, placed, (0, _HEADING))
        title = text.fit(heading, _SIZE, scene.width - 2 * MARGIN, bold=True)
        scene.shapes.append(Text(MARGIN, _HEADING - 2, title, _SIZE, INK, True, "start"))
        left, y = (width, _HEADING + 8.0) if is_beside else (MARGIN, _HEADING + height + 2)
        for sentence in sentences:
            for row in text.wrap(sentence, _SIZE, scene.width - left - MARGIN):
                y += _ROW
                scene.shapes.append(Text(left, y, row, _SIZE, INK, anchor="start"))
            y += 6 if is_beside else 0
        scene.height = max(y - 4, _HEADING + height)
        scene.finish(placed.diagram.note, "")
        return scene

    def to_graphviz(self, step: int, sentence: str) -> "graphviz.Digraph":
        return layout.to_graphviz(self.board.after(step), self.layout.direction, sentence)


def _draw_window(scene: Scene, placed: layout.Layout, box: int) -> float:
    """Returns its height. A dashed line marks an edge beyond which the graph goes on."""
    width, height = placed.size
    top, bottom = _HEADING + 6, _HEADING + _WINDOW
    # It moves by half its height, so that most steps leave the boxes where they were.
    most, stride = height + 4 - _WINDOW, _WINDOW / 2
    moves = round((most + 0.7 * _WINDOW - placed.depth_of(box)) / stride)
    hidden = max(most - max(moves, 0) * stride, 0)
    layout.draw(scene, placed, (0, _HEADING - hidden))
    scene.shapes += [Rect(1, 0, width, top, PAPER), Rect(1, bottom, width, height, PAPER)]
    for y, goes_on in (top, hidden > 0), (bottom, hidden < most):
        if goes_on:
            words, ends = say("the graph goes on"), ((MARGIN, y), (width - MARGIN, y))
            room = text.width(words, 10) + 8
            scene.shapes += [
                Curve((ends[0], *ends, ends[1]), FAINT, dashed=True, thickness=1),
                Rect((width - room) / 2, y - 6, room, 12, PAPER),
                Text(width / 2, y + 4, words, 10, MUTED),
            ]
    return _WINDOW + 4


def _fits(placed: layout.Layout) -> bool:
    width, height = placed.size
    return width <= (WIDEST if height <= _LOW else WIDEST - _COLUMN) and height <= _TALLEST


class BackwardStep(Picture):
    """One step of a backward pass: the node that ran, what it got, and what it sent.

    Attributes:
        sentence: What happened in this step.
        svg: The picture, as the text of an SVG file.
    """

    def __init__(self, stage: _Stage, number: int) -> None:
        self._stage, self._number, self._words = stage, number, StepWords(stage.board, number)

    @cached_property
    def sentence(self) -> str:
        return paragraph(*self._words.sentences())

    def __str__(self) -> str:
        return f"{self._words.heading()}. {self.sentence}"

    def to_graphviz(self) -> "graphviz.Digraph":
        return self._stage.to_graphviz(self._number, str(self))

    def _draw(self) -> Scene:
        return self._stage.paint(self._number, self._words.heading(), self._words.sentences())


class BackwardPicture(Picture):
    """A backward pass that has run. A notebook shows it as a stepper, and `str()` tells each step.

    `save("pass.svg")` writes the picture of the finished pass, and `to_graphviz()` gives it as a
    graph to restyle.

    Attributes:
        steps: A picture for each node, in the order in which they ran, or for each folded box.
        sentence: The closing line: who got a gradient, and what was odd on the way.
        svg: The picture of the finished pass, as the text of an SVG file.
    """

    def __init__(self, snapshot: Backward) -> None:
        self._seen = snapshot

    @cached_property
    def steps(self) -> list[BackwardStep]:
        return [BackwardStep(self._stage, n + 1) for n in range(len(self._stage.board.visits))]

    @cached_property
    def sentence(self) -> str:
        return paragraph(*closing(self._history))

    def __str__(self) -> str:
        lines = *map(str, self.steps), self._stage.layout.diagram.note, self.sentence
        return "\n".join(filter(None, lines))

    def to_graphviz(self) -> "graphviz.Digraph":
        return self._stage.to_graphviz(len(self.steps) + 1, self.sentence)

    def _ipython_display_(self) -> None:
        from ..widgets import StepControls  # ipywidgets is slow to import

        pages = [*self.steps, self]
        controls = StepControls(len(pages), lambda number: pages[number]._repr_html_())
        if self._seen.error:
            controls.slider.value = len(self.steps)
        controls.show_over(self, key=str(self))

    @cached_property
    def _history(self) -> PassHistory:
        return PassHistory(self._seen)

    @cached_property
    def _stage(self) -> _Stage:
        return _Stage(self._history)

    def _draw(self) -> Scene:
        heading = say("The pass has stopped") if self._seen.error else say("The finished pass")
        return self._stage.paint(len(self.steps) + 1, heading, closing(self._history))
