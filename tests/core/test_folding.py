"""Real models fit one screen, and a fold hides nothing that matters."""

import random
import re
from collections import OrderedDict

import pytest
import torch
from torch import nn

import autograd_viz as av


def assert_fits(picture):
    width, height = map(int, re.search(r'width="(\d+)pt" height="(\d+)pt"', picture.svg).groups())
    assert height <= 1200
    smallest = min(map(float, re.findall(r'font-size="([\d.]+)"', picture.svg)))
    assert smallest * min(1, 900 / width) >= 10


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("resnet", "model.layer3.1 (Residual)"),
        ("transformer", "model.layers.0 … 10 (TransformerEncoderLayer)"),
        ("rnn", "2,000 times the same 4 operations"),
    ],
)
def test_real_models_fit_and_say_what_was_folded(models, name, says):
    model, x = getattr(models, name)()
    picture = av.graph(model(x).square().mean(), model)
    assert_fits(picture)
    assert says in str(picture) and "Folded to fit" in picture.svg
    assert picture.complete
    assert picture.reached == [f"model.{name}" for name, _ in model.named_parameters()]


def sources(picture):
    """For the first word of each box's title, those of the boxes with an arrow into it."""
    diagram = picture._layout.diagram
    words = [box.title.split()[0].rstrip(",") for box in diagram.boxes]
    return {
        word: {words[source] for source, target, _ in diagram.arrows if target == number}
        for number, word in enumerate(words)
    }


def test_a_u_net_shows_each_skip_connection(models):
    model, x = models.unet()
    picture = av.graph(model(x).sum(), model)
    assert_fits(picture)
    diagram = picture._layout.diagram
    titles = [box.title for box in diagram.boxes]
    downs = [titles.index(f"model.down.{level} (DoubleConv)") for level in range(4)]
    takers = [[arrow.target for arrow in diagram.arrows if arrow.source == n] for n in downs]
    nearer, further = zip(*takers, strict=True)
    assert list(nearer) == [number + 1 for number in downs]
    assert list(further) == sorted(set(further), reverse=True)


def test_an_overview_opens_one_adapter_and_names_the_others(models):
    model, x = models.lora()
    picture = av.graph(model(x).sum(), model)
    assert_fits(picture)
    drawn, qkv = sources(picture), "model.h.11.attn.qkv"
    assert drawn[f"{qkv}.base"] == drawn[f"{qkv}.lora_A"] == {"model.h.11.ln_1"}
    assert "11 in a row" in str(picture)
    assert "every lora_A and lora_B in qkv will get a gradient" in str(picture)


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block.ln_1.requires_grad_(False),
        lambda block: block.mlp.__setitem__(1, nn.Tanh()),
        lambda block: block.attn.register_forward_hook(lambda _, __, y: y.tanh()),
    ],
    ids=["frozen", "built otherwise", "runs otherwise"],
)
def test_the_layer_that_differs_is_the_one_that_is_opened(models, change):
    model, x = models.gpt()
    change(model.h[7])
    loss = model(x).sum()
    opened = {word.split(".")[2] for word in sources(av.graph(loss, model)) if word.count(".") > 2}
    assert opened == {"7"}


def test_a_module_that_there_is_no_room_to_open_is_said_to_be_closed():
    model = nn.ModuleList(nn.Linear(2, 2) for _ in range(40))
    values = [torch.ones(2)]
    for layer in model:
        values.append(layer(values[-1]))
    loss = sum(value.sin().sum() * n for n, value in enumerate(values))
    picture = av.graph(loss, model, open="20")
    assert_fits(picture)
    assert ("model.20" in sources(picture)) != ("no room to open model.20" in str(picture))


def test_a_freed_overview_says_so_once(models):
    model, x = models.resnet()
    loss = model(x).sum()
    loss.backward()
    *boxes, note, _ = str(av.graph(loss, model)).splitlines()
    assert "Every saved tensor has been freed." in note and "freed" not in "".join(boxes)


def test_open_takes_a_unique_ending(models):
    gpt, x = models.gpt(4)
    model = nn.Sequential()
    model.add_module("transformer", gpt)
    loss = model(x).sum()
    assert av.graph(loss, model, open="h.3").svg == av.graph(loss, model, open=gpt.h[3]).svg
    with pytest.raises(ValueError, match=r"4 modules.*'model.transformer.h.0.mlp'.*h.3.mlp'"):
        av.graph(loss, model, open="mlp")
    with pytest.raises(ValueError, match="no module here has that name"):
        av.graph(loss, model, open="former.h.3")
    model.add_module("mlp", nn.Linear(50, 1))  # a name from the model down comes first
    assert av.graph(model(x).sum(), model, open="mlp")._opened == ("model", "mlp")


@pytest.mark.parametrize("wrappers", [2, 12])
def test_a_shortened_title_keeps_its_layer_number(models, wrappers):
    model, x = models.lora()
    block = model.h[7]
    for _ in range(wrappers):
        model = nn.Sequential(OrderedDict(a_wrapper_with_a_long_name=model))
    picture = av.graph(model(x).sum(), model, open=block.attn)
    titles = re.findall(r'bold"[^>]*>(model[^<]*(?:attn|qkv|lora|proj)[^<]*)<', picture.svg)
    assert titles[2:] and all("…" in title and "h.7" in title for title in titles)


def test_a_fold_hides_no_cut_no_damage_and_no_unreached_parameter(models):
    model, x = models.transformer()
    model.layers[9].spare = nn.Linear(2, 2, bias=False)
    model.layers[8].norm1.bias.requires_grad_(False)
    for number, layer in enumerate(model.layers):
        x = layer(x)
        if number == 1:
            early = x
            x = x.detach() * torch.ones(32, requires_grad=True)
    model.layers[6].linear1.weight.detach().mul_(2)
    picture = av.graph(x.sum(), early, model)
    assert_fits(picture)
    drawn = " ".join(re.findall(r">([^<]*)</text>", picture.svg))
    for words in (
        "same memory as early",
        "modified in place",
        "9.spare.weight",
        "layers.8.norm1 (LayerNorm)",
        "bias: frozen",
    ):
        assert words in drawn
    assert "model.layers.6.linear1.weight" in picture.sentence
    assert len(picture.unreached) == 2 * 12 + 2


def test_damage_in_every_step_of_a_loop(models):
    model, x = models.rnn(300)
    loss = model(x).sum()
    model.cell.weight_hh.detach().mul_(2)
    picture = av.graph(loss, model)
    assert_fits(picture)
    assert "saved 299 tensors: modified in place" in str(picture)


def test_a_box_is_not_named_after_a_module_that_may_not_have_run_there():
    model = nn.Sequential(
        nn.Embedding(4, 2),
        *[nn.Tanh() for _ in range(4)],
        *[nn.Linear(2, 2) for _ in range(4)],
        nn.Linear(2, 4, bias=False),
    )
    model[-1].weight = model[0].weight
    text = str(av.graph(model(torch.tensor([1])).sum(), model))
    assert "- Mm [model]" in text and "0.weight = model.9.weight" in text

    total = sum(model[5](torch.ones(2)).square().mean() for _ in range(20))
    assert "- model.5, and other operations: 19 times" in str(av.graph(total, model))


def test_two_calls_of_one_module_are_drawn_apart():
    D = nn.Sequential(*[layer for _ in range(7) for layer in (nn.Linear(2, 2), nn.Tanh())][:-1])
    real, fake = torch.ones(1, 2), torch.zeros(1, 2)
    scores = D(real), D(fake)
    loss = scores[0].exp().mean() + scores[1].exp().mean()
    text = str(av.graph(loss, D))
    first, second = re.findall(r"- D\.0 .*", text)
    assert "saves real and" in first and "saves fake and" in second
    assert "from" not in first + second


def test_one_module_can_be_opened(models):
    model, x = models.resnet()
    loss = model(x).sum()
    pictures = [av.graph(loss, model, open=o) for o in (model.layer2, "layer2", "model.layer2")]
    assert len({picture.svg for picture in pictures}) == 1
    assert_fits(pictures[0])
    assert "model.layer2.1" in str(pictures[0]) and "model.layer3.1" not in str(pictures[0])
    with pytest.raises(ValueError, match="cannot open 'layer9'.*Try 'model.layer"):
        av.graph(loss, model, open="layer9")
    with pytest.raises(ValueError, match="not inside any module"):
        av.graph(loss, model, open=nn.ReLU())


@pytest.mark.parametrize("seed", range(6))
def test_a_tangle_with_no_modules_and_no_pattern_fits(seed):
    chance = random.Random(seed)
    leaves = [torch.ones(2, requires_grad=True) for _ in range(chance.choice([3, 60]))]
    values = list(leaves)
    for _ in range(chance.choice([30, 400])):
        a, b = chance.choice(values[-8:]), chance.choice(values)
        values.append(chance.choice([a + b, a * b, a.sin(), a * b.detach()]))
    picture = av.graph(sum(values[-5:]).sum(), leaves, values[len(leaves) :: 7])
    assert_fits(picture)
    assert len(picture.reached) + len(picture.unreached) == len(leaves)


def test_many_modules_side_by_side_fit():
    heads = [nn.Linear(2, 1) for _ in range(60)]
    loss = torch.stack([head(torch.ones(2)) for head in heads[:40]]).sum()
    picture = av.graph(loss, heads)
    assert_fits(picture)
    assert (len(picture.reached), len(picture.unreached)) == (80, 40)


def test_a_layout_that_would_block_the_kernel_is_refused(models):
    model, x = models.rnn()
    with pytest.raises(ValueError, match=r"12,00\d nodes.*Leave out detail"):
        av.graph(model(x).sum(), detail="ops")
    cell, state = nn.LSTMCell(2, 2), None
    for _ in range(50):
        state = cell(torch.ones(1, 2), state)
    with pytest.raises(ValueError, match="too many long arrows"):
        av.graph(state[0], detail="ops")


def test_memory_of_a_whole_model_brings_out_tied_weights(models):
    model, _ = models.transformer()
    model.layers[11].linear1.weight = model.layers[10].linear1.weight
    for picture in (
        av.memory(model),
        av.memory(model.state_dict()),
        av.memory(model, model.state_dict()),
    ):
        assert_fits(picture)
        assert re.search(
            r"storages\. \S*layers.10.linear1.weight.*layers.11.linear1", picture.sentence
        )


@pytest.mark.parametrize("views", [9, 14, 300])
def test_memory_of_many_tensors_fits(views):
    flat = torch.arange(600.0)
    assert_fits(av.memory([flat[n : n + 3] for n in range(views)]))
    assert_fits(av.memory([torch.rand(24) for _ in range(views)]))


def test_a_module_that_stays_shut_is_owned_up_to():
    class Dense(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(2 * n, 2) for n in range(1, 31))

        def forward(self, x):
            seen = [x]
            for layer in self.layers:
                seen.append(layer(torch.cat(seen)))
            return seen[-1]

    model = nn.Sequential(nn.Linear(2, 2), Dense(), nn.Linear(2, 2))
    text = str(av.graph(model(torch.ones(2)).sum(), model, open="1"))
    assert ("model.1.layers." in text) != ("There is no room to open model.1." in text)
