"""Snapshot the gradients of a deep model, layer by layer."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix

import torch

from ..snapshots import DeepModel, Gradient, Layer, Leaf, Path
from ..torch_access.nodes import is_accumulator
from ..torch_access.tensors import edge_of
from ..torch_access.walk import Walk
from .arguments import Arguments
from .module_members import Members

FEWEST_LAYERS = 6  # of a deep model
_MOST_IN_A_LAYER = 4  # weights; with more, a module is a stack itself, as a deep nn.LSTM is
_TELLING_FIRST = "not finite", "set", "unread", "unknown", "zero", "none", "not kept"

_Parameters = dict[int, Leaf]  # by the id of the tensor


def observe_depth(arguments: Arguments) -> tuple[tuple[Leaf, ...], tuple[DeepModel, ...]]:
    """Each parameter, and each model that is deep and has a gradient to draw."""
    members = Members(arguments)
    members.name_the_rest()
    leaves = {key: members.snapshot(member, measure=True) for key, member in members.by_id.items()}
    by_model: dict[str, _Parameters] = defaultdict(dict)
    for key, leaf in leaves.items():
        if leaf.owner or (leaf.requires_grad and not edge_of(members.by_id[key].array)):
            by_model[leaf.owner[0] if leaf.owner else ""][key] = leaf
    stacks = {label: _layers(parameters) for label, parameters in by_model.items()}
    deep = {label: layers for label, layers in stacks.items() if _is_deep(label, layers)}
    first_uses = _first_uses(arguments) if deep else {}
    models = (_in_order(*each, first_uses, members.modules) for each in deep.items())
    # Beside a deep model, a loss is there to give the order. Its lack of a `.grad` is no news.
    shown = (leaf for leaf in leaves.values() if not (deep and _is_loss(leaf)))
    return tuple(shown), tuple(models)


def _is_loss(leaf: Leaf) -> bool:
    return leaf.grad.state == "not kept" and leaf.shape is not None and math.prod(leaf.shape) == 1


def _is_matrix(leaf: Leaf) -> bool:
    shape = leaf.shape or ()
    return len(shape) == 2 or sum(size > 1 for size in shape) > 1


def _layers(parameters: _Parameters) -> dict[Path, _Parameters]:
    modules: dict[Path, _Parameters] = defaultdict(dict)
    for key, leaf in parameters.items():
        stem, _, ending = leaf.label.rpartition(".")  # as in `dict(model.named_parameters())`
        loose = stem if stem and ending in ("weight", "bias") else leaf.label
        modules[leaf.owner or (loose,)][key] = leaf
    layers = {}
    for path, own in modules.items():
        if (sum(map(_is_matrix, own.values())) or len(own)) <= _MOST_IN_A_LAYER:
            layers[path] = own
        else:
            for key, leaf in own.items():
                layers[*path, leaf.label.rpartition(".")[2]] = {key: leaf}
    return layers


def _is_deep(model: str, layers: dict[Path, _Parameters]) -> bool:
    leaves = [leaf for own in layers.values() for leaf in own.values()]
    depth = len(layers) if model else sum(map(_is_matrix, leaves))
    return depth >= FEWEST_LAYERS and any(
        leaf.grad.state in ("set", "not finite") for leaf in leaves
    )


def _first_uses(arguments: Arguments) -> dict[int, int]:
    """When each leaf was first used, in the graphs given. A freed graph still has its edges."""
    walk = Walk()
    nodes = walk.extend(filter(None, (edge_of(each) for _, each in arguments.of(torch.Tensor))))
    uses: dict[int, int] = {}
    for position, node in enumerate(nodes if walk.complete else ()):
        for source in filter(is_accumulator, walk.inputs[node]):
            uses.setdefault(id(source.variable), position)
    return uses


def _in_order(
    model: str, layers: dict[Path, _Parameters], uses: dict[int, int], classes: dict[Path, str]
) -> DeepModel:
    summaries = {path: _layer(path, list(own.values())) for path, own in layers.items()}
    positions, last, all_ran = {}, -1, True
    for path, own in layers.items():
        used = [uses[key] for key in own if key in uses]
        all_ran &= bool(used) or summaries[path].grad.state == "none"
        # A frozen layer is in no graph. It stays behind the one that was defined before it.
        positions[path] = last = min(used, default=last)
    if all_ran:
        in_order = sorted(layers, key=positions.__getitem__)
        return DeepModel(model, tuple(summaries[path] for path in in_order), "ran")
    joints = (tuple(commonprefix(pair)) for pair in pairwise(layers))
    is_chain = all(classes.get(joint) == "Sequential" for joint in joints)
    return DeepModel(model, tuple(summaries.values()), "ran" if is_chain else "defined")


def _layer(path: Path, leaves: Sequence[Leaf]) -> Layer:
    """One norm for all of them, so a bias with no gradient to speak of changes nothing."""
    state = min((leaf.grad.state for leaf in leaves), key=_TELLING_FIRST.index)
    norm = math.hypot(*(leaf.grad.norm or 0 for leaf in leaves))
    if not math.isfinite(norm):
        state = "not finite"
    has_matrix = any(_is_matrix(leaf) and leaf.grad.state == state for leaf in leaves)
    return Layer(".".join(path), Gradient(state, norm if state == "set" else None), has_matrix)
