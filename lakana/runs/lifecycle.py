"""A run's life in the log: created, taken, renewed, handed back and ended. Each is a decision."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from lakana import clock, names
from lakana.errors import Conflict
from lakana.history import events, jobs, notifications, runs, triggers
from lakana.history.deployments import DEPLOYMENTS
from lakana.history.events import Event
from lakana.history.notifications import NotificationEntry, Occasion
from lakana.history.runs import (
    LEASES,
    RESUMED,
    RUNS,
    TASKS,
    Claim,
    Lease,
    RunEntry,
    Step,
    TaskEntry,
)
from lakana.lake.state import State, Transaction
from lakana.project.manifest import Notify
from lakana.results.runs import RunStatus, TaskStatus
from lakana.tables import staging
from lakana.tables.staging import HOLDS, Hold, Pin

_RESUMES_REMEMBERED = 100


def create(transaction: Transaction, run: RunEntry, lease_seconds: float | None = None) -> Claim:
    """Queue the run. With a lease, it is its creator's to execute and no worker takes it."""
    if old := run.resumed_from_run_id:
        resumed = transaction.state.get(RESUMED) or ()
        if old in resumed:
            raise Conflict(f"The run {old} has just been resumed. See `lakana runs list`.")
        transaction.put(RESUMED, "", (*resumed, old)[-_RESUMES_REMEMBERED:])
    if run.job:
        triggers.run_created(transaction, run, run.job)
        _job_run_created(transaction, run, run.job)
    transaction.put(RUNS, run.id, run)
    if lease_seconds:
        transaction.put(LEASES, run.id, Lease(1, _after(lease_seconds)))
    events.audit(
        transaction,
        Event.RUN_STARTED,
        run.triggered_by,
        run.id,
        repository=run.repository,
        trigger=run.trigger,
        job=run.job,
    )
    return Claim(run, 1)


def is_free(state: State, run: RunEntry, now: datetime) -> bool:
    """Whether a worker may take the run now."""
    lease = state.get(LEASES, run.id)
    if not run.started_at and runs.blocker(state, run):
        return False
    if lease is None:
        return True
    return lease.expires_at <= now if lease.held else (lease.resume_at or now) <= now


def take(
    transaction: Transaction,
    run_id: str,
    lease_seconds: float,
    pins: Sequence[Pin],
    own: Claim | None = None,
) -> Claim | None:
    """Make the run active, under a new epoch. None if it cannot be had now."""
    state = transaction.state
    run, lease = state.get(RUNS, run_id), state.get(LEASES, run_id)
    if own:
        own.require(state)
    if run is None or (runs.blocker(state, run) if own else not is_free(state, run, clock.now())):
        return None
    taken_over = bool(lease and lease.held and not own and run.started_at)
    if taken_over:
        events.audit(transaction, Event.RUN_TAKEN_OVER, run.actor.name, run.id)
    run = replace(run, started_at=run.started_at or clock.now())
    claim = Claim(run, lease.epoch + 1 if lease else 1, staging.new_stage(state))
    takeovers = (lease.takeovers if lease else 0) + taken_over
    earlier = state.get(HOLDS, run.id) or Hold("")
    transaction.put(RUNS, run.id, run)
    transaction.put(LEASES, run.id, Lease(claim.epoch, _after(lease_seconds), takeovers=takeovers))
    transaction.put(HOLDS, run.id, Hold(claim.stage, tuple(dict.fromkeys((*earlier.pins, *pins)))))
    return claim


def renew(transaction: Transaction, claim: Claim, lease_seconds: float) -> None:
    lease = claim.require(transaction.state)
    transaction.put(LEASES, claim.run.id, replace(lease, expires_at=_after(lease_seconds)))


def hand_back(
    transaction: Transaction, claim: Claim, lease_seconds: float, resume_at: datetime | None
) -> None:
    """Leave the run to the next worker. Attempts that were under way are not counted."""
    lease, run = claim.require(transaction.state), claim.run
    expires_at = (resume_at or clock.now()) + timedelta(seconds=lease_seconds)
    transaction.put(
        LEASES, run.id, replace(lease, held=False, resume_at=resume_at, expires_at=expires_at)
    )
    for step in run.steps:
        task = runs.task_of(transaction.state, run, step)
        if task.status is TaskStatus.RUNNING:
            transaction.put(TASKS, runs.task_key(run, step), TaskEntry(attempt=task.attempt - 1))


def set_task(transaction: Transaction, claim: Claim, step: Step, task: TaskEntry) -> TaskEntry:
    """Give the task that state, unless it has ended. Returns the state that it has."""
    claim.require(transaction.state)
    existing = runs.task_of(transaction.state, claim.run, step)
    if existing.status.is_final:
        return existing
    transaction.put(TASKS, runs.task_key(claim.run, step), task)
    if task.status.is_final:
        transaction.record("tasks", **runs.task_row(claim.run, step, task))
    return task


def end(
    transaction: Transaction,
    run_id: str,
    status: RunStatus | None = None,
    message: str | None = None,
    unrecorded: Mapping[int, TaskEntry] | None = None,
) -> RunStatus:
    """Take the run out of the live state, which also ends its lease. Its tasks decide the status.

    A task that has not ended takes its state from `unrecorded`, or is cancelled.
    """
    state, now = transaction.state, clock.now()
    run = state.get(RUNS, run_id)
    if run is None:
        raise Conflict(f"The run {run_id} has ended already, so nothing was changed.")
    succeeded, failed = True, []
    for step in run.steps:
        task = runs.task_of(state, run, step)
        if not task.status.is_final:
            task = (unrecorded or {}).get(step.position, task)
            if not task.status.is_final:
                lost = status is RunStatus.FAILED and task.status is TaskStatus.RUNNING
                ending = TaskStatus.FAILED if lost else TaskStatus.CANCELLED
                task = replace(task, status=ending, finished_at=now, error_message=message)
            transaction.record("tasks", **runs.task_row(run, step, task))
        succeeded &= task.status.is_success
        if task.status is TaskStatus.FAILED:
            failed.append(step.asset)
        transaction.delete(TASKS, runs.task_key(run, step))
    status = status or (RunStatus.SUCCEEDED if succeeded else RunStatus.FAILED)
    transaction.delete(RUNS, run.id)
    transaction.delete(LEASES, run.id)
    transaction.delete(HOLDS, run.id)
    transaction.record("runs", **runs.run_row(run, status, finished_at=now, error_message=message))
    if run.job:
        _job_run_ended(transaction, run, run.job, status, tuple(failed), now)
    deployment = state.get(DEPLOYMENTS, names.key(run.repository))
    if deployment and deployment.openlineage and run.started_at and run.project_version_id:
        _tell(transaction, Occasion.LINEAGE, Notify(deployment.openlineage), run, status, now)
    return status


def cancel(transaction: Transaction, run_id: str, principal: str) -> None:
    end(transaction, run_id, RunStatus.CANCELLED)
    events.audit(transaction, Event.RUN_CANCELLED, principal, run_id)


def _after(seconds: float) -> datetime:
    return clock.now() + timedelta(seconds=seconds)


def _job_run_created(transaction: Transaction, run: RunEntry, job: str) -> None:
    entry = jobs.entry(transaction.state, run.repository, job)
    entry = entry.past(run.scheduled_for) if run.scheduled_for else entry
    jobs.put(
        transaction, run.repository, job, replace(entry, last_run_id=run.id, last_run_status=None)
    )


def _job_run_ended(
    transaction: Transaction,
    run: RunEntry,
    job: str,
    status: RunStatus,
    failed_tasks: tuple[str, ...],
    now: datetime,
) -> None:
    entry = jobs.entry(transaction.state, run.repository, job)
    if entry.last_run_id == run.id:
        entry = replace(entry, last_run_status=status)
    deployment = transaction.state.get(DEPLOYMENTS, names.key(run.repository))
    defined = jobs.named(deployment.jobs, job) if deployment else None
    if event := _occasion(status, was_failing=entry.failing):
        notify = defined.notify if defined else None
        entry = replace(entry, failing=bool(notify) and event is Occasion.FAILED)
        if notify:
            _tell(transaction, event, notify, run, status, now, failed_tasks)
    if defined and status is RunStatus.SUCCEEDED:
        if defined.expect_within:
            entry = replace(entry, settled_through=max(now, run.scheduled_for or now))
        if defined.heartbeat:
            _tell(transaction, Occasion.HEARTBEAT, Notify(defined.heartbeat), run, status, now)
    jobs.put(transaction, run.repository, job, entry)


def _tell(
    transaction: Transaction,
    event: Occasion,
    notify: Notify,
    run: RunEntry,
    status: RunStatus,
    now: datetime,
    failed_tasks: tuple[str, ...] = (),
) -> None:
    about = (run.repository, run.job or "", run.id, run.commit_sha, run.trigger, status)
    news = NotificationEntry(clock.new_id(), event, notify, *about, now, failed_tasks)
    notifications.add(transaction, news)


def _occasion(status: RunStatus, *, was_failing: bool) -> Occasion | None:
    if status is RunStatus.FAILED:
        return Occasion.FAILED
    return Occasion.RECOVERED if status is RunStatus.SUCCEEDED and was_failing else None
