"""When a schedule is due, also on the days that the clocks change."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from lakana.errors import ValidationError
from lakana.project import cron
from lakana.project.manifest import Schedule

BERLIN = "Europe/Berlin"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "zone", "after", "due"),
    [
        ("30 2 * * *", BERLIN, "2026-03-28 01:30", ["2026-03-29 01:00", "2026-03-30 00:30"]),
        ("30 2 * * *", BERLIN, "2026-10-24 00:30", ["2026-10-25 00:30", "2026-10-26 01:30"]),
        ("*/20 2 * * *", BERLIN, "2026-03-28 12:00", ["2026-03-29 01:00", "2026-03-30 00:00"]),
        ("30 * * * *", BERLIN, "2026-10-25 00:00", ["2026-10-25 00:30", "2026-10-25 01:30"]),
        ("30 * * * *", BERLIN, "2026-03-29 00:00", ["2026-03-29 00:30", "2026-03-29 01:30"]),
        (
            "@daily",
            "America/Santiago",
            "2026-09-05 12:00",
            ["2026-09-06 04:00", "2026-09-07 03:00"],
        ),
        ("0 0 * * FRI-sun", "UTC", "2026-01-03 00:00", ["2026-01-04", "2026-01-09"]),
        ("0 0 * * 7", "UTC", "2026-01-01 00:00", ["2026-01-04", "2026-01-11"]),
        ("0 0 6 * mon", "UTC", "2026-01-01 00:00", ["2026-01-05", "2026-01-06", "2026-01-12"]),
        ("0 0 29 feb *", "UTC", "2096-03-01 00:00", ["2104-02-29"]),
        ("@midnight", BERLIN, "2026-01-01 00:00", ["2026-01-01 23:00", "2026-01-02 23:00"]),
        ("@annually", "UTC", "2026-01-01 00:00", ["2027-01-01", "2028-01-01"]),
        ("5-5 0 * * sun-sun", "UTC", "2026-01-01 00:00", ["2026-01-04 00:05", "2026-01-11 00:05"]),
        ("0 0 * * 5/2", "UTC", "2026-01-01 00:00", ["2026-01-02", "2026-01-04", "2026-01-09"]),
        ("0 0 */1 * mon", "UTC", "2026-01-01 00:00", ["2026-01-05", "2026-01-12"]),
        ("10/25 0 1 1 *", "UTC", "2026-01-01 00:10", ["2026-01-01 00:35", "2027-01-01 00:10"]),
    ],
)
def test_the_next_times(expression, zone, after, due):
    schedule, times = Schedule(expression, zone), [utc(after)]
    for _ in due:
        times.append(cron.next_time(schedule, times[-1]))
    assert times[1:] == [utc(text) for text in due]
    assert cron.times_between(schedule, times[0], times[-1]) == (times[-1], len(due))


def test_a_year_has_every_minute_once():
    start, end = utc("2026-01-01"), utc("2027-01-01")
    assert cron.times_between(Schedule("* * * * *", BERLIN), start, end) == (end, 525_600)
    assert cron.times_between(Schedule("* * * * *"), end, start) == (None, 0)


def test_any_expression_is_refused_or_counted_as_it_is_stepped():
    generator, accepted = random.Random(2), 0
    terms = ["*"] * 14 + ["0", "2", "1-5", "*/7", "2,23", "31", "sun", "5-1", "*/0", "²", "L", "1,"]
    zones = [BERLIN, "Australia/Lord_Howe", "America/Havana", "America/Nuuk"]
    for _ in range(200):
        fields = [generator.choice(["0", "15,45", "60"]), *generator.choices(terms, k=4)]
        schedule = Schedule(" ".join(fields), generator.choice(zones))
        start = utc(generator.choice(["2026-03-07", "2026-03-28", "2026-10-03", "2026-10-24"]))
        end, times = start + timedelta(days=2), [start]
        try:
            counted = cron.times_between(schedule, start, end)
        except ValidationError:
            continue
        while (due := cron.next_time(schedule, times[-1])) <= end:
            times.append(due)
        assert counted == (times[-1] if times[1:] else None, len(times) - 1)
        accepted += 1
    assert accepted > 30
