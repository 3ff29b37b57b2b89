"""Read a passing gradient closely enough to tell later whether a hook has changed it."""

import cmath
from collections.abc import Sequence
from typing import NamedTuple

import torch

from ..snapshots import Gradient
from .tensor_facts import few_values, measured, numbers_text

MOST_VALUES, MOST_DIMENSIONS = 6, 2
_SAMPLED = 16
# The same numbers in another layout are added in another order, which rounds differently.
_SAME_LAYOUT, _OTHER_LAYOUT = 1e-6, 1e-3


class Sighting(NamedTuple):
    gradient: Gradient
    sample: Sequence[complex] = ()  # of its elements: all, if they are few
    strides: tuple[int, ...] = ()

    def differs_from(self, other: "Sighting") -> bool:
        """False where either could not be read."""
        mine, theirs = self.gradient, other.gradient
        if self == other or "unread" in (mine.state, theirs.state):
            return False
        tolerance = _SAME_LAYOUT if self.strides == other.strides else _OTHER_LAYOUT
        return (
            mine.state != theirs.state
            or not _is_close(mine.norm or 0, theirs.norm or 0, tolerance)
            or not all(map(_is_close, self.sample, other.sample))
        )

    def over(self, got: "Sighting") -> str:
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


NOTHING, UNREAD = Sighting(Gradient("none")), Sighting(Gradient("unread"))


def small_values(tensor: torch.Tensor) -> str:
    return few_values(tensor, MOST_VALUES, MOST_DIMENSIONS)


def read(grad: torch.Tensor | None) -> Sighting:
    if grad is None:
        return NOTHING
    elements = grad.numel()
    gradient = measured(grad, small_values(grad) if elements <= MOST_VALUES else "")
    if gradient.state == "unread" or grad.layout != torch.strided:
        return Sighting(gradient)
    numbers = grad.detach() if grad.requires_grad else grad
    step = elements // _SAMPLED | 1  # odd, so as not to follow one column
    try:
        if numbers.is_contiguous():
            sample = numbers.as_strided((-(-elements // step),), (step,))
        else:
            sample = numbers.take(torch.arange(0, elements, step, device=grad.device))
        return Sighting(gradient, sample.tolist(), grad.stride())
    except RuntimeError:
        return Sighting(gradient)


def _is_close(a: complex, b: complex, tolerance: float = _SAME_LAYOUT) -> bool:
    return cmath.isclose(a, b, rel_tol=tolerance) or (cmath.isnan(a) and cmath.isnan(b))
