"""Watch one real backward pass, through hooks that only read.

No gradient of torch's is kept: it would copy one that it could otherwise hand to a `.grad`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import torch

from ..sentences import say
from ..snapshots import Backward, Got, Kept, NodeRun, Sent, Shape
from ..torch_access.frames import Caller
from ..torch_access.hooks import has_hooks_after_adding, hook_around, is_unhooked, running_pass
from ..torch_access.modes import unobserved
from ..torch_access.nodes import is_accumulator, is_elementwise, may_broadcast, output_count
from ..torch_access.tensors import Edge, accumulator_of, edge_of, history, tensors_in, version
from .arguments import label_arguments
from .graph import snapshot_of
from .graph_index import GraphIndex
from .readings import NOTHING, UNREAD, Sighting, read, small_values

Grads = tuple[torch.Tensor | None, ...]


class _Inbox:
    """What has been sent to each output of each node, to hold against what the node then gets."""

    def __init__(self, senders: Counter[Edge]) -> None:
        self._senders = senders
        self._single: dict[Edge, Sighting] = {}
        self._sums: dict[Edge, torch.Tensor] = {}  # our own, until that node runs

    def put(self, edge: Edge, grad: torch.Tensor, reading: Sighting) -> None:
        if self._senders[edge] < 2 or edge in self._single:
            self._single.setdefault(edge, reading)
        elif reading.gradient.state == "unread" or grad.layout != torch.strided:
            self._single[edge] = UNREAD
        elif edge in self._sums:
            self._sums[edge] += grad.detach()
        else:
            self._sums[edge] = grad.detach().clone()

    def take(self, edge: Edge) -> Sighting:
        total = self._sums.pop(edge, None)
        return self._single.pop(edge, None) or read(total)


class PassWatch:
    """Hooks are in place inside `with`. After it, this holds neither a tensor nor a node."""

    def __init__(
        self, loss: torch.Tensor, things: Sequence[object], caller: Caller, gradient: object
    ) -> None:
        if not isinstance(loss, torch.Tensor):
            raise TypeError(
                say(
                    "backward() starts from a tensor, such as a loss, not from a {type}.",
                    type=type(loss).__name__,
                )
            )
        arguments = label_arguments("backward", (loss, *things), caller)
        index = GraphIndex(arguments, loss, every_node=True, with_lanes=False)
        self._graph, self._values = snapshot_of(index, arguments), _values(index)
        self._listener = _Listener(index, loss, gradient)
        self._runs = self._listener.runs

    def __enter__(self) -> None:
        self._hooks = self._listener.hooks()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._hooks.close()
        self._error = error.__name__ if error else ""
        with unobserved():
            self._filled_unseen = self._listener.filled_unseen()
        del self._listener  # a traceback keeps us alive

    def snapshot(self, *, creates_graph: bool, is_restricted: bool) -> Backward:
        runs = self._runs
        if is_restricted and not self._error:  # torch drops what goes to a node that will not run
            ran = {run.place for run in runs}
            runs = [r._replace(sent=tuple(s for s in r.sent if s.target in ran)) for r in runs]
        facts = self._filled_unseen, self._error, bool(creates_graph), is_restricted
        return Backward(self._graph, tuple(runs), self._values, *facts)


@dataclass
class _Running:
    """A node between its first hook and its last."""

    position: int  # among the runs
    got: list[Sighting]
    computed: list[Sighting] | None = None  # what it sends, before any hook of the user's
    old: Sighting = NOTHING  # the `.grad` of a leaf
    added: Sighting | None = None  # what that is about to be, where a hook may change it again


class _Listener:
    def __init__(self, index: GraphIndex, loss: torch.Tensor, gradient: object) -> None:
        self.runs: list[NodeRun] = []
        self._index, self._places = index, dict(index.of_node)
        self._nodes = list(index.reach.nodes)
        self._inbox = _Inbox(Counter(index.walk.edges(self._nodes)))
        self._running: dict[Any, _Running] = {}
        self._pass: int | None = None
        # Then a leaf keeps just what was sent to it, and its gradient need be read only once.
        self._leaves_are_plain = index.walk.complete
        self._results: dict[Any, dict[int, tuple[str, torch.Tensor, Sighting]]] = defaultdict(dict)
        for label, tensor, node, _ in index.named:
            old = read(tensor.grad) if tensor.retains_grad else NOTHING
            self._results[node].setdefault(id(tensor), (label, tensor, old))
        self._before = self._grad_marks()

        start = edge_of(loss)
        if loss.requires_grad and history(loss) == (None, True) and (node := accumulator_of(loss)):
            start, self._nodes, self._places[node] = (node, 0), [node], index.of_tensor[id(loss)]
        if start and (seed := _seed(loss, gradient)) is not None:
            self._inbox.put(start, seed, read(seed))

    def hooks(self) -> ExitStack:
        with ExitStack() as hooks:
            for node in self._nodes:
                begin, first, last = (
                    partial(self._hear, listen, node)
                    for listen in (self._begin, self._computed, self._end)
                )
                handles = node.register_prehook(begin), *hook_around(node, first, last)
                for handle in handles:
                    hooks.enter_context(handle)
                if is_accumulator(node):
                    self._leaves_are_plain &= is_unhooked(node.variable, handles)
            return hooks.pop_all()

    def filled_unseen(self) -> frozenset[int]:
        ran, now = {run.place for run in self.runs}, self._grad_marks()
        return frozenset(
            ~number
            for number, mark in enumerate(now)
            if mark not in (None, self._before[number]) and ~number not in ran
        )

    def _grad_marks(self) -> list[object]:
        leaves = (member.array for member in self._index.leaves)
        grads = (
            leaf.grad if isinstance(leaf, torch.Tensor) and history(leaf) == (None, True) else None
            for leaf in leaves
        )
        return [None if grad is None else (id(grad), version(grad)) for grad in grads]

    def _hear(self, listen: Callable[..., None], node: Any, grads: Grads, *_: Grads) -> None:
        self._pass = running_pass() if self._pass is None else self._pass
        if running_pass() == self._pass:
            with unobserved():
                listen(node, grads)

    def _begin(self, node: Any, grads: Grads) -> None:
        running = self._running[node] = _Running(len(self.runs), [])
        got = []
        for output, grad in enumerate(grads):
            arrived = self._inbox.take((node, output))
            is_known = self._leaves_are_plain and is_accumulator(node) and arrived.sample
            reading = arrived if is_known else read(grad)
            # Past the limit of the walk, there are senders that we do not hear.
            is_changed = reading.differs_from(arrived) and self._index.walk.complete
            got.append(Got(output, reading.gradient, arrived.gradient if is_changed else None))
            running.got.append(reading)
        kept = tuple(
            Kept(label, old.gradient, read(tensor.grad).gradient)
            for label, tensor, old in self._results.get(node, {}).values()
            if tensor.retains_grad and grads[tensor.output_nr] is not None
        )
        if is_accumulator(node) and node.variable.is_leaf:
            leaf, (grad,) = node.variable, grads
            running.old = read(leaf.grad)
            if has_hooks_after_adding(leaf) and grad is not None:
                running.added = running.got[0] if leaf.grad is None else _sum(leaf.grad, grad)
        self.runs.append(NodeRun(self._places[node], tuple(got), kept=kept))

    def _computed(self, node: Any, grads: Grads) -> None:
        self._running[node].computed = list(map(read, grads))

    def _end(self, node: Any, grads: Grads) -> None:
        running = self._running.pop(node)
        run = self.runs[running.position]._replace(finished=True)
        if is_accumulator(node):
            grad, label = node.variable.grad, self._index.names[id(node.variable)]
            is_known = self._leaves_are_plain and running.old is NOTHING and grad is not None
            new = running.got[0] if is_known else read(grad)
            rewritten = running.added is not None and new.differs_from(running.added)
            run = run._replace(kept=(Kept(label, running.old.gradient, new.gradient, rewritten),))
        elif self._index.walk.inputs[node]:
            run = run._replace(sent=tuple(self._sends(node, grads, running)))
        self.runs[running.position] = run

    def _sends(self, node: Any, grads: Grads, running: _Running) -> Iterator[Sent]:
        got = running.got[0] if len(running.got) == 1 else UNREAD
        for number, (edge, grad) in enumerate(zip(node.next_functions, grads, strict=True)):
            if edge[0] is None:
                continue
            reading = read(grad)
            if grad is not None:
                self._inbox.put(edge, grad, reading)
            computed = running.computed[number] if running.computed else reading
            is_changed = reading.differs_from(computed)
            wide, narrow = got.gradient.shape, reading.gradient.shape
            is_summed = _is_less(narrow, wide) and may_broadcast(node, number)
            is_product = is_elementwise(node) and not is_changed
            yield Sent(
                self._places[edge[0]],
                edge[1],
                reading.gradient,
                reading.over(got) if is_product else "",
                wide if is_summed else None,
                computed.gradient if is_changed else None,
            )


def _is_less(narrow: Shape | None, wide: Shape | None) -> bool:
    return narrow is not None and wide is not None and prod(narrow) < prod(wide)


def _sum(old: torch.Tensor, grad: torch.Tensor) -> Sighting:
    is_dense = old.layout == grad.layout == torch.strided
    return read(old.detach() + grad.detach()) if is_dense else UNREAD


def _seed(loss: torch.Tensor, gradient: object) -> torch.Tensor | None:
    """What torch starts with, unless it is going to refuse."""
    for given in tensors_in([gradient])[:1]:
        fits = given.is_complex() == loss.is_complex()
        return given.detach().to(loss.dtype) if fits else None
    return torch.ones_like(loss.detach()) if loss.numel() == 1 else None


def _values(index: GraphIndex) -> dict[int, str]:
    named = {~number: member.array for number, member in enumerate(index.leaves)}
    for _, tensor, node, _ in index.named:
        if output_count(node) == 1:
            named[index.of_node[node]] = tensor
    tensors = ((place, each) for place, each in named.items() if isinstance(each, torch.Tensor))
    return {place: values for place, tensor in tensors if (values := small_values(tensor))}
