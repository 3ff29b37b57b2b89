"""Paint storages as strips of cells, each with a row for every tensor that addresses it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...sentences import listing, say
from ...snapshots import Storage, View
from .. import text
from ..scene import MARGIN, WIDEST, Rect, Scene, Text, card_width
from ..style import BYTES, HAZARD, INK, MUTED
from ..terms import device_words, name
from . import words
from .cells import CellPainter, tone_of

STRIP, ROW, GAP = 30, 53, 12
_CARD_ROOM = 330


@dataclass(frozen=True)
class Strip:
    number: int
    storage: Storage
    rows: int  # how many of its views are drawn

    @property
    def height(self) -> int:
        return STRIP + ROW * self.rows + GAP + (16 if self.storage.views[self.rows :] else 0)


@dataclass(frozen=True)
class Region:
    """All that lies on one device."""

    device: str
    strips: tuple[Strip, ...]
    rest: tuple[str, ...]  # words about the storages that are not drawn


class StripPainter:
    def __init__(
        self, regions: Sequence[Region], opaque: Sequence[View], under: Scene | None = None
    ) -> None:
        self._regions, self._opaque = regions, opaque
        self._framed = any(region.device != "cpu" for region in regions)
        self._left = MARGIN + (10 if self._framed else 0)
        strips = [strip for region in regions for strip in region.strips]
        cards = [(v, s.storage) for s in strips for v in s.storage.views[: s.rows]]
        widths = [text.width(words.storage_title(s.number, s.storage), 12, True) for s in strips]
        for view, storage in (*cards, *((view, None) for view in opaque)):
            widths += [text.width(line.text, 11) + 16 for line in words.view_lines(view, storage)]
            widths.append(text.width(name(view.label), 13, True) + 16)
        self._card = min(max(widths, default=0), _CARD_ROOM)
        self._start = self._left + self._card + 10  # of the cells
        self._scene = under or Scene(0, MARGIN)
        self._right = max(self._start, self._scene.width - self._left)

    def paint(self, sentence: str, note: str = "") -> Scene:
        scene, frames = self._scene, []
        for region in self._regions:
            top = scene.height
            scene.height += 26 if self._framed else 0
            for strip in region.strips:
                self._strip(strip)
            for line in region.rest:
                self._summary(line)
            frames.append((region.device, top, scene.height - top))
            scene.height += 10 if self._framed else 0
        for view in self._opaque:
            self._view_card(view, None)
            self._words(self._start, scene.height + 28, words.unknown_words(view))
            scene.height += ROW + 4
        scene.width = card_width(self._right + self._left, sentence)
        for device, top, height in frames if self._framed else ():
            width = scene.width - 2 * MARGIN
            scene.shapes.append(Rect(MARGIN, top, width, height, "none", BYTES.line, radius=8))
            title = device_words(device)
            scene.shapes.append(Text(MARGIN + 10, top + 17, title, 12, BYTES.line, True, "start"))
        scene.height -= 8
        scene.finish(note, sentence)
        return scene

    def _words(self, x: float, y: float, line: str, color: str = MUTED) -> None:
        line = text.fit(line, 11, WIDEST - self._left - x)
        self._scene.shapes.append(Text(x, y, line, 11, color, anchor="start"))
        self._right = max(self._right, x + text.width(line, 11))

    def _summary(self, line: str) -> None:
        scene, lines = self._scene, text.wrap(line, 11, 640)
        width, height = max(text.width(each, 11) for each in lines) + 16, 12 + 15 * len(lines)
        scene.shapes.append(Rect(self._left, scene.height, width, height, BYTES.fill, BYTES.line))
        for number, each in enumerate(lines):
            self._words(self._left + 8, scene.height + 17 + 15 * number, each, INK)
        self._right = max(self._right, self._left + width)
        scene.height += height + GAP

    def _strip(self, strip: Strip) -> None:
        scene, storage, top = self._scene, strip.storage, self._scene.height
        views = storage.views[: strip.rows]
        title = text.fit(words.storage_title(strip.number, storage), 12, self._card, True)
        scene.shapes.append(Text(self._start - 10, top + 18, title, 12, BYTES.line, True, "end"))
        cells = CellPainter(scene.shapes, self._start, WIDEST - self._left - self._start)
        end = cells.paint(storage, top, {row: top + STRIP + ROW * row for row in range(strip.rows)})
        self._right = max(self._right, end)
        scene.height += STRIP
        for view in views:
            self._view_card(view, storage)
            remarks = [] if storage.cells else [words.span_words(view)]
            remarks += [words.view_remark(view)]
            remarks += [words.storage_remark(storage)] if view is views[-1] else []
            if line := " · ".join(filter(None, remarks)):
                self._words(self._start, scene.height + 43, line)
            scene.height += ROW
        if hidden := storage.views[strip.rows :]:
            more = listing((name(view.label) for view in hidden), 4)
            self._words(
                self._left, scene.height + 10, say("also in this storage: {names}", names=more)
            )
        scene.height = top + strip.height

    def _view_card(self, view: View, storage: Storage | None) -> None:
        scene, tone, room = self._scene, tone_of(view), self._card - 15
        x, y = self._left, scene.height
        line = HAZARD.line if view.unnoticed_by else tone.line
        scene.shapes.append(
            Rect(x, y, self._card, ROW - 4, tone.fill, line, not view.requires_grad, 6)
        )
        label = text.fit(name(view.label), 13, room, True)
        scene.shapes.append(Text(x + 8, y + 15, label, 13, INK, True, "start"))
        for number, (line, color) in enumerate(words.view_lines(view, storage)):
            fitted = text.fit(line, 11, room)
            scene.shapes.append(
                Text(x + 8, y + 29 + 13 * number, fitted, 11, color, anchor="start")
            )
