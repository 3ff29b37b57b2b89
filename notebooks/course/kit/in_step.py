"""Several backward passes under one stepper."""

from collections.abc import Mapping

from autograd_viz.parts import (
    BackwardPicture,
    Composed,
    Display,
    StepControls,
    bold,
    side_by_side,
    stack,
)


class Passes(Composed):
    """A pass with fewer steps waits, finished, for the others."""

    def __init__(self, passes: Mapping[str, BackwardPicture]) -> None:
        self._pages = {label: [*done.steps, done] for label, done in passes.items()}
        self._count = max(map(len, self._pages.values()))

    def page(self, number: int) -> Display:
        shown = {label: each[min(number, len(each) - 1)] for label, each in self._pages.items()}
        return side_by_side(*(stack(bold(label), page) for label, page in shown.items()))

    def parts(self) -> Display:
        return self.page(self._count - 1)

    def _ipython_display_(self) -> None:
        controls = StepControls(self._count, lambda number: self.page(number)._repr_html_())
        controls.show_over(self, key=str(self))


def in_step(passes: Mapping[str, BackwardPicture]) -> Passes:
    """Step through the results of `av.backward` together, each under its label."""
    return Passes(passes)
