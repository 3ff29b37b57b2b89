"""Count the bytes that losses, modules and optimizers keep alive."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from os.path import commonprefix
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import LBFGS, Optimizer

from ..snapshots import HeldBytes, Holdings, Path, Purpose
from ..torch_access.allocations import Allocation, allocations
from ..torch_access.lanes import behind
from ..torch_access.nodes import hides_what_it_saved, is_accumulator, node_name
from ..torch_access.saved_slots import contents_of
from ..torch_access.tensors import edge_of, history, is_transform_wrapper, shape_of, view_base
from ..torch_access.walk import Walk
from .arguments import Arguments
from .module_members import Members, all_arrays


class _Claim(NamedTuple):
    block: Allocation
    number: int  # of two claims with one purpose, the earlier wins
    purpose: Purpose | None  # None for a tensor that fits none
    owner: Path
    name: str  # of the `grad_fn` that saved it, or the label of one with no purpose
    offset: int  # at which the tensor starts in its storage


def observe_holdings(arguments: Arguments) -> Holdings:
    return _Census(arguments).snapshot()


class _Census:
    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._claims: list[_Claim] = []
        self._unsized: dict[int, object] = {}
        self._given = [(label, a) for label, a in all_arrays(arguments) if isinstance(a, Tensor)]
        self._states = [
            (label, parameter, tensor)
            for label, optimizer in arguments.of(Optimizer)
            for parameter, tensor in _state_of(optimizer)
        ]
        given = [tensor for _, tensor in self._given]
        # Not only a loss holds a graph: so does an output kept on a module, or such a `.grad`.
        holders = [*given, *_gradients(given), *(tensor for _, _, tensor in self._states)]
        self._walk = Walk()
        nodes = self._walk.extend(filter(None, map(edge_of, holders)))
        self._leaves = [node.variable for node in nodes if is_accumulator(node)]
        self._ops = [node for node in nodes if not is_accumulator(node)]
        self._contents = {
            node: contents_of(node) for node in dict.fromkeys(behind(op)[0] for op in self._ops)
        }
        self._saved = {node: list(_inside(kept.things)) for node, kept in self._contents.items()}
        self._members = Members(arguments)
        self._parameters = self._find_parameters()
        self._members.name_the_rest([*self._parameters.values(), *self._leaves])

    def snapshot(self) -> Holdings:
        self._claim_all()
        counted = Counter[tuple[Purpose, Path, str, str]]()
        others = Counter[str]()
        on_meta = out_of_sight = 0
        for claims, nbytes in _by_storage(self._claims):
            first = min(claims, key=lambda c: (c.purpose is None, c.purpose, c.number))
            if first.block.device == "meta":
                on_meta += nbytes
            elif first.purpose is None:
                others[first.name] += nbytes
            else:
                owner = _owner(first, claims)
                counted[first.purpose, owner, first.block.device, first.name] += nbytes
                out_of_sight += nbytes * all(claim.purpose is Purpose.SAVED for claim in claims)
        members = self._members.by_id.values()
        owners = dict.fromkeys([*self._members.modules, *(claim.owner for claim in self._claims)])
        places = {owner: place for place, owner in enumerate(owners)}
        holdings = [HeldBytes(*key, nbytes) for key, nbytes in counted.items()]
        return Holdings(
            # Sorted in full, since the order of the addresses differs from run to run.
            tuple(sorted(holdings, key=lambda each: (places.get(each.owner, -1), each))),
            frozenset(self._asked()),
            out_of_sight,
            tuple(sorted(others.items(), key=lambda pair: (-pair[1], pair[0]))),
            on_meta,
            len({id(tensor) for _, tensor in self._given if nn.parameter.is_lazy(tensor)}),
            len(self._unsized),
            sum(kept.packed for kept in self._contents.values()),
            tuple(node_name(node) for node in self._contents if hides_what_it_saved(node)),
            has_graph=bool(self._ops),
            has_ties=any(member.owner and member.labels[1:] for member in members),
            is_freed=any(kept.is_freed for kept in self._contents.values()),
            complete=self._walk.complete,
        )

    def _asked(self) -> Iterator[Literal["loss", "module", "optimizer"]]:
        arguments = self._arguments
        if any(_is_loss(tensor) for _, tensor in arguments.of(Tensor)):
            yield "loss"
        if arguments.of(nn.Module):
            yield "module"
        if arguments.of(Optimizer):
            yield "optimizer"

    def _find_parameters(self) -> dict[int, Tensor]:
        known = [*(tensor for _, tensor in self._given), *self._leaves]
        # A frozen weight is no leaf of the graph, but it is saved, often as its transpose.
        saved = [_whole(tensor) for tensors in self._saved.values() for tensor in tensors]
        found: list[Tensor] = [each for each in (*known, *saved) if isinstance(each, nn.Parameter)]
        for _, module in self._arguments.of(nn.Module):
            found += module.parameters()
        for _, optimizer in self._arguments.of(Optimizer):
            found += [each for group in optimizer.param_groups for each in group["params"]]
        # Beside real parameters, a plain leaf is an input. Without any, it is what is trained.
        found = found or [each for each in known if each.requires_grad and not edge_of(each)]
        return {id(tensor): tensor for tensor in found}

    def _claim_all(self) -> None:
        for parameter in self._parameters.values():
            self._claim(parameter, Purpose.PARAMETERS, self._home(parameter))
        for label, module in self._arguments.of(nn.Module):
            for name, buffer in module.named_buffers():
                self._claim(buffer, Purpose.BUFFERS, (label, *name.split(".")[:-1]))
            # A quantized layer packs its weight into an object of C++'s.
            held = (value for child in module.modules() for value in vars(child).values())
            self._unsized |= {id(each): each for each in held if type(each) is torch.ScriptObject}
        leaves = [(self._members.by_id[id(leaf)].labels[0], leaf) for leaf in self._leaves]
        for label, tensor in (*self._given, *leaves):
            for gradient in _gradients([tensor]):
                self._claim(gradient, Purpose.GRADIENTS, self._home(tensor) or (label,))
            if not _is_loss(tensor):  # whose own few bytes are not worth a word
                self._claim(tensor, None, (), label)
        for label, stepped, tensor in self._states:
            self._claim(tensor, Purpose.OPTIMIZER, self._home(stepped) or (label,))
        for node, owner in self._op_owners():
            for tensor in self._saved.pop(node, ()):
                self._claim(tensor, Purpose.SAVED, owner, node_name(node))

    def _op_owners(self) -> Iterator[tuple[Any, Path]]:
        """Each op goes with the parameter that it uses, or else the last one used on its way."""
        latest: dict[Any, tuple[int, Path]] = {}
        for position, op in enumerate(self._ops):
            node, sources = behind(op)[0], self._walk.inputs[op]
            used = [source.variable for source in sources if is_accumulator(source)]
            used += map(_whole, self._saved.get(node, ()))
            own = [(position, self._home(each)) for each in used if id(each) in self._parameters]
            before = [latest[source] for source in sources if source in latest]
            latest[op] = own[0] if own else max(before, default=(-1, ()))
            yield node, latest[op][1]

    def _home(self, tensor: object) -> Path:
        member = self._members.by_id.get(id(tensor))
        return member.owner or (member.labels[0],) if member else ()

    def _claim(self, tensor: Tensor, purpose: Purpose | None, owner: Path, name: str = "") -> None:
        blocks = allocations(tensor)
        if blocks is None:
            self._unsized[id(tensor)] = tensor
        for block in blocks or ():
            offset = int(tensor.storage_offset()) if tensor.layout is torch.strided else 0
            self._claims.append(_Claim(block, len(self._claims), purpose, owner, name, offset))


def _is_loss(tensor: Tensor) -> bool:
    """One number with a history, and not just one cell of a larger tensor."""
    shape = shape_of(_whole(tensor))
    return shape is not None and math.prod(shape) == 1 and edge_of(tensor) is not None


def _whole(tensor: Tensor) -> Tensor:
    base = view_base(tensor)
    return tensor if base is None or isinstance(tensor, nn.Parameter) else base


def _gradients(tensors: Iterable[Tensor]) -> list[Tensor]:
    visible = (tensor for tensor in tensors if not is_transform_wrapper(tensor))
    kept = (each.grad for each in visible if each.retains_grad or history(each) == (None, True))
    return [gradient for gradient in kept if gradient is not None]


def _state_of(optimizer: Optimizer) -> Iterator[tuple[object, Tensor]]:
    """Each tensor that it keeps, with the parameter that it is for, if it is for just one."""
    if not isinstance(optimizer, LBFGS):  # which files the state of all under the first
        for parameter, state in optimizer.state.items():
            yield from ((parameter, tensor) for tensor in _inside([state]))
    yield from ((None, tensor) for tensor in _inside([optimizer]))


def _inside(things: Iterable[object]) -> Iterator[Tensor]:
    """The tensors among these things and in their containers, however deep."""
    waiting, seen = deque(things), set()
    while waiting:
        thing: Any = waiting.popleft()
        kind = type(thing)
        if issubclass(kind, Tensor):
            yield thing
        elif id(thing) not in seen:
            seen.add(id(thing))
            if issubclass(kind, dict):
                waiting += thing.values()
            elif issubclass(kind, list | tuple | set | frozenset | deque):
                waiting += thing
            elif issubclass(kind, Optimizer | SimpleNamespace) or is_dataclass(kind):
                waiting += getattr(thing, "__dict__", {}).values()


def _by_storage(claims: list[_Claim]) -> Iterator[tuple[list[_Claim], int]]:
    """By address, since two storage objects can lie over the same bytes. Each with its size."""
    group: list[_Claim] = []
    stop = 0
    for claim in sorted(claims, key=lambda claim: claim.block):
        if group and (claim.block.device != group[0].block.device or claim.block.start >= stop):
            yield group, stop - group[0].block.start
            group, stop = [], 0
        group.append(claim)
        stop = max(stop, claim.block.stop)
    if group:
        yield group, stop - group[0].block.start


def _owner(first: _Claim, claims: list[_Claim]) -> Path:
    """A flat buffer, of which each layer has a piece, belongs to the module around them all."""
    alike = [claim for claim in claims if claim.purpose is first.purpose]
    if first.purpose is Purpose.SAVED or all(claim.offset == first.offset for claim in alike):
        return first.owner
    return tuple(commonprefix([claim.owner for claim in alike]))
