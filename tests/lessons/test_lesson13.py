"""The claims of lesson 13, run against torch with the notebook's own classes."""

import ast
import weakref
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import nbformat
import pytest
import torch
from course import lesson13 as lesson
from course.kit.snippets import fresh_names, run
from torch import nn
from torch.autograd import gradcheck

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "13_custom_backward_and_hooks.ipynb"
CELLS = nbformat.read(NOTEBOOK, as_version=4).cells
DEFINITIONS = {
    node.name: ast.unparse(node)
    for cell in CELLS
    if cell.cell_type == "code"
    for node in ast.parse(cell.source).body
    if isinstance(node, ast.ClassDef | ast.FunctionDef)
}


@pytest.fixture
def taught():
    names = fresh_names()
    run("\n".join(DEFINITIONS.values()), names)
    return SimpleNamespace(**names)


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("quiz", [lesson.attribute_quiz, lesson.reversal_quiz])
def test_a_quiz_runs_the_class_that_the_notebook_shows(quiz):
    assert ast.unparse(ast.parse(dedent(quiz.setup))) in DEFINITIONS.values()


def test_a_sum_hides_an_ignored_gradient_and_training_then_raises_the_loss(taught):
    x = leaf([1.0, 3.0])
    taught.CarelessSquare.apply(x).sum().backward()
    assert x.grad.tolist() == [2, 6]

    x = leaf(3.0)
    before = -5 * taught.CarelessSquare.apply(x)
    before.backward()
    torch.optim.SGD([x], lr=0.1).step()
    assert -5 * x**2 > before


def test_forward_is_not_recorded_and_apply_adds_one_node():
    class Long(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.recording = torch.is_grad_enabled()
            return x.exp().sin() + 1

    x = leaf(1.0)
    y = Long.apply(x)
    ((before, _),) = y.grad_fn.next_functions
    assert not y.grad_fn.recording and before.variable is x


@pytest.mark.parametrize(("name", "freed"), [("Square", True), ("UncheckedSquare", False)])
def test_backward_frees_a_saved_tensor_but_not_an_attribute(taught, name, freed):
    h = leaf(3.0) + 1
    y, alive = getattr(taught, name).apply(h), weakref.ref(h)
    del h
    assert alive() is not None
    y.backward()
    assert (alive() is None) == freed


def test_the_line_that_the_prose_gives_repairs_scale():
    line = "return grad * ctx.factor, None"
    assert any(f"`{line}`" in cell.source for cell in CELLS)
    names, x = fresh_names(), leaf(3.0)
    run(DEFINITIONS["Scale"].replace("return grad * ctx.factor", line), names)
    assert gradcheck(names["Scale"].apply, (x, 2))


def test_gradcheck_measures_with_a_step_of_a_millionth():
    seen = []
    gradcheck(lambda x: seen.append(x.item()) or x * 1, (leaf(0.0),))
    assert set(seen) == {0, 1e-6, -1e-6}


def test_gradchecks_table_has_a_row_for_each_input_element():
    x = leaf([1.0, 2.0, 3.0])
    with pytest.raises(RuntimeError, match=r"analytical:tensor\(\[\[1\.\],\s+\[1\.\],\s+\[0\.\]\]"):
        gradcheck(lambda x: x[0] + x[1] + x[2].detach(), (x,))


def test_gradcheck_refuses_both_tricks_and_relu_at_its_corner(taught):
    for function, at in [
        (taught.RoundThrough.apply, 1.25),
        (taught.Reverse.apply, 1.25),
        (torch.relu, 0.0),
    ]:
        assert not gradcheck(function, (leaf(at),), raise_exception=False)
    assert gradcheck(torch.relu, (leaf([-1.0, 1.0]),))


def test_with_reversal_one_step_moves_the_two_weights_against_each_other(taught):
    w, v = leaf(2.0), leaf(5.0)
    (v * taught.Reverse.apply(3 * w)).backward()
    torch.optim.SGD([w, v], lr=0.01).step()
    assert v * 3 * 2 < 30 < 5 * 3 * w


@pytest.mark.parametrize("forward", [lambda ctx, x: x.round().long(), lambda ctx, x: x > 0])
def test_no_gradient_reaches_an_output_that_is_not_a_float(taught, forward):
    whole = type("Whole", (taught.RoundThrough,), {"forward": staticmethod(forward)})
    assert not whole.apply(leaf(1.25)).requires_grad


def test_a_hook_on_a_result_does_not_carry_over_to_the_next_forward_pass():
    w = leaf(1.0)
    for _ in range(3):
        h = 8 * w
        h.register_hook(lambda grad: grad / 2)
        assert torch.autograd.grad(2 * h, w)[0] == 8


def test_a_handle_in_a_with_block_is_removed():
    w = leaf(1.0)
    with w.register_hook(lambda grad: grad / 2):
        assert torch.autograd.grad(8 * w, w)[0] == 4
    assert torch.autograd.grad(8 * w, w)[0] == 8


def test_a_direct_call_of_forward_skips_a_forward_hook(taught):
    layer, seen = taught.small_model()[0], []
    layer.register_forward_hook(lambda module, inputs, output: seen.append(output.tolist()))
    layer.forward(torch.ones(1, 1))
    layer(torch.ones(1, 1))
    assert seen == [[[-1, 2]]]


def test_without_its_return_the_forward_hook_cuts_nothing(taught):
    names = fresh_names() | {"kept": []}
    run(DEFINITIONS["keep"].replace("return output", ""), names)
    model = taught.small_model()
    model[1].register_forward_hook(names["keep"])
    model(torch.ones(1, 1)).backward()
    assert model[0].weight.grad.tolist() == [[0], [3]] and len(names["kept"]) == 1


@pytest.mark.parametrize("index", [0, 1])
def test_a_backward_hook_at_an_inplace_relu_raises_until_the_flag_is_off(taught, index):
    model, seen, x = taught.small_model(inplace=True), [], leaf([[1.0]], torch.float32)
    model[index].register_full_backward_hook(lambda *arguments: seen.append(arguments))
    with pytest.raises(RuntimeError, match="custom Function"):
        model(x)
    model[1].inplace = False
    model(x).backward()
    assert len(seen) == 1


def test_a_backward_hook_refuses_a_residual_written_in_place():
    layer, x = nn.Linear(1, 1), leaf([1.0], torch.float32)
    layer.register_full_backward_hook(lambda *arguments: None)
    (layer(x) + x).backward()
    out = layer(x)
    with pytest.raises(RuntimeError, match="custom Function"):
        out += x


def test_the_tensor_hook_that_is_lost_is_on_a_view():
    for shape, is_view in [((1, 1), False), ((1, 1, 1), True)]:
        h, seen = nn.Linear(1, 1)(torch.ones(shape)), []
        h.register_hook(seen.append)
        h.relu_().backward()
        assert (h._is_view(), len(seen)) == (is_view, 0 if is_view else 1)


def test_the_summary_of_what_gets_and_replaces_what_is_what_torch_does(summary_table):
    """In `loss = 5 * y` with `y = 2 * x` and `x = 3`, each number tells what it is."""
    got, hundred = [], torch.tensor([100.0])

    def hook(*arguments):
        got[:] = [each[0] if isinstance(each, tuple) else each for each in arguments]
        return hundred

    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, grad: hook(grad))

    def on_tensor(module, x):
        y = module(x)
        y.register_hook(hook)
        return y

    def on_forward(module, x):
        module.register_forward_hook(hook)
        return module(x)

    def on_backward(module, x):
        module.register_full_backward_hook(lambda *arguments: (hook(*arguments),))
        return module(x)

    gets = {
        "The gradient of the output": [5],
        "The gradient of `t`": [5],
        "The module, its inputs, its output": ["module", 3, 6],
        "The module, the gradients of its inputs and of its outputs": ["module", 10, 5],
    }
    y_and_gradient = {
        "The gradient of the input": (6, 100),
        "The gradient of `t`": (6, 200),
        "The output": (100, None),
        "The gradients of the inputs (a tuple)": (6, 100),
    }
    ways = [lambda module, x: Double.apply(x), on_tensor, on_forward, on_backward]
    for row, way in zip(summary_table("13"), ways, strict=True):
        module, x = nn.Linear(1, 1, bias=False), leaf([3.0], torch.float32)
        nn.init.constant_(module.weight, 2)
        y = way(module, x)
        if y.requires_grad:
            (5 * y).backward()
        assert ["module" if each is module else each for each in got] == gets[row["It gets"]]
        assert (y, x.grad) == y_and_gradient[row["What it returns becomes"]]


def test_a_backward_that_returns_none_sends_no_gradient():
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: None)

    x = leaf(1.0)
    Stop.apply(x).backward()
    assert x.grad is None


def test_the_summary_of_the_tricks_is_what_torch_does(taught):
    (table,) = (cell.source for cell in CELLS if "| `y =` |" in cell.source)
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| ")]
    assert len(rows) > 1
    for code, value, gradient in rows[1:]:
        x = leaf(1.25)
        y = run(code.strip("`"), vars(taught) | {"x": x})
        (5 * y + leaf(0.0)).backward()
        assert y == {"unchanged": 1.25, "rounded": 1}[value]
        assert gradient == ("nothing" if x.grad is None else f"{x.grad.item():g}")


@pytest.mark.parametrize(
    ("label", "x", "factor", "verdict", "check"),
    [
        ("square, ignores grad", 1, 1, "They agree", "fails"),
        ("square, ignores grad", 1, -1, "slope is -2, and `backward` claims 2", "fails"),
        ("square, ignores grad", 1, 0, "They differ", "fails"),
        ("square, forgets the 2", 0, 2, "They agree", "passes"),
        ("square, forgets the 2", 0.25, 2, "They differ", "fails"),
        ("square, right", -2, -2, "They agree", "passes"),
        ("sine, wrong sign", 1.5, 1, "They differ", "fails"),
        ("ReLU", 0, 2, "0 on the left and 2 on the right", "fails"),
        ("ReLU", 0.25, 2, "They agree", "passes"),
        ("round, straight through", 0.5, 1, "jumps", "fails"),
        ("round, straight through", 1, 1, "slope is 0, and `backward` claims 1", "fails"),
        ("gradient reversal", 1, 2, "slope is 2, and `backward` claims -2", "fails"),
    ],
)
def test_the_widget_judges_a_claimed_slope(label, x, factor, verdict, check):
    live = lesson.slope_explorer()
    menu, at, times = live.controls
    menu.label, at.value, times.value = label, x, factor
    assert verdict in str(live.picture) and f"{check} at this" in str(live.picture)


def test_gradcheck_passes_only_zeros_and_ones_so_a_factor_finds_more():
    seen = set()

    class Absolute(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())

        @staticmethod
        def backward(_, grad):
            seen.update(grad.tolist())
            return grad.abs()

    x = leaf([1.0, 3.0])
    assert gradcheck(Absolute.apply, (x,)) and seen == {0, 1}
    assert not gradcheck(lambda x: -5 * Absolute.apply(x), (x,), raise_exception=False)
