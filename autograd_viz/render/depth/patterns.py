"""Find where a model's gradient vanishes, explodes or stands out.

Layers differ in size and kind, so the norms of a healthy model span a factor of some hundreds.
A trend is therefore judged on the layers that have a matrix, and needs several of them in a row.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import groupby
from statistics import median_low
from typing import NamedTuple

from ...snapshots import DeepModel

_FAR = 1e3  # the factor between the two ends of a trend, and down to a layer that stands out
_APART = 1e2  # the factor up to a layer that stands out
_SMALL, _LARGE = 1e-3, 1e2  # a norm that has vanished is below one, or exploded above the other
_TINY, _HUGE = 1e-7, 1e7  # norms that are odd with nothing to compare them to
_NEIGHBOURS = 4  # on each side


class Course(Enum):
    """What the gradient does in some layers."""

    VANISHES = auto()
    EXPLODES = auto()
    UNEVEN = auto()  # as steep as those, but it does not end tiny or huge
    TINY = auto()  # in the whole model
    HUGE = auto()
    ZERO = auto()  # from the input up to some layer
    ABOVE = auto()  # the layers around it
    BELOW = auto()
    LAST_ONLY = auto()  # above, in a closing norm layer; the loss does that, not the model


class LayerSize(NamedTuple):
    norm: float
    place: int  # of the layer in its model


class Pattern(NamedTuple):
    course: Course
    places: Sequence[int]  # of the layers that it concerns
    extreme: LayerSize
    usual: LayerSize  # what that is measured against
    breaks: Sequence[int] = ()  # layers that lie between those, and are not like them

    def stretches(self) -> list[tuple[int, int]]:
        """The first and the last layer of each."""
        runs = [list(run) for _, run in groupby(self.places, partial(bisect, self.breaks))]
        return [(run[0], run[-1]) for run in runs]


def readings_of(model: DeepModel) -> list[LayerSize]:
    return [LayerSize(norm, n) for n, layer in enumerate(model.layers) if (norm := layer.grad.norm)]


def find_patterns(model: DeepModel) -> list[Pattern]:
    # Zeros stay out: an adapter or a residual branch that starts at zero is full of them.
    readings = readings_of(model)
    if not readings:
        return []
    judged = [each for each in readings if model.layers[each.place].has_matrix]
    judged = judged if len(judged) > 2 else readings
    spikes = _spikes(readings, judged, model)
    rest = [each for each in judged if not any(each.place in spike.places for spike in spikes)]
    trend = _trend(rest, model) or _level(readings, rest or readings)
    told = [*trend.places, trend.usual.place] if trend else []
    dips = [dip for dip in _dips(rest, model) if dip.extreme.place not in told]
    return [*filter(None, [trend or _zeros(model, readings[0])]), *spikes, *dips]


def _trend(readings: list[LayerSize], model: DeepModel) -> Pattern | None:
    """The layers that are far below the largest. Their longest run decides what that means."""
    if len(readings) < 3:
        return None
    top = max(readings)
    runs = [list(run) for low, run in groupby(readings, lambda r: r.norm * _FAR < top.norm) if low]
    run = max(runs, key=len, default=[])
    if len(run) < 2:
        return None
    low, lowest = min(run), min(readings)
    places = [each.place for other in runs for each in other]
    breaks = sorted({each.place for each in readings}.difference(places))
    # A level stretch between two healthy ends is bypassed, as a damped residual branch is.
    if readings[0] not in run and readings[-1] not in run and max(run).norm < low.norm * _FAR:
        is_long = len(run) >= max(3, len(readings) // 3)
        return Pattern(Course.UNEVEN, places, lowest, top, breaks) if is_long else None
    # Backward starts at the last layer. Where that is in doubt, extreme sizes overrule it.
    grows = readings[-1] in run and top.place < low.place
    if model.order == "defined" and not _TINY < top.norm * low.norm < _HUGE:
        grows = top.norm * low.norm > 1
    if grows and top.norm > _LARGE:
        loud = [each.place for each in readings if each.norm > low.norm * _FAR]
        return Pattern(Course.EXPLODES, _widened(loud, model, "not finite"), top, low)
    if not grows and low.norm < max(_SMALL, min(top.norm / _FAR / 10, 1)):
        return Pattern(Course.VANISHES, _widened(places, model, "zero"), lowest, top, breaks)
    return Pattern(Course.UNEVEN, places, lowest, top, breaks)


def _widened(places: list[int], model: DeepModel, state: str) -> list[int]:
    """With the layers just before them, where the numbers have run out of range."""
    first = places[0]
    while first and model.layers[first - 1].grad.state == state:
        first -= 1
    return [*range(first, places[0]), *places]


def _level(readings: list[LayerSize], judged: list[LayerSize]) -> Pattern | None:
    """A weight's gradient is its input times what comes back. Bad weights can spoil all alike."""
    places = [each.place for each in readings]
    if min(judged).norm > _HUGE:
        return Pattern(Course.HUGE, places, max(readings), min(readings))
    if max(readings).norm < _TINY:
        return Pattern(Course.TINY, places, min(readings), max(readings))
    return None


def _zeros(model: DeepModel, first: LayerSize) -> Pattern | None:
    before = {n: layer.grad.state for n, layer in enumerate(model.layers[: first.place])}
    zeros = [place for place, state in before.items() if state == "zero"]
    if model.order == "ran" and zeros[1:] and set(before.values()) <= {"zero", "none"}:
        return Pattern(Course.ZERO, zeros, LayerSize(0, zeros[-1]), first)
    return None


def _spikes(readings: list[LayerSize], judged: list[LayerSize], model: DeepModel) -> list[Pattern]:
    """A few layers far above all the others, or else each one far above its neighbours."""
    ranked = sorted(readings, reverse=True)
    for count in range(min(max(len(ranked) // 4, 1), len(ranked) - 2), 0, -1):
        above, next_highest = ranked[:count], ranked[count]
        gap, next_gap = (ranked[n].norm / ranked[n + 1].norm for n in (count - 1, count))
        if gap > _APART and gap > next_gap * next_gap:  # in a steep trend, every gap is wide
            # If they are the last, and only tiny norms lie before them, that is a trend.
            if judged[-1] in above and next_highest.norm < _SMALL / _APART:
                return []
            places = sorted(each.place for each in above)
            closes = places == [len(model.layers) - 1] and not model.layers[-1].has_matrix
            course = Course.LAST_ONLY if closes else Course.ABOVE
            return [Pattern(course, places, above[0], next_highest)]
    spikes = [
        Pattern(Course.ABOVE, [each.place], each, max(around))
        for each, around in _among_neighbours(judged)
        if each not in (judged[0], judged[-1]) and each.norm > max(around).norm * _APART
    ]
    return [] if spikes[1:] else spikes  # several are the model's design, as shortcuts are


def _dips(readings: list[LayerSize], model: DeepModel) -> Iterator[Pattern]:
    """Only among namesakes, since a query or an adapter's first half is small by nature."""
    roles: dict[str, list[LayerSize]] = {}
    for each in readings:
        role = model.layers[each.place].label.rpartition(".")[2].rstrip("0123456789")
        roles.setdefault(role, []).append(each)
    for namesakes in roles.values():
        for each, around in _among_neighbours(namesakes):
            if each.norm * _FAR < min(around).norm:
                yield Pattern(Course.BELOW, [each.place], each, median_low(around))


def _among_neighbours(readings: list[LayerSize]) -> Iterator[tuple[LayerSize, list[LayerSize]]]:
    for n, each in enumerate(readings if readings[2:] else ()):
        yield each, readings[max(n - _NEIGHBOURS, 0) : n] + readings[n + 1 : n + 1 + _NEIGHBOURS]
