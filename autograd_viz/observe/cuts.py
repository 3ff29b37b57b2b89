"""Find where a graph was cut: from a recording's marks, or else from shared memory."""

from collections.abc import Iterator
from typing import Any

import torch

from ..snapshots import Cut
from ..torch_access.lanes import behind
from ..torch_access.nodes import is_custom
from ..torch_access.tensors import Array, edge_of, needs_grad, shape_of, view_base
from . import annotations
from .cut_sources import CutSources
from .graph_index import GraphIndex
from .module_members import Member
from .reach import Arrival


class Cuts:
    def __init__(self, index: GraphIndex) -> None:
        self._index = index
        self._sources = CutSources(index.members.by_id.values())
        self._found = dict.fromkeys(self._marked())
        self._marked_sources = {cut.source for cut in self._found}
        self._marked_targets = {cut.target for cut in self._found}

    def check_saved(self, constant: torch.Tensor, op: int, node: Any) -> None:
        if op not in self._marked_targets and self._sources.may_hold(constant):
            self._check(constant, op, node)

    def finish(self) -> tuple[Cut, ...]:
        """All of them, once the saved tensors have been checked."""
        for number, member in enumerate(self._index.leaves):
            if not needs_grad(member.array) and ~number not in self._marked_targets:
                self._check(member.array, ~number)
        self._find_fresh_starts()
        return tuple(self._found)

    def _check(self, constant: Array, target: int, node: Any = None) -> None:
        source = self._sources.sharing_memory_with(constant)
        if source is None or _base_of(source.array) is constant:  # a base comes before its view
            return
        place, label = self._origin(source, constant)
        # A custom Function may save a detached tensor and still send gradient its way.
        is_fed = is_custom(node) and self._index.arrival(place) >= Arrival.MAYBE
        already_marked = target < 0 and place in self._marked_sources
        if place != target and not is_fed and not already_marked:
            self._found[Cut(place, target, shares=label)] = None

    def _origin(self, source: Member, constant: Array) -> tuple[int, str]:
        """A view of another shape need not lie on the way to the cut, but its base does."""
        index, base = self._index, _base_of(source.array)
        is_candidate = id(base) in index.names and needs_grad(base)
        if is_candidate and shape_of(source.array) != shape_of(constant):
            edge = edge_of(base)
            place = index.of_edge(edge) if edge else index.of_tensor.get(id(base))
            if place is not None:
                return place, index.names[id(base)]
        return index.of_tensor[id(source.array)], source.labels[0]

    def _find_fresh_starts(self) -> None:
        """Leaves that lie in the memory of a result, as `h.detach().requires_grad_()` does."""
        place_of = self._index.of_tensor
        results = [m for key, m in self._index.members.by_id.items() if place_of[key] >= 0]
        if not any(self._sources.has_company(result.array) for result in results):
            return
        sources = CutSources(results)
        for member in self._index.leaves:
            leaf = member.array
            source = sources.sharing_memory_with(leaf) if needs_grad(leaf) else None
            if source is None or place_of[id(source.array)] in self._marked_sources:
                continue
            # A view of the leaf shares its memory too, but there the graph is whole.
            if _base_of(source.array) is not _base_of(leaf):
                ends = place_of[id(source.array)], place_of[id(leaf)]
                self._found[Cut(*ends, shares=source.labels[0])] = None

    def _marked(self) -> Iterator[Cut]:
        index = self._index
        noted = [(index.of_node[node], notes) for node, notes in index.notes.items()]
        for number, member in enumerate(index.leaves):
            if isinstance(member.array, torch.Tensor) and (
                notes := annotations.tensor_notes(member.array)
            ):
                noted.append((~number, notes))
        origins = {notes.origin: place for place, notes in noted}
        for place, notes in noted:
            for mark in notes.cuts:
                source = origins.get(mark.origin)
                if source is not None and source >= 0:  # the lanes of a node have one origin
                    source = index.of_edge((behind(index.ops[source])[0], mark.output))
                yield Cut(source, place, mark.cause, mark.line)


def _base_of(array: Array) -> Array:
    base = view_base(array) if isinstance(array, torch.Tensor) else None
    return array if base is None else base
