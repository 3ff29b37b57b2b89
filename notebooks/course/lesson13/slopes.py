"""A widget that holds the slope that a `backward` claims against the one that can be measured."""

from collections.abc import Callable
from typing import NamedTuple

import ipywidgets as widgets
import torch
from matplotlib.figure import Figure

from autograd_viz.parts import FLOWS, GOOD, HAZARD, INK, MUTED, Display, Template, say

from .. import Live, figure, note, side_by_side, source, stack
from ..kit.snippets import brief, fresh_names, run
from ..kit.texts import labelled

Loss = Callable[[torch.Tensor], torch.Tensor]


class Formulas(NamedTuple):
    forward: str
    backward: str


FORMULAS = {
    Template("square, ignores grad"): Formulas("x**2", "2 * x"),
    Template("square, forgets the 2"): Formulas("x**2", "grad * x"),
    Template("square, right"): Formulas("x**2", "grad * 2 * x"),
    Template("sine, wrong sign"): Formulas("x.sin()", "grad * -x.cos()"),
    Template("ReLU"): Formulas("x.relu()", "grad * (x > 0)"),
    Template("round, straight through"): Formulas("x.round()", "grad"),
    Template("gradient reversal"): Formulas("x.clone()", "-grad"),
}

_CLASS = """\
class Mine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return {forward}

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return {backward}

loss = {factor} * Mine.apply(x)"""

_STEP = 1e-6  # gradcheck's
_SAME_SLOPE = 1e-3
_JUMP = 0.1
_EDGE = 2.5


def judge_slope(formulas: Formulas, at: float, factor: int) -> Display:
    code = _CLASS.format(factor=factor, **formulas._asdict())
    x = torch.tensor(at, dtype=torch.float64, requires_grad=True)
    names = fresh_names()
    names["x"] = x
    run(code, names)

    def loss(x: torch.Tensor) -> torch.Tensor:
        return factor * names["Mine"].apply(x)

    (claimed,) = torch.autograd.grad(names["loss"], x)
    measured, verdict = _measure(loss, x.detach(), claimed)
    if torch.autograd.gradcheck(names["Mine"].apply, (x,), raise_exception=False):
        checked = say("`gradcheck(Mine.apply, (x,))` passes at this `x`.")
    elif measured is not None and abs(measured - claimed) <= _SAME_SLOPE:
        checked = say(
            "`gradcheck(Mine.apply, (x,))` fails at this `x`. "
            "It does not use your `factor`: it tries `grad` = 1, and also `grad` = 0."
        )
    else:
        checked = say("`gradcheck(Mine.apply, (x,))` fails at this `x`.")
    plot = _plot(loss, x.detach(), claimed, measured)
    return stack(side_by_side(source(code), plot), verdict, note(checked))


def _measure(
    loss: Loss, x: torch.Tensor, claimed: torch.Tensor
) -> tuple[torch.Tensor | None, Display]:
    """The true slope, if there is one, and a verdict on the claim."""
    below, here, above = (loss(x + step) for step in (-_STEP, 0, _STEP))
    left, right = (here - below) / _STEP, (above - here) / _STEP
    measured, claim = (left + right) / 2, brief(claimed)
    if abs(above - below) > _JUMP:
        text = say("The loss jumps here. `backward` claims a slope of {claim}.", claim=claim)
        return None, note(text, say("No true slope."))
    if abs(left - right) > _SAME_SLOPE:
        text = say(
            "The loss has a corner here: the slope is {left} on the left and {right} on the "
            "right. `backward` claims {claim}.",
            left=brief(left),
            right=brief(right),
            claim=claim,
        )
        return None, note(text, say("No true slope."))
    text = say(
        "The measured slope is {slope}, and `backward` claims {claim}.",
        slope=brief(measured),
        claim=claim,
    )
    if abs(measured - claimed) > _SAME_SLOPE:
        return measured, note(text, say("They differ."), HAZARD)
    return measured, note(text, say("They agree here."), GOOD)


def _plot(
    loss: Loss, x: torch.Tensor, claimed: torch.Tensor, measured: torch.Tensor | None
) -> Display:
    plot = Figure(figsize=(4.2, 2.6), dpi=100)
    axes = plot.add_axes((0.13, 0.16, 0.85, 0.71), xlim=(-_EDGE, _EDGE), xticks=[-2, 0, 2])
    xs = torch.linspace(-_EDGE, _EDGE, 501)
    axes.plot(xs, loss(xs), color=MUTED, linewidth=1.2)
    axes.margins(y=0.25)
    axes.set_ylim(axes.get_ylim())  # so that the axis does not follow the two lines
    axes.locator_params("y", nbins=3)
    near = torch.tensor([-0.7, 0.7])
    if measured is not None:
        line = loss(x) + measured * near
        axes.plot(x + near, line, color=FLOWS.line, linewidth=5, alpha=0.5, label=say("measured"))
    line = loss(x) + claimed * near
    axes.plot(x + near, line, "--", color=HAZARD.line, linewidth=2, label=say("claimed"))
    axes.plot(x, loss(x), "o", color=INK, markersize=5)
    axes.set(xlabel="x", ylabel="loss")
    plot.legend(loc="upper center", ncols=2, frameon=False, borderaxespad=0)
    return figure(plot, say("The thin line is the loss. The dot is at `x` = {x}.", x=brief(x)))


def slope_explorer() -> Live:
    formulas = widgets.Dropdown(options=labelled(FORMULAS), description=say("Function"))
    x = widgets.FloatSlider(1, min=-2, max=2, step=0.25, description="x")
    factor = widgets.IntSlider(-1, min=-2, max=2, description=say("factor"))
    return Live(
        say("The true slope, and the one that backward claims"),
        lambda: judge_slope(formulas.value, x.value, factor.value),
        [formulas, [x, factor]],
    )
