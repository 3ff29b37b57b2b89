"""The claims of lesson 12, run against torch."""

import math
import re
from pathlib import Path

import nbformat
import pytest
import torch
from course.gan import batch, d_loss, new_gan, same_weights
from course.kit.snippets import run
from course.lesson12.expressions import EXPRESSIONS, backward_explorer, steps_of
from torch import nn
from torch.autograd import grad

NOTEBOOK = Path(__file__).parents[2] / "notebooks/12_backward_step_by_step.ipynb"


def leaf(values):
    return torch.tensor(values, requires_grad=True)


@pytest.fixture
def lesson():
    """The functions that the notebook defines, so that the tests run what the learner reads."""
    names = {"torch": torch, "batch": batch, "d_loss": d_loss, "new_gan": new_gan}
    for cell in nbformat.read(NOTEBOOK, as_version=4).cells:
        if cell.source.startswith("def ") and ".check(" not in cell.source:
            run(cell.source, names)
    torch.manual_seed(0)
    return names


def test_the_summary_table_is_what_torch_does(summary_table):
    rows = summary_table("12")
    assert len(rows) == 5
    for row in rows:
        leaves = {"w": leaf(2.0), "x": leaf(3.0)}
        y = (leaves["w"] * leaves["x"]) ** 2
        result = eval(row["Call"].strip("`"), {"y": y, "grad": grad, **leaves})
        filled = [f"`{name}`" for name, each in leaves.items() if each.grad is not None]
        gradient = result[0] if result else leaves["w"].grad
        assert gradient == 36
        try:
            again = bool(grad(y, leaves["w"]))
        except RuntimeError:
            again = False
        assert list(row.values())[1:] == [
            " and ".join(filled) or "nobody",
            "a tuple" if isinstance(result, tuple) else f"`{result}`",
            "yes" if again else "no",
            "yes" if gradient.requires_grad else "no",
        ]


def test_the_numbers_on_the_two_paths():
    w = leaf(2.0)
    h = 3 * w
    assert grad(h**2 + w, [h, w]) == (12, 37)


@pytest.mark.parametrize("shape", [(), (3,), (2, 1), (1, 3)])
def test_a_broadcast_tensor_gets_the_sum_in_its_own_shape(shape):
    w, incoming = torch.ones(shape, requires_grad=True), torch.arange(6.0).view(2, 3)
    assert torch.equal(grad(w + torch.zeros(2, 3), w, incoming)[0], incoming.sum_to_size(shape))


@pytest.mark.parametrize("function", [lambda x: x / x.sum(), lambda x: x.softmax(0)])
def test_a_pass_gives_a_vector_times_the_jacobian_and_shares_cancel(function):
    x, v = leaf([1.0, 3.0]), torch.tensor([1.0, 10.0])
    J = torch.autograd.functional.jacobian(function, x)
    assert J.all()
    torch.testing.assert_close(grad(function(x), x, v)[0], v @ J)
    torch.testing.assert_close(grad((v * function(x)).sum(), x)[0], v @ J)
    torch.testing.assert_close(grad(function(x).sum(), x)[0], torch.zeros(2))


def test_the_start_counts_as_a_constant_and_needs_the_shape_of_the_output():
    x = leaf([1.0, 3.0])
    assert grad(2 * x, x, x)[0].tolist() == [2, 6]
    assert grad((2 * x[:1]).view(1, 1), x)[0].tolist() == [2, 0]
    with pytest.raises(RuntimeError, match="Mismatch in shape"):
        grad(2 * x, x, torch.tensor(1.0))


@pytest.mark.parametrize("ask", [grad, lambda loss, inputs: loss.backward(inputs=inputs)])
def test_asking_for_some_gradients_skips_nodes_and_fills_a_retained_grad(ask):
    w, x = leaf(2.0), leaf(0.0)
    h, skipped = 3 * w, x.exp()
    square = h**2
    h.retain_grad()
    ask(square + skipped, [w])
    assert (h.grad, x.grad) == (12, None)
    assert grad(skipped, x) == (1,)  # It did not run, so it was not freed.
    with pytest.raises(RuntimeError, match="second time"):
        square.backward()


def test_inputs_adds_to_a_used_grad_and_leaves_an_unused_one():
    w, unused = leaf(2.0), leaf(3.0)
    w.grad, unused.grad = torch.tensor(10.0), torch.tensor(10.0)
    (3 * w).backward(inputs=[w, unused])
    assert (w.grad, unused.grad) == (13, 10)


def test_loading_makes_no_link_even_from_tensors_with_a_graph():
    model, twin = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    for state in (model.state_dict(), {"weight": model.weight}, {"weight": 2 * model.weight}):
        twin.load_state_dict(state)
        assert grad(twin(torch.ones(1)), model.weight, allow_unused=True) == (None,)


def test_an_index_after_the_loss_is_not_in_its_graph():
    x = leaf([1.0, 3.0])
    with pytest.raises(RuntimeError, match="not have been used in the graph"):
        grad((x**2).sum(), x[0])


def test_the_graph_of_the_slope_has_three_nodes_and_gives_the_second_derivative():
    x = leaf(5.0)
    (slope,) = grad(x**3, x, create_graph=True)
    last = slope.grad_fn
    (middle,) = (node for node, _ in last.next_functions if node)
    first = middle.next_functions[0][0]
    assert (first._saved_exponent, middle._saved_other, last._saved_self) == (2, 3, 1)
    assert first.next_functions[0][0].variable is x
    assert (slope, *grad(slope, x)) == (75, 30)


def test_a_sum_of_scores_mixes_no_slopes_unless_batch_norm_trains():
    torch.manual_seed(0)
    D, points = new_gan()[1], batch()[0].requires_grad_()
    with_norm = nn.Sequential(nn.BatchNorm1d(2), D)

    def is_unmixed(model):
        together, alone = (
            grad(scores.sum(), points)[0][0] for scores in (model(points), model(points)[0])
        )
        return torch.allclose(together, alone, atol=1e-6)

    assert is_unmixed(D)
    assert not is_unmixed(with_norm.train())
    assert is_unmixed(with_norm.eval())


def test_without_create_graph_the_penalty_gives_nobody_a_gradient(lesson):
    G, D, _, _ = new_gan()
    real, fake, points = lesson["draw_points"](G)
    penalty = lesson["gradient_penalty"](D, points, create_graph=False)
    with pytest.raises(RuntimeError, match="does not require grad"):
        penalty.backward()
    assert all(each.grad is None for each in D.parameters())

    plain = grad(d_loss(D(real), D(fake)), list(D.parameters()))
    (d_loss(D(real), D(fake)) + 10 * penalty).backward()
    assert all(map(torch.equal, plain, (each.grad for each in D.parameters())))
    assert all(each.grad is None for each in (points, *G.parameters()))


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_with_create_graph_the_penalty_reaches_weights_but_not_the_last_bias(lesson, activation):
    G, D, _, _ = new_gan()
    D.relu1 = D.relu2 = D.relu3 = activation()
    points = lesson["draw_points"](G)[2]
    lesson["gradient_penalty"](D, points, create_graph=True).backward()
    hidden = (D.fc1, D.fc2, D.fc3)
    assert all(layer.weight.grad.any() for layer in (*hidden, D.head))
    assert [bool(layer.bias.grad.any()) for layer in hidden] == [activation is nn.Tanh] * 3
    assert bool(points.grad.any()) == (activation is nn.Tanh)
    assert all(each.grad is None for each in (D.head.bias, *G.parameters()))


def test_only_a_recorded_penalty_changes_the_training_and_it_falls_almost_to_zero(lesson, capsys):
    plain, forgotten, recorded = (
        lesson["train"](*settings) for settings in [(0, False), (10, False), (10, True)]
    )
    assert same_weights(plain, forgotten)
    assert not same_weights(plain, recorded)
    first, second, third = map(float, re.findall(r"penalty ≈([\d.]+)", capsys.readouterr().out))
    assert first == second > 10
    assert third < 0.1


def gradients(expression, w, x):
    leaves = {"w": leaf(float(w)), "x": leaf(float(x))}
    assert expression in EXPRESSIONS
    loss = eval(expression, {"torch": torch, **leaves})
    return [each.item() for each in grad(loss, list(leaves.values()))]


def test_the_questions_above_the_widget_have_answers():
    assert gradients("w * x + w", 2, -1) == [0, 2]
    assert gradients("(w * x).relu()", 2, -1) == [0, 0]
    assert gradients("torch.maximum(w, x)", 2, 2) == [0.5, 0.5]
    assert all(map(math.isnan, gradients("((w - x) ** 2).sqrt()", 2, 2)))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_asking_the_widget_for_one_leaf_takes_fewer_steps(expression):
    assert len(steps_of(expression, 2, 3, ["x"])) < len(steps_of(expression, 2, 3))


def test_the_widget_stays_within_the_steps_and_starts_again_for_a_new_expression():
    live = backward_explorer()
    expression, inputs, w, _, back, forward, step = live.controls
    steps = steps_of(expression.value, 2, 3)
    back.click()
    for picture in [*steps, steps[-1]]:
        assert str(live.picture) == str(picture)
        forward.click()
    w.value = 1
    assert step.value == len(steps)
    inputs.value = ("x",)
    assert str(live.picture) == str(steps_of(expression.value, 1, 3, ["x"])[-1])
    expression.index = 1
    assert (step.value, live.error) == (1, None)
