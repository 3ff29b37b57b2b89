"""Random programs: `av.backward` does what `backward()` does, and tells what really happened."""

import gc
import weakref
from collections import defaultdict

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

import autograd_viz as av
from autograd_viz.render.backward.history import is_hooked

pytestmark = pytest.mark.filterwarnings("ignore:Using backward.. with create_graph")
quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a)
        return a + b

    @staticmethod
    def backward(ctx, grad):
        return -grad * ctx.saved_tensors[0], None


OPS = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "broadcast": lambda a, b: a * b.sum(),
    "cancel": lambda a, b: a - a + b,
    "sqrt": lambda a, b: (a * 0).sqrt(),
    "relu": lambda a, b: (a - 1).relu(),
    "tanh": lambda a, b: a.tanh(),
    "half unused": lambda a, b: torch.cat([a.chunk(2)[0], b.chunk(2)[1]]),
    "transposed": lambda a, b: a.reshape(2, -1).t().reshape(-1),
    "in place": lambda a, b: a.clone().mul_(b),
    "slice write": lambda a, b: (c := a.clone(), c[:1].mul_(2))[0],
    "double": lambda a, b: a.double().sin().float(),
    "detach": lambda a, b: a.detach() * b,
    "foreach": lambda a, b: torch._foreach_mul([a, b], [b, a])[0],
    "custom": Reverse.apply,
    "checkpoint": lambda a, b: checkpoint(torch.mul, a, b, use_reentrant=False),
    "reentrant": lambda a, b: checkpoint(lambda t: t * b.detach(), a, use_reentrant=True),
}
picks = st.integers(0, 20)
programs = st.lists(st.tuples(st.sampled_from(list(OPS)), picks, picks), min_size=1, max_size=8)
extras = st.lists(
    st.tuples(st.sampled_from(["read", "change", "retain", "old grad", "damage", "freeze"]), picks),
    max_size=3,
)
options = st.fixed_dictionaries(
    {},
    optional={
        "retain_graph": st.booleans(),
        "create_graph": st.booleans(),
        "inputs": st.lists(picks, min_size=1, max_size=2),
    },
)
sizes = st.sampled_from([2, 40])


def build(program, size, additions=()):
    torch.manual_seed(0)
    values, heard = [torch.randn(size, requires_grad=True) for _ in range(2)], []
    for name, first, second in program:
        values.append(OPS[name](values[-1 - first % len(values)], values[second % len(values)]))
    loss = values[-1].sum()
    for kind, pick in additions:
        value = values[pick % len(values)]
        if not value.requires_grad:
            continue
        if kind in ("read", "change"):

            def hook(grad, kind=kind, pick=pick):
                heard.append((pick, None if grad is None else str(grad.tolist())))
                return grad * 2 + 1 if kind == "change" and grad is not None else None

            value.register_hook(hook)
        elif kind == "retain":
            value.retain_grad()
        elif kind == "damage":
            value.detach().add_(1)
        elif value.is_leaf and kind == "freeze":
            value.requires_grad_(False)
        elif value.is_leaf:
            value.grad = torch.ones(size)
    return loss, values, heard


def outcome(run):
    try:
        run()
    except RuntimeError as error:
        return str(error)
    return "ran"


def state(values):
    grads = [each.grad if each.is_leaf or each.retains_grad else None for each in values]
    return [
        (value._version, len(value._backward_hooks or ()))
        + (() if grad is None else (str(grad.tolist()), grad.requires_grad, grad.stride()))
        for value, grad in zip(values, grads, strict=True)
    ]


@quick
@given(programs, sizes, extras, options)
def test_gradients_hooks_and_freed_state_are_those_of_a_plain_pass(program, size, additions, given):
    def observe(backward):
        loss, values, heard = build(program, size, additions)
        chosen = dict(given)
        if "inputs" in given:
            chosen["inputs"] = [values[pick % len(values)] for pick in given["inputs"]]
        first = outcome(lambda: backward(loss, values, chosen))
        after = state(values), torch.get_rng_state().tolist(), torch.is_grad_enabled()
        return first, after, outcome(loss.backward), state(values), heard

    def watched(loss, values, chosen):
        done = av.backward(loss, values, **chosen)
        assert all(page.svg.endswith("</svg>\n") for page in (done, *done.steps[::3]))

    assert observe(watched) == observe(lambda loss, _, chosen: loss.backward(**chosen))


@quick
@given(programs, sizes, st.lists(picks, max_size=2))
def test_the_runs_are_torchs_and_only_a_real_change_is_laid_to_a_hook(program, size, hooked):
    loss, values, _ = build(program, size, [("read", pick) for pick in hooked])
    ran, seen, waiting = [], set(), [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            node.register_hook(lambda sent, got, node=node: ran.append((node, sent)))
            waiting += [source for source, _ in node.next_functions]
    snapshot = av.backward(loss, values)._seen

    assert len(snapshot.runs) == len(ran)
    for run, (node, sent) in zip(snapshot.runs, ran, strict=True):
        assert not is_hooked(run)
        real = [grad for grad, (to, _) in zip(sent, node.next_functions, strict=True) if to]
        for told, grad in zip(run.sent, real, strict=True):
            assert (told.gradient.state == "none") == (grad is None)
            if grad is not None:
                assert told.gradient.shape == grad.shape
                assert told.gradient.has_nan == grad.isnan().any()
                if grad.isfinite().all():
                    assert told.gradient.norm == pytest.approx(grad.double().norm().item(), 1e-5)


@quick
@given(programs, sizes, picks)
def test_a_hook_that_changes_a_gradient_is_found_once(program, size, pick):
    loss, values, heard = build(program, size, [("change", pick)])
    snapshot = av.backward(loss, values)._seen
    gradients = [text for _, text in heard if text]
    if not any("nan" in text or "inf" in text for text in gradients):
        is_fixed_point = gradients == [str([-1.0] * size)]
        assert sum(map(is_hooked, snapshot.runs)) == len(gradients) - is_fixed_point


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_is_kept_alive(fails):
    def look():
        model = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid())
        x, sent = torch.randn(2, 3), []
        h = model(x)
        h.register_hook(lambda grad: sent.append(weakref.ref(grad)))
        loss = (h * h + h).sum()
        if fails:
            x.add_(1)
        try:
            done = av.backward(loss, h, x, model)
        except RuntimeError:
            done = None
        return done, [*sent, *map(weakref.ref, (x, h, loss, *model.parameters()))]

    gc.disable()  # so that a cycle of ours would show
    try:
        done, references = look()
        assert [each() for each in references] == [None] * 6
    finally:
        gc.enable()
    assert fails or done.steps[-1].svg


def test_a_leaf_takes_its_gradient_without_a_copy_as_in_a_plain_pass():
    w, addresses = torch.ones(100, requires_grad=True), defaultdict(list)
    for backward in torch.Tensor.backward, av.backward:
        w.grad, y = None, w * 2
        y.grad_fn.register_hook(lambda sent, _, b=backward: addresses[b].append(sent[0].data_ptr()))
        backward(y.sum())
        assert addresses[backward] == [w.grad.data_ptr()]


def test_hooks_on_a_node_keep_their_order_and_ours_are_gone():
    w = torch.ones(1, requires_grad=True)
    y = w * 3
    handle = y.grad_fn.register_hook(lambda sent, _: (sent[0] + 1, None))
    y.grad_fn.register_hook(lambda sent, _: (sent[0] * 10, None))
    before = list(handle.hooks_dict_ref().items())
    done = av.backward(y, retain_graph=True)
    assert "Mul sends [3] to w. A hook then changes that to [40]." in done.steps[0].sentence
    assert list(handle.hooks_dict_ref().items()) == before
    y.backward()
    assert w.grad == 80


@pytest.mark.parametrize("name", ["mlp", "resnet", "transformer", "rnn"])
def test_real_models_get_the_same_gradients(models, name):
    model, x = models.rnn(100) if name == "rnn" else getattr(models, name)()
    loss = model(x).square().mean()
    expected = torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
    done = av.backward(loss, model)
    assert all(map(torch.equal, expected, (each.grad for each in model.parameters())))
    assert "hook" not in str(done)
    assert done.sentence.startswith(f"loss.backward() gave a gradient to {len(expected)} of")
