"""Whole programs in the style of 2017 fail as they are, and run and learn once migrated."""

import warnings
from pathlib import Path

import pytest
import torch

import autograd_viz as av

PROGRAMS = sorted((Path(__file__).parent / "programs").iterdir())


def run(source):
    names = {}
    with torch.random.fork_rng(devices=[]):
        exec(source, names)
    return names


def migrated(name, *by_hand):
    """Each warning and each doubtful resize comes with the change that its fix asks for."""
    result = av.migrate((PROGRAMS[0].parent / f"{name}.py.txt").read_text())
    source = result.source
    left = [f.kind for f in result.findings if f.severity == "warning" or f.kind == "data-resize"]
    assert left == [kind for kind, _, _ in by_hand]
    for _, old, new in by_hand:
        assert old in source
        source = source.replace(old, new)
    assert "Variable(" not in source
    with warnings.catch_warnings(action="error"):
        return run(source)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_the_old_program_fails_and_a_second_migration_changes_nothing(path):
    with pytest.raises((SyntaxError, TypeError, ValueError)):
        run(path.read_text())
    once = av.migrate(path.read_text()).source
    assert av.migrate(once).source == once


def test_regression_finds_the_line():
    names = migrated("regression")
    assert float(names["slope"]) == pytest.approx(3, abs=0.05)
    assert float(names["intercept"]) == pytest.approx(2, abs=0.05)
    assert type(names["losses"][-1]) is float


def test_classifier_learns_and_evaluates_without_a_graph():
    names = migrated("classifier")
    assert names["accuracy"] > 95
    assert names["top_two"] > 0.99
    assert 0.005 < names["test_loss"] < 0.2  # a mean in place of the sum would be 100 times less
    tracked = []
    names["model"].register_forward_hook(lambda *given: tracked.append(given[-1].requires_grad))
    names["evaluate"]()
    assert tracked == [False] * 3


def test_gan_moves_its_samples_to_the_data():
    names = migrated(
        "gan",
        ("reduction", "size_average = False", "reduction = 'sum'"),
        ("data-resize", "label.data.resize_", "label.resize_"),
        ("data-resize", "noise.data.resize_", "noise.resize_"),
        (
            "volatile",
            "samples = G(autograd.Variable(fixed_noise, volatile=True))",
            "with torch.no_grad(): samples = G(fixed_noise)",
        ),
    )
    assert abs(names["means"][0]) < 1
    assert sum(names["means"][-100:]) / 100 == pytest.approx(4, abs=0.5)
    assert names["noise"].shape == (64, 2)
    assert names["criterion"].reduction == "sum"
    assert not names["samples"].requires_grad


def test_recurrent_model_learns_with_its_history_cut():
    losses = migrated("recurrent")["losses"]
    assert losses[0] > 1 and losses[-1] < 0.1
