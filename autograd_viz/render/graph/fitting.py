"""Choose how far a graph is folded: as little as lets it fit."""

from collections.abc import Callable, Iterator

from ...sentences import paragraph, say
from ...snapshots import Graph, Path
from ..scene import WIDEST, Point
from .builder import DiagramBuilder
from .diagram import Diagram, Direction
from .folding import GraphFolder, GraphPart, Level
from .layout import Layout, lay_out

_SCREEN_HEIGHT = 660  # what we aim for
_MODEL_HEIGHT, _MODEL_OPS = 860, 60  # a real model may take more
TALLEST = 1080  # what we accept, leaving room for the sentence
_MOST_BOXES = 34
_LOWEST_ROWS = 60, 80  # for a box without and with parameters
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
    folder = GraphFolder(graph, opened)
    builder = DiagramBuilder(folder, fails=fails)
    aim = _MODEL_HEIGHT if len(folder.order) > _MODEL_OPS else _SCREEN_HEIGHT
    tried = []
    for level in folder.levels():
        parts = folder.parts(level)
        if parts is None or (attempt := (parts, level.absorb, level.squeeze > 0)) in tried:
            continue
        tried.append(attempt)
        if not level.absorb and len(parts) + len(graph.leaves) > _MOST_BOXES:
            continue
        tallest: float = TALLEST - 40 if opened or level.squeeze else aim
        room, tallest = panel or (WIDEST, tallest)
        may_be_tall = not level.squeeze and not panel  # a panel is filled across
        if may_be_tall and folder.least_height(parts, *_LOWEST_ROWS) > tallest:
            continue
        diagram = reword(builder.diagram(parts, level))
        for direction in ("LR", "TB") if len(diagram.boxes) <= _MOST_BOXES else ():
            width, height = diagram.estimate(direction)
            if width <= room * (1.1 if direction == "TB" else 1) and height <= tallest:
                yield diagram, direction
    yield diagram, "LR" if panel and diagram.estimate("LR")[0] <= room else "TB"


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
    folder = GraphFolder(graph)
    parts = [GraphPart([number]) for number in folder.order]
    diagram = DiagramBuilder(folder, fails=fails).diagram(parts, Level(), every_node=True)
    ranks = diagram.ranks
    if sum(abs(ranks[b] - ranks[a]) for a, b, _ in diagram.arrows) > MOST_CROSSED_ROWS:
        problem = say(
            "This graph of {nodes} nodes has too many long arrows to be laid out.",
            nodes=f"{nodes:,}",
        )
        raise TooLargeError(paragraph(problem, advice))
    return diagram
