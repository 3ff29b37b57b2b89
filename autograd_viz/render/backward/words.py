"""The sentences of a backward pass: for each step, and for the whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...sentences import Template, listing, say, say_count
from ...snapshots import Gradient, Kept, NodeRun, Sent
from ..graph.troubles import backward_from
from ..terms import by_module, name, shape, shares
from .amounts import Mishap, addition, brief, is_there, operand, phrase, together, total_of
from .history import PassHistory, is_hooked
from .storyboard import Storyboard, Visit

_FEW = 3  # so few nodes, gradients or leaves are told one by one


class StepWords:
    def __init__(self, board: Storyboard, number: int) -> None:
        self._board, self._history, self._number = board, board.history, number
        self._visit: Visit = board.visits[number - 1]

    def heading(self) -> str:
        graph, (box, runs) = self._history.graph, self._visit
        if runs[1:]:
            what = self._board.title(box)
        else:
            what = name(graph.ops[p].grad_fn) if (p := runs[0].place) >= 0 else "AccumulateGrad"
        steps = len(self._board.visits)
        return say("Step {n} of {steps}: {what}", n=self._number, steps=steps, what=what)

    def sentences(self) -> list[str]:
        runs = self._visit.runs
        told = self._folded() if runs[_FEW:] else (w for run in runs for w in self._node(run))
        is_last = self._number == len(self._board.visits)
        return [*told, *([_failure(self._history)] if is_last and self._history.seen.error else [])]

    def _name(self, place: int) -> str:
        """As the picture shows it."""
        box = self._board.box_of(place, self._visit.box)
        is_hidden = box != self._visit.box and self._board.is_folded(box) and place >= 0
        if is_hidden and not self._history.result(place):
            return self._board.title(box)
        return self._history.tensor(place)

    def _node(self, run: NodeRun) -> Iterator[str]:
        history, subject = self._history, self._history.node(run.place)
        befallen = dict.fromkeys(history.mishaps.get(run.place, []))
        yield from self._arrival(run, subject, history.tensor(run.place))
        yield from (m.in_step(name=self._name(p)) for m, p in befallen if p == run.place)
        yield from (_kept(kept, run, history) for kept in run.kept)
        yield from self._sends(subject, [[sent] for sent in run.sent], run.got[0].gradient)
        for each in Mishap:
            places = (place for found, place in befallen if found is each and place != run.place)
            if names := listing(map(self._name, places), _FEW):
                yield each.in_step(name=names)

    def _folded(self) -> Iterator[str]:
        board, history, (box, runs) = self._board, self._history, self._visit
        title, entered = board.title(box), board.entered(box)
        for run in [run for run in runs if run.place in entered][:_FEW]:
            yield from self._arrival(run, title, history.result(run.place) or title)
        yield say_count("{n} node runs in this step.", "{n} nodes run in this step.", len(runs))
        if filled := [run for run in runs if run.place < 0 and history.adds(run)]:
            yield say_count(
                "{n} leaf gets a gradient ({size}).",
                "{n} leaves get a gradient (together: {size}).",
                len(filled),
                size=brief(together([run.got[0].gradient for run in filled])),
            )
        leaving = defaultdict(list)
        for sent in (sent for run in runs for sent in run.sent):
            if (there := board.box_of(sent.target, box)) != box:
                leaving[there].append(sent._replace(factor="", summed_from=None))
        yield from self._sends(title, list(leaving.values()), Gradient("none"))
        yield from _events(history, runs)

    def _arrival(self, run: NodeRun, subject: str, tensor: str) -> Iterator[str]:
        history = self._history
        joins = [pair for pair in zip(run.got, history.arrivals(run), strict=True) if pair[1][1:]]
        hooked = [got for got in run.got if got.arrived]
        yield from (_joined(tensor, parts, total_of(got)) for got, parts in joins[:_FEW])
        yield from (_hooked(tensor, total_of(got), got.gradient) for got in hooked[:_FEW])
        result = history.result(run.place)
        if run.got[1:]:
            words = Template("{node} got one entry for each of its results: {gradient}.")
        elif joins or hooked:
            return
        elif run.place == history.graph.root:
            words = Template("The pass starts at {tensor} with {gradient}.")
        elif result and subject == history.node(run.place):
            words = Template("{node} got {gradient}, the gradient of {tensor}.")
        else:
            words = Template("{node} got {gradient}.")
        gradients = listing((phrase(got.gradient) for got in run.got), _FEW)
        yield words(node=subject, tensor=tensor, gradient=gradients)

    def _sends(self, node: str, groups: Sequence[Sequence[Sent]], got: Gradient) -> Iterator[str]:
        """Each group goes along one arrow."""
        most = len(groups) if len(groups) <= _FEW + 1 else _FEW
        for sent, *others in groups[:most]:
            target, gradient = self._name(sent.target), phrase(sent.computed or sent.gradient)
            words = Template("{node} sends {gradient} to {target}.")
            if others:
                gradient = say_count("{n} gradient", "{n} gradients", len(others) + 1)
                target = self._board.title(self._board.box_of(sent.target))
            elif sent.factor:
                gradient = f"{got.values} × {operand(sent.factor)} = {sent.gradient.values}"
            elif sent.summed_from is not None:
                words = Template(
                    "{target} was broadcast to the shape {wide}. {node} works out a gradient "
                    "for each copy, and sends their sum: {gradient}."
                )
            if target == node and sent.summed_from is None:
                target = say("the {node} before it", node=node)
            yield words(node=node, gradient=gradient, target=target, wide=shape(sent.summed_from))
            if sent.computed and not others:
                yield say("A hook then changes that to {new}.", new=phrase(sent.gradient))
        if groups[most:]:
            yield say("It sends along {n} more arrows.", n=f"{len(groups) - most:,}")


def _joined(tensor: str, parts: Sequence[Gradient], total: Gradient) -> str:
    terms = addition(parts)
    return say_count(
        "{n} path leads back to {tensor}, with {total}.",
        "{n} paths meet at {tensor}, and their gradients add up to {total}.",
        len(parts),
        tensor=tensor,
        total=f"{terms} = {total.values}" if terms and total.values else phrase(total),
    )


def _hooked(tensor: str, old: Gradient, new: Gradient) -> str:
    words = Template("A hook changes the gradient of {tensor} from {old} to {new}.")
    if phrase(old) == phrase(new):
        words = Template("A hook changes the values in the gradient of {tensor}, {new}.")
    return words(tensor=tensor, old=phrase(old), new=phrase(new))


def _kept(kept: Kept, run: NodeRun, history: PassHistory) -> str:
    if history.is_frozen(run.place):
        words = Template("{name} no longer requires grad, so its .grad stays as it was.")
    elif not history.adds(run):
        words = Template("The .grad of {name} stays as it was.")
    elif kept.rewritten:
        words = Template("That is added to the .grad of {name}. A hook then makes the .grad {new}.")
    elif is_there(kept.old):
        words = Template("That is added to the old .grad of {name}, {old}, which gives {new}.")
    else:
        words = Template("The .grad of {name} was None, and is now {new}.")
    return words(name=name(kept.label), old=phrase(kept.old), new=phrase(kept.new))


def _events(history: PassHistory, runs: Sequence[NodeRun]) -> Iterator[str]:
    """What must not get lost among many nodes."""
    firsts: dict[Mishap, int] = {}
    for run in runs:
        for each in history.lasting(run):
            firsts.setdefault(each, run.place)
    yield from (each.first(name=history.whereabouts(place)) for each, place in firsts.items())
    if hooked := [history.whereabouts(run.place) for run in runs if is_hooked(run)]:
        names = listing(dict.fromkeys(hooked), _FEW)
        yield say("A hook changed the gradient at {names}.", names=names)
    labels = [
        kept.label
        for run in filter(history.adds, runs)
        for kept in run.kept
        if kept.old.state not in ("none", "zero")
    ]
    if labels:
        yield say("The gradient was added to an old .grad in {names}.", names=_few(history, labels))


def _few(history: PassHistory, labels: Sequence[str]) -> str:
    others = {leaf.label for leaf in history.graph.leaves}.difference(labels)
    return listing(by_module(labels, others), _FEW)


def _failure(history: PassHistory) -> str:
    failed = [run for run in history.runs if not run.finished]
    words = Template("{node} raised {error}, and the pass stopped there.")
    if not failed:
        words = Template("After {node}, the pass stopped with {error}, before another node began.")
    place = (failed or history.runs)[-1].place
    return words(node=history.whereabouts(place), error=history.seen.error)


def closing(history: PassHistory) -> list[str]:
    seen, graph = history.seen, history.graph
    sentences = [_failure(history)] if seen.error else []
    sentences += [*_outcome(history), *_events(history, seen.runs)]
    if not graph.complete:
        sentences.insert(0, say("The whole pass ran, but it is too large to be shown to its end."))
    if seen.filled_unseen:
        sentences.append(
            say("Some gradients came from a hidden pass, such as a checkpoint's, and have no step.")
        )
    if seen.creates_graph:
        sentences.append(say("With create_graph=True, autograd also recorded this pass."))
    return sentences


def _outcome(history: PassHistory) -> Iterator[str]:
    seen, graph = history.seen, history.graph
    runs = sorted(filter(history.adds, seen.runs), key=lambda run: (run.place >= 0, abs(run.place)))
    filled = {run.place for run in runs} | seen.filled_unseen
    modules: dict[str, list[bool | None]] = defaultdict(list)
    loose: dict[bool | None, list[str]] = defaultdict(list)
    for number, leaf in enumerate(graph.leaves):
        has = True if ~number in filled else False if graph.complete else None
        for model in leaf.models:
            modules[model].append(has)
        if not leaf.models and (leaf.requires_grad or leaf.is_parameter):
            loose[has].append(name(leaf.label))
    zeros = {place for place in history.starved if place < 0}
    kept = [each for run in runs for each in run.kept]
    results = [name(each.label) for run in runs if run.place >= 0 for each in run.kept]
    having = listing([*loose[True], *results, *shares(modules)], 5)
    lacking = listing(loose[False], _FEW, either=True)
    if not filled:
        words = Template("{backward} added to no .grad that is shown here.")
    elif lacking:
        words = Template("{backward} gave a gradient to {having}, but not to {lacking}.")
    else:
        words = Template("{backward} gave a gradient to {having}.")
    yield words(backward=backward_from(graph), having=having, lacking=lacking)
    if kept and len(kept) <= _FEW and all(each.new.values for each in kept):
        grads = (f"{name(each.label)}.grad = {each.new.values}" for each in kept)
        yield say("Now {grads}.", grads=listing(grads))
    elif starved := [graph.leaves[~run.place].label for run in runs if run.place in zeros]:
        yield say("Only zeros reached {names}.", names=_few(history, starved))
    left_out = [
        leaf.label
        for number, leaf in enumerate(graph.leaves)
        if leaf.models and leaf.requires_grad and ~number not in filled
    ]
    if filled and graph.complete and (names := _few(history, left_out)):
        yield say("Nothing reached {names}.", names=names)
    if frozen := sum(bool(leaf.models) and not leaf.requires_grad for leaf in graph.leaves):
        yield say_count("{n} parameter is frozen.", "{n} parameters are frozen.", frozen)
    if seen.is_restricted:
        yield say("With inputs=, only the nodes on the way to those inputs ran.")
