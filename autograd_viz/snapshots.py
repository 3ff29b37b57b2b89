"""What was seen, as plain frozen data. No torch, no live tensors, no addresses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple

Shape = tuple[int, ...]
Path = tuple[str, ...]  # a module's label, then the names of its children: ("model", "fc")
# What keeps a tensor's history from us: a write to the base of a view, or `vmap` and its kin.
Hidden = Literal["", "write", "transform"]


@dataclass(frozen=True)
class Relation:
    """How `b` is related to `a`, from `relation(a, b)`. None means that we cannot know.

    Example:
        >>> import torch, autograd_viz as av
        >>> x = torch.arange(4.0)
        >>> halves = av.relation(x[::2], x[1::2])
        >>> halves.same_storage, halves.shares_memory
        (True, False)

    Attributes:
        same_object: `a is b`.
        shares_memory: Some byte is addressed by both, so a write to it changes both. None where
            torch hides the storage, a file is mapped twice, or the strides are too tangled.
        same_storage: They lie in one storage. None where torch hides the storage.
        shares_version: They have one version counter. None where either has none, as an array or
            an inference tensor, or where `vmap` or `torch.func` hides it.
        connected: A backward pass from `b` sends gradient to `a`. None where part of the graph is
            hidden, or the only way leads through a custom, compiled or checkpointed node.
    """

    same_object: bool
    shares_memory: bool | None
    same_storage: bool | None
    shares_version: bool | None
    connected: bool | None


class Role(Enum):
    """What a tensor or array is to autograd, where no `grad_fn` says so."""

    LEAF = auto()  # that requires grad
    NO_GRAPH = auto()
    ARRAY = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Compared:
    label: str
    role: Role | str  # or the name of its `grad_fn`
    relation: Relation  # to the first one
    has_counter: bool = True


@dataclass(frozen=True)
class Gradient:
    # An "unread" one is there, with values that we cannot see. An "unknown" one may not be there.
    state: Literal["none", "zero", "set", "not finite", "not kept", "unread", "unknown"]
    norm: float | None = None
    values: str = ""  # of a tiny one
    shape: Shape | None = None
    has_nan: bool = False


@dataclass(frozen=True)
class Leaf:
    """A tensor or array with no history, or with none that we can see."""

    label: str
    shape: Shape | None
    device: str
    requires_grad: bool
    grad: Gradient
    owner: Path = ()  # the module that holds it as a parameter
    models: tuple[str, ...] = ()  # the labels of all the modules that it is a part of
    aliases: tuple[str, ...] = ()  # its other labels, as a tied weight has
    optimizers: tuple[str, ...] = ()
    is_parameter: bool = False
    is_array: bool = False
    hidden: Hidden = ""


# The graph. Ops are tuples rather than dataclasses because there can be 50,000 of them.
# A reference `n` means ops[n], and `~n` means leaves[n].

SavedState = Literal["intact", "modified", "overwritten", "freed", "spent", "unknown"]
# Why an op does not simply pass gradient on. A "closed" one is custom, compiled or checkpointed.
Gate = Literal["closed", "drops", "no derivative"]
Flow = Literal["flows", "may flow", "stopped"]


class Route(Enum):
    """The way by which a write reached a tensor's memory."""

    IN_PLACE = auto()
    STEP = auto()  # of an optimizer
    DATA = auto()  # x.data.mul_(2)
    DATA_ASSIGNED = auto()  # x.data = y
    NUMPY = auto()


class Overwrite(NamedTuple):
    """A write into a saved tensor, which a recording saw."""

    route: Route
    line: int | None  # None for a write through NumPy that the source does not show


class SavedRole(IntEnum):  # which hashes faster than an Enum, once for each of 50,000 ops
    """What a saved tensor is to the op that saved it."""

    NAMED = auto()  # a tensor that has a label
    RESULT = auto()
    BY_PRODUCT = auto()  # a further result, such as the mean of a batch norm
    INPUT = auto()
    ARGUMENT = auto()  # another input, which torch has a telling name for: "weight", "mask"
    CONSTANT = auto()  # one number that needs no gradient
    TENSOR = auto()  # of a custom Function, which does not name what it saves
    LIST = auto()  # of a `_foreach` op, where torch does not tell which member is meant


class Saved(NamedTuple):
    """A tensor kept for backward. Autograd knows of "modified", but not of "overwritten".

    "spent" is for a custom Function that backward has run: it does not say what it had saved.
    """

    what: SavedRole
    name: str  # of a NAMED one or an ARGUMENT
    state: SavedState
    how: Overwrite | None = None
    is_data: bool = False  # a variable of the caller's that needs no gradient
    differs: bool = False  # the write is known to have left other values


class Op(NamedTuple):
    grad_fn: str
    inputs: tuple[int, ...]
    shape: Shape | None
    device: str
    saved: tuple[Saved, ...]
    trouble: SavedState | None  # the worst that has happened to one of them
    reached: bool | None


@dataclass(frozen=True)
class Result:
    """A tensor that has a name and came out of an op."""

    op: int
    label: str
    shape: Shape | None
    asked: bool  # an argument, rather than a variable that happened to be in scope
    unused: bool  # its op is reached, but only through another output
    grad: Gradient


@dataclass(frozen=True)
class Cut:
    source: int | None  # None: what lies behind the cut is not in the picture
    target: int
    cause: str = ""  # known only from a recording
    line: int = 0
    shares: str = ""  # otherwise, the tensor whose memory gave the cut away


@dataclass(frozen=True)
class Graph:
    ops: tuple[Op, ...]  # inputs before their consumers, and what backward runs before the rest
    leaves: tuple[Leaf, ...]
    leaf_reached: tuple[bool | None, ...]
    results: tuple[Result, ...]
    cuts: tuple[Cut, ...]
    modules: tuple[tuple[Path, str], ...]  # with the name of its class
    optimizers: tuple[str, ...]
    root: int
    root_label: str
    root_is_scalar: bool
    root_value: str
    complete: bool
    ops_run: int  # how many of the ops backward runs, with a gradient or without
    gates: Mapping[int, Gate]  # by op
    doubtful: frozenset[int]  # what is reached only through a closed op
    former_leaves: tuple[str, ...]  # reached, and given a history since the forward pass

    @cached_property
    def troubled(self) -> list[tuple[int, Op]]:
        """The ops with a saved tensor that is not known to be intact, with their numbers."""
        return [(number, op) for number, op in enumerate(self.ops) if op.trouble]

    def reaches(self, ref: int) -> bool | None:
        return self.ops[ref].reached if ref >= 0 else self.leaf_reached[~ref]

    def sends(self, op: int) -> Flow:
        """What goes from this op back to each of its inputs."""
        if not self.ops[op].reached:
            return "stopped"
        return "may flow" if op in self.doubtful or self.gates.get(op) == "closed" else "flows"


class Got(NamedTuple):
    """The gradient that a node got for one of its outputs."""

    output: int
    gradient: Gradient
    arrived: Gradient | None  # the sum of what was sent, where a hook made something else of it


class Sent(NamedTuple):
    """The gradient that a node sent along one of its edges."""

    target: int
    output: int  # of the target
    gradient: Gradient
    factor: str  # what it sent over what it got, for a few numbers
    summed_from: Shape | None  # the shape that the forward pass broadcast the target to
    computed: Gradient | None  # where a hook has made something else of it


class Kept(NamedTuple):
    """A `.grad` before and after a node ran."""

    label: str
    old: Gradient
    new: Gradient
    rewritten: bool = False  # by a hook, once the gradient had been added


class NodeRun(NamedTuple):
    place: int
    got: tuple[Got, ...]
    sent: tuple[Sent, ...] = ()
    kept: tuple[Kept, ...] = ()
    finished: bool = False


@dataclass(frozen=True)
class Backward:
    """One real backward pass."""

    graph: Graph  # as it was before
    runs: tuple[NodeRun, ...]  # in the order in which they began
    values: Mapping[int, str]  # of the tiny tensors that have a name, by their place
    filled_unseen: frozenset[int]  # leaves whose `.grad` changed with no run of their own
    error: str  # the type of the one that ended it
    creates_graph: bool
    is_restricted: bool  # by `inputs=`


class Obstacle(Enum):
    LAZY = auto()  # a parameter before the first forward pass
    TRANSFORM = auto()  # `vmap` and its kin
    NESTED = auto()
    LAYOUT = auto()  # such as a sparse one
    PACKED = auto()  # several elements to a byte
    RESIZED = auto()  # its storage no longer holds it
    NO_ADDRESS = auto()
    NO_STORAGE = auto()


class Problem(NamedTuple):
    """Why a tensor's memory cannot be shown."""

    obstacle: Obstacle
    name: str = ""  # of the layout or the subclass that is in the way


@dataclass(frozen=True)
class View:
    """A tensor or array, as a way of addressing memory."""

    label: str
    shape: Shape | None
    dtype: str
    device: str
    role: Role | str  # or the name of its `grad_fn`
    requires_grad: bool
    version: tuple[str, int] | None  # the counter's letter and its value
    strides: Shape = ()  # in cells
    offset: int = 0
    in_bytes: bool = False  # strides and offset, where they are no whole number of cells
    span: tuple[int, int] = (0, 0)  # its lowest byte in the storage, and one past its highest
    dense: bool = True  # it addresses every byte of its span
    same_as: str = ""  # an earlier label of this very object
    copy_of: str = ""
    overlaps: tuple[str, ...] = ()  # earlier views with which it has a byte in common
    unnoticed_by: str = ""  # a tensor in a graph that it can change behind autograd's back
    problem: Problem | None = None
    has_counter: bool = True  # even where `version` cannot be read
    conjugates: bool = False  # each value as it reads it, so the stored ones differ
    negates: bool = False


@dataclass(frozen=True)
class StorageCell:
    position: int
    value: str
    indices: tuple[str, ...]  # for each view, its index of this cell, or ""


@dataclass(frozen=True)
class Storage:
    device: str
    dtype: str  # "" where its views disagree
    nbytes: int
    length: int  # in cells
    views: tuple[View, ...]
    cells: tuple[StorageCell, ...]  # some or all; none when it is shown as byte ranges
    has_values: bool = True
    objects: int = 1  # torch storage objects that lie over these bytes
    number: int = 0  # in a trace, where it keeps one number from step to step
    checked: bool = True  # False if some of its views may overlap without that being noted


@dataclass(frozen=True)
class Memory:
    storages: tuple[Storage, ...]
    opaque: tuple[View, ...]  # those whose memory torch does not show
    mapped_twice: tuple[str, ...] = ()  # those in maps of one file, which may share its bytes


class Purpose(IntEnum):
    """Why bytes are held. A storage counts under the first that fits."""

    PARAMETERS = auto()
    BUFFERS = auto()
    GRADIENTS = auto()
    OPTIMIZER = auto()
    SAVED = auto()


class HeldBytes(NamedTuple):
    """The bytes of all the storages that have the rest in common."""

    purpose: Purpose
    owner: Path  # a module, or the label of what belongs to none
    device: str
    saver: str  # the `grad_fn` that first saved them
    nbytes: int


@dataclass(frozen=True)
class Holdings:
    """What some losses, modules and optimizers keep in memory, and what could not be counted."""

    counted: tuple[HeldBytes, ...] = ()  # in the order in which their owners were defined
    asked: frozenset[Literal["loss", "module", "optimizer"]] = frozenset()
    saved_out_of_sight: int = 0  # bytes of saved tensors that are not among the arguments
    others: tuple[tuple[str, int], ...] = ()  # tensors that fit no purpose, with their bytes
    on_meta: int = 0  # the bytes that meta tensors would take
    lazy: int = 0  # how many tensors have no memory yet
    unsized: int = 0  # how many do not show their size
    packed: int = 0  # how many saved tensors a checkpoint or a hook has taken
    secretive: tuple[str, ...] = ()  # each `grad_fn` that hides what it saved
    has_graph: bool = False
    has_ties: bool = False  # a parameter belongs to several modules
    is_freed: bool = False  # in whole or in part
    complete: bool = True  # False past the limit of nodes


class Layer(NamedTuple):
    """The parameters of one module, taken together."""

    label: str
    grad: Gradient
    has_matrix: bool  # unlike a norm layer or a lone bias, whose gradient can be tiny by nature


@dataclass(frozen=True)
class DeepModel:
    label: str  # "" for parameters that were given with no module
    layers: tuple[Layer, ...]
    order: Literal["ran", "defined"]  # a model need not run its layers as it defines them


@dataclass(frozen=True)
class Effects:
    """What a statement changed. Storages go by their numbers, and counters by their letters."""

    made: frozenset[int] = frozenset()  # the storages that it is known to have allocated
    overwritten: frozenset[int] = frozenset()  # those whose bytes differ
    cells: frozenset[tuple[int, int]] = frozenset()  # the storage and position of each that differs
    arrived: Mapping[str, int] = field(default_factory=dict)  # label -> storage it left, or 0
    versions: Mapping[str, int] = field(default_factory=dict)  # each counter as it stood before
    written: frozenset[str] = frozenset()  # the labels whose values differ, a module's too
    regraded: frozenset[str] = frozenset()  # and those whose gradient does


@dataclass(frozen=True)
class Turn:
    """Where a loop stands."""

    line: int
    number: int | None  # from 1; None once the loop has ended
    variables: tuple[tuple[str, str], ...] = ()  # each name with its value, as text


@dataclass(frozen=True)
class Step:
    """The state after one statement of a traced cell."""

    first_line: int
    last_line: int
    function: str  # "" at the top level
    memory: Memory | None = None
    graph: Graph | None = None
    gradients: tuple[Leaf, ...] = ()
    optimizers: tuple[str, ...] = ()
    effects: Effects = field(default_factory=Effects)
    turns: tuple[Turn, ...] = ()  # of the loops around it, outermost first
    unseen: str = ""  # the error that kept us from looking, if one did
    raised: str = ""  # the type of the error, whether or not the cell then caught it


@dataclass(frozen=True)
class Trace:
    lines: tuple[str, ...]
    steps: tuple[Step, ...]
    complete: bool  # False when the cell ran on past the limit
    error: str = ""  # that ended the cell
    error_line: int = 0
    is_large: bool = False  # it stopped before the most steps, since each look was slow

    @cached_property
    def error_step(self) -> int | None:
        """The index of the step that raised `error`, if it was recorded."""
        if not self.error or not self.complete:
            return None
        for number, step in reversed(list(enumerate(self.steps))):
            is_there = step.first_line <= self.error_line <= step.last_line
            if is_there and step.raised == self.error.partition(":")[0]:
                return number
        return None
