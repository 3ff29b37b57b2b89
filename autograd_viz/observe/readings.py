"""Read a passing gradient closely enough to tell later whether a hook has changed it."""

import cmath
from typing import NamedTuple

import torch

from ..snapshots import Gradient
from .tensor_facts import few_values, measured, numbers_text

MOST_VALUES, MOST_DIMENSIONS = 6, 2
_SAMPLED = 16
# The same numbers in another layout are added in another order, which rounds differently.
_SAME_LAYOUT, _OTHER_LAYOUT = 1e-6, 1e-3


class Reading(NamedTuple):
    gradient: Gradient
    sample: tuple[complex, ...] = ()  # of its elements: all, if they are few
    strides: tuple[int, ...] = ()

    def differs_from(self, other: "Reading") -> bool:
        """False where either could not be read."""
        mine, theirs = self.gradient, other.gradient
        if "unread" in (mine.state, theirs.state):
            return False
        tolerance = _SAME_LAYOUT if self.strides == other.strides else _OTHER_LAYOUT
        return (
            mine.state != theirs.state
            or not _is_close(mine.norm or 0, theirs.norm or 0, tolerance)
            or not all(map(_is_close, self.sample, other.sample))
        )

    def over(self, got: "Reading") -> str:
        """What `got` was multiplied by to give this, where that is worth showing."""
        pair = self.gradient, got.gradient
        if pair[0].shape != pair[1].shape or not all(g.values and g.norm is not None for g in pair):
            return ""
        if not self.sample or not got.sample or not all(type(n) is float and n for n in got.sample):
            return ""
        factors = [mine / theirs for mine, theirs in zip(self.sample, got.sample, strict=True)]
        if len(set(map(numbers_text, factors))) == 1:
            return "" if numbers_text(factors[0]) == "1" else numbers_text(factors[0])
        return numbers_text(torch.tensor(factors, device="cpu").view(pair[0].shape or ()).tolist())


NOTHING, UNREAD = Reading(Gradient("none")), Reading(Gradient("unread"))


def small_values(tensor: torch.Tensor) -> str:
    return few_values(tensor, MOST_VALUES, MOST_DIMENSIONS)


def read(grad: torch.Tensor | None) -> Reading:
    if grad is None:
        return NOTHING
    gradient = measured(grad, small_values(grad))
    if gradient.state == "unread" or grad.layout != torch.strided:
        return Reading(gradient)
    try:
        sample = (
            grad.detach()
            .take(torch.tensor(_spread(grad.numel()), dtype=torch.long, device=grad.device))
            .tolist()
        )
    except RuntimeError:
        return Reading(gradient)
    return Reading(gradient, tuple(sample), grad.stride())


def _spread(elements: int) -> list[int]:
    count = min(elements, _SAMPLED)
    return [n * (elements - 1) // max(count - 1, 1) for n in range(count)]


def _is_close(a: complex, b: complex, tolerance: float = _SAME_LAYOUT) -> bool:
    return cmath.isclose(a, b, rel_tol=tolerance) or (cmath.isnan(a) and cmath.isnan(b))
