"""The controls that walk through a trace."""

import ipywidgets as widgets

from ..widgets import StepControls
from .view import PANELS, TraceView


class Stepper(StepControls):
    def __init__(self, steps: TraceView) -> None:
        self._steps = steps
        switches = [
            widgets.Checkbox(True, description=label(), indent=False, layout={"width": "auto"})
            for label in PANELS.values()
        ]
        super().__init__(len(steps.trace.steps), self._step, switches)

    def show(self) -> None:
        self.show_over(self._steps, key="\n".join(self._steps.trace.lines))

    def _step(self, number: int) -> str:
        shown = [panel for panel, switch in zip(PANELS, self.switches, strict=True) if switch.value]
        return self._steps.html(number, shown)
