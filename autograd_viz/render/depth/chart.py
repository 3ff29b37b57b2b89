"""Each layer's gradient norm as a dot on a log scale, with a panel for each model."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from ...sentences import Template, paragraph, say
from ...snapshots import DeepModel, Layer
from .. import text
from ..picture import Picture, dot_caption
from ..scene import MARGIN, Drawable, Rect, Scene, Text
from ..style import FLOWS, HAZARD, INK, MUTED, PAPER, RULE, STOPPED
from ..tables.gradients import state_words
from ..terms import name
from .patterns import Course, Pattern, find_patterns, readings_of
from .words import depth_sentence, layer_lines

if TYPE_CHECKING:
    import graphviz

WIDTH = 860
_MOST_PANELS, _GAP = 3, 18
_TOP, _PLOT, _LANE = 36, 150, 15
_FEWEST_DECADES = 4  # so that a healthy model looks flat
_MARKS = {
    Course.VANISHES: Template("vanishes"),
    Course.TINY: Template("vanishes"),
    Course.EXPLODES: Template("explodes"),
    Course.HUGE: Template("explodes"),
    Course.UNEVEN: Template("far smaller"),
    Course.ZERO: Template("all zeros"),
}


class DepthChart(Picture):
    """The norm of each layer's gradient, on a log scale.

    Attributes:
        sentence: Where the gradient vanishes, explodes or stands out, or else its range.
        svg: The picture, as the text of an SVG file.
    """

    def __init__(self, models: Sequence[DeepModel], *, is_alone: bool = True) -> None:
        self._is_alone = is_alone  # or else above a table, which ends in the sentence
        found = [(model, find_patterns(model)) for model in models]
        self._left_out = max(len(found) - _MOST_PANELS, 0)
        if self._left_out:
            found.sort(key=lambda pair: not pair[1])
        self._panels = found[:_MOST_PANELS]

    @cached_property
    def sentence(self) -> str:
        most = 1 if self._panels[1:] else 2
        told = [depth_sentence(model, patterns, most) for model, patterns in self._panels]
        if self._left_out:
            told.append(say("Deep models that are not drawn: {n}.", n=self._left_out))
        return paragraph(*told)

    def __str__(self) -> str:
        lines = []
        for model, _ in self._panels:
            lines += [f"{_title(model)}:", *layer_lines(model)]
        return "\n".join([*lines, self._order_note, *[self.sentence] * self._is_alone])

    def to_graphviz(self) -> "graphviz.Digraph":
        import graphviz

        caption = dot_caption(text.wrap(self.sentence, 12, 600))
        dot = graphviz.Digraph(graph_attr={"label": caption}, node_attr={"shape": "box"})
        for number, (model, _) in enumerate(self._panels):
            lines = [_title(model), *(line.removeprefix("- ") for line in layer_lines(model))]
            names = [f"model{number}_{row}" for row in range(len(lines))]
            for node, line in zip(names, lines, strict=True):
                dot.node(node, dot_caption([line]))
            dot.edges(pairwise(names))
        return dot

    @property
    def _order_note(self) -> str:
        if all(model.order == "ran" for model, _ in self._panels):
            return say("The first layer is nearest the input. backward() starts at the last.")
        return say(
            "The layers are in the order of their definition. "
            "Pass the loss too, for the order in which they ran."
        )

    def _draw(self) -> Scene:
        models = [model for model, _ in self._panels]
        axis = _Axis(models)
        scene = Scene(WIDTH, axis.bottom + 18)
        left = MARGIN + max(text.width(label, 11) for label, _ in axis.ticks) + 8
        width = (WIDTH - MARGIN - left + _GAP) / len(models) - _GAP
        for label, y in axis.ticks:
            scene.shapes.append(Text(left - 6, y + 4, label, 11, MUTED, anchor="end"))
        for number, (model, patterns) in enumerate(self._panels):
            scene.shapes += _panel(model, patterns, axis, left + number * (width + _GAP), width)
        hollow = say("A hollow dot is a layer with no weight matrix, such as a norm layer.")
        has_hollow = any(_is_hollow(layer) for model in models for layer in model.layers)
        scene.finish(
            paragraph(self._order_note, hollow * has_hollow), self.sentence * self._is_alone
        )
        return scene


class _Axis:
    """Powers of ten, with a lane above or below them for each state that has no size."""

    def __init__(self, models: Sequence[DeepModel]) -> None:
        powers = [math.log10(each.norm) for model in models for each in readings_of(model)] or [0]
        spare = max(_FEWEST_DECADES - (max(powers) - min(powers)), 0) / 2
        self._low, self._high = math.floor(min(powers) - spare), math.ceil(max(powers) + spare)
        states = {layer.grad.state for model in models for layer in model.layers}
        self._lanes: dict[str, float] = {"not finite": _TOP + 8} if "not finite" in states else {}
        self._top = _TOP + 18 + _LANE * len(self._lanes)
        self.mark_line, self.bottom = self._top - 6, self._top + _PLOT + 8
        for state in ("zero", "unread", "unknown", "none", "not kept"):
            if state in states:
                self._lanes[state] = self.bottom + _LANE / 2
                self.bottom += _LANE
        step = math.ceil((self._high - self._low) / 6)
        marked = [power for power in range(self._low, self._high + 1) if power % step == 0]
        self.ticks = [(_power_of_ten(power), self._at(power)) for power in marked]
        self.ticks += [(state_words(state), y) for state, y in self._lanes.items()]

    def place(self, layer: Layer) -> float:
        norm = layer.grad.norm
        return self._at(math.log10(norm)) if norm else self._lanes[layer.grad.state]

    def _at(self, power: float) -> float:
        return self._top + _PLOT * (self._high - power) / (self._high - self._low)


def _panel(
    model: DeepModel, patterns: Sequence[Pattern], axis: _Axis, left: float, width: float
) -> list[Drawable]:
    pitch, height = width / len(model.layers), axis.bottom - _TOP
    title = text.fit(_title(model), 12, width, True)
    shapes: list[Drawable] = [Text(left, MARGIN + 12, title, 12, INK, True, "start")]
    marks: list[Drawable] = []
    for pattern in (each for each in patterns if each.course is not Course.LAST_ONLY):
        places = pattern.places
        runs = pattern.stretches() if pattern.course in _MARKS else [(n, n) for n in places]
        for first, last in runs:
            x, length = left + pitch * first, max(pitch * (last - first + 1), 3)
            shapes.append(Rect(x, _TOP, length, height, HAZARD.fill))
        if not marks:
            words = _MARKS[pattern.course]() if pattern.course in _MARKS else say("stands out")
            half = text.width(words, 11, True) / 2 + 3
            middle = min(max(x + length / 2, left + half), left + width - half)
            marks.append(Text(middle, axis.mark_line, words, 11, HAZARD.line, True))
    shapes += [Rect(left, y, width, 0.6, RULE) for _, y in axis.ticks]
    shapes.append(Rect(left, _TOP, width, height, "none", RULE))
    radius = min(max(pitch / 2 - 0.5, 1.5), 4)
    for place, layer in enumerate(model.layers):
        tone = {"set": FLOWS, "not finite": HAZARD}.get(layer.grad.state, STOPPED)
        x, y = left + pitch * (place + 0.5) - radius, axis.place(layer) - radius
        fill = PAPER if _is_hollow(layer) else tone.line
        shapes.append(Rect(x, y, 2 * radius, 2 * radius, fill, tone.line, False, radius, 1))
    return [*shapes, *marks, *_names(model, left, width, axis.bottom)]


def _names(model: DeepModel, left: float, width: float, top: float) -> list[Drawable]:
    """Under the first layer, the last, and as many between them as have room."""
    labels = [text.fit(name(layer.label), 11, min(width / 2 - 8, 220)) for layer in model.layers]
    pitch, last = width / len(labels), len(labels) - 1
    shapes: list[Drawable] = []

    def extent(place: int) -> tuple[float, float]:
        length = text.width(labels[place], 11)
        start = min(max(left + pitch * (place + 0.5) - length / 2, left), left + width - length)
        return start, start + length

    free = -math.inf
    for place, label in enumerate(labels):
        start, end = extent(place)
        if place in (0, last) or (free <= start and end + 14 <= extent(last)[0]):
            shapes.append(Rect(left + pitch * (place + 0.5) - 0.5, top, 1, 4, MUTED))
            shapes.append(Text(start, top + 16, label, 11, MUTED, anchor="start"))
            free = end + 14
    return shapes


def _power_of_ten(power: int) -> str:
    return f"{10.0**power:g}" if abs(power) < 4 else f"1e{power:+03}"


def _is_hollow(layer: Layer) -> bool:
    return layer.grad.state == "set" and not layer.has_matrix


def _title(model: DeepModel) -> str:
    if not model.label:
        return say("Gradient norm of each layer, on a log scale")
    return say("Gradient norm of each layer of {model}, on a log scale", model=name(model.label))
