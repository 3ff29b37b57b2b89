"""Boxes, arrows and frames: what a graph picture says, before it is laid out."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ...snapshots import Flow, Leaf
from .. import text
from ..style import MUTED, Tone

TITLE_SIZE, LINE_SIZE, LINE_HEIGHT = 13, 11, 14
TEXT_ROOM = 290
RANK_GAP, BOX_GAP = 22, 14
Direction = Literal["LR", "TB"]


class BoxLine(NamedTuple):
    text: str
    color: str = MUTED


@dataclass(frozen=True)
class Frame:
    """A module or a device, drawn around its boxes."""

    title: str
    tone: Tone
    dashed: bool = False


@dataclass(frozen=True)
class Box:
    title: str
    lines: tuple[BoxLine, ...]
    tone: Tone
    dashed: bool = False
    filled: bool = True
    frames: tuple[Frame, ...] = ()  # outermost first
    value: str = ""  # drawn, but left out of the sentences: its last digits vary by machine
    leaf: Leaf | None = None  # if the box stands for just one
    results: str = ""  # the names that end its title
    places: tuple[int, ...] = ()  # the ops and the leaves that it stands for
    fixed_size: tuple[int, int] | None = None  # where its words change from step to step
    is_current: bool = False  # in this step

    @property
    def gist(self) -> object:
        """What must differ for a box to count as changed. Its colour depends on the start."""
        if self.leaf:  # so does what backward would do for it
            return self.leaf
        return self.title, tuple(line.text for line in self.lines)

    @cached_property
    def heading(self) -> list[str]:
        title = f"{self.title} = {self.value}" if self.value else self.title
        return text.wrap(title, TITLE_SIZE, TEXT_ROOM, bold=True)

    @cached_property
    def rows(self) -> list[BoxLine]:
        return [
            BoxLine(row, line.color)
            for line in self.lines
            for row in text.wrap(line.text, LINE_SIZE, TEXT_ROOM)
        ]

    @cached_property
    def size(self) -> tuple[int, int]:
        if self.fixed_size:
            return self.fixed_size
        widths = [text.width(row.text, LINE_SIZE) for row in self.rows]
        widths += [text.width(row, TITLE_SIZE, True) for row in self.heading]
        return round(max(widths)) + 20, 10 + LINE_HEIGHT * len(widths)


def label_size(label: str) -> tuple[int, int]:
    return round(text.width(label, LINE_SIZE, True)) + 8, LINE_HEIGHT


# In a backward pass, an arrow turns round when a gradient goes along it.
ArrowKind = Flow | Literal["cut", "waiting", "sending", "sent", "sent a hazard"]


class Arrow(NamedTuple):
    source: int
    target: int
    kind: ArrowKind


@dataclass(frozen=True)
class Diagram:
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]
    note: str = ""  # what was folded
    labels: Mapping[tuple[int, int], str] = field(default_factory=dict)  # by the ends of an arrow

    @cached_property
    def ranks(self) -> list[int]:
        """Roughly the row that Graphviz will give each box. A cut can close a cycle."""
        inputs, consumers = defaultdict(list), defaultdict(list)
        for source, target, _ in self.arrows:
            inputs[target].append(source)
            consumers[source].append(target)
        ranks: dict[int, int] = {}
        entered: set[int] = set()
        pending = list(range(len(self.boxes)))
        while pending:
            box = pending[-1]
            if box not in entered:
                entered.add(box)
                pending += [source for source in inputs[box] if source not in entered]
            else:
                ranks.setdefault(box, 1 + max((ranks.get(s, -1) for s in inputs[box]), default=-1))
                pending.pop()
        for box in reversed(ranks):  # pull each source down to where it is used
            if consumers[box] and len(inputs[box]) <= 1:
                ranks[box] = max(ranks[box], min(ranks[target] for target in consumers[box]) - 1)
        return [ranks[box] for box in range(len(self.boxes))]

    def estimate(self, direction: Direction) -> tuple[float, float]:
        """Its width and height, without paying for a layout."""
        return self._estimates[direction]

    @cached_property
    def _estimates(self) -> dict[Direction, tuple[float, float]]:
        rows, gaps = defaultdict(list), defaultdict(list)
        for rank, box in zip(self.ranks, self.boxes, strict=True):
            rows[rank].append(box.size)
        for (_, target), label in self.labels.items():
            gaps[self.ranks[target]].append(label_size(label))
        sizes = [tuple(zip(*row, strict=True)) for row in rows.values()]
        padding = 24 * len({frame.title for box in self.boxes for frame in box.frames})

        def length(along: int) -> float:
            labels = sum(max(size[along] for size in gap) for gap in gaps.values())
            return sum(max(row[along]) + RANK_GAP for row in sizes) + labels + padding

        def breadth(across: int) -> float:
            return max(sum(row[across]) + BOX_GAP * len(row[across]) for row in sizes) + padding

        return {"LR": (length(0), breadth(1)), "TB": (breadth(0), length(1))}
