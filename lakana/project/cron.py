"""Cron expressions, and the times at which a schedule is due."""

import re
import zoneinfo
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from lakana import names
from lakana.errors import ValidationError
from lakana.project.manifest import Schedule
from lakana.records import Record

_SHORTHANDS = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 7, _WEEKDAYS),
)
_TERM = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/([0-9]{1,4}))?", re.ASCII)
_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)


class Cron(Record, frozen=True):
    times: tuple[timedelta, ...]
    """On the local clock, since midnight, in order."""
    every_hour: bool
    days: str
    """The expression for the midnights of its days."""
    either_day: bool

    def days_from(self, day: date) -> Iterator[date]:
        """croniter steps over dates only: given a zone, it fires twice when the clocks go back."""
        from croniter import croniter

        steps = croniter(self.days, datetime.combine(day - _DAY, time()), day_or=self.either_day)
        while True:
            yield steps.get_next(datetime).date()


@lru_cache(maxsize=256)
def parse(expression: str) -> Cron:
    from croniter import CroniterBadDateError, croniter

    text = expression.strip().lower()
    fields = croniter(text).expressions if text in _SHORTHANDS else text.split()
    if len(fields) != len(_FIELDS):
        raise ValidationError(
            f"The cron {expression[:80]!r} has {names.counted(len(fields), 'field')}. Give five "
            f"(minute, hour, day, month, weekday), or one of {', '.join(_SHORTHANDS)}."
        )
    plain = [
        ",".join(_plain(term, *limits) for term in field.split(","))
        for field, limits in zip(fields, _FIELDS, strict=True)
    ]
    minutes, hours = (
        range(count) if "*" in found else sorted(map(int, found))
        for found, count in zip(croniter.expand(" ".join(plain))[0], (60, 24), strict=False)
    )
    times = tuple(timedelta(hours=h, minutes=m) for h in hours for m in minutes)
    either_day = not {fields[2], fields[4]} & {"*", "*/1"}
    cron = Cron(times, len(hours) == 24, " ".join(["0 0", *plain[2:]]), either_day)
    try:
        next(cron.days_from(date(2000, 1, 1)))
    except CroniterBadDateError:
        raise ValidationError(
            f"The cron {expression[:80]!r} never fires. Choose a day that the month has."
        ) from None
    return cron


def stored(expression: str) -> str:
    """The expression as a deployment holds it, in words that every release's worker reads."""
    synonyms = {"@midnight": "@daily", "@annually": "@yearly"}
    return synonyms.get(expression.strip().lower(), expression)


def _plain(term: str, what: str, low: int, high: int, words: tuple[str, ...]) -> str:
    """The term in numbers. croniter would take `5-5` for `*`, and `R` for a random time."""

    def number(word: str) -> int:
        return int(word) if word.isdigit() else low + words.index(word) if word in words else -1

    if match := _TERM.fullmatch(term):
        first, last, step = match.groups()
        start = number(first) if first else low
        end = number(last) if last else high if step or not first else start
        if words == _WEEKDAYS and end == 0 < start:
            end = 7
        if low <= start <= end <= high and 1 <= int(step or 1) <= high - low + 1:
            return str(start) if start + int(step or 1) > end else f"{start}-{end}/{step or 1}"
    named = f" (or {words[0]} to {words[-1]})" if words else ""
    raise ValidationError(
        f"The cron's {what} cannot be {term[:80]!r}. Use *, numbers from {low} to {high}{named}, "
        "rising ranges like 1-5, lists like 1,3 and steps like */2."
    )


def zone(name: str) -> zoneinfo.ZoneInfo:
    # `localtime` is a file among the zones, but would differ from one worker to the next.
    if re.fullmatch(r"[A-Z][\w+-]{0,40}(?:/[\w+-]{1,40}){0,2}", name, re.ASCII):
        try:
            return zoneinfo.ZoneInfo(name)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            pass
    hint = names.suggestion(name, zoneinfo.available_timezones() - {"localtime"})
    raise ValidationError(
        f"{name[:80]!r} is not a time zone.{hint} Use a name like UTC or Europe/Berlin."
    )


def next_time(schedule: Schedule, after: datetime) -> datetime:
    """The first due time that is later than `after`, in UTC."""
    cron, local = parse(schedule.cron), zone(schedule.timezone)
    days = cron.days_from(after.astimezone(local).date() - _DAY)
    while True:
        start, times = _due_on(next(days), cron, local)
        if (index := bisect_right(times, after - start)) < len(times):
            return start + times[index]


def times_between(
    schedule: Schedule, after: datetime, until: datetime
) -> tuple[datetime | None, int]:
    """The last due time later than `after` and no later than `until`, and how many there are."""
    cron, local = parse(schedule.cron), zone(schedule.timezone)
    day, last_day = after.astimezone(local).date() - _DAY, until.astimezone(local).date() + _DAY
    last, count = None, 0
    days = cron.days_from(day)
    while (day := next(days)) <= last_day:
        start, times = _due_on(day, cron, local)
        first = bisect_right(times, (last or after) - start)
        if (end := bisect_right(times, until - start)) > first:
            last, count = start + times[end - 1], count + end - first
    return last, count


def _due_on(
    day: date, cron: Cron, local: zoneinfo.ZoneInfo
) -> tuple[datetime, tuple[timedelta, ...]]:
    """An instant in UTC, and the local day's due times as distances from it, in order."""
    midnight = datetime.combine(day, time(), local)
    start = midnight.astimezone(UTC)
    if midnight.utcoffset() == (midnight + _DAY).replace(fold=1).utcoffset():
        return start, cron.times
    due = {at for since in cron.times for at in _instants(midnight + since, cron.every_hour)}
    return start, tuple(sorted(at - start for at in due))


def _instants(wall: datetime, every_hour: bool) -> tuple[datetime, ...]:
    """A schedule for every hour keeps its pace when the clocks change. A fixed time fires once."""
    first, second = wall.astimezone(UTC), wall.replace(fold=1).astimezone(UTC)
    if first <= second:
        return (first, second) if every_hour else (first,)
    if every_hour:
        return ()
    while wall.utcoffset() != wall.replace(fold=1).utcoffset():
        wall += _MINUTE
    return (wall.astimezone(UTC),)
