"""Runs, their tasks and their check results."""

from datetime import datetime
from enum import StrEnum

from lakana.records import Record


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (RunStatus.QUEUED, RunStatus.RUNNING)


class Trigger(StrEnum):
    MANUAL = "manual"
    SCHEDULE = "schedule"
    CHECK = "check"
    LIBRARY = "library"
    CHANGE = "change"
    WRITE = "write"


class TaskStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"
    UPSTREAM_FAILED = "upstream_failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (TaskStatus.PENDING, TaskStatus.RUNNING)

    @property
    def is_success(self) -> bool:
        return self in (TaskStatus.SUCCEEDED, TaskStatus.SKIPPED)


class TaskKind(StrEnum):
    ASSET = "asset"
    SOURCE_CHECK = "source_check"


class WaitingFor(StrEnum):
    UPSTREAM = "upstream"
    RETRY = "retry"
    NO_WORKER = "no_worker"
    ACTIVE_RUN = "active_run"


class RefreshMode(StrEnum):
    INCREMENTAL = "incremental"
    FULL = "full"
    NONE = "none"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    WARNED = "warned"
    ERRORED = "errored"


class RollbackOutcome(StrEnum):
    ROLLED_BACK = "rolled_back"
    UNPUBLISHED = "unpublished"
    NOTHING_WRITTEN = "nothing_written"
    NOT_A_TABLE = "not_a_table"
    CHANGED_SINCE = "changed_since"
    FAILED = "failed"


class CheckResult(Record, frozen=True):
    run_id: str
    name: str
    table: str
    check: str
    path: str | None
    on_failure: str
    outcome: Outcome
    failing_rows: int | None
    error: str | None
    rollback_outcome: RollbackOutcome | None
    policy_note: str | None
    note: str | None
    finished_at: datetime
    kept: bool = False
    """Whether the table is kept now, and this result is a cause."""
    value: str | None = None
    """What an `anomaly` measured, or a failing `row_count` or `freshness`, unless it is hidden."""
    expected: str | None = None
    description: str | None = None
    """The check's own, unless it passed."""


class Task(Record, frozen=True):
    asset: str
    kind: TaskKind
    status: TaskStatus
    attempt: int
    max_attempts: int
    rows_written: int | None
    waiting_for: WaitingFor | None
    error_message: str | None
    note: str | None
    started_at: datetime | None
    finished_at: datetime | None
    checks: tuple[CheckResult, ...] = ()
    rows_deleted: int | None = None
    warnings: tuple[str, ...] = ()
    refresh_mode: RefreshMode | None = None
    """How a table with `refresh: auto` was built. It is `none` if no input's rows changed."""
    refresh_reason: str | None = None
    build_reason: str | None = None
    reused_from: str | None = None


class Notification(Record, frozen=True):
    delivery_id: str
    event: str
    webhook: str
    state: str
    attempts: int
    last_result: str | None


class RunSummary(Record, frozen=True):
    id: str
    environment: str
    repository: str
    project_version_id: str | None
    commit_sha: str | None
    status: RunStatus
    trigger: Trigger
    job: str | None
    triggered_by: str
    run_as: str
    resumed_from_run_id: str | None
    scheduled_for: datetime | None
    missed: int
    error_message: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Run(RunSummary, frozen=True):
    notifications: tuple[Notification, ...] = ()
    tasks: tuple[Task, ...] = ()


class LogLine(Record, frozen=True):
    asset: str
    attempt: int
    logged_at: datetime
    message: str


class Metric(Record, frozen=True):
    """What an anomaly check measured."""

    run_id: str
    name: str
    table: str
    check: str
    value: float
