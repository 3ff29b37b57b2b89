"""What a snapshot holds of one tensor or array: its type, its role, its values and its gradient."""

import math
import warnings

import torch

from ..snapshots import Gradient, Role
from ..torch_access.nodes import node_name
from ..torch_access.storages import is_readable
from ..torch_access.tensors import Array, hidden_by, history, shape_of

_MOST_VALUES = 4
_NONE, _NOT_KEPT = Gradient("none"), Gradient("not kept")
_SAFE_NORM = 1e-12
_PIECE = 1 << 17  # over 50 million numbers at once, torch's float32 norm is 3% off


def device_of(array: Array) -> str:
    return str(array.device) if isinstance(array, torch.Tensor) else "cpu"


def dtype_of(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def role_of(array: Array) -> Role | str:
    if not isinstance(array, torch.Tensor):
        return Role.ARRAY
    node, known = history(array)
    if not known:
        return Role.UNKNOWN
    if node is not None:
        return node_name(node)
    return Role.LEAF if array.requires_grad else Role.NO_GRAPH


def number(value: object) -> str:
    """At most about six characters for an ordinary number."""
    if isinstance(value, complex):
        return f"{value.real:.2g}{value.imag:+.2g}j"
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"
    return str(value)


def numbers_text(values: object) -> str:
    """Of a number, or of nested lists of them."""
    if isinstance(values, list):
        return f"[{', '.join(map(numbers_text, values))}]"
    return number(values)


def few_values(tensor: torch.Tensor, most: int = _MOST_VALUES, dimensions: int = 1) -> str:
    """The values of a tiny tensor, else nothing."""
    shape = shape_of(tensor)
    if shape is None or len(shape) > dimensions or math.prod(max(n, 1) for n in shape) > most:
        return ""
    if not is_readable(tensor) or tensor.layout != torch.strided:
        return ""
    try:
        return numbers_text(tensor.tolist())
    except RuntimeError:
        return ""


def gradient_of(array: Array, *, measure: bool) -> Gradient:
    """Without `measure`, a large gradient is not read: it is only known to be there."""
    if not isinstance(array, torch.Tensor):
        return Gradient("none")
    node, known = history(array)
    if not known and hidden_by(array) == "transform":
        return Gradient("unknown")
    is_kept = array.retains_grad or (known and node is None)
    grad = array.grad if is_kept else _assigned_gradient(array) if measure else None
    if grad is None:
        return _NONE if is_kept else _NOT_KEPT
    if not measure:
        return Gradient("set", values=few_values(grad))
    return measured(grad, few_values(grad))


def measured(grad: torch.Tensor, values: str) -> Gradient:
    shape = shape_of(grad)
    if not is_readable(grad):
        return Gradient("unread", shape=shape)
    try:
        numbers = grad.detach() if grad.requires_grad else grad
        numbers = numbers.coalesce().values() if numbers.is_sparse else numbers
        norm = _norm(numbers)
        if not _SAFE_NORM < norm < math.inf:  # the squares may have underflowed or overflowed
            largest = numbers.abs().max().item() if numbers.numel() else 0.0
            if not math.isfinite(largest):
                return Gradient("not finite", None, values, shape, math.isnan(largest))
            norm = largest and _norm(numbers.abs() / largest) * largest
    except (RuntimeError, TypeError):
        return Gradient("unread", shape=shape)
    return Gradient("set" if norm else "zero", norm, values, shape)


def _norm(numbers: torch.Tensor) -> float:
    if numbers.numel() <= _PIECE:
        return torch.linalg.vector_norm(_widened(numbers)).item()
    as_stored = sorted(range(numbers.dim()), key=numbers.stride, reverse=True)
    pieces = map(_widened, numbers.permute(as_stored).reshape(-1).split(_PIECE))
    return math.hypot(*torch.stack(list(map(torch.linalg.vector_norm, pieces))).tolist())


def _widened(numbers: torch.Tensor) -> torch.Tensor:
    return numbers if numbers.element_size() > 2 else numbers.float()


def _assigned_gradient(result: torch.Tensor) -> torch.Tensor | None:
    """Backward leaves none on a result, but the user can put one there."""
    with warnings.catch_warnings(action="ignore"):
        return result.grad
