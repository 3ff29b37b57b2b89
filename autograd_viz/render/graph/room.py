"""Guess how large some boxes will be drawn, without the cost of wording them."""

from collections.abc import Mapping
from enum import Enum, auto

from ..scene import Point
from .diagram import BOX_GAP, LINE_HEIGHT, RANK_GAP, TEXT_ROOM, Direction
from .stretches import Stretch
from .wiring import Wiring

_LOWEST_BOX = 10 + 2 * LINE_HEIGHT
_NARROWEST_BOX, _FRAME = 160, 24
_LETTER = 7  # of a title, on average
_MOST_SKIPS = 9  # arrows beyond one for each box; more are hard to follow


class Need(Enum):
    """Why a box is opened. The greater the need, the taller the picture may grow."""

    DETAIL = auto()
    OVERVIEW = auto()
    FOCUS = auto()


class Room:
    def __init__(self, wiring: Wiring, width: float, heights: Mapping[Need, float]) -> None:
        self._wiring, self._width, self._heights = wiring, width, heights
        self._arrows: dict[tuple[Stretch, ...], int] = {}
        self._sizes: dict[Stretch, Point] = {}
        self._guesses: dict[tuple[Stretch, ...], dict[Direction, Point]] = {}

    def holds(self, parts: list[Stretch], need: Need, *, more_rows: int = 0) -> bool:
        sizes, height = self.guess(parts), self._heights[need]
        (width, length), (across, down) = sizes["TB"], sizes["LR"]
        length += more_rows * (_LOWEST_BOX + RANK_GAP)
        across += more_rows * (_NARROWEST_BOX + RANK_GAP)
        if self._arrows[tuple(parts)] - len(parts) > _MOST_SKIPS * (2 if need is Need.FOCUS else 1):
            return False
        fits_downward = width <= 1.1 * self._width and length <= height
        return fits_downward or (across <= self._width and down <= height)

    def guess(self, parts: list[Stretch]) -> dict[Direction, Point]:
        if (key := tuple(parts)) not in self._guesses:
            self._guesses[key] = self._guess(parts)
        return self._guesses[key]

    def _guess(self, parts: list[Stretch]) -> dict[Direction, Point]:
        makers: dict[int, Stretch] = {}  # of each op that is taken
        rows: dict[Stretch, int] = {}
        extents: list[tuple[float, float, float, float]] = []  # sums and maxima of each row
        arrows = 0
        for part in parts:
            sources = {makers[ref] for ref in part.entries if ref >= 0}
            row = rows[part] = max(map(rows.__getitem__, sources)) + 1 if sources else 0
            for number in part.exits:
                makers[number] = part
            arrows += len(sources)
            w, h = self._sizes.get(part) or self._sizes.setdefault(part, self._box_size(part))
            if row == len(extents):
                extents.append((w, h, w, h))
            else:
                width, down, widest, tallest = extents[row]
                extents[row] = (
                    width + BOX_GAP + w,
                    down + BOX_GAP + h,
                    max(widest, w),
                    max(tallest, h),
                )
        widths, downs, widest_boxes, tallest_boxes = zip(*extents, strict=True)
        self._arrows[tuple(parts)] = arrows
        gaps = RANK_GAP * len(extents) + _FRAME
        return {
            "TB": (max(widths) + BOX_GAP + _FRAME, sum(tallest_boxes) + gaps),
            "LR": (sum(widest_boxes) + gaps, max(downs) + BOX_GAP + _FRAME),
        }

    def _box_size(self, part: Stretch) -> Point:
        wiring = self._wiring
        if not part.layers:
            saves = bool(wiring.graph.ops[part.start].saved)
            return _NARROWEST_BOX, _LOWEST_BOX + LINE_HEIGHT * saves
        title = _LETTER * len(f"{'.'.join(part.module)} ({wiring.classes.get(part.module)})")
        more_lines = (title > TEXT_ROOM) + 2 * (len(part.fates) > 1)
        width = min(max(title, _NARROWEST_BOX) + 20, TEXT_ROOM)
        return width, _LOWEST_BOX + LINE_HEIGHT * more_lines
