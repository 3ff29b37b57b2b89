import pytest
import torch
from torch import nn

import autograd_viz as av


@pytest.fixture
def gan():
    G, D = nn.Linear(8, 2), nn.Linear(2, 1)
    return G, D, torch.optim.SGD(G.parameters()), torch.optim.SGD(D.parameters())


def test_a_small_graph_in_sentences():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    y = x * x
    loss = y.sum()
    picture = av.graph(loss)
    assert str(picture).splitlines() == [
        "Autograd graph of loss.",
        "- x: (2,) · will get a gradient; .grad is None now.",
        "- Mul → y: MulBackward0 · (2,); saves x; from x.",
        "- Sum → loss: SumBackward0 · scalar; from y.",
        "Every saved tensor looks intact.",
        "loss.backward() reaches x.",
    ]


def test_what_is_true_of_every_box_is_said_once(gan):
    G, D, *_ = gan
    loss = D(G(torch.ones(1, 8)).exp()).sum()
    loss.backward(retain_graph=True)
    text = str(av.graph(loss, G, D))
    assert (text.count("intact"), text.count("has a .grad"), text.count("will get")) == (1, 1, 0)
    G.bias.grad = None
    G.bias.requires_grad_(False)
    D.bias.grad = None
    D.weight.detach().mul_(2)
    text = str(av.graph(loss, G, D))
    assert "Every other saved tensor looks intact." in text
    assert text.count("already has a .grad") == 2

    a, b = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    assert str(av.graph(a + b)).endswith("Every .grad is None now.\n" + av.graph(a + b).sentence)
    a.sum().backward()
    assert "- b: (2,) · will get a gradient; .grad is None now." in str(av.graph(a + b))


def test_the_cut_between_generator_and_discriminator(gan):
    G, D, opt_g, opt_d = gan
    fake = G(torch.randn(4, 8))
    loss = D(fake.detach()).mean()
    picture = av.graph(loss, fake, G, D, opt_g, opt_d)

    assert picture.reached == ["D.weight", "D.bias"]
    assert picture.unreached == ["G.weight", "G.bias"]
    assert picture.sentence == (
        "loss.backward() reaches 0 of 2 parameters of G and 2 of 2 parameters of D; "
        "one path is cut after fake."
    )
    diagram = picture._layout.diagram
    titles = [box.title for box in diagram.boxes]
    arrows = {(titles[source], titles[target], kind) for source, target, kind in diagram.arrows}
    assert {("Addmm → fake", "cut", "cut"), ("cut", "Addmm", "stopped")} <= arrows
    behind = diagram.boxes[titles.index("Addmm → fake")]
    assert behind.dashed and behind.frames[0].title == "G · stepped by opt_g"


def test_a_cut_that_left_no_trace_is_not_guessed(gan):
    G, D, *_ = gan
    fake = G(torch.randn(4, 8))
    loss = D(fake.detach().clone()).mean()
    picture = av.graph(loss, fake, G, D)
    assert picture.unreached == ["G.weight", "G.bias"]
    assert "cut" not in str(picture)


def test_gradient_flows_through_a_frozen_module(gan):
    G, D, *_ = gan
    D.requires_grad_(False)
    loss = D(G(torch.randn(4, 8))).mean()
    picture = av.graph(loss, G, D)
    assert (picture.reached, picture.unreached) == (["G.weight", "G.bias"], ["D.weight", "D.bias"])
    assert "frozen" in str(picture) and "cut" not in str(picture)


def test_a_start_with_no_graph():
    x = torch.ones(1, requires_grad=True)
    loss = x.detach()
    picture = av.graph(loss, x)
    assert (picture.reached, picture.unreached) == ([], ["x"])
    assert picture.sentence.startswith("loss.backward() would raise an error, since loss has no")


def test_a_freed_graph_is_drawn():
    x = torch.ones(2, requires_grad=True)
    loss = x.exp().sum()
    loss.backward()
    picture = av.graph(loss)
    assert "ExpBackward0 · (2,); saved 1 tensor: freed" in str(picture)
    assert picture.sentence.endswith("an earlier backward pass freed what Exp had saved.")


def test_a_graph_that_saved_nothing_survives_backward():
    x = torch.ones(2, requires_grad=True)
    loss = (x + 1).sum()
    loss.backward()
    picture = av.graph(loss)
    assert picture.sentence == "loss.backward() reaches x."
    loss.backward()


def test_a_step_damages_the_saved_weight(gan):
    G, D, _, opt_d = gan
    loss = D(G(torch.randn(4, 8))).mean()
    loss.backward(retain_graph=True)
    opt_d.step()
    picture = av.graph(loss, G, D)
    assert picture.sentence.endswith("Addmm saved D.weight, which was then modified in place.")


def test_damage_beside_the_path_does_not_stop_backward():
    x = torch.ones(2, requires_grad=True)
    loss, side = x.sum(), x.exp()
    side.detach().zero_()
    picture = av.graph(loss, side)
    assert "modified in place" in str(picture)
    assert picture.sentence == "loss.backward() reaches x."


def test_only_ops_shows_the_plumbing(gan):
    G, *_ = gan
    out = G(torch.randn(4, 8))
    for word in ("AccumulateGrad", "TBackward0"):
        assert word in av.graph(out, G, detail="ops").svg
        assert word not in av.graph(out, G).svg


def test_an_optimizer_over_part_of_a_model(gan):
    G, *_ = gan
    opt = torch.optim.SGD([G.weight])
    picture = av.graph(G(torch.randn(8)).sum(), G, opt)
    assert "- bias [G · partly stepped by opt]: (2,); not in opt." in str(picture)


def test_an_operation_without_a_derivative():
    x = torch.ones(2, requires_grad=True)
    loss = (x // 2).sum()
    with pytest.raises(RuntimeError, match="not implemented"):
        loss.backward()
    assert "has no derivative" in av.graph(loss).sentence


def test_a_shared_layer_counts_for_each_module_that_holds_it():
    encoder = nn.Linear(2, 2)
    A, B = (nn.Sequential(encoder, nn.Linear(2, 1)) for _ in "AB")
    loss = A(torch.ones(2)).sum()
    shares = "4 of 4 parameters of A and 2 of 4 parameters of B."
    assert av.graph(loss, A, B).sentence.endswith(shares)
    loss.backward()
    assert av.grads(A, B).sentence.endswith(shares)


def test_among_many_modules_the_unreached_one_is_named():
    layers = [nn.Linear(1, 1) for _ in range(12)]
    loss = nn.Sequential(*layers[:-1])(torch.ones(1))
    assert "reaches 0 of 2 parameters of layers[11], " in av.graph(loss, layers).sentence


def test_the_sentence_holds_only_code_that_means_the_same():
    w = torch.ones(2, requires_grad=True)
    assert av.graph(w[0] + w[1]).sentence == "A backward pass from w[0] + w[1] reaches w."
    assert av.graph((w + w).sum()).sentence == "(w + w).sum().backward() reaches w."


def test_a_new_leaf_in_the_memory_of_a_result_is_a_cut_but_a_view_of_a_leaf_is_not():
    w = torch.ones(2, requires_grad=True)
    h, view = w * 2, w[:1]
    fresh = h.detach().requires_grad_()
    picture = av.graph(fresh.sum(), h, fresh, view)
    assert picture.sentence.endswith("reaches fresh, but not w; one path is cut after h.")
