"""Fold a tree of modules into a few rows, with the most detail where the most bytes are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ...sentences import say
from ...snapshots import HeldBytes, Path, Purpose
from ..terms import name

_WORTH_OPENING = 0.2  # of all bytes
_ALIKE = 0.75


@dataclass(frozen=True, eq=False)
class ModuleRow:
    """One module, or several that follow each other inside one."""

    depth: int  # the length of their paths
    holdings: Sequence[HeldBytes]

    @cached_property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.holdings)

    def bytes_for(self, purpose: Purpose) -> int:
        return sum(each.nbytes for each in self.holdings if each.purpose is purpose)

    @cached_property
    def modules(self) -> dict[Path, list[HeldBytes]]:
        found = defaultdict(list)
        for each in self.holdings:
            found[each.owner[: self.depth]].append(each)
        return found

    @property
    def label(self) -> str:
        first, *others = self.modules
        if others:
            return name(f"{'.'.join(first)} … {others[-1][-1]}")
        if not first:
            return say("no module")
        label = name(".".join(first))
        return say("{module} itself", module=label) if len(first) < self.depth else label

    def split(self, most: int) -> list["ModuleRow"]:
        """Into each of its modules if they are at most so many, or else into fewer runs."""
        row = self
        while len(row.modules) == 1:
            if all(len(each.owner) <= row.depth for each in row.holdings):
                return [row]
            row = ModuleRow(row.depth + 1, row.holdings)
        # What a module holds itself is no part of a run of its children.
        own = [held for path, held in row.modules.items() if len(path) < row.depth]
        groups = [held for path, held in row.modules.items() if len(path) == row.depth]
        if len(own) + len(groups) > most:
            groups = _halves(groups)
        return [ModuleRow(row.depth, held) for held in (*own, *groups)]


def module_rows(holdings: Sequence[HeldBytes], most: int) -> list[ModuleRow]:
    if not holdings:
        return []
    whole = ModuleRow(0, holdings)
    rows = whole.split(most)
    while True:
        closed = [
            row
            for row in rows
            if len(row.modules) > 1 or row.nbytes > _WORTH_OPENING * whole.nbytes
        ]
        for size in sorted({row.nbytes for row in closed}, reverse=True):
            # Rows of about one size open together, or equal layers would look unequal.
            alike = [row for row in closed if _ALIKE < row.nbytes / size < 1 / _ALIKE]
            room = (most - len(rows)) // len(alike) + 1
            finer = [part for row in rows for part in (row.split(room) if row in alike else [row])]
            if len(rows) < len(finer) <= most:
                rows = finer
                break
        else:
            return rows


def _halves(groups: list[list[HeldBytes]]) -> list[list[HeldBytes]]:
    """Two runs with about the same bytes."""
    sums = list(accumulate(sum(each.nbytes for each in group) for group in groups))
    cut = min(range(1, len(groups)), key=lambda n: abs(2 * sums[n - 1] - sums[-1]), default=1)
    runs = groups[:cut], groups[cut:]
    return [[each for group in run for each in group] for run in runs if run]
