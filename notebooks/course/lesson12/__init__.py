"""Backward, step by step."""

from typing import Any

import torch

from .. import Option, Quiz
from .exercises import first_slope as first_slope
from .exercises import jacobian as jacobian
from .exercises import slope_penalty as slope_penalty
from .exercises import weight_gradient as weight_gradient
from .expressions import backward_explorer as backward_explorer

paths_quiz = Quiz(
    "`w` is used twice. What is `w.grad`?",
    """
    w = torch.tensor(2.0, requires_grad=True)
    h = 3 * w
    loss = h**2 + w
    loss.backward()
    w.grad
    """,
    [
        Option(1, "That is the path through `+ w` alone. The path through `h` counts too."),
        Option(36, "That is the path through `h` alone. The path through `+ w` counts too."),
        Option(37, "The path through `h` brings 12 × 3 = 36, and `+ w` brings 1. They add up."),
    ],
)

broadcast_quiz = Quiz(
    "One number `w` multiplies three numbers. What is `w.grad`?",
    """
    w = torch.tensor(5.0, requires_grad=True)
    x = torch.tensor([1.0, 2.0, 3.0])
    loss = (w * x).sum()
    loss.backward()
    w.grad
    """,
    [
        Option([1, 2, 3], "A gradient has the shape of its tensor, and `w` is one number."),
        Option(6, "`w` was used three times. The three gradients add up: 1 + 2 + 3."),
        Option(2, "That is the mean of 1, 2 and 3. Backward takes no mean unless your loss does."),
    ],
)

vector_quiz = Quiz(
    "We give `backward` a tensor to start with. What is `x.grad`?",
    """
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    y = x**2
    y.backward(gradient=torch.tensor([1.0, 10.0]))
    x.grad
    """,
    [
        Option([2, 60], "The node gets `[1, 10]`, and multiplies it by its derivative, `[2, 6]`."),
        Option([2, 6], "That is the derivative `2 * x`. The node multiplies it by what it gets."),
        Option([1, 10], "That is where the pass starts. It still has to go through `x**2`."),
        Option([2, 20], "`gradient=` is not a new value for `x`. The derivative uses `[1, 3]`."),
    ],
)

returned_quiz = Quiz(
    "We ask for the gradient of `w` in a new way. Which `.grad` is filled afterwards?",
    """
    w = torch.tensor(2.0, requires_grad=True)
    x = torch.tensor(3.0, requires_grad=True)
    result = torch.autograd.grad(w * x, [w])
    """,
    [
        Option([3, None], "`backward(inputs=[w])` would do that.", "Only `w.grad`"),
        Option([3, 2], "A plain `backward()` would do that.", "Both"),
        Option([None, None], "The gradient is in `result`. No leaf keeps it.", "Neither"),
    ],
    answer="w.grad, x.grad",
)

twin_quiz = Quiz(
    "`twin` loads the weights of `model`, and only `twin` runs. Whose weight gets a gradient?",
    """
    model, twin = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    twin.load_state_dict(model.state_dict())
    loss = twin(torch.ones(1))
    loss.backward()
    """,
    [
        Option([True, True], "The copying was not recorded, so no path leads to `model`.", "Both"),
        Option(
            [False, True],
            "The values are equal, but `twin.weight` is a leaf of its own. The graph starts there.",
            "Only that of `twin`",
        ),
        Option(
            [True, False],
            "Loading copies the values. `twin` still computes with its own weight.",
            "Only that of `model`",
        ),
    ],
    answer="[each.weight.grad is not None for each in (model, twin)]",
)

retain_quiz = Quiz(
    "We keep the graph. Does `slope` have a `grad_fn`, so that we can take its gradient too?",
    """
    x = torch.tensor(5.0, requires_grad=True)
    y = x**3
    (slope,) = torch.autograd.grad(y, [x], retain_graph=True)
    """,
    [
        Option(True, "`retain_graph` keeps the graph of `y`. It records nothing new.", "Yes"),
        Option(False, "The backward pass was not recorded, so `slope` is a constant.", "No"),
    ],
    answer="slope.grad_fn is not None",
)


def _what_trains_d(names: dict[str, Any]) -> str:
    got = names["D"].head.weight.grad
    if got is None:
        return "nothing"
    plain_loss = names["d_loss"](names["D"](names["real"]), names["D"](names["fake"]))
    (plain,) = torch.autograd.grad(plain_loss, names["D"].head.weight)
    return "loss_d" if torch.equal(got, plain) else "both"


penalty_quiz = Quiz(
    "Someone left out `create_graph=True`. What does D get?",
    """
    loss_d = d_loss(D(real), D(fake))
    (slopes,) = torch.autograd.grad(D(points).sum(), [points])
    penalty = ((slopes.norm(dim=1) - 1) ** 2).mean()
    (loss_d + 10 * penalty).backward()
    """,
    [
        Option(
            "both",
            "`slopes` has no graph, so no path leads from `penalty` to D.",
            "The gradients of `loss_d` and of the penalty",
        ),
        Option(
            "loss_d",
            "`penalty` is a constant. It makes the loss larger, and changes no gradient.",
            "Only the gradient of `loss_d`",
        ),
        Option("nothing", "`loss_d` has a graph of its own, which leads to D.", "No gradient"),
        Option(RuntimeError, "`penalty.backward()` alone would raise. But the sum has a graph."),
    ],
    answer=_what_trains_d,
    setup="""
    from course.gan import batch, d_loss, new_gan

    G, D, _, _ = new_gan()
    real, z = batch()
    fake = G(z).detach()
    points = ((real + fake) / 2).requires_grad_()
    """,
)
