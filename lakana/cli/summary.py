"""A run for people: its tasks, each table's checks, what failed, and last the verdict."""

from collections import Counter
from collections.abc import Sequence

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.results.runs import (
    CheckResult,
    Outcome,
    Run,
    RunStatus,
    Task,
    TaskKind,
    TaskStatus,
    Trigger,
    WaitingFor,
)

_MOST_TABLES_IN_FULL = 20
"""With more checked tables than this, a table whose checks all passed gets only its one line."""
_MOST_CHECKS_IN_FULL, _MOST_CHECKS_IN_A_NOTE = 50, 3
_REFRESHED = {"incremental": "refreshed: {}", "full": "built in full: {}", "none": "{}"}
_WAITING = {
    WaitingFor.UPSTREAM: "waits for its inputs",
    WaitingFor.RETRY: "waits to retry",
    WaitingFor.NO_WORKER: "waits for a worker",
    WaitingFor.ACTIVE_RUN: "waits for another run",
}


def show(call: Invocation, run: Run) -> None:
    with_reasons = any(call.params.get(flag) for flag in ("skip_unchanged", "reuse")) or any(
        task.status is TaskStatus.SKIPPED or task.reused_from for task in run.tasks
    )
    if run.tasks:
        layout.table(
            ["task", "status", "attempt", "duration", "rows", "note"],
            [_row(run, task, with_reasons) for task in run.tasks],
            note=True,
        )
        terminal.say()
    _show_checks([task for task in run.tasks if task.checks])
    for task in run.tasks:
        if task.error_message and (task.status is TaskStatus.FAILED or task.waiting_for):
            terminal.say(f"{task.asset} failed", colour="red")
            terminal.say(call.with_url(task.error_message), indent=2)
            terminal.say()
    if run.notifications:
        layout.table(
            ["notification", "webhook", "state", "attempts", "last result"],
            [(n.event, n.webhook, n.state, n.attempts, n.last_result) for n in run.notifications],
            note=True,
        )
        terminal.say()
    _show_verdict(call, run)


def _row(run: Run, task: Task, with_reason: bool) -> tuple[object, ...]:
    only_read = task.kind is TaskKind.SOURCE_CHECK and run.trigger is not Trigger.CHECK
    gone = "replaced or removed" if task.refresh_mode else "deleted"
    notes = [
        only_read and "only checked, not built by this run",
        task.reused_from and f"reused from {task.reused_from}",
        with_reason and task.kind is TaskKind.ASSET and not task.reused_from and task.build_reason,
        _note(task),
        task.refresh_mode and _REFRESHED[task.refresh_mode].format(task.refresh_reason),
        task.rows_deleted and f"{names.counted(task.rows_deleted, 'row')} {gone}",
        task.warnings and f"{names.counted(len(task.warnings), 'warning')} in its log",
        task.waiting_for and _WAITING[task.waiting_for],
        task.status is TaskStatus.CANCELLED and task.error_message,
        task.status is TaskStatus.UPSTREAM_FAILED and task.error_message,
    ]
    return (
        task.asset,
        task.status,
        layout.Amount(f"{task.attempt}/{task.max_attempts}") if task.attempt else None,
        layout.elapsed(task.started_at, task.finished_at),
        None if task.reused_from else task.rows_written,
        "; ".join(note for note in notes if note),
    )


def _note(task: Task) -> str | None:
    """A task's note names each check that warned. Many are left to the list of its checks."""
    count = sum(result.outcome is not Outcome.PASSED for result in task.checks)
    is_long = task.status.is_success and count > _MOST_CHECKS_IN_A_NOTE
    return f"{count:,} checks did not pass" if is_long else task.note


def check_note(result: CheckResult) -> str:
    note = result.note
    if result.value and result.expected:
        note = ": ".join(filter(None, [note, f"{result.value}, expected {result.expected}"]))
    said = " ".join(filter(None, [result.error, note, result.policy_note]))
    return "; ".join(filter(None, [said, result.description and result.description.strip()]))


def rows_found(result: CheckResult) -> int | None:
    """A check of one figure counts 1 if it fails, which is no row of the table."""
    return None if result.expected else result.failing_rows


def _show_checks(tasks: Sequence[Task]) -> None:
    for task in tasks:
        results = task.checks
        outcomes = Counter(result.outcome for result in results)
        passed, warned = outcomes[Outcome.PASSED], outcomes[Outcome.WARNED]
        line = f"{task.asset}: {passed:,} of {names.counted(len(results), 'check')} passed"
        terminal.say(line + (f", and {warned:,} warned" if warned else ""))
        if len(tasks) > _MOST_TABLES_IN_FULL or len(results) > _MOST_CHECKS_IN_FULL:
            results = tuple(r for r in results if r.outcome is not Outcome.PASSED or check_note(r))
        layout.table(None, map(_check_row, results), note=True, indent=2)
    if tasks:
        terminal.say()


def _check_row(result: CheckResult) -> tuple[object, ...]:
    rows = rows_found(result)
    found = rows and layout.Amount(names.counted(rows, "row"))
    is_tolerated = result.outcome is Outcome.WARNED and result.on_failure in ("block", "keep")
    is_plain = result.outcome is Outcome.PASSED or is_tolerated or result.note == "quarantined"
    action = None if is_plain else f"({result.on_failure})"
    return result.outcome, result.check, found or None, action, check_note(result)


def _show_verdict(call: Invocation, run: Run) -> None:
    counts = Counter(task.status for task in run.tasks)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in TaskStatus if counts[status])
    took = layout.elapsed(run.started_at, run.finished_at)
    verb = "was " if run.status is RunStatus.CANCELLED else "" if run.status.is_final else "is "
    terminal.say(
        f"in {run.environment}{f' after {took}' if took else ''}.",
        label=f"Run {run.id} {verb}{run.status}",
        colour=layout.COLOURS[run.status],
    )
    if tally:
        terminal.say(f"Tasks: {tally}.")
    elif run.trigger in (Trigger.LIBRARY, Trigger.WRITE):
        terminal.say(f"It checked a write: {call.quote('check', 'list', '--run', run.id)}")
    elif "select" not in call.params or call.params.get("exclude"):
        terminal.say("It has no task to show.")
    elif run.trigger is Trigger.CHECK:
        terminal.say("The project has no checks. One is a query in checks/NS/TABLE/NAME.sql.")
    else:
        terminal.say("The project has no assets. One is a query in assets/NAMESPACE/NAME.sql.")
    if run.error_message:
        terminal.say(run.error_message)
    if run.status is RunStatus.QUEUED:
        terminal.say(f"A worker will take it, such as {call.quote('worker', '--once')}.")
    elif run.status is RunStatus.CANCELLED and run.trigger is not Trigger.CHECK:
        terminal.say(f"To go on: {call.quote('runs', 'resume', run.id)}")
    warned = [r for task in run.tasks for r in task.checks if r.outcome is Outcome.WARNED]
    if shown := next((result for result in warned if result.failing_rows), None):
        terminal.say(f"To see a warning's rows: {call.quote('check', 'rows', run.id, shown.name)}")
