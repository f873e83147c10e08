"""Time cut into windows: hours, days, weeks, months or years of one zone, each with a number."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from lakana.records import Record, Stored

_HOUR = timedelta(hours=1)
_HOUR_ZERO = datetime(2026, 1, 1)


class Every(StrEnum):
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"


class Window(Record, frozen=True):
    """One window, or several in a row. The end is never included."""

    start: datetime
    end: datetime
    """Both are in the grid's zone."""

    @property
    def parameters(self) -> dict[str, date]:
        """The values of a query's `$start` and the others."""
        return {
            "start": self.start.astimezone(UTC),
            "end": self.end.astimezone(UTC),
            "start_date": self.start.date(),
            "end_date": self.end.date(),
        }


class Grid(Stored, frozen=True):
    """Its windows have consecutive numbers, which are stored: never change how they are counted."""

    every: Every
    timezone: str = "UTC"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def zoned(self, moment: datetime) -> datetime:
        """A moment that has no zone is taken to be in the grid's."""
        return moment.astimezone(self.zone) if moment.tzinfo else moment.replace(tzinfo=self.zone)

    def number(self, moment: datetime) -> int:
        """Of the window that holds the moment."""
        local = self.zoned(moment)
        match self.every:
            case Every.HOUR:
                return (local - self._hour_zero) // _HOUR
            case Every.DAY:
                return local.toordinal()
            case Every.WEEK:
                return (local.toordinal() - 1) // 7
            case Every.MONTH:
                return local.year * 12 + local.month - 1
        return local.year

    def number_after(self, moment: datetime) -> int:
        """Of the first window that begins at the moment or later."""
        return self.number(self.zoned(moment).astimezone(UTC) - timedelta.resolution) + 1

    def start(self, number: int) -> datetime:
        """When the window begins, in UTC."""
        if self.every is Every.HOUR:
            return self._hour_zero + number * _HOUR
        return self.midnight(self._first_day(number))

    def midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def window(self, numbers: range) -> Window:
        return Window(*(self.start(n).astimezone(self.zone) for n in (numbers.start, numbers.stop)))

    def overlapping(self, start: datetime, end: datetime) -> range:
        return range(self.number(start), self.number_after(end))

    def describe(self, numbers: Sequence[int]) -> str:
        """Such as `the day 2026-03-05`, or `the 3 days from 2026-03-05 to 2026-03-07`."""
        first, last = (self.label(n) for n in (numbers[0], numbers[-1]))
        if len(numbers) == 1:
            return f"the {self.every} {first}"
        return f"the {len(numbers):,} {self.every}s from {first} to {last}"

    def label(self, number: int) -> str:
        local = self.start(number).astimezone(self.zone)
        return local.isoformat(" ", "minutes") if self.every is Every.HOUR else str(local.date())

    @property
    def _hour_zero(self) -> datetime:
        """A full hour of the zone, which is not one of UTC in India, for example."""
        return self.midnight(_HOUR_ZERO.date())

    def _first_day(self, number: int) -> date:
        match self.every:
            case Every.DAY:
                return date.fromordinal(number)
            case Every.WEEK:
                return date.fromordinal(number * 7 + 1)
            case Every.MONTH:
                return date(number // 12, number % 12 + 1, 1)
        return date(number, 1, 1)


def parse_time(text: str) -> datetime:
    """A date or a time in ISO 8601, far enough from the calendar's ends to have a window."""
    with suppress(ValueError):
        if 1000 <= (moment := datetime.fromisoformat(text.strip())).year <= 9990:
            return moment
    raise ValueError(
        "Give a date or a time in the years 1000 to 9990, like 2026-03-01 or 2026-03-01T06:00."
    )


ANY_WINDOW = Window(datetime(2000, 1, 1, tzinfo=UTC), datetime(2000, 1, 2, tzinfo=UTC))
"""For binding a query without running it."""
