"""Lesson 14: one training step, in order."""

from .. import Option, Quiz
from .exercises import clipped_step as clipped_step
from .exercises import critic_step as critic_step
from .exercises import resume as resume
from .exercises import train_head_only as train_head_only
from .orders import order_explorer as order_explorer

clip_quiz = Quiz(
    "Two parts of a batch give the gradients 5 and -3. We clip after each. What is `w.grad`?",
    """
    w = torch.tensor(0.0, requires_grad=True)
    for part in (5, -3):
        (part * w).backward()
        nn.utils.clip_grad_norm_([w], max_norm=1.0)
    w.grad
    """,
    [
        Option(1, "That is the sum, 2, clipped once. Here the 5 is clipped before the -3 comes."),
        Option(0, "Clipping does not see a part by itself. It sees all that `.grad` holds."),
        Option(-1, "5 is clipped to 1. Then 1 - 3 is -2, and that is clipped to -1."),
    ],
)

scaler_quiz = Quiz(
    "The true gradient is 3. We clip to 1, and the learning rate is 1. What is `w` at the end?",
    """
    w = torch.tensor(0.0, requires_grad=True)
    opt = torch.optim.SGD([w], lr=1.0)
    scaler = torch.amp.GradScaler("cpu", init_scale=1000)
    scaler.scale(3 * w).backward()
    nn.utils.clip_grad_norm_([w], max_norm=1.0)
    scaler.step(opt)
    w
    """,
    [
        Option(-3, "That is the step with no clipping. Here clipping does change `.grad`."),
        Option(-1, "That is what we want. But clipping sees 3000, and the division comes later."),
        Option(-0.001, "3000 is clipped to 1. Then `scaler.step` divides that by 1000."),
    ],
)

scheduler_quiz = Quiz(
    "This scheduler halves the learning rate. Which rate does the first `opt.step()` use?",
    """
    opt = torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(opt, gamma=0.5)
    scheduler.step()
    opt.step()
    """,
    [
        Option(1.0, "The rate was 1 before `scheduler.step()`. No step used it."),
        Option(0.5, "`scheduler.step()` changes the optimizer's rate at once."),
        Option(RuntimeError, "PyTorch gives only a warning, and goes on."),
    ],
    answer='opt.param_groups[0]["lr"]',
)

setup_quiz = Quiz(
    "We build the optimizer first. Then we convert and load the model. Does `step()` train it?",
    """
    model = nn.Linear(1, 1, bias=False)
    opt = torch.optim.SGD(model.parameters(), lr=1.0)
    model.to(torch.float64)
    model.load_state_dict({"weight": torch.tensor([[5.0]])})
    model.weight.sum().backward()
    opt.step()
    """,
    [
        Option(4, "The parameter is the same object all the time.", label="Yes, from 5 to 4."),
        Option(
            5,
            "Many people say so. But neither call makes a new parameter here.",
            label="No, the optimizer holds an old weight.",
        ),
        Option(RuntimeError, "This optimizer keeps no tensor of its own with the old dtype."),
    ],
    answer="model.weight.item()",
)

eval_quiz = Quiz(
    "The model is in evaluation mode. Does its weight get a gradient?",
    """
    model = nn.Linear(1, 1)
    model.eval()
    model(torch.ones(1)).backward()
    """,
    [
        Option(True, "`eval()` sets a flag that some layers read. Autograd does not.", "Yes."),
        Option(False, "`eval()` freezes nothing: `requires_grad` is still on.", "No."),
        Option(RuntimeError, "It would under `no_grad`. `eval()` does not stop the recording."),
    ],
    answer="model.weight.grad is not None",
)

target_quiz = Quiz(
    "The target network is frozen. Who gets a gradient from the critic's loss?",
    """
    actor, critic, target_net = nn.Linear(1, 1), nn.Linear(1, 1), nn.Linear(1, 1)
    target_net.requires_grad_(False)
    action, reward, next_state = torch.ones(3, 1)  # from an earlier game
    target = reward + target_net(actor(next_state))
    F.mse_loss(critic(action), target).backward()
    """,
    [
        Option(
            ["critic"],
            "That is what we want. But freezing does not cut the path to the actor.",
            label="Only the critic.",
        ),
        Option(
            ["actor", "critic"],
            "The gradient passes through the frozen network, to the actor behind it.",
            label="The critic and the actor.",
        ),
        Option(
            ["actor", "critic", "target_net"],
            "A frozen parameter gets no gradient.",
            label="All three networks.",
        ),
    ],
    answer=lambda names: [
        name for name in ("actor", "critic", "target_net") if names[name].weight.grad is not None
    ],
)
