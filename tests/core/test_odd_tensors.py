"""The traps in reading tensors and graphs. Those that can crash run in a process of their own."""

import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint

import autograd_viz as av

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def look_at(x):
    """Every call must draw it. Returns the memory picture's text."""
    other = torch.ones(2)
    for view in av.graph(x), av.graph(x, detail="ops"), av.compare(x, other, x), av.grads(x):
        assert view._repr_html_()
    assert av.relation(x, x).same_object
    assert not av.relation(x, other).shares_memory
    picture = av.memory(x, other)
    assert picture.svg and picture.to_graphviz().source
    return str(picture)


def test_a_very_deep_graph_is_partial_and_is_freed_safely(run_apart):
    output = run_apart("""
        import threading, weakref

        def work():
            w, late = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
            total = w * 1
            for step in range(120_000):
                total = total + 1
                if step % 40_000 == 0:  # each look touches another stretch of the chain
                    av.relation(w, total)
            picture = av.graph(total + late, w)
            print(picture.complete, picture.reached, picture.unreached, picture.unknown)
            print("partial" in picture.svg, av.relation(w, total).connected)
            watcher = weakref.ref(w)
            del total, w
            print(watcher())

        threading.stack_size(512 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """)
    assert output.splitlines() == ["False ['late'] [] ['w']", "True None", "None"]


def test_what_would_crash_a_careless_reader(run_apart):
    output = run_apart("""
        import gc
        x = torch.ones(3, requires_grad=True)
        picture = av.graph((x * x).exp().sum())  # no saved-tensor handle may outlive its node
        gc.collect()
        junk = [torch.rand(3, requires_grad=True).exp() for _ in range(1000)]
        print(picture.svg.count(">saves "))

        loss = (x * x).sum()
        x.grad = torch.ones(3)
        for emptied in (x, x.grad, loss):
            emptied.untyped_storage().resize_(0)
        for view in av.graph(loss, x), av.grads(x), av.compare(x, loss), av.memory(x):
            view._repr_html_()
        print("resized" in str(av.memory(x)))
    """)
    assert output.split() == ["2", "True"]


def test_a_checkpoint_is_not_run_again():
    calls = []

    def block(x):
        calls.append(1)
        return x.exp()

    x = torch.ones(2, requires_grad=True)
    picture = av.graph(checkpoint(block, x, use_reentrant=False).sum())
    assert len(calls) == 1
    assert picture.reached == ["x"] and "what it saved is unknown" in str(picture)


def test_parameters_inside_a_reentrant_checkpoint_are_unknown():
    layer, x = nn.Linear(2, 2), torch.ones(2, requires_grad=True)
    loss = checkpoint(layer, x, use_reentrant=True).sum()
    picture = av.graph(loss, layer)
    assert (picture.reached, picture.unreached) == (["x"], [])
    assert picture.unknown == ["layer.weight", "layer.bias"]
    assert "0 to 2 of 2 parameters of layer" in picture.sentence
    assert av.relation(layer.weight, loss).connected is None


def test_the_storage_stays_resizable():
    x = torch.ones(2)
    look_at(x)
    assert x.resize_(100).numel() == 100


def test_copy_on_write_sharing_survives():
    x = torch.ones(2)
    lazy = x._lazy_clone()
    picture = av.memory(x, lazy)
    look_at(lazy)
    assert torch._C._is_cow_tensor(x) and torch._C._is_cow_tensor(lazy)
    # The bytes are the same for now, but a write to one never reaches the other.
    assert av.relation(x, lazy).shares_memory is False
    assert "2 storages" in picture.sentence


def test_sharing_without_a_base():
    x = torch.ones(4)
    as_bytes = x.view(torch.uint8)
    assert av.relation(x[0], as_bytes[3:4]).shares_memory is True
    assert av.relation(x[0], as_bytes[4:]).shares_memory is False
    assert "mixed types" in str(av.memory(x, as_bytes))


@pytest.mark.parametrize("wrap", [torch.from_numpy, torch.from_dlpack])
def test_different_storages_over_the_same_bytes(wrap):
    array = np.arange(6)
    head, tail = wrap(array[:4]), wrap(array[2:])
    found = av.relation(head, tail)
    assert (found.same_storage, found.shares_memory) == (False, True)
    assert av.relation(wrap(array[::2]), wrap(array[1::2])).shares_memory is False
    assert "0, 1, 2, 3, 4, 5; 2 storage objects" in str(av.memory(head, tail))


def test_tensors_with_address_zero_do_not_all_look_shared():
    with FakeTensorMode():
        fakes = torch.ones(2), torch.ones(2)
    for a, b in fakes, [torch.ones(2, device="meta") for _ in "ab"], [torch.ones(0) for _ in "ab"]:
        found = av.relation(a, b)
        assert (found.shares_memory, found.same_storage) == (False, False)
        assert av.relation(a, a.detach()).same_storage is True
        assert "3 storages" in av.memory(a, b, torch.ones(1)).sentence
        look_at(a)


def test_equal_versions_do_not_mean_a_shared_counter():
    x = torch.zeros(1).add_(1)
    twin = torch.zeros(1).add_(1)
    assert av.relation(x, twin).shares_version is False
    assert av.relation(x, x.detach()).shares_version is True
    assert (x._version, twin._version) == (1, 1)


def _inference():
    with torch.inference_mode():
        return torch.ones(2)


ODD = {
    "inference": (_inference, "no version counter"),
    "bfloat16": (lambda: torch.tensor([1.5, 2], dtype=torch.bfloat16), "1.5, 2."),
    "float8": (lambda: torch.tensor([1.5, 2]).to(torch.float8_e4m3fn), "1.5, 2."),
    "conj": (lambda: torch.tensor([1 + 2j], requires_grad=True).conj(), "1+2j"),
    "bool": (lambda: torch.tensor([True, False]), "True, False"),
    "nan": (lambda: torch.tensor([torch.nan, -torch.inf]), "nan, -inf"),
    "scalar": (lambda: torch.tensor(3), "scalar"),
    "many dimensions": (lambda: torch.ones([1] * 40), "40 dimensions"),
    "overlapping": (lambda: torch.arange(5).unfold(0, 3, 1), "every cell"),
    "sparse": (lambda: torch.eye(2).to_sparse().requires_grad_() * 2, "sparse_coo"),
    "csr": (lambda: torch.eye(2).to_sparse_csr(), "sparse_csr"),
    "mkldnn": (lambda: torch.eye(2).to_mkldnn(), "mkldnn"),
    "nested": (
        lambda: torch.nested.nested_tensor([[1.0], [2.0, 3.0]], requires_grad=True) * 2,
        "nested",
    ),
    "jagged": (
        lambda: (
            torch.nested.nested_tensor([[1.0], [2.0, 3.0]], layout=torch.jagged, requires_grad=True)
            * 2
        ),
        "nested",
    ),
    "quantized": (lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8), "qint8"),
    "lazy": (lambda: nn.LazyLinear(2).weight, "lazy parameter"),
    "masked": (
        lambda: torch.masked.masked_tensor(torch.ones(2), torch.ones(2) > 0),
        "MaskedTensor",
    ),
    "zero tensor": (lambda: torch._efficientzerotensor(2), "unknown"),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_tensor_is_drawn_with_what_is_known(name):
    if name == "mkldnn" and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no mkldnn")
    make, says = ODD[name]
    assert says in look_at(make())


@pytest.mark.parametrize(
    "array",
    [
        np.array(["a", "b"]),
        np.array([None, {}]),
        np.zeros(2, dtype="i1,f4")["f1"],
        np.zeros(2, dtype=[]),
        np.zeros((0, 3)),
        np.array(1.5, dtype=">f8"),
        np.broadcast_to(np.arange(2), (3, 2)),
        np.frombuffer(b"abcd", dtype=np.uint8),
        np.ma.masked_array([1, 2], [True, False]),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_an_odd_array_is_drawn(array):
    assert "NumPy array" in av.memory(array, array[...]).svg
    assert av.relation(array, array.copy()).shares_memory is False


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.grad])
def test_inside_a_function_transform(transform):
    seen = []

    def function(x):
        y = x.sin().sum()
        seen.append(look_at(y))
        return y

    x = torch.ones(2, 3)
    assert torch.equal(transform(function)(x), transform(lambda x: x.sin().sum())(x))
    assert "hide the storage" in seen[0]


def test_outputs_of_one_node_are_told_apart():
    x = torch.ones(4, requires_grad=True)
    base = x * 1
    left, right = base.split(2)
    loss = left.sum()
    assert (av.relation(left, loss).connected, av.relation(right, loss).connected) == (True, False)
    assert "Split → left and right (unused)" in str(av.graph(loss, left, right))
    base.mul_(2)
    assert "history unknown" in look_at(left)
    assert av.relation(x, left).connected is None
    assert av.graph(left, x).unknown == ["left", "x"]


def test_what_a_write_into_a_slice_saved_is_unknown():
    x = torch.ones(4, requires_grad=True)
    y = x * 1
    y[:2].exp_()
    picture = av.graph(y.sum())
    assert picture.reached == ["x"]
    assert "CopySlices · (4,); what it saved is unknown" in str(picture)
    assert picture.sentence.endswith("What CopySlices saved cannot be checked.")


def test_looking_does_not_move_retain_grad_off_a_stale_view():
    base = torch.ones(3, requires_grad=True) * 1
    view = base[:2]
    view.retain_grad()
    loss = (view + 1).sum()
    base.add_(1)
    look_at(view)
    av.graph(loss)
    loss.backward()
    assert view.grad.tolist() == [1, 1]


def test_a_compiled_function_is_one_node():
    x = torch.ones(2, requires_grad=True)
    loss = torch.compile(lambda x: x.sin().exp().sum(), backend="aot_eager")(x)
    picture = av.graph(loss)
    assert picture.reached == ["x"] and "what it does inside is unknown" in str(picture)
    loss.backward()


@pytest.mark.parametrize("clears", [False, True])
def test_a_custom_function(clears):
    class Odd(torch.autograd.Function):
        clear_saved_tensors_on_access = clears

        @staticmethod
        def forward(ctx, x):
            ctx.variable = "not a leaf"
            ctx.save_for_backward(None, x.detach())
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[1]

    x = torch.full((1,), 3.0, requires_grad=True)
    y = Odd.apply(x)
    picture = av.graph(y, x)
    assert picture.reached == ["x"] and "cut" not in str(picture)
    y.backward()
    assert x.grad == 3
    assert "may raise an error, since an earlier pass has run through Odd" in av.graph(y).sentence


def test_a_gradient_with_a_graph_of_its_own():
    x = torch.ones(2, requires_grad=True)
    (x**3).sum().backward(create_graph=True)
    assert av.graph(x.grad, x).reached == ["x"]
    assert "[3, 3]" in str(av.grads(x))


def test_a_sparse_gradient():
    table = nn.Embedding(5, 4, sparse=True)
    table(torch.tensor([1, 1])).sum().backward()
    assert "norm 4." in str(av.grads(table))


def test_a_graph_built_on_two_threads():
    x, made = torch.ones(1, requires_grad=True), []
    late = x.exp().sin().cos()
    thread = threading.Thread(target=lambda: made.append(late.tanh()), daemon=True)
    thread.start()
    thread.join()
    ops = av.graph(made[0])._graph.ops
    assert [op.grad_fn[:3] for op in ops] == ["Exp", "Sin", "Cos", "Tan"]


def _real_part_in_inference_mode(look):
    w = nn.Parameter(torch.ones(2).cfloat())
    view = w.real
    with torch.inference_mode():
        w.mul_(2)
        look(view)
    view.sum().backward()
    return w.grad


def _saved_view_that_retains(look):
    w = torch.ones(4, requires_grad=True)
    base = w * 1
    view = base[:2]
    view.retain_grad()
    saver, loss = (view * w[:2]).sum(), view.sum()
    base.mul_(2)
    look(saver)
    loss.backward()
    return view.grad


def _view_with_hooks(look):
    w = torch.ones(4, requires_grad=True)
    base = w * 1
    view = base[:2]
    view.register_hook(lambda grad: grad * 10)
    base.mul_(2)
    look(view)
    view.register_hook(lambda grad: grad * 3)
    view.sum().backward()
    return w.grad


@pytest.mark.parametrize(
    "program", [_real_part_in_inference_mode, _saved_view_that_retains, _view_with_hooks]
)
def test_looking_at_a_stale_view_changes_no_gradient(program):
    assert torch.equal(program(look_at), program(lambda _: None))
