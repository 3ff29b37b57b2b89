"""The blocks of memory that a tensor keeps alive, whatever its layout."""

from typing import Any, NamedTuple

import torch
from torch import nn

from .storages import TRUE_ADDRESSES, storage_address, storage_identity
from .tensors import is_transform_wrapper

_BY_ROW = "crow_indices", "col_indices", "values"
_BY_COLUMN = "ccol_indices", "row_indices", "values"
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),  # which need no coalescing
    torch.sparse_csr: _BY_ROW,
    torch.sparse_bsr: _BY_ROW,
    torch.sparse_csc: _BY_COLUMN,
    torch.sparse_bsc: _BY_COLUMN,
}


class Allocation(NamedTuple):
    """A whole storage. Two on one device overlap exactly where they have bytes in common."""

    device: str
    start: int
    stop: int


def allocations(tensor: Any) -> list[Allocation] | None:
    """None where torch does not show them."""
    if nn.parameter.is_lazy(tensor):
        return []
    if is_transform_wrapper(tensor):
        return None
    try:
        if parts := _parts(tensor):
            found = [allocations(part) for part in parts]
            return None if None in found else [each for some in found for each in some or ()]
        storage = tensor.untyped_storage()
        size, device = int(storage.nbytes()), storage.device
        if not size:
            return []
        start = storage_identity(storage) << 64  # apart from all others
        if device.type in TRUE_ADDRESSES:
            start = storage_address(tensor)
    except (RuntimeError, TypeError, ValueError):
        return None
    return [Allocation(str(device), start, start + size)] if start else None


def _parts(tensor: Any) -> list[torch.Tensor]:
    """The tensors in which a sparse one, or a subclass that wraps others, has its bytes."""
    if hasattr(type(tensor), "__tensor_flatten__"):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [each for each in inner if isinstance(each, torch.Tensor)]
    return [getattr(tensor.detach(), name)() for name in _SPARSE_PARTS.get(tensor.layout, ())]
