"""No fold suggests a flow that is not there, on generated models.

The property: wherever arrows lead from box A to box B, over any number of boxes, an op in A
really feeds an op in B. If both are named after modules, a layer of A feeds a layer of B. Modules
"in a row" each feed the next, and those "side by side" feed none of the others.
"""

import random
import re
from itertools import pairwise, permutations

import pytest
import torch
from torch import nn

import autograd_viz as av


class Wired(nn.Module):
    """Each child takes the sum of some earlier values, and so does the result."""

    def __init__(self, children, takes, *, listed):
        super().__init__()
        self.takes, self.order = takes, children
        if listed:
            self.blocks = nn.ModuleList(children)
        else:
            for letter, child in zip("abcdefghij", children, strict=False):
                self.add_module(letter, child)

    def forward(self, x):
        values = [x]
        for child, places in zip([*self.order, nn.Identity()], self.takes, strict=True):
            first, *others = taken = [values[place] for place in places]
            values.append(child(torch.stack(taken).sum(0) if others[2:] else sum(others, first)))
        return values[-1]


def generated(seed, depth):
    chance = random.Random(seed)
    if not depth or (depth < 3 and chance.random() < 0.25):
        layer = chance.choice([nn.Linear(4, 4), nn.Linear(4, 4, bias=False), nn.LayerNorm(4)])
        layer.requires_grad_(chance.random() > 0.1)
        return nn.Sequential(layer, nn.Tanh()) if chance.random() < 0.3 else layer
    count, are_alike = chance.choice([2, 3, 3, 4, 7]), chance.random() < 0.5
    seeds = [chance.random()] * count if are_alike else [chance.random() for _ in range(count)]
    steps = range(count + 1)
    takes = chance.choice(
        [
            [[n] for n in steps],
            [[n] for n in steps[:-1]] + [[0, count]],  # residual
            [[0]] * count + [steps[1:]],  # side by side
            [[0], [0]] + [[n] for n in steps[2:-1]] + [[1, count]],  # an adapter
            [sorted({n, min(n, count - n)}) for n in steps],  # a U
            [steps[: n + 1] for n in steps],  # dense
            [chance.sample(steps[: n + 1], min(2, n + 1)) for n in steps[:-1]] + [steps[-2:]],
        ]
    )
    children = [generated(each, depth - 1) for each in seeds]
    return Wired(children, takes, listed=chance.random() < 0.5)


def run(model, x):
    """The loss, and for each layer the layers that really feed it, from torch's own graph."""
    makers = {}
    for label, layer in model.named_modules(prefix="model"):
        if isinstance(layer, nn.Linear | nn.LayerNorm):
            layer.register_forward_hook(lambda _, __, y, label=label: makers.update({label: y}))
    loss = model(x).square().mean()
    labels = {y.grad_fn: label for label, y in makers.items() if y.grad_fn}
    behind = {None: frozenset()}

    def feeders(node):
        if node not in behind:
            sources = [source for source, _ in node.next_functions]
            own = {labels[source] for source in sources if source in labels}
            behind[node] = frozenset(own.union(*map(feeders, sources)))
        return behind[node]

    return loss, {label: feeders(node) for node, label in labels.items()}


def below(module, layers):
    return {layer for layer in layers if f"{layer}.".startswith(f"{module}.")}


def assert_true_to_the_graph(picture, feeders):
    graph, diagram = picture._graph, picture._layout.diagram
    boxes = diagram.boxes
    box_of = {place: n for n, box in enumerate(boxes) for place in box.places}
    assert sorted(p for box in boxes for p in box.places if p >= 0) == list(range(len(graph.ops)))
    edges = {(box_of[ref], box_of[n]) for n, op in enumerate(graph.ops) for ref in op.inputs}
    assert {arrow[:2] for arrow in diagram.arrows} == {(a, b) for a, b in edges if a != b}

    really = []  # for each op, the boxes that feed it
    for number, op in enumerate(graph.ops):
        sources = (really[ref] if ref >= 0 else {box_of[ref]} for ref in op.inputs)
        really.append({box_of[number]}.union(*sources))
    seemingly = [set() for _ in boxes]
    for source, target, _ in sorted(diagram.arrows, key=lambda arrow: arrow.target):
        seemingly[target] |= {source, *seemingly[source]}

    def layers(box):
        return {".".join(graph.leaves[~place].owner) for place in box.places if place < 0}

    def feeds(some, others):
        return any(some & feeders[layer] for layer in others)

    def is_named(box):
        return "model" in box.title and "other operations" not in box.title and max(box.places) >= 0

    for box, sources in zip(boxes, seemingly, strict=True):
        assert sources <= set().union(*(really[place] for place in box.places if place >= 0))
        if not is_named(box):
            continue
        for source in filter(is_named, map(boxes.__getitem__, sources)):
            assert feeds(layers(source), layers(box)), (source.title, box.title)
        drawn = {layer for each in boxes if max(each.places) >= 0 for layer in layers(each)}
        if whole := re.search(r"(?:^|, )(model[\w.]*) \(", box.title):
            assert layers(box) == below(whole[1], drawn), box.title
        if row := re.search(r"(\d+) (in a row|side by side)", box.lines[0].text):
            depth = re.match(r"[\w.]+", box.title)[0].count(".") + 1
            modules = sorted({".".join(layer.split(".")[:depth]) for layer in layers(box)})
            members = [below(module, layers(box)) for module in modules]
            assert len(members) == int(row[1])
            if row[2] == "in a row":
                assert all(feeds(a, b) for a, b in pairwise(members)), box.title
            else:
                assert not any(feeds(a, b) for a, b in permutations(members, 2)), box.title


@pytest.mark.parametrize("seed", range(24))
def test_arrows_and_rows_are_true_on_generated_models(seed):
    chance, model = random.Random(seed), generated(seed, 3)
    x = torch.ones(chance.choice([(2, 4), (1, 2, 4)]), requires_grad=seed % 2 == 0)
    loss, feeders = run(model, x)
    for module in (None, *chance.sample(list(model.modules()), 2)):
        picture = av.graph(loss, model, open=module)
        assert_true_to_the_graph(picture, feeders)
        assert len(picture._layout.diagram.boxes) > 2


def test_a_branch_beside_a_layer_is_not_drawn_as_fed_by_it(models):
    model = nn.Sequential(*[models.Adapted(nn.Linear(4, 4)) for _ in range(8)])
    loss, feeders = run(model, torch.ones(1, 2, 4))
    picture = av.graph(loss, model, open=model[3])
    assert_true_to_the_graph(picture, feeders)
    sources = dict(re.findall(r"- model\.3\.(\w+) .*; from (\S+)", str(picture)))
    assert sources == {"base": "model.0", "lora_A": "model.0", "lora_B": "model.3.lora_A"}


def test_a_box_that_cannot_be_made_true_says_so():
    a, b = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    left, right = [a], [b]
    for _ in range(40):
        left.append(left[-1].sin())
        right.append(right[-1].cos())
    loss = (a * b).sum()
    text = str(av.graph(loss, left[1:], right[1:], (left[-1] + b).exp()))
    assert "not every arrow in leads to every arrow out" in text
