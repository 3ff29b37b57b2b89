"""What a graph picture says about an op, or about several that are folded into one box."""

from collections import defaultdict
from operator import attrgetter

from ...sentences import Template, listing, say, say_count
from ...snapshots import Gate, Result
from ..style import FLOWS, GOOD, HAZARD, MUTED, STOPPED
from ..terms import name, shape
from .diagram import Box, BoxLine
from .leaf_boxes import Fate, LeafBoxes, grad_line
from .outline import Arrangement, Outline
from .saved_lines import is_all_freed, saved_lines
from .stretches import Stretch
from .titles import Titles
from .wiring import DAMAGE

_ARRANGED = {
    Arrangement.IN_A_ROW: Template("{modules} in a row, {n} operations"),
    Arrangement.SIDE_BY_SIDE: Template("{modules} side by side, {n} operations"),
}
# For a box of one op, and for a box of several.
_GATES: dict[Gate, tuple[Template, Template]] = {
    "no derivative": (Template("has no derivative"), Template("a part has no derivative")),
    "closed": (
        Template("what it does inside is unknown, so it may stop the gradient"),
        Template("a part is hidden, and may stop the gradient"),
    ),
    "drops": (Template("sends no gradient back"), Template("a part sends no gradient back")),
}


class OpBoxes:
    def __init__(self, outline: Outline, leaves: LeafBoxes) -> None:
        self._outline, self._wiring, self._leaves = outline, outline.wiring, leaves
        self._graph, self._titles = outline.wiring.graph, Titles(outline)
        self.is_all_freed = is_all_freed(self._graph)
        self._results: dict[int, list[Result]] = defaultdict(list)
        for result in self._graph.results:
            self._results[result.op].append(result)

    def box(self, part: Stretch, leaves: list[int], *, is_overview: bool) -> Box:
        graph, module = self._graph, part.module
        ops, number = graph.ops[part.start : part.stop], part.stop - 1
        last, results = ops[-1], self._results.get(number, [])
        models = set(map(self._wiring.home.get, part.ops))
        home = (model,) if len(models) == 1 and (model := models.pop()) else ()
        named = self._titles.by_modules(part) if ops[1:] or leaves else ""
        title = named or self._titles.by_ops(part)
        if names := listing(map(_result_name, results), 2):
            title += f" → {names}"
        sizes = last.shape if last.shape is not None or not results else results[0].shape
        several = last.shape is None and len(results) != 1
        is_frozen = bool(named) and self._leaves.are_frozen(leaves)
        facts = [Fate.FROZEN.alone()] if is_frozen else []
        facts.append(self._contents(part, names_last=bool(results) or not named))
        lines = [BoxLine(" · ".join(facts if several else [*facts, shape(sizes)]))]
        if not part.claims.passes_on:
            lines.append(BoxLine(say("not every arrow in leads to every arrow out")))
        if not is_frozen:
            lines += self._leaves.fates(leaves, module if named else home, 3, is_named=bool(named))
        gates = {graph.gates[n] for n in graph.gates if n in part.ops}
        lines += [
            BoxLine(words[len(ops) > 1](), MUTED if gate == "closed" else HAZARD.line)
            for gate, words in _GATES.items()
            if gate in gates
        ]
        # What a module saved is small print in an overview, unless it tells two calls apart.
        is_plain = is_overview and bool(named) and not (ops[1:] and self._wiring.reuses_parameters)
        if not (is_overview and self.is_all_freed):
            lines += saved_lines(
                ops, module, tells_intact=not is_plain and (not ops[1:] or bool(named))
            )
        for result in results[:1]:
            if result.grad.state != "not kept":
                lines += grad_line(result.grad, values=True)
        kinds = set(map(attrgetter("reached", "trouble", "device"), ops))  # few, even in a loop
        reached = any(fate for fate, _, _ in kinds)
        is_doubtful = graph.doubtful.issuperset(part.ops)
        if last.reached is None:
            lines.append(BoxLine(say("unknown whether gradient gets here")))
        elif is_doubtful and not leaves:
            lines.append(BoxLine(say("gradient may get here"), FLOWS.line))
        hazard = any(trouble in DAMAGE for _, trouble, _ in kinds) or bool(gates - {"closed"})
        is_root = number == graph.root
        tone = HAZARD if hazard else GOOD if is_root else FLOWS if reached else STOPPED
        one_device = all(device == last.device for _, _, device in kinds)
        frames = self._leaves.frames(last.device, home) if one_device else ()
        value = graph.root_value if is_root else ""
        dashed = is_doubtful or not reached
        filled, places = hazard or is_root, (*part.ops, *leaves)
        return Box(title, tuple(lines), tone, dashed, filled, frames, value, None, names, places)

    def _contents(self, part: Stretch, *, names_last: bool) -> str:
        last, n = name(self._graph.ops[part.stop - 1].grad_fn), f"{len(part.ops):,}"
        if len(part.ops) == 1:
            return last
        if period := self._outline.period(part):
            return say_count(
                "{times} times the same {n} operation",
                "{times} times the same {n} operations",
                period,
                times=f"{len(part.ops) // period:,}",
            )
        if arrangement := self._outline.arrangement(part):
            return _ARRANGED[arrangement](modules=f"{len(self._outline.members(part)):,}", n=n)
        if not names_last:
            return say("{n} operations", n=n)
        if len(part.ops) <= 3:
            return say("last: {op}", op=last)
        return say("{n} operations, last: {op}", n=n, op=last)


def _result_name(result: Result) -> str:
    label = name(result.label)
    return say("{name} (unused)", name=label) if result.unused else label
