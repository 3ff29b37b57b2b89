"""The picture that `memory` returns."""

from functools import cached_property
from typing import TYPE_CHECKING

from ...sentences import paragraph, say, say_count
from ...snapshots import Holdings, Memory, Storage, View
from ..picture import Picture, dot_caption, dot_text
from ..scene import Scene
from ..style import BYTES, FLOWS, PAPER, STOPPED
from ..terms import device_words, name, problem_words, size_in_bytes
from ..text import wrap
from . import words
from .held_words import totals
from .sentence import sentence
from .strips import ROW, Region, Strip, StripPainter

if TYPE_CHECKING:
    import graphviz

_TALLEST = 860  # leaves room for the summaries and the sentence
_MOST_ROWS, _MOST_OPAQUE = 12, 6
MANY_TENSORS = 16  # beyond this, only what is shared is drawn
SLIGHT = 1000  # bytes that are not worth a word


class MemoryPicture(Picture):
    """Who shares which bytes: each storage as a strip of cells, and the tensors that address it.

    A notebook shows it as a picture, and `str()` gives the same facts as text.
    `save("memory.svg")` writes a file, and `to_graphviz()` gives a graph to restyle.

    Attributes:
        sentence: The closing line: who shares memory, and which write autograd would miss.
        held: The bytes held by "parameters", "buffers", "gradients", "optimizer" and "saved".
        svg: The picture, as the text of an SVG file.
    """

    def __init__(self, snapshot: Memory, holdings: Holdings | None = None) -> None:
        self._memory, self._holdings = snapshot, holdings or Holdings()
        self.held = {purpose.name.lower(): n for purpose, n in totals(self._holdings).items()}
        self._opaque = snapshot.opaque[:_MOST_OPAQUE]

    @cached_property
    def sentence(self) -> str:
        unseen = self._holdings.saved_out_of_sight
        behind = say(
            "Not drawn: {size} of saved tensors in the graph behind them.",
            size=size_in_bytes(unseen),
        )
        return paragraph(sentence(self._memory, self._by_interest), behind * (unseen > SLIGHT))

    def __str__(self) -> str:
        lines = []
        for region in self._regions:
            for strip in region.strips:
                storage = strip.storage
                facts = [_values(storage), words.storage_remark(storage)]
                title = words.storage_title(strip.number, storage)
                lines.append(f"{title}: {'; '.join(filter(None, facts))}.")
                for row, view in enumerate(storage.views[: strip.rows]):
                    lines.append(_view_words(view, storage, _addressed(storage, row)))
                if hidden := len(storage.views[strip.rows :]):
                    more = say_count("and {n} more tensor.", "and {n} more tensors.", hidden)
                    lines.append(f"- {more}")
            for rest in region.rest:
                lines.append(say("On {device}, {storages}.", device=region.device, storages=rest))
        lines += [_view_words(view, None, words.unknown_words(view)) for view in self._opaque]
        return "\n".join([*lines, self.sentence])

    def to_graphviz(self) -> "graphviz.Digraph":
        import graphviz

        font = {"fontname": "Helvetica", "fontsize": "12"}
        caption = dot_caption(wrap(self.sentence, 12, 600))
        dot = graphviz.Digraph(
            graph_attr={**font, "rankdir": "LR", "label": caption, "bgcolor": PAPER},
            node_attr={**font, "shape": "plain"},
        )
        for number, region in enumerate(self._regions):
            with dot.subgraph(name=f"cluster_{number}") as device:
                device.attr(label=dot_caption([device_words(region.device)]), color=BYTES.line)
                for strip in region.strips:
                    device.node(f"storage{strip.number}", _dot_table(strip))
                for row, line in enumerate(region.rest):
                    device.node(f"rest{number}_{row}", dot_caption(wrap(line, 12, 600)))
        for number, view in enumerate(self._opaque):
            caption = dot_caption([f"{name(view.label)}: {problem_words(view.problem)}"])
            dot.node(f"unknown{number}", caption)
        return dot

    def _draw(self) -> Scene:
        return StripPainter(self._regions, self._opaque).paint(self.sentence)

    @cached_property
    def _by_interest(self) -> list[Storage]:
        """In a crowd, hazards come first, then what is shared most, such as a tied weight."""
        storages = list(self._memory.storages)
        if sum(len(storage.views) for storage in storages) <= _MOST_ROWS:
            return storages
        return sorted(
            storages, key=lambda s: (not any(v.unnoticed_by for v in s.views), -len(s.views))
        )

    @cached_property
    def _regions(self) -> list[Region]:
        memory = self._memory
        crowded = sum(len(storage.views) for storage in memory.storages) > MANY_TENSORS
        devices = dict.fromkeys(storage.device for storage in memory.storages)
        room = (_TALLEST // 2 if crowded else _TALLEST) - ROW * len(self._opaque)
        room -= 90 * (len(devices) - 1)
        rows: dict[int, int] = {}
        for storage in self._by_interest:
            strip = Strip(0, storage, min(len(storage.views), 6 if crowded else _MOST_ROWS))
            if (storage.views[1:] or not crowded) and (strip.height <= room or not rows):
                rows[id(storage)] = strip.rows
                room -= strip.height
        regions = []
        for device in devices:
            here = [(n, s) for n, s in enumerate(memory.storages, 1) if s.device == device]
            strips = tuple(Strip(s.number or n, s, rows[id(s)]) for n, s in here if id(s) in rows)
            rest = words.rest_words([s for _, s in here if id(s) not in rows], memory)
            regions.append(Region(device, strips, tuple(rest)))
        return regions


def _values(storage: Storage) -> str:
    if not storage.cells or not storage.has_values:
        return words.extent_words(storage)
    values, expected = [], 0
    for cell in storage.cells:
        values += ["…", cell.value] if cell.position > expected else [cell.value]
        expected = cell.position + 1
    return ", ".join(values)


def _addressed(storage: Storage, row: int) -> str:
    if len(storage.cells) < storage.length or not storage.cells:
        return words.span_words(storage.views[row])
    positions = [str(cell.position) for cell in storage.cells if cell.indices[row]]
    if len(positions) == storage.length:
        return say("every cell")
    if not positions:
        return say("no cell")
    return say_count(
        "cell {numbers}", "cells {numbers}", len(positions), numbers=", ".join(positions)
    )


def _view_words(view: View, storage: Storage | None, place: str) -> str:
    facts = [*(line.text for line in words.view_lines(view, storage)), place]
    return f"- {name(view.label)}: {'; '.join(filter(None, [*facts, words.view_remark(view)]))}."


def _dot_table(strip: Strip) -> str:
    def cell(lines: list[str], fill: str) -> str:
        return f'<TD BGCOLOR="{fill}">{"<BR/>".join(map(dot_text, lines))}</TD>'

    storage = strip.storage
    values = [f"[{each.position}] {each.value}" for each in storage.cells] or [_values(storage)]
    title = words.storage_title(strip.number, storage)
    rows = [[cell([title], PAPER), *(cell([value], BYTES.fill) for value in values)]]
    for row, view in enumerate(storage.views[: strip.rows]):
        fill = (FLOWS if view.requires_grad else STOPPED).fill
        card = [name(view.label), *(line.text for line in words.view_lines(view, storage))]
        marks = [each.indices[row] for each in storage.cells] or [words.span_words(view)]
        rows.append([cell(card, fill), *(cell([m], fill if m else PAPER) for m in marks)])
    body = "".join(f"<TR>{''.join(cells)}</TR>" for cells in rows)
    return f'<<TABLE BORDER="0" CELLBORDER="1" CELLSPACING="2">{body}</TABLE>>'
