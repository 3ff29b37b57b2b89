"""The table that `grads` returns."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...sentences import Template, listing, paragraph, say
from ...snapshots import Gradient, Leaf
from ..markup import PLAIN, QUIET, Part, TableCell, card
from ..style import FLOWS, HAZARD, STOPPED
from ..terms import by_module, name, norm_words, shape, shares, tensors
from .table import Table, labelled_rows, reading

if TYPE_CHECKING:
    from ..depth.chart import DepthChart

_STATES = {
    "not kept": (Template("not kept: not a leaf"), QUIET),
    "unread": (Template("set, values unknown"), QUIET),
    "unknown": (Template("unknown"), QUIET),
    "zero": (Template("all zeros"), STOPPED),
    "not finite": (Template("NaN or infinite"), HAZARD),
}


class GradientRow(NamedTuple):
    label: str
    size: str
    leaf: Leaf  # stands for all in the row
    labels: set[str]


class GradientTable(Table):
    """Each parameter's shape, whether it requires grad, its `.grad` and its optimizer.

    A notebook shows it as a table, and `str()` gives the same facts as text.

    Attributes:
        sentence: The closing line: which have a `.grad`, and what is odd, such as NaN or a
            gradient that no optimizer uses.
        chart: For a deep model, the picture of each layer's gradient. Otherwise None.
    """

    chart: "DepthChart | None" = None
    _names_in_a_row = 4

    def __init__(
        self, leaves: tuple[Leaf, ...], optimizers: tuple[str, ...], most_rows: int = 24
    ) -> None:
        self._leaves, self._optimizers, self._most_rows = leaves, optimizers, most_rows

    @cached_property
    def sentence(self) -> str:
        return paragraph(self._who_has_one(), self._remarks)

    def parts(self) -> Part:
        return card(self._table_of(self._rows), self._closing())

    def _table_of(self, rows: Sequence[GradientRow]) -> Part:
        headings = ["", say("shape"), "", ".grad", *[say("optimizer")] * bool(self._optimizers)]
        body = [list(self._cells(row)) for row in rows]
        return labelled_rows(headings, body, lambda row: f"- {row[0]}: {'; '.join(row[1:])}.")

    def _who_has_one(self) -> str:
        if not self._leaves:
            return say("There are no parameters here.")
        modules: dict[str, list[bool | None]] = defaultdict(list)
        loose: dict[bool | None, list[str]] = defaultdict(list)
        for leaf in self._leaves:
            for model in leaf.models:
                modules[model].append(_has_grad(leaf))
            if not leaf.models:
                loose[_has_grad(leaf)].append(name(leaf.label))
        having = listing([*loose[True], *shares(modules)])  # a name after "of G" would join G
        lacking = listing(loose[False], either=True)
        if not lacking:
            return having and say("There is a .grad on {having}.", having=having)
        if not having:
            return say("There is no .grad on {lacking}.", lacking=lacking)
        if not any(map(_has_grad, self._leaves)):
            empty = listing(map(name, modules), either=True)
            return say(
                "There is no .grad on {lacking}, or in {empty}.", lacking=lacking, empty=empty
            )
        return say(
            "There is a .grad on {having}, but not on {lacking}.", having=having, lacking=lacking
        )

    @cached_property
    def _remarks(self) -> str:
        groups = defaultdict(list)
        for leaf in self._leaves:
            if remark := self._remark(leaf):
                groups[remark].append(leaf.label)
        optimizers = listing(map(name, self._optimizers), 3, either=True)
        return paragraph(
            *(
                remark(names=self._names(who), optimizers=optimizers)
                for remark, who in groups.items()
            )
        )

    def _remark(self, leaf: Leaf) -> Template | None:
        if leaf.grad.state == "unknown":
            return Template("Unknown, since vmap and torch.func hide the .grad: {names}.")
        if leaf.grad.state == "not finite":
            return Template("NaN or infinite: {names}.")
        if _has_grad(leaf) and leaf.optimizers and not leaf.requires_grad:
            return Template("Frozen, but step() still uses the old .grad: {names}.")
        if _has_grad(leaf) and self._optimizers and not leaf.optimizers:
            return Template("Has a .grad, but is not in {optimizers}: {names}.")
        return Template("All zeros: {names}.") if leaf.grad.state == "zero" else None

    def _names(self, labels: list[str], most: int = 4) -> str:
        others = {leaf.label for leaf in self._leaves} - set(labels)
        return listing(by_module(labels, others), most)

    @cached_property
    def _rows(self) -> list[GradientRow]:
        return self._folded(self._most_rows)

    def _folded(self, most_rows: int) -> list[GradientRow]:
        """One per tensor or, when they are many, one for those of a module that are alike."""
        groups = [[leaf] for leaf in self._leaves]
        for depth in range(max((len(leaf.owner) for leaf in self._leaves), default=0), -1, -1):
            if len(groups) <= most_rows:
                break
            alike = defaultdict(list)
            for leaf in self._leaves:
                state = leaf.grad.state, leaf.requires_grad, leaf.optimizers
                alike[leaf.owner[:depth], state, leaf.aliases if depth else ()].append(leaf)
            groups = list(alike.values())
        return [self._row(group) for group in groups]

    def _row(self, group: list[Leaf]) -> GradientRow:
        first, labels = group[0], [leaf.label for leaf in group]
        if len(group) == 1:
            label = " = ".join(map(name, (first.label, *first.aliases[:3])))
            return GradientRow(label, shape(first.shape), first, set(labels))
        norm = None if first.grad.norm is None else math.hypot(*(g.grad.norm or 0 for g in group))
        merged = replace(first, grad=Gradient(first.grad.state, norm))
        names = self._names(labels, self._names_in_a_row)
        return GradientRow(names, tensors(len(group)), merged, set(labels))

    def _cells(self, row: GradientRow) -> Iterator[TableCell]:
        leaf, grad = row.leaf, grad_cell(row.leaf)
        yield TableCell(row.label)
        yield TableCell(row.size, QUIET)
        if leaf.requires_grad:
            yield TableCell(say("requires grad"))
        elif leaf.hidden == "transform":
            yield TableCell(say("may require grad"), QUIET)
        else:
            words = say("frozen") if leaf.is_parameter else say("does not require grad")
            yield TableCell(words, STOPPED)
        yield reading(grad, f".grad {grad.content}")
        if self._optimizers:
            names = listing(map(name, leaf.optimizers)) or say("none")
            odd = _has_grad(leaf) and leaf.requires_grad != bool(leaf.optimizers)
            cell = TableCell(names, HAZARD if odd else PLAIN)
            yield reading(cell, say("optimizer {names}", names=names))


def grad_cell(leaf: Leaf) -> TableCell:
    grad = leaf.grad
    if grad.state != "set":
        return state_cell(grad.state)
    if grad.values and not leaf.owner:
        return TableCell(grad.values, FLOWS)
    return TableCell(norm_words(grad.norm), FLOWS)


def state_cell(state: str) -> TableCell:
    """For a gradient that has no size to show."""
    if state == "none":
        return TableCell("None", QUIET)
    words, tone = _STATES[state]
    return TableCell(words(), tone)


def state_words(state: str) -> str:
    return str(state_cell(state).content)


def _has_grad(leaf: Leaf) -> bool | None:
    return None if leaf.grad.state == "unknown" else leaf.grad.state not in ("none", "not kept")
