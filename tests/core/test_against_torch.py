"""Random programs, where what we report is held against what torch then really does."""

import gc
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint

import autograd_viz as av

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def _under_no_grad(x):
    with torch.no_grad():
        return x * 2


UNARY = {
    "view": lambda x: x.reshape(-1),
    "even": lambda x: x[::2],
    "odd": lambda x: x[1::2],
    "head": lambda x: x[:3],
    "tail": lambda x: x[3:],
    "index": lambda x: x[torch.arange(len(x))],
    "columns": lambda x: x.reshape(-1, 2)[:, 1] if len(x) % 2 == 0 else x,
    "expand": lambda x: x[:1].expand(4) if len(x) else x,
    "detach": lambda x: x.detach(),
    "data": lambda x: x.data,
    "clone": lambda x: x.clone(),
    "contiguous": lambda x: x.contiguous(),
    "numpy": lambda x: torch.from_numpy(x.detach().numpy()),
    "numpy tail": lambda x: torch.from_numpy(x.detach().numpy()[1:]),
    "new leaf": lambda x: x.detach().requires_grad_(),
    "sin": lambda x: x.sin(),
    "no_grad": _under_no_grad,
    "first chunk": lambda x: x.chunk(2)[0],
    "last chunk": lambda x: x.chunk(2)[-1],
}
BINARY = {"add": lambda a, b: a + b.sum(), "mul": lambda a, b: a * b.sum()}
picks = st.integers(0, 30)
programs = st.lists(st.tuples(st.sampled_from([*UNARY, *BINARY]), picks, picks), max_size=9)
flags = st.lists(st.booleans(), min_size=1, max_size=3)


def run(program, learn):
    values = [torch.arange(1.0, 9.0, requires_grad=flag) for flag in learn]
    for name, first, second in program:
        a, b = values[-1 - first % len(values)], values[second % len(values)]
        values.append(UNARY[name](a) if name in UNARY else (BINARY | HIDING)[name](a, b))
    return values


def write_through(x):
    """Changes every byte that x addresses, and its version, even where x repeats a cell."""
    for index in range(len(x)):
        x.detach()[index] = 12345.0
    torch.autograd.graph.increment_version(x)


@quick
@given(programs, flags, picks, picks)
def test_relation_agrees_with_writing_and_with_backward(program, learn, first, second):
    values = run(program, learn)
    a, b = values[first % len(values)], values[-1 - second % len(values)]
    relation = av.relation(a, b)

    gradient = None
    if a.requires_grad and b.requires_grad:
        (gradient,) = torch.autograd.grad(b.sum(), a, allow_unused=True)
    content, version = b.detach().clone(), b._version
    write_through(a)

    assert relation.same_object == (a is b)
    assert relation.connected == (gradient is not None)
    assert relation.shares_memory == (not torch.equal(content, b))
    assert relation.shares_version == (b._version != version)
    assert relation.same_storage == (a.untyped_storage() is b.untyped_storage())


@quick
@given(programs, flags, st.sampled_from(["auto", "ops"]), picks)
def test_reached_are_the_leaves_that_backward_fills(program, learn, detail, frozen_late):
    values = run(program, learn)
    loss = values[-1].sum()
    leaves = {id(x): x for x in values if x.is_leaf}
    named = {f"x{n}": x for n, x in enumerate(leaves.values())}
    if f"x{frozen_late}" in named:
        named[f"x{frozen_late}"].requires_grad_(False)
    picture = av.graph(loss, named, [x for x in values if not x.is_leaf], detail=detail)
    if loss.requires_grad:
        loss.backward()

    assert set(picture.reached) == {name for name, x in named.items() if x.grad is not None}
    assert set(picture.unreached) == {name for name, x in named.items() if x.grad is None}
    assert picture.svg.endswith("</svg>\n")


@quick
@given(programs, flags, picks)
def test_graph_predicts_whether_backward_raises(program, learn, victim):
    values = run(program, [True, *learn])
    loss = values[-1].sum()
    write_through(values[victim % len(values)].detach())
    sentence = av.graph(loss).sentence
    try:
        loss.backward()
    except RuntimeError:
        assert "would raise" in sentence
    else:
        assert "would raise" not in sentence


class FirstOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        return a * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2, None


def _first_only(a, b):
    return a.sum() * b.detach().sum().reshape(1)


def _with_a_weight(a, b):
    return _first_only(a, b) * torch.ones(1, requires_grad=True)


_compiled = torch.compile(_first_only, backend="aot_eager")


def _view_of_written_base(a, b, *, retain=False, write_first=False):
    base = a * 1
    if write_first:
        base.add_(b.sum())
    view = base[:2]
    if retain and view.requires_grad:
        view.retain_grad()
    if not write_first:
        base.add_(b.sum())
    return view


def _write_through_view(a, b):
    base = a * 1
    base[:1].add_(b.sum())
    return base


HIDING = {
    "custom": FirstOnly.apply,
    "compiled": lambda a, b: _compiled(a.sum(), b.sum()),
    "reentrant": lambda a, b: checkpoint(_with_a_weight, a, b, use_reentrant=True),
    "checkpoint": lambda a, b: checkpoint(_first_only, a, b, use_reentrant=False),
    "foreach first": lambda a, b: torch._foreach_mul([a, b], 2.0)[0],
    "foreach last": lambda a, b: torch._foreach_add([a, b], [a, b])[1],
    "count": lambda a, b: a + b.norm(p=0),
    "stale view": _view_of_written_base,
    "stale retained view": lambda a, b: _view_of_written_base(a, b, retain=True),
    "retained view": lambda a, b: _view_of_written_base(a, b, retain=True, write_first=True),
    "write through view": _write_through_view,
}
hiding_steps = st.sampled_from([*HIDING, *HIDING, "sin", "detach", "head", "last chunk", *BINARY])


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(quick, max_examples=400)
@given(st.lists(st.tuples(hiding_steps, picks, picks), min_size=1, max_size=6), flags)
def test_no_claim_is_false_where_torch_hides_something(program, learn):
    values = run(program, [True, *learn])
    loss = values[-1].sum()
    leaves = {f"x{n}": x for n, x in enumerate(values[: len(learn) + 1])}
    retained = {f"r{n}": x for n, x in enumerate(values) if x.retains_grad}
    picture = av.graph(loss, leaves, retained)
    connected = {label: av.relation(x, loss).connected for label, x in leaves.items()}
    assert "There is a .grad" not in av.grads(leaves, retained).sentence
    assert ("would raise" in picture.sentence) == (not loss.requires_grad)
    if loss.requires_grad:
        loss.backward()

    filled = {label for label, x in leaves.items() if x.grad is not None}
    assert set(picture.reached) - set(picture.doubtful) <= filled
    assert filled.isdisjoint(picture.unreached)
    assert all(answer in (None, label in filled) for label, answer in connected.items())
    assert ("may" in picture.sentence) == bool(picture.doubtful)
    for label in leaves:
        assert (f"- {label}: (8,) · will get a gradient" in str(picture)) <= (label in filled)
    for label, x in retained.items():
        assert ("There is a .grad" in av.grads({label: x}).sentence) == (x.grad is not None)
    if {"custom", "compiled", "reentrant"}.isdisjoint(name for name, _, _ in program):
        assert set(picture.reached) == filled
        assert connected == {label: label in filled for label in leaves}


def state(values):
    return (
        [
            (
                x.tolist(),
                x._version,
                x.requires_grad,
                x._backward_hooks,
                x.untyped_storage().resizable(),
            )
            for x in values
        ],
        torch.get_rng_state().tolist(),
        torch.is_grad_enabled(),
    )


def gradients(values):
    if values[-1].requires_grad:
        values[-1].sum().backward()
    return [x.grad.tolist() for x in values if x.is_leaf and x.grad is not None]


@quick
@given(programs, flags)
def test_looking_changes_nothing(program, learn):
    values = run(program, learn)
    before = state(values)
    for look in (av.graph, av.memory, av.compare, av.grads):
        assert look(values[-1], values)._repr_html_()
    assert state(values) == before
    assert gradients(values) == gradients(run(program, learn))


slices = st.builds(
    slice, st.none() | st.integers(0, 5), st.none(), st.sampled_from([1, 2, 3, -1, -2])
)


@quick
@given(slices, slices, st.booleans())
def test_each_marked_cell_holds_the_value_at_that_index(rows, columns, transposed):
    array = np.arange(24).reshape(4, 6)[rows, columns]
    array = array.T if transposed else array
    (storage,) = av.memory(array)._memory.storages
    marked = {cell.indices[0]: cell.value for cell in storage.cells if cell.indices[0]}
    assert marked == {f"{i},{j}": str(value) for (i, j), value in np.ndenumerate(array)}


def test_a_picture_keeps_no_tensor_alive_and_does_not_follow_it():
    model = torch.nn.Linear(2, 1)
    hidden = torch.ones(2, requires_grad=True) * 2
    loss = model(hidden).sum()
    views = [av.graph(loss), av.memory(hidden), av.compare(hidden, loss), av.grads(model)]
    same = [av.graph(loss), av.memory(hidden), av.compare(hidden, loss), av.grads(model)]
    before = [view._repr_html_() for view in same]
    loss.backward()
    hidden.detach().zero_()
    watchers = [weakref.ref(x) for x in (model, model.weight, hidden, loss)]
    gc.disable()
    try:
        del model, hidden, loss
        assert [watcher() for watcher in watchers] == [None] * 4
    finally:
        gc.enable()
    assert [view._repr_html_() for view in views] == before
