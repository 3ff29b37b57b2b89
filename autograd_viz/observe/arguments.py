"""Turn the positional arguments of a call into a flat list of labelled things."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from ..sentences import Template, paragraph, say
from ..torch_access.frames import ArgumentSource, Caller
from ..torch_access.tensors import Array

_ACCEPTED = Template(
    "It accepts tensors, NumPy arrays, modules, optimizers, and lists, tuples or dicts of them."
)
# A label such as "tensor 1" is a name that programs read too, so it is the same in any language.
_KINDS: dict[type, str] = {
    torch.Tensor: "tensor",
    np.ndarray: "array",
    nn.Module: "module",
    Optimizer: "optimizer",
}
_DEEPEST = 20
T = TypeVar("T")


@dataclass(frozen=True)
class Arguments:
    items: list[tuple[str, Any]]
    variables: list[tuple[str, Any]]  # the caller's own, to name what no argument names

    def of(self, kind: type[T]) -> list[tuple[str, T]]:
        return [(label, value) for label, value in self.items if isinstance(value, kind)]

    def arrays(self) -> list[tuple[str, Array]]:
        return [(label, value) for label, value in self.items if isinstance(value, Array)]


def is_drawable(value: object) -> bool:
    # By type, since `isinstance` would ask a proxy for its `__class__`.
    return issubclass(type(value), tuple(_KINDS))


def label_arguments(function: str, values: Sequence[object], caller: Caller) -> Arguments:
    if not values:
        lack = say("{function}() needs something to look at.", function=function)
        raise TypeError(paragraph(lack, _ACCEPTED()))
    labeller = _Labeller(function, caller)
    written = caller.arguments or (None,) * len(values)
    groups = [labeller.group(v, w) for v, w in zip(values, written, strict=True)]

    # Two state_dicts have the same keys, so say which dict each one came from.
    uses = Counter(label for group in groups for label in {label for label, _ in group})
    items = []
    for value, source, group in zip(values, written, groups, strict=True):
        if isinstance(value, Mapping) and any(uses[label] > 1 for label, _ in group):
            name = source.text if source else labeller.names.get(id(value), "{")
            if not name.startswith("{"):
                group = [(f'{name}["{label}"]', item) for label, item in group]
        items += group

    variables = [
        (name, value)
        for name, value in caller.variables.items()
        if is_drawable(value) and name.isidentifier() and not name.startswith("_")
    ]
    taken: set[str] = set()
    return Arguments([(unique(label, taken), value) for label, value in items], variables)


def unique(label: str, taken: set[str]) -> str:
    """`label`, numbered if need be. The result is added to `taken`."""
    candidate, number = label, 1
    while candidate in taken:
        number += 1
        candidate = f"{label} #{number}"
    taken.add(candidate)
    return candidate


class _Labeller:
    def __init__(self, function: str, caller: Caller) -> None:
        self._function = function
        self._numbers: Counter[str] = Counter()
        self._refusals: list[str] = []
        self.names = {
            id(value): name
            for name, value in reversed(list(caller.variables.items()))
            if isinstance(name, str) and name.isidentifier() and not name.startswith("_")
        }

    def group(self, value: object, source: ArgumentSource | None) -> list[tuple[str, Any]]:
        """What one argument holds. A model's output may hold other things beside its tensors."""
        self._refusals.clear()
        found = list(self._flatten(value, source, 0))
        if self._refusals and not found:
            raise TypeError(self._refusals[0])
        return found

    def _flatten(
        self, value: Any, source: ArgumentSource | None, depth: int
    ) -> Iterator[tuple[str, Any]]:
        label = source.text if source else self.names.get(id(value))
        if is_drawable(value):
            yield label if label is not None else self._numbered(value), value
        elif depth > _DEEPEST:
            raise ValueError(
                say(
                    "{function}() got containers nested more than {depth} deep. "
                    "Does one of them contain itself?",
                    function=self._function,
                    depth=_DEEPEST,
                )
            )
        elif isinstance(value, Mapping):
            for key, item in value.items():
                name = f"{label}[{key!r}]" if depth and label else str(key)
                yield from self._flatten(item, ArgumentSource(name), depth + 1)
        elif is_dataclass(value) and not isinstance(value, type) and fields(value):
            for field in fields(value):
                name = f"{label}.{field.name}" if label else field.name
                item = getattr(value, field.name, None)
                yield from self._flatten(item, ArgumentSource(name), depth + 1)
        elif isinstance(value, list | tuple) and source and source.elements:
            # Each was asked for by name, so the None in `[x, x.grad]` must not go unmentioned.
            for item, written in zip(value, source.elements, strict=True):
                yield from self.group(item, written)
        elif isinstance(value, list | tuple):
            is_named = label and not label.startswith("[")
            for index, item in enumerate(value):
                element = ArgumentSource(f"{label}[{index}]") if is_named else None
                yield from self._flatten(item, element, depth + 1)
        elif isinstance(value, Iterator):  # it may hold tensors, but reading would use it up
            raise TypeError(self._refusal(label, value))
        elif not self._refusals:
            self._refusals.append(self._refusal(label, value))

    def _numbered(self, value: object) -> str:
        kind = next(word for base, word in _KINDS.items() if isinstance(value, base))
        self._numbers[kind] += 1
        return f"{kind} {self._numbers[kind]}"

    def _refusal(self, label: str | None, value: object) -> str:
        if value is None:
            refusal = Template("{function}() cannot show {name}: it is None.")
        else:
            refusal = Template("{function}() cannot show {name}: it is of type {type}.")
        name = f"`{label}`" if label else say("one argument")
        hint = say("Pass the module, or wrap it in list() or dict().")
        return paragraph(
            refusal(function=self._function, name=name, type=type(value).__name__),
            _ACCEPTED(),
            hint if isinstance(value, Iterator) else "",
        )
