"""The exercises of lesson 12."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from autograd_viz.parts import say

from .. import Exercise, expect, expect_tensor


def _equals(got: object, mistake: Tensor) -> bool:
    """Is the answer what a well-known mistake gives?"""
    return (
        isinstance(got, Tensor)
        and got.shape == mistake.shape
        and torch.allclose(got.double(), mistake.double(), rtol=1e-4)
    )


def _verify_weight_gradient(weight_gradient: Callable[..., Any]) -> None:
    for shape in ((2, 3), (4, 4), (1, 2), (3, 1)):
        x, incoming = torch.randint(1, 6, (2, *shape)).float()
        w = torch.randint(2, 5, shape[1:]).float().requires_grad_()
        (target,) = torch.autograd.grad(w * x, w, incoming)
        got = weight_gradient(w, x, incoming)
        mistakes = [
            (incoming * x, say("The gradient must have the shape of `w`. Each row used `w` once.")),
            (target / len(x), say("You took the mean of the rows. Their gradients add up.")),
            (x.sum(0), say("You left out `incoming`. A node multiplies by what it gets.")),
            (incoming.sum(0), say("You left out the derivative of `w * x` for `w`.")),
        ]
        preface = next((why for mistake, why in mistakes if _equals(got, mistake)), "")
        expect_tensor(got, target, preface=preface)


weight_gradient = Exercise(
    _verify_weight_gradient,
    hint="Multiply `incoming` by the derivative of `w * x`. `t.sum(dim=0)` adds the rows of `t`.",
    solution="""
    def weight_gradient(w, x, incoming):
        return (incoming * x).sum(dim=0)
    """,
)


def _verify_jacobian(jacobian: Callable[..., Any]) -> None:
    functions: list[tuple[Callable[[Tensor], Tensor], list[float]]] = [
        (lambda x: x[:2] * x[1:], [1.0, 2.0, 3.0]),
        (lambda x: x / x.sum(), [1.0, 3.0]),
        (lambda x: x * x * torch.arange(1.0, 5.0), [2.0]),
    ]
    for function, values in functions:
        x = torch.tensor(values, requires_grad=True)
        x.grad = torch.full_like(x, 100.0)
        target = torch.func.jacrev(function)(x.detach())
        got = jacobian(function(x), x)
        mistakes = [
            (target.T, say("Rows and columns are swapped. Row `i` belongs to `y[i]`.")),
            (target.sum(0), say("That is the sum of the rows. Each row needs its own pass.")),
            (target.cumsum(0) + 100, say("`backward()` adds each row to what `.grad` holds.")),
        ]
        preface = next((why for mistake, why in mistakes if _equals(got, mistake)), "")
        expect_tensor(got, target, preface=preface)


jacobian = Exercise(
    _verify_jacobian,
    hint="Call `torch.autograd.grad` once for each `y[i]`. All of these passes need the same saved "
    "tensors. `torch.stack(rows)` makes one tensor from a list of rows.",
    solution="""
    def jacobian(y, x):
        rows = []
        for i in range(len(y)):
            (row,) = torch.autograd.grad(y[i], [x], retain_graph=True)
            rows.append(row)
        return torch.stack(rows)
    """,
)


def _discriminator(features: int) -> nn.Module:
    """With `Tanh` the slope differs at each point. Its old gradients show a stray `backward()`."""
    D = nn.Sequential(nn.Linear(features, 4), nn.Tanh(), nn.Linear(4, 1))
    for parameter in D.parameters():
        parameter.grad = torch.randn_like(parameter)
    return D


def _slopes(D: nn.Module, points: Tensor) -> Tensor:
    points = points.detach().requires_grad_()
    return torch.autograd.grad(D(points).sum(), points, create_graph=True)[0]


def _verify_first_slope(first_slope: Callable[..., Any]) -> None:
    for count, features in ((3, 2), (2, 4)):
        D, points = _discriminator(features), torch.randn(count, features, requires_grad=True)
        target = _slopes(D, points)[0]
        got = first_slope(D, points)
        expect(
            got is not None,
            say("The result is `None`. Did the score come from the tensor that you ask about?"),
        )
        expect(
            not _equals(got, torch.zeros(features)),
            say("The result is all zeros, but the score does change when the point moves."),
        )
        expect_tensor(got, target, any_shape=True)


first_slope = Exercise(
    _verify_first_slope,
    hint="`points[0]` makes a new tensor, which D never saw. Ask about the tensor that D did see.",
    starter="""
    def first_slope(D, points):
        score = D(points)[0]
        (slope,) = torch.autograd.grad(score, [points[0]], allow_unused=True)
        return slope
    """,
    solution="""
    def first_slope(D, points):
        score = D(points)[0]
        (slopes,) = torch.autograd.grad(score, [points])
        return slopes[0]
    """,
)


def _penalty(slopes: Tensor) -> Tensor:
    return ((slopes.norm(dim=1) - 1) ** 2).mean()


def _verify_slope_penalty(slope_penalty: Callable[..., Any]) -> None:
    for count, features in ((4, 2), (3, 3)):
        D, points = _discriminator(features), torch.randn(count, features, requires_grad=True)
        parameters, slopes = dict(D.named_parameters("D")), _slopes(D, points)
        target = _penalty(slopes)
        got = slope_penalty(D, points)
        expect(
            isinstance(got, Tensor) and got.requires_grad,
            say("The penalty must be a tensor with a graph. A constant cannot train D."),
        )
        too_small = say(
            "Each slope is {count} times too small, and there are {count} points.", count=count
        )
        preface = too_small if _equals(got, _penalty(slopes / count)) else ""
        expect_tensor(got, target, say("The penalty"), preface=preface, any_shape=True)
        yours, right = (
            torch.autograd.grad(each, list(parameters.values()), materialize_grads=True)
            for each in (got, target)
        )
        expect(
            any(each.any() for each in yours),
            say(
                "The value is right, but the penalty adds nothing to the gradient of D. "
                "Was the backward pass that gave the slopes recorded?"
            ),
        )
        for name, mine, true in zip(parameters, yours, right, strict=True):
            expect_tensor(mine, true, say("The gradient of `{name}`", name=name))


slope_penalty = Exercise(
    _verify_slope_penalty,
    hint="Which argument records the backward pass? And what does `mean()` send to each score?",
    starter="""
    def slope_penalty(D, points):
        (slopes,) = torch.autograd.grad(D(points).mean(), [points], retain_graph=True)
        return ((slopes.norm(dim=1) - 1) ** 2).mean()
    """,
    solution="""
    def slope_penalty(D, points):
        (slopes,) = torch.autograd.grad(D(points).sum(), [points], create_graph=True)
        return ((slopes.norm(dim=1) - 1) ** 2).mean()
    """,
)
