"""Place a diagram with Graphviz. It gets only sizes, so no user text and no font reaches it."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ...sentences import paragraph
from .. import text
from ..picture import dot_caption, dot_text
from ..scene import MARGIN, Curve, Drawable, Point, Polygon, Rect, Scene, Text, card_width
from ..style import CHANGED, FAINT, FLOWS, HAZARD, INK, PAPER, STOPPED
from .diagram import (
    BOX_GAP,
    LINE_HEIGHT,
    LINE_SIZE,
    RANK_GAP,
    TEXT_ROOM,
    TITLE_SIZE,
    ArrowKind,
    Box,
    Diagram,
    Direction,
    Frame,
    label_size,
)

if TYPE_CHECKING:
    import graphviz


class _Stroke(NamedTuple):
    color: str
    dashed: bool = False
    thickness: float = 1.5
    points_back: bool = False


_STROKES: dict[ArrowKind, _Stroke] = {
    "flows": _Stroke(FLOWS.line),
    "may flow": _Stroke(FLOWS.line, dashed=True),
    "stopped": _Stroke(STOPPED.line, dashed=True),
    "cut": _Stroke(HAZARD.line, dashed=True),
    "waiting": _Stroke(FAINT, thickness=1),
    "sending": _Stroke(CHANGED.line, thickness=3, points_back=True),
    "sent": _Stroke(FLOWS.line, thickness=1.8, points_back=True),
    "sent a hazard": _Stroke(HAZARD.line, thickness=1.8, points_back=True),
}
_FRAME_TITLE_SIZE = 12
Attributes = dict[str, str]
_GRAPH_STYLE = {
    "newrank": "true",
    "ranksep": f"{RANK_GAP / 72:.2f}",
    "nodesep": f"{BOX_GAP / 72:.2f}",
}
_STATEMENT = re.compile(r"(?:(?:digraph|(cluster_\d+)) \{\s*graph|(n\d+(?: -> n\d+)?))\s*\[([^]]*)")
_PLACE = re.compile(r'\b(bb|pos|lp)="([^"]*)"')
_FRAME_STYLE = {"labeljust": "l", "margin": "8"}


@dataclass(frozen=True)
class Layout:
    diagram: Diagram
    direction: Direction
    placed: dict[str, Attributes]  # by "", "cluster_0", "n0" and "n0 -> n1"

    @property
    def size(self) -> Point:
        _, _, width, height = map(float, self.placed[""]["bb"].split(","))
        return width + 2 * MARGIN, height + MARGIN

    def depth_of(self, box: int) -> float:
        """How far below the top its middle lies."""
        return self.size[1] - float(self.placed[f"n{box}"]["pos"].split(",")[1])


def lay_out(diagram: Diagram, direction: Direction) -> Layout:
    import pygraphviz

    # There is nothing to quote here, and `graphviz.Digraph` would take as long as the layout.
    lines = [
        f"graph [rankdir={direction} {_attributes(_GRAPH_STYLE)} nslimit=8 nslimit1=8]",
        'node [shape=box label="" fixedsize=true] edge [arrowsize=0.7]',
        *_blank_boxes(diagram, _frames(diagram), ()),
    ]
    for source, target, _ in diagram.arrows:
        label = diagram.labels.get((source, target))
        room = f" [dir=both label={_blank(*label_size(label))}]" if label else ""
        lines.append(f"n{source} -> n{target}{room}")
    dot = pygraphviz.AGraph(string="\n".join(["digraph {", *lines, "}"]))
    return Layout(diagram, direction, _places(dot.draw(format="dot", prog="dot").decode()))


def _places(dot: str) -> dict[str, Attributes]:
    """Read from DOT, which Graphviz writes much faster than JSON. It breaks long lines."""
    statements = _STATEMENT.findall(re.sub(r"\\\r?\n", "", dot))
    return {frame or name: dict(_PLACE.findall(body)) for frame, name, body in statements}


def _blank_boxes(
    diagram: Diagram, frames: list[tuple[Frame, ...]], inside: tuple[Frame, ...]
) -> Iterator[str]:
    for number, box in enumerate(diagram.boxes):
        if box.frames == inside:
            yield f"n{number} [width={box.size[0] / 72:.3f} height={box.size[1] / 72:.3f}]"
    for number, nest in enumerate(frames):
        if nest[:-1] == inside:
            width = round(text.width(_frame_title(nest[-1]), _FRAME_TITLE_SIZE, True)) + 8
            style = f"{_attributes(_FRAME_STYLE)} label={_blank(width, 12)}"
            yield f"subgraph cluster_{number} {{ graph [{style}]"
            yield from _blank_boxes(diagram, frames, nest)
            yield "}"


def _attributes(values: Attributes) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())


def _blank(width: int, height: int) -> str:
    size = f'FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}"'
    return f"<<TABLE {size}><TR><TD></TD></TR></TABLE>>"


def to_graphviz(diagram: Diagram, direction: Direction, sentence: str) -> "graphviz.Digraph":
    import graphviz

    def labelled_box(box: Box) -> Attributes:
        rows = "".join(
            f'<BR/><FONT POINT-SIZE="{LINE_SIZE}" COLOR="{row.color}">{dot_text(row.text)}</FONT>'
            for row in box.rows
        )
        return {
            "label": f"<<B>{'<BR/>'.join(map(dot_text, box.heading))}</B>{rows}>",
            "style": "rounded,filled,dashed" if box.dashed else "rounded,filled",
            "color": box.tone.line,
            "fillcolor": box.tone.fill if box.filled else PAPER,
        }

    def labelled_frame(frame: Frame) -> Attributes:
        style = "rounded,dashed" if frame.dashed else "rounded"
        return {"label": dot_caption([frame.title]), "color": frame.tone.line, "style": style}

    def fill(dot: graphviz.Digraph, inside: tuple[Frame, ...]) -> graphviz.Digraph:
        for number, box in enumerate(diagram.boxes):
            if box.frames == inside:
                dot.node(f"n{number}", **labelled_box(box))
        for number, nest in enumerate(_frames(diagram)):
            if nest[:-1] == inside:
                style = {**_FRAME_STYLE, "labelloc": "t", **labelled_frame(nest[-1])}
                dot.subgraph(fill(graphviz.Digraph(f"cluster_{number}", graph_attr=style), nest))
        return dot

    style = {"rankdir": direction, **_GRAPH_STYLE}
    dot = fill(graphviz.Digraph(graph_attr=style, node_attr={"shape": "box"}), ())
    font = {"fontname": "Helvetica", "fontsize": str(TITLE_SIZE)}
    caption = text.wrap(paragraph(diagram.note, sentence), TITLE_SIZE, 600)
    dot.graph_attr.update(font, label=dot_caption(caption), labelloc="b", bgcolor=PAPER)
    dot.node_attr.update(font)
    for source, target, kind in diagram.arrows:
        stroke, label = _STROKES[kind], diagram.labels.get((source, target))
        dot.edge(
            f"n{source}",
            f"n{target}",
            label and dot_caption([label]),
            color=stroke.color,
            style="dashed" if stroke.dashed else "solid",
            arrowhead="tee" if kind == "cut" else "normal",
            dir="back" if stroke.points_back else None,
        )
    return dot


def _frames(diagram: Diagram) -> list[tuple[Frame, ...]]:
    nests = (box.frames[: depth + 1] for box in diagram.boxes for depth in range(len(box.frames)))
    return list(dict.fromkeys(nests))


def _frame_title(frame: Frame) -> str:
    return text.fit(frame.title, _FRAME_TITLE_SIZE, TEXT_ROOM, bold=True)


def paint(layout: Layout, sentence: str, panel: Point | None, changed: Collection[int]) -> Scene:
    """In a panel the boxes keep to the left, so that they stay put as the graph grows."""
    content_width, height = layout.size
    width = max(content_width, panel[0]) if panel else card_width(content_width, sentence)
    scene = Scene(width, height)
    draw(scene, layout, (0 if panel else (width - content_width) / 2, 0), changed)
    scene.finish(layout.diagram.note, sentence)
    return scene


def draw(scene: Scene, layout: Layout, corner: Point, changed: Collection[int] = ()) -> None:
    diagram, left, foot = layout.diagram, corner[0] + MARGIN, corner[1] + layout.size[1]

    def point(x: str, y: str) -> Point:
        return left + float(x), foot - float(y)

    titles: list[Drawable] = []
    for number, (*_, frame) in enumerate(_frames(diagram)):
        x0, y0, x1, y1 = layout.placed[f"cluster_{number}"]["bb"].split(",")
        (x, y), (right, bottom) = point(x0, y1), point(x1, y0)
        color, title = frame.tone.line, _frame_title(frame)
        scene.shapes.append(Rect(x, y, right - x, bottom - y, "none", color, frame.dashed, 8, 1))
        titles += [  # on a patch of paper, since an arrow may pass here
            Rect(x + 6, y + 4, text.width(title, _FRAME_TITLE_SIZE, True) + 2, 15, PAPER),
            Text(x + 8, y + 16, title, _FRAME_TITLE_SIZE, color, True, "start"),
        ]
    heads: list[Drawable] = []
    behind_arrows = len(scene.shapes)
    for source, target, kind in diagram.arrows:
        edge = layout.placed[f"n{source} -> n{target}"]
        spots = [pair.split(",") for pair in edge["pos"].split()]
        tips = {spot[0]: point(*spot[1:]) for spot in spots if spot[2:]}  # "s" and "e"
        points, stroke = [point(*spot) for spot in spots if not spot[2:]], _STROKES[kind]
        head, tail = ("s", "e") if stroke.points_back else ("e", "s")
        points = points[::-1] if stroke.points_back else points
        points = [*[tips[tail]] * 3, *points] if tail in tips else points
        scene.shapes.append(Curve(tuple(points), stroke.color, stroke.dashed, stroke.thickness))
        corners = _head(points[-1], tips[head], stroke.thickness, bar=kind == "cut")
        heads.append(Polygon(corners, stroke.color))
        if label := diagram.labels.get((source, target)):
            x, y = point(*edge["lp"].split(","))
            room = label_size(label)[0] - 6  # on a patch of paper, since a frame may pass here
            scene.shapes.insert(behind_arrows, Rect(x - room / 2, y - 7, room, 13, PAPER))
            heads.append(Text(x, y + 3, label, LINE_SIZE, stroke.color, True))
    scene.shapes += titles + heads
    for number, box in enumerate(diagram.boxes):
        centre, middle = point(*layout.placed[f"n{number}"]["pos"].split(","))
        x, y = centre - box.size[0] / 2, middle - box.size[1] / 2
        fill = box.tone.fill if box.filled else PAPER
        edge_width = 3 if box.is_current else 1.2
        scene.shapes.append(Rect(x, y, *box.size, fill, box.tone.line, box.dashed, 7, edge_width))
        rows = [(row, TITLE_SIZE, INK, True) for row in box.heading]
        rows += [(row.text, LINE_SIZE, row.color, False) for row in box.rows]
        scene.shapes += [Text(centre, y + 16 + n * LINE_HEIGHT, *row) for n, row in enumerate(rows)]
        if number in changed:
            scene.mark_changed(x, y, *box.size)


def _head(base: Point, tip: Point, thickness: float, *, bar: bool) -> tuple[Point, ...]:
    """An arrowhead, or a bar that blocks the way."""
    angle = math.atan2(tip[1] - base[1], tip[0] - base[0])
    cos, sin = math.cos(angle), math.sin(angle)
    wing = 2 + thickness
    corners = [(0, -8), (4, -8), (4, 8), (0, 8)] if bar else [(0, -wing), (8, 0), (0, wing)]
    return tuple((base[0] + a * cos - b * sin, base[1] + a * sin + b * cos) for a, b in corners)
