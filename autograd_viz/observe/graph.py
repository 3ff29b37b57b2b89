"""Snapshot the autograd graph behind some tensors."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import torch
from torch.optim import Optimizer

from ..snapshots import Cut, Gate, Graph, Op, Result, Shape
from . import internals, marks
from .arguments import Arguments, Array
from .cuts import Sources
from .lanes import Edge, Lane, behind
from .members import Member, Members
from .reach import Fate, Reach
from .saved import Seen, describe
from .tensors import (
    few_values,
    gradient_of,
    history,
    is_untracked_view,
    may_need_grad,
    needs_grad,
    shape_of,
)
from .walk import Walk

_REACHED = {Fate.SURE: True, Fate.MAYBE: True, Fate.UNKNOWN: None, Fate.NOTHING: False}


def observe_graph(arguments: Arguments, *, every_node: bool = False) -> Graph:
    tensors = arguments.of(torch.Tensor)
    if not tensors:
        given = ", ".join(label for label, _ in arguments.items) or "nothing"
        raise ValueError(
            f"graph() needs a tensor to start from, such as a loss, but got only {given}. "
            "Run the forward pass first, then call graph(loss, model)."
        )
    return _Observer(arguments, *tensors[0], every_node).snapshot()


def _base_of(array: Array) -> Array:
    base = internals.view_base(array) if isinstance(array, torch.Tensor) else None
    return array if base is None else base


def _edge_of(value: Any) -> Edge | None:
    node = history(value)[0]
    return None if node is None else (node, value.output_nr)


class _Observer:
    def __init__(
        self, arguments: Arguments, root_label: str, root: torch.Tensor, every_node: bool
    ) -> None:
        self._arguments, self._root_label, self._root = arguments, root_label, root
        self._members = Members(arguments)
        self._walk = walk = Walk()
        self._reach = Reach(walk, root)
        edges = {key: _edge_of(member.array) for key, member in self._members.by_id.items()}
        beside = walk.extend(filter(None, edges.values()))
        nodes = self._reach.nodes + beside

        accumulators = {n: n.variable for n in nodes if type(n) is internals.ACCUMULATOR}
        nodes = [node for node in nodes if node not in accumulators]
        self._members.name_the_rest(self._unnamed(nodes, accumulators))
        self._former_leaves = [
            self._members.by_id[id(leaf)].labels[0]
            for node, leaf in accumulators.items()
            if self._reach.of(node) is Fate.SURE and history(leaf)[0] is not None
        ]
        self._named = list(self._named_results())
        marks.refresh([behind(node)[0] for node in nodes] if walk.lanes else nodes)
        self._notes = (
            {n: notes for n in nodes if (notes := marks.node_notes(behind(n)[0]))}
            if marks.Notes.in_use
            else {}
        )
        transposed = {} if every_node else self._transposed_weights(nodes, accumulators)
        self._nodes = [node for node in nodes if node not in transposed]
        self._ops_run = len(self._nodes) - sum(
            node not in accumulators and node not in transposed for node in beside
        )

        self._node_refs = {node: number for number, node in enumerate(self._nodes)}
        self._refs: dict[int, int] = {}  # by the id of a tensor
        self._leaves: list[Member] = []
        for key, member in self._members.by_id.items():
            if edge := edges.get(key):
                self._refs[key] = self._node_refs[walk.node_at(edge)]
            else:
                self._refs[key] = ~len(self._leaves)
                self._leaves.append(member)
        self._node_refs |= {
            node: self._refs[id(leaf)] for node, leaf in (accumulators | transposed).items()
        }

        self._names = {id(value): name for name, value in reversed(arguments.variables)}
        self._names |= {key: member.labels[0] for key, member in self._members.by_id.items()}
        self._sources = Sources(self._members.by_id.values())
        self._cuts = dict.fromkeys(self._marked_cuts())
        self._marked_sources = {cut.source for cut in self._cuts}
        self._shapes: dict[Shape | None, Shape | None] = {}  # so that a loop keeps one copy of each
        self._layouts = {node: internals.output_layouts(node) for node in walk.lanes}
        self._slots = {node: internals.saved_slots(node) for node in walk.lanes}
        self._gates: dict[int, Gate] = {}

    def _unnamed(
        self, nodes: list[Any], accumulators: dict[Any, torch.Tensor]
    ) -> list[torch.Tensor]:
        """The leaves that no argument names, in the order of their first use."""
        unnamed = {
            n: leaf for n, leaf in accumulators.items() if id(leaf) not in self._members.by_id
        }
        sources = (source for node in nodes for source in self._walk.inputs[node])
        return [unnamed[n] for n in dict.fromkeys(sources) if n in unnamed] if unnamed else []

    def _named_results(self) -> Iterator[tuple[str, torch.Tensor, Any, bool]]:
        members = self._members.by_id
        named: list[tuple[str, Any, bool]]
        named = [(label, m.array, True) for m in members.values() for label in m.labels]
        named += [(name, v, False) for name, v in self._arguments.variables if id(v) not in members]
        for label, value, asked in named:
            if (edge := _edge_of(value)) and (
                node := self._walk.node_at(edge)
            ) in self._walk.inputs:
                yield label, value, node, asked

    def _transposed_weights(
        self, nodes: list[Any], accumulators: dict[Any, torch.Tensor]
    ) -> dict[Any, torch.Tensor]:
        """The transpose inside `Linear` stands for its weight, unless it has a name or a note."""
        weights = {n: w for n, w in accumulators.items() if self._members.by_id[id(w)].owner}
        kept = {*self._notes, *(node for _, _, node, _ in self._named)}
        return {
            node: weights[source]
            for node in nodes
            if type(node) is internals.TRANSPOSE and node not in kept
            for source in self._walk.inputs[node]
            if source in weights
        }

    def snapshot(self) -> Graph:
        marked = {cut.target for cut in self._cuts}
        op_fates = list(map(self._reach.of, self._nodes))
        leaf_fates = [self._fate(member.array) for member in self._leaves]
        ops = tuple(
            self._op(number, node, _REACHED[op_fates[number]], number in marked)
            for number, node in enumerate(self._nodes)
        )
        fates = dict(enumerate(op_fates)) | {~n: fate for n, fate in enumerate(leaf_fates)}
        for member in self._leaves:
            ref = self._refs[id(member.array)]
            if not needs_grad(member.array) and ref not in marked:
                self._find_cut(member.array, ref)
        self._find_fresh_starts()
        shape = shape_of(self._root)
        is_odd = self._root.is_complex() or internals.is_transform_wrapper(self._root)
        is_scalar = shape is not None and all(size == 1 for size in shape) and not is_odd
        return Graph(
            ops,
            tuple(self._members.snapshot(member, measure=False) for member in self._leaves),
            tuple(_REACHED[fate] for fate in leaf_fates),
            tuple(self._results()),
            tuple(self._cuts),
            tuple(self._members.modules.items()),
            tuple(label for label, _ in self._arguments.of(Optimizer)),
            self._refs[id(self._root)],
            self._root_label,
            is_scalar,
            few_values(self._root) if is_scalar else "",
            self._walk.complete,
            self._ops_run,
            self._gates,
            frozenset(ref for ref, fate in fates.items() if fate is Fate.MAYBE),
            tuple(self._former_leaves),
        )

    def _fate(self, leaf: Array) -> Fate:
        # A leaf that was frozen after the forward pass is in the graph, yet gets nothing.
        if not may_need_grad(leaf):
            return Fate.NOTHING
        if not history(leaf)[1]:
            return Fate.UNKNOWN
        if leaf is self._root:
            return Fate.NOTHING if is_untracked_view(leaf) else Fate.SURE
        return self._reach.of_leaf(leaf)

    def _op(self, number: int, node: Any, reached: bool | None, marked: bool) -> Op:
        node_refs = self._node_refs
        inputs = []
        for source in self._walk.inputs[node]:
            inputs.append(node_refs[source])
        damage = self._notes[node].damage if node in self._notes else {}
        if type(node) is Lane:
            slots, (shape, device) = self._lane_slots(node), self._layouts[node.node][node.output]
            node = node.node
        else:
            slots, (shape, device) = internals.saved_slots(node), internals.output_layout(node)
            if internals.lacks_derivative(node, slots):
                self._gates[number] = "no derivative"
            elif node in self._reach.closed:
                self._gates[number] = "closed"
            elif not reached and number < self._ops_run and internals.drops_gradient(node, 0):
                self._gates[number] = "drops"
        seen: list[Seen] = []
        for slot, state, tensor in slots:
            name, is_data = None, False
            if tensor is not None and not slot.startswith("result"):
                key = id(tensor) if id(tensor) in self._names else self._known_as(tensor)
                name = self._names.get(key)
                if tensor.requires_grad:
                    pass
                elif self._refs.get(key, 0) < 0:
                    inputs.append(self._refs[key])  # data or a frozen weight has no edge
                else:
                    is_data = name is not None
                    name = name or ("a constant" if tensor.dim() == 0 else None)
                    if not marked and self._sources.may_hold(tensor):
                        self._find_cut(tensor, number, node)
            seen.append((slot, state, name, damage.get(slot), is_data))
        shape = self._shapes.setdefault(shape, shape)
        saved, trouble = describe(tuple(seen))
        grad_fn = internals.node_name(node)
        return Op._make((grad_fn, tuple(inputs), shape, device, saved, trouble, reached))

    def _lane_slots(self, lane: Lane) -> list[internals.Slot]:
        """Its own tensor from each saved list. Torch does not tell which of a list is damaged."""
        slots: list[internals.Slot] = []
        for name, run in groupby(self._slots[lane.node], key=itemgetter(0)):
            saved = list(run)
            slot = saved[lane.output % len(saved)]
            if slot[1] == "modified":
                slot = (name, "unknown", None) if lane.output else ("list", "modified", None)
            slots.append(slot)
        return slots

    def _known_as(self, tensor: torch.Tensor) -> int:
        """Its id, or that of the named tensor that it merely rearranges, as `weight.t()` does."""
        base = internals.view_base(tensor)
        is_whole = base is not None and id(base) in self._names and base.numel() == tensor.numel()
        return id(base if is_whole else tensor)

    def _find_cut(self, constant: Array, target: int, node: Any = None) -> None:
        source = self._sources.sharing_memory_with(constant)
        if source is None:
            return
        if _base_of(source.array) is constant:  # it came first, so nothing was cut
            return
        ref, label = self._cut_from(source, constant)
        # A custom Function may save a detached tensor and still send gradient its way.
        fate = (
            self._reach.of(self._nodes[ref]) if ref >= 0 else self._fate(self._leaves[~ref].array)
        )
        fed = fate >= Fate.MAYBE
        already_marked = target < 0 and ref in self._marked_sources
        if ref != target and not (fed and internals.is_custom(node)) and not already_marked:
            self._cuts[Cut(ref, target, shares=label)] = None

    def _cut_from(self, source: Member, constant: Array) -> tuple[int, str]:
        """A view of another shape need not lie on the way to the cut, but its base does."""
        base = _base_of(source.array)
        if id(base) in self._names and shape_of(source.array) != shape_of(constant):
            edge = _edge_of(base)
            ref = (
                self._node_refs.get(self._walk.node_at(edge)) if edge else self._refs.get(id(base))
            )
            if ref is not None and needs_grad(base) and base is not source.array:
                return ref, self._names[id(base)]
        return self._refs[id(source.array)], source.labels[0]

    def _find_fresh_starts(self) -> None:
        """Leaves that lie in the memory of a result, as `h.detach().requires_grad_()` does."""
        results = [m for key, m in self._members.by_id.items() if self._refs[key] >= 0]
        sources = Sources(results)
        for member in self._leaves if results else ():
            leaf = member.array
            source = sources.sharing_memory_with(leaf) if needs_grad(leaf) else None
            if source is None or self._refs[id(source.array)] in self._marked_sources:
                continue
            # A view of the leaf shares its memory too, but there the graph is whole.
            if _base_of(source.array) is not _base_of(leaf):
                ends = self._refs[id(source.array)], self._refs[id(leaf)]
                self._cuts[Cut(*ends, shares=source.labels[0])] = None

    def _marked_cuts(self) -> Iterator[Cut]:
        noted = [(self._node_refs[node], notes) for node, notes in self._notes.items()]
        for number, member in enumerate(self._leaves):
            if isinstance(member.array, torch.Tensor) and (
                notes := marks.tensor_notes(member.array)
            ):
                noted.append((~number, notes))
        origins = {notes.origin: ref for ref, notes in noted}
        for ref, notes in noted:
            for mark in notes.cuts:
                source = origins.get(mark.origin)
                if source is not None and source >= 0:  # the lanes of a node have one origin
                    edge = behind(self._nodes[source])[0], mark.output
                    source = self._node_refs[self._walk.node_at(edge)]
                yield Cut(source, ref, mark.cause, mark.line)

    def _results(self) -> Iterator[Result]:
        reach = self._reach
        for label, tensor, node, asked in self._named:
            unused = (
                type(node) is not Lane
                and reach.of(node) >= Fate.MAYBE
                and internals.output_count(node) > 1
                and reach.of_output((node, tensor.output_nr)) is Fate.NOTHING
            )
            grad = gradient_of(tensor, measure=False)
            yield Result(self._node_refs[node], label, shape_of(tensor), asked, unused, grad)
