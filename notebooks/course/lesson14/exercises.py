"""The exercises of lesson 14."""

import copy
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD, Adam, Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler

from autograd_viz.parts import say

from .. import Exercise, Wrong, expect, expect_tensor
from ..kit.belongings import TRAINING_STEP


def _weights(model: nn.Module) -> torch.Tensor:
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def _gradient(loss: torch.Tensor, model: nn.Module) -> torch.Tensor:
    return nn.utils.parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))


def _close(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.allclose(one, other, rtol=1e-3, atol=1e-5)


def _clipped(gradient: torch.Tensor) -> torch.Tensor:
    return gradient / gradient.norm().clamp(min=1)


def _verify_clipped_step(clipped_step: Callable[..., Any]) -> None:
    model = nn.Linear(2, 1)
    opt = SGD(model.parameters(), lr=1.0)  # So the weights move by exactly the gradient.
    scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=1)  # An update shows.
    # Clipping hides a wrong size, so one batch has a gradient that is too small to be clipped.
    for parts, error in ((2, 10.0), (3, 0.2), (1, 10.0)):
        inputs = torch.randn(parts, 4, 2)
        labels = model(inputs).detach() + error * torch.randn(parts, 4, 1)
        batches = list(zip(inputs, labels, strict=True))
        shares = [_gradient(F.mse_loss(model(x), y) / parts, model) for x, y in batches]
        before, scale = _weights(model), scaler.get_scale()
        arrived: list[torch.Tensor] = []
        with model.bias.register_hook(lambda grad, kept=arrived: kept.append(grad.clone())):
            clipped_step(model, opt, scaler, batches)
        _expect_clipped_sum(before - _weights(model), shares, scale)
        expect(
            not arrived or not _close(torch.cat(arrived).sum(), torch.stack(shares)[:, -1].sum()),
            say("The loss was not scaled. Call `backward()` on `scaler.scale(loss)`."),
        )
        expect(
            scaler.get_scale() != scale,
            say("The scaler is not ready for the next step. Call `scaler.update()`."),
        )
    before = _weights(model)
    clipped_step(model, opt, scaler, [(torch.ones(1, 2), torch.full((1, 1), 1e37))])
    expect(
        torch.equal(_weights(model), before),
        say(
            "This batch makes the scaled gradient overflow, and your step used it. "
            "`scaler.step(opt)` skips such a step, but `opt.step()` does not."
        ),
    )


def _expect_clipped_sum(used: torch.Tensor, shares: list[torch.Tensor], scale: float) -> None:
    whole = torch.stack(shares).sum(0)
    right = _clipped(whole)
    if _close(used, right):
        return
    clipped_each_time = torch.zeros_like(whole)
    for share in shares:
        clipped_each_time = _clipped(clipped_each_time + scale * share)
    mistakes = [
        (0 * whole, say("The weights did not move.")),
        (
            _clipped(scale * whole) / scale,
            say("The step is far too small. The gradient was still scaled when you clipped it."),
        ),
        (
            clipped_each_time / scale,
            say("You clipped after each part, while the gradient was scaled. Clip once."),
        ),
        (whole, say("The step used a gradient that was not clipped.")),
        (
            whole.clamp(-1, 1),
            say("You clipped each number by itself, which turns the gradient. Clip its norm."),
        ),
        (
            torch.cat([_clipped(each) for each in whole.split(2)]),
            say("You clipped each parameter by itself. Clip the norm of all of them together."),
        ),
        (
            _clipped(len(shares) * whole),
            say("The step is too large. Divide each loss by the number of parts."),
        ),
        (
            whole / scale,
            say("The step is far too small. The scaler divided a gradient that was not scaled."),
        ),
    ]
    for gradient, sentence in mistakes:
        expect(not _close(used, gradient), sentence)
    preface = say("A step should use the clipped gradient of its own batches, and nothing older.")
    expect_tensor(used, right, say("The gradient that the step used"), preface=preface)


clipped_step = Exercise(
    _verify_clipped_step,
    hint="Only the forward pass and `backward()` are inside the loop. Unscale before you clip.",
    solution="""
    def clipped_step(model, opt, scaler, batches):
        opt.zero_grad()
        for x, y in batches:
            loss = F.mse_loss(model(x), y) / len(batches)
            scaler.scale(loss).backward()
        scaler.unscale_(opt)
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        scaler.step(opt)
        scaler.update()
    """,
    may_change=TRAINING_STEP,
)


def _verify_train_head_only(train_head_only: Callable[..., Any]) -> None:
    for was_training in (True, False):
        body = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4))
        head = nn.Sequential(nn.Dropout(), nn.Linear(4, 1))
        model = nn.ModuleDict({"body": body, "head": head}).train(was_training)
        opt, x = SGD(model.parameters(), lr=0.1), torch.randn(8, 2)
        old_body, old_head = copy.deepcopy((body, head))
        train_head_only(model)
        loss = head(body(x)).square().mean()
        if loss.requires_grad:
            loss.backward()
        opt.step()
        expect(
            torch.equal(_weights(body), _weights(old_body)),
            say("A step changed the body's weights. `eval()` does not freeze them."),
        )
        expect(
            all(map(torch.equal, body.buffers(), old_body.buffers())),
            say(
                "A forward pass changed the running statistics of the body's BatchNorm. "
                "It is in training mode."
            ),
        )
        expect(
            not any(map(torch.equal, head.parameters(), old_head.parameters())),
            say("A step did not change all the head's parameters. The head must learn."),
        )
        expect(
            head[0].training,
            say("The head's dropout is off, because the head is in evaluation mode."),
        )


train_head_only = Exercise(
    _verify_train_head_only,
    hint="The body needs two switches. `model.train()` reaches the body too, so mind the order.",
    solution="""
    def train_head_only(model):
        model.train()
        model.body.eval()
        model.body.requires_grad_(False)
    """,
    may_change=["requires_grad", "training", "gradients"],
)


def _verify_critic_step(critic_step: Callable[..., Any]) -> None:
    critic, actor = nn.Linear(1, 1), nn.Linear(1, 1)
    target_net = nn.Linear(1, 1).requires_grad_(False)
    opt = SGD(critic.parameters(), lr=1.0)  # So the weights move by exactly the gradient.
    for _ in range(2):
        action, reward, next_state = batch = tuple(torch.randn(2, 1) for _ in range(3))
        left_over = _gradient(-critic(actor(next_state)).mean(), critic)
        (-critic(actor(next_state)).mean()).backward()  # The actor's turn.
        actor.zero_grad()
        target = (reward + target_net(actor(next_state))).detach()
        right, before = _gradient(F.mse_loss(critic(action), target), critic), _weights(critic)
        reached: list[object] = []  # A `.grad` would not tell, since it can be cleared again.
        with actor.bias.register_hook(reached.append):
            critic_step(critic, target_net, actor, opt, batch)
        used = before - _weights(critic)
        expect(used.any(), say("The critic did not move."))
        expect(
            not _close(used, right + left_over),
            say("The critic's step also used a gradient that the actor's loss had left in it."),
        )
        expect_tensor(used, right, say("The gradient that the critic's step used"))
        expect(not reached, say("The critic's loss gave the actor a gradient."))


critic_step = Exercise(
    _verify_critic_step,
    hint="What is in the critic's `.grad` when the function starts? Is the target a constant?",
    starter="""
    def critic_step(critic, target_net, actor, opt, batch):
        action, reward, next_state = batch
        target = reward + target_net(actor(next_state))
        F.mse_loss(critic(action), target).backward()
        opt.step()
        opt.zero_grad()
    """,
    solution="""
    def critic_step(critic, target_net, actor, opt, batch):
        action, reward, next_state = batch
        with torch.no_grad():
            target = reward + target_net(actor(next_state))
        opt.zero_grad()
        F.mse_loss(critic(action), target).backward()
        opt.step()
    """,
    may_change=TRAINING_STEP,
)


def _train_one_step(model: nn.Module, opt: Optimizer, scheduler: LRScheduler) -> None:
    opt.zero_grad()
    model(torch.ones(2)).square().sum().backward()
    opt.step()
    scheduler.step()


def _three_parts(result: object) -> tuple[nn.Module, Optimizer, LRScheduler]:
    match result:
        case (nn.Module() as model, Optimizer() as opt, LRScheduler() as scheduler):
            return model, opt, scheduler
    raise Wrong(say("Return the model, the optimizer and the scheduler, in this order."))


def _verify_resume(resume: Callable[..., Any]) -> None:
    for steps_done in (2, 7):
        model = nn.Linear(2, 1)
        opt = Adam(model.parameters(), lr=0.1)
        scheduler = LinearLR(opt, start_factor=0.1, total_iters=5)
        for _ in range(steps_done):
            _train_one_step(model, opt, scheduler)
        saved = {
            "model": model.state_dict(),
            "opt": opt.state_dict(),
            "scheduler": scheduler.state_dict(),
        }
        new_model, new_opt, new_scheduler = _three_parts(resume(copy.deepcopy(saved)))
        expect_tensor(_weights(new_model), _weights(model), say("The list of loaded weights"))
        held = {id(each) for group in new_opt.param_groups for each in group["params"]}
        expect(
            held == {id(each) for each in new_model.parameters()},
            say("The optimizer does not hold the model's parameters, so the model cannot learn."),
        )
        expect(
            new_opt.state,
            say("The optimizer is still new. Adam needs its saved state too."),
        )
        for _ in range(3):
            expect_tensor(
                torch.tensor(new_opt.param_groups[0]["lr"]),
                torch.tensor(opt.param_groups[0]["lr"]),
                say("The learning rate"),
                preface=say("The schedule should go on from where it stopped."),
            )
            _train_one_step(model, opt, scheduler)
            _train_one_step(new_model, new_opt, new_scheduler)
            expect(
                _close(_weights(new_model), _weights(model)),
                say(
                    "The weights and the learning rate were right, but the next step was not. "
                    "Adam needs its saved state too."
                ),
            )


resume = Exercise(
    _verify_resume,
    hint="Which line makes new parameters? Which line sets the learning rate after it was loaded?",
    starter="""
    def resume(saved):
        model = nn.Linear(2, 1)
        opt = torch.optim.Adam(model.parameters(), lr=0.1)
        opt.load_state_dict(saved["opt"])
        model.load_state_dict(saved["model"], assign=True)
        scheduler = torch.optim.lr_scheduler.LinearLR(opt, start_factor=0.1, total_iters=5)
        scheduler.load_state_dict(saved["scheduler"])
        return model, opt, scheduler
    """,
    solution="""
    def resume(saved):
        model = nn.Linear(2, 1)
        model.load_state_dict(saved["model"], assign=True)
        opt = torch.optim.Adam(model.parameters(), lr=0.1)
        scheduler = torch.optim.lr_scheduler.LinearLR(opt, start_factor=0.1, total_iters=5)
        opt.load_state_dict(saved["opt"])
        scheduler.load_state_dict(saved["scheduler"])
        return model, opt, scheduler
    """,
)
