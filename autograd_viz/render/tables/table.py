"""What the tables have in common: rows on a card, and one sentence under them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence

from ..markup import QUIET, Composed, Part, TableCell, line, table


class Table(Composed):
    @property
    @abstractmethod
    def sentence(self) -> str:
        """What the table shows, in short."""

    def _closing(self, width: int = 720) -> Part:
        return line(self.sentence, style=f"margin-top:8px;max-width:{width}px")


def labelled_rows(
    headings: Sequence[str],
    rows: Iterable[Sequence[TableCell]],
    row_text: Callable[[list[str]], str],
) -> Part:
    header = [TableCell(heading, QUIET, "font-weight:normal") for heading in headings]
    body = [[label._replace(style="font-weight:bold"), *rest] for label, *rest in rows]
    return table(header, body, row_text=row_text)


def reading(cell: TableCell, text: str) -> TableCell:
    """With the words that it needs in the text, where no heading stands above it."""
    return cell._replace(content=Part("", [cell.content]).reading(text))
