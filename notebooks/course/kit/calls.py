"""Watch a check call the learner's code, so that a verdict can show the input and the line."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from textwrap import shorten
from types import FrameType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import autograd, nn

from .belongings import Change, Complaint, invariants
from .switches import Switches

_MOST_ELEMENTS_SHOWN = 12
_MOST_CHARACTERS_SHOWN = 150
_CHARACTERS_IN_A_ROW = 88


@dataclass(frozen=True)
class AnswerLine:
    """`number` counts from the top of the line's cell."""

    number: int
    text: str


@dataclass
class AnswerCall:
    """`text` shows the arguments as they went in.

    `complaints` are about state that is left changed, each with the line that changed it.
    """

    number: int
    text: str
    returned_by: AnswerLine | None = None
    complaints: dict[Complaint, AnswerLine] = field(default_factory=dict)


def _is_learners(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__"


def _line(frame: FrameType, number: int) -> AnswerLine:
    return AnswerLine(number, linecache.getline(frame.f_code.co_filename, number).strip())


def learners_line(error: BaseException) -> AnswerLine | None:
    """The innermost line of the learner's own that `error` came through."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_learners(each[0])]
    return _line(*frames[-1]) if frames else None


def came_from_backward(error: BaseException) -> bool:
    entrances = {inspect.unwrap(each).__code__ for each in (autograd.backward, autograd.grad)}
    return any(frame.f_code in entrances for frame, _ in traceback.walk_tb(error.__traceback__))


def methods(kind: type) -> list[FunctionType]:
    """The functions in a class's own body, with the static ones of an autograd `Function`."""
    members = (getattr(each, "__func__", each) for each in vars(kind).values())
    return [each for each in members if inspect.isfunction(each)]


@contextmanager
def watching(answer: object, may_change: Collection[Change]) -> Iterator[list[AnswerCall]]:
    """Give a list that gains each call of `answer`, or of one of its methods.

    Tracing sees methods too, and hands the check the answer itself, not a wrapper.
    """
    members = methods(answer) if isinstance(answer, type) else [answer]
    own = {inspect.unwrap(each).__code__ for each in members if inspect.isfunction(each)}
    calls: list[AnswerCall] = []
    inside = False

    def enter(frame: FrameType, _event: str, _argument: object) -> Any:
        nonlocal inside
        # With no code of its own, the answer may be a custom function's `apply`.
        is_answer = frame.f_code in own if own else frame.f_code.co_name != "backward"
        if inside or not _is_learners(frame) or not is_answer:
            return None
        inside = True
        arguments = _arguments(frame)
        calls.append(call := AnswerCall(len(calls) + 1, _call_text(frame, arguments)))
        switches, last_line = Switches(), _line(frame, frame.f_lineno)
        kept = [
            each
            for name, value in arguments.items()
            for each in invariants(name, value)
            if each.kind not in may_change
        ]

        def follow(frame: FrameType, event: str, result: object) -> Any:
            nonlocal inside, last_line
            now = switches.complaints() + [each.complaint for each in kept if not each.holds()]
            call.complaints = {each: call.complaints.get(each, last_line) for each in now}
            last_line = _line(frame, frame.f_lineno)
            if event == "line" and last_line.text.startswith("return"):
                call.returned_by = last_line
            elif event == "return":
                inside = False
                if result is None:
                    call.returned_by = None
            return follow

        return follow

    previous = sys.gettrace()
    sys.settrace(enter)
    try:
        yield calls
    finally:
        sys.settrace(previous)


def _arguments(frame: FrameType) -> dict[str, object]:
    names, rest, _, values = inspect.getargvalues(frame)
    given = [name for name in [*names, rest] if name and name not in ("self", "ctx")]
    return {name: values[name] for name in given if name in values}


def _call_text(frame: FrameType, arguments: dict[str, object]) -> str:
    name = frame.f_code.co_qualname
    parts = [
        f"{parameter}={shorten(_sketch(value), _MOST_CHARACTERS_SHOWN, placeholder=' …')}"
        for parameter, value in arguments.items()
    ]
    rows = [f"{name}({''.join(parts[:1])}"]
    for part in parts[1:]:
        if len(f"{rows[-1]}, {part})") <= _CHARACTERS_IN_A_ROW:
            rows[-1] += f", {part}"
        else:
            rows[-1] += ","
            rows.append(f"    {part}")
    return "\n".join(rows) + ")"


def _sketch(value: object) -> str:
    """Like `repr`, but short, and with no address."""
    if isinstance(value, torch.Tensor):
        return f"tensor({', '.join(_tensor_facts(value))})"
    if isinstance(value, np.ndarray):
        return f"array(shape={value.shape}, dtype={value.dtype})"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_sketch, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float):
        return repr(float(f"{value:.3g}"))
    if isinstance(value, int | str | torch.device | torch.dtype | None):
        return repr(value)
    if type(value) is nn.Linear and value.bias is not None:
        return f"Linear({value.in_features}, {value.out_features})"
    if isinstance(value, nn.Module):
        children = (
            _sketch(child) if name.isdigit() else f"{name}={_sketch(child)}"
            for name, child in value._modules.items()  # `named_children` skips a repeated layer
        )
        return f"{type(value).__name__}({', '.join(children) or value.extra_repr()})"
    if isinstance(value, torch.optim.Optimizer):
        settings = (
            f"{name}={_sketch(value.defaults[name])}"
            for name, parameter in inspect.signature(type(value)).parameters.items()
            if value.defaults.get(name, parameter.default) != parameter.default
        )
        return f"{type(value).__name__}({', '.join(settings)})"
    return f"{type(value).__name__}(…)"


def _tensor_facts(tensor: torch.Tensor) -> Iterator[str]:
    # Reading values from another device is a transfer, which a check may be counting.
    if tensor.is_cpu and not tensor.is_sparse and 0 < tensor.numel() <= _MOST_ELEMENTS_SHOWN:
        yield _sketch(tensor.tolist())
    else:
        yield f"shape={tuple(tensor.shape)}"
    if tensor.dtype != torch.float32:
        yield f"dtype={tensor.dtype}"
    if not tensor.is_cpu:
        yield f"device={tensor.device}"
    if not tensor.is_sparse and (tensor.storage_offset() or not tensor.is_contiguous()):
        yield f"stride={tensor.stride()}, offset={tensor.storage_offset()}"
    if tensor.grad_fn:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"
    if tensor.is_leaf and tensor.grad is not None:
        yield f"grad={next(_tensor_facts(tensor.grad))}"
