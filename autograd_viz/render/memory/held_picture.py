"""The picture that `memory` returns for a training step: bars of bytes, then what is shared."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...sentences import paragraph
from ...snapshots import Holdings, Memory
from ..scene import Scene
from .held_chart import HeldChart
from .held_words import held_note, held_sentence
from .picture import MANY_TENSORS, SLIGHT, MemoryPicture
from .sentence import sentence
from .strips import Region, Strip, StripPainter

if TYPE_CHECKING:
    import graphviz

_ROOM = 470  # for the bars and the strips; the words take the rest of a screen
_MOST_BARS, _MOST_BARS_BESIDE_STRIPS, _MOST_VIEWS = 16, 12, 3


class HeldPicture(MemoryPicture):
    """The bytes that each module holds, and for what. Under them, the storages that are shared."""

    def __init__(self, snapshot: Memory, holdings: Holdings) -> None:
        super().__init__(snapshot, holdings)
        self._opaque = ()  # the sentence tells which of them could not be counted
        self._shared = [storage for storage in self._by_interest if storage.views[1:]]

    @cached_property
    def _chart(self) -> HeldChart:
        return HeldChart(self._holdings, _MOST_BARS_BESIDE_STRIPS if self._shared else _MOST_BARS)

    @cached_property
    def sentence(self) -> str:
        memory = self._memory
        is_all_asked = self._holdings.asked == {"module"} and (memory.storages or memory.opaque)
        tells_sharing = self._shared or memory.mapped_twice or is_all_asked
        sharing = sentence(memory, self._by_interest) if tells_sharing else ""
        return paragraph(held_sentence(self._holdings), sharing)

    def __str__(self) -> str:
        return "\n".join([*self._chart.lines(), held_note(self._holdings), super().__str__()])

    def to_graphviz(self) -> "graphviz.Digraph":
        dot = super().to_graphviz()
        dot.node("held", self._chart.dot_table())
        return dot

    def _draw(self) -> Scene:
        painter = StripPainter(self._regions, (), under=self._chart.paint())
        return painter.paint(self.sentence, paragraph(held_note(self._holdings), self._chart.note))

    @cached_property
    def _regions(self) -> list[Region]:
        """Outside a training step, every storage if all fit. Otherwise, those that are shared."""
        storages = self._memory.storages
        strips = {
            id(storage): Strip(number, storage, min(len(storage.views), _MOST_VIEWS))
            for number, storage in enumerate(storages, 1)
        }
        room = _ROOM - self._chart.height
        all_fit = sum(strip.height for strip in strips.values()) <= room
        regions: dict[str, Region] = {}
        for storage in storages if all_fit and self._holdings.asked <= {"module"} else self._shared:
            strip = strips[id(storage)]
            if strip.height <= room or not regions:
                region = regions.get(storage.device, Region(storage.device, (), ()))
                regions[storage.device] = replace(region, strips=(*region.strips, strip))
                room -= strip.height
        return list(regions.values())


def memory_picture(snapshot: Memory, holdings: Holdings) -> MemoryPicture:
    """A few small tensors, or a tiny module, are a question about cells and not about bytes."""
    asked = holdings.asked
    views = sum(len(storage.views) for storage in snapshot.storages)
    nbytes = holdings.on_meta + sum(each.nbytes for each in holdings.counted)
    if "optimizer" in asked or asked == {"loss", "module"}:
        has_bars = True
    elif "module" in asked:
        has_bars = nbytes > SLIGHT or views > MANY_TENSORS or holdings.unsized > 0
    elif "loss" in asked:
        has_bars = views == 1 or nbytes - sum(each.nbytes for each in snapshot.storages) > SLIGHT
    else:
        has_bars = views == 1 and holdings.saved_out_of_sight > SLIGHT
    return (HeldPicture if has_bars else MemoryPicture)(snapshot, holdings)
