"""What folding needs to know about each op: what it takes, who takes it, and whose it is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from math import prod
from os.path import commonprefix
from typing import NamedTuple

from ...snapshots import Graph, Path

DAMAGE = ("modified", "overwritten")
FEW = 4  # so few leaves, cuts or damaged ops each keep a box of their own
VIEWS = {"ViewBackward0", "UnsafeViewBackward0", "ReshapeAliasBackward0"}  # around a Linear
NEVER_CALLED = ("ModuleList", "ModuleDict")
_WEIGHT_FORMS = {"TBackward0", "ToCopyBackward0"}
_LONGEST_PERIOD = 256


class Repeat(NamedTuple):
    start: int
    stop: int
    period: int


def common(paths: Iterable[Path]) -> Path:
    return tuple(commonprefix(list(paths)))


class Wiring:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.classes = graph, dict(graph.modules)
        self.inputs = [op.inputs for op in graph.ops]
        self.taken = {ref for inputs in self.inputs for ref in inputs if ref < 0}
        loose = {ref for ref in self.taken if not graph.leaves[~ref].owner}
        self.drawn_leaves = loose if len(loose) <= FEW else set()  # the others are listed in boxes
        self.uses = self._modules_used()

    @cached_property
    def named(self) -> set[int]:
        """The ops whose result should end a box."""
        asked = {result.op for result in self.graph.results if result.asked}
        return asked if len(asked) <= 2 * FEW else set()

    @cached_property
    def marks(self) -> set[int]:
        """Where a new box should begin, however little room there is."""
        graph = self.graph
        damaged = [number for number, op in graph.troubled if op.trouble in DAMAGE]
        alone = {graph.root, *(damaged if len(damaged) <= FEW else ())}
        sides = [(op.reached, op.device) for op in graph.ops]
        changes = (n for n in range(1, len(sides)) if sides[n] != sides[n - 1])
        return {*alone, *(n + 1 for n in alone | self.named), *changes}

    @cached_property
    def arrows_in(self) -> list[tuple[int, ...]]:
        """For each op, what an arrow brings it: ops, drawn leaves, and cuts (below all leaves)."""
        drawn = self.drawn_leaves
        arrows = [
            tuple(ref for ref in refs if ref >= 0 or ref in drawn) if min(refs or [0]) < 0 else refs
            for refs in self.inputs
        ]
        numbers: dict[object, int] = {}
        for cut in self.graph.cuts:
            origin = cut.source, cut.cause, cut.line
            ref = ~numbers.setdefault(origin, len(self.graph.leaves) + len(numbers))
            if cut.target >= 0:
                arrows[cut.target] += (ref,)
        return arrows

    @cached_property
    def last_taker(self) -> list[int]:
        """For each op. One that nothing takes, or that is cut, is wanted past the end."""
        end = len(self.inputs)
        last = {ref: number for number, refs in enumerate(self.inputs) for ref in refs}
        last.update((cut.source, end) for cut in self.graph.cuts if cut.source is not None)
        return [last.get(number, end) for number in range(end)]

    @cached_property
    def held(self) -> dict[Path, list[int]]:
        """Each module's own parameters."""
        held = defaultdict(list)
        for number, leaf in enumerate(self.graph.leaves):
            held[leaf.owner].append(~number)
        return dict(held)

    @cached_property
    def fates(self) -> list[object]:
        """For each leaf, a value that is equal where training treats two alike."""
        pairs = zip(self.graph.leaves, self.graph.leaf_reached, strict=True)
        return [(leaf.requires_grad, leaf.optimizers, reached) for leaf, reached in pairs]

    @cached_property
    def rare_fate(self) -> object:
        """That of the fewest numbers in the graph, or None if all are treated alike."""
        if not self.fates_differ:
            return None
        sizes = Counter[object]()
        for ref in self.taken - self.drawn_leaves:
            sizes[self.fates[~ref]] += prod(self.graph.leaves[~ref].shape or ())
        return min(sizes, key=sizes.__getitem__) if len(sizes) > 1 else None

    @cached_property
    def fates_differ(self) -> bool:
        return len({self.fates[~r] for path, refs in self.held.items() if path for r in refs}) > 1

    @cached_property
    def taken_below(self) -> Counter[Path]:
        """For each module, how many of the parameters at or below it some op takes."""
        return self.counted_below(self.taken)

    def counted_below(self, parameters: Iterable[int]) -> Counter[Path]:
        modules = map(self.module_of, parameters)
        return Counter(module[: n + 1] for module in modules for n in range(len(module)))

    @cached_property
    def children(self) -> dict[Path, list[Path]]:
        children = defaultdict(list)
        for path in self.classes:
            children[path[:-1]].append(path)
        return dict(children)

    def module_of(self, ref: int) -> Path:
        """A tied weight does not tell which module used it, so it is that of their parent."""
        leaf = self.graph.leaves[~ref]
        if not leaf.aliases or not leaf.owner:
            return leaf.owner
        root = leaf.owner[0]
        others = (a.removeprefix(root).split(".") for a in leaf.aliases if a.startswith(root + "."))
        return common([leaf.owner, *((root, *names[1:-1]) for names in others)])

    def _modules_used(self) -> dict[int, Path]:
        """For each op that takes parameters, the module that they belong to."""
        leaves, ops = self.graph.leaves, self.graph.ops

        @cache
        def module_of(*refs: int) -> Path:
            owned = [ref for ref in refs if leaves[~ref].owner]
            modules = [self.module_of(ref) for ref in owned if not leaves[~ref].aliases]
            modules = modules or [self.module_of(ref) for ref in owned]
            return modules[0] if len(set(modules)) == 1 else common(modules) or (*modules, ())[0]

        uses: dict[int, Path] = {}
        weights: dict[int, int] = {}  # an op that only transposes or casts one stands for it
        for number, inputs in enumerate(self.inputs):
            if weights:
                inputs = tuple(weights.get(ref, ref) for ref in inputs)
            if inputs and min(inputs) < 0 and (module := module_of(*[r for r in inputs if r < 0])):
                uses[number] = module
                if not inputs[1:] and ops[number].grad_fn in _WEIGHT_FORMS:
                    weights[number] = inputs[0]
        return uses

    @cached_property
    def home(self) -> dict[int, str]:
        """The model of each op that takes its parameters, or lies between two that do."""
        home = {number: module[0] for number, module in self.uses.items()}
        after = dict(home)
        for number, inputs in enumerate(self.inputs):
            if number not in after and (newest := max(inputs or [-1])) in after:
                after[number] = after[newest]
        for number in reversed(range(len(self.inputs))):
            if model := home.get(number):
                for ref in self.inputs[number]:
                    if after.get(ref) == model:
                        home[ref] = model
        for number in self.uses:
            if number + 1 not in home:
                home |= dict.fromkeys(self._closing(number, home), home[number])
            for ref in self.inputs[number]:
                if ref >= 0 and ref not in home and self.graph.ops[ref].grad_fn in VIEWS:
                    home[ref] = home[number]
        return home

    def _closing(self, last: int, home: dict[int, str]) -> range:
        """The ops after a model's last layer that seem to be its own: a view, a residual sum."""
        ops, stop = self.graph.ops, last + 1
        size = prod(ops[last].shape or ())
        for number in range(last + 1, min(last + 2 * FEW, len(ops))):
            refs = set(self.arrows_in[number])
            is_own = all(last <= ref or home.get(ref) == home[last] for ref in refs)
            if number in home or number - 1 not in refs or not is_own:
                break
            if prod(ops[number].shape or ()) != size or number == self.graph.root:
                break
            if len(refs) > 1 or (number == stop and ops[number].grad_fn in VIEWS):
                stop = number + 1
        return range(last + 1, stop)

    @cached_property
    def reuses_parameters(self) -> bool:
        taken = [ref for number in self.uses for ref in self.inputs[number] if ref < 0]
        return len(taken) > len(self.taken) + 1

    @cached_property
    def loops(self) -> list[Repeat]:
        """Where the same ops, with the same parameters, run three times or more."""
        keys: list[object] = [
            (op.grad_fn, op.reached, op.device, self.uses.get(number))
            for number, op in enumerate(self.graph.ops)
        ]
        for number in {self.graph.root, *self.named}:
            if number >= 0:
                keys[number] = number
        return [loop for loop in repetitions(keys) if loop.stop - loop.start >= 6]

    def outermost(self, module: Path) -> Path:
        """The block that only wraps this module, as `Sequential(MaxPool2d(2), conv)` does."""
        below = self.taken_below
        while len(module) > 2 and below[module[:-1]] == below[module]:
            siblings = self.children[module[:-1]]
            others = (m for m in siblings if m != module and (m in self.held or m in self.children))
            if self.classes[module[:-1]] in NEVER_CALLED or module[:-1] in self.held or any(others):
                break
            module = module[:-1]
        return module


def repetitions(keys: list[object]) -> Iterator[Repeat]:
    """Where the same keys come three times or more."""
    letters = {key: chr(0x10000 + n) for n, key in enumerate(dict.fromkeys(keys))}
    spelled, position = "".join(map(letters.__getitem__, keys)), 0
    while match := _repetition(1).search(spelled, position):
        # Three Views in a row must not hide a whole block that starts with them.
        longer = _repetition(len(match[0])).match(spelled, match.start())
        match = longer if longer and len(longer[0]) > len(match[0]) else match
        yield Repeat(*match.span(), len(match[1]))
        position = match.end()


def _repetition(shortest: int) -> re.Pattern[str]:
    return re.compile(rf"(.{{{min(shortest, _LONGEST_PERIOD)},{_LONGEST_PERIOD}}}?)\1{{2,}}+")
