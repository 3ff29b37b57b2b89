"""The exercises of lesson 13."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.autograd import Function

import autograd_viz as av
from autograd_viz.parts import say

from .. import Exercise, Wrong, expect, expect_tensor

Operation = Callable[..., torch.Tensor]


def _apply_of(answer: object) -> Operation:
    if not (isinstance(answer, type) and issubclass(answer, Function)):
        raise Wrong(say("The answer should be a subclass of `torch.autograd.Function`."))
    return answer.apply


def _leaves(inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    return [each.clone().requires_grad_() for each in inputs.values()]


def _expect_same_operation(apply: Operation, true: Operation, **inputs: torch.Tensor) -> None:
    """Hold the output and the gradients against torch's own, and tell which mistake it is."""
    leaves = _leaves(inputs)
    target = true(*leaves)
    expect_tensor(apply(*leaves), target, say("The output"))
    ones = torch.ones_like(target)
    uneven = torch.tensor([-3.0, 0.5, 2.0], dtype=target.dtype).expand_as(target)
    only_ones = say("Your `backward` is right when `grad` is 1, but not for other values.")
    for incoming, preface in ((ones, ""), (uneven, only_ones)):
        rights = torch.autograd.grad(target, leaves, incoming, retain_graph=True)
        yours = torch.autograd.grad(apply(*leaves), leaves, incoming.clone(), allow_unused=True)
        for name, got, right in zip(inputs, yours, rights, strict=True):
            expect_tensor(got, right, say("The gradient of `{name}`", name=name), preface=preface)
    _expect_kept_values_intact(apply, true, inputs)
    _expect_no_silent_write(apply, true, inputs)


def _expect_kept_values_intact(
    apply: Operation, true: Operation, inputs: dict[str, torch.Tensor]
) -> None:
    leaves = _leaves(inputs)
    rights = torch.autograd.grad(true(*leaves).sum(), leaves)
    out = apply(*leaves)
    apply(*(each + 1 for each in leaves))
    for preface in (
        say("The check called `apply` twice. Each call must keep its values in its own `ctx`."),
        say("The check ran a second pass, with `retain_graph=True`. Do not change what you saved."),
    ):
        yours = torch.autograd.grad(out, leaves, torch.ones_like(out), retain_graph=True)
        for name, got, right in zip(inputs, yours, rights, strict=True):
            expect_tensor(got, right, say("The gradient of `{name}`", name=name), preface=preface)


def _expect_no_silent_write(
    apply: Operation, true: Operation, inputs: dict[str, torch.Tensor]
) -> None:
    """After a write between the passes, an error is as good as the right gradient."""
    for index in range(len(inputs) + 1):
        leaves = _leaves(inputs)
        rights = torch.autograd.grad(true(*leaves).sum(), leaves)
        out = apply(*leaves)
        [*leaves, out][index].detach().add_(1)
        try:
            yours = torch.autograd.grad(out, leaves, torch.ones_like(out))
        except RuntimeError:
            continue
        expect(
            all(torch.allclose(*pair, atol=1e-5) for pair in zip(yours, rights, strict=True)),
            say(
                "The check changed a tensor in place before the backward pass. That gave a wrong "
                "gradient and no error. Keep tensors with `ctx.save_for_backward`."
            ),
        )


def _verify_divide(divide: object) -> None:
    apply = _apply_of(divide)
    a, b = torch.tensor([6.0, -1.0, 0.0]), torch.tensor([2.0, 4.0, -0.5])
    _expect_same_operation(apply, torch.div, a=a, b=b)
    a, b = torch.randn(2, 3, dtype=torch.float64), torch.rand(2, 3, dtype=torch.float64) + 1
    _expect_same_operation(apply, torch.div, a=a, b=b)


divide = Exercise(
    _verify_divide,
    hint="Save both inputs. `backward` returns two tensors, and `grad` is a factor of each.",
    starter="""
    class Divide(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            return ...

        @staticmethod
        def backward(ctx, grad):
            return ...
    """,
    solution="""
    class Divide(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a / b

        @staticmethod
        def backward(ctx, grad):
            a, b = ctx.saved_tensors
            return grad / b, -grad * a / b**2
    """,
)


def _verify_swish(swish: object) -> None:
    for x in (torch.tensor([-1.0, 0.0, 2.0]), torch.randn(2, 3, dtype=torch.float64)):
        _expect_same_operation(_apply_of(swish), nn.functional.silu, x=x)


swish = Exercise(
    _verify_swish,
    hint="The derivative is a sum of two terms. Which of them does `grad` multiply?",
    starter="""
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x.sigmoid()

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            s = x.sigmoid()
            return grad * s + x * s * (1 - s)
    """,
    solution="""
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x.sigmoid()

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            s = x.sigmoid()
            return grad * (s + x * s * (1 - s))  # grad multiplies the whole derivative
    """,
)


def _verify_limit_gradient(limit_gradient: Callable[..., Any]) -> None:
    incoming = torch.tensor([5.0, -3.0, 0.25])
    for limit in (1.0, 2.5):
        w, other = (torch.tensor([1.0, 2.0, 3.0], requires_grad=True) for _ in range(2))
        handle = limit_gradient(w, limit)
        limited = incoming.clamp(-limit, limit)
        # An addition sends one tensor to both of its inputs, so a write to it reaches `other`.
        ((w + other) * incoming).sum().backward()
        expect(
            w.grad is None or not torch.equal(w.grad, incoming),
            say("`w.grad` was not limited. Does a hook on `w` return the new gradient?"),
        )
        expect_tensor(w.grad, limited, "`w.grad`")
        ((other + w) * incoming).sum().backward()
        expect_tensor(
            other.grad,
            2 * incoming,
            say("Its gradient"),
            preface=say(
                "Another tensor shared `grad` with `w`. Return a new tensor, and do not write "
                "into `grad`."
            ),
        )
        expect_tensor(
            w.grad,
            2 * limited,
            "`w.grad`",
            preface=say("The check ran two passes. Each should add one limited gradient."),
        )
        expect(
            callable(getattr(handle, "remove", None)),
            say("Return the handle, so that the caller can remove the hook."),
        )
        handle.remove()
        w.grad = None
        (w * incoming).sum().backward()
        expect_tensor(w.grad, incoming, "`w.grad`", preface=say("The check removed the hook."))


limit_gradient = Exercise(
    _verify_limit_gradient,
    hint="`grad.clamp(low, high)` makes a new tensor. `register_hook` returns the handle.",
    solution="""
    def limit_gradient(w, limit):
        return w.register_hook(lambda grad: grad.clamp(-limit, limit))
    """,
)


def _verify_output_of(output_of: Callable[..., Any]) -> None:
    for inplace, index, shape in ((False, 0, (2, 2)), (True, 2, (3, 2)), (True, 0, (2, 3, 2))):
        model = nn.Sequential(
            nn.Linear(2, 3), nn.ReLU(inplace), nn.Linear(3, 3), nn.ReLU(inplace), nn.Linear(3, 1)
        )
        layer, x = model[index], torch.randn(shape)
        target, weight = model[: index + 1](x), layer.get_parameter("weight")
        callers = layer.register_forward_hook(lambda *_: None)
        out = output_of(model, layer, x)
        overwritten = (
            isinstance(out, torch.Tensor)
            and not torch.equal(out, target)
            and torch.equal(out, target.relu())
        )
        expect(
            not overwritten,
            say("The negative values have become 0. The next layer wrote into what you kept."),
        )
        expect_tensor(out, target)
        expect(
            av.relation(weight, out).connected is not False,
            say("No gradient can reach the layer from the result."),
        )
        incoming = torch.randn_like(target)
        yours, right = (torch.autograd.grad(each, weight, incoming) for each in (out, target))
        expect_tensor(yours[0], right[0], say("The gradient of `{name}`", name="layer.weight"))
        hooks = [number for module in model.modules() for number in module._forward_hooks]
        expect(
            callers.id in hooks,
            say("The layer had a hook of the caller's, and now it is gone. Remove only your own."),
        )
        expect(
            len(hooks) == 1,
            say("Your hook is still on the model. It would run in every later forward pass."),
        )


output_of = Exercise(
    _verify_output_of,
    hint="Which call copies a tensor and keeps its graph? And what did you do with the handle?",
    starter="""
    def output_of(model, layer, x):
        kept = []
        layer.register_forward_hook(lambda module, inputs, output: kept.append(output.detach()))
        model(x)
        return kept[0]
    """,
    solution="""
    def output_of(model, layer, x):
        kept = []
        with layer.register_forward_hook(lambda module, inputs, out: kept.append(out.clone())):
            model(x)
        return kept[0]
    """,
)
