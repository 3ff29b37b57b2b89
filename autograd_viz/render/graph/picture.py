"""The picture that `graph` returns."""

from collections import Counter, defaultdict
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING

from ...sentences import listing, paragraph, say
from ...snapshots import Graph, Path
from ...torch_access.collector import collector_paused
from ..picture import Picture
from ..scene import WIDEST, Point, Scene
from ..terms import name
from . import layout
from .fitting import TALLEST, fitted, unfolded
from .sentence import counted, doubtful, sentence
from .troubles import failure

if TYPE_CHECKING:
    import graphviz


class GraphPicture(Picture):
    """The autograd graph behind a tensor, and what a backward pass from it would reach.

    A notebook shows it as a picture, and `str()` gives the same facts as text.
    `save("graph.svg")` writes a file, and `to_graphviz()` gives a graph to restyle.

    Attributes:
        reached: The labels of the leaves that will get a gradient.
        unreached: Those of the leaves that will not.
        doubtful: Those of `reached` that only a node with a hidden backward leads to.
        unknown: Those of the leaves for which we cannot tell.
        complete: False when the graph is too large to be walked to its end.
        sentence: The closing line, which says what the picture shows.
        svg: The picture, as the text of an SVG file.
    """

    def __init__(
        self,
        snapshot: Graph,
        *,
        detail: str = "auto",
        opened: str | None = None,
        since: "GraphPicture | None" = None,
        panel: Point | None = None,
    ) -> None:
        """`panel` is the width and height that the picture must fit into, in a stepper."""
        self._graph, self._since, self._panel = snapshot, since, panel
        self._opened = () if opened is None else _find_module(snapshot, opened)
        self._unfolded = unfolded(snapshot, fails=bool(self._failure)) if detail == "ops" else None

    @property
    def reached(self) -> list[str]:
        """The leaves that will get a gradient, if each custom node sends one to all its inputs."""
        return self._leaves(True)

    @property
    def doubtful(self) -> list[str]:
        """Those of `reached` that lie behind a custom, compiled or checkpointed node."""
        return doubtful(self._graph)

    @property
    def unreached(self) -> list[str]:
        """The leaves that will not."""
        return self._leaves(False)

    @property
    def unknown(self) -> list[str]:
        """The leaves for which torch hides the answer, or that may lie beyond the walk's limit."""
        return self._leaves(None)

    @property
    def complete(self) -> bool:
        """False when the walk stopped at its limit."""
        return self._graph.complete

    @cached_property
    def sentence(self) -> str:
        return sentence(self._graph, self._failure)

    def to_graphviz(self) -> "graphviz.Digraph":
        return layout.to_graphviz(self._layout.diagram, self._layout.direction, self.sentence)

    def __str__(self) -> str:
        diagram = self._layout.diagram
        inputs = defaultdict(list)
        for source, target, _ in diagram.arrows:
            inputs[target].append(diagram.boxes[source].results or diagram.boxes[source].title)
        lines = [say("Autograd graph of {root}.", root=name(self._graph.root_label))]
        for number, box in enumerate(diagram.boxes):
            place = f" [{', '.join(frame.title for frame in box.frames)}]" if box.frames else ""
            facts = [line.text for line in box.lines]
            facts += (
                [say("from {inputs}", inputs=listing(inputs[number]))] if inputs[number] else []
            )
            lines.append(f"- {box.title}{place}: {'; '.join(facts)}.")
        return "\n".join(filter(None, [*lines, diagram.note, self.sentence]))

    def _leaves(self, state: bool | None) -> list[str]:
        return [leaf.label for leaf, fate in counted(self._graph) if fate is state]

    @cached_property
    def _failure(self) -> str:
        return failure(self._graph)

    def _draw(self) -> Scene:
        return layout.paint(self._layout, self.sentence, self._panel, self._changed())

    def _changed(self) -> list[int]:
        if self._since is None:
            return []
        before = Counter(box.gist for box in self._since._layout.diagram.boxes)
        changed = []
        for number, box in enumerate(self._layout.diagram.boxes):
            before[box.gist] -= 1
            if before[box.gist] < 0:
                changed.append(number)
        return changed

    @cached_property
    @collector_paused()
    def _layout(self) -> layout.Layout:
        if self._unfolded is not None:
            narrow = self._unfolded.estimate("LR")[0] <= WIDEST
            return layout.lay_out(self._unfolded, "LR" if narrow else "TB")
        fails = bool(self._failure)
        return fitted(self._graph, self._fits, opened=self._opened, fails=fails, panel=self._panel)

    def _fits(self, placed: layout.Layout) -> bool:
        if self._panel is None:
            # Shrunk to the column, 11 px text must still be 10 px.
            return placed.size[0] <= WIDEST * 1.1 and placed.size[1] <= TALLEST
        scene = layout.paint(placed, self.sentence, self._panel, ())
        return scene.width <= self._panel[0] and scene.height <= self._panel[1]


def _find_module(graph: Graph, wanted: object) -> Path:
    if not isinstance(wanted, str):
        raise TypeError(
            say(
                "graph() got open={value}. It accepts a module or a module's name.",
                value=repr(wanted),
            )
        )
    full = {".".join(path): path for path, _ in graph.modules}
    short = {".".join(path[1:]): path for path, _ in reversed(graph.modules) if path[1:]}
    if path := full.get(wanted) or short.get(wanted):
        return path
    endings = [label for label in full if label.endswith(f".{wanted}")]
    if len(endings) == 1:
        return full[endings[0]]
    if endings:
        raise ValueError(
            say(
                "graph() cannot open {name}: {n} modules have names that end so. "
                "Choose one of {names}.",
                name=repr(wanted),
                n=f"{len(endings):,}",
                names=listing(map(repr, endings), 12),
            )
        )
    similar = get_close_matches(wanted, full, cutoff=0.3) or list(full)[:3]
    names = listing(map(repr, similar), either=True)
    hint = say("Try {names}.", names=names) if names else say("Pass the model too.")
    problem = say("graph() cannot open {name}: no module here has that name.", name=repr(wanted))
    raise ValueError(paragraph(problem, hint))
