"""The ways to draw one stretch as several boxes, none of which suggests a false flow."""

from collections.abc import Callable, Iterator
from itertools import islice, pairwise

from .outline import Outline
from .stretches import Stretch

MOST_PARTS = 26
_MOST_PIECES = 48  # more are bundled evenly first, since merging looks at every pair of neighbours

MayMerge = Callable[[Stretch, Stretch], bool]


class Divider:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._pieces: dict[Stretch, list[Stretch]] = {}

    def pieces(self, part: Stretch) -> list[Stretch]:
        """The finest way. The modules of a row stay together, unless they are all there is."""
        if part not in self._pieces:
            outline = self.outline
            pieces = outline.members(part)
            if not outline.arrangement(part):
                pieces = outline.in_rows(pieces)
            if 1 < len(pieces) <= _MOST_PIECES:
                pieces = self.made_true(pieces) or pieces
            pieces = outline.in_rounds(pieces) if part.modules[1:] else pieces
            if len(pieces) > _MOST_PIECES:
                step = -(-len(pieces) // (_MOST_PIECES // 2))
                pieces = [outline.joined(pieces[n : n + step]) for n in range(0, len(pieces), step)]
            self._pieces[part] = pieces
        return self._pieces[part]

    def made_true(self, parts: list[Stretch]) -> list[Stretch]:
        """Divided until each box passes on what it gets. Empty if that takes too many."""
        most = len(parts) + MOST_PARTS
        found = list(islice(self._true_parts(parts, 0), most))
        return found if len(found) < most and are_true(found) else []

    def _true_parts(self, parts: list[Stretch], depth: int) -> Iterator[Stretch]:
        for part in parts:
            if part.claims.passes_on or depth > 3:
                yield part
            else:
                yield from self._true_parts(self.coarsest(self.pieces(part)), depth + 1)

    def coarsest(self, pieces: list[Stretch], may_merge: MayMerge | None = None) -> list[Stretch]:
        return [pieces, *self.ways(pieces, may_merge)][-1]

    def packed(self, pieces: list[Stretch], may_merge: MayMerge) -> list[Stretch]:
        """Fewer than the coarsest: a box may hold pieces that do not feed each other."""
        packed, start = [], 0
        while start < len(pieces):
            stop = start + 1
            while stop < len(pieces) and may_merge(pieces[stop - 1], pieces[stop]):
                stop += 1
            while stop > start + 1 and not are_true([self.outline.joined(pieces[start:stop])]):
                stop -= 1
            packed.append(self.outline.joined(pieces[start:stop]))
            start = stop
        return packed

    def ways(
        self, pieces: list[Stretch], may_merge: MayMerge | None = None
    ) -> Iterator[list[Stretch]]:
        """Ever fewer pieces, by merging the neighbours that hide the least."""
        costs: dict[tuple[Stretch, Stretch], tuple[int, ...] | None] = {}
        given = set(pieces)
        while pieces[2:]:
            offers = []
            for place, pair in enumerate(pairwise(pieces)):
                if pair not in costs:
                    costs[pair] = self._cost(*pair) if not may_merge or may_merge(*pair) else None
                if cost := costs[pair]:
                    offers.append((cost, place))
            if not offers:
                return
            place = min(offers)[1]
            merged = self.outline.joined(pieces[place : place + 2])
            pieces = [*pieces[:place], merged, *pieces[place + 2 :]]
            # Arrows must not bypass the modules that a merged box is named after.
            if all(each in given or not each.layers or each.claims.is_layer for each in pieces):
                yield pieces

    def _cost(self, a: Stretch, b: Stretch) -> tuple[int, ...] | None:
        """Skips that would end in one box count most. Loose ops merge before modules do."""
        both = self.outline.joined([a, b])
        if not (b.takes_from(a) and both.claims.passes_on and both.claims.all_feed):
            return None
        crowding = max(0, len(both.entries) - max(1, len(a.entries), len(b.entries)))
        crowding += max(0, len(both.exits) - max(len(a.exits), len(b.exits)))
        crowding += bool(both.layers) and not both.claims.is_layer
        crowding += self.outline.wiring.home.get(a.start) != self.outline.wiring.home.get(b.start)
        is_row = any(each.layers and self.outline.arrangement(each) for each in (a, b))
        return crowding, is_row, bool(a.layers and b.layers), len(both.ops)

    def sample(self, part: Stretch) -> tuple[list[Stretch], Stretch, list[Stretch]]:
        """One member of a row or one round of a loop, with what comes before and after it."""
        outline = self.outline
        period = outline.period(part)
        members = (
            outline.between([part.start, part.start + period, part.stop - period, part.stop])
            if period
            else outline.members(part)
        )
        rest = outline.joined if period else outline.row
        # Autograd records less of a first layer, whose input needs no gradient.
        if members[0].modules[1:] and max(members[0].entries, default=-1) < 0:
            return [rest(members[:-1])], members[-1], []
        return [], members[0], [rest(members[1:])]


def are_true(parts: list[Stretch]) -> bool:
    return all(part.claims.passes_on for part in parts)
