"""Choose how far a graph is folded: as little as lets it fit."""

from collections.abc import Callable, Iterator

from ...sentences import paragraph, say
from ...snapshots import Graph, Path
from ..scene import WIDEST, Point
from .builder import DiagramBuilder, Level
from .diagram import Diagram, Direction
from .dividing import MOST_PARTS, Divider
from .folding import Need, coarsest, fold
from .layout import Layout, lay_out
from .outline import Outline
from .stretches import Stretch
from .wiring import Wiring

_SCREEN_HEIGHT = 660  # what we aim for
_MODEL_HEIGHT, _MODEL_OPS = 860, 60  # a real model may take more
TALLEST = 1080  # what we accept, leaving room for the sentence
_MOST_BOXES, _MOST_SKIPS = 34, 9  # the latter are arrows beyond one for each box
_LOWEST_ROW, _NARROWEST_COLUMN = 60, 130
# Layout cannot be interrupted. Its cost grows with the boxes, and with the rows that arrows cross.
MOST_NODES, MOST_CROSSED_ROWS = 1000, 5000

Reword = Callable[[Diagram], Diagram]


class TooLargeError(ValueError):
    """Laying this out would block the kernel."""


def fitted(
    graph: Graph,
    fits: Callable[[Layout], bool],
    *,
    opened: Path = (),
    fails: bool = False,
    panel: Point | None = None,
    reword: Reword = lambda diagram: diagram,
) -> Layout:
    """`panel` is the room in a stepper. `reword` changes boxes before they are measured."""
    for diagram, direction in _candidates(graph, opened, fails, panel, reword):
        placed = lay_out(diagram, direction)
        if fits(placed):
            break
    return placed


def _candidates(
    graph: Graph, opened: Path, fails: bool, panel: Point | None, reword: Reword
) -> Iterator[tuple[Diagram, Direction]]:
    """Ever coarser diagrams that look as if they fit, and lastly the coarsest of all."""
    outline = Outline(Wiring(graph))
    builder, divider = DiagramBuilder(outline, fails=fails), Divider(outline)
    is_model = len(graph.ops) > _MODEL_OPS or bool(opened)
    width, aim = panel or (WIDEST, _MODEL_HEIGHT if is_model else _SCREEN_HEIGHT)
    tallest = aim if panel else TALLEST - 40 if is_model else _MODEL_HEIGHT
    heights = {Need.DETAIL: aim, Need.OVERVIEW: min(tallest, aim if panel else _MODEL_HEIGHT)}
    heights[Need.FOCUS] = tallest

    def offers(plain: Diagram, height: float) -> Iterator[tuple[Diagram, Direction]]:
        diagram = reword(plain)
        return ((diagram, way) for way in _directions(diagram, width, height))

    if len(graph.ops) <= MOST_PARTS:
        each_op = outline.between(range(len(graph.ops) + 1))
        if len(graph.ops) + len(graph.leaves) <= _MOST_BOXES:
            yield from offers(builder.diagram(each_op, Level.APART), aim)
        yield from offers(builder.diagram(each_op, Level.INSIDE), aim)

    tried: list[list[Stretch]] = [[]]
    # The estimate can be too low, and reworded boxes can be larger. Then we ask for less.
    for scale in (1, 0.85, 0.7, 0.55, 0.4):

        def fits(parts: list[Stretch], need: Need, scale: float = scale) -> bool:
            height = scale * heights[need]
            if _rows(parts) > max(height / _LOWEST_ROW, width / _NARROWEST_COLUMN):
                return False
            plain = builder.diagram(parts, Level.FOLDED)
            is_legible = len(plain.arrows) <= len(plain.boxes) + _MOST_SKIPS
            return is_legible and any(_directions(plain, width * (1 + scale) / 2, height))

        if (parts := fold(divider, fits, opened)) not in tried:
            tried.append(parts)
            yield from offers(builder.diagram(parts, Level.FOLDED), tallest)
    diagram = reword(builder.diagram(coarsest(outline), Level.PILED))
    yield diagram, "LR" if panel and diagram.estimate("LR")[0] <= width else "TB"


def _directions(diagram: Diagram, width: float, height: float) -> Iterator[Direction]:
    """Those in which it looks as if it fits."""
    if len(diagram.boxes) <= _MOST_BOXES:
        for direction in ("LR", "TB"):
            needed = diagram.estimate(direction)
            if needed[0] <= width * (1.1 if direction == "TB" else 1) and needed[1] <= height:
                yield direction


def _rows(parts: list[Stretch]) -> int:
    """The longest chain of boxes, which is quick to find before any box is worded."""
    rows: dict[int, int] = {}
    for part in parts:
        row = 1 + max((rows[ref] for ref in part.entries if ref >= 0), default=0)
        rows |= dict.fromkeys(part.exits, row)
    return max(rows.values(), default=0)


def unfolded(graph: Graph, *, fails: bool = False) -> Diagram:
    """A box for each node."""
    nodes = len(graph.ops) + len(graph.leaves)
    advice = say(
        'Leave out detail="ops" to see it folded, and add open=... to look into one module.'
    )
    if nodes > MOST_NODES:
        problem = say(
            "This graph has {nodes} nodes, and at most {most} can be laid out.",
            nodes=f"{nodes:,}",
            most=f"{MOST_NODES:,}",
        )
        raise TooLargeError(paragraph(problem, advice))
    outline = Outline(Wiring(graph))
    parts = outline.between(range(len(graph.ops) + 1))
    diagram = DiagramBuilder(outline, fails=fails).diagram(parts, Level.APART, every_node=True)
    ranks = diagram.ranks
    if sum(abs(ranks[b] - ranks[a]) for a, b, _ in diagram.arrows) > MOST_CROSSED_ROWS:
        problem = say(
            "This graph of {nodes} nodes has too many long arrows to be laid out.",
            nodes=f"{nodes:,}",
        )
        raise TooLargeError(paragraph(problem, advice))
    return diagram
