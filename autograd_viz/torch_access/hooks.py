"""Hooks on nodes and leaves, and the backward pass that is calling one."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

_C: Any = torch._C

# A pass that starts inside another one, as a reentrant checkpoint's does, has a number of its own.
running_pass: Callable[[], int] = _C._current_graph_task_id


def hook_around(
    node: Any, first: Callable[..., None], last: Callable[..., None]
) -> list[RemovableHandle]:
    """Call `last` after the hooks that the node has, and if it has any, `first` before them."""
    handles = [node.register_hook(last)]
    hooks = handles[0].hooks_dict_ref()
    if len(hooks) > 1:
        behind = list(hooks)
        handles.append(node.register_hook(first))
        for key in behind:
            hooks[key] = hooks.pop(key)  # torch reads the plain dict, so `move_to_end` is no use
    return handles


def is_unhooked(leaf: torch.Tensor, ours: Iterable[RemovableHandle]) -> bool:
    """Whether the leaf has no hook, and its node none but those of these handles."""
    is_alone = all(len(handle.hooks_dict_ref() or ()) == 1 for handle in ours)
    return is_alone and not leaf._backward_hooks and not has_hooks_after_adding(leaf)


def has_hooks_after_adding(leaf: torch.Tensor) -> bool:
    return bool(leaf._post_accumulate_grad_hooks)
