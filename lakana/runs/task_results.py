"""The publish of write-audit-publish: a task's tables, state, results and events in one commit."""

from collections.abc import Mapping, Sequence

import msgspec

from lakana import clock, names
from lakana.attempts import Attempt, Execution
from lakana.checks import recording
from lakana.checks.verdicts import CheckEvaluation, Sifted
from lakana.errors import Conflict
from lakana.history import events, runs
from lakana.history.runs import TaskEntry
from lakana.lake.state import Transaction
from lakana.project.manifest import Check
from lakana.records import Record
from lakana.results.runs import Outcome, TaskStatus
from lakana.runs import lifecycle, messages
from lakana.tables import entries
from lakana.tables.staging import Pin
from lakana.write.commit import AppliedUpdate, Write, commit


class EndedAlready(Conflict):
    """An earlier commit of this task landed, although its answer was lost."""


class TaskResult(Record, frozen=True):
    """How an attempt ended, before that is committed."""

    attempt: Attempt
    evaluations: tuple[CheckEvaluation, ...] = ()
    writes: tuple[Write, ...] = ()
    """Its own table's first."""
    is_skipped: bool = False
    pins: Mapping[str, Pin] = {}
    held_back: str | None = None
    """Why a task that did nothing wrong is not published."""
    postponed: tuple[Check, ...] = ()
    """In an atomic run, the checks that read a table which was not staged yet."""
    sifted: dict[str, Sifted] = {}

    @property
    def fails(self) -> bool:
        return any(evaluation.stops_the_task for evaluation in self.evaluations)


def publish(execution: Execution, conclusions: Sequence[TaskResult]) -> list[TaskEntry]:
    writes = [write for result in conclusions for write in result.writes]

    def record(transaction: Transaction, all_applied: Sequence[AppliedUpdate]) -> list[TaskEntry]:
        left = iter(all_applied)
        landed = [[next(left) for _ in result.writes] for result in conclusions]
        return [
            _record(transaction, result, own[0] if own else None)
            for result, own in zip(conclusions, landed, strict=True)
        ]

    return commit(execution.scope, writes, record, execution.engine)


def publish_part(result: TaskResult, progress: str) -> None:
    """Publish tables while the task goes on. Only its last commit records the checks' results."""
    attempt, claim = result.attempt, result.attempt.execution.claim
    task = msgspec.structs.replace(
        _task(result, None), status=TaskStatus.RUNNING, finished_at=None, note=progress
    )

    def record(transaction: Transaction, _: Sequence[AppliedUpdate]) -> None:
        attempt.watchdog.check()
        if lifecycle.set_task(transaction, claim, attempt.step, task) != task:
            raise EndedAlready(f"The task {attempt.step.asset} has ended already.")
        events.count_reads(transaction, claim.run.actor.name, attempt.reads, attempt.step.asset)
        attempt.record_log(transaction, f"Published {progress}.")

    commit(attempt.execution.scope, result.writes, record, attempt.execution.engine)
    attempt.lines_recorded += len(attempt.lines) + 1
    attempt.lines, attempt.refusals = [], []
    attempt.so_far, attempt.sifted = task, result.sifted


def defer(result: TaskResult) -> TaskEntry:
    """For a task that was skipped whole. Its record rides with a later commit, or the run's end."""
    result.attempt.scope.environment.log.defer(lambda t: _record(t, result, None))
    return _task(result, None)


def record_unsaved(transaction: Transaction, results: Sequence[TaskResult]) -> list[TaskEntry]:
    """For tasks whose tables were to be withheld, and could not even be saved."""
    return [_record(transaction, result, None) for result in results]


def _record(
    transaction: Transaction, result: TaskResult, applied: AppliedUpdate | None
) -> TaskEntry:
    attempt, claim = result.attempt, result.attempt.execution.claim
    claim.require(transaction.state)
    if runs.task_of(transaction.state, claim.run, attempt.step).status.is_final:
        raise EndedAlready(f"The task {attempt.step.asset} has ended already.")
    attempt.watchdog.check()  # an abandoned attempt that wakes later publishes nothing
    task = lifecycle.set_task(transaction, claim, attempt.step, _task(result, applied))
    for evaluation in result.evaluations:
        rollback = applied.rollback if applied else None
        is_published = bool(applied and not rollback)
        recording.record(
            transaction,
            evaluation,
            claim.run.id,
            task.table_id,
            rollback,
            is_published=is_published,
        )
    if result.evaluations and not result.writes:
        _note_as_checked(transaction, result)
    events.count_reads(transaction, claim.run.actor.name, attempt.reads, attempt.step.asset)
    written = "" if task.rows_written is None else f", {names.counted(task.rows_written, 'row')}"
    attempt.record_log(transaction, task.error_message or f"The task {task.status}{written}.")
    return task


def _note_as_checked(transaction: Transaction, result: TaskResult) -> None:
    """Checks that ran on the published rows vouch for them, unless they were written meanwhile."""
    key = result.attempt.key
    now = entries.lookup(transaction.state, key)
    seen = (entry for evaluation in result.evaluations for entry in evaluation.reads)
    if now and now.unchecked and any(entry.rows_version == now.rows_version for entry in seen):
        transaction.put(entries.TABLES, key, msgspec.structs.replace(now, unchecked=False))


def _task(result: TaskResult, applied: AppliedUpdate | None) -> TaskEntry:
    attempt = result.attempt
    status = TaskStatus.SKIPPED if result.is_skipped else TaskStatus.SUCCEEDED
    if result.fails or result.held_back:
        status = TaskStatus.FAILED if result.fails else TaskStatus.CANCELLED
    table = (applied and applied.after) or entries.lookup(attempt.scope.state, attempt.key)
    published = table if applied and not applied.rollback else None
    warnings = [f for f in result.evaluations if f.outcome is not Outcome.PASSED]
    notes = [
        messages.warning(evaluation) for evaluation in warnings if not evaluation.stops_the_task
    ]
    own, before = result.writes[0].update if result.writes else None, attempt.so_far
    failure = None
    if result.fails:
        subject = own.part.subject if own and own.part else attempt.subject
        failure = messages.within(subject, messages.failure(attempt, result.evaluations, applied))
    return TaskEntry(
        status,
        attempt.number,
        started_at=attempt.started_at,
        finished_at=clock.now(),
        rows_written=_sum(before.rows_written, own.rows_written if own else None),
        rows_deleted=_sum(before.rows_deleted, own.rows_deleted if own else None),
        table_id=table.id if table else None,
        snapshot_id=published.snapshot_id if published else None,
        row_count=published.row_count if published else None,
        error_message=failure,
        note=result.held_back or "; ".join(notes) or None,
        pins=dict(result.pins),
        warnings=tuple(attempt.warnings),
        build_reason=None if status is TaskStatus.SKIPPED else attempt.build_reason,
        reused_from=attempt.reused_from,
        refresh_mode=own.refresh.mode if own and own.refresh else None,
        refresh_reason=own.refresh.reason if own and own.refresh else None,
    )


def _sum(earlier: int | None, own: int | None) -> int | None:
    return own if earlier is None else earlier + (own or 0)
