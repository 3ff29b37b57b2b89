"""Put the boxes and arrows of a graph picture together, at one level of folding."""

from collections import defaultdict
from dataclasses import replace
from enum import IntEnum, auto
from functools import cached_property

from ...sentences import Template, listing, paragraph, say, say_count
from ...snapshots import Cut, Flow, Path
from ..style import BYTES, HAZARD
from ..terms import name
from .diagram import Arrow, Box, BoxLine, Diagram
from .leaf_boxes import LeafBoxes
from .op_boxes import OpBoxes
from .outline import Outline
from .saved_lines import intact_note
from .stretches import Stretch
from .wiring import FEW

_STRENGTH = {"stopped": 0, "may flow": 1, "flows": 2}


class Level(IntEnum):
    APART = auto()  # each op and each leaf has a box
    INSIDE = auto()  # parameters, and other leaves if they are many, go in the box that uses them
    FOLDED = auto()  # a box may hold several ops
    PILED = auto()  # the other leaves and the cuts take as few boxes as can be


class DiagramBuilder:
    """Folding tries many diagrams that differ in a few boxes, so each box is made once."""

    def __init__(self, outline: Outline, *, fails: bool, opened: Path = ()) -> None:
        self._wiring, self._graph = outline.wiring, outline.wiring.graph
        self._leaves = LeafBoxes(self._graph, fails=fails)
        self._ops = OpBoxes(outline, self._leaves)
        self._opened = opened
        self._leaf_boxes: dict[Level, list[Box]] = {}
        self._op_boxes: dict[tuple[Stretch, Level], tuple[Box, dict[int, Flow]]] = {}

    def diagram(self, parts: list[Stretch], level: Level, *, every_node: bool = False) -> Diagram:
        if level not in self._leaf_boxes:
            self._leaf_boxes[level] = [
                replace(
                    self._leaves.pile(refs) if refs[1:] else self._leaves.box(refs[0], every_node),
                    places=tuple(refs),
                )
                for refs in self._leaf_groups(level)
            ]
        boxes = list(self._leaf_boxes[level])
        where = {ref: number for number, box in enumerate(boxes) for ref in box.places}
        arrows: dict[tuple[int, int], Arrow] = {}
        for here, part in enumerate(parts, len(boxes)):
            box, flows = self._op_box(part, level)
            boxes.append(box)
            for place in box.places if self._graph.cuts else part.exits:
                where.setdefault(place, here)
            for ref, flow in flows.items():
                ends = where[ref], here
                if ends not in arrows or _STRENGTH[flow] > _STRENGTH[arrows[ends].kind]:
                    arrows[ends] = Arrow(*ends, flow)
        for (behind, targets), cuts in self._cut_groups(where, level).items():
            here = len(boxes)
            boxes.append(self._cut_box(cuts, boxes[targets[0]]))
            arrows |= {(source, here): Arrow(source, here, "cut") for source in behind}
            arrows |= {(here, target): Arrow(here, target, "stopped") for target in targets}
        is_freed = level >= Level.FOLDED and self._ops.is_all_freed
        freed = say("Every saved tensor has been freed.") if is_freed else ""
        note = paragraph(
            self._fold_note(parts), self._closed_note(parts), freed, self._general_note
        )
        return Diagram(tuple(boxes), tuple(arrows.values()), note)

    @cached_property
    def _general_note(self) -> str:
        return paragraph(intact_note(self._graph), self._leaves.note)

    def _op_box(self, part: Stretch, level: Level) -> tuple[Box, dict[int, Flow]]:
        """With the arrows that go into it."""
        if (part, level) not in self._op_boxes:
            drawn = self._wiring.taken if level is Level.APART else self._wiring.drawn_leaves
            outside = [ref for ref in part.sources if ref >= 0 or ref in drawn]
            inside = [ref for ref in part.sources if ref < 0 and ref not in drawn]
            owners = dict.fromkeys(self._graph.leaves[~ref].owner for ref in inside)
            inside += [ref for owner in owners for ref in self._idle.get(owner, ())]
            box = self._ops.box(part, inside, is_overview=level >= Level.FOLDED)
            self._op_boxes[part, level] = box, self._flows(part, outside)
        return self._op_boxes[part, level]

    def _flows(self, part: Stretch, sources: list[int]) -> dict[int, Flow]:
        """For each source, the most that one of the part's ops sends to it."""
        graph = self._graph
        flows: dict[int, Flow] = dict.fromkeys(sources, "stopped")
        waiting = set(filter(graph.reaches, sources))
        for number in part.ops:
            if not waiting:
                break
            for ref in waiting.intersection(graph.ops[number].inputs):
                flows[ref] = max(flows[ref], graph.sends(number), key=_STRENGTH.__getitem__)
                if flows[ref] == "flows":
                    waiting.remove(ref)
        return flows

    @cached_property
    def _idle(self) -> dict[Path, list[int]]:
        """A frozen bias leaves no trace in the graph, so it goes with its weight."""
        leaves, taken = self._graph.leaves, self._wiring.taken
        return {
            module: idle
            for module, refs in self._wiring.held.items()
            if module and not taken.isdisjoint(refs)
            if (
                idle := [ref for ref in refs if ref not in taken and not leaves[~ref].requires_grad]
            )
        }

    def _leaf_groups(self, level: Level) -> list[list[int]]:
        """Leaves that no op takes are piled up when they are many."""
        graph, wiring = self._graph, self._wiring
        if level is Level.APART:
            return [[~number] for number in range(len(graph.leaves))]
        inside = (wiring.taken - wiring.drawn_leaves).union(*self._idle.values())
        rest = [~number for number in range(len(graph.leaves)) if ~number not in inside]
        used = {graph.root, *wiring.drawn_leaves}
        if len(graph.cuts) <= FEW:
            used |= {end for cut in graph.cuts for end in (cut.source, cut.target) if end}
        piles = defaultdict(list)
        for ref in rest:
            owner = () if level is Level.PILED else graph.leaves[~ref].owner[:1]
            piles[ref if ref in used else (owner, self._graph.reaches(ref))].append(ref)
        return list(piles.values())

    def _cut_groups(
        self, where: dict[int, int], level: Level
    ) -> dict[tuple[tuple[int, ...], tuple[int, ...]], list[Cut]]:
        """Many cuts share a box if they leave the same box. Squeezed, they all share one."""
        by_source = defaultdict(list)
        for cut in self._graph.cuts:
            behind = (cut.cause, cut.line) if cut.source is None else where[cut.source]
            own = (cut.cause, cut.line, cut.target if cut.target < 0 else None)
            few = len(self._graph.cuts) <= FEW
            by_source[None if level is Level.PILED else (behind, few and own)].append(cut)
        groups: dict[tuple[tuple[int, ...], tuple[int, ...]], list[Cut]] = defaultdict(list)
        for cuts in by_source.values():
            sources = dict.fromkeys(where[cut.source] for cut in cuts if cut.source is not None)
            groups[tuple(sources), tuple(dict.fromkeys(where[c.target] for c in cuts))] += cuts
        return groups

    def _cut_box(self, cuts: list[Cut], target: Box) -> Box:
        causes = list(dict.fromkeys((name(c.cause), c.line) for c in cuts if c.cause))
        sharing = dict.fromkeys(name(cut.shares) for cut in cuts if not cut.cause)
        if len(causes) == 1:
            title, place = say("cut: {cause}", cause=causes[0][0]), Template("line {line}")
        else:
            title, place = say("cut"), Template("{cause}, line {line}")
        places = listing((place(cause=cause, line=line) for cause, line in causes), 4)
        lines = [BoxLine(places, HAZARD.line)] if places else []
        if sharing:
            words = say("same memory as {names}", names=listing(sharing, 3))
            lines.append(BoxLine(words, HAZARD.line))
        if cuts[1:]:
            lines.append(BoxLine(say("no gradient goes back ({n} times)", n=f"{len(cuts):,}")))
        else:
            lines.append(BoxLine(say("no gradient goes back")))
        return Box(
            title, tuple(lines), HAZARD, frames=tuple(f for f in target.frames if f.tone == BYTES)
        )

    def _closed_note(self, parts: list[Stretch]) -> str:
        """Where `open=` had no effect."""
        opened = self._opened
        inside = [part for part in parts if part.module[: len(opened)] == opened]
        is_shut = all(p.module == opened and p.is_whole and p.modules[1:] for p in inside)
        if not opened or not is_shut:
            return ""
        if any(module[: len(opened)] == opened for part in parts for module in part.modules):
            return say("There is no room to open {module}.", module=name(".".join(opened)))
        return say(
            "No operation here is known to belong to {module}.", module=name(".".join(opened))
        )

    def _fold_note(self, parts: list[Stretch]) -> str:
        folded = [part for part in parts if len(part.ops) > 1]
        if not folded:
            return ""
        note = say_count(
            "Folded to fit: {ops} operations are drawn as {n} box.",
            "Folded to fit: {ops} operations are drawn as {n} boxes.",
            len(parts),
            ops=f"{len(self._graph.ops):,}",
        )
        if any(part.layers and len(part.ops) > 3 for part in folded):
            around = say("A module's box may include parameter-free operations next to it.")
            return paragraph(note, around)
        return note
