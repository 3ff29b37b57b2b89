"""What follows from the runs of a pass, whatever the picture: sums, mishaps and names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from ...sentences import say
from ...snapshots import Backward, Gradient, NodeRun, Path, Sent
from ..terms import name, op_name
from .amounts import Befallen, Mishap, is_all_zeros, is_there, mishaps, total_of

_FEW_OPS = 12


class PassHistory:
    def __init__(self, seen: Backward) -> None:
        self.seen, self.graph, self.runs = seen, seen.graph, seen.runs
        self._sent_to: dict[tuple[int, int], list[Gradient]] = defaultdict(list)
        for run in seen.runs:
            for sent in run.sent:
                if is_there(sent.gradient):
                    self._sent_to[sent.target, sent.output].append(sent.gradient)
        self._totals = {(r.place, g.output): total_of(g) for r in seen.runs for g in r.got}
        self.mishaps: dict[int, list[Befallen]] = {
            run.place: found for run in seen.runs if (found := [*mishaps(run, self.arrivals(run))])
        }
        self._results: dict[int, list[str]] = defaultdict(list)
        for result in seen.graph.results:
            self._results[result.op].append(name(result.label))

    def arrivals(self, run: NodeRun) -> list[list[Gradient]]:
        """For each output of the node, all that was sent to it."""
        known = self._sent_to if self.graph.complete else {}  # or else some senders went unheard
        return [known.get((run.place, got.output), []) for got in run.got]

    def lasting(self, run: NodeRun) -> Iterator[Mishap]:
        """Without a zero that other paths make up for, as at the first step of any RNN."""
        for found, place in self.mishaps.get(run.place, ()):
            if found is not Mishap.ZERO or place in self.starved:
                yield found

    @cached_property
    def starved(self) -> set[int]:
        """The leaves that got only zeros, and the nodes that got only zeros on the way to them."""
        found: set[int] = set()
        for run in reversed(self.runs):
            leads_there = run.place < 0 or any(sent.target in found for sent in run.sent)
            if leads_there and is_all_zeros([got.gradient for got in run.got]):
                found.add(run.place)
        return found

    def sum_of(self, sends: Sequence[Sent]) -> Gradient | None:
        """Torch's own sum of these, if nothing else went to their one target."""
        slot = sends[0].target, sends[0].output
        is_all = self.graph.complete and len(sends) == len(self._sent_to[slot])
        return self._totals.get(slot) if is_all else None

    def node(self, place: int) -> str:
        """An operation or a leaf."""
        graph = self.graph
        return op_name(graph.ops[place].grad_fn) if place >= 0 else name(graph.leaves[~place].label)

    def result(self, place: int) -> str:
        """The learner's name for the one result of an operation, if it has one."""
        labels = self._results.get(place)
        return labels[0] if labels and self.graph.ops[place].shape is not None else ""

    def tensor(self, place: int) -> str:
        return self.result(place) or self.node(place)

    def whereabouts(self, place: int) -> str:
        """A node, so that it can be found in a large graph too."""
        if place < 0:
            return self.node(place)
        if result := self.result(place):
            return f"{self.node(place)} → {result}"
        if len(self.graph.ops) <= _FEW_OPS or not (path := self._modules_before[place][1]):
            return self.node(place)
        return say(
            "{node} (in or after {module})", node=self.node(place), module=name(".".join(path))
        )

    def adds(self, run: NodeRun) -> bool:
        """Whether it put a gradient into a `.grad`."""
        is_given = any(is_there(got.gradient) for got in run.got)
        return bool(run.kept) and is_given and not self.is_frozen(run.place)

    def is_frozen(self, place: int) -> bool:
        return place < 0 and not self.graph.leaves[~place].requires_grad

    @cached_property
    def _modules_before(self) -> list[tuple[int, Path]]:
        """For each op, the last use of a parameter on its way: where, and in which module."""
        graph, latest = self.graph, list[tuple[int, Path]]()
        for number, op in enumerate(graph.ops):
            uses = (latest[r] if r >= 0 else (number, graph.leaves[~r].owner) for r in op.inputs)
            latest.append(max((use for use in uses if use[1]), default=(-1, ())))
        return latest


def is_hooked(run: NodeRun) -> bool:
    """Whether a hook changed what it got, sent or kept."""
    return (
        any(got.arrived for got in run.got)
        or any(sent.computed for sent in run.sent)
        or any(kept.rewritten for kept in run.kept)
    )
