"""The title of a box of ops: its modules where that is true to the arrows, and else its ops."""

from ...sentences import listing, say
from ...snapshots import Path
from ..terms import name, op_name
from .outline import Outline
from .stretches import Stretch
from .wiring import FEW, NEVER_CALLED, VIEWS

_RESHAPES = VIEWS | {
    f"{op}Backward{version}"
    for op in ("Transpose", "Permute", "Expand", "Squeeze", "Unsqueeze", "Clone", "Unbind", "Split")
    for version in "01"
}


class Titles:
    def __init__(self, outline: Outline) -> None:
        self._outline, self._wiring, self._graph = outline, outline.wiring, outline.wiring.graph

    def by_ops(self, part: Stretch) -> str:
        ops = part.ops[: self._outline.period(part) or None]
        if len(ops) > FEW:
            telling = self._telling(ops) or list(ops)
            if len(telling) > FEW - 1:
                return f"{self._op(telling[0])} … {self._op(telling[-1])}"
            return ", ".join(map(self._op, telling))
        return ", ".join(map(self._op, ops))

    def by_modules(self, part: Stretch) -> str:
        """Empty where no module's name would tell what it is."""
        module, wiring = part.module, self._wiring
        if not part.layers:
            return ""
        is_tied = not part.modules[1:] and all(map(self._is_tied, part.parameters))
        is_whole = part.is_whole and not is_tied
        if not part.modules[1:] and len(part.ops) <= FEW and not is_whole:
            return ""
        period = self._outline.period(part)
        is_home = all(map(wiring.home.__contains__, part.ops[: period or None]))
        is_row = not period and self._outline.arrangement(part)
        if part.modules[1:]:
            module = part.block
        if is_whole and not is_row:
            words = _dotted(module)
        elif (part.claims.all_feed or is_row) and (children := self._children(part)):
            words = children
        elif module:
            words = say("part of {module}", module=_dotted(part.module))
        else:
            return ""
        if not (is_home and part.claims.is_layer):
            return say("{module}, and other operations", module=words)
        if is_row:
            module = self._outline.members(part)[0].block
        elif not is_whole:
            return words
        title = f"{words} ({name(wiring.classes[module])})"
        if part.modules[1:] or period:
            return title
        before = self._telling(range(part.start, part.layers[0])) if len(part.entries) > 1 else []
        after = self._telling(range(part.layers[-1] + 1, part.stop))
        if len(before) + len(after) > 2:
            return title
        return ", ".join([*map(self._op, before), title, *map(self._op, after)])

    def _children(self, part: Stretch) -> str:
        """Gives "model.a, b" or "model.3 … 9", if it is made of whole modules."""
        wiring, depth = self._wiring, len(part.module)
        held = wiring.counted_below(part.parameters)
        children: dict[Path, None] = {}
        for path in part.modules:
            steps = (path[:length] for length in range(depth + 1, len(path) + 1))
            whole = (step for step in steps if held[step] >= wiring.taken_below[step] > 0)
            if not (child := next((c for c in whole if wiring.classes[c] not in NEVER_CALLED), ())):
                return ""
            children[child] = None
        first, *others = children
        names = [_dotted(first), *(_dotted(child[depth:]) for child in others)]
        if not depth:
            return listing(names, 3)
        last = others[-1] if others else first
        is_numbered = first[:-1] == last[:-1] and last[-1].isdigit()
        if len(names) <= (2 if is_numbered or self._outline.arrangement(part) else 3):
            return ", ".join(names)
        if not is_numbered:  # names go in the order in which they ran
            return f"{names[0]} … {names[-1]}"
        # A range of numbers must leave out none that is in the graph.
        family = [child for child in wiring.children[first[:-1]] if wiring.taken_below[child]]
        ends = sorted((family.index(first), family.index(last)))
        is_exact = children.keys() == set(family[ends[0] : ends[1] + 1])
        return f"{names[0]} … {name(last[-1])}" if is_exact else ""

    def _is_tied(self, ref: int) -> bool:
        return any("." in alias for alias in self._graph.leaves[~ref].aliases)

    def _telling(self, ops: range) -> list[int]:
        return [number for number in ops if self._graph.ops[number].grad_fn not in _RESHAPES]

    def _op(self, number: int) -> str:
        graph = self._graph
        op = graph.ops[number]
        if op.grad_fn == "ToCopyBackward0" and op.inputs:
            ref = op.inputs[0]
            origin = graph.ops[ref].device if ref >= 0 else graph.leaves[~ref].device
            if origin != op.device:
                return say("Copy from {device}", device=origin)
        return op_name(op.grad_fn)


def _dotted(module: Path) -> str:
    return name(".".join(module))
