"""Walk an autograd graph, without recursion and within a limit.

`Walk` puts the nodes in the order in which they ran, for a picture. `breadth_first` is for the
recorder, which walks before each backward pass: it neither sorts nor changes a node.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from .deep_graphs import STRETCH, free_in_a_loop
from .lanes import Lane, behind, lanes_of
from .nodes import ACCUMULATOR, creation_order, is_foreach
from .tensors import Edge

MOST_NODES = 50_000


class Walk:
    def __init__(self, *, with_lanes: bool = True) -> None:
        self._with_lanes = with_lanes
        self.inputs: dict[Any, Sequence[Any]] = {}  # the nodes that each node leads to
        self.lanes: dict[Any, list[Lane]] = {}  # which take the place of each `_foreach` node
        self.complete = True

    def node_at(self, edge: Edge) -> Any:
        node, output = edge
        return self.lanes[node][output] if node in self.lanes else node

    def extend(self, starts: Iterable[Edge]) -> list[Any]:
        """Visit what lies behind these outputs. Returns the new nodes, inputs before consumers."""
        known, found = self.inputs, list[Any]()

        def meet(node: Any, output: int) -> Any:
            if not (is_foreach(node) and self._with_lanes):
                known[node] = ()
                found.append(node)
                return node
            if node not in self.lanes:
                self.lanes[node] = lanes_of(node)
                known.update(dict.fromkeys(self.lanes[node], ()))
                found.extend(self.lanes[node])
            return self.lanes[node][output]

        for node, output in starts:
            if node not in known:
                meet(node, output)
        for visited, node in enumerate(found):  # which grows as we go
            if visited and len(known) > MOST_NODES:
                self.complete = False
                break
            # Only the nodes: keeping torch's (node, output) pairs slows every later pass.
            inputs = []
            for source, output in node.next_functions:
                if source is not None:  # None is an input that needs no gradient
                    inputs.append(source if source in known else meet(source, output))
            known[node] = tuple(inputs)
        # Torch numbers nodes as they are made, but gives each leaf's node the highest number.
        leaves = [node for node in found if type(node) is ACCUMULATOR]
        inner = [node for node in found if type(node) is not ACCUMULATOR]
        inner.sort(key=_lane_order if self.lanes else creation_order)
        if not self._protect(inner):
            inner = self._repaired(inner)
            self._protect(inner)
        return leaves + inner

    def edges(self, nodes: Iterable[Any]) -> Iterator[Edge]:
        """The outputs that these nodes take in, as far as the walk has gone."""
        return chain.from_iterable(node.next_functions for node in nodes if self.inputs[node])

    def _protect(self, ordered: list[Any]) -> bool:
        """Make these nodes safe to free. False if one of them comes before its input."""
        positions = dict(zip(ordered, count()))
        inputs = list(map(self.inputs.__getitem__, ordered))
        # One entry for each edge. A source that is not among these nodes stands at -1.
        sources = np.fromiter(map(positions.get, chain.from_iterable(inputs), repeat(-1)), int)
        consumers = np.arange(len(inputs)).repeat(np.fromiter(map(len, inputs), int))
        if (sources > consumers).any():
            return False
        crosses = (sources >= 0) & (sources < consumers - consumers % STRETCH)
        for position in consumers[crosses].tolist():
            free_in_a_loop(behind(ordered[position])[0])
        return True

    def _repaired(self, nodes: list[Any]) -> list[Any]:
        """A valid order close to this one. Threads, for one, number their nodes separately."""
        consumers = defaultdict(list)
        missing = [0] * len(nodes)
        members = set(nodes)
        for number, node in enumerate(nodes):
            for source in self.inputs[node]:
                if source in members:
                    consumers[source].append(number)
                    missing[number] += 1
        ready = [number for number, waits in enumerate(missing) if not waits]
        ordered = []
        while ready:
            ordered.append(nodes[heapq.heappop(ready)])
            for number in consumers[ordered[-1]]:
                missing[number] -= 1
                if not missing[number]:
                    heapq.heappush(ready, number)
        return ordered


def _lane_order(node: Any) -> int:
    return creation_order(behind(node)[0])


def breadth_first(
    roots: Iterable[Any], key: object, *, deepest: int, most: int, stop_at_noted: bool = False
) -> tuple[dict[Any, Any], list[Any], bool]:
    """The inner nodes, nearest first; the nodes of the leaves; and whether those are all.

    Each inner node comes with the note under `key` in its metadata, or else with its consumer's.
    """
    notes = {root: root.metadata.get(key) for root in roots}
    leaves: dict[Any, None] = {}
    level = list(notes)
    for _ in range(deepest):
        if not level or len(notes) > most:
            break
        below = []
        for node in level:
            for source, _ in node.next_functions:
                if type(source) is ACCUMULATOR:
                    leaves[source] = None
                elif source is not None and source not in notes:
                    own = source.metadata.get(key)
                    notes[source] = own or notes[node]
                    if not (own and stop_at_noted):
                        below.append(source)
        level = below
    return notes, list(leaves), not level


def leading_to(targets: Iterable[Any], nodes: Iterable[Any]) -> set[Any]:
    """Those of `nodes` that lead to one of `targets`: all that `backward(inputs=...)` runs."""
    consumers = defaultdict(list)
    for node in nodes:
        for source, _ in node.next_functions:
            consumers[source].append(node)
    found, waiting = set(), list(targets)
    while waiting:
        for node in consumers.get(waiting.pop(), ()):
            if node not in found:
                found.add(node)
                waiting.append(node)
    return found
