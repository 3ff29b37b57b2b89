"""What `grads` returns for a deep model: the chart, and under it a shorter table."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ...sentences import paragraph, say
from ...snapshots import DeepModel, Leaf
from ..markup import Part, TableCell, block, card, fold
from ..tables.gradients import GradientRow, GradientTable
from .chart import WIDTH, DepthChart

_MOST_OPEN_ROWS = 5


class DepthTable(GradientTable):
    """Each layer's gradient on a log scale, above the table of the parameters."""

    chart: DepthChart
    _names_in_a_row = 2

    def __init__(
        self, leaves: tuple[Leaf, ...], optimizers: tuple[str, ...], models: Sequence[DeepModel]
    ) -> None:
        super().__init__(leaves, optimizers)
        self.chart, self._inset = DepthChart(models), DepthChart(models, is_alone=False)

    @cached_property
    def sentence(self) -> str:
        return paragraph(self.chart.sentence, super().sentence)

    def _cells(self, row: GradientRow) -> Iterator[TableCell]:
        label, *facts = super()._cells(row)
        yield label
        yield from (cell._replace(style="white-space:nowrap") for cell in facts)

    def parts(self) -> Part:
        short = self._folded(_MOST_OPEN_ROWS)
        rows = full = self._table_of(self._rows)
        if len(short) < len(self._rows):
            longer = fold(say("The table in more detail"), full, framed=False)
            # Merged rows add little to the chart's lines, so the text does without them.
            in_text = full if len(self._rows) == len(self._leaves) else self._table_of(short)
            rows = block(self._table_of(short), longer).reading(in_text)
        return card(
            block(block(self._inset), rows, self._closing(WIDTH), style=f"max-width:{WIDTH}px")
        )
