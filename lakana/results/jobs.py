"""Jobs, the secrets that they use, and what a worker did."""

from datetime import datetime
from enum import StrEnum

from lakana.records import Record
from lakana.results.runs import RunStatus


class JobState(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    PAUSED = "paused"
    WAITING = "waiting"
    NO_RUN_PRINCIPAL = "no_run_principal"
    RUN_PRINCIPAL_UNUSABLE = "run_principal_unusable"
    ON_CHANGE = "on_change"


class Job(Record, frozen=True):
    name: str
    repository: str
    cron: str | None
    timezone: str | None
    state: JobState
    next_run_at: datetime | None
    last_run_id: str | None
    last_run_status: RunStatus | None
    note: str | None
    """Why its schedule does not fire, and what mends that."""


class NotifyTest(Record, frozen=True):
    job: str
    webhook: str
    delivery_id: str
    state: str
    """delivered or failed."""
    last_result: str


class Secret(Record, frozen=True):
    name: str
    keys: tuple[str, ...]
    """The names of its values."""
    version: int
    created_by: str
    created_at: datetime
    rotated_at: datetime | None
    revoked_at: datetime | None


class Work(Record, frozen=True):
    """What a worker did, from its start to its exit."""

    runs_scheduled: int = 0
    runs_taken: int = 0
    delivery_attempts: int = 0
    faults: int = 0
