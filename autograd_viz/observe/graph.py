"""Snapshot the autograd graph behind some tensors."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import torch
from torch.optim import Optimizer

from ..sentences import say
from ..snapshots import Gate, Graph, Op, Result, Shape
from ..torch_access.lanes import Lane
from ..torch_access.nodes import (
    Slot,
    drops_gradient,
    lacks_derivative,
    node_name,
    output_count,
    output_layout,
    output_layouts,
)
from ..torch_access.saved_slots import saved_slots
from ..torch_access.tensors import history, is_transform_wrapper, shape_of, view_base
from .arguments import Arguments
from .cuts import Cuts
from .graph_index import GraphIndex
from .reach import Arrival
from .saved_tensors import Seen, describe
from .tensor_facts import few_values, gradient_of

_REACHED = {Arrival.SURE: True, Arrival.MAYBE: True, Arrival.UNKNOWN: None, Arrival.NOTHING: False}


def observe_graph(arguments: Arguments, *, every_node: bool = False) -> Graph:
    tensors = arguments.of(torch.Tensor)
    if not tensors:
        given = ", ".join(label for label, _ in arguments.items) or say("nothing")
        raise ValueError(
            say(
                "graph() needs a tensor to start from, such as a loss, but got only {given}. "
                "Run the forward pass first, then call graph(loss, model).",
                given=given,
            )
        )
    return snapshot_of(GraphIndex(arguments, tensors[0][1], every_node=every_node), arguments)


def snapshot_of(index: GraphIndex, arguments: Arguments) -> Graph:
    root_label, root = arguments.of(torch.Tensor)[0]
    op_arrivals = list(map(index.reach.of, index.ops))
    leaf_arrivals = {~number: index.arrival(~number) for number in range(len(index.leaves))}
    cuts = Cuts(index)
    reader = _OpReader(index, cuts)
    ops = tuple(
        reader.read(number, _REACHED[arrival]) for number, arrival in enumerate(op_arrivals)
    )
    shape = shape_of(root)
    is_odd = root.is_complex() or is_transform_wrapper(root)
    is_scalar = shape is not None and all(size == 1 for size in shape) and not is_odd
    arrivals = (*enumerate(op_arrivals), *leaf_arrivals.items()) if index.reach.closed else ()
    return Graph(
        ops,
        tuple(index.members.snapshot(member, measure=False) for member in index.leaves),
        tuple(_REACHED[arrival] for arrival in leaf_arrivals.values()),
        tuple(_results(index)),
        cuts.finish(),
        tuple(index.members.modules.items()),
        tuple(label for label, _ in arguments.of(Optimizer)),
        index.of_tensor[id(root)],
        root_label,
        is_scalar,
        few_values(root) if is_scalar else "",
        index.walk.complete,
        index.ops_run,
        reader.gates,
        frozenset(place for place, arrival in arrivals if arrival is Arrival.MAYBE),
        tuple(_former_leaves(index)),
    )


def _results(index: GraphIndex) -> Iterator[Result]:
    for label, tensor, node, asked in index.named:
        unused = (
            type(node) is not Lane
            and index.reach.of(node) >= Arrival.MAYBE
            and output_count(node) > 1
            and index.reach.of_output((node, tensor.output_nr)) is Arrival.NOTHING
        )
        grad = gradient_of(tensor, measure=False)
        yield Result(index.of_node[node], label, shape_of(tensor), asked, unused, grad)


def _former_leaves(index: GraphIndex) -> Iterator[str]:
    for node, leaf in index.accumulators.items():
        if index.reach.of(node) is Arrival.SURE and history(leaf)[0] is not None:
            yield index.names[id(leaf)]


class _OpReader:
    def __init__(self, index: GraphIndex, cuts: Cuts) -> None:
        self.gates: dict[int, Gate] = {}
        self._index, self._cuts = index, cuts
        self._shapes: dict[Shape | None, Shape | None] = {}  # so that a loop keeps one copy of each
        self._layouts = {node: output_layouts(node) for node in index.walk.lanes}
        self._lists = {node: _slots_by_list(node) for node in index.walk.lanes}

    def read(self, number: int, reached: bool | None) -> Op:
        index = self._index
        node, names = index.ops[number], index.names
        inputs = list(map(index.of_node.__getitem__, index.walk.inputs[node]))
        damage = index.notes[node].damage if node in index.notes else {}
        if type(node) is Lane:
            slots, (shape, device) = self._lane_slots(node), self._layouts[node.node][node.output]
            node = node.node
        else:
            slots, (shape, device) = saved_slots(node), output_layout(node)
            if lacks_derivative(node, slots):
                self.gates[number] = "no derivative"
            elif node in index.reach.closed:
                self.gates[number] = "closed"
            elif not reached and number < index.ops_run and drops_gradient(node, 0):
                self.gates[number] = "drops"
        seen: list[Seen] = []
        for slot, state, tensor in slots:
            name, is_constant = None, False
            if tensor is not None and not slot.startswith("result"):
                key = id(tensor) if id(tensor) in names else self._known_as(tensor)
                name = names.get(key)
                if tensor.requires_grad:
                    pass
                elif index.of_tensor.get(key, 0) < 0:
                    inputs.append(index.of_tensor[key])  # data or a frozen weight has no edge
                else:
                    is_constant = name is not None or tensor.dim() == 0
                    self._cuts.check_saved(tensor, number, node)
            seen.append((slot, state, name, damage.get(slot), is_constant))
        shape = self._shapes.setdefault(shape, shape)
        saved, trouble = describe(tuple(seen))
        grad_fn = node_name(node)
        return Op._make((grad_fn, tuple(inputs), shape, device, saved, trouble, reached))

    def _lane_slots(self, lane: Lane) -> list[Slot]:
        """Its own tensor from each saved list. Torch does not tell which of a list is damaged."""
        slots: list[Slot] = []
        for saved in self._lists[lane.node]:
            slot = saved[lane.output % len(saved)]
            if slot[1] == "modified":
                slot = (slot[0], "unknown", None) if lane.output else ("list", "modified", None)
            slots.append(slot)
        return slots

    def _known_as(self, tensor: torch.Tensor) -> int:
        """Its id, or that of the named tensor that it merely rearranges, as `weight.t()` does."""
        base, names = view_base(tensor), self._index.names
        is_whole = base is not None and id(base) in names and base.numel() == tensor.numel()
        return id(base if is_whole else tensor)


def _slots_by_list(node: Any) -> list[list[Slot]]:
    return [list(run) for _, run in groupby(saved_slots(node), key=itemgetter(0))]
