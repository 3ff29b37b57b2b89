"""Without a recording, shared memory is the only trace that a cut leaves."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch

from ..torch_access.footprint import Footprint, footprint
from ..torch_access.storages import storage_range
from ..torch_access.tensors import Array, needs_grad, view_base
from .module_members import Member
from .overlap import Overlaps


class CutSources:
    """The tensors that require grad, searchable by address."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._members = [member for member in members if needs_grad(member.array)]
        self._bases: dict[int, tuple[torch.Tensor, bool]] = {}
        self._overlaps = Overlaps(len(self._members))

    def may_hold(self, tensor: torch.Tensor) -> bool:
        """A quick no for the many slices of one batch that a loop saves."""
        base = view_base(tensor)
        if base is None:
            return True
        if id(base) not in self._bases:
            self._bases[id(base)] = base, self._is_near(base)
        return self._bases[id(base)][1]

    def sharing_memory_with(self, constant: Array) -> Member | None:
        """The one that has this very layout, else the first that has a byte in common."""
        if not self._is_near(constant) or not isinstance(mine := footprint(constant), Footprint):
            return None
        for number in self._candidates(mine):
            if self._overlaps.between(mine, self._prints[number]):
                return self._members[number]
            if self._overlaps.is_spent:
                break
        return None

    def has_company(self, member: Array) -> bool:
        """For one of these tensors: whether the storage of another may lie over its storage."""
        low, high = storage_range(member)
        starts, furthest = self._storages
        return bisect_left(starts, high) - bisect_right(furthest, low) > 1

    def _candidates(self, mine: Footprint) -> Iterator[int]:
        yield from self._by_layout.get((mine.space, mine.first, mine.shape), ())
        numbers, lows, highs = self._spans
        yield from numbers[(lows < mine.span[1]) & (highs > mine.span[0])]

    def _is_near(self, array: Array) -> bool:
        """Whether the storage of one of them may lie over its storage."""
        low, high = storage_range(array)
        starts, furthest = self._storages
        return bisect_right(furthest, low) < bisect_left(starts, high)

    @cached_property
    def _storages(self) -> tuple[list[int], list[int]]:
        ranges = sorted(storage_range(member.array) for member in self._members)
        return [start for start, _ in ranges], list(accumulate((end for _, end in ranges), max))

    @cached_property
    def _prints(self) -> dict[int, Footprint]:
        prints = enumerate(footprint(member.array) for member in self._members)
        return {number: each for number, each in prints if isinstance(each, Footprint)}

    @cached_property
    def _by_layout(self) -> dict[object, list[int]]:
        numbers: dict[object, list[int]] = defaultdict(list)
        for number, each in self._prints.items():
            numbers[each.space, each.first, each.shape].append(number)
        return numbers

    @cached_property
    def _spans(self) -> np.ndarray:
        rows = [(number, *each.span) for number, each in self._prints.items()]
        return np.array(rows, np.uint64).reshape(-1, 3).T.copy()
