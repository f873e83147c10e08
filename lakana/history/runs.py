"""Active runs as the log holds them, and their rows. A run that ends leaves only its rows."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import asdict

from lakana import clock, names
from lakana.access.callers import Actor
from lakana.errors import Conflict
from lakana.lake.state import Keyspace, State
from lakana.records import Record, Stored
from lakana.results.runs import (
    RefreshMode,
    RunStatus,
    Task,
    TaskKind,
    TaskStatus,
    Trigger,
    WaitingFor,
)
from lakana.tables.staging import Pin


class RunOptions(Stored, frozen=True):
    full_refresh: bool = False
    atomic: bool = False
    skip_unchanged: bool = False
    window_start: str | None = None
    window_end: str | None = None
    """ISO 8601. With no offset, each asset reads them in its own zone."""
    as_of: datetime | None = None
    verify_refresh: bool | None = False
    """None in the row of a run from before there was this option."""
    reuse: str | None = None
    """The environment whose tables it takes where they are the same."""

    @property
    def is_backfill(self) -> bool:
        return bool(self.window_start or self.window_end)


class Step(Stored, frozen=True, array_like=True):
    """A task as planned. Steps name each other by their positions."""

    position: int
    asset: str
    kind: TaskKind
    max_attempts: int
    needs: tuple[int, ...] = ()
    """These must succeed first."""
    follows: tuple[int, ...] = ()
    """These must end first, since a check reads their tables."""


class RunEntry(Stored, frozen=True):
    id: str
    repository: str
    project_version_id: str | None
    actor: Actor
    triggered_by: str
    created_at: datetime
    steps: tuple[Step, ...]
    options: RunOptions = RunOptions()
    trigger: Trigger = Trigger.MANUAL
    commit_sha: str | None = None
    job: str | None = None
    resumed_from_run_id: str | None = None
    scheduled_for: datetime | None = None
    missed: int = 0
    started_at: datetime | None = None
    """Once set, no other run of its project that overlaps it can start."""
    run_key: str | None = None

    @property
    def clock(self) -> datetime:
        """The time that its tasks take as the present, the same for each, on any worker."""
        return self.options.as_of or self.started_at or self.created_at


class Lease(Stored, frozen=True):
    """Every commit of a run requires the epoch under which its worker took it."""

    epoch: int
    expires_at: datetime
    held: bool = True
    """False once handed back: any worker may take the run from `resume_at` on."""
    resume_at: datetime | None = None
    takeovers: int = 0


class TaskEntry(Stored, frozen=True):
    status: TaskStatus = TaskStatus.PENDING
    attempt: int = 0
    not_before: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    rows_written: int | None = None
    table_id: str | None = None
    snapshot_id: int | None = None
    row_count: int | None = None
    error_message: str | None = None
    error_quotes_data: bool = False
    note: str | None = None
    pins: dict[str, Pin] = {}
    """For a source check, what it saw, which is what its readers must read."""
    rows_deleted: int | None = None
    warnings: tuple[str, ...] = ()
    refresh_mode: RefreshMode | None = None
    refresh_reason: str | None = None
    build_reason: str | None = None
    reused_from: str | None = None


RUNS = Keyspace("run", RunEntry)
LEASES = Keyspace("lease", Lease)
TASKS = Keyspace("task", TaskEntry)
RESUMED = Keyspace("resumed", tuple[str, ...])
"""The runs that were resumed last, so that two who resume one at once cannot both win."""


class LeaseLost(Conflict):
    """The run was cancelled or taken over, so this worker may commit nothing more for it."""


class Claim(Record, frozen=True):
    """A worker's proof that a run is its own."""

    run: RunEntry
    epoch: int
    stage: str = ""

    def require(self, state: State) -> Lease:
        lease = state.get(LEASES, self.run.id)
        if lease is None or lease.epoch != self.epoch or not lease.held:
            raise LeaseLost(f"The run {self.run.id} was cancelled, or another worker took it over.")
        return lease


def task_key(run: RunEntry, step: Step) -> str:
    return f"{run.id}/{step.position}"


def task_of(state: State, run: RunEntry, step: Step) -> TaskEntry:
    return state.get(TASKS, task_key(run, step)) or TaskEntry()


def blocker(state: State, run: RunEntry) -> RunEntry | None:
    """An active run of the same project, where one of the two builds a table of the other."""
    project = names.key(run.repository)
    for other in state.all(RUNS):
        is_rival = (
            other.id != run.id and other.started_at and names.key(other.repository) == project
        )
        if is_rival and (touches(other, _built(run)) or touches(run, _built(other))):
            return other
    return None


def touches(run: RunEntry, tables: Iterable[str]) -> bool:
    """Whether the run has a task for one of the tables."""
    return not {names.key(step.asset) for step in run.steps}.isdisjoint(map(names.key, tables))


def _built(run: RunEntry) -> Iterator[str]:
    return (step.asset for step in run.steps if step.kind is TaskKind.ASSET)


def run_row(run: RunEntry, status: RunStatus, **more: object) -> dict[str, object]:
    row = asdict(run)
    del row["steps"], row["options"], row["actor"], row["id"]
    return {
        "run_id": run.id,
        "status": status,
        "run_as": run.actor.name,
        **row,
        **asdict(run.options),
        **more,
    }


def task_row(
    run: RunEntry, step: Step, task: TaskEntry, waiting_for: WaitingFor | None = None
) -> dict[str, object]:
    row = {name: value for name, value in asdict(task).items() if value is not None}
    row.pop("not_before", None)
    del row["pins"]
    return {
        "run_id": run.id,
        "asset": step.asset,
        "kind": step.kind,
        "position": step.position,
        "max_attempts": step.max_attempts,
        "waiting_for": waiting_for,
        "run_as": run.actor.name,
        "triggered_by": run.triggered_by,
        **row,
        "warnings": "\n".join(task.warnings) or None,
    }


def as_result(step: Step, task: TaskEntry) -> Task:
    return Task(
        step.asset,
        step.kind,
        task.status,
        task.attempt,
        step.max_attempts,
        task.rows_written,
        waiting_for(task),
        task.error_message,
        task.note,
        task.started_at,
        task.finished_at,
        rows_deleted=task.rows_deleted,
        warnings=task.warnings,
        build_reason=task.build_reason,
        reused_from=task.reused_from,
        refresh_mode=task.refresh_mode,
        refresh_reason=task.refresh_reason,
    )


def live_runs(state: State) -> Iterator[dict[str, object]]:
    for run in state.all(RUNS):
        yield run_row(run, RunStatus.RUNNING if run.started_at else RunStatus.QUEUED)


def live_tasks(state: State) -> Iterator[dict[str, object]]:
    for run in state.all(RUNS):
        lease = state.get(LEASES, run.id)
        if not run.started_at and blocker(state, run):
            stalled = WaitingFor.ACTIVE_RUN
        elif not lease or not lease.held or lease.expires_at < clock.now():
            stalled = WaitingFor.NO_WORKER
        else:
            stalled = None
        for step in run.steps:
            task = task_of(state, run, step)
            if not task.status.is_final:
                yield task_row(run, step, task, waiting_for(task, stalled))


def waiting_for(task: TaskEntry, stalled: WaitingFor | None = None) -> WaitingFor | None:
    if task.status is not TaskStatus.PENDING:
        return None
    if task.not_before and (task.not_before > clock.now() or not stalled):
        return WaitingFor.RETRY
    return stalled or WaitingFor.UPSTREAM
