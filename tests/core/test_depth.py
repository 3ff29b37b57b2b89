"""`grads` on a deep model: what it finds is there, and a healthy model raises no alarm."""

import gc
import re
import weakref

import pytest
import torch
from pseudo_language import plain_words, scrambled
from torch import nn

import autograd_viz as av

ALARM = re.compile("vanishes|explodes|stands out|far smaller")


def mlp(depth, activation=nn.ReLU, width=16, init=None, norm=nn.Identity):
    layers = []
    for _ in range(depth):
        layers += [nn.Linear(width, width), activation()]
        if norm is not nn.Identity:
            layers.insert(-1, norm(width))
    net = nn.Sequential(*layers)
    for layer in net:
        if init and isinstance(layer, nn.Linear):
            init(layer.weight)
    return net


def kaiming(depth=12, width=32):
    return mlp(depth, width=width, init=nn.init.kaiming_normal_)


def trained(net):
    width = next(each for each in net.modules() if isinstance(each, nn.Linear)).in_features
    loss = net(torch.randn(8, width)).sum()
    loss.backward()
    return loss


def norm(layer):
    return torch.cat([each.grad.flatten() for each in layer.parameters()]).double().norm().item()


class Backwards(nn.Module):
    """Runs its layers against the order of their definition."""

    def __init__(self, net):
        super().__init__()
        self.layers = nn.ModuleList(reversed(net))

    def forward(self, x):
        for layer in reversed(self.layers):
            x = layer(x)
        return x


class Adapted(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.lora_A = nn.Linear(base.in_features, 2, bias=False)
        self.lora_B = nn.Linear(2, base.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, x):
        return self.base(x) + self.lora_B(self.lora_A(x))


class Block(nn.Module):
    def __init__(self, width, wrap):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.q, self.k, self.v, self.up, self.down = (
            wrap(nn.Linear(width, width)) for _ in "12345"
        )

    def forward(self, x):
        h = self.norm1(x)
        x = x + nn.functional.scaled_dot_product_attention(self.q(h), self.k(h), self.v(h))
        return x + self.down(self.up(self.norm2(x)).relu())


def language_model(wrap=lambda layer: layer):
    blocks = [Block(32, wrap) for _ in range(6)]
    net = nn.Sequential(nn.Embedding(500, 32), *blocks, nn.LayerNorm(32), nn.Linear(32, 500))
    return net, torch.randint(500, (2, 12))


def small_weights():
    net, tokens = language_model()
    for parameter in net.parameters():
        if parameter.dim() == 2:
            nn.init.normal_(parameter, std=0.02)
    net[-1].weight = net[0].weight
    return net, tokens


def convolutions():
    stages = [(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(10)]
    net = nn.Sequential(*sum(stages, ()), nn.Flatten(), nn.Linear(8 * 64, 10))
    return net, torch.randn(4, 8, 8, 8)


def funnel():
    widths = 1024, 512, 128, 32, 8, 32, 128, 10
    layers = [nn.Linear(a, b) for a, b in zip(widths, widths[1:], strict=False)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*(m for each in layers for m in (nn.ReLU(), each))), torch.randn(8, 1024)


HEALTHY = {
    "resnet": lambda models: models.resnet(),
    "transformer": lambda models: models.transformer(),
    "kaiming": lambda _: (kaiming(30, 64), torch.randn(16, 64)),
    "default": lambda _: (mlp(6, width=64), torch.randn(16, 64)),
    "xavier": lambda _: (mlp(20, nn.Tanh, 64, nn.init.xavier_normal_), torch.randn(16, 64)),
    "bias before norm": lambda _: (mlp(10, width=32, norm=nn.BatchNorm1d), torch.randn(32, 32)),
    "convolutions": lambda _: convolutions(),
    "funnel": lambda _: funnel(),
    "language model": lambda _: language_model(),
    "small weights": lambda _: small_weights(),
    "adapters": lambda _: language_model(Adapted),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_raises_no_alarm(models, name):
    for seed in range(2 if name == "resnet" else 5):
        torch.manual_seed(seed)
        net, x = HEALTHY[name](models)
        opt = torch.optim.SGD(net.parameters(), lr=1e-5)
        for reduction in ("mean", "sum"):  # and after one step, an adapter's A is barely awake
            opt.zero_grad()
            scores = net(x).flatten(0, -2)
            target = torch.randint(scores.shape[1], scores.shape[:1])
            loss = nn.functional.cross_entropy(scores, target, reduction=reduction)
            loss.backward()
            opt.step()
            for table in av.grads(net), av.grads(loss, net):
                assert table.chart and not ALARM.search(table.sentence), seed


@pytest.mark.parametrize("power", [1, 2])
def test_a_loss_that_a_closing_norm_layer_fixes_is_not_blamed_on_the_model(models, power):
    net, x = models.transformer()
    net(x).pow(power).sum().backward()
    sentence = av.grads(net).sentence
    assert "in the last layer, net.layers.11.norm2" in sentence and not ALARM.search(sentence)


def test_damped_layers_between_healthy_ends_have_not_vanished():
    net = kaiming()
    trained(net)
    for parameter in net[4:-4].parameters():
        parameter.grad *= 1e-6
    assert "far smaller gradient in net.4 to net.18:" in av.grads(net).sentence


def test_a_head_that_is_defined_first_hides_nothing():
    body, head = mlp(20, nn.Sigmoid), nn.Linear(16, 1)
    trained(nn.Sequential(body, head))
    net = nn.ModuleDict({"head": head, "body": body})
    assert "vanishes in net.body.0 to" in av.grads(net).sentence


def test_a_vanishing_gradient_is_placed_and_measured():
    net = mlp(30, nn.Sigmoid)
    trained(net)
    table = av.grads(net)
    last = max(n for n in range(0, 60, 2) if norm(net[n]) < norm(net[58]) / 1000)
    assert table.sentence == (
        f"The gradient vanishes in net.0 to net.{last}: it falls from norm {norm(net[58]):.3g} "
        f"at net.58 to norm {norm(net[0]):.3g} at net.0. "
        "There is a .grad on 60 of 60 parameters of net."
    )
    assert all(f"net.{n}: norm {norm(net[n]):.3g}" in str(table) for n in range(0, 60, 2))
    assert str(table).endswith(table.sentence) and "<img" in table._repr_html_()


def test_the_dots_lie_on_a_log_scale():
    net = mlp(8, nn.Sigmoid)
    trained(net)
    tops = re.findall(r'y="([\d.]+)" width="8.0" height="8.0"', av.grads(net).chart.svg)
    powers = torch.tensor([norm(layer) for layer in net[::2]]).log10()
    assert torch.corrcoef(torch.stack([powers, torch.tensor([*map(float, tops)])]))[0, 1] < -0.9999


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("build", "says"),
    [
        (lambda: mlp(8, nn.Sigmoid), "vanishes in net.0 to"),
        (lambda: mlp(20), "vanishes in net.0 to"),
        (lambda: mlp(30, nn.Tanh, 64, nn.init.normal_), "explodes in net.0 to"),
        (lambda: mlp(30, nn.ReLU, 32, nn.init.normal_), "explodes in all of net.0 to net.58"),
    ],
)
def test_vanishing_is_told_from_exploding(build, says, seed):
    torch.manual_seed(seed)
    net = build()
    trained(net)
    sentence = av.grads(net).sentence
    assert says in sentence and len(ALARM.findall(sentence)) == 1


def test_small_weights_with_no_bias_starve_every_layer():
    net = nn.Sequential(*(nn.Linear(16, 16, bias=False) for _ in range(50)))
    trained(net)
    assert "vanishes in all of net.0 to net.49" in av.grads(net).sentence


def test_the_loss_gives_the_order_in_which_the_layers_ran():
    net = Backwards(mlp(20, nn.Sigmoid))
    loss = trained(net)
    guessed, known = av.grads(net), av.grads(loss, net)
    assert "order of their definition" in str(guessed) and "definition" not in str(known)
    assert "vanishes" in guessed.sentence and "explodes" not in guessed.sentence
    assert "vanishes in net.layers.39 to" in known.sentence
    assert str(known).splitlines()[1].startswith("- net.layers.39:")


def test_an_exploding_gradient_in_an_unknown_order_is_not_called_vanishing():
    net = Backwards(mlp(30, nn.Tanh, 64, nn.init.normal_))
    trained(net)
    assert ALARM.findall(av.grads(net).sentence) == ["explodes"]


def test_underflow_is_part_of_the_vanishing():
    net = mlp(80, nn.Sigmoid)
    trained(net)
    last = max(n for n in range(0, 160, 2) if norm(net[n]) == 0)
    sentence = av.grads(net).sentence
    assert "vanishes in net.0 to" in sentence and "All zeros: net.0.*" in sentence
    assert f"In net.0 to net.{last} it is too small to store" in sentence


def test_a_dead_layer_stops_the_gradient():
    net = kaiming()
    nn.init.constant_(net[10].bias, -1e3)
    trained(net)
    sentence = av.grads(net).sentence
    assert "all zeros in net.0 to net.10. The first layer that has more is net.12." in sentence
    assert "too small" not in sentence


@pytest.mark.parametrize("place", [0, 10, 22])
@pytest.mark.parametrize(("factor", "says"), [(1e4, "stands out in"), (1e-5, "as small in")])
def test_one_layer_that_stands_out_is_no_trend(place, factor, says):
    net = kaiming()
    trained(net)
    for parameter in net[place].parameters():
        parameter.grad *= factor
    sentence = av.grads(net).sentence
    assert f"{says} net.{place}:" in sentence and len(ALARM.findall(sentence)) == 1


@pytest.mark.parametrize(("factor", "says"), [(1e-4, "vanishes"), (1e4, "explodes")])
def test_the_ends_of_a_steep_trend_do_not_stand_out(factor, says):
    net = mlp(8)
    for steps_back, layer in enumerate(reversed(net[::2])):
        layer.weight.grad = torch.full_like(layer.weight, factor**steps_back)
    assert ALARM.findall(av.grads(net).sentence) == [says]


def test_a_spike_is_found_inside_a_trend():
    net = mlp(30, nn.Sigmoid)
    trained(net)
    net[20].weight.grad *= 1e8
    sentence = av.grads(net).sentence
    assert "vanishes in net.0 to" in sentence and "stands out in net.20:" in sentence


def test_what_the_table_tells_stays_told():
    net = kaiming(30)
    trained(net)
    net[0].zero_grad()
    net[0].requires_grad_(False)
    net[2].zero_grad(set_to_none=False)
    net[4].bias.grad[0] = torch.nan
    net[6].requires_grad_(False)
    opt = torch.optim.SGD(net[:-2].parameters())
    table = av.grads(net, opt)
    assert table.sentence.endswith(
        "There is a .grad on 58 of 60 parameters of net. All zeros: net.2.*. "
        "NaN or infinite: net.4.bias. Frozen, but step() still uses the old .grad: net.6.*. "
        "Has a .grad, but is not in opt: net.58.*."
    )
    assert "- net.0.*: 2 tensors; frozen; .grad None; optimizer opt." in str(table)
    assert all(f">{lane}<" in table.chart.svg for lane in ("None", "all zeros", "NaN or infinite"))


def test_small_models_and_those_with_no_gradient_keep_their_table():
    small, fresh = mlp(5), mlp(30)
    trained(small)
    scalars = [torch.ones((), requires_grad=True) for _ in range(9)]
    sum(scalars).backward()
    for table in av.grads(small), av.grads(fresh), av.grads(scalars):
        assert table.chart is None and "<img" not in table._repr_html_()


def test_layers_are_found_without_a_module_for_each():
    net, stack = mlp(12, nn.Sigmoid), nn.LSTM(8, 8, num_layers=12)
    trained(net)
    stack(torch.randn(3, 8))[0].sum().backward()
    opt = torch.optim.SGD(net.parameters())
    assert "vanishes in 0 to" in av.grads(dict(net.named_parameters())).sentence
    assert "vanishes in net.0 to" in av.grads(opt).sentence
    assert "vanishes in stack.weight_ih_l0 to" in av.grads(stack).sentence


@pytest.mark.parametrize("depth", [6, 600])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_it_fits_a_screen(depth, count):
    nets = {f"net{n}": mlp(depth, nn.Sigmoid, 4) for n in range(count)}
    for net in nets.values():
        trained(net)
    table = av.grads(nets)
    width, height = map(
        int, re.search(r'width="(\d+)pt" height="(\d+)pt"', table.chart.svg).groups()
    )
    assert width <= 870 and height <= 420
    assert len(str(table).splitlines()) <= 50
    assert ("not drawn: 2" in table.sentence) == (count == 5)


def test_two_models_are_judged_apart():
    G, D = mlp(20, nn.Sigmoid), kaiming()
    trained(G), trained(D)
    sentence = av.grads(G, D).sentence
    assert "vanishes in G.0" in sentence and "In D, a layer's gradient ranges" in sentence


def test_a_label_stays_text_and_the_words_can_be_translated():
    net = mlp(20, nn.Sigmoid)
    trained(net)
    table = av.grads({"<b>&\\": net})
    assert "<b>&" not in table._repr_html_() + table.chart.svg + table.chart.to_graphviz().source
    with scrambled():
        assert plain_words(av.grads({"M": net}).chart.sentence) == set()


def test_looking_keeps_nothing_alive():
    net = mlp(8)
    loss = trained(net)
    table = av.grads(loss, net)
    watchers = [weakref.ref(each) for each in (net, net[0].weight, net[0].weight.grad, loss)]
    gc.disable()
    try:
        del net, loss
        assert [watcher() for watcher in watchers] == [None] * 4
    finally:
        gc.enable()
    assert "net.14" in table.chart.svg


def test_every_stretch_of_small_gradients_is_named_and_the_loss_is_not():
    model = nn.Sequential(*[nn.Linear(2, 2, bias=False) for _ in range(10)])
    loss = model(torch.ones(2)).sum()
    for layer, size in zip(model, [1, 1e-7, 1e-7, 1, *[1e-5] * 5, 1], strict=True):
        layer.weight.grad = torch.full((2, 2), size / 2)
    sentence = av.grads(model, loss).sentence
    assert "in model.1 to model.2 and model.4 to model.8: norm 1e-07 at model.1" in sentence
    assert "loss" not in sentence
