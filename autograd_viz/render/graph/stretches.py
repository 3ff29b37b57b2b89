"""A stretch of ops that ran one after another, and what its box may claim about them.

Every box of ops is such a stretch, so folding cannot create a cycle.
"""

from functools import cached_property, reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from ...snapshots import Path
from .wiring import Wiring, common


class Claims(NamedTuple):
    """Which of the things that a reader takes from a box are true of it."""

    passes_on: bool  # each arrow in leads to each arrow out
    is_layer: bool  # each arrow in leads to a parameter's op, and each arrow out comes from one
    all_feed: bool  # each parameter's op leads to each arrow out


_ALL_TRUE = Claims(True, True, True)


class Stretch:
    def __init__(self, wiring: Wiring, start: int, stop: int) -> None:
        self._wiring, self.start, self.stop = wiring, start, stop
        self.ops = range(start, stop)
        self.layers = [number for number in self.ops if number in wiring.uses]  # take parameters
        self.modules: list[Path] = list(dict.fromkeys(map(wiring.uses.__getitem__, self.layers)))
        self.module = self.modules[0] if len(self.modules) == 1 else common(self.modules)

    @cached_property
    def sources(self) -> list[int]:
        """The ops and the leaves that go into it from outside."""
        taken = dict.fromkeys(chain.from_iterable(self._wiring.inputs[self.start : self.stop]))
        return [ref for ref in taken if ref < self.start]

    @cached_property
    def entries(self) -> set[int]:
        """What arrows bring it."""
        taken = set(chain.from_iterable(self._wiring.arrows_in[self.start : self.stop]))
        return taken.difference(self.ops)

    @cached_property
    def exits(self) -> list[int]:
        """Its ops whose results are wanted after it."""
        last_taker = self._wiring.last_taker
        return [number for number in self.ops if last_taker[number] >= self.stop]

    @cached_property
    def parameters(self) -> list[int]:
        leaves = self._wiring.graph.leaves
        return [ref for ref in self.sources if ref < 0 and leaves[~ref].owner]

    @cached_property
    def fates(self) -> set[object]:
        """More than one where it holds an adapter, or a frozen or unreached layer among others."""
        wiring = self._wiring
        modules = self.modules if wiring.fates_differ else ()
        return {wiring.fates[~ref] for path in modules for ref in wiring.held.get(path, ())}

    @cached_property
    def block(self) -> Path:
        return self._wiring.outermost(self.module)

    @cached_property
    def is_whole(self) -> bool:
        """It takes every parameter of its module that the graph holds."""
        wiring, module = self._wiring, self.module
        tied = [ref for ref in self.parameters if wiring.graph.leaves[~ref].aliases]
        foreign = sum(wiring.module_of(ref)[: len(module)] != module for ref in tied)
        return bool(module) and len(self.parameters) - foreign >= wiring.taken_below[module]

    @cached_property
    def repeats_itself(self) -> bool:
        names = [op.grad_fn for op in self._wiring.graph.ops[self.start : self.stop]]
        periods = (n for n in range(1, len(names) // 2 + 1) if not len(names) % n)
        return any(names[n:] == names[:-n] for n in periods)

    def takes_from(self, other: "Stretch") -> bool:
        return any(ref in other.ops for ref in self.entries)

    def _is_entered_at_a_layer(self) -> bool:
        """The usual case, which is quick to see: a plain chain leads to its first layer."""
        if not self.layers or not self.entries:
            return True
        arrows_in = self._wiring.arrows_in
        is_chain = all(arrows_in[n + 1] == (n,) for n in range(self.start, self.layers[0]))
        return is_chain and self.entries.issubset(arrows_in[self.start])

    @cached_property
    def claims(self) -> Claims:
        wiring = self._wiring
        if len(self.ops) == 1 or (len(self.exits) == 1 and self._is_entered_at_a_layer()):
            return _ALL_TRUE
        # What each op leads to: bit 0 for a parameter's op, and a bit for each exit.
        leads = dict.fromkeys(chain(self.ops, self.entries), 0)
        root, later = wiring.graph.root, set[int]()
        if root >= self.stop and self.exits[1:]:  # the start has a box of its own: one arrow
            later = set(chain(*wiring.inputs[self.stop : root], *wiring.inputs[root + 1 :]))
        for place, number in enumerate(self.exits, 2):
            only_to_root = wiring.last_taker[number] == root and number not in later
            leads[number] = 2 if only_to_root else 1 << place
        everywhere = reduce(or_, map(leads.__getitem__, self.exits), 1)
        for number in self.layers:
            leads[number] |= 1
        arrows_in = wiring.arrows_in
        for number in reversed(self.ops):
            for ref in arrows_in[number]:
                leads[ref] |= leads[number]
        from_entries, from_layers = ([leads[n] for n in ns] for ns in (self.entries, self.layers))
        return Claims(
            all(bits | 1 == everywhere for bits in from_entries),
            all(bits & 1 for bits in from_entries) and reduce(or_, from_layers, 0) == everywhere,
            all(bits == everywhere for bits in from_layers),
        )
