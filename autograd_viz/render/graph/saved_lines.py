"""What a box says about the tensors that its ops saved for backward, and what is said once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from ...sentences import Template, listing, say, say_count
from ...snapshots import Graph, Op, Path, Saved, SavedRole, SavedState
from ..style import HAZARD
from ..terms import name, op_name, route_words, saved_words, tensors
from .diagram import BoxLine

_SEVERAL = {
    SavedRole.BY_PRODUCT: Template("{n} by-products"),
    SavedRole.INPUT: Template("{n} inputs"),
    SavedRole.TENSOR: Template("{n} tensors"),
}
# By the state, and whether a recording saw the write. Only a recording sees "overwritten".
_LOST: dict[tuple[SavedState, bool], Template] = {
    ("freed", False): Template("saved {things}: freed"),
    ("freed", True): Template("saved {things}: overwritten {how}, then freed"),
    ("modified", False): Template("saved {things}: modified in place"),
    ("modified", True): Template("saved {things}: modified {how}"),
    ("overwritten", True): Template("saved {things}: overwritten {how}"),
}


def saved_lines(ops: Sequence[Op], module: Path, *, tells_intact: bool) -> Iterator[BoxLine]:
    if not tells_intact and not any(op.trouble for op in ops):
        return
    by_state = defaultdict(list)
    for (grad_fn, all_saved), times in Counter(map(attrgetter("grad_fn", "saved"), ops)).items():
        for saved in all_saved:
            by_state[saved.state].append((grad_fn, saved, times))
    for state, entries in by_state.items():
        grad_fns, kept, counts = zip(*entries, strict=True)
        if len(ops) == 1 and state != "freed":
            things = _named(kept, module)
        else:
            things = _counted(ops[0], state, sum(counts))
        if state == "intact":
            # Nearly every folded box saves something, so a bare count would say nothing.
            if tells_intact and (len(ops) == 1 or _data(ops[0], state)):
                yield BoxLine(say("saves {things}", things=things))
        elif state == "unknown" and ops[1:]:
            yield BoxLine(say("some saved tensors unknown"))
        elif state == "unknown":
            yield BoxLine(say("what it saved is unknown"))
        elif state == "spent":
            yield BoxLine(say("has run before: anything it saved is freed"), HAZARD.line)
        else:
            told = kept if state == "freed" else kept[:1]
            how = next((route_words(saved.how) for saved in told if saved.how), "")
            labels = [_LOST[state, bool(how)](things=things, how=how)]
            if ops[1:] and state != "freed":
                tensor, op = name(saved_words(kept[0])), op_name(grad_fns[0])
                labels.append(say("first {tensor} in {op}", tensor=tensor, op=op))
            yield BoxLine(", ".join(labels), HAZARD.line)


def is_all_freed(graph: Graph) -> bool:
    """And nothing more is known of any of them."""
    if not graph.troubled:
        return False
    return all(s.state == "freed" and not s.how for op in graph.ops for s in op.saved)


def intact_note(graph: Graph) -> str:
    """A write through .data or NumPy leaves no trace, so we can say no more than "looks"."""
    if not any(saved.state == "intact" for op in graph.ops for saved in op.saved):
        return ""
    if graph.troubled:
        return say("Every other saved tensor looks intact.")
    return say("Every saved tensor looks intact.")


def _named(kept: Iterable[Saved], module: Path) -> str:
    """`x * x` saves one tensor twice."""
    own = ".".join(module) + "."
    counts = Counter(Saved(each.what, each.name.removeprefix(own), each.state) for each in kept)
    plurals = {s: _SEVERAL[s.what](n=n) for s, n in counts.items() if n > 1 and s.what in _SEVERAL}
    words = (name(plurals.get(saved) or saved_words(saved)) for saved in counts)
    return listing(words, 3)


def _data(first: Op, state: SavedState) -> list[str]:
    """The caller's data keeps its name, which tells two calls of one module apart."""
    return [name(saved.name) for saved in first.saved if saved.is_data and saved.state == state]


def _counted(first: Op, state: SavedState, total: int) -> str:
    if not (data := _data(first, state)):
        return tensors(total)
    if others := total - len(data):
        data.append(say_count("{n} other tensor", "{n} other tensors", others))
    return listing(data)
