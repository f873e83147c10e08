"""What checks found, and what follows from it for the table. Nothing here does any I/O."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum, auto

from msgspec import field

from lakana import clock
from lakana.errors import LakanaError
from lakana.project.manifest import Check, OnFailure, Tolerance
from lakana.records import Record
from lakana.results.runs import Outcome
from lakana.tables.entries import TableEntry


class Verdict(Enum):
    """What a commit does with a staged table."""

    PUBLISH = auto()
    """Its checks passed, so any mark is lifted."""
    PUBLISH_UNCHECKED = auto()
    """A mark stays as it is."""
    PUBLISH_AS_KEPT = auto()
    WITHHOLD = auto()


class CheckEvaluation(Record, frozen=True):
    check: Check
    outcome: Outcome
    failing_rows: int | None = None
    error: str | None = None
    note: str | None = None
    policy_note: str | None = None
    snapshots: Mapping[str, int | None] = {}
    """By table id, the snapshots that the check read."""
    met_a_kept_table: bool = False
    metric: Mapping[str, object] | None = None
    """For an anomaly check, its own columns of `system.metrics`."""
    reads: tuple[TableEntry, ...] = ()
    cause: LakanaError | None = None
    """Why it could not run. Unlike `error`, it may quote data."""
    finished_at: datetime = field(default_factory=clock.now)
    value: str | None = None
    """What a check of one figure measured. Unlike `note`, it tells of the data."""
    expected: str | None = None

    @property
    def stops_the_task(self) -> bool:
        if self.outcome is Outcome.ERRORED:
            return self.check.on_failure is not OnFailure.WARN
        return self.outcome is Outcome.FAILED

    @property
    def blocks(self) -> bool:
        return self.stops_the_task and self.check.on_failure is not OnFailure.KEEP


class Sifted(Record, frozen=True):
    """What a quarantine check found among the new rows, before they were written."""

    failing: int
    total: int
    set_aside: bool


def is_tolerated(tolerance: Tolerance, failing: int, total: int) -> bool:
    if tolerance.is_percent:
        return failing * 100 <= round(tolerance.amount * total, 6)
    return failing <= tolerance.amount


def judge(check: Check, failing: int, total: int, rows: int | None = None) -> CheckEvaluation:
    """A tolerance in percent is taken of `total`, and held against `rows` if they are given."""
    if not failing:
        return CheckEvaluation(check, Outcome.PASSED, 0)
    if check.tolerate and is_tolerated(check.tolerate, rows or failing, total):
        limit = f"{check.tolerate.amount:g}{'%' * check.tolerate.is_percent}"
        return CheckEvaluation(
            check, Outcome.WARNED, failing, note=f"within the tolerance of {limit}"
        )
    warns = check.on_failure is OnFailure.WARN
    return CheckEvaluation(check, Outcome.WARNED if warns else Outcome.FAILED, failing)


def verdict(evaluations: Sequence[CheckEvaluation]) -> tuple[Verdict, CheckEvaluation | None]:
    """With the finding that decided it. Block outranks keep."""
    stopping = [evaluation for evaluation in evaluations if evaluation.stops_the_task]
    if blocking := next((evaluation for evaluation in stopping if evaluation.blocks), None):
        return Verdict.WITHHOLD, blocking
    # A check that only met another project's kept table says nothing about this one.
    if keeping := next(
        (evaluation for evaluation in stopping if not evaluation.met_a_kept_table), None
    ):
        return Verdict.PUBLISH_AS_KEPT, keeping
    return (Verdict.PUBLISH_UNCHECKED, stopping[0]) if stopping else (Verdict.PUBLISH, None)
