"""Lay the runs of a pass over the boxes of a diagram: the steps, and the diagram after each."""

from collections import defaultdict
from collections.abc import Iterator, Sized
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ...sentences import say, say_count
from ...snapshots import Gradient, NodeRun, Sent
from ..graph.diagram import Arrow, ArrowKind, Box, BoxLine, Diagram, Frame, label_size
from ..markup import QUIET
from ..style import BYTES, CHANGED, FLOWS, GOOD, HAZARD, STOPPED
from ..terms import name, parameters, tensors
from .amounts import Mishap, addition, brief, is_there, label, together, total_of
from .history import PassHistory, is_hooked

Ends = tuple[int, int]  # of an arrow, as the forward pass went


class Visit(NamedTuple):
    """One step: nodes of one box that ran one after another."""

    box: int
    runs: list[NodeRun]


class Storyboard:
    def __init__(self, history: PassHistory, diagram: Diagram) -> None:
        self.history, self._plain = history, diagram
        self._holders: dict[int, list[int]] = defaultdict(list)  # a shared weight has several
        for box, drawn in enumerate(diagram.boxes):
            for place in drawn.places:
                self._holders[place].append(box)
        self.visits: list[Visit] = []
        for run in history.runs:
            box = self.box_of(run.place, self.visits[-1].box if self.visits else None)
            if not self.visits or self.visits[-1].box != box:
                self.visits.append(Visit(box, []))
            self.visits[-1].runs.append(run)
        # Each with the number of its step, from 1.
        self._carried: dict[Ends, list[tuple[int, Sent]]] = defaultdict(list)
        self._ran: dict[int, list[tuple[int, NodeRun]]] = defaultdict(list)
        for step, visit in enumerate(self.visits, 1):
            for run in visit.runs:
                for box in self._holders[run.place]:
                    self._ran[box].append((step, run))
                for sent in run.sent:
                    if (box := self.box_of(sent.target, visit.box)) != visit.box:
                        self._carried[box, visit.box].append((step, sent))

    def box_of(self, place: int, near: int | None = None) -> int:
        holders = self._holders[place]
        return near if near is not None and near in holders else holders[0]

    def title(self, box: int) -> str:
        return self._plain.boxes[box].title

    def entered(self, box: int) -> set[int]:
        """The places in a box that got a gradient from outside it, or started with one."""
        carried = (sent for ends, sent in self._carried.items() if ends[0] == box)
        return {self.history.graph.root, *(sent.target for each in carried for _, sent in each)}

    def is_folded(self, box: int) -> bool:
        return len(self._plain.boxes[box].places) > 1

    @cached_property
    def roomy(self) -> Diagram:
        """With the room that any step needs, so that one layout serves them all."""
        boxes = [replace(box, fixed_size=size) for box, size in self._sized()]
        labels = {
            ends: max((self._label(ends, step) for step, _ in _changes(sent)), key=label_size)
            for ends, sent in self._carried.items()
        }
        is_folded = any(box.places[1:] for box in boxes)
        note = say("Folded to fit: the nodes in one box share a step.") if is_folded else ""
        return Diagram(tuple(boxes), self._plain.arrows, note, labels)

    def after(self, step: int) -> Diagram:
        """From 1. One past the last step is the finished pass."""
        boxes = (
            replace(self._box(number, step), fixed_size=box.fixed_size)
            for number, box in enumerate(self.roomy.boxes)
        )
        arrows = (Arrow(*arrow[:2], self._kind(arrow, step)) for arrow in self._plain.arrows)
        labels = {ends: words for ends in self._carried if (words := self._label(ends, step))}
        return Diagram(tuple(boxes), tuple(arrows), self.roomy.note, labels)

    def _sized(self) -> Iterator[tuple[Box, tuple[int, int]]]:
        steps: dict[int, set[int]] = defaultdict(set)
        for (box, _), carried in self._carried.items():
            steps[box].update(step for step, _ in _changes(carried))
        for number in range(len(self._plain.boxes)):
            moments = {0, *steps[number], *(step for step, _ in self._ran[number])}
            states = [self._box(number, step) for step in moments]
            widths, heights = zip(*(state.size for state in states), strict=True)
            yield states[0], (max(widths), max(heights))

    def _sent(self, ends: Ends, step: int) -> list[Sent]:
        return [sent for when, sent in self._carried.get(ends, ()) if when <= step]

    def _label(self, ends: Ends, step: int) -> str:
        sent = self._sent(ends, step)
        sent = [each for each in sent if is_there(each.gradient)] or sent[:1]
        if len(sent) < 2:
            return label(sent[0].gradient) if sent else ""
        parts = [each.gradient for each in sent]
        if len({each[:2] for each in sent}) > 1:
            return _count(parts)
        total = self.history.sum_of(sent)
        return addition(parts) or (
            say("sum of {n}: {size}", n=f"{len(sent):,}", size=brief(total))
            if total
            else _count(parts)
        )

    def _kind(self, arrow: Arrow, step: int) -> ArrowKind:
        carried = self._carried.get(arrow[:2], [])
        gone = [(when, s.gradient) for when, s in carried if when <= step and is_there(s.gradient)]
        if gone and gone[-1][0] == step:
            return "sending"
        if gone:
            return "sent a hazard" if any(g.state == "not finite" for _, g in gone) else "sent"
        if arrow.kind == "cut":
            return "cut"
        is_due = any(when > step for when, _ in carried)
        is_left = bool(self.history.seen.error) and arrow.kind != "stopped" and not carried
        return "waiting" if is_due or is_left else "stopped"

    def _box(self, number: int, step: int) -> Box:
        plain, seen = self._plain.boxes[number], self.history.seen
        frames = tuple(f if f.tone == BYTES else Frame(f.title, QUIET) for f in plain.frames)
        if not plain.places:  # a cut
            return replace(plain, frames=frames)
        runs = [run for when, run in self._ran[number] if when <= step]
        arrived = [
            sent
            for ends in self._carried
            if ends[0] == number
            for sent in self._sent(ends, step)
            if is_there(sent.gradient)
        ]
        is_idle = not self._ran[number] and seen.filled_unseen.isdisjoint(plain.places)
        is_idle &= not (seen.error and any(map(seen.graph.reaches, plain.places)))
        is_current = 0 < step <= len(self.visits) and self.visits[step - 1].box == number
        warnings = [*(line for line in plain.lines if line.color == HAZARD.line), *self._news(runs)]
        is_start = seen.graph.root in plain.places
        tone = FLOWS if runs or arrived else STOPPED if is_idle else QUIET
        tone = CHANGED if is_current else HAZARD if warnings else GOOD if is_start else tone
        ink = STOPPED.line if is_idle else FLOWS.line if runs or arrived else QUIET.line
        status = [say("no gradient")] if is_idle else self._status(plain, runs, arrived)
        last = max(plain.places)
        return Box(
            plain.title,
            (*(BoxLine(words, ink) for words in status), *warnings),
            tone,
            dashed=is_idle,
            filled=bool(runs) or is_idle,
            frames=frames,
            value=seen.values.get(last, "") if last >= 0 or not plain.places[1:] else "",
            places=plain.places,
            is_current=is_current,
        )

    def _status(self, box: Box, runs: list[NodeRun], arrived: list[Sent]) -> list[str]:
        graph, parts = self.history.graph, [sent.gradient for sent in arrived]
        leaves = [place for place in box.places if place < 0 and graph.leaves[~place].requires_grad]
        is_leaf = max(box.places) < 0
        own = [run for run in runs if run.place >= 0 or is_leaf]
        one_target = len({sent[:2] for sent in arrived}) == 1
        if is_leaf and not box.places[1:] and own and own[0].kept:
            return [_deposit(own[0])]
        if own and (one_target or not parts):
            status = [_got(own[0], parts if graph.complete else [], own[0].place == graph.root)]
        elif own:
            status = [say("got {gradient}", gradient=_count(parts))]
        elif parts:
            terms = (addition(parts) if parts[1:] else brief(parts[0])) if one_target else ""
            status = [say("arrived: {gradient}", gradient=terms or _count(parts))]
        elif is_leaf and not self.history.seen.filled_unseen.isdisjoint(leaves):
            return [say("got a .grad in a hidden pass")]
        else:
            status = [say("waiting")]
        return status + ([self._leaves(leaves, runs)] if leaves and box.places[1:] else [])

    def _leaves(self, leaves: list[int], runs: list[NodeRun]) -> str:
        """Those that are drawn inside a box."""
        facts = [self.history.graph.leaves[~place] for place in leaves]
        count = (parameters if all(leaf.is_parameter for leaf in facts) else tensors)(len(facts))
        if not facts[1:]:
            count = name(facts[0].label)
        new = [run.kept[0].new for run in runs if run.place < 0 and run.kept]
        new = list(filter(is_there, new))
        if not new:
            return count
        if len(new) < len(facts):
            count = say("{some} of {all}", some=f"{len(new):,}", all=count)
        return say(".grad of {leaves}: {size}", leaves=count, size=brief(together(new)))

    def _news(self, runs: list[NodeRun]) -> Iterator[BoxLine]:
        found = {each for run in runs for each in self.history.lasting(run)}
        ran = {run.place for run in runs}
        words = [say("changed by a hook")] if any(map(is_hooked, runs)) else []
        sent = (each for run in runs for each in run.sent if each.target not in ran)
        if Mishap.ZERO in found and any(each.gradient.state == "set" for each in sent):
            found.remove(Mishap.ZERO)
            words.append(say("zero on some paths"))
        words += [each.in_box() for each in Mishap if each in found]
        if not all(run.finished for run in runs):
            words.append(say("raised {error}", error=self.history.seen.error))
        return (BoxLine(each, HAZARD.line) for each in words)


def _changes(carried: list[tuple[int, Sent]]) -> list[tuple[int, Sent]]:
    """The last of each step."""
    return list(dict(carried).items())


def _count(gradients: Sized) -> str:
    return say_count("{n} gradient", "{n} gradients", len(gradients))


def _got(run: NodeRun, parts: list[Gradient], is_start: bool) -> str:
    got = [each for each in run.got if is_there(each.gradient)]
    if len(got) != 1:
        return say("got {gradient}", gradient=_count(got) if got else "None")
    gradient = brief(got[0].gradient)
    if is_start:
        return say("starts with {gradient}", gradient=gradient)
    if parts[1:] and not got[0].arrived and (terms := addition(parts)):
        gradient = f"{terms} = {total_of(got[0]).values}"
    return say("got {gradient}", gradient=gradient)


def _deposit(run: NodeRun) -> str:
    (kept,), (got,) = run.kept, run.got
    is_sum = is_there(kept.old) and kept.new != kept.old and not kept.rewritten
    if is_sum and (terms := addition([kept.old, got.gradient])):
        return f".grad = {terms} = {kept.new.values}"
    return f".grad = {kept.new.values}" if kept.new.values else f".grad: {brief(kept.new)}"
