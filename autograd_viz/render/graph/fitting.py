"""Choose how far a graph is folded: as little as lets it fit."""

from collections.abc import Callable, Iterator

from ...sentences import paragraph, say
from ...snapshots import Graph, Path
from ..scene import WIDEST, Point
from .builder import DiagramBuilder, Level
from .diagram import Diagram, Direction
from .dividing import MOST_PARTS, Divider
from .folding import coarsest, fold
from .layout import Layout, lay_out
from .outline import Outline
from .room import Need, Room
from .wiring import Wiring

TALLEST = 1080  # what we accept, leaving room for the sentence
_HEIGHTS: dict[Need, float] = {Need.DETAIL: 590, Need.OVERVIEW: 860, Need.FOCUS: 860}
_MODEL_HEIGHTS: dict[Need, float] = {Need.DETAIL: 860, Need.OVERVIEW: 860, Need.FOCUS: 1040}
_UNFOLDED_HEIGHT = 660  # a little scrolling is better than a fold
_MODEL_OPS = 60  # a real model has more, and may take more than a screen
_MOST_BOXES, _ATTEMPTS = 34, 12
_DIRECTIONS: tuple[Direction, ...] = "LR", "TB"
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
    builder = DiagramBuilder(outline, fails=fails, opened=opened)
    is_model = len(graph.ops) > _MODEL_OPS or bool(opened)
    heights = _MODEL_HEIGHTS if is_model else _HEIGHTS
    width, heights = (panel[0], dict.fromkeys(Need, panel[1])) if panel else (WIDEST, heights)

    if len(graph.ops) <= MOST_PARTS:
        each_op = outline.between(range(len(graph.ops) + 1))
        has_few_leaves = len(graph.ops) + len(graph.leaves) <= _MOST_BOXES
        for level in (Level.APART, Level.INSIDE) if has_few_leaves else (Level.INSIDE,):
            diagram = reword(builder.diagram(each_op, level))
            yield from _offers(diagram, (width, panel[1] if panel else _UNFOLDED_HEIGHT))

    # Folding goes by a guess at each box's size. Where that is too low, it is offered less room.
    divider, across, down, tried = Divider(outline), 1.0, 1.0, None
    for _ in range(_ATTEMPTS):
        room = Room(outline.wiring, across * width, {need: down * heights[need] for need in Need})
        if not (parts := fold(divider, room, opened)):
            break
        if parts != tried:
            tried, diagram = parts, reword(builder.diagram(parts, Level.FOLDED))
            expected = max(heights[Need.DETAIL], room.guess(parts)["TB"][1])
            limits = width, min(1.1 * expected, heights[Need.FOCUS])
            yield from _offers(diagram, limits)
        wide, tall = min((_fullness(diagram, way, limits) for way in _DIRECTIONS), key=max)
        if wide > tall:
            across *= 0.85
        else:
            down *= max(0.7, min(0.92, 1 / tall))
    diagram = reword(builder.diagram(coarsest(outline), Level.PILED))
    yield diagram, "LR" if panel and diagram.estimate("LR")[0] <= width else "TB"


def _offers(diagram: Diagram, limits: Point) -> Iterator[tuple[Diagram, Direction]]:
    for direction in _DIRECTIONS if len(diagram.boxes) <= _MOST_BOXES else ():
        if max(_fullness(diagram, direction, limits)) <= 1:
            yield diagram, direction


def _fullness(diagram: Diagram, direction: Direction, limits: Point) -> Point:
    width, height = diagram.estimate(direction)
    return width / limits[0] / (1.1 if direction == "TB" else 1), height / limits[1]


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
