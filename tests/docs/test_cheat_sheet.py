"""Hold the cheat sheet's rows and sentences, and the glossary's exceptions, to real torch."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

SHEET = (Path(__file__).parents[2] / "docs" / "cheat-sheet.md").read_text(encoding="utf-8")
TABLES = [
    [[cell.strip() for cell in line.strip("|").split("|")] for line in block.splitlines()]
    for block in re.findall(r"(?:^\|.*\n)+", SHEET, flags=re.MULTILINE)
]
RELATIONS, MODULES, CALLS, ERRORS = TABLES


def claims(table):
    """Each piece of code in the first column, with the answers in its row."""
    header, _, *rows = table
    return [
        pytest.param(code, dict(zip(header[1:], answers, strict=True)), id=code)
        for first, *answers in rows
        for code in re.findall(r"`([^`]+)`", first)
    ]


def in_words(facts):
    return {question: "yes" if fact else "no" for question, fact in facts.items()}


@pytest.mark.parametrize(("code", "claimed"), claims(RELATIONS))
def test_what_two_tensors_share(code, claimed):
    x = torch.zeros(2, 2, requires_grad=True)
    y = eval(code, {"torch": torch, "x": x})
    if y.requires_grad:
        y.sum().backward()
    with torch.no_grad():
        y.add_(1)
    assert claimed == in_words(
        {
            "Same object": y is x,
            "Shares memory": x.any(),
            "Connected": x.grad is not None,
            "Shares version counter": x._version > 0,
        }
    )


@pytest.mark.parametrize(("code", "claimed"), claims(MODULES))
def test_what_a_module_knows(code, claimed):
    module = nn.Module()
    exec(code, {"nn": nn, "self": module, "t": torch.ones(2)})
    assert claimed == in_words(
        {
            "In `parameters()`": list(module.parameters()),
            "In `state_dict()`": module.state_dict(),
            "Follows `.to()`": module.to(torch.float64).w[0].dtype == torch.float64,
        }
    )


@pytest.mark.parametrize(("code", "claimed"), claims(CALLS))
def test_what_a_backward_call_leaves(code, claimed):
    w = torch.tensor(2.0, requires_grad=True)
    loss = w**3
    (gradient,) = eval(code, {"loss": loss, "w": w, "grad": torch.autograd.grad}) or (w.grad,)
    facts = {"Fills `w.grad`": w.grad is not None, "The gradient has a graph": gradient.grad_fn}
    try:
        loss.backward()
    except RuntimeError:
        assert claimed == in_words(facts | {"Another pass works": False})
    else:
        assert claimed == in_words(facts | {"Another pass works": True})


@pytest.mark.parametrize(("message", "broken", "mended"), ERRORS[2:])
def test_each_error_appears_and_its_cure_works(message, broken, mended):
    def run(code):
        w = torch.ones(2, requires_grad=True)
        exec(code.strip("`"), {"torch": torch, "nn": nn, "w": w, "y": w.exp()})
        assert "backward" not in code or w.grad.all()

    with pytest.raises((RuntimeError, ValueError), match=re.escape(message)):
        run(broken)
    run(mended)


def two_numbers():
    """The slope of `x * w` for `x` is 2."""
    return torch.tensor(1.0, requires_grad=True), torch.tensor(2.0, requires_grad=True)


def test_only_reading_data_gives_a_wrong_gradient_where_detach_raises():
    x, w = two_numbers()
    through_data, through_detach = x * w.data, x * w.detach()
    with torch.no_grad():
        w -= 1
    through_data.backward()
    assert x.grad == 1
    with pytest.raises(RuntimeError, match="inplace"):
        through_detach.backward()


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
@pytest.mark.parametrize("hidden_by", ["fused", "checkpoint"])
def test_an_early_step_can_be_silent(optimizer, hidden_by):
    x, w = two_numbers()
    fused = hidden_by == "fused"
    loss = x * w if fused else checkpoint(lambda x: x * w, x, use_reentrant=False)
    w.grad = torch.tensor(1.0)
    optimizer([w], lr=1.0, fused=fused).step()
    loss.backward()
    assert x.grad.item() == pytest.approx(1)
    assert (w._version == 0) == fused


def test_to_keeps_parameters_and_replaces_buffers():
    norm = nn.BatchNorm1d(2)
    weight, mean = norm.weight, norm.running_mean
    norm.to(torch.float64)
    assert norm.weight is weight and norm.running_mean is not mean


@pytest.mark.parametrize(
    ("optimizer", "to_none", "stays"),
    [
        (torch.optim.Adam, True, True),
        (torch.optim.Adam, False, False),
        (torch.optim.LBFGS, True, False),
    ],
)
def test_what_keeps_a_frozen_parameter_still(optimizer, to_none, stays):
    x, w = two_numbers()
    opt = optimizer([x, w], lr=0.01)

    def closure():
        opt.zero_grad(set_to_none=to_none)
        loss = (x * w).square()
        loss.backward()
        return loss

    opt.step(closure)
    before = w.requires_grad_(False).item()
    opt.step(closure)
    assert (w.item() == before) == stays


def test_frozen_batch_norm_drifts_again_after_train():
    norm = nn.BatchNorm1d(1).requires_grad_(False).eval()
    model, batch = nn.Sequential(norm), torch.tensor([[1.0], [3.0]])
    model(batch)
    assert norm.running_mean == 0
    model.train()(batch)
    assert norm.running_mean != 0
