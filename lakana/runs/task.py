"""One attempt at a task: write, audit, and then the commit that publishes or withholds."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lakana import names, storage
from lakana.attempts import Attempt, WorthRetrying
from lakana.checks import verdicts
from lakana.checks.verdicts import CheckEvaluation, Verdict
from lakana.engines.watchdog import TimedOut
from lakana.errors import Conflict, PermissionDenied, Unavailable
from lakana.history import leftovers
from lakana.history.runs import TaskEntry
from lakana.materializations.keeping import KeepsRows
from lakana.materializations.registry import materialization_of
from lakana.project.manifest import Asset
from lakana.query.reader import Reader
from lakana.results.runs import TaskKind, Trigger
from lakana.runs import (
    auditing,
    building,
    provenance,
    refreshed_checks,
    reuse,
    task_results,
)
from lakana.runs.parts import Parts
from lakana.runs.provenance import Making
from lakana.runs.task_results import TaskResult
from lakana.tables import entries
from lakana.tables.entries import Provenance
from lakana.tables.staging import CommitConflict
from lakana.write.commit import Write
from lakana.write.updates import DescriptionUpdate, RowsUpdate, TableUpdate, Target

_REBUILDS = 4


def perform(attempt: Attempt) -> TaskEntry | TaskResult:
    """The task as it ended. What an atomic run must hold back is returned uncommitted instead."""
    parts, ended = Parts(attempt), None
    while ended is None:
        ended = _next_commit(attempt, parts)
    return ended


def _next_commit(attempt: Attempt, parts: Parts) -> TaskEntry | TaskResult | None:
    execution, log = attempt.execution, attempt.scope.environment.log
    for rebuilds_left in reversed(range(_REBUILDS + 1)):
        attempt.scope, attempt.reads, attempt.subject = execution.current_scope(), [], None
        attempt.warnings = list(attempt.so_far.warnings)
        try:
            is_outrun = rebuilds_left < _REBUILDS - 1 or attempt.number > 1
            is_asset = attempt.step.kind is TaskKind.ASSET
            found = _asset(attempt, is_outrun) if is_asset else _source(attempt)
            if not (result := parts.ending(found)):
                return None
            if (
                execution.run.options.atomic
                and (result.writes or result.postponed)
                and not result.fails
            ):
                return result
            if result.is_skipped and not result.writes:
                return task_results.defer(result)
            task = task_results.publish(execution, [result])[0]
            attempt.session.pass_on()
            return task
        except PermissionDenied as refusal:
            attempt.refusals.append(refusal)
            raise
        except (CommitConflict, storage.Missing) as error:
            if log.refresh().position == attempt.scope.state.position:
                raise
            if not rebuilds_left:
                raise WorthRetrying(str(error), quotes_data=False) from error
            attempt.log(f"{error} Starting again.")
    raise AssertionError("unreachable")


def _asset(attempt: Attempt, is_outrun: bool) -> TaskResult:
    """Build and check the asset. One that `is_outrun` does not start again for appends."""
    execution, asset = attempt.execution, attempt.execution.assets[attempt.key]
    target, options = (
        Target.of(attempt.scope, asset.name, execution.claim.stage),
        execution.run.options,
    )
    _warn_of_leftovers(attempt, asset)
    making = provenance.of_build(attempt.reader(), asset, attempt.checks, execution.run)
    same = provenance.if_unchanged(target.entry, making, options)
    attempt.build_reason = attempt.so_far.build_reason or provenance.reason(
        target.entry, making, options
    )
    if same and _is_checked_and_described(attempt, same, making):
        return TaskResult(attempt, is_skipped=True)
    most = attempt.scope.settings.query_limits__timeout_seconds
    with attempt.watchdog.limit(asset.timeout and min(asset.timeout, most)):
        if built := execution.unchecked.pop(attempt.step.position, None):
            making = replace(making, build=None)
            for warning in built.warnings:
                attempt.warn(warning)
        elif same:
            built = reuse.described(attempt, asset, target)
        else:
            with attempt.watchdog.limit(most):
                built = reuse.taken(attempt, asset, target, making) or building.stage(
                    attempt, asset, target
                )
        attempt.has_staged_rows = isinstance(built.update, RowsUpdate)
        reader = attempt.reader(is_check=True, own=built.update.version)
        try:
            result = auditing.audit(attempt, reader, built)
        except Unavailable:
            execution.unchecked[attempt.step.position] = replace(
                built, warnings=tuple(attempt.warnings)
            )
            raise
        verdict, cause = _verdict(attempt, result.evaluations)
    materialization = materialization_of(asset)
    made = _provenance(result, reader, built.update, making, isinstance(materialization, KeepsRows))
    precedes = is_outrun and materialization.may_precede_appends()
    own = Write(built.update, verdict, attempt.mark(cause), made, precedes_appends=precedes)
    writes = (own, *_quarantine(attempt, built.quarantine, verdict))
    return replace(result, writes=writes, is_skipped=bool(same))


def _is_checked_and_described(attempt: Attempt, last: Provenance, making: Making) -> bool:
    """Whether a table whose rows stay needs neither its checks nor new descriptions."""
    return bool(
        last.recipe
        and last.recipe.descriptions == making.recipe.descriptions
        and last.checks
        and not auditing.postponed(attempt, attempt.reader())
        and last.checks == provenance.of_checks(attempt.reader(), attempt.checks)
    )


def _provenance(
    result: TaskResult, reader: Reader, update: TableUpdate, making: Making, keeps_rows: bool
) -> Provenance:
    """What the staged table was made from, for later runs to compare."""
    attempt, target, recipe = result.attempt, update.target, making.recipe
    run, asset = attempt.execution.run, attempt.execution.assets[attempt.key]
    appends = isinstance(update, RowsUpdate) and not update.change.replaces_all
    if keeps_rows or (appends and not asset.query):
        recipe = provenance.with_base(recipe, None if target.is_new else target.entry, run.options)
    kept = target.entry.provenance if isinstance(update, DescriptionUpdate) else None
    is_clean = not (result.fails or result.postponed or any(e.error for e in result.evaluations))
    # What an increment warned of stands until a build settles it, so that build is not skipped.
    is_unsettled = attempt.reads_undeclared or (keeps_rows and attempt.warnings)
    return Provenance(
        None if is_unsettled else making.build,
        provenance.of_checks(reader, attempt.checks) if is_clean else None,
        run.repository,
        update.refresh.basis if update.refresh else kept.basis if kept else update.reused_basis,
        refreshed_checks.bases(reader, update, result.evaluations),
        recipe=recipe,
    )


def _warn_of_leftovers(attempt: Attempt, asset: Asset) -> None:
    execution, scope = attempt.execution, attempt.scope
    place = (scope.environment, scope.state, execution.run.repository, execution.assets)
    for table in asset.inputs:
        if leftovers.is_leftover(*place, table):
            attempt.warn(leftovers.message(table))


def _verdict(
    attempt: Attempt, evaluations: Sequence[CheckEvaluation]
) -> tuple[Verdict, str | None]:
    """What becomes of the staged table, and the check that stopped the task, if one did."""
    verdict, cause = verdicts.verdict(evaluations)
    overdue, is_last = attempt.watchdog.reason(), attempt.number >= attempt.step.max_attempts
    if overdue and not (isinstance(overdue, TimedOut) and is_last and cause):
        raise overdue
    # Checks that were cut short are still recorded.
    if overdue or (cause and attempt.execution.run.options.atomic):
        verdict = Verdict.WITHHOLD
    return verdict, cause.check.name if cause else None


def _quarantine(attempt: Attempt, update: TableUpdate | None, verdict: Verdict) -> Iterator[Write]:
    if update and verdict is not Verdict.WITHHOLD:
        yield Write(update, Verdict.PUBLISH, attempt.mark())
    elif update and update.rows_written:  # saved, for `check rows`
        yield Write(update, Verdict.WITHHOLD, attempt.mark())


def _source(attempt: Attempt) -> TaskResult:
    """The checks of a table that this run does not build. Passing lifts the project's own mark."""
    execution, scope = attempt.execution, attempt.scope
    entry, attempt.build_reason = entries.lookup(scope.state, attempt.key), "it is only checked"
    only_checks = execution.run.trigger is Trigger.CHECK
    mark = entry.kept if entry and attempt.key in execution.assets and not only_checks else None
    if entry and mark and not (attempt.checks and _is_own(mark, attempt)):
        raise Conflict(
            f"{entry.state_message(scope.environment)} This version has no check that could lift "
            f"the mark. Rebuild it with `lakana run --select {names.for_shell(entry.name)}"
            f"{scope.environment.flag}`."
        )
    reader = attempt.reader(is_check=True)
    result = auditing.audit(attempt, reader)
    if result.fails or only_checks:
        return result
    if entry and mark:
        staged = TableUpdate(Target.of(scope, entry.name, execution.claim.stage))
        return replace(result, writes=(Write(staged, Verdict.PUBLISH, attempt.mark()),))
    seen = reader.table(attempt.step.asset).pins
    return replace(result, pins={k: p for k, p in seen.items() if k not in execution.assets})


def _is_own(mark: entries.Mark, attempt: Attempt) -> bool:
    return names.key(mark.repository) == names.key(attempt.execution.run.repository)
