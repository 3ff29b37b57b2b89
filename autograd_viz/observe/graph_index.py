"""Give each node and leaf of a graph its place in the snapshot: `n` for an op, `~n` for a leaf."""

from collections.abc import Iterator
from typing import Any

import torch

from ..torch_access.lanes import behind
from ..torch_access.nodes import ACCUMULATOR, TRANSPOSE
from ..torch_access.tensors import Array, Edge, edge_of, history, is_untracked_view, may_need_grad
from ..torch_access.walk import Walk
from . import annotations
from .arguments import Arguments
from .module_members import Member, Members
from .reach import Arrival, Reach


class GraphIndex:
    def __init__(
        self, arguments: Arguments, root: torch.Tensor, *, every_node: bool, with_lanes: bool = True
    ) -> None:
        self.members, self.walk, self._root = Members(arguments), Walk(with_lanes=with_lanes), root
        self.reach = Reach(self.walk, root)
        edges = {key: edge_of(member.array) for key, member in self.members.by_id.items()}
        beside = self.walk.extend(filter(None, edges.values()))
        nodes = self.reach.nodes + beside

        self.accumulators = {n: n.variable for n in nodes if type(n) is ACCUMULATOR}
        nodes = [node for node in nodes if node not in self.accumulators]
        self.members.name_the_rest(self._unnamed(nodes))
        self.named = list(self._named_results(arguments))
        notes = annotations.notes_on([behind(n)[0] for n in nodes] if self.walk.lanes else nodes)
        self.notes = (
            {n: notes[behind(n)[0]] for n in nodes if behind(n)[0] in notes} if notes else {}
        )
        as_leaves = self.accumulators | ({} if every_node else self._transposed_weights(nodes))
        self.ops = [node for node in nodes if node not in as_leaves]
        self.ops_run = len(self.ops) - sum(node not in as_leaves for node in beside)

        self.of_node = {node: number for number, node in enumerate(self.ops)}
        self.of_tensor: dict[int, int] = {}  # by its id
        self.leaves: list[Member] = []
        for key, member in self.members.by_id.items():
            if edge := edges.get(key):
                self.of_tensor[key] = self.of_node[self.walk.node_at(edge)]
            else:
                self.of_tensor[key] = ~len(self.leaves)
                self.leaves.append(member)
        self.of_node |= {node: self.of_tensor[id(leaf)] for node, leaf in as_leaves.items()}

        self.names = {id(value): name for name, value in reversed(arguments.variables)}
        self.names |= {key: member.labels[0] for key, member in self.members.by_id.items()}

    def of_edge(self, edge: Edge) -> int | None:
        return self.of_node.get(self.walk.node_at(edge))

    def arrival(self, place: int) -> Arrival:
        return (
            self.reach.of(self.ops[place])
            if place >= 0
            else self._arrival(self.leaves[~place].array)
        )

    def _arrival(self, leaf: Array) -> Arrival:
        # A leaf that was frozen after the forward pass is in the graph, yet gets nothing.
        if not may_need_grad(leaf):
            return Arrival.NOTHING
        if not history(leaf)[1]:
            return Arrival.UNKNOWN
        if leaf is self._root:
            return Arrival.NOTHING if is_untracked_view(leaf) else Arrival.SURE
        return self.reach.of_leaf(leaf)

    def _unnamed(self, nodes: list[Any]) -> list[torch.Tensor]:
        """The leaves that no argument names, in the order of their first use."""
        known = self.members.by_id
        unnamed = {n: leaf for n, leaf in self.accumulators.items() if id(leaf) not in known}
        sources = (source for node in nodes for source in self.walk.inputs[node])
        return [unnamed[n] for n in dict.fromkeys(sources) if n in unnamed] if unnamed else []

    def _named_results(self, arguments: Arguments) -> Iterator[tuple[str, Any, Any, bool]]:
        """Each label, its tensor, its node, and whether it is an argument."""
        members = self.members.by_id
        named = [(label, m.array, True) for m in members.values() for label in m.labels]
        named += [(name, v, False) for name, v in arguments.variables if id(v) not in members]
        for label, value, asked in named:
            edge = edge_of(value)
            if edge and (node := self.walk.node_at(edge)) in self.walk.inputs:
                yield label, value, node, asked

    def _transposed_weights(self, nodes: list[Any]) -> dict[Any, torch.Tensor]:
        """The transpose inside `Linear` stands for its weight, unless it has a name or a note."""
        weights = {n: w for n, w in self.accumulators.items() if self.members.by_id[id(w)].owner}
        kept = {*self.notes, *(node for _, _, node, _ in self.named)}
        return {
            node: weights[source]
            for node in nodes
            if type(node) is TRANSPOSE and node not in kept
            for source in self.walk.inputs[node]
            if source in weights
        }
