"""What is said about the gradients of a deep model."""

import math
from collections.abc import Iterator, Sequence

from ...sentences import Template, listing, paragraph, say
from ...snapshots import DeepModel, Layer
from ..tables.gradients import state_words
from ..terms import name, norm_words
from .patterns import Course, Pattern, readings_of

_MOST_LINES, _MOST_IN_A_LINE = 12, 4
_UNDERFLOWING = 1e-36  # float32 and bfloat16 begin to lose their digits near 1e-38
_SENTENCES = {
    Course.VANISHES: Template(
        "The gradient vanishes in {layers}: "
        "it falls from {usual} at {usual_layer} to {extreme} at {extreme_layer}."
    ),
    Course.EXPLODES: Template(
        "The gradient explodes in {layers}: "
        "it grows from {usual} at {usual_layer} to {extreme} at {extreme_layer}."
    ),
    Course.UNEVEN: Template(
        "The weights get a far smaller gradient in {layers}: "
        "{extreme} at {extreme_layer}, against {usual} at {usual_layer}."
    ),
    Course.TINY: Template(
        "The gradient vanishes in all of {layers}: the largest is {usual}, at {usual_layer}."
    ),
    Course.HUGE: Template(
        "The gradient explodes in all of {layers}, unless the loss was scaled up: "
        "it reaches {extreme} at {extreme_layer}."
    ),
    Course.ZERO: Template(
        "The gradient is all zeros in {layers}. The first layer that has more is {usual_layer}."
    ),
    Course.LAST_ONLY: Template(
        "Nearly all of the gradient is in the last layer, {layers}: {extreme}, against {usual} at "
        "{usual_layer}. A norm layer sends little back if the loss only sums or squares its output."
    ),
    Course.ABOVE: Template(
        "The gradient stands out in {layers}: "
        "it reaches {extreme}, against {usual} at {usual_layer}."
    ),
    Course.BELOW: Template(
        "The gradient stands out as small in {layers}: {extreme}, against {usual} at {usual_layer}."
    ),
}


def depth_sentence(model: DeepModel, patterns: Sequence[Pattern], most: int) -> str:
    if patterns:
        told = [words for pattern in patterns[:most] for words in _tell(model, pattern)]
        if others := [place for pattern in patterns[most:] for place in pattern.places]:
            told.append(say("It also stands out in {layers}.", layers=_some(model, others)))
        return paragraph(*told)
    readings = readings_of(model)
    if len(readings) < 2:
        return ""
    low, high = norm_words(min(readings).norm), norm_words(max(readings).norm)
    words = Template("In {layers}, a layer's gradient ranges from {low} to {high}.")
    if any(layer.grad.state not in ("set", "none") for layer in model.layers):
        words = Template(
            "In {layers}, the gradients that are finite and not zero range from {low} to {high}."
        )
    return words(layers=name(model.label) or _span(model.layers), low=low, high=high)


def _tell(model: DeepModel, pattern: Pattern) -> Iterator[str]:
    layers, places = model.layers, pattern.places
    is_apart = pattern.course in (Course.ABOVE, Course.BELOW)
    spans = (_span(layers[first : last + 1]) for first, last in pattern.stretches())
    yield _SENTENCES[pattern.course](
        layers=_some(model, places) if is_apart else listing(spans, 3),
        extreme=norm_words(pattern.extreme.norm),
        extreme_layer=name(layers[pattern.extreme.place].label),
        usual=norm_words(pattern.usual.norm),
        usual_layer=name(layers[pattern.usual.place].label),
    )
    zeros = [layers[place] for place in places if layers[place].grad.state == "zero"]
    if zeros and 0 < pattern.extreme.norm < _UNDERFLOWING:
        yield say("In {layers} it is too small to store, and became zero.", layers=_span(zeros))


def layer_lines(model: DeepModel) -> Iterator[str]:
    """Each layer, or in a very deep model each stretch of layers."""
    size = math.ceil(len(model.layers) / _MOST_LINES)
    for start in range(0, len(model.layers), size):
        layers = model.layers[start : start + size]
        if size <= _MOST_IN_A_LINE:
            yield f"- {'; '.join(f'{name(each.label)}: {_size(each)}' for each in layers)}."
            continue
        facts = list(dict.fromkeys(_size(each) for each in layers if not each.grad.norm))
        if norms := [each.grad.norm for each in layers if each.grad.norm]:
            facts.insert(
                0, say("{low} to {high}", low=norm_words(min(norms)), high=norm_words(max(norms)))
            )
        yield f"- {_span(layers)}: {'; '.join(facts)}."


def _size(layer: Layer) -> str:
    return norm_words(layer.grad.norm) if layer.grad.norm else state_words(layer.grad.state)


def _some(model: DeepModel, places: Sequence[int]) -> str:
    return listing((name(model.layers[place].label) for place in places), 2)


def _span(layers: Sequence[Layer]) -> str:
    first, last = name(layers[0].label), name(layers[-1].label)
    return say("{first} to {last}", first=first, last=last) if layers[1:] else first
