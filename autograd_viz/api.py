"""The calls that look at live tensors. Each observes, and hands the snapshot to a drawing.

Looking changes nothing, and a result keeps no tensor alive.
"""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import nn
from torch.optim import Optimizer

from .observe.arguments import label_arguments
from .observe.backward import PassWatch
from .observe.depth import observe_depth
from .observe.graph import observe_graph
from .observe.holdings import observe_holdings
from .observe.memory import observe_memory
from .observe.module_members import module_label
from .observe.relations import Relator, observe_comparison
from .render.backward.picture import BackwardPicture
from .render.depth.table import DepthTable
from .render.graph.picture import GraphPicture
from .render.memory.held_picture import memory_picture
from .render.memory.picture import MemoryPicture
from .render.tables.comparison import ComparisonTable
from .render.tables.gradients import GradientTable
from .sentences import say
from .snapshots import Relation
from .torch_access.collector import collector_paused
from .torch_access.frames import caller_of
from .torch_access.modes import unobserved
from .torch_access.tensors import Array


def graph(
    *things: object,
    detail: Literal["auto", "ops"] = "auto",
    open: nn.Module | str | None = None,
) -> GraphPicture:
    """Draw the autograd graph behind a tensor.

    Example:
        >>> import torch, autograd_viz as av
        >>> w, b = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
        >>> loss = (w + b.detach()).sum()
        >>> picture = av.graph(loss, w, b)
        >>> picture.sentence
        'loss.backward() reaches w, but not b.'
        >>> picture.reached, picture.unreached
        (['w'], ['b'])

    Args:
        *things: Tensors, NumPy arrays, modules, optimizers, and lists, tuples or dicts of them.
            The first tensor is the one that `backward()` would start from. The rest add context,
            in grey where that gradient will not reach.
        detail: "auto" folds a large graph until it fits a screen. "ops" shows every node.
        open: A module, its name or a unique ending of its name, to look inside.

    Returns:
        A picture that shows itself in a notebook. `str()` gives it as text, and `.sentence` its
        closing line. It has `.svg`, `.save(path)` for .svg, .png, .pdf and .dot, and
        `.to_graphviz()`. `.reached` and `.unreached` list the leaves that will and will not get a
        gradient, `.doubtful` those of `.reached` behind a node that may stop it, and `.unknown`
        those for which torch hides the answer. `.complete` is False past 50,000 nodes.

    Raises:
        TypeError: There is no argument, or one of another type.
        ValueError: There is no tensor, `detail` is neither word, `open` is not in the picture, or
            the graph is too large for "ops".
    """
    if detail not in ("auto", "ops"):
        raise ValueError(
            say('graph() got detail={given}. It accepts "auto" or "ops".', given=repr(detail))
        )
    with unobserved(), collector_paused():
        arguments = label_arguments("graph", things, caller_of(graph))
        snapshot = observe_graph(arguments, every_node=detail == "ops")
    if isinstance(open, nn.Module):
        open = module_label(open, arguments, {path[0] for path, _ in snapshot.modules})
    return GraphPicture(snapshot, detail=detail, opened=open)


def backward(
    loss: torch.Tensor,
    *things: object,
    gradient: torch.Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: torch.Tensor | Iterable[torch.Tensor] | None = None,
) -> BackwardPicture:
    """Run `loss.backward()`, once, and step through what it did.

    Example:
        >>> import torch, autograd_viz as av
        >>> w = torch.tensor(5.0, requires_grad=True)
        >>> loss = w * 3 + w
        >>> done = av.backward(loss)
        >>> done.steps[1].sentence
        'Mul got 1. Mul sends 1 × 3 = 3 to w.'
        >>> w.grad
        tensor(4.)

    Args:
        loss: The tensor to start from.
        *things: Tensors, NumPy arrays, modules, optimizers, and lists, tuples or dicts of them.
            They add names and context, as in `graph`.
        gradient: As in `Tensor.backward`.
        retain_graph: As in `Tensor.backward`.
        create_graph: As in `Tensor.backward`.
        inputs: As in `Tensor.backward`.

    Returns:
        A picture of the finished pass, with `.sentence`, `.svg`, `.save(path)` and
        `.to_graphviz()`. A notebook shows it as a stepper, and `str()` tells every step. `.steps`
        has a picture for each node that ran, in that order, or for each box of a folded graph.

    Raises:
        TypeError: `loss` is no tensor, or one of `things` is of another type.
        Exception: Whatever `loss.backward()` raises. The steps up to there are shown first.
    """
    with unobserved(), collector_paused():
        watch = PassWatch(loss, things, caller_of(backward), gradient)
    options = {"creates_graph": create_graph, "is_restricted": inputs is not None}
    try:
        with watch:
            loss.backward(gradient, retain_graph, create_graph, inputs)
    except Exception:
        if (seen := watch.snapshot(**options)).runs:
            from IPython.display import display  # which prints, outside a notebook

            display(BackwardPicture(seen))
        raise
    return BackwardPicture(watch.snapshot(**options))


def memory(*things: object) -> MemoryPicture:
    """Draw who shares which bytes, or what holds the memory of a training step.

    For tensors or a tiny module, each storage is a strip of cells, and each tensor marks the cells
    that it addresses. For a loss, a model or an optimizer, bars show the bytes of each module.

    Example:
        >>> import torch, autograd_viz as av
        >>> x = torch.arange(6.0)
        >>> tail, copy = x[4:], x.clone()
        >>> av.memory(x, tail, copy).sentence
        '3 tensors, 2 storages. x and tail share memory.'
        >>> layer = torch.nn.Linear(100, 10)
        >>> loss = layer(torch.ones(50, 100)).sum()
        >>> av.memory(loss, layer).held
        {'parameters': 4040, 'buffers': 0, 'gradients': 0, 'optimizer': 0, 'saved': 20000}

    Args:
        *things: Tensors, NumPy arrays, modules, optimizers, and lists, tuples or dicts of them.
            A module brings its parameters, buffers and plain tensor attributes, an optimizer its
            state, and a loss the tensors that its graph has saved.

    Returns:
        A picture that shows itself in a notebook. `str()` gives it as text, and `.sentence` its
        closing line. It has `.svg`, `.save(path)` for .svg, .png, .pdf and .dot, and
        `.to_graphviz()`. `.held` gives the bytes by "parameters", "buffers", "gradients",
        "optimizer" and "saved". Each storage counts once, whole, under the first that fits.

    Raises:
        TypeError: There is no argument, or one of another type.
    """
    with unobserved(), collector_paused():
        arguments = label_arguments("memory", things, caller_of(memory))
        return memory_picture(observe_memory(arguments), observe_holdings(arguments))


def compare(*things: object) -> ComparisonTable:
    """Tabulate how each tensor is related to the first.

    Example:
        >>> import torch, autograd_viz as av
        >>> w = torch.ones(3, requires_grad=True)
        >>> detached, cloned = w.detach(), w.clone()
        >>> av.compare(w, detached, cloned).sentence
        'Sharing memory with w: detached. Sending gradient back to w: cloned.'

    Args:
        *things: Tensors, NumPy arrays, modules, optimizers, and lists, tuples or dicts of them.

    Returns:
        A table that shows itself in a notebook. `str()` gives it as text, and `.sentence` its
        closing line. Its columns are the three relations: memory, graph and version counter.

    Raises:
        TypeError: There is no argument, or one of another type.
        ValueError: There are fewer than two tensors or arrays.
    """
    with unobserved():
        arguments = label_arguments("compare", things, caller_of(compare))
        return ComparisonTable(observe_comparison(arguments))


def grads(*things: object) -> GradientTable:
    """Tabulate each parameter's gradient, and the optimizer that steps it.

    For a model of six layers or more, also draw each layer's gradient norm on a log scale.

    Example:
        >>> import torch, autograd_viz as av
        >>> w, b = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
        >>> (0 * w).sum().backward()
        >>> av.grads(w, b).sentence
        'There is a .grad on w, but not on b. All zeros: w.'

    Args:
        *things: Tensors, NumPy arrays, modules, optimizers, and lists, tuples or dicts of them.
            A loss puts the layers in the order in which they ran, even after `backward()`.

    Returns:
        A table that shows itself in a notebook. `str()` gives it as text, and `.sentence` its
        closing line. It tells None from zeros, and points out NaN, a gradient that no optimizer
        uses, and a frozen parameter that will still move. For a deep model it says where the
        gradient vanishes, explodes or stands out, and `.chart` is the picture, with `.svg` and
        `.save(path)`. Otherwise `.chart` is None.

    Raises:
        TypeError: There is no argument, or one of another type.
    """
    with unobserved():
        arguments = label_arguments("grads", things, caller_of(grads))
        optimizers = tuple(label for label, _ in arguments.of(Optimizer))
        leaves, deep = observe_depth(arguments)
    return DepthTable(leaves, optimizers, deep) if deep else GradientTable(leaves, optimizers)


def relation(a: Array, b: Array) -> Relation:
    """The facts about two tensors or arrays, as data.

    Example:
        >>> import torch, autograd_viz as av
        >>> w = torch.ones(3, requires_grad=True)
        >>> facts = av.relation(w, w.data)
        >>> facts.shares_memory, facts.shares_version, facts.connected
        (True, False, False)

    Args:
        a: A tensor or NumPy array.
        b: Another. The order matters only to `connected`: whether `b` sends gradient to `a`.

    Returns:
        A `Relation`, with `same_object`, `shares_memory`, `same_storage`, `shares_version` and
        `connected`. Each but the first is None where it cannot be known.

    Raises:
        TypeError: `a` or `b` is neither a tensor nor an array.
    """
    for position, value in enumerate((a, b)):
        if not isinstance(value, Array):
            written = caller_of(relation).arguments or ()
            name = written[position].text if position < len(written) else "ab"[position]
            raise TypeError(
                say(
                    "relation() cannot relate `{name}`: it is of type {type}. "
                    "It accepts two tensors or NumPy arrays.",
                    name=name,
                    type=type(value).__name__,
                )
            )
    with unobserved():
        return Relator(a).relate(b)
