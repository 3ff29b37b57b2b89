"""Where torch hides something, or a check was skipped, the answer is "unknown" or "may"."""

import mmap
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import autograd_viz as av
from autograd_viz.observe import mapped_files

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def leaves(n):
    return [torch.rand(2, requires_grad=True) for _ in range(n)]


def arrows(picture):
    diagram = picture._layout.diagram
    titles = [box.title for box in diagram.boxes]
    return {(titles[source], titles[target]): kind for source, target, kind in diagram.arrows}


class FirstOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        return a * b

    @staticmethod
    def backward(ctx, grad):
        return grad, None


def first_only(a, b):
    return a * b.detach()


CLOSED = {
    "FirstOnly": FirstOnly.apply,
    "CompiledFunction": lambda a, b: torch.compile(first_only, backend="aot_eager")(a, b),
    "CheckpointFunction": lambda a, b: checkpoint(first_only, a, b, use_reentrant=True),
}


@pytest.mark.parametrize("node", CLOSED)
def test_gradient_may_pass_a_closed_node(node):
    a, b, c = leaves(3)
    loss = (CLOSED[node](a, b) + c).sum()
    picture = av.graph(loss, a, b, c)
    assert (picture.reached, picture.doubtful) == (["a", "b", "c"], ["a", "b"])
    assert picture.sentence.startswith("loss.backward() reaches c, and may reach a and b.")
    assert f"The way to a and b leads through {node}, whose backward is hidden" in picture.sentence
    assert "- b: (2,) · may get a gradient" in str(picture)
    assert (arrows(picture)["b", node], arrows(picture)[node, "Add"]) == ("may flow", "flows")
    assert (av.relation(b, loss).connected, av.relation(c, loss).connected) == (None, True)
    assert av.compare(b, loss).sentence.endswith("back to b: unknown for loss.")
    loss.backward()
    assert b.grad is None


def test_a_second_way_removes_the_doubt_but_not_from_the_arrow():
    a, b = leaves(2)
    picture = av.graph((FirstOnly.apply(a, b) + a + b).sum(), a, b)
    assert picture.doubtful == [] and "may" not in picture.sentence
    assert arrows(picture)["b", "FirstOnly"] == "may flow"


def test_a_folded_model_says_which_part_is_in_doubt():
    body, head = nn.Sequential(*(nn.Linear(2, 2) for _ in range(40))), nn.Linear(2, 1)
    loss = head(FirstOnly.apply(torch.ones(2), body(torch.ones(2))))
    picture = av.graph(loss, body, head)
    assert "reaches 2 of 2 parameters of head, and may reach 80 of 80 " in picture.sentence
    assert "78 parameters may get a gradient" in str(picture)
    model = nn.Sequential(body, head)
    assert "reaches 2 to 82 of 82 parameters of model." in av.graph(loss, model).sentence


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript_hides_its_graph_too():
    model = torch.jit.script(nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Sigmoid()))
    loss = [model(torch.ones(2)) for _ in range(4)][-1].sum()
    picture = av.graph(loss, model)
    assert "may reach 2 of 2" in picture.sentence and "DifferentiableGraph" in picture.sentence


def test_any_function_that_runs_a_pass_of_its_own_may_reach_more():
    (w, x) = leaves(2)

    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * w

        @staticmethod
        def backward(ctx, grad):
            with torch.enable_grad():
                (x.detach() * w).backward(grad)
            return grad * w

    loss = Recompute.apply(x).sum()
    assert av.graph(loss, w, x).unknown == ["w"]
    loss.backward()
    assert w.grad is not None


FOREACH = [name for name in dir(torch) if name.startswith("_foreach_") and name[-1] != "_"]


@pytest.mark.parametrize("name", FOREACH)
def test_a_foreach_output_is_linked_to_its_own_inputs_only(name):
    checked = 0
    for lists, extra in [(1, ()), (1, (2.0,)), (1, ([2.0] * 3,)), (2, ()), (2, (0.5,)), (3, ())]:
        given = [[torch.rand(2, 2, requires_grad=True) for _ in "abc"] for _ in range(lists)]
        try:
            loss = getattr(torch, name)(*given, *extra)[1].sum()
        except (TypeError, RuntimeError):  # not one of its signatures
            continue
        named = {f"x{n}{k}": x for n, row in enumerate(given) for k, x in enumerate(row)}
        picture = av.graph(loss, named)
        try:
            loss.backward()
        except RuntimeError:
            assert "would raise" in picture.sentence
        else:
            assert picture.reached == [label for label, x in named.items() if x.grad is not None]
            assert picture.unreached == [label for label, x in named.items() if x.grad is None]
        checked += 1
    assert checked


def test_each_foreach_output_has_a_box_of_its_own():
    a, b = torch.ones(2, requires_grad=True), torch.ones(3, requires_grad=True)
    first, second = torch._foreach_mul([a, b], 2.0)
    picture = av.graph((first.sum() + b.sum()), first, second)
    assert arrows(picture)["a", "ForeachMul → first"] == "flows"
    assert arrows(picture)["b", "ForeachMul → second"] == "stopped"
    assert ("b", "ForeachMul → first") not in arrows(picture)
    assert f"{second.grad_fn.name()} · (3,); what it saved is unknown" in str(picture)
    assert av.relation(b, first).connected is False


def test_backward_still_runs_what_lies_behind_an_unused_foreach_output():
    a, b = leaves(2)
    beside = b.exp()
    loss = torch._foreach_add([a, beside], 1.0)[0].sum()
    beside.detach().zero_()
    assert "would raise an error: Exp saved beside" in av.graph(loss).sentence
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_recorded_cut_leaves_from_the_right_foreach_output():
    a, b = leaves(2)
    with av.record():
        first, second = torch._foreach_mul([a, b], 2.0)
        loss = (first.detach() * b).sum()
    picture = av.graph(loss, first, second)
    assert arrows(picture)["ForeachMul → first", "cut: .detach()"] == "cut"


def test_many_alternating_lanes_still_fit():
    many = leaves(600)
    loss = torch.stack(torch._foreach_norm(many)[::2]).sum()
    picture = av.graph(loss, many)
    assert picture.reached == [f"many[{n}]" for n in range(0, 600, 2)]
    assert len(picture._layout.diagram.boxes) < 10


@pytest.mark.parametrize("make", [lambda w: w.norm(p=0), lambda w: w.slogdet().sign])
def test_a_formula_that_sends_nothing(make):
    w = torch.eye(2, requires_grad=True)
    loss = make(w)
    picture = av.graph(loss, w)
    assert picture.unreached == ["w"] and "sends no gradient back" in str(picture)
    loss.backward()
    assert w.grad is None
    assert av.graph(w.norm() + w.slogdet().logabsdet, w).reached == ["w"]


class OnlyForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


@pytest.mark.parametrize(
    ("make", "raises"),
    [
        (torch.unique, True),
        (torch.unique_consecutive, True),
        (OnlyForward.apply, True),
        (lambda w: torch.igamma(torch.ones(2), w), False),
        (lambda w: torch.igamma(w, torch.ones(2)), True),
        (lambda w: torch.special.zeta(w + 2, 1), True),
    ],
)
def test_a_missing_derivative_is_foreseen(make, raises):
    loss = make(*leaves(1)).sum()
    assert ("has no derivative" in av.graph(loss).sentence) == raises
    if raises:
        with pytest.raises(NotImplementedError):
            loss.backward()
    else:
        loss.backward()


@pytest.mark.parametrize(
    "transform",
    [torch.vmap, torch.func.grad, lambda f: torch.vmap(torch.func.grad(f))],
    ids=["vmap", "grad", "both"],
)
def test_a_transform_hides_the_way_to_what_is_outside(transform):
    w, seen = torch.ones(3, requires_grad=True), []

    def function(x):
        y = (x * x * w).sum()
        seen.extend([av.relation(w, y), av.graph(y, w), av.compare(y, y.detach())])
        return y

    transform(function)(torch.ones(2, 3)).sum().backward()
    relation, picture, table = seen
    assert w.grad is not None
    assert relation.connected is None and relation.shares_version is None
    assert "w" in picture.unknown and "would raise" not in picture.sentence
    assert "version counter unknown" in str(table)


def test_grads_inside_vmap():
    seen = []
    torch.vmap(lambda x: seen.append(str(av.grads(x))) or x)(torch.ones(2, 3, requires_grad=True))
    assert seen[0].splitlines() == [
        "- x: (3,); may require grad; .grad unknown.",
        "Unknown, since vmap and torch.func hide the .grad: x.",
    ]


def test_grads_reads_a_retained_view_of_a_written_base():
    net = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(inplace=True), nn.Flatten())
    features = net(torch.ones(1, 1, 2, 2))
    features.retain_grad()
    assert av.grads(features).sentence == "There is no .grad on features."
    features.sum().backward()
    assert ".grad norm 2.83" in str(av.grads(features))


def test_grads_finds_a_gradient_that_was_put_on_a_result():
    h = leaves(1)[0] * 2
    h.grad = torch.ones(2)
    assert av.grads(h).sentence == "There is a .grad on h."


def test_pairs_that_were_not_checked_are_not_called_disjoint():
    x = torch.ones(4, 300)
    sentence = av.memory([*x.unbind(1), x[:, 299]]).sentence
    assert "partly unknown which have a byte in common" in sentence
    assert "no byte in common" in av.memory(x[:, :100].unbind(1)).sentence


def hard_views(count):
    x, strides = torch.empty(10**7, dtype=torch.uint8), random.Random(0)
    return [
        x.as_strided([3] * 14, [strides.randrange(10**5, 3 * 10**5) for _ in range(14)], n)
        for n in range(count)
    ]


@pytest.mark.parametrize("look", [av.memory, av.compare])
def test_hard_strides_get_a_bounded_amount_of_work(look, monkeypatch):
    efforts = []

    def too_hard(a, b, max_work):
        efforts.append(max_work)
        raise np.exceptions.TooHardError

    monkeypatch.setattr(np, "shares_memory", too_hard)
    assert "unknown" in look(hard_views(100)).sentence
    assert 0 < sum(efforts) < 3_000_000


def test_a_cell_that_countless_indices_nearly_reach():
    x = torch.arange(200, dtype=torch.uint8)
    (storage,) = av.memory(x.as_strided([3] * 30, [2] * 30), x[1:])._memory.storages
    marked = {cell.position: bool(cell.indices[0]) for cell in storage.cells}
    assert marked == {n: n % 2 == 0 and n <= 120 for n in marked}


def test_a_flat_buffer_costs_one_check_for_each_cut(monkeypatch):
    from autograd_viz.observe.overlap import Overlaps

    flat, checks, between = torch.ones(400), [], Overlaps.between
    parts = [nn.Parameter(flat[n : n + 2]) for n in range(0, 400, 2)]
    loss = sum((p * p.detach()[:1]).sum() for p in parts)
    monkeypatch.setattr(Overlaps, "between", lambda *args: checks.append(1) or between(*args))
    cuts = av.graph(loss, parts)._graph.cuts
    assert [cut.shares for cut in cuts] == [f"parts[{n}]" for n in range(200)]
    assert len(checks) == 200


def _from_mmap(path):
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), "f4")


MAPS = {
    "memmap": lambda path: np.memmap(path, "f4", "r+"),
    "mmap": _from_mmap,
    "from_file": lambda path: torch.from_file(str(path), shared=True, size=2),
    "from_numpy": lambda path: torch.from_numpy(np.memmap(path, "f4", "r+")),
}


@pytest.mark.parametrize("knows_files", [True, False], ids=["Linux", "elsewhere"])
@pytest.mark.parametrize("how", MAPS)
def test_two_maps_of_one_file(how, knows_files, tmp_path, monkeypatch):
    if not knows_files:
        monkeypatch.setattr(mapped_files, "_MAPS", tmp_path / "missing")
    if not mapped_files._MAPS.exists() and how == "from_numpy":
        pytest.skip("only Linux tells that such a tensor lies in a file")
    for name in "xy":
        np.zeros(2, "f4").tofile(tmp_path / name)
    a, b, other = (MAPS[how](Path(tmp_path, name)) for name in "xxy")
    a[0] = 5
    assert b[0] == 5 and av.relation(a, b).shares_memory is None
    assert av.memory(a, b).sentence.endswith(
        "2 storages. Whether a and b share memory is unknown: one file may be mapped twice."
    )
    assert av.relation(a, a[1:]).shares_memory is True
    assert av.relation(a, np.zeros(2)).shares_memory is False
    assert av.relation(a, other).shares_memory is (False if mapped_files._MAPS.exists() else None)


def test_a_view_that_turns_signs_says_so():
    z = torch.tensor([1 + 2j])
    text = str(av.memory(z, z.conj(), z.conj().imag))
    assert "reads the conjugate of each cell" in text and "reads the negative of each cell" in text
    assert text.endswith("z.conj().imag reads the negative of each cell.")


@pytest.mark.parametrize("dtype", [torch.quint4x2, torch.quint2x4])
def test_a_packed_tensor_was_not_resized(dtype):
    text = str(av.memory(torch.quantize_per_tensor(torch.ones(8), 0.1, 0, dtype)))
    assert "packed" in text and "resized" not in text


@pytest.mark.parametrize(
    "layer",
    [nn.LayerNorm(3), nn.BatchNorm1d(3), nn.GroupNorm(1, 3), nn.Conv1d(3, 3, 1)],
    ids=lambda layer: type(layer).__name__,
)
def test_a_gradient_penalty_promises_no_bias_a_gradient(layer):
    critic = nn.Sequential(nn.Conv1d(3, 3, 1), layer, nn.Conv1d(3, 1, 1))
    x = torch.randn(2, 3, 3, requires_grad=True)
    (slope,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    picture = av.graph(penalty := (slope.norm() - 1) ** 2, critic)
    penalty.backward()
    empty = {name for name, p in critic.named_parameters("critic") if p.grad is None}
    assert picture.doubtful and empty <= {*picture.doubtful, *picture.unreached}


def test_a_backward_that_sets_a_gradient_by_hand_may_reach_more():
    w, x = leaves(2)

    class ByHand(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * w

        @staticmethod
        def backward(ctx, grad):
            w.grad = grad * x
            return grad * w

    assert av.graph(ByHand.apply(x).sum(), w, x).unknown == ["w"]
    compiled = torch.compile(torch.sin, backend="aot_eager")
    assert av.graph(compiled(x).sum(), w, x).unreached == ["w"]


def test_a_custom_backward_need_not_read_what_was_modified():
    class Unread(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    loss = Unread.apply(h := leaves(1)[0] * 1).sum()
    h.detach().zero_()
    assert "may raise an error: Unread saved" in av.graph(loss).sentence
    loss.backward()


@pytest.mark.parametrize("named", [True, False])
def test_a_leaf_that_has_since_got_a_history_is_foreseen_to_raise(named):
    a, b = leaves(2)
    loss = (a + b).sum()
    a.requires_grad_(False).add_(b)
    picture = av.graph(loss, a, b) if named else av.graph(loss)
    assert "would raise" in picture.sentence and picture.svg
    with pytest.raises(RuntimeError):
        loss.backward()


def test_a_view_made_under_no_grad_is_no_start():
    (w,) = leaves(1)
    with torch.no_grad():
        view = w[0]
    assert view.requires_grad and "would raise" in av.graph(view).sentence
    with pytest.raises(RuntimeError):
        view.backward()
    assert av.graph(view.requires_grad_()).reached == ["view.requires_grad_()"]


def test_a_cut_is_not_blamed_on_a_view_beside_it():
    a, b = leaves(2)
    y = a * 1
    view = y.view(2, 1)
    assert av.graph((y.detach() * b).sum(), view, b).sentence.endswith("cut after y.")
    part = a[:1]
    a.requires_grad_(False)
    assert "cut" not in str(av.graph((part * b).sum(), a, part))


def test_a_damaged_list_counts_once():
    norms = torch._foreach_norm(leaves(2))
    norms[1].detach().add_(1)
    assert av.graph(norms[0]).sentence.endswith(
        "ForeachNorm saved a list of tensors, which was then modified in place."
    )


def _and_back(h):
    h.data.add_(1)
    h.data.sub_(1)


@pytest.mark.parametrize(
    ("size", "write", "says"),
    [
        (2, lambda h: h.data.zero_(), "computes with the wrong"),
        (2, _and_back, "may compute with the wrong"),
        (2, lambda h: setattr(h, "data", h.data.clone()), "may compute with the wrong"),
        (100_000, lambda h: h.data.clamp_(-5, 5), "may compute with the wrong"),
    ],
)
def test_values_are_called_wrong_only_if_they_were_seen_to_change(size, write, says):
    with av.record():
        h = torch.ones(size, requires_grad=True) * 1
        loss = h.sin().sum()
        write(h)
        assert says in av.graph(loss).sentence


def test_grads_does_not_claim_a_gradient_on_none_of_the_parameters():
    layer, (w,) = nn.Linear(1, 1), leaves(1)
    assert av.grads(layer, w).sentence == "There is no .grad on w, or in layer."
