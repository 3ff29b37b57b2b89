"""What a node saved for backward. No `_raw_saved_*` handle leaves this file: it would dangle."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch

from ..snapshots import SavedState
from .nodes import Slot, hides_what_it_saved, is_custom
from .tensors import may_lose_hooks


def saved_slots(node: Any) -> list[Slot]:
    """Each saved tensor, with the state in which backward would find it."""
    if hides_what_it_saved(node):
        return [("tensors", "unknown", None)]
    slots: list[Slot] = []
    for name, raw_attribute, attribute in _slots_of(node.__class__):
        try:
            raw = getattr(node, raw_attribute)
        except RuntimeError:
            # A custom Function raises after any backward pass, even if it had saved nothing.
            slots.append((name, "spent" if is_custom(node) else "freed", None))
            continue
        is_list = type(raw) is tuple
        if attribute is None or (any(map(_is_touchy, raw)) if is_list else _is_touchy(raw)):
            slots += [(name, "unknown", None)] if raw else []
            continue
        try:
            unpacked = getattr(node, attribute)
        except RuntimeError as error:
            state = _refusal(str(error))
            slots.append((name, state, raw.data if state == "modified" and not is_list else None))
            continue
        if is_list:
            slots += [(name, "intact", data) for each in raw if (data := each.data) is not None]
        elif unpacked is not None:
            slots.append((name, "intact", unpacked))
    return slots


def saved_unchecked(node: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """Each slot that still holds a tensor, with that tensor, whatever its version is now."""
    for name, raw_attribute, _ in _slots_of(node.__class__):
        try:
            raw = getattr(node, raw_attribute)
        except RuntimeError:  # a freed list of tensors
            continue
        for handle in raw if type(raw) is tuple else (raw,):
            # Unpacking a checkpoint would rerun its forward pass.
            if handle.unpack_hook is None and (tensor := handle.data) is not None:
                yield name, tensor


class NodeContents(NamedTuple):
    things: list[object]  # tensors, what hooks made of them, and the attributes of a `ctx`
    packed: int  # how many of the saved tensors went through a hook
    is_freed: bool


def contents_of(node: Any) -> NodeContents:
    """All that a node keeps alive for backward, as far as it shows. Nothing is unpacked."""
    things: list[object] = list(vars(node).values()) if is_custom(node) else []
    packed, is_freed = 0, False
    for _, raw_attribute, attribute in _slots_of(node.__class__):
        try:
            raw = getattr(node, raw_attribute)
            for handle in raw if type(raw) is tuple else (raw,):
                if (thing := handle.data) is not None or handle.unpack_hook is not None:
                    things.append(thing)
                    packed += handle.unpack_hook is not None
                elif handle is raw and attribute:
                    getattr(node, attribute)  # an empty slot raises only if it was once full
        except RuntimeError:
            is_freed = True
    return NodeContents(things, packed, is_freed)


def refuses(node: Any) -> bool:
    """After a backward pass has failed: whether a tensor that is saved here has a new version."""
    held = {name for name, _ in saved_unchecked(node)}
    try:
        for name, _, attribute in _slots_of(node.__class__):
            if name in held:
                getattr(node, attribute or "saved_tensors")
    except RuntimeError as error:
        return "inplace operation" in str(error)
    return False


@cache
def _slots_of(node_type: Any) -> list[tuple[str, str, str | None]]:
    """Each slot's name, the attribute with its handle, and the one that unpacks it."""
    if issubclass(node_type, torch._C._FunctionBase):
        clears = getattr(node_type._forward_cls, "clear_saved_tensors_on_access", False)
        return [("tensors", "_raw_saved_tensors", None if clears else "saved_tensors")]
    raw = [attribute for attribute in dir(node_type) if attribute.startswith("_raw_saved_")]
    return [(each.removeprefix("_raw_saved_"), each, each.removeprefix("_raw")) for each in raw]


def _is_touchy(handle: Any) -> bool:
    """Unpacking runs a hook, which may rerun a forward pass, and asks the tensor for its node."""
    if handle.unpack_hook is not None:
        return True
    return (tensor := handle.data) is not None and may_lose_hooks(tensor)


def _refusal(message: str) -> SavedState:
    if "modified by an inplace operation" in message:
        return "modified"
    return "freed" if "already been freed" in message else "unknown"
