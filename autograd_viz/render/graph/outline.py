"""Find what a stretch is made of: calls of modules, loops, and the ops between them.

The graph knows a module only by its parameters, so the ops around those are shared out by how
they are wired.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby, pairwise

from ...snapshots import Path
from .stretches import Stretch
from .wiring import NEVER_CALLED, VIEWS, Repeat, Wiring, repetitions

_LONGEST_OPENING = 16
_SHORTEST_ROW, _SHORTEST_PLAIN_ROW = 3, 6  # of blocks, and of layers with nothing inside


class Arrangement(Enum):
    IN_A_ROW = auto()  # each feeds the next, and only the last feeds anything else
    SIDE_BY_SIDE = auto()  # none feeds another, and one op takes all their results
    LOOP = auto()  # the same ops on the same parameters


class Outline:
    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self._stretches: dict[tuple[int, int], Stretch] = {}
        self._members: dict[Stretch, list[Stretch]] = {}
        self._arrangements: dict[Stretch, Arrangement | None] = {}
        self._likenesses: dict[Stretch, tuple[object, object]] = {}

    def stretch(self, start: int, stop: int) -> Stretch:
        if (start, stop) not in self._stretches:
            self._stretches[start, stop] = Stretch(self.wiring, start, stop)
        return self._stretches[start, stop]

    def between(self, marks: Sequence[int]) -> list[Stretch]:
        return [self.stretch(start, stop) for start, stop in pairwise(marks) if start < stop]

    def joined(self, parts: Sequence[Stretch]) -> Stretch:
        return self.stretch(parts[0].start, parts[-1].stop)

    def members(self, part: Stretch) -> list[Stretch]:
        """One level down. Only a single op is its own member."""
        if part not in self._members:
            self._members[part] = self._calls(part) or self._ops_and_loops(part)
        return self._members[part]

    def period(self, part: Stretch) -> int:
        """The length of one round, if it is whole rounds of a loop."""
        if len(part.ops) < 6 or (part.layers and not self.wiring.reuses_parameters):
            return 0
        if not part.layers and not part.repeats_itself:
            return 0  # which spares most models the search for loops
        loops = self._loops_in(part)
        return loops[0].period if loops and loops[0][:2] == (part.start, part.stop) else 0

    def arrangement(self, part: Stretch) -> Arrangement | None:
        """If it is nothing but one thing, several times."""
        if part not in self._arrangements:
            if self.period(part):
                self._arrangements[part] = Arrangement.LOOP
            else:
                members = self.members(part) if self._may_be_row(part) else []
                is_one_run = members[2:] and len(self._runs(members)) == 1
                self._arrangements[part] = self._arranged(members) if is_one_run else None
        return self._arrangements[part]

    def _may_be_row(self, part: Stretch) -> bool:
        """A quick look at the classes of its children, which spares most boxes a closer one."""
        children = {path[: len(part.module) + 1] for path in part.modules}
        return len(children) > 2 and len(set(map(self.wiring.classes.get, children))) == 1

    def in_rows(self, members: list[Stretch]) -> list[Stretch]:
        """With like modules, such as a Transformer's layers, as one stretch."""
        if len(members) < _SHORTEST_ROW:
            return members
        rows = []
        for run in self._runs(members):
            is_block = run[0].block in self.wiring.children
            if len(run) < (_SHORTEST_ROW if is_block else _SHORTEST_PLAIN_ROW):
                rows += run
            elif self._arranged(run):
                rows.append(self.row(run))
            elif self._arranged(run[1:]):  # the first may compute something for all the others
                rows += run[0], self.row(run[1:])
            else:
                rows += run
        return rows

    def in_rounds(self, pieces: list[Stretch]) -> list[Stretch]:
        """With each round of a pattern, such as convolution and normalisation, as one stretch."""
        if len(pieces) < 2 * _SHORTEST_PLAIN_ROW:
            return pieces
        ops, classes = self.wiring.graph.ops, self.wiring.classes
        keys: list[object] = [
            classes.get(piece.block) or ops[piece.stop - 1].grad_fn for piece in pieces
        ]
        marks = {piece.start for piece in pieces}
        for start, stop, period in repetitions(keys):
            for first in range(start, start + period) if period > 1 else ():
                rounds = [pieces[n : n + period] for n in range(first, stop - period + 1, period)]
                if all(len(self.joined(each).exits) == 1 for each in rounds):
                    marks -= {piece.start for each in rounds for piece in each[1:]}
                    break
        return self.between([*sorted(marks), pieces[-1].stop])

    def row(self, run: list[Stretch]) -> Stretch:
        row = self.joined(run)
        if run[1:]:
            self._members[row], self._arrangements[row] = run, self._arranged(run)
        return row

    def likeness(self, part: Stretch) -> tuple[object, object]:
        """How its module is built, and what it did."""
        if part not in self._likenesses:
            graph, module = self.wiring.graph, part.block
            core = graph.ops[part.layers[0] : part.layers[-1] + 1]
            self._likenesses[part] = (
                self._build(module),
                tuple((op.grad_fn, op.trouble, op.reached, op.device) for op in core),
            )
        return self._likenesses[part]

    def _runs(self, members: list[Stretch]) -> list[list[Stretch]]:
        runs = [members[:1]]
        for before, part in pairwise(members):
            if self._are_alike(before, part):
                runs[-1].append(part)
            else:
                runs.append([part])
        return runs

    def _are_alike(self, before: Stretch, part: Stretch) -> bool:
        a, b, classes = before.block, part.block, self.wiring.classes
        if not a or not b or a == b or (a[:-1], classes[a]) != (b[:-1], classes[b]):
            return False
        if not (before.is_whole and part.is_whole):
            return False
        (built, did), (built_too, did_too) = self.likeness(before), self.likeness(part)
        # Autograd records less of a first layer, whose input needs no gradient.
        is_first = bool(part.entries) and max(before.entries, default=-1) < 0
        return built == built_too and (did == did_too or is_first)

    def _arranged(self, run: list[Stretch]) -> Arrangement | None:
        whole, pairs = self.joined(run), list(pairwise(run))
        if not whole.claims.passes_on or not all(part.claims.is_layer for part in run):
            return None
        if all(b.takes_from(a) for a, b in pairs) and whole.exits[0] in run[-1].ops:
            return Arrangement.IN_A_ROW
        takers = {self.wiring.last_taker[number] for part in run for number in part.exits}
        is_gathered = len(takers) == 1 and whole.stop <= min(takers) < len(self.wiring.inputs)
        if is_gathered and all(a.entries == b.entries for a, b in pairs):
            others = self.wiring.inputs[run[0].stop : min(takers)]
            if set(whole.exits).isdisjoint(ref for refs in others for ref in refs):
                return Arrangement.SIDE_BY_SIDE
        return None

    def _build(self, module: Path) -> object:
        wiring, leaves = self.wiring, self.wiring.graph.leaves
        return (
            wiring.classes[module],
            [(leaves[~ref].shape, wiring.fates[~ref]) for ref in wiring.held.get(module, ())],
            [(child[-1], self._build(child)) for child in wiring.children.get(module, ())],
        )

    def _loops_in(self, part: Stretch) -> list[Repeat]:
        """The whole rounds that lie in it."""
        found = []
        for start, stop, period in self.wiring.loops:
            if start < part.stop and stop > part.start:
                start += max(0, -((start - part.start) // period)) * period
                times = (min(stop, part.stop) - start) // period
                if times > 1:
                    found.append(Repeat(start, start + times * period, period))
        return found

    def _ops_and_loops(self, part: Stretch) -> list[Stretch]:
        if period := self.period(part):
            return self.between(range(part.start, part.stop + 1, period))
        marks = set(range(part.start, part.stop + 1))
        for loop in self._loops_in(part) if len(part.ops) > 6 else ():
            marks.difference_update(range(loop.start + 1, loop.stop))
        return self.between(sorted(marks))

    def _calls(self, part: Stretch) -> list[Stretch]:
        """Empty, unless it is more than the ops of one call of one layer."""
        if not part.layers or self.period(part):
            return []
        cores = self._cores(part)
        marks, free = [part.start], part.start
        for core, following in zip(cores, [*cores[1:], None], strict=True):
            is_loop = bool(self.period(core))
            start = core.start if is_loop else self._opening(core, free)
            limit = self._own_view(following, core.stop) if following else part.stop
            free = core.stop if is_loop else self._closing(core, start, limit)
            marks += start, free
        calls = self.between([*marks, part.stop])
        return calls if calls[1:] else []

    def _cores(self, part: Stretch) -> list[Stretch]:
        """Each call and each loop, from its first op with parameters to its last."""
        uses, classes, depth = self.wiring.uses, self.wiring.classes, len(part.module)
        loops = self._loops_in(part) if self.wiring.reuses_parameters else []
        if not loops and len(calls := self._repeated(part.layers)) > 1:
            return calls
        in_loop = {number: loop for loop in loops for number in range(loop.start, loop.stop)}

        def caller(number: int) -> object:
            path, length = uses[number], depth + 1
            while classes[path[:length]] in NEVER_CALLED and length < len(path):
                length += 1
            return in_loop.get(number) or path[:length]

        cores = []
        for key, numbers in groupby(part.layers, caller):
            if isinstance(key, Repeat):
                cores.append(self.stretch(key.start, key.stop))
            else:
                cores += self._repeated(list(numbers))
        return cores

    def _repeated(self, layers: list[int]) -> list[Stretch]:
        """A module is called again where it takes all the same parameters once more."""
        inputs = self.wiring.inputs
        first = min(inputs[layers[0]])
        starts = [n for n, number in enumerate(layers) if not n or first in inputs[number]]
        rounds = pairwise([*starts, len(layers)])
        calls = [self.stretch(layers[start], layers[stop - 1] + 1) for start, stop in rounds]
        if calls[1:] and any(set(a.parameters) != set(b.parameters) for a, b in pairwise(calls)):
            return [self.joined(calls)]
        return calls

    def _own_view(self, core: Stretch, free: int) -> int:
        """Its start, or that of the view by which a Linear flattens its input."""
        wiring, view = self.wiring, core.start - 1
        if view < free or wiring.graph.ops[view].grad_fn not in VIEWS or self.period(core):
            return core.start
        return view if wiring.last_taker[view] in core.layers[:3] else core.start

    def _opening(self, core: Stretch, free: int) -> int:
        """Where a call begins: with the ops that prepare one value for it alone, as a pooling."""
        wiring, start = self.wiring, self._own_view(core, free)
        # A normalisation may be written out, and a block may begin with one.
        may_branch = bool(core.modules[1:]) or "Norm" in wiring.classes[core.module]
        wanted, branches = set[int](), False
        for number in reversed(range(max(free, core.start - _LONGEST_OPENING), core.start)):
            refs = set(wiring.arrows_in[number])
            is_for_it = wiring.last_taker[number] < core.stop and self._is_home(number, core)
            if not is_for_it or (len(refs) > 1 and not may_branch):
                break
            wanted = wanted - {number} | refs
            branches |= len(refs) > 1
            is_whole = number == free or (branches and len(wiring.inputs[number]) == 1)
            if len(wanted) == 1 and is_whole and self.stretch(number, core.stop).claims.is_layer:
                start = number
        return start

    def _closing(self, core: Stretch, start: int, limit: int) -> int:
        """Where a call ends: after the ops that go on from it alone, where fewest values leave."""
        wiring = self.wiring
        if core.stop >= limit:
            return core.stop
        # A numbered block usually ends by adding its input back.
        given = self.stretch(start, core.stop).entries if core.block[-1][:1].isdigit() else ()
        wanted = set(core.exits)
        stop, fewest = core.stop, len(wanted)
        for number in range(core.stop, limit):
            refs = wiring.arrows_in[number]
            if wanted.isdisjoint(refs) or not all(ref >= start or ref in given for ref in refs):
                break
            wanted = {ref for ref in wanted if wiring.last_taker[ref] > number} | {number}
            if not self._is_home(number, core) or (len(wanted) > fewest and not core.modules[1:]):
                break
            if len(wanted) <= fewest:
                stop, fewest = number + 1, len(wanted)
        return stop

    def _is_home(self, number: int, core: Stretch) -> bool:
        return self.wiring.home.get(number) == core.module[0]
