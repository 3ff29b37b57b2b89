import functools
import unicodedata
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from IPython.core.error import UsageError
from pseudo_language import plain_words, scrambled
from torch import nn

import autograd_viz as av
from autograd_viz.magics.cell import MagicCell
from autograd_viz.magics.trace import follow


def labels(picture):
    return [view.label for storage in picture._memory.storages for view in storage.views]


def test_labels_are_the_callers_source():
    x, pair = torch.ones(2, 2), (torch.ones(1), np.ones(1))
    picture = av.memory(x.t(), [x[0], x[:, 1]], pair, {"given": x + 1}, kept := x * 2)
    assert labels(picture) == ["x.t()", "x[0]", "x[:, 1]", "pair[0]", "pair[1]", "given", "kept"]
    assert kept.sum() == 8


def test_an_expression_is_evaluated_once():
    made = []

    def make():
        made.append(torch.ones(1))
        return made[-1]

    picture = av.memory(make(), make())
    assert (labels(picture), len(made)) == (["make()", "make() #2"], 2)


def test_without_source_come_variable_names_then_numbers():
    scope = {"av": av, "weights": torch.ones(1)}
    exec("picture = av.memory(weights, weights + 1, (weights + 2).numpy())", scope)
    assert labels(scope["picture"]) == ["weights", "tensor 1", "array 1"]


def test_the_source_of_another_call_is_not_mistaken_for_ours():
    first, second = torch.ones(1), torch.ones(2)
    both = [first, second]
    starred = av.memory(*both)
    mapped = next(map(av.memory, both))
    partial = functools.partial(av.memory, first)(second)
    assert labels(starred) == labels(partial) == ["first", "second"]
    assert labels(mapped) == ["first"]


def test_two_dicts_with_the_same_keys_are_told_apart():
    model = nn.Linear(1, 1, bias=False)
    best, now = model.state_dict(), model.state_dict()
    picture = av.memory(best, now)
    assert labels(picture) == ['best["weight"]', 'now["weight"]']


def test_leaves_that_were_not_passed_get_names_from_the_scope():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    first, scale = model[0], torch.ones(1, requires_grad=True)
    loss = model(first(scale)) * torch.ones(1, requires_grad=True)
    picture = av.graph(loss)
    assert picture.reached == ["model.0.weight", "model.1.weight", "scale", "leaf 1"]


def test_locals_that_the_caller_holds_are_left_alone():
    x = torch.ones(1)
    held = locals()
    av.memory(x)
    assert held["x"] is x


@pytest.mark.parametrize("look", [av.graph, av.memory, av.compare, av.grads, av.relation])
def test_anything_else_is_refused_by_name(look):
    x = torch.ones(1)
    with pytest.raises(TypeError, match=r"`x.item\(\)`: it is of type float. It accepts"):
        look(x, x.item())


@dataclass
class Output:
    logits: object
    cache: object = None


def test_an_output_may_hold_other_things_beside_its_tensors():
    w = torch.ones(2, requires_grad=True)
    y, pair = (w * 2).sum(), namedtuple("pair", "steps logits")
    for out, label in [
        (Output(y, object()), "out.logits"),
        ({"mode": "train", "loss": None, "logits": y, "past": [(None, 3)]}, "logits"),
        (pair(3, y), "out[1]"),
    ]:
        assert av.graph(out, w).sentence == f"{label}.backward() reaches w."
    out = Output(None, "text")
    with pytest.raises(TypeError, match="`out.logits`: it is None"):
        av.graph(y, out)
    with pytest.raises(TypeError, match="wrap it in list"):
        av.memory([y, nn.Linear(1, 1).parameters()])


def test_other_bad_calls_name_their_cause():
    model, x, loop = nn.Linear(1, 1), torch.ones(1), []
    loop.append(loop)
    with pytest.raises(TypeError, match="`x.grad`: it is None"):
        av.memory(x, x.grad)
    with pytest.raises(TypeError, match="wrap it in list"):
        av.grads(model.parameters())
    with pytest.raises(TypeError, match="needs something"):
        av.memory()
    with pytest.raises(ValueError, match="needs a tensor to start from.*only model"):
        av.graph(model)
    with pytest.raises(ValueError, match="detail='all'"):
        av.graph(x, detail="all")
    with pytest.raises(ValueError, match="contain itself"):
        av.memory(loop)


X, MODEL, LOOP = torch.ones(1), nn.Linear(1, 1), []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (lambda: av.memory(), "memory"),
        (lambda: av.memory(*[None]), "memory"),
        (lambda: av.memory(LOOP), "memory"),
        (lambda: av.grads(MODEL.parameters()), "grads generator"),
        (lambda: av.graph([]), ""),
        (lambda: av.graph(X, detail="all"), "all"),
        (lambda: av.graph(X, open=MODEL), "Linear"),
        (lambda: av.compare(X), ""),
        (lambda: av.relation(X, 1), "int"),
    ],
)
def test_a_refusal_comes_from_templates(call, names):
    with pytest.raises((TypeError, ValueError)) as english:
        call()
    with scrambled(), pytest.raises(english.type) as other:
        call()
    assert unicodedata.normalize("NFKC", str(other.value)) == str(english.value)
    assert plain_words(str(other.value)) == set(names.split())


def test_the_data_do_not_depend_on_the_language():
    def data():
        w = torch.ones(2, requires_grad=True)
        picture = av.graph((w * torch.ones(2, requires_grad=True)).exp(), w.detach() * 1)
        odd = av.memory(w, w.detach().numpy(), torch.eye(2).to_sparse())
        return picture._graph, picture.reached, odd._memory, av.relation(w, w.data)

    english = data()
    with scrambled():
        assert data() == english


TWO_OF_A_NAME = """
x = torch.ones(1, requires_grad=True)
def f(x):
    getattr(x.exp(), "backward")()
f(x * 2)
"""


def test_a_trace_labels_its_tensors_in_any_language(shell):
    def labels():
        cell = MagicCell(shell, "trace", TWO_OF_A_NAME)
        memories = [step.memory for step in follow(cell)[0].steps]
        return [view.label for each in memories for s in each.storages for view in s.views]

    english = labels()
    with scrambled():
        other = labels()
        with pytest.raises(UsageError) as refusal:
            shell.run_cell_magic("trace", "1", "pass")
    assert {"x (in f)", "the loss"} <= set(english)
    assert [unicodedata.normalize("NFKC", label) for label in other] == english
    assert plain_words(" ".join([*other, str(refusal.value)])) == {"trace"}


def test_what_is_written_out_in_a_list_is_never_passed_over():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(TypeError, match=r"cannot show `x.grad`: it is None"):
        av.memory([x, x.grad])
