"""A gradient in a few characters, and what can become of one."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from ...sentences import Template, say
from ...snapshots import Got, Gradient, NodeRun
from ..terms import norm_words, shape

_MOST_TERMS, _LONGEST_SUM = 4, 44


class Mishap(Enum):
    """Its words in a box, in a step, and for the first one in a whole pass or a folded box."""

    NAN = (
        Template("NaN from here"),
        Template("Here the gradient on its way to {name} becomes NaN."),
        Template("NaN first appears at {name}."),
    )
    INFINITE = (
        Template("infinite from here"),
        Template("Here the gradient on its way to {name} becomes infinite."),
        Template("An infinite gradient first appears at {name}."),
    )
    ZERO = (
        Template("zero from here"),
        Template("Here the gradient on its way to {name} becomes zero."),
        Template("A gradient first becomes all zeros at {name}."),
    )

    def __init__(self, in_box: Template, in_step: Template, first: Template) -> None:
        self.in_box, self.in_step, self.first = in_box, in_step, first


class Befallen(NamedTuple):
    mishap: Mishap
    place: int  # whose gradient it is


def mishap(before: Sequence[Gradient], after: Gradient) -> Mishap | None:
    states = {each.state for each in before}
    if "unread" in states or not before or _is_empty(after):
        return None
    if after.has_nan:
        return None if any(each.has_nan for each in before) else Mishap.NAN
    if after.state == "not finite":
        return None if "not finite" in states else Mishap.INFINITE
    return Mishap.ZERO if after.state == "zero" and states - {"zero", "none"} else None


def mishaps(run: NodeRun, arrivals: Sequence[Sequence[Gradient]]) -> Iterator[Befallen]:
    """In the sum of what arrived, in a hook, or in the node's own work."""
    for got, parts in zip(run.got, arrivals, strict=True):
        for before, after in (parts, total_of(got)), ([total_of(got)], got.gradient):
            if found := mishap(before, after):
                yield Befallen(found, run.place)
    for sent in run.sent:
        if found := mishap([got.gradient for got in run.got], sent.gradient):
            yield Befallen(found, sent.target)


def total_of(got: Got) -> Gradient:
    return got.arrived or got.gradient


def is_there(gradient: Gradient) -> bool:
    return gradient.state != "none"


def is_all_zeros(gradients: Sequence[Gradient]) -> bool:
    return {each.state for each in gradients if is_there(each) and not _is_empty(each)} == {"zero"}


def _is_empty(gradient: Gradient) -> bool:
    return 0 in (gradient.shape or ())


def brief(gradient: Gradient) -> str:
    """Its values if they are few, or else its size."""
    if not is_there(gradient):
        return "None"
    if gradient.values or _is_empty(gradient):
        return gradient.values or "[]"
    if gradient.state == "set":
        return norm_words(gradient.norm)
    if gradient.state == "not finite":
        return say("NaN values") if gradient.has_nan else say("inf values")
    return say("all zeros") if gradient.state == "zero" else say("values unknown")


def label(gradient: Gradient) -> str:
    is_short = gradient.values or not is_there(gradient)
    return brief(gradient) if is_short else f"{shape(gradient.shape)} · {brief(gradient)}"


def phrase(gradient: Gradient) -> str:
    """For a slot in a sentence."""
    if gradient.values or not is_there(gradient) or _is_empty(gradient):
        return brief(gradient)
    words = {
        "set": Template("a {shape} tensor of norm {norm}"),
        "zero": Template("a {shape} tensor of zeros"),
        "not finite": Template("a {shape} tensor that holds {what}"),
    }.get(gradient.state, Template("a tensor whose values are unknown"))
    what = "NaN" if gradient.has_nan else "inf"
    return words(shape=shape(gradient.shape), norm=f"{gradient.norm or 0:.3g}", what=what)


def addition(parts: Sequence[Gradient]) -> str:
    """Gives "1 + 90", where that is short."""
    if len(parts) > _MOST_TERMS or not all(part.values for part in parts):
        return ""
    terms = " + ".join([parts[0].values, *(operand(part.values) for part in parts[1:])])
    return terms if len(terms) <= _LONGEST_SUM else ""


def operand(values: str) -> str:
    return f"({values})" if values.startswith("-") else values


def together(gradients: Sequence[Gradient]) -> Gradient:
    """As if they were one long vector."""
    states = {each.state for each in gradients}
    if "not finite" in states:
        return Gradient("not finite", has_nan=any(each.has_nan for each in gradients))
    if "unread" in states:
        return Gradient("unread")
    norm = math.hypot(*(each.norm or 0 for each in gradients))
    return Gradient("set" if norm else "zero", norm)
