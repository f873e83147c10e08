"""The anomaly rule: the range in which a metric's next value is expected. It does no I/O.

The centre is a line through the latest values (Siegel's repeated median), moved by how far this
time of the week lay off its own line in past weeks. The margin is a multiple of the median distance
from the line, and at least a share of the centre. Being medians, they ignore a few wild values.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from statistics import median, median_low

from msgspec.structs import replace

from lakana.records import Record

LEAST_HISTORY = 7
WINDOW = 21
WEEKS = 4
WEEK = 7 * 86_400
_SAME_TIME = 12 * 3_600
_WEEKS_TO_TRUST = 3
_LEAST_MARGIN = 0.25
_NEXT_TO_NOTHING = 0.25
_DEVIATIONS = 5 * 1.4826  # five standard deviations, were the noise normal


class Point(Record, frozen=True):
    at: float
    """Seconds since the epoch."""
    value: float
    accepted: bool = False


class Range(Record, frozen=True):
    lower: float
    centre: float
    upper: float

    def holds(self, value: float) -> bool:
        return self.lower <= value <= self.upper

    def reaching(self, *values: float) -> "Range":
        return Range(min(self.lower, *values), self.centre, max(self.upper, *values))


class _Line(Record, frozen=True):
    value: float
    distances: list[float]
    size: float
    """How large the metric is here. Unlike `value`, it is not zero by chance."""


def expected(history: Sequence[Point], at: float) -> Range | None:
    """The range at that time, or None with too little history. The oldest point comes first."""
    levelled: list[Point] = []
    for point in history:
        if point.accepted:
            levelled = _moved_to(point, levelled)
        levelled.append(point)
    usual = _range(levelled, at)
    return usual.reaching(history[-1].value) if usual and history[-1].accepted else usual


def _moved_to(accepted: Point, past: list[Point]) -> list[Point]:
    """The past as if it had been at the accepted level, so its trend and rhythm still count."""
    end = len(past)
    # Under `warn` or `keep`, the new level was published before anyone accepted it.
    while end and math.isclose(past[end - 1].value, accepted.value, rel_tol=_LEAST_MARGIN / 2):
        end -= 1
    usual = _range(past[:end], accepted.at)
    if usual is None or usual.holds(accepted.value):
        return past
    scale, shift = 1.0, accepted.value - usual.centre
    if usual.lower * usual.upper > 0 and accepted.value * usual.centre >= 0:
        scale, shift = accepted.value / usual.centre, 0.0
    return [replace(p, value=p.value * scale + shift) for p in past[:end]] + past[end:]


def _range(points: Sequence[Point], at: float) -> Range | None:
    if len(points) < LEAST_HISTORY:
        return None
    line = _line(points, len(points))
    offsets, places = [], list(_same_time_of_week(points, at))
    for place in places:
        then = _line(points, place)
        growth = line.size / then.size if then.size else 1
        offsets.append((points[place].value - then.value) * growth)
    usual = _around(line.value + median(offsets or [0]), line)
    if len(offsets) < _WEEKS_TO_TRUST:
        # One or two weeks cannot tell a rhythm from an accident, so both readings pass.
        plain = _around(line.value, line)
        usual = usual.reaching(plain.lower, plain.upper)
    recent = [point.value for point in points[-WINDOW:]]
    return _clear_of_zero(usual, recent, [points[place].value for place in places])


def _clear_of_zero(usual: Range, recent: Sequence[float], same_time: Sequence[float]) -> Range:
    """A noisy metric's margin may reach zero, though its values have never come near that."""
    sign = math.copysign(1, usual.centre)
    low = sorted(sign * value for value in recent)[len(recent) // 10]
    weekly = median_low([sign * value for value in same_time] or [low])
    edge = _NEXT_TO_NOTHING * min(low, weekly, abs(usual.centre))
    if edge <= 0:
        return usual
    if sign > 0:
        return replace(usual, lower=max(usual.lower, edge))
    return replace(usual, upper=min(usual.upper, -edge))


def _around(centre: float, line: _Line) -> Range:
    margin = max(_LEAST_MARGIN * abs(centre), _DEVIATIONS * median(line.distances))
    margin = margin or max(line.distances)  # a metric that is mostly zero
    return Range(centre - margin, centre, centre + margin)


def _line(points: Sequence[Point], place: int) -> _Line:
    """At that place, the line through the values before it, or through the first ones.

    It runs over places and not times, or a burst of runs would look like steep growth.
    """
    start = max(place - WINDOW, 0)
    window = [(n - place, p.value) for n, p in enumerate(points[start : start + WINDOW], start)]
    slope = median(median((b - a) / (j - i) for j, b in window if j != i) for i, a in window)
    carried = [value - slope * n for n, value in window]
    centre = median(carried)
    size = max(abs(centre), sum(abs(value) / len(window) for _, value in window))
    return _Line(centre, [abs(value - centre) for value in carried], size)


def _same_time_of_week(points: Sequence[Point], at: float) -> Iterator[int]:
    for weeks in range(1, WEEKS + 1):
        then = at - weeks * WEEK
        after = bisect_left(points, then, key=lambda point: point.at)
        beside = range(max(after - 1, 0), min(after + 1, len(points)))
        distance, place = min((abs(points[n].at - then), n) for n in beside)
        if distance < _SAME_TIME:
            yield place
