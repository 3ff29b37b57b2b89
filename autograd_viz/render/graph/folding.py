"""Choose the boxes of a folded graph: start with few, and open them while the picture fits."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil

from ...snapshots import Path
from .dividing import MOST_PARTS, Divider, MayMerge, are_true
from .outline import Outline
from .room import Need, Room
from .stretches import Stretch
from .wiring import FEW

_ROWS = 16  # about the most that a picture has


def coarsest(outline: Outline) -> list[Stretch]:
    """The start, what lies behind it, and what lies beside it."""
    graph = outline.wiring.graph
    marks = {0, graph.root, graph.root + 1, graph.ops_run, len(graph.ops)}
    return outline.between(sorted(mark for mark in marks if mark >= 0))


def fold(divider: Divider, room: Room, opened: Path = ()) -> list[Stretch]:
    """Empty if nothing fits."""
    outline = divider.outline
    count = len(outline.wiring.inputs)
    marks = sorted({0, count, *(mark for mark in outline.wiring.marks if 0 < mark < count)})
    for parts in (outline.between(marks) if len(marks) <= MOST_PARTS else [], coarsest(outline)):
        parts = divider.made_true(parts)
        if parts and len(parts) <= MOST_PARTS and room.holds(parts, Need.FOCUS):
            return _Opener(divider, room, parts).run(opened)
    return []


class _Opener:
    def __init__(self, divider: Divider, room: Room, parts: list[Stretch]) -> None:
        self._divider, self._outline = divider, divider.outline
        self._wiring, self._room, self._parts = divider.outline.wiring, room, parts
        self._everywhere = self._places = [range(len(self._wiring.inputs))]
        self._refused: set[object] = set()
        self._shown: set[object] = set()  # the kinds of module of which one is open

    def run(self, opened: Path) -> list[Stretch]:
        """Each stage has the room that those before it have left."""
        start = self._parts
        if opened and not self._open_module(opened, is_tight=False):
            self._parts, self._places = start, self._everywhere
            self._open_module(opened, is_tight=True)
        self._open_each(self._everywhere, self._is_top, partial(self._open, need=Need.OVERVIEW))
        self._open_each(self._places, self._is_mixed, self._open_to_odd_parameters)
        if self._open_each(self._places, self._has_modules, self._open):
            self._open_each(self._places, self._has_hidden_ops, self._open_ops)
        return self._parts

    def _open_each(
        self,
        places: list[range],
        is_worth: Callable[[Stretch], bool],
        open_one: Callable[[Stretch], bool],
    ) -> bool:
        """The largest first, and again for what that brings up. True if all of them opened."""
        seen: set[Stretch] = set()
        waiting: dict[Stretch, float] = {}
        all_opened = True
        while True:
            for part in self._parts:
                if part not in seen and len(part.ops) > 1:
                    seen.add(part)
                    if any(part.start in ops for ops in places) and is_worth(part):
                        waiting[part] = self._weight(part)
            if not waiting:
                return all_opened
            part = max(waiting, key=waiting.__getitem__)
            del waiting[part]
            all_opened &= part not in self._parts or open_one(part)

    def _try(self, part: Stretch, ways: Iterable[list[Stretch]], need: Need) -> bool:
        place = self._parts.index(part)
        for pieces in ways:
            parts = [*self._parts[:place], *pieces, *self._parts[place + 1 :]]
            may_fit = pieces[1:] and len(parts) <= MOST_PARTS and are_true(pieces)
            if may_fit and self._room.holds(parts, need):
                self._parts = parts
                self._shown.add(self._kind(part))
                return True
        return False

    def _is_row(self, part: Stretch) -> bool:
        """Or a loop over modules."""
        return bool(part.layers and self._outline.arrangement(part))

    def _kind(self, part: Stretch) -> object:
        """Equal for the rows and the single modules of one list, and for a loop's rounds."""
        if self._outline.period(part):
            return frozenset(part.modules)
        block = self._outline.members(part)[0].block if self._is_row(part) else part.block
        is_listed = block and block[-1].isdigit() and (part.is_whole or self._is_row(part))
        return (block[:-1], self._wiring.classes[block]) if is_listed else part

    def _weight(self, part: Stretch) -> float:
        """A row holds less news than an odd member beside it, and an adapter holds the most."""
        if self._is_row(part):
            return len(self._divider.sample(part)[1].ops) / 2
        return len(part.ops) * (_ROWS if part.fates == {self._wiring.rare_fate} else 1)

    def _share(self, part: Stretch) -> float:
        """Of what is looked at. A module beside rows of its kind speaks for them too."""
        kind = self._kind(part)
        rows = filter(self._is_row, self._parts) if kind is not part else ()
        kin = {part, *(row for row in rows if self._kind(row) == kind)}
        size = sum(len(each.ops) for each in kin)
        is_within = any(part.start in ops for ops in self._places)
        return min(1, size / sum(map(len, self._places if is_within else self._everywhere)))

    def _ways(self, part: Stretch, share: float) -> Iterator[list[Stretch]]:
        """A small module opens fully or not at all. A large one may take its share of the rows."""
        most, finest = ceil(_ROWS * share), self._divider.pieces(part)
        if share > 0.6 or len(finest) <= max(most, _ROWS // 2):
            yield finest
        if share > 0.3:
            yield from (pieces for pieces in self._divider.ways(finest) if len(pieces) <= most)

    def _open(self, part: Stretch, need: Need = Need.DETAIL) -> bool:
        if self._kind(part) in self._shown:
            return True
        # What did not fit for one module will hardly fit for its twin.
        twins = self._wiring.classes.get(part.block), len(part.modules), need
        if twins in self._refused or not self._room.holds(self._parts, need, more_rows=1):
            return False
        is_open = self._open_row(part, need) if self._is_row(part) else self._open_one(part, need)
        if not is_open:
            self._refused.add(twins)
        return is_open

    def _open_calls(self, calls: list[Stretch], need: Need) -> bool:
        """All or none, so that two calls of one module look alike."""
        before = self._parts
        if all(self._try(call, [self._divider.pieces(call)], need) for call in calls):
            return True
        self._parts = before
        return False

    def _open_one(self, part: Stretch, need: Need) -> bool:
        calls = [each for each in self._parts if each.module == part.module and each.is_whole]
        if part.is_whole and calls[1:]:
            return self._open_calls(calls, need)
        ways = self._ways(part, self._share(part))
        if need is Need.DETAIL:  # one name tells more than a few scraps and "the rest"
            finest, most = self._divider.pieces(part), 0.75 * len(part.ops)
            ways = (way for way in ways if all(len(p.ops) < most or p in finest for p in way))
        return self._try(part, ways, need)

    def _open_row(self, part: Stretch, need: Need) -> bool:
        """One member opened, beside the others in one box, tells more than each in a box."""
        before, sample, after = self._divider.sample(part)
        is_loop = self._outline.period(part)
        each_member = (
            [] if is_loop and len(part.ops) > FEW * is_loop else [self._divider.pieces(part)]
        )
        if not sample.modules[1:]:
            return self._try(part, each_member and [*each_member, [*before, sample, *after]], need)
        ways = ([*before, *pieces, *after] for pieces in self._ways(sample, self._share(part)))
        return self._try(part, ways, need) or self._try(part, each_member, need)

    def _open_ops(self, part: Stretch) -> bool:
        return self._try(part, self._ways(part, self._share(part)), Need.DETAIL)

    def _is_top(self, part: Stretch) -> bool:
        """A model, or a nameless share of one. A wrapper around nearly all of it counts too."""
        if not self._has_modules(part) or self._is_row(part):
            return False
        is_most = len(part.ops) > 0.75 * len(self._wiring.inputs)
        return is_most or (len(part.ops) > 2 * FEW and (len(part.module) < 2 or not part.is_whole))

    def _has_modules(self, part: Stretch) -> bool:
        """Or one module, and something else."""
        if len(part.modules) != 1:
            return bool(part.modules)
        if self._outline.period(part):
            return True
        return not (part.claims.is_layer and all(map(self._wiring.home.__contains__, part.ops)))

    def _has_hidden_ops(self, part: Stretch) -> bool:
        if self._outline.arrangement(part):
            return False
        return len(part.ops) > 2 * FEW or part.start not in self._wiring.home

    def _open_module(self, opened: Path, *, is_tight: bool) -> bool:
        """Bring it into view and go one level in. The later stages then keep to its calls."""

        def is_inside(part: Stretch) -> bool:
            return part.module[: len(opened)] == opened and not self._outline.period(part)

        def touches(part: Stretch) -> bool:
            return any(module[: len(opened)] == opened for module in part.modules)

        def are_outside(a: Stretch, b: Stretch) -> bool:
            return not (touches(a) or touches(b))

        def isolate(part: Stretch) -> bool:
            if self._outline.period(part):
                return self._take_sample(part)
            if not self._is_row(part):
                pieces = self._divider.pieces(part)
                if is_tight:
                    return self._try(part, [self._divider.packed(pieces, are_outside)], Need.FOCUS)
                return self._open_around(part, are_outside)
            members = self._outline.members(part)
            at = next(n for n, member in enumerate(members) if touches(member))
            runs = members[:at], members[at : at + 1], members[at + 1 :]
            return self._try(part, [[self._outline.row(run) for run in runs if run]], Need.FOCUS)

        self._open_each(self._everywhere, lambda p: touches(p) and not is_inside(p), isolate)
        if calls := list(filter(is_inside, self._parts)):
            self._places = [part.ops for part in calls]
        for part in calls:
            if len(part.block) <= len(opened) or self._is_row(part):
                self._try(part, self._ways(part, max(self._share(part), 0.4)), Need.FOCUS)
        self._shown.clear()
        return any(part not in self._parts or not part.modules[1:] for part in calls) or bool(
            calls[1:]
        )

    def _open_around(self, part: Stretch, may_merge: MayMerge) -> bool:
        """With as few boxes as can be for the pieces that do not matter."""
        pieces = self._divider.coarsest(self._divider.pieces(part), may_merge)
        return self._try(part, [pieces], Need.FOCUS)

    def _take_sample(self, row: Stretch) -> bool:
        before, sample, after = self._divider.sample(row)
        is_new = self._kind(row) not in self._shown
        return is_new and self._try(row, [[*before, sample, *after]], Need.FOCUS)

    def _open_to_odd_parameters(self, part: Stretch) -> bool:
        if self._is_row(part):
            return self._take_sample(part)
        return self._open_around(part, lambda a, b: len(a.fates | b.fates) < 2)

    def _is_mixed(self, part: Stretch) -> bool:
        return bool(part.modules[1:]) and len(part.fates) > 1
