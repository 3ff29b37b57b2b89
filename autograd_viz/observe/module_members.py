"""The tensors inside modules and optimizers, and what each is called."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.optim import Optimizer

from ..sentences import say
from ..snapshots import Leaf, Path
from ..torch_access.modules import is_built, own_parameters
from ..torch_access.tensors import Array, hidden_by, needs_grad, shape_of
from .arguments import Arguments, unique
from .tensor_facts import device_of, gradient_of


@dataclass
class Member:
    array: Array
    labels: list[str] = field(default_factory=list)
    owner: Path = ()
    models: dict[str, None] = field(default_factory=dict)


class Members:
    """Each tensor once, by identity, with every label that it goes by."""

    def __init__(self, arguments: Arguments) -> None:
        self.by_id: dict[int, Member] = {}
        self.modules: dict[Path, str] = {}
        self._variables = arguments.variables
        self._taken = {label for label, _ in arguments.items}
        self._optimizers: dict[int, list[str]] = defaultdict(list)
        self._unnamed = 0
        for label, value in arguments.items:
            if isinstance(value, nn.Module):
                self._add_module(label, value)
            elif isinstance(value, Array):
                self._member(value).labels.append(label)
        self._in_optimizers = [
            (optimizer_label, label, parameter)
            for optimizer_label, optimizer in arguments.of(Optimizer)
            for label, parameter in _stepped(optimizer_label, optimizer)
        ]
        for optimizer_label, _, parameter in self._in_optimizers:
            self._optimizers[id(parameter)].append(optimizer_label)

    def name_the_rest(self, leaves: Collection[torch.Tensor] = ()) -> None:
        """Name these leaves and the optimizers' parameters, from the caller's scope if possible."""
        stepped = [(label, parameter) for _, label, parameter in self._in_optimizers]
        wanted = {id(leaf) for leaf in (*leaves, *(p for _, p in stepped))} - self.by_id.keys()
        if not wanted:
            return
        in_scope = [
            (name, value, {id(parameter) for parameter in value.parameters()})
            for name, value in self._variables
            if isinstance(value, nn.Module) and is_built(value)
        ]
        # A whole model names its layers better than a variable that holds just one of them.
        for name, module, held in sorted(in_scope, key=lambda entry: -len(entry[2] & wanted)):
            if held & wanted and name not in self._taken:
                self._add_module(name, module)
                wanted -= held
        named = [(name, value) for name, value in self._variables if id(value) in wanted]
        for label, tensor in (*named, *stepped):
            if id(tensor) not in self.by_id:
                self._member(tensor).labels.append(unique(label, self._taken))
        for leaf in leaves:
            if id(leaf) not in self.by_id:
                self._unnamed += 1
                self._member(leaf).labels.append(unique(f"leaf {self._unnamed}", self._taken))

    def snapshot(self, member: Member, *, measure: bool) -> Leaf:
        array = member.array
        return Leaf(
            member.labels[0],
            shape_of(array),
            device_of(array),
            needs_grad(array),
            gradient_of(array, measure=measure),
            member.owner,
            tuple(member.models),
            tuple(member.labels[1:]),
            tuple(dict.fromkeys(self._optimizers.get(id(array), ()))),
            is_parameter=bool(member.owner) or isinstance(array, nn.Parameter),
            is_array=not isinstance(array, torch.Tensor),
            hidden=hidden_by(array),
        )

    def _member(self, array: Array) -> Member:
        if id(array) not in self.by_id:
            self.by_id[id(array)] = Member(array)
        return self.by_id[id(array)]

    def _add_module(self, label: str, module: nn.Module) -> None:
        for name, child in module.named_modules(remove_duplicate=False):
            path = (label, *name.split(".")) if name else (label,)
            self.modules[path] = type(child).__name__
            for own_name, parameter in own_parameters(child):
                member = self._member(parameter)
                member.owner = member.owner or path
                member.models[label] = None
                full_name = ".".join((*path, own_name))
                if full_name not in member.labels:
                    member.labels.append(unique(full_name, self._taken))


def observe_gradients(arguments: Arguments) -> tuple[Leaf, ...]:
    members = Members(arguments)
    members.name_the_rest()
    return tuple(members.snapshot(member, measure=True) for member in members.by_id.values())


def all_arrays(arguments: Arguments) -> list[tuple[str, Array]]:
    """Every label with its tensor: a module's buffers and plain attributes too, repeats too."""
    found: list[tuple[str, Array]] = []
    for label, value in arguments.items:
        if isinstance(value, nn.Module):
            found += _held(label, value)
        elif isinstance(value, Array):
            found.append((label, value))
    seen = {id(array) for _, array in found}
    for label, optimizer in arguments.of(Optimizer):
        found += [entry for entry in _stepped(label, optimizer) if id(entry[1]) not in seen]
    taken: set[str] = set()
    return [(unique(label, taken), array) for label, array in found]


def _held(label: str, module: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for path, child in module.named_modules(prefix=label, remove_duplicate=False):
        for name, value in (
            *own_parameters(child),
            *child.named_buffers(recurse=False, remove_duplicate=False),
            *vars(child).items(),
        ):
            if isinstance(value, torch.Tensor):
                yield f"{path}.{name}", value


def _stepped(label: str, optimizer: Optimizer) -> Iterator[tuple[str, torch.Tensor]]:
    for number, group in enumerate(optimizer.param_groups):
        for index, parameter in enumerate(group["params"]):
            yield f'{label}.param_groups[{number}]["params"][{index}]', parameter


def module_label(wanted: nn.Module, arguments: Arguments, drawn: Collection[str]) -> str:
    """The label of a module that lies inside one of the drawn ones."""
    for label, value in (*arguments.items, *arguments.variables):
        if label in drawn and isinstance(value, nn.Module):
            for name, child in value.named_modules(prefix=label):
                if child is wanted:
                    return name
    raise ValueError(
        say(
            "graph() cannot open this {type}: it is not inside any module in the picture. "
            "Pass the model too, as in graph(loss, model, open=model.layer1).",
            type=type(wanted).__name__,
        )
    )
