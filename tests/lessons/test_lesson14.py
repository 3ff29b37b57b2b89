"""Lesson 14's claims. Those about a second device run in a process of their own."""

import copy
import itertools
import sys
from pathlib import Path

import nbformat
import processes
import pytest
import torch
from course import lesson14 as lesson
from course.lesson14.orders import PLAIN, SCALED, START, first_difference, train
from torch import nn
from torch.nn.utils import clip_grad_norm_
from torch.optim import SGD, lr_scheduler

import autograd_viz as av

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "14_one_training_step.ipynb"
CLEAR, FORWARD, BACKWARD, CLIP, STEP, SCHEDULE = PLAIN
_, _, SCALED_BACKWARD, UNSCALE, _, SCALED_STEP, UPDATE, _ = SCALED


def cell_with(text):
    cells = nbformat.read(NOTEBOOK, as_version=4).cells
    return next(cell.source for cell in cells if cell.cell_type == "code" and text in cell.source)


def program_of(*texts):
    """The imports, and then the first cell that holds each text."""
    return "\n".join(map(cell_with, ["import torch", *texts]))


def names_after(*texts):
    names = {}
    with torch.random.fork_rng(devices=[]):
        exec(program_of(*texts), names)
    return names


def moved(order, line, *, before):
    rest = [each for each in order if each != line]
    rest.insert(rest.index(before), line)
    return rest


def outcome(order):
    training = train(order)
    if training.error:
        return "error"
    if first_difference(training, train(PLAIN)) is None:
        return "usual"
    distance = abs(training.weights[-1] - START)
    if distance == 0:
        return "still"
    return "tiny" if distance < 0.01 else "other" if distance < 1000 else "explodes"


def test_the_usual_order_gives_the_same_weights_with_and_without_a_scaler():
    for order in (PLAIN, SCALED):
        assert train(order).weights == pytest.approx([1, 0.5, 0.375], rel=1e-5)


def test_of_all_720_orders_only_the_place_of_zero_grad_is_free():
    usual = train(PLAIN)
    same = {
        order
        for order in itertools.permutations(PLAIN)
        if not (training := train(order)).error and first_difference(training, usual) is None
    }
    assert same == {(*PLAIN[1:n], CLEAR, *PLAIN[n:]) for n in (1, 2, 5, 6)}


# By the line, as the summary writes it: orders that break its row, and what each does.
BROKEN = {
    "`opt.zero_grad()`": [
        (moved(PLAIN, CLEAR, before=CLIP), "still"),
        (moved(PLAIN, CLEAR, before=STEP), "still"),
    ],
    "`loss = ...`": [
        (moved(PLAIN, BACKWARD, before=FORWARD), "error"),
        ([FORWARD, STEP, CLEAR, BACKWARD, CLIP, SCHEDULE], "error"),
    ],
    "`scaler.scale(loss).backward()`": [(moved(SCALED, SCALED_BACKWARD, before=CLIP), "error")],
    "`scaler.unscale_(opt)`": [
        (moved(SCALED, UNSCALE, before=UPDATE), "error"),
        ([*SCALED[:4], *SCALED[1:]], "error"),
    ],
    "`clip_grad_norm_(...)`": [
        (moved(PLAIN, CLIP, before=BACKWARD), "explodes"),
        (moved(PLAIN, CLIP, before=SCHEDULE), "explodes"),
        (moved(SCALED, CLIP, before=UNSCALE), "tiny"),
    ],
    "`scaler.step(opt)`": [(moved(SCALED, SCALED_STEP, before=CLIP), "explodes")],
    "`scaler.update()`": [
        (moved(SCALED, UPDATE, before=UNSCALE), "error"),
        (moved(SCALED, UPDATE, before=SCALED_STEP), "error"),
    ],
    "`scheduler.step()`": [(moved(PLAIN, SCHEDULE, before=STEP), "other")],
}


def test_each_row_of_the_summary_breaks_as_it_says(summary_table):
    assert [row["Line"] for row in summary_table("14")] == list(BROKEN)
    for order, expected in itertools.chain(*BROKEN.values()):
        assert outcome(order) == expected, order


def test_one_early_unscale_gives_a_wrong_gradient_and_no_error():
    training = train([*SCALED[:4], *SCALED[1:3], *SCALED[4:]])
    assert training.error is None
    assert training.steps[0][5].after.gradient == pytest.approx(32 + 32_000)


def widget_in(order):
    """Reach `order` with the buttons, as a learner does."""
    live = lesson.order_explorer()
    lines, up, _, _, scaled, _ = live.controls
    scaled.value = len(order) == len(SCALED)
    for place, line in enumerate(order):
        lines.value = line
        for _ in range(lines.index - place):
            up.click()
    assert list(lines.options) == list(order)
    return live


@pytest.mark.parametrize(
    ("order", "says"),
    [
        (moved(PLAIN, CLEAR, before=BACKWARD), "The usual weights."),
        (moved(PLAIN, CLEAR, before=STEP), "`w` never moves."),
        (moved(PLAIN, SCHEDULE, before=STEP), "in step 1. PyTorch gives a warning at `scheduler"),
        (moved(PLAIN, BACKWARD, before=FORWARD), "Step 1 stops at `loss.backward()`"),
        ([FORWARD, STEP, CLEAR, BACKWARD, CLIP, SCHEDULE], "Step 2 stops at `loss.backward()`"),
        (moved(SCALED, CLIP, before=UNSCALE), "`scaler.unscale_(opt)` | 1 → 0.001 | 1 | 2"),
    ],
)
def test_the_widget_tells_what_an_order_does(order, says):
    assert says in str(widget_in(order).picture)


def test_a_line_stays_chosen_and_stops_at_either_end():
    lines, up, down, reset, _, _ = lesson.order_explorer().controls
    up.click()
    assert lines.options == PLAIN
    for _ in range(len(PLAIN) + 1):
        down.click()
    assert (lines.options, lines.value) == ((*PLAIN[1:], CLEAR), CLEAR)
    reset.click()
    assert lines.options == PLAIN


def test_clipping_shrinks_all_gradients_by_one_factor_and_leaves_small_ones():
    a, b = (torch.tensor(0.0, requires_grad=True) for _ in range(2))
    (3 * a + 4 * b).backward()
    for max_norm, expected in ((10, [3, 4]), (1, [0.6, 0.8])):
        assert clip_grad_norm_([a, b], max_norm) == 5
        assert [a.grad.item(), b.grad.item()] == pytest.approx(expected, rel=1e-5)


def test_a_scale_saves_a_gradient_that_float16_rounds_to_zero():
    for scale, survives in ((1, False), (1000, True)):
        w = torch.ones(1, requires_grad=True)
        (w.half().float() * 1e-8 * scale).backward()
        assert bool(w.grad) == survives


@pytest.mark.parametrize(
    ("change", "still_held"),
    [
        (lambda model: model.double(), True),
        (lambda model: model.load_state_dict(copy.deepcopy(model.state_dict())), True),
        (lambda model: model.load_state_dict(model.state_dict(), assign=True), False),
        (lambda model: model.to("meta"), False),
        (lambda model: model.add_module("0", nn.Linear(1, 1)), False),
    ],
)
def test_what_replaces_a_parameter(change, still_held):
    model = nn.Sequential(nn.Linear(1, 1))
    opt = SGD(model.parameters())
    change(model)
    assert (opt.param_groups[0]["params"][0] is model[0].weight) == still_held


EVERY_ORDER = """
from itertools import permutations

def resumed(order):
    model, saved = one_weight(), copy.deepcopy(checkpoint)
    for action in order:
        match action:
            case "move": model.to(device)
            case "build": opt = Adam(model.parameters(), lr=0.1)
            case "load model": model.load_state_dict(saved["model"])
            case "load opt": opt.load_state_dict(saved["opt"])
    try:
        return step(model, opt)
    except RuntimeError as error:
        assert "device" in str(error)

never_stopped = f"weight = {model.weight.item():.3f}"
for order in permutations(["move", "build", "load model", "load opt"]):
    if order.index("build") < order.index("load opt"):
        works = order.index("move") < order.index("load opt")
        assert resumed(order) == (never_stopped if works else None), order
        print("tried")
"""


def test_resuming_on_another_device_fails_only_if_the_move_follows_the_optimizers_load():
    program = program_of("practice_device", "def one_weight", "never stopped") + EVERY_ORDER
    done = processes.run([sys.executable, "-c", program], cwd=NOTEBOOK.parent, capture_output=True)
    assert done.stdout.count("tried") == 12, done.stderr


@pytest.mark.parametrize(
    ("schedule", "late_does_harm"),
    [
        (lambda opt: lr_scheduler.LinearLR(opt, 0.1, total_iters=5), True),
        (lambda opt: lr_scheduler.LambdaLR(opt, lambda n: 0.5**n), True),
        (lambda opt: lr_scheduler.OneCycleLR(opt, 1, total_steps=10), True),
        (lambda opt: lr_scheduler.StepLR(opt, 2), False),
    ],
)
def test_a_scheduler_resumes_if_it_is_built_before_the_states_are_loaded(schedule, late_does_harm):
    def rates(opt, scheduler):
        for _ in range(3):
            yield opt.param_groups[0]["lr"]
            opt.step()
            scheduler.step()

    old, early, late = (SGD(nn.Linear(1, 1).parameters(), lr=1.0) for _ in range(3))
    schedulers = {old: schedule(old), early: schedule(early)}
    list(rates(old, schedulers[old]))
    for opt in (early, late):
        opt.load_state_dict(old.state_dict())
    schedulers[late] = schedule(late)
    for opt in (early, late):
        schedulers[opt].load_state_dict(schedulers[old].state_dict())
    right, from_early, from_late = (list(rates(*each)) for each in schedulers.items())
    assert from_early == right
    assert (from_late != right) == late_does_harm


def test_eval_changes_the_layers_and_the_other_switches_stop_gradients():
    try_switch = names_after("def try_switch")["try_switch"]
    switches = ("none", "eval()", "no_grad()", "requires_grad_(False)")
    assert [" ".join(try_switch(each)) for each in switches] == [
        "yes yes yes yes",
        "no no yes yes",
        "yes yes no no",
        "yes yes no yes",
    ]


def test_a_detached_score_trains_the_actor_through_its_log_probability():
    actor, critic, state = nn.Linear(1, 2), nn.Linear(1, 1), torch.ones(1)
    log_prob, score = actor(state).log_softmax(0)[0], critic(state)
    (-log_prob * score.detach()).backward()
    assert actor.weight.grad is not None and critic.weight.grad is None


@pytest.mark.parametrize(("gain", "low", "high"), [(0.3, 0, 1e-7), (1, 0.1, 10), (8, 1e3, 1e9)])
def test_the_gain_sets_the_gap_between_layers_and_clipping_keeps_it(gain, low, high):
    model = names_after("def deep_gradients")["deep_gradients"](gain)

    def gap():
        return (model[0].weight.grad.norm() / model[-2].weight.grad.norm()).item()

    before = gap()
    assert low < before < high
    assert clip_grad_norm_(model.parameters(), max_norm=0.01) > 0.01
    assert gap() == pytest.approx(before, rel=1e-3)


def test_what_is_held_after_each_line():
    rows = names_after("def kilobytes", "Total (kB)")["rows"]
    parameters, gradients, optimizer, saved, total = zip(*(row[2:] for row in rows), strict=True)
    size = parameters[0]
    assert gradients == (0, size, size) * 2
    assert optimizer == pytest.approx([0, 0, *[2 * size] * 4], abs=1)
    assert [bool(each) for each in saved] == [True, False, False] * 2
    assert max(total[:3]) < total[3] == max(total)


def test_a_late_zero_grad_holds_the_gradients_beside_the_saved_tensors():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    model(torch.ones(3, 2)).sum().backward()
    loss = model(torch.ones(3, 2)).sum()
    held = av.memory(loss, model).held
    assert held["gradients"] == held["parameters"] and held["saved"] > 0
