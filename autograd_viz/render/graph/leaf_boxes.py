"""What a graph picture says about leaves, and about the modules and devices around them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cached_property
from itertools import pairwise
from math import prod

from ...sentences import Template, listing, say
from ...snapshots import Gradient, Graph, Leaf, Path
from ..style import BYTES, FLOWS, STOPPED
from ..terms import by_module, device_words, name, parameters, shape, tensors
from .diagram import Box, BoxLine, Frame
from .wiring import common


class Fate(Enum):
    """What backward does for a leaf: in the leaf's own box, and after names in another."""

    WILL = Template("will get a gradient"), Template("{names} will get a gradient")
    MAY = Template("may get a gradient"), Template("{names} may get a gradient")
    WILL_NOT = Template("will get no gradient"), Template("{names} will get no gradient")
    UNKNOWN = Template("gradient unknown"), Template("{names}: gradient unknown")
    NO_PASS = Template("requires grad"), Template("{names}: requires grad")
    PASS_FAILS = Template("in the graph"), Template("{names}: in the graph")
    FROZEN = Template("frozen"), Template("{names}: frozen")
    ARRAY = Template("NumPy array"), Template("{names}: NumPy array")
    NO_GRAPH = Template("no graph"), Template("{names}: no graph")

    def __init__(self, alone: Template, of_names: Template) -> None:
        self.alone, self.of_names = alone, of_names


_EXPECTED = {Fate.WILL, Fate.PASS_FAILS}  # of a parameter; the closing sentence counts these


class LeafBoxes:
    def __init__(self, graph: Graph, *, fails: bool) -> None:
        self._graph, self._fails = graph, fails
        self._devices = {op.device for op in graph.ops} | {leaf.device for leaf in graph.leaves}

    def _fate(self, ref: int) -> Fate:
        graph = self._graph
        leaf, reached = graph.leaves[~ref], graph.reaches(ref)
        if reached is None:
            return Fate.UNKNOWN
        if leaf.requires_grad and graph.root < 0 and graph.reaches(graph.root):
            return Fate.NO_PASS
        if reached and self._fails:
            return Fate.PASS_FAILS
        if reached:
            return Fate.MAY if ref in graph.doubtful else Fate.WILL
        if leaf.requires_grad:
            return Fate.WILL_NOT
        return Fate.FROZEN if leaf.is_parameter else Fate.ARRAY if leaf.is_array else Fate.NO_GRAPH

    @cached_property
    def _plain(self) -> set[int]:
        """The parameters of which the name of their module says all that there is to say."""
        leaves = enumerate(self._graph.leaves)
        untied = (~number for number, leaf in leaves if leaf.owner and not leaf.aliases)
        return {ref for ref in untied if self._fate(ref) in _EXPECTED}

    @cached_property
    def _are_all_as_expected(self) -> bool:
        leaves = enumerate(self._graph.leaves)
        return all(self._fate(~number) in _EXPECTED for number, leaf in leaves if leaf.owner)

    @cached_property
    def note(self) -> str:
        """What is true of every `.grad`, where several boxes would have said it."""
        leaves = [leaf for leaf in self._graph.leaves if leaf.requires_grad]
        grads = [leaf.grad for leaf in leaves] + [result.grad for result in self._graph.results]
        states = {grad.state for grad in grads} - {"not kept"}
        loose = sum(not leaf.owner for leaf in leaves)
        if states == {"none"} and loose > 1:
            return say("Every .grad is None now.")
        if states == {"set"} and not loose and leaves[1:]:
            return say("Every parameter that requires grad already has a .grad.")
        return ""

    def box(self, ref: int, every_node: bool) -> Box:
        graph = self._graph
        leaf, reached = graph.leaves[~ref], graph.reaches(ref)
        tone = FLOWS if reached else STOPPED
        fate = "" if leaf.owner and self._are_all_as_expected else f" · {self._fate(ref).alone()}"
        lines = [BoxLine(shape(leaf.shape) + fate, tone.line)]
        if aliases := listing(map(name, leaf.aliases), 2):
            lines.append(BoxLine(say("also called {names}", names=aliases)))
        has_news = leaf.grad.state == "set" or (leaf.requires_grad and not leaf.owner)
        if has_news and not (self.note and leaf.requires_grad):
            lines += grad_line(leaf.grad, values=not leaf.owner)
        if graph.optimizers and leaf.requires_grad and self._steppers.get(leaf.owner[:1]) is None:
            lines.append(BoxLine(self._stepped_by(leaf.optimizers)))
        if every_node and leaf.requires_grad and ref in self._all_inputs:
            lines.append(BoxLine("AccumulateGrad"))
        title = name(_relative(leaf, leaf.owner[:1]))
        frames = self.frames(leaf.device, leaf.owner)
        dashed = not reached or ref in graph.doubtful
        return Box(title, tuple(lines), tone, dashed, frames=frames, leaf=leaf)

    def are_frozen(self, refs: list[int]) -> bool:
        return bool(refs) and all(self._fate(ref) is Fate.FROZEN for ref in refs)

    def pile(self, refs: list[int]) -> Box:
        leaves = [self._graph.leaves[~ref] for ref in refs]
        owner = common([leaf.owner for leaf in leaves])[:1]
        count = parameters if all(leaf.is_parameter for leaf in leaves) else tensors
        title = say("{leaves}, not seen in the graph", leaves=count(len(refs)))
        devices = {leaf.device for leaf in leaves}
        frames = self.frames(devices.pop(), owner) if len(devices) == 1 else ()
        around = common(leaf.owner for leaf in leaves)[:-1]
        within = around if around[2:] else owner  # under wrappers, long names are mostly the same
        return Box(title, tuple(self.fates(refs, within, 8)), STOPPED, True, frames=frames)

    def fates(
        self, refs: list[int], within: Path, most: int, *, is_named: bool = False
    ) -> Iterator[BoxLine]:
        """The odd ones are named. In a box that names their module, the usual ones are left out."""
        leaves = self._graph.leaves
        if is_named and self._plain.issuperset(refs):
            return
        groups = defaultdict(list)
        for ref in sorted(refs, reverse=True):
            groups[self._fate(ref), self._graph.reaches(ref)].append(ref)
        sizes = {key: sum(prod(leaves[~r].shape or ()) for r in groups[key]) for key in groups}
        order = sorted(groups, key=lambda key: (sizes[key], key[0] in _EXPECTED))
        for fate, reached in order:
            members, is_usual = groups[fate, reached], (fate, reached) == order[-1]
            if is_named and is_usual and self._plain.issuperset(members):
                continue
            count = (parameters if leaves[~members[0]].is_parameter else tensors)(len(members))
            if is_named and is_usual and fate is Fate.FROZEN and order[1:] and members[3:]:
                yield BoxLine(say("the other parameters are frozen"), STOPPED.line)
                continue
            if len(members) <= 3:
                words = ", ".join(_with_alias(leaves[~ref], within) for ref in members)
            elif reached and is_usual:
                words = count
            else:
                words = self._many(members, count, within, most, refs if is_named else None)
            yield BoxLine(fate.of_names(names=words), (FLOWS if reached else STOPPED).line)

    def _many(
        self, members: list[int], count: str, within: Path, most: int, boxed: list[int] | None
    ) -> str:
        leaves, chosen = self._graph.leaves, set(members)
        names = [_relative(leaves[~ref], within) for ref in members]
        others = {
            ~number: _relative(leaf, within)
            for number, leaf in enumerate(leaves)
            if ~number not in chosen and leaf.owner[: len(within)] == within
        }
        if within and not others:
            return say("all {leaves}", leaves=count)
        shortened = by_module(names, others.values())
        if boxed and len(shortened) > most:
            words = _own_words(names, [others[ref] for ref in boxed if ref in others])
            kinds, hosts = (list(dict.fromkeys(name(pair[n]) for pair in words)) for n in (1, 0))
            if 0 < len(kinds) <= most:
                is_telling = len(hosts) <= most and all(map(str.isidentifier, hosts))
                every = (
                    Template("every {names} in {hosts}")
                    if is_telling
                    else Template("every {names}")
                )
                return every(names=listing(kinds), hosts=listing(hosts))
        return listing(shortened, most)

    @cached_property
    def _all_inputs(self) -> set[int]:
        return {ref for op in self._graph.ops for ref in op.inputs}

    @cached_property
    def _steppers(self) -> dict[Path, tuple[str, ...] | None]:
        """For each module, its optimizers, or None where its parameters differ in that."""
        seen = defaultdict(set)
        for leaf in self._graph.leaves:
            if leaf.owner:
                seen[leaf.owner[:1]].add(leaf.optimizers)
        return {
            module: next(iter(sets)) if len(sets) == 1 else None for module, sets in seen.items()
        }

    def _stepped_by(self, optimizers: Sequence[str]) -> str:
        if optimizers:
            return say("stepped by {optimizers}", optimizers=listing(map(name, optimizers), 2))
        names = listing(map(name, self._graph.optimizers), 2, either=True)
        return say("not in {optimizers}", optimizers=names)

    @cached_property
    def _module_frames(self) -> dict[Path, Frame]:
        graph, frames, held = self._graph, {}, defaultdict(list)
        for number, leaf in enumerate(graph.leaves):
            held[leaf.owner[:1]].append(number)
        for module, steppers in self._steppers.items():
            own = held[module]
            title = name(module[0])
            if steppers is None:
                some = dict.fromkeys(o for n in own for o in graph.leaves[n].optimizers)
                names = listing(map(name, some), 2)
                title += " · " + say("partly stepped by {optimizers}", optimizers=names)
            elif graph.optimizers:
                title += f" · {self._stepped_by(steppers)}"
            reached = [~n for n in own if graph.leaf_reached[n]]
            dashed = graph.doubtful.issuperset(reached)
            frames[module] = Frame(title, FLOWS if reached else STOPPED, dashed)
        return frames

    def frames(self, device: str, module: Path) -> tuple[Frame, ...]:
        region = (Frame(device_words(device), BYTES),) if self._devices != {"cpu"} else ()
        return (*region, self._module_frames[module[:1]]) if module else region


def _relative(leaf: Leaf, module: Path) -> str:
    return leaf.label.removeprefix(".".join(module) + ".") if module else leaf.label


def _with_alias(leaf: Leaf, module: Path) -> str:
    return " = ".join(map(name, [_relative(leaf, module), *leaf.aliases[:1]]))


def _own_words(names: list[str], others: list[str]) -> list[tuple[str, str]]:
    """A word of each dotted name that no other has, after the word before it: "q", "lora_A"."""
    shared = {word for other in others for word in other.split(".")}
    pairs = (pairwise(["", *each.split(".")]) for each in names)
    own = [[p for p in each if p[1] not in shared and not p[1].isdigit()] for each in pairs]
    return [words[0] for words in own] if all(own) else []


def grad_line(grad: Gradient, *, values: bool) -> list[BoxLine]:
    if grad.state == "none":
        return [BoxLine(say(".grad is None now"))]
    if grad.state == "set" and values and grad.values:
        return [BoxLine(say(".grad is {values} now", values=grad.values))]
    return [BoxLine(say("already has a .grad"))] if grad.state == "set" else []
