"""A widget that runs the lines of a training step in the order that the learner chooses."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isclose
from typing import Any, NamedTuple

import ipywidgets as widgets

from autograd_viz.parts import GOOD, HAZARD, Display, paragraph, say

from .. import Live, note, side_by_side, stack, table
from ..kit.errors import error_note
from ..kit.snippets import fresh_names, isolated, run

STEPS = 3
START = 2.0
# Clipping acts in the first two steps and not in the third, so each line can leave a mark.
SETUP = f"""
from torch.nn.utils import clip_grad_norm_
w = torch.tensor({START}, requires_grad=True)
opt = torch.optim.SGD([w], lr=1.0)
scheduler = torch.optim.lr_scheduler.ExponentialLR(opt, gamma=0.5)
scaler = torch.amp.GradScaler("cpu", init_scale=1000)
"""
PLAIN = (
    "opt.zero_grad()",
    "loss = w**4",
    "loss.backward()",
    "clip_grad_norm_([w], 1.0)",
    "opt.step()",
    "scheduler.step()",
)
SCALED = (
    "opt.zero_grad()",
    "loss = w**4",
    "scaler.scale(loss).backward()",
    "scaler.unscale_(opt)",
    "clip_grad_norm_([w], 1.0)",
    "scaler.step(opt)",
    "scaler.update()",
    "scheduler.step()",
)


class StepValues(NamedTuple):
    gradient: float | None
    rate: float
    weight: float


@dataclass(frozen=True)
class LineRun:
    line: str
    before: StepValues
    after: StepValues
    warned: bool


@dataclass
class Training:
    """`steps` holds the lines that finished. After an error, the last step is not whole."""

    order: Sequence[str]
    steps: list[list[LineRun]] = field(default_factory=list)
    error: Exception | None = None

    @property
    def weights(self) -> list[float]:
        """`w` at the end of each whole step."""
        return [step[-1].after.weight for step in self.steps if len(step) == len(self.order)]


def _values(names: dict[str, Any]) -> StepValues:
    w, rate = names["w"], names["opt"].param_groups[0]["lr"]
    return StepValues(None if w.grad is None else w.grad.item(), rate, w.item())


def train(order: Sequence[str]) -> Training:
    names, training = fresh_names(), Training(order)
    with isolated():
        run(SETUP, names)
        for _ in range(STEPS):
            training.steps.append(step := [])
            for line in order:
                before = _values(names)
                with warnings.catch_warnings(record=True, action="always") as caught:
                    try:
                        run(line, names)
                    except Exception as error:
                        training.error = error
                        return training
                step.append(LineRun(line, before, _values(names), bool(caught)))
    return training


def first_difference(training: Training, usual: Training) -> int | None:
    """The number of the first step that ends with another weight."""
    pairs = enumerate(zip(training.weights, usual.weights, strict=False), 1)
    return next((n for n, (one, other) in pairs if not isclose(one, other, rel_tol=1e-4)), None)


def _number(value: float | None) -> str:
    return "None" if value is None else f"{value:.5g}"


def _change(before: float | None, after: float | None) -> str:
    old, new = _number(before), _number(after)
    return new if old == new else f"{old} → {new}"


def _lines_table(training: Training, number: int) -> Display:
    if number > len(training.steps):
        return note(say("Step {number} did not run.", number=number))
    rows = [
        [f"`{each.line}`", *map(_change, each.before, each.after)]
        for each in training.steps[number - 1]
    ]
    return table([say("Line of step {number}", number=number), "`w.grad`", "`lr`", "`w`"], rows)


def _weights_table(training: Training, usual: Training) -> Display:
    yours = [*map(_number, training.weights), *[say("not reached")] * STEPS]
    rows = zip(range(1, STEPS + 1), yours, map(_number, usual.weights), strict=False)
    return table([say("After step"), say("Your `w`"), say("Usual `w`")], rows)


def _verdict(training: Training, usual: Training) -> Display:
    if training.error:
        line = training.order[len(training.steps[-1])]
        where = say("Step {number} stops at `{line}`.", number=len(training.steps), line=line)
        return stack(note(where), error_note(training.error))
    warned = [each.line for step in training.steps for each in step if each.warned]
    warning = say("PyTorch gives a warning at `{line}`.", line=warned[0]) if warned else ""
    number = first_difference(training, usual)
    if number is None:
        same = say("After each step, `w` is the same as in the usual order.")
        return note(paragraph(same, warning), say("The usual weights."), GOOD)
    if set(training.weights) == {START}:
        what = say("`w` never moves.")
    else:
        what = say("`w` first differs from the usual order in step {number}.", number=number)
    return note(paragraph(what, warning), say("Different weights, and no error."), HAZARD)


def order_explorer() -> Live:
    lines = widgets.Select(options=PLAIN, rows=len(SCALED), layout={"width": "260px"})
    up = widgets.Button(description=say("Move up"))
    down = widgets.Button(description=say("Move down"))
    reset = widgets.Button(description=say("Usual order"))
    scaled = widgets.Checkbox(description=say("use a GradScaler"), indent=False)
    shown = widgets.IntSlider(1, min=1, max=STEPS, description=say("show step"))
    usual = train(PLAIN)  # The scaler changes no weight, so this serves both kinds of step.

    def move(distance: int) -> None:
        order, line = list(lines.options), lines.value
        place = max(0, order.index(line) + distance)
        order.remove(line)
        order.insert(place, line)
        lines.options = order
        lines.value = line

    def start_again(_event: object) -> None:
        lines.options = SCALED if scaled.value else PLAIN

    def draw() -> Display:
        training = train(lines.options)
        tables = _lines_table(training, shown.value), _weights_table(training, usual)
        return stack(_verdict(training, usual), side_by_side(*tables))

    up.on_click(lambda _: move(-1))
    down.on_click(lambda _: move(1))
    reset.on_click(start_again)
    scaled.observe(start_again, "value")
    return Live(
        say("Click a line, and move it. Your order runs for three steps."),
        draw,
        [[lines, widgets.VBox([up, down, reset]), widgets.VBox([scaled, shown])]],
    )
