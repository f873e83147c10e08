"""What a task says of its checks: what they found, what became of the table, and what to do."""

from collections.abc import Sequence

from lakana import names
from lakana.attempts import Attempt
from lakana.checks.measurements import is_measured
from lakana.checks.verdicts import CheckEvaluation
from lakana.results.runs import Outcome, RollbackOutcome, Trigger
from lakana.tables import entries
from lakana.write.commit import AppliedUpdate

_COMMANDS_SHOWN = 3
_FATES = {
    RollbackOutcome.ROLLED_BACK: "{} holds what it held before.",
    RollbackOutcome.UNPUBLISHED: "{} is not published, as this was its first build.",
    RollbackOutcome.NOTHING_WRITTEN: "Nothing was added to {}; its standing rows fail.",
    RollbackOutcome.NOT_A_TABLE: "The new definition of {} was not published.",
    RollbackOutcome.CHANGED_SINCE: "Someone else wrote {} meanwhile, and theirs stands.",
    RollbackOutcome.FAILED: "{} is unchanged, but the failing rows could not be saved.",
}


def outcome(evaluation: CheckEvaluation) -> str:
    """The check's line in the task's log."""
    name = evaluation.check.name
    if evaluation.cause:
        return f"The check {name} could not run: {evaluation.cause}"
    rows = evaluation.failing_rows and not is_measured(evaluation.check)
    found = f", with {names.counted(evaluation.failing_rows or 0, 'row')}" if rows else ""
    return f"The check {name} {evaluation.outcome}{found}."


def warning(evaluation: CheckEvaluation) -> str:
    if evaluation.outcome is Outcome.ERRORED:
        return f"{evaluation.check.name} could not run"
    if evaluation.check.anomaly:
        return f"{evaluation.check.name} is {evaluation.note}"
    if is_measured(evaluation.check):
        return f"{evaluation.check.name} found {evaluation.note}"
    what = "quarantined" if evaluation.note == "quarantined" else "warned of"
    return f"{evaluation.check.name} {what} {names.counted(evaluation.failing_rows or 0, 'row')}"


def within(subject: str | None, message: str) -> str:
    """The message of a task that failed in one of its steps."""
    return f"In {subject}: {message}" if subject else message


def failure(
    attempt: Attempt, evaluations: Sequence[CheckEvaluation], applied: AppliedUpdate | None
) -> str:
    run, environment, table = attempt.execution.run, attempt.scope.environment, attempt.step.asset
    stopping = [evaluation for evaluation in evaluations if evaluation.stops_the_task]
    if applied and applied.rollback:
        fate = _FATES[applied.rollback].format(table)
        if attempt.so_far.note:
            fate = f"{table} has what passed before: {attempt.so_far.note}."
    elif applied and applied.after and applied.after.kept:
        fate = f"{table} is published as kept: people can read it, and tasks cannot."
    elif applied:
        fate = f"{table} is published, but its readers are not built."
    elif run.trigger is Trigger.CHECK:
        fate = f"{table} is unchanged."
    elif attempt.key in attempt.execution.assets:
        fate = f"{table} is unchanged and still kept, so its readers are not built."
    else:
        fate = f"{table} is unchanged, and its readers are not built."
    lines = [*map(_summary, stopping), fate]
    for check in [f.check for f in stopping if f.outcome is Outcome.FAILED][:_COMMANDS_SHOWN]:
        command = entries.check_rows_command(environment, run.id, check.full_name)
        lines.append(f"See the {'value' if is_measured(check) else 'rows'}: `{command}`")
        if check.anomaly:
            lines.append(f"If the change is real: `{command.replace(' rows ', ' accept ', 1)}`")
    if any(evaluation.outcome is Outcome.ERRORED for evaluation in stopping):
        lines.append(f"See the whole error: `lakana runs logs {run.id}{environment.flag}`")
    lines.append(f"To repeat only what failed: `lakana runs resume {run.id}{environment.flag}`")
    if run.trigger is not Trigger.CHECK:
        # `build` would put the files on disk in place of a deployed commit.
        again = "run" if run.commit_sha else "build"
        lines.append(f"To start over: `lakana {again}{environment.flag}`")
    return "\n".join(lines)


def _summary(evaluation: CheckEvaluation) -> str:
    check = evaluation.check
    if evaluation.outcome is Outcome.ERRORED:
        return f"The check {check.name} ({check.path}) could not run: {evaluation.error}"
    if check.anomaly:
        return f"The check {check.name} ({check.path}) found an anomaly: {evaluation.note}."
    rows = names.counted(evaluation.failing_rows or 0, "row")
    found = evaluation.note if is_measured(check) else rows
    return f"The check {check.name} ({check.path}) found {found}."
