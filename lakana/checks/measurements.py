"""The declared checks that measure one figure of a table: what they found, and what was due."""

from msgspec.structs import replace

from lakana import durations, names
from lakana.checks import declared, verdicts
from lakana.checks.verdicts import CheckEvaluation
from lakana.engines.duck import Session
from lakana.project.manifest import Check
from lakana.query.reader import Reading
from lakana.sql import quoting


def is_measured(check: Check) -> bool:
    """Whether the check gives one figure, so that its count of rows says nothing."""
    kinds = ("row_count", "freshness")
    return check.anomaly or any(declared.settings_of(check, kind) for kind in kinds)


def judge(session: Session, check: Check, reading: Reading) -> CheckEvaluation | None:
    """The result of a failing `row_count` or `freshness`. None for any other kind.

    Its note has no figure of the data, since it reaches readers under a mask or a row filter.
    """
    if not is_measured(check):
        return None
    rows = quoting.subquery(session.use(reading.plan))
    if bounds := declared.settings_of(check, "row_count"):
        count = session.value(f"SELECT max(row_count) FROM {rows}") or 0
        least, most = (int(n) if (n := bounds[key]) else None for key in ("min", "max"))
        note = "too few rows" if count < (least or 0) else "too many rows"
        limits = (("at least", least), ("at most", most))
        expected = " and ".join(f"{word} {limit:,}" for word, limit in limits if limit is not None)
        value = names.counted(count, "row")
    else:
        within = str((declared.settings_of(check, "freshness") or {})["within"])
        value = session.value(f"SELECT strftime(max(latest), '%Y-%m-%d %H:%M:%S UTC') FROM {rows}")
        note, expected = "no recent row", f"within {durations.describe(int(within))}"
    # A share of the table's rows would excuse this one result on any large table.
    found = verdicts.judge(check, 1, 1)
    return replace(found, note=note, value=value or "no time in the past", expected=expected)
