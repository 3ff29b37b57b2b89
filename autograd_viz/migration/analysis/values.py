"""What is known about the value of an expression. None always means "not known"."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeVar

import libcst as cst

Kind = Literal[
    "tensor",
    "likely",  # probably a tensor: enough for a finding, never for a rewrite
    "batch",  # what a data loader yields: a tensor, or a tuple or dict of them
    "number",
    "array",
    "sequence",
    "iterator",
    "dict",
    "none",
    "module",
    "loss",  # an instance such as nn.MSELoss()
    "factory",  # a class such as torch.FloatTensor
    "options",  # parsed command-line arguments
    "object",  # known not to be a tensor
]
Hint = Literal[
    "permuted",  # transposed, so not contiguous
    "strided",  # computed from a permuted tensor: contiguous on 0.3, not today
    "reduced",  # has lost a dimension that 0.1 kept
    "squeezed",  # by `squeeze()` with no dimension, so perhaps to a scalar
    "picked",  # indexed with integers only, so perhaps one element
    "quotient",  # an integer tensor after `/`: integers on 0.3, floats today
    "wide",  # a layer's output, so probably two or more dimensions
    "column",  # its last dimension has length 1
    "or_number",  # a plain number on some path, as a total is before its loop
    "custom",  # a module that holds layers which are not torch's own
]
DType = Literal["float", "int", "bool", "byte"]
T = TypeVar("T")
_MAX_PARTS = 40
_IN_VALUES: frozenset[Hint] = frozenset({"quotient"})  # A change of shape leaves these true.


class Value(NamedTuple):
    kind: Kind | None = None
    ndim: int | None = None
    single: bool = False  # holds exactly one element
    dtype: DType | None = None
    history: bool | None = None  # requires grad
    origin: Literal["variable", "data"] | None = None  # on 0.3: a Variable, or came from `.data`
    hints: frozenset[Hint] = frozenset()
    items: tuple["Value", ...] | None = None  # of a tuple
    element: "Value | None" = None  # of a list, or what calling a layer or a loss returns
    maker: str | cst.ClassDef | None = None  # the class that it is an instance of

    @property
    def tensorish(self) -> bool:
        return self.kind in ("tensor", "likely")

    @property
    def one_element(self) -> bool:
        return self.single or self.ndim == 0

    @property
    def foreign(self) -> bool:
        """Known not to be a tensor."""
        return self.kind not in (None, "tensor", "likely", "batch")

    def but(self, **changes: Any) -> "Value":
        return self._replace(**changes)

    def shallow(self) -> "Value":
        """Without what lies deep inside, so that `x = [x, x]` in a loop cannot grow for ever."""
        value, depth = self, 3
        while value._parts() > _MAX_PARTS:
            value, depth = value._cut(depth), depth - 1
        return value

    def _parts(self) -> int:
        inner = self.element._parts() if self.element else 0
        return 1 + inner + (sum(map(Value._parts, self.items)) if self.items else 0)

    def _cut(self, depth: int) -> "Value":
        if not depth:
            return self.but(items=None, element=None)
        few = self.items is not None and len(self.items) <= 12
        items = tuple(item._cut(depth - 1) for item in self.items or ()) if few else None
        return self.but(items=items, element=self.element and self.element._cut(depth - 1))

    def exposed(self) -> "Value":
        """What stays true when other code can get hold of the object."""
        if self.kind in ("sequence", "iterator"):
            return Value(self.kind)
        return self if self.foreign else self.but(history=None)

    def reshaped(self, ndim: int | None, *hints: Hint) -> "Value":
        return self.but(ndim=ndim, single=False, hints=frozenset(hints) | self.hints & _IN_VALUES)


UNKNOWN = Value()
NONE = Value("none", history=False)
OBJECT = Value("object", history=False)
OUTPUT = Value("likely", history=True, origin="variable")


def number(dtype: DType | None = None) -> Value:
    return Value("number", ndim=0, dtype=dtype, history=False)


def sequence(items: Iterable[Value]) -> Value:
    known = tuple(items)
    return Value("sequence", items=known, element=join(known), history=history_of(known))


def agreed(options: Iterable[T | None]) -> T | None:
    distinct = set(options)
    return distinct.pop() if len(distinct) == 1 else None


def history_of(values: Iterable[Value]) -> bool | None:
    histories = {value.history for value in values}
    return True if True in histories else None if None in histories else False


def join(options: Iterable[Value]) -> Value:
    """What holds whichever of the options is the real one."""
    values = list(dict.fromkeys(option for option in options if option.kind != "none"))
    if len(values) <= 1:
        return values[0] if values else NONE
    kinds = {value.kind for value in values}
    if "number" in kinds and kinds & {"tensor", "likely"}:
        # `total = 0` before a loop that adds tensors to it.
        tensor = join(value for value in values if value.kind != "number")
        return tensor.but(hints=tensor.hints | {"or_number"})
    kind = agreed(value.kind for value in values)
    if kind is None and kinds & {"tensor", "likely"} and not any(v.foreign for v in values):
        kind = "tensor" if kinds == {"tensor", "batch"} else "likely"
    tuples = [value.items for value in values if value.items is not None]
    alike = len(tuples) == len(values) and agreed(map(len, tuples)) is not None
    elements = [value.element or UNKNOWN for value in values]
    return Value(
        kind,
        agreed(value.ndim for value in values),
        all(value.one_element for value in values),
        agreed(value.dtype for value in values),
        agreed(value.history for value in values),
        agreed(value.origin for value in values),
        frozenset().union(*(value.hints for value in values)),
        tuple(map(join, zip(*tuples, strict=True))) if alike else None,
        join(elements) if any(value.element for value in values) else None,
        agreed(value.maker for value in values),
    )


def broadcast(*operands: Value) -> Value:
    """The result of arithmetic, element by element."""
    kinds = [value.kind for value in operands]
    strongest: tuple[Kind, ...] = ("tensor", "likely", "array")
    kind: Kind | None = next((k for k in strongest if k in kinds), None)
    if all(k == "number" for k in kinds):
        kind = "number"
    ranks = [value.ndim for value in operands if value.ndim is not None]
    dtypes = [value.dtype for value in operands]
    origins = [value.origin for value in operands]
    given = {hint for value in operands for hint in value.hints}
    hints = given & {"strided", "wide", *_IN_VALUES}
    if "permuted" in given:
        hints.add("strided")
    if all(value.kind == "number" for value in operands[1:]):
        hints |= operands[0].hints & {"reduced", "picked", "column"}
    if all(value.kind == "number" or "or_number" in value.hints for value in operands):
        hints |= given & {"or_number"}
    if all(value.ndim == 0 or "picked" in value.hints for value in operands):
        hints |= given & {"picked"}
    return Value(
        kind,
        max(ranks) if len(ranks) == len(operands) else None,
        all(value.one_element for value in operands),
        "float" if "float" in dtypes else None if None in dtypes else agreed(dtypes) or "int",
        history_of(operands),
        "variable" if "variable" in origins else "data" if "data" in origins else None,
        frozenset(hints),
    )
