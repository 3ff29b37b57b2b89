"""The table that `compare` returns."""

from collections.abc import Callable
from functools import cached_property

from ...sentences import listing, paragraph, say, say_count
from ...snapshots import Compared, Relation
from ..markup import QUIET, Part, TableCell, card, text_only
from ..style import BYTES, FLOWS, HAZARD, STOPPED, Tone
from ..terms import name, role_words
from .table import Table, labelled_rows, reading

_MOST_ROWS = 48


class ComparisonTable(Table):
    """How each tensor is related to the first: by memory, by the graph and by version counter.

    A notebook shows it as a table, and `str()` gives the same facts as text. For the answers as
    data, use `av.relation`.

    Attributes:
        sentence: The closing line: which share memory with the first, and which send it gradient.
    """

    def __init__(self, compared: tuple[Compared, ...]) -> None:
        self._first, *self._others = compared

    @cached_property
    def sentence(self) -> str:
        first = name(self._first.label)
        sharing = self._those(lambda relation: relation.shares_memory)
        sending = self._those(lambda relation: relation.connected)
        return paragraph(
            say("Sharing memory with {first}: {names}.", first=first, names=sharing),
            say("Sending gradient back to {first}: {names}.", first=first, names=sending),
        )

    def _those(self, answer: Callable[[Relation], bool | None]) -> str:
        names = listing(name(each.label) for each in self._others if answer(each.relation))
        unknown = listing(
            name(each.label) for each in self._others if answer(each.relation) is None
        )
        if names and unknown:
            return say("{names} (unknown for {unknown})", names=names, unknown=unknown)
        if unknown:
            return say("unknown for {unknown}", unknown=unknown)
        return names or say("none of them")

    def parts(self) -> Part:
        first = name(self._first.label)
        headings = [
            say("compared with {first}", first=first),
            say("same object"),
            say("shares memory"),
            say("connected"),
            say("shares version counter"),
            say("history"),
        ]
        rows = [self._row(other) for other in self._others[:_MOST_ROWS]]
        if hidden := len(self._others[_MOST_ROWS:]):
            rows.append([TableCell(say_count("and {n} more", "and {n} more", hidden), QUIET)])
        title = say(
            "Compared with {first} ({role}):", first=first, role=role_words(self._first.role)
        )
        return card(text_only(title), labelled_rows(headings, rows, _row_text), self._closing())

    def _row(self, other: Compared) -> list[TableCell]:
        relation = other.relation
        memory = say("shares memory"), say("separate memory"), say("memory unknown")
        graph = say("connected"), say("not connected"), say("connection unknown")
        return [
            TableCell(name(other.label)),
            _answer(relation.same_object, STOPPED, say("the same object"), "", ""),
            _answer(relation.shares_memory, BYTES, *memory),
            _answer(relation.connected, FLOWS, *graph),
            self._counter(other),
            TableCell(role_words(other.role), QUIET),
        ]

    def _counter(self, other: Compared) -> TableCell:
        shared = other.relation.shares_version
        if shared:
            return reading(TableCell(say("yes"), STOPPED), say("shares the version counter"))
        if shared is not None:
            word, text = say("no"), say("own version counter")
        elif self._first.has_counter and other.has_counter:
            word, text = say("unknown"), say("version counter unknown")
        else:
            word, text = say("no counter"), say("no version counter to share")
        is_hazard = other.relation.shares_memory  # autograd would miss a write
        return reading(
            TableCell(f"{word} ⚠", HAZARD) if is_hazard else TableCell(word, QUIET), text
        )


def _answer(answer: bool | None, tone: Tone, yes: str, no: str, unknown: str) -> TableCell:
    if answer is None:
        return reading(TableCell(say("unknown"), QUIET), unknown)
    if answer:
        return reading(TableCell(say("yes"), tone), yes)
    return reading(TableCell(say("no"), QUIET), no)


def _row_text(cells: list[str]) -> str:
    if len(cells) == 1:
        return cells[0]
    label, *facts, history = cells
    return f"- {label} ({history}): {', '.join(filter(None, facts))}."
