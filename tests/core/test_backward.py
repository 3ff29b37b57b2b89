"""What the steps of a backward pass say and show."""

import re
import xml.etree.ElementTree as ET

import pytest
import torch
import torch.nn.functional as F
from IPython.utils.capture import capture_output
from torch import nn
from torch.utils.checkpoint import checkpoint

import autograd_viz as av
from autograd_viz.render import widgets
from autograd_viz.torch_access import walk


def leaf(*values):
    return torch.tensor(values if values[1:] else values[0], dtype=torch.float, requires_grad=True)


def drawn(picture):
    return [each.text for each in ET.fromstring(picture.svg).findall("{*}text")]


def size(picture):
    return tuple(map(int, re.search(r'width="(\d+)pt" height="(\d+)pt"', picture.svg).groups()))


def test_each_node_is_a_step_and_two_paths_add_up():
    w, x = leaf(5), torch.tensor(3.0)
    h = w * x
    loss = h**2 + w
    done = av.backward(loss, x)
    assert str(done).splitlines() == [
        "Step 1 of 4: AddBackward0. The pass starts at loss with 1. "
        "Add sends 1 to Pow. Add sends 1 to w.",
        "Step 2 of 4: PowBackward0. Pow got 1. Pow sends 1 × 30 = 30 to h.",
        "Step 3 of 4: MulBackward0. Mul got 30, the gradient of h. Mul sends 30 × 3 = 90 to w.",
        "Step 4 of 4: AccumulateGrad. 2 paths meet at w, and their gradients add up to "
        "1 + 90 = 91. The .grad of w was None, and is now 91.",
        "loss.backward() gave a gradient to w. Now w.grad = 91.",
    ]
    assert "90" not in drawn(done.steps[1])
    assert {"90", "arrived: 1 + 90", "w = 5", "x = 3", "no gradient"} <= set(drawn(done.steps[2]))
    assert {"90", "30", ".grad = 91"} <= set(drawn(done))
    boxes = [re.findall(r'<rect x="(\S+)" y="(\S+)"[^>]*rx="7"', each.svg) for each in done.steps]
    assert boxes[0] and all(each == boxes[0] for each in boxes)


@pytest.mark.parametrize(
    ("forward", "is_summed"),
    [
        (lambda x, b: x + b, True),
        (lambda x, b: b / x, True),
        (lambda x, b: torch.where(x > 0, b, x), True),
        (lambda x, b: torch.addcmul(x, x, b), True),
        (lambda x, b: b.expand(3, 2), True),
        (lambda x, b: F.linear(x, torch.ones(2, 2), b), True),
        (lambda x, b: x.clone().copy_(b), True),
        (lambda x, b: x[:1] * b, False),
        (lambda x, b: torch.cat([b, x[0]]), False),
        (lambda x, b: F.pad(b, (1, 1)), False),
        (lambda x, b: x @ b, False),
        (lambda x, b: torch.addmv(x[:, 0], x, b), False),
    ],
)
def test_a_broadcast_is_told_from_other_changes_of_shape(forward, is_summed):
    b = leaf(1, 2)
    told = str(av.backward(forward(torch.ones(3, 2), b).sum()))
    assert ("b was broadcast to the shape (3, 2)" in told) == ("broadcast" in told) == is_summed


def test_an_old_gradient_and_a_retained_one():
    w = leaf(1, 2)
    w.grad = torch.tensor([10.0, 20.0])
    h = w * 3
    h.retain_grad()
    done = av.backward(h.sum())
    assert "The .grad of h was None, and is now [1, 1]." in done.steps[1].sentence
    assert "old .grad of w, [10, 20], which gives [13, 23]." in done.steps[2].sentence
    assert ".grad = [10, 20] + [3, 3] = [13, 23]" in drawn(done)
    assert done.sentence.endswith("The gradient was added to an old .grad in w.")


@pytest.mark.parametrize(
    "hook",
    [torch.neg, lambda g: g.flip(0), lambda g: g.clamp(max=98), lambda g: [g.data.neg_(), None][1]],
)
@pytest.mark.parametrize("uses", [1, 2])
def test_a_hook_on_a_large_tensor_is_seen_even_if_the_norm_stays(hook, uses):
    h = torch.ones(100, requires_grad=True) * 2
    h.register_hook(hook)
    loss = sum((h * torch.arange(100.0)).sum() for _ in range(uses))
    assert "A hook changed the gradient at Mul → h." in av.backward(loss).sentence


def test_hooks_of_a_module_of_the_start_and_of_a_leaf():
    w, layer = leaf(2), nn.Tanh()
    layer.register_full_backward_hook(lambda _, sent, got: (got[0] * 7,))
    w.register_post_accumulate_grad_hook(lambda t: setattr(t, "grad", None))
    loss = layer(w) + 1
    loss.register_hook(lambda grad: grad * 2)
    told = str(av.backward(loss))
    assert "A hook changes the gradient of loss from 1 to 2." in told
    assert "A hook then changes that to 14." in told
    assert "A hook then makes the .grad None." in told


@pytest.mark.parametrize(
    ("forward", "first", "in_box"),
    [
        (lambda w: w.sign() * 2, "A gradient first becomes all zeros at Sign.", "zero from here"),
        (lambda w: w.sqrt() * 0, "NaN first appears at Sqrt.", "NaN from here"),
        (lambda w: w.log(), "An infinite gradient first appears at Log.", "infinite from here"),
        (lambda w: w - w, "A gradient first becomes all zeros at w.", "zero from here"),
    ],
)
def test_where_a_gradient_first_goes_wrong(forward, first, in_box):
    w = leaf(0, 1)
    done = av.backward(forward(w * 1 if "at w" not in first else w).sum())
    assert first in done.sentence
    assert drawn(done).count(in_box) == 1


def test_a_zero_that_another_path_makes_up_for_is_told_in_its_step_only():
    w = leaf(1, 2)
    done = av.backward((w.round() + w).sum())
    assert "Here the gradient on its way to w becomes zero." in done.steps[2].sentence
    assert "zero" not in done.sentence


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_the_zero_state_that_a_recurrent_layer_starts_with_raises_no_alarm(kind):
    model = kind(8, 8)
    done = av.backward(model(torch.randn(5, 2, 8))[0][-1].sum(), model)
    assert "zero" not in done.sentence and not any("zero" in words for words in drawn(done))


def test_a_zero_on_a_side_branch_says_whom_it_starves():
    down, up, x = nn.Linear(8, 2, bias=False), nn.Linear(2, 8, bias=False), torch.randn(3, 8)
    nn.init.zeros_(up.weight)
    done = av.backward(up(down(x)).sum(), down, up)
    assert "Only zeros reached down.weight." in done.sentence
    assert "zero on some paths" in drawn(done) and "zero from here" not in drawn(done)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(2, 8), (2, 3, 8)])
def test_a_mishap_is_placed_after_the_layer_that_came_last(bias, shape):
    model = nn.Sequential(nn.LayerNorm(8), *[nn.Linear(8, 8, bias) for _ in range(8)])
    model[4].register_forward_hook(lambda _, __, out: out + (out * 0).sqrt())
    done = av.backward(model(torch.randn(shape)).sum(), model)
    assert "NaN first appears at Mul (in or after model.4)." in done.sentence


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_tiny_or_huge_gradient_is_neither_zero_nor_infinite(scale):
    w = torch.ones(100, requires_grad=True)
    told = str(av.backward((w * scale).sum()))
    assert f"norm {10 * scale:.3g}" in told and "becomes" not in told


def test_the_norm_of_many_numbers_is_accurate():
    w = torch.ones(4000, 4000, requires_grad=True)
    assert "of norm 400." in av.backward((w.t() * 0.1).sum()).steps[-1].sentence


def test_a_failing_pass_shows_its_steps_and_raises_as_usual(capsys):
    a, b = leaf(1, 2), leaf(1, 1)
    out = a.sigmoid()
    loss = (out + b).sum()
    out.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        av.backward(loss)
    *steps, last = capsys.readouterr().out.splitlines()
    assert len(steps) == 4 and steps[-1].startswith("Step 4 of 4: SigmoidBackward0.")
    assert last.startswith("Sigmoid → out raised RuntimeError, and the pass stopped there.")
    assert "gave a gradient to b, but not to a" in last and b.grad is not None


def test_an_error_in_a_hook_is_not_laid_to_a_node(capsys):
    h = leaf(1, 2) * 2
    h.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        av.backward(h.sum())
    assert "the pass stopped with ZeroDivisionError, before another" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("start", "gradient"),
    [
        (lambda w: w * 2, None),
        (lambda w: w.detach().sum(), None),
        (lambda w: w * 2, torch.ones(3)),
        (lambda w: w * 2, 1.0),
        (lambda w: w.sum() * 1j, None),
        (lambda w: w * 2, torch.ones(2) * 1j),
    ],
)
def test_a_pass_that_cannot_start_gives_torchs_error_and_shows_nothing(start, gradient, capsys):
    loss = start(leaf(1, 2))
    with pytest.raises((RuntimeError, TypeError)) as plain:
        loss.backward(gradient)
    with pytest.raises(plain.type, match=re.escape(str(plain.value))):
        av.backward(loss, gradient=gradient)
    assert capsys.readouterr().out == ""


def test_what_is_no_tensor_is_refused_before_anything_runs():
    w = leaf(1)
    with pytest.raises(TypeError, match="starts from a tensor"):
        av.backward(w.item())
    with pytest.raises(TypeError, match="cannot show `True`"):
        av.backward(w * 2, True)
    assert w.grad is None


def test_gradient_inputs_and_a_leaf_as_the_start():
    a, b = leaf(1, 2), leaf(3, 4)
    y = a * b.exp()
    done = av.backward(y, gradient=torch.tensor([1.0, 0.0]).double(), inputs=iter([a]))
    assert done.steps[0].sentence.startswith("The pass starts at y with [1, 0]. Mul sends")
    assert len(done.steps) == 2 and "to a, but not to b" in done.sentence and b.grad is None
    w = leaf(1)
    assert av.backward(w).sentence == "w.backward() gave a gradient to w. Now w.grad = 1."
    with torch.inference_mode():
        assert "old .grad of w, 1, which gives 2" in str(av.backward(w))


def test_an_unused_result_and_a_backward_that_sends_nothing():
    class Block(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, grad: None)

    w = leaf(1, 2)
    done = av.backward(Block.apply(w).chunk(2)[0].sum())
    assert "one entry for each of its results: [1] and None." in str(done)
    assert "Block sends None to w." in str(done) and w.grad is None
    assert "gave a gradient" not in done.sentence


def test_a_leaf_that_was_frozen_after_the_forward_pass():
    w = leaf(1)
    loss = w * 2
    w.requires_grad_(False)
    assert "no longer requires grad, so its .grad stays" in av.backward(loss).steps[-1].sentence


def test_the_hidden_pass_of_a_checkpoint_is_owned_up_to():
    layer, x = nn.Linear(2, 2), leaf(1, 2)
    loss = checkpoint(layer, x, use_reentrant=True).sum() + layer.bias.sum()
    done = av.backward(loss, layer)
    assert "x and 2 of 2 parameters of layer" in done.sentence and "hidden pass" in done.sentence
    assert "hook" not in str(done)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Embedding(5, 2, sparse=True)(torch.tensor([1, 1])).sum(),
        lambda: ((e := nn.Embedding(5, 2, sparse=True))(torch.tensor([1])) + e.weight).sum(),
        lambda: ((w := torch.ones(9, device="meta", requires_grad=True)) * w).sum(),
        lambda: ((w := torch.ones(2, dtype=torch.cfloat, requires_grad=True)) * w).abs().sum(),
        lambda: ((w := torch.randn(999, dtype=torch.bfloat16, requires_grad=True)) * w + w).sum(),
        lambda: ((w := torch.ones(0, 9, requires_grad=True)) * w).sum(),
        lambda: (
            torch.nested.as_nested_tensor([leaf(1, 2), leaf(1, 2, 3)], layout=torch.jagged)
            .sin()
            .sum()
        ),
    ],
)
def test_odd_tensors_raise_nothing_and_accuse_no_hook(make):
    done = av.backward(make())
    assert "hook" not in str(done) and "zero" not in str(done)
    assert all(step.svg for step in done.steps)


@pytest.mark.parametrize("name", ["mlp", "resnet", "transformer", "rnn"])
def test_a_large_graph_steps_by_box_and_each_step_fits_a_screen(models, name):
    model, x = models.rnn(100) if name == "rnn" else getattr(models, name)()
    loss = model(x).square().mean()
    done = av.backward(loss, model)
    assert 3 <= len(done.steps) <= 40
    assert ("Folded to fit" in str(done)) == (name != "mlp")
    for step in done.steps:
        width, height = size(step)
        assert width <= 900 and height <= 660


def test_a_folded_pass_names_its_layers_and_those_that_it_missed():
    model = nn.Sequential(*[m for _ in range(8) for m in (nn.Linear(32, 32), nn.Tanh())])
    done = av.backward(model[8:](model[:8](torch.ones(8, 32)).detach()).mean(), model)
    assert "Nothing reached model.0.*, model.2.*, model.4.* and model.6.*." in done.sentence
    assert all(any(f"model.{n}" in words for words in drawn(done)) for n in (8, 10, 12, 14))


def test_a_fold_hides_no_nan_no_hook_and_no_old_gradient(models):
    model, x = models.transformer()
    model.layers[2].linear1.bias.grad = torch.ones(64)
    model.layers[7].norm1.weight.register_hook(lambda grad: grad * torch.nan)
    done = av.backward(model(x).square().mean(), model)
    for words in (
        "NaN first appears at model.layers.7.norm1.weight.",
        "A hook changed the gradient at model.layers.7.norm1.weight.",
        "added to an old .grad in model.layers.2.linear1.bias.",
    ):
        assert words in done.sentence
        assert sum(words in step.sentence for step in done.steps) == 1


def test_a_graph_past_the_limit_runs_whole(monkeypatch):
    monkeypatch.setattr(walk, "MOST_NODES", 20)
    w = total = leaf(1)
    for _ in range(60):
        total = total + w
    done = av.backward(total)
    assert "too large to be shown to its end" in done.sentence and "hook" not in str(done)
    assert w.grad == 61 and "paths meet" not in str(done)


def test_names_stay_text(tmp_path):
    w = leaf(1, 2)
    done = av.backward((w * w).sum(), {"<b>&\\N{x}": w})
    assert "<b>&\\N{x} = [1, 2]" in drawn(done) and "<b>" not in done._repr_html_()
    assert "dir=back" in done.steps[0].to_graphviz().source
    done.save(tmp_path / "pass.png")
    assert (tmp_path / "pass.png").read_bytes().startswith(b"\x89PNG")


def test_a_notebook_gets_a_stepper_that_ends_on_the_finished_pass(shell, monkeypatch):
    made = []
    monkeypatch.setattr(widgets.StepControls, "show_over", lambda self, *_, **__: made.append(self))
    done = av.backward(leaf(1) * 2)
    with capture_output():
        done._ipython_display_()
    (controls,) = made
    pages = [controls.picture.value]
    while not controls.next.disabled:
        controls.next.click()
        pages.append(controls.picture.value)
    assert pages == [each._repr_html_() for each in (*done.steps, done)]


def test_a_recording_sees_it_as_the_learners_own_pass():
    model = nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters())

    def findings(backward):
        optimizer.zero_grad()
        with av.record() as run:
            for _ in range(3):
                loss = model(torch.ones(2)).sum()
                backward(loss)
                optimizer.step()
        return run.findings

    assert findings(av.backward) == findings(torch.Tensor.backward) != []
