"""The names and short phrases that fill the slots of every picture's and table's sentences."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..sentences import Template, say, say_count
from ..snapshots import Obstacle, Overwrite, Problem, Role, Route, Saved, SavedRole, Shape
from .text import printable, without_middle

_LONGEST_LABEL = 80
_ROLES = {
    Role.ARRAY: Template("NumPy array"),
    Role.UNKNOWN: Template("history unknown"),
    Role.LEAF: Template("leaf, requires grad"),
    Role.NO_GRAPH: Template("no graph"),
}
_KEPT = {
    SavedRole.RESULT: Template("its result"),
    SavedRole.BY_PRODUCT: Template("a by-product"),
    SavedRole.INPUT: Template("its input"),
    SavedRole.ARGUMENT: Template("its {name}"),
    SavedRole.CONSTANT: Template("a constant"),
    SavedRole.TENSOR: Template("a tensor"),
    SavedRole.LIST: Template("a list of tensors"),
}
_ROUTES = {
    Route.IN_PLACE: Template("by an in-place operation on line {line}"),
    Route.STEP: Template("by step() on line {line}"),
    Route.DATA: Template("through .data on line {line}"),
    Route.DATA_ASSIGNED: Template("by assigning to .data on line {line}"),
    Route.NUMPY: Template("through NumPy on line {line}"),
}
_OBSTACLES = {
    Obstacle.LAZY: Template("a lazy parameter has no memory before the first forward pass"),
    Obstacle.TRANSFORM: Template("vmap and torch.func hide the storage"),
    Obstacle.NESTED: Template("a nested tensor has no single shape or strides"),
    Obstacle.LAYOUT: Template("the layout {name} has no single strided storage"),
    Obstacle.PACKED: Template("several of its elements are packed into each byte"),
    Obstacle.RESIZED: Template("its storage was resized and no longer holds it"),
    Obstacle.NO_ADDRESS: Template("a {name} does not show where its values are"),
    Obstacle.NO_STORAGE: Template("torch does not show the storage of this {name}"),
}


def name(label: str) -> str:
    """A user's label, made fit to stand in a sentence."""
    return printable(without_middle(label, _LONGEST_LABEL))


def op_name(grad_fn: str) -> str:
    """`MulBackward0` is the backward of `Mul`."""
    return name(re.sub(r"(?<=.)Backward(\d\w*)?$", "", grad_fn))


def role_words(role: Role | str) -> str:
    return role if isinstance(role, str) else _ROLES[role]()


def saved_words(saved: Saved) -> str:
    return saved.name if saved.what is SavedRole.NAMED else _KEPT[saved.what](name=saved.name)


def route_words(how: Overwrite) -> str:
    return _ROUTES[how.route](line=how.line) if how.line else say("through NumPy")


def problem_words(problem: Problem | None) -> str:
    return _OBSTACLES[problem.obstacle](name=problem.name) if problem else ""


def device_words(device: str) -> str:
    return say("device {device}", device=device)


def norm_words(norm: float | None) -> str:
    return say("norm {norm}", norm=f"{norm or 0:.3g}")


def tensors(n: int) -> str:
    return say_count("{n} tensor", "{n} tensors", n)


def parameters(n: int) -> str:
    return say_count("{n} parameter", "{n} parameters", n)


def shares(modules: Mapping[str, Sequence[bool | None]]) -> list[str]:
    """Gives "2 of 6 parameters of G" for each. In a long list, the incomplete come first."""
    entries = list(modules.items())
    phrases = []
    for module, flags in sorted(entries, key=lambda e: all(e[1])) if entries[5:] else entries:
        sure, most = flags.count(True), len(flags) - flags.count(False)
        words = Template("{sure} of {parameters} of {module}")
        if most > sure:
            words = Template("{sure} to {most} of {parameters} of {module}")
        whole = parameters(len(flags))
        phrases.append(
            words(sure=f"{sure:,}", most=f"{most:,}", parameters=whole, module=name(module))
        )
    return phrases


def shape(sizes: Shape | None) -> str:
    if sizes is None:
        return say("shape unknown")
    if len(sizes) > 8:
        return say("{n} dimensions", n=len(sizes))
    return str(sizes) if sizes else say("scalar")


def size_in_bytes(n: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n >= scale * 0.9995:
            return f"{n / scale:.3g} {unit}" if n < 1e12 else f"{n / scale:,.0f} {unit}"
    return f"{n} B"


def by_module(chosen: Sequence[str], others: Iterable[str]) -> list[str]:
    """Shorten dotted names: where every name under `a.b` is chosen, write `a.b.*`."""
    mixed = {prefix for label in others for prefix in _prefixes(label)}
    groups: dict[str, list[str]] = {}
    for label in chosen:
        whole = next((prefix for prefix in _prefixes(label) if prefix not in mixed), label)
        groups.setdefault(whole, []).append(label)
    return [name(labels[0] if len(labels) == 1 else f"{key}.*") for key, labels in groups.items()]


def _prefixes(label: str) -> list[str]:
    return [label[:position] for position, character in enumerate(label) if character == "."]
