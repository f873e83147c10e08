"""A task's checks: which of them can run now, and running those on its staged table."""

from collections.abc import Sequence

from msgspec.structs import replace

from lakana import names
from lakana.attempts import Attempt, Built
from lakana.builders.registry import builder_of
from lakana.checks import verdicts
from lakana.checks.evaluation import Evaluator
from lakana.checks.verdicts import CheckEvaluation, Sifted
from lakana.errors import PermissionDenied
from lakana.history import runs
from lakana.project.manifest import Check, OnFailure
from lakana.query.reader import Reader, reached
from lakana.results.runs import TaskKind, Trigger
from lakana.runs import messages, refreshed_checks
from lakana.runs.task_results import TaskResult
from lakana.write.updates import RowsUpdate


def audit(attempt: Attempt, reader: Reader, built: Built | None = None) -> TaskResult:
    """The task's result so far: what its checks found, and those that must wait."""
    waiting = postponed(attempt, reader)
    left_out = {check.name for check in waiting}
    sifted = _with_earlier_parts(attempt, built.sifted) if built else {}
    found = _evaluate(
        attempt,
        reader,
        built and replace(built, sifted=sifted),
        [check for check in attempt.checks if check.name not in left_out],
    )
    return TaskResult(attempt, found, sifted=sifted, postponed=waiting)


def postponed(attempt: Attempt, reader: Reader) -> tuple[Check, ...]:
    """In an atomic run, the checks that read a table which it has yet to stage."""
    run, state = attempt.execution.run, attempt.scope.state
    if not run.options.atomic or not attempt.checks:
        return ()
    awaited = {
        name
        for step in run.steps
        if step.kind is TaskKind.ASSET
        and step != attempt.step
        and (key := names.key(step.asset)) not in reader.versions
        and not runs.task_of(state, run, step).status.is_final
        for name in (key, key + names.QUARANTINE_SUFFIX)
    }
    return tuple(
        check
        for check in attempt.checks
        if check.on_failure is not OnFailure.QUARANTINE
        and awaited.intersection(reached(reader, (use.name for use in check.query.tables)))
    )


def with_postponed_checks(result: TaskResult) -> TaskResult:
    """The result of a task of an atomic run, once all the run's tables are staged."""
    if not result.postponed:
        return result
    attempt = result.attempt
    attempt.scope = attempt.execution.current_scope()
    with attempt.session:
        found = _evaluate(attempt, attempt.reader(is_check=True), None, result.postponed)
    _, cause = verdicts.verdict(found)
    mark = attempt.mark(cause.check.name if cause else None)
    writes = tuple(replace(write, mark=mark) for write in result.writes)
    return replace(result, evaluations=(*result.evaluations, *found), writes=writes, postponed=())


def _evaluate(
    attempt: Attempt, reader: Reader, built: Built | None, checks: Sequence[Check]
) -> tuple[CheckEvaluation, ...]:
    asset = attempt.execution.assets.get(attempt.key)
    counts = refreshed_checks.counts(attempt, reader, built.update, checks) if built else {}
    evaluations = Evaluator(
        reader,
        attempt.session,
        builder_of(asset).counter(attempt) if asset else None,
        has_new_rows=bool(built and isinstance(built.update, RowsUpdate)),
        only_checks=attempt.execution.run.trigger is Trigger.CHECK,
        sifted=built.sifted if built else {},
        quarantine=built.quarantine.version.entry if built and built.quarantine else None,
        asset=asset,
        known={} if attempt.execution.run.options.verify_refresh else counts,
    ).run(checks)
    refreshed_checks.require_same(counts, evaluations)
    for each in evaluations:
        attempt.reads += each.reads
        attempt.log(messages.outcome(each))
        if isinstance(each.cause, PermissionDenied):
            attempt.refusals.append(each.cause)
    return tuple(evaluations)


def _with_earlier_parts(attempt: Attempt, sifted: dict[str, Sifted]) -> dict[str, Sifted]:
    """The counts of all the rows that the task has set aside, in this part and before."""
    return {
        name: replace(own, failing=own.failing + before.failing, total=own.total + before.total)
        if (before := attempt.sifted.get(name)) and own.set_aside
        else own
        for name, own in sifted.items()
    }
