"""Find where a model's gradient vanishes, explodes or stands out.

Layers differ in size and kind, so the norms of a healthy model span a factor of some hundreds.
A trend is therefore judged on the layers that have a matrix, and needs several of them in a row.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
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
    UNEVEN = auto()  # as steep as those, but neither tiny nor huge where it ends
    TINY = auto()  # in the whole model
    HUGE = auto()
    STOPS = auto()  # it is all zeros from the input up to some layer
    ABOVE = auto()  # the layers around it
    BELOW = auto()


class Reading(NamedTuple):
    norm: float
    place: int  # of the layer in its model


class Pattern(NamedTuple):
    course: Course
    places: Sequence[int]  # of the layers that it concerns
    extreme: Reading
    usual: Reading  # what that is measured against


def readings_of(model: DeepModel) -> list[Reading]:
    return [Reading(norm, n) for n, layer in enumerate(model.layers) if (norm := layer.grad.norm)]


def find_patterns(model: DeepModel) -> list[Pattern]:
    # Zeros stay out: an adapter or a residual branch that starts at zero is full of them.
    readings = readings_of(model)
    if not readings:
        return []
    judged = [each for each in readings if model.layers[each.place].has_matrix]
    judged = judged if len(judged) > 2 else readings
    spikes = _spikes(readings, judged)
    rest = [each for each in judged if not any(each.place in spike.places for spike in spikes)]
    trend = _trend(rest, model) or _level(readings, rest or readings)
    dips = [dip for dip in _dips(rest, model) if not trend or dip.places[0] not in trend.places]
    return [*filter(None, [trend or _stop(model, readings[0])]), *spikes, *dips]


def _trend(readings: list[Reading], model: DeepModel) -> Pattern | None:
    """The longest run of layers that are far below the largest."""
    if len(readings) < 3:
        return None
    top = max(readings)
    runs = [list(run) for low, run in groupby(readings, lambda r: r.norm * _FAR < top.norm) if low]
    run = max(runs, key=len, default=[])
    at_an_end = readings[0] in run or readings[-1] in run
    if len(run) < (2 if at_an_end else max(3, len(readings) // 6)):
        return None
    low = min(run)
    # Backward starts at the last layer. Where that is in doubt, extreme sizes overrule it.
    grows = readings[-1] in run and top.place < low.place
    if model.order == "defined" and not _TINY < top.norm * low.norm < _HUGE:
        grows = top.norm * low.norm > 1
    if grows and top.norm > _LARGE:
        loud = [each.place for each in readings if each.norm > low.norm * _FAR]
        return Pattern(Course.EXPLODES, _widened(loud, model, "not finite"), top, low)
    places = [each.place for each in run]
    if not grows and low.norm < _SMALL:
        return Pattern(Course.VANISHES, _widened(places, model, "zero"), low, top)
    return Pattern(Course.UNEVEN, places, low, top)


def _widened(places: list[int], model: DeepModel, state: str) -> list[int]:
    """With the layers just before them, where the numbers have run out of range."""
    first = places[0]
    while first and model.layers[first - 1].grad.state == state:
        first -= 1
    return [*range(first, places[0]), *places]


def _level(readings: list[Reading], judged: list[Reading]) -> Pattern | None:
    """A weight's gradient is its input times what comes back. Bad weights can spoil all alike."""
    places = [each.place for each in readings]
    if min(judged).norm > _HUGE:
        return Pattern(Course.HUGE, places, max(readings), min(readings))
    if max(readings).norm < _TINY:
        return Pattern(Course.TINY, places, min(readings), max(readings))
    return None


def _stop(model: DeepModel, first: Reading) -> Pattern | None:
    before = {n: layer.grad.state for n, layer in enumerate(model.layers[: first.place])}
    zeros = [place for place, state in before.items() if state == "zero"]
    if model.order == "ran" and zeros[1:] and set(before.values()) <= {"zero", "none"}:
        return Pattern(Course.STOPS, zeros, Reading(0, zeros[-1]), first)
    return None


def _spikes(readings: list[Reading], judged: list[Reading]) -> list[Pattern]:
    """A few layers far above all the others, or else each one far above its neighbours."""
    ranked = sorted(readings, reverse=True)
    for count in range(min(max(len(ranked) // 4, 1), len(ranked) - 2), 0, -1):
        above, next_highest = ranked[:count], ranked[count]
        if above[-1].norm > next_highest.norm * _APART:
            # If they are the last, and only tiny norms lie before them, that is a trend.
            if judged[-1] in above and next_highest.norm < _SMALL / _APART:
                return []
            places = sorted(each.place for each in above)
            return [Pattern(Course.ABOVE, places, above[0], next_highest)]
    return [
        Pattern(Course.ABOVE, [each.place], each, max(around))
        for each, around in _among_neighbours(judged)
        if each not in (judged[0], judged[-1]) and each.norm > max(around).norm * _APART
    ]


def _dips(readings: list[Reading], model: DeepModel) -> Iterator[Pattern]:
    """Only among namesakes, since a query or an adapter's first half is small by nature."""
    roles: dict[str, list[Reading]] = {}
    for each in readings:
        role = model.layers[each.place].label.rpartition(".")[2].rstrip("0123456789")
        roles.setdefault(role, []).append(each)
    for namesakes in roles.values():
        for each, around in _among_neighbours(namesakes):
            if each.norm * _FAR < min(around).norm:
                yield Pattern(Course.BELOW, [each.place], each, median_low(around))


def _among_neighbours(readings: list[Reading]) -> Iterator[tuple[Reading, list[Reading]]]:
    for n, each in enumerate(readings if readings[2:] else ()):
        yield each, readings[max(n - _NEIGHBOURS, 0) : n] + readings[n + 1 : n + 1 + _NEIGHBOURS]
