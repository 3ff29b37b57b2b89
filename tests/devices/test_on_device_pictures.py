"""`memory`, `graph` and `relation` on a second device. These hold on CUDA too."""

import pytest
import torch
from torch import nn

import autograd_viz as av


@pytest.mark.parametrize(
    ("derive", "memory", "connected", "version"),
    [
        (lambda x: x.t()[1:], True, True, True),
        (lambda x: x.detach(), True, False, True),
        (lambda x: x.data, True, False, False),
        (lambda x: x.clone(), False, True, False),
        (lambda x: x.cpu(), False, True, False),
        (lambda x: x.detach().cpu(), False, False, False),
    ],
)
def test_relations_on_and_across_devices(device, derive, memory, connected, version):
    x = torch.ones(2, 2, device=device, requires_grad=True)
    found = av.relation(x, derive(x))
    assert found.shares_memory == found.same_storage == memory
    assert (found.connected, found.shares_version) == (connected, version)


def test_interleaved_views_share_a_storage_and_no_bytes(device):
    x = torch.arange(6, device=device)
    found = av.relation(x[::2], x[1::2])
    assert found.same_storage and not found.shares_memory


def test_memory_draws_a_region_for_each_device_and_a_move_as_a_copy(device):
    x = torch.tensor([3.0, 4.0], requires_grad=True)
    moved = x.to(device)
    picture = av.memory({"x": x, "moved": moved, "tail": moved[1:]})
    assert picture.svg.count(">device cpu<") == picture.svg.count(f">device {device}<") == 1
    text = str(picture)
    assert f"{device} · 8 B: 3, 4" in text
    assert "a copy of x" in text and "moved and tail share memory" in text


def test_graph_draws_a_region_for_each_device_and_each_move_as_a_copy(device):
    x = torch.ones(1, 2, requires_grad=True)
    model = nn.Sequential(nn.Linear(2, 2).to(device), nn.Linear(2, 1))
    loss = model[1](model[0](x.to(device)).cpu()).sum()
    picture = av.graph({"loss": loss, "x": x, "model": model})
    for words in (">device cpu<", f">device {device}<", "Copy from cpu", f"Copy from {device}"):
        assert picture.svg.count(words) >= 1, words
    assert set(picture.reached) == {"x", *(f"model.{name}" for name in model.state_dict())}


def test_looking_changes_nothing_on_the_device(device):
    model, x = nn.Linear(2, 1).to(device), torch.ones(3, 2, device=device)
    loss = model(x).sum()
    generator = torch.get_device_module(device)
    state = generator.get_rng_state()
    av.graph(loss, model), av.memory(x, x.t(), model), av.compare(x, x.data), av.grads(model)
    assert x._version == 0 and torch.equal(generator.get_rng_state(), state)
    loss.backward()
    assert model.weight.grad.tolist() == [[3, 3]]


def test_a_backward_pass_across_devices(device):
    w = torch.tensor([1.0, 2.0], requires_grad=True)
    moved = w.to(device)
    moved.register_hook(torch.neg)
    done = av.backward((moved * moved).sum())
    assert w.grad.tolist() == [-2, -4]
    assert "A hook changes the gradient of moved from [2, 4] to [-2, -4]." in str(done)
    assert str(device) in done.svg
