"""One attempt at a task: write, audit, and then the commit that publishes or withholds."""

from dataclasses import replace

from lakana import names, storage
from lakana.attempts import Attempt, Built
from lakana.checks import evaluation, verdicts
from lakana.engines.watchdog import TimedOut
from lakana.errors import Conflict, PermissionDenied, Unavailable
from lakana.history.runs import TaskEntry
from lakana.query.reader import Reader
from lakana.results.runs import TaskKind, Trigger
from lakana.results.tables import TableState
from lakana.runs import building, provenance, task_results
from lakana.runs.task_results import TaskResult
from lakana.tables import entries
from lakana.tables.entries import Provenance
from lakana.tables.staging import CommitConflict
from lakana.write.commit import Verdict, Write
from lakana.write.updates import TableUpdate, Target

_REBUILDS = 4


def perform(attempt: Attempt) -> TaskEntry | TaskResult:
    """The task as it ended. What an atomic run must hold back is returned uncommitted instead."""
    execution, log = attempt.execution, attempt.scope.environment.log
    for rebuilds_left in reversed(range(_REBUILDS + 1)):
        attempt.scope, attempt.reads = execution.current_scope(), []
        try:
            result = _asset(attempt) if attempt.step.kind is TaskKind.ASSET else _source(attempt)
            if execution.run.options.atomic and result.writes and not result.fails:
                return result
            if result.is_skipped and not result.writes:
                return task_results.defer(result)
            task = task_results.commit(execution, [result])[0]
            attempt.session.pass_on()
            return task
        except PermissionDenied as refusal:
            attempt.refusals.append(refusal)
            raise
        except (CommitConflict, storage.Missing) as error:
            if not rebuilds_left or log.refresh().position == attempt.scope.state.position:
                raise
            attempt.log(f"{error} Starting again.")
    raise AssertionError("unreachable")


def _asset(attempt: Attempt) -> TaskResult:
    execution, asset = attempt.execution, attempt.execution.assets[attempt.key]
    options, most = execution.run.options, attempt.scope.settings.query_limits__timeout_seconds
    target = Target.of(attempt.scope, asset.name, execution.claim.stage)
    made_from = provenance.of_build(attempt.reader(), asset, attempt.checks)
    before = target.entry.provenance
    is_unchanged = bool(
        options.skip_unchanged
        and not options.full_refresh
        and made_from
        and before
        and before.build == made_from
        and target.entry.state is TableState.PUBLISHED
    )
    checked_from = before.checks if before and is_unchanged else None
    if checked_from and checked_from == provenance.of_checks(attempt.reader(), attempt.checks):
        return TaskResult(attempt, is_skipped=True)
    with attempt.watchdog.limit(asset.timeout and min(asset.timeout, most)):
        built = Built(TableUpdate(target)) if is_unchanged else None
        if unchecked := execution.unchecked.pop(attempt.step.position, None):
            built, made_from = unchecked, None
        with attempt.watchdog.limit(most):
            built = built or building.build(attempt, asset, target)
        reader = attempt.reader(is_check=True, own=built.staged.version)
        try:
            evaluations = evaluation.run_checks(attempt, reader, built)
        except Unavailable:
            execution.unchecked[attempt.step.position] = built
            raise
        overdue = attempt.watchdog.reason()
    verdict, cause = verdicts.verdict(evaluations)
    if overdue and not (isinstance(overdue, TimedOut) and _is_last(attempt) and cause):
        raise overdue
    if overdue or (cause and options.atomic):  # checks that were cut short are still recorded
        verdict = Verdict.WITHHOLD
    made_from = None if attempt.reads_undeclared else made_from
    made = Provenance(made_from, None if cause else _checked_from(reader, attempt, evaluations))
    mark = attempt.mark(cause.check.name if cause else None)
    writes = [Write(built.staged, verdict, mark, made)]
    if built.quarantine and verdict is not Verdict.WITHHOLD:
        writes.append(Write(built.quarantine, Verdict.PUBLISH, attempt.mark()))
    elif built.quarantine and built.quarantine.rows_written:  # saved, for `check rows`
        writes.append(Write(built.quarantine, Verdict.WITHHOLD, attempt.mark()))
    return TaskResult(attempt, tuple(evaluations), tuple(writes), is_skipped=is_unchanged)


def _source(attempt: Attempt) -> TaskResult:
    """The checks of a table that this run does not build. Passing lifts the project's own mark."""
    execution, scope = attempt.execution, attempt.scope
    entry = entries.lookup(scope.state, attempt.key)
    only_checks = execution.run.trigger is Trigger.CHECK
    mark = entry.kept if entry and attempt.key in execution.assets and not only_checks else None
    if entry and mark and not (attempt.checks and _is_own(mark, attempt)):
        raise Conflict(
            f"{entry.state_message(scope.environment)} This version has no check that could lift "
            f"the mark. Rebuild it with `lakana run --select {names.for_shell(entry.name)}"
            f"{scope.environment.flag}`."
        )
    reader = attempt.reader(is_check=True)
    evaluations = tuple(evaluation.run_checks(attempt, reader, None))
    result = TaskResult(attempt, evaluations)
    if result.fails or only_checks:
        return result
    if entry and mark:
        staged = TableUpdate(Target.of(scope, entry.name, execution.claim.stage))
        return replace(result, writes=(Write(staged, Verdict.PUBLISH, attempt.mark()),))
    seen = reader.table(attempt.step.asset).pins
    return replace(result, pins={k: p for k, p in seen.items() if k not in execution.assets})


def _checked_from(
    reader: Reader, attempt: Attempt, evaluations: list[verdicts.CheckEvaluation]
) -> str | None:
    if any(evaluation.error for evaluation in evaluations):
        return None
    return provenance.of_checks(reader, attempt.checks)


def _is_last(attempt: Attempt) -> bool:
    return attempt.number >= attempt.step.max_attempts


def _is_own(mark: entries.Mark, attempt: Attempt) -> bool:
    return names.key(mark.repository) == names.key(attempt.execution.run.repository)
