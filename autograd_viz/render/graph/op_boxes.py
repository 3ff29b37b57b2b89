"""What a graph picture says about an op, or about several that are folded into one box."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import takewhile
from operator import attrgetter

from ...sentences import Template, listing, say, say_count
from ...snapshots import Gate, Leaf, Op, Path, Result
from ..style import FLOWS, GOOD, HAZARD, MUTED, STOPPED
from ..terms import name, op_name, shape
from .diagram import Box, BoxLine
from .folding import DAMAGE, GraphFolder, GraphPart, common
from .leaf_boxes import LeafBoxes, grad_line
from .saved_lines import saved_lines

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
    def __init__(self, folder: GraphFolder, leaves: LeafBoxes) -> None:
        self._folder, self._graph, self._leaves = folder, folder.graph, leaves
        self._classes = folder.classes
        self._results: dict[int, list[Result]] = defaultdict(list)
        for result in folder.graph.results:
            self._results[result.op].append(result)

    def box(self, part: GraphPart, leaves: list[int]) -> Box:
        graph, folder = self._graph, self._folder
        ops, number = [graph.ops[n] for n in part.ops], part.ops[-1]
        last, results = ops[-1], self._results.get(number, [])
        modules = folder.modules_of(part.ops)
        module = common(modules)
        home = common([folder.home.get(n, ())[:1] for n in part.body])
        # A tied weight does not tell which of its modules used it here.
        is_tied = (
            len(modules) == 1
            and bool(leaves)
            and all(_is_tied(graph.leaves[~ref]) for ref in leaves)
        )
        title = (
            self._title(part, ops, [] if is_tied else modules)
            if ops[1:] or leaves
            else self._op_title(number)
        )
        if names := listing(map(_result_name, results), 2):
            title += f" → {names}"
        sizes = last.shape if last.shape is not None or not results else results[0].shape
        several = last.shape is None and len(results) != 1
        lines = [BoxLine(_contents(part, ops) + ("" if several else f" · {shape(sizes)}"))]
        if not self._leaves.are_plain(leaves):
            lines += self._leaves.fates(leaves, home if is_tied else module, 3)
        gates = {graph.gates[n] for n in graph.gates.keys() & part.ops}
        lines += [
            BoxLine(words[len(ops) > 1](), MUTED if gate == "closed" else HAZARD.line)
            for gate, words in _GATES.items()
            if gate in gates
        ]
        lines += saved_lines(ops, module)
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
        return Box(
            title, tuple(lines), tone, dashed, hazard or is_root, frames, value, results=names
        )

    def _op_title(self, number: int) -> str:
        graph = self._graph
        op = graph.ops[number]
        if op.grad_fn == "ToCopyBackward0" and op.inputs:
            ref = op.inputs[0]
            origin = graph.ops[ref].device if ref >= 0 else graph.leaves[~ref].device
            if origin != op.device:
                return say("Copy from {device}", device=origin)
        return op_name(op.grad_fn)

    def _title(self, part: GraphPart, ops: list[Op], modules: list[Path]) -> str:
        module = common(modules)
        if module:
            dotted, kind = name(".".join(module)), name(self._classes[module])
            children = list(dict.fromkeys(path[: len(module) + 1] for path in modules))
            if not all(number in self._folder.home for number in part.body):
                return say("{module}, and other operations", module=dotted)
            if children[1:] and children[0] != module and part.siblings == len(children):
                kind = name(self._classes[children[0]])
                return f"{name('.'.join(children[0]))} … {name(children[-1][-1])} ({kind})"
            if children[1:] and len(children) < self._children[module]:
                return say("part of {module}", module=dotted)
            after = list(takewhile(lambda n: n not in self._folder.uses, reversed(part.ops)))
            if len(modules) == 1 and part.times == 1 and 0 < len(after) <= 2:
                return ", ".join([f"{dotted} ({kind})", *map(self._op_title, reversed(after))])
            return f"{dotted} ({kind})"
        if modules:
            return listing(dict.fromkeys(name(path[0]) for path in modules), 3)
        names = [self._op_title(n) for n in part.body[:5]]
        return ", ".join(names) if len(names) <= 4 else f"{names[0]} … {op_name(ops[-1].grad_fn)}"

    @cached_property
    def _children(self) -> Counter[Path]:
        """For each module, how many of its children (and itself) hold parameters that are used."""
        used = set(self._folder.uses.values())
        steps = {(path[:n], path[: n + 1]) for path in used for n in range(1, len(path) + 1)}
        return Counter(parent for parent, _ in steps)


def _is_tied(leaf: Leaf) -> bool:
    return any("." in alias for alias in leaf.aliases)


def _result_name(result: Result) -> str:
    label = name(result.label)
    return say("{name} (unused)", name=label) if result.unused else label


def _contents(part: GraphPart, ops: list[Op]) -> str:
    last, n = name(ops[-1].grad_fn), f"{len(ops):,}"
    if len(ops) == 1:
        return last
    if part.times > 1:
        return say_count(
            "{times} times the same {n} operation",
            "{times} times the same {n} operations",
            len(part.body),
            times=f"{part.times:,}",
        )
    if part.siblings > 1:
        return say("{modules} in a row, {n} operations", modules=f"{part.siblings:,}", n=n)
    if len(ops) <= 3:
        return say("last: {op}", op=last)
    return say("{n} operations, last: {op}", n=n, op=last)
