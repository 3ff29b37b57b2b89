"""Put the boxes and arrows of a graph picture together, at one level of folding."""

from collections import defaultdict
from dataclasses import replace

from ...sentences import Template, listing, paragraph, say, say_count
from ...snapshots import Cut, Flow
from ..style import BYTES, HAZARD
from ..terms import name
from .diagram import Arrow, Box, BoxLine, Diagram
from .folding import GraphFolder, GraphPart, Level
from .leaf_boxes import LeafBoxes
from .op_boxes import OpBoxes
from .saved_lines import intact_note

_FEW = 4  # so few leaves or cuts each keep a box of their own
_STRENGTH = {"stopped": 0, "may flow": 1, "flows": 2}


class DiagramBuilder:
    def __init__(self, folder: GraphFolder, *, fails: bool) -> None:
        self._folder, self._graph = folder, folder.graph
        self._leaves = LeafBoxes(folder.graph, fails=fails)
        self._ops = OpBoxes(folder, self._leaves)

    def diagram(self, parts: list[GraphPart], level: Level, *, every_node: bool = False) -> Diagram:
        inputs = [self._folder.inputs_of(part) for part in parts]
        taken = [[ref for ref in refs if ref < 0] for refs in inputs]
        absorbed = self._absorbed(taken) if level.absorb else set[int]()
        boxes: list[Box] = []
        where: dict[int, int] = {}
        for refs in self._leaf_groups(taken, absorbed, level):
            where |= dict.fromkeys(refs, len(boxes))
            box = self._leaves.pile(refs) if refs[1:] else self._leaves.box(refs[0], every_node)
            boxes.append(replace(box, places=tuple(refs)))
        arrows: dict[tuple[int, int], Arrow] = {}
        for part, refs, sources in zip(parts, taken, inputs, strict=True):
            here, inside = len(boxes), [ref for ref in refs if ref in absorbed]
            where |= dict.fromkeys(part.ops, here)
            for ref in inside:
                where.setdefault(ref, here)
            boxes.append(replace(self._ops.box(part, inside), places=(*part.ops, *inside)))
            flows = self._flows(part, [ref for ref in sources if ref not in absorbed])
            for ref, flow in flows.items():
                ends = where[ref], here
                if ends not in arrows or _STRENGTH[flow] > _STRENGTH[arrows[ends].kind]:
                    arrows[ends] = Arrow(*ends, flow)
        for (behind, targets), cuts in self._cut_groups(where, level).items():
            here = len(boxes)
            boxes.append(self._cut_box(cuts, boxes[targets[0]]))
            arrows |= {(source, here): Arrow(source, here, "cut") for source in behind}
            arrows |= {(here, target): Arrow(here, target, "stopped") for target in targets}
        note = paragraph(self._fold_note(parts), intact_note(self._graph), self._leaves.note)
        return Diagram(tuple(boxes), tuple(arrows.values()), note)

    def _flows(self, part: GraphPart, sources: list[int]) -> dict[int, Flow]:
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

    def _absorbed(self, taken: list[list[int]]) -> set[int]:
        leaves = self._graph.leaves
        # A frozen bias leaves no trace in the graph, so it goes with its weight.
        used = {ref for refs in taken for ref in refs}
        idle = defaultdict(list)
        for number, leaf in enumerate(leaves):
            if leaf.owner and not leaf.requires_grad and ~number not in used:
                idle[leaf.owner].append(~number)
        for refs in taken if idle else ():
            refs += [r for o in dict.fromkeys(leaves[~ref].owner for ref in refs) for r in idle[o]]
        used = {ref for refs in taken for ref in refs}
        loose = {ref for ref in used if not leaves[~ref].owner}
        return used - loose if len(loose) <= _FEW else used

    def _leaf_groups(
        self, taken: list[list[int]], absorbed: set[int], level: Level
    ) -> list[list[int]]:
        """Leaves that no op takes are piled up when they are many."""
        graph = self._graph
        rest = [~number for number in range(len(graph.leaves)) if ~number not in absorbed]
        if not level.absorb:
            return [[ref] for ref in rest]
        used = {graph.root, *(ref for refs in taken for ref in refs)}
        if len(graph.cuts) <= _FEW:
            used |= {end for cut in graph.cuts for end in (cut.source, cut.target) if end}
        piles = defaultdict(list)
        for ref in rest:
            owner = () if level.squeeze else graph.leaves[~ref].owner[:1]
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
            few = len(self._graph.cuts) <= _FEW
            by_source[None if level.squeeze else (behind, few and own)].append(cut)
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

    def _fold_note(self, parts: list[GraphPart]) -> str:
        folded = [part for part in parts if part.ops[1:]]
        if not folded:
            return ""
        note = say_count(
            "Folded to fit: {ops} operations are drawn as {n} box.",
            "Folded to fit: {ops} operations are drawn as {n} boxes.",
            len(folded),
            ops=f"{sum(len(part.ops) for part in folded):,}",
        )
        trailing = self._folder.home.keys() - self._folder.uses.keys()
        if any(part.ops[-1] in trailing and len(part.ops) > 3 for part in folded):
            return paragraph(
                note, say("A module's box includes the parameter-free operations after it.")
            )
        return note
