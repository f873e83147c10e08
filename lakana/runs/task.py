"""One attempt at a task: write, audit, and then the commit that publishes or withholds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lakana import names, storage
from lakana.attempts import Attempt, Built, WorthRetrying
from lakana.builders.registry import builder_of
from lakana.checks import verdicts
from lakana.checks.evaluation import Evaluator
from lakana.checks.verdicts import CheckEvaluation, Sifted, Verdict
from lakana.engines.watchdog import TimedOut
from lakana.errors import Conflict, PermissionDenied, Unavailable
from lakana.history import leftovers, runs
from lakana.history.runs import TaskEntry
from lakana.materializations.keeping import KeepsRows
from lakana.materializations.registry import materialization_of
from lakana.project.manifest import Asset, Check, OnFailure
from lakana.query.reader import Reader, reached
from lakana.results.runs import TaskKind, Trigger
from lakana.runs import building, messages, provenance, refreshed_checks, reuse, task_results
from lakana.runs.parts import Parts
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
    """An increment that others keep outrunning no longer starts again for their appends."""
    execution, asset = attempt.execution, attempt.execution.assets[attempt.key]
    target = Target.of(attempt.scope, asset.name, execution.claim.stage)
    keeps_rows = isinstance(materialization_of(asset), KeepsRows)
    _warn_of_leftovers(attempt, asset)
    options = execution.run.options
    making = provenance.of_build(attempt.reader(), asset, attempt.checks, execution.run)
    made_from, same = making.build, provenance.if_unchanged(target.entry, making, options)
    attempt.build_reason = attempt.so_far.build_reason or provenance.reason(
        target.entry, making, options
    )
    if (
        same
        and same.recipe
        and same.recipe.descriptions == making.recipe.descriptions
        and same.checks
        and not _postponed(attempt, attempt.reader())
        and same.checks == provenance.of_checks(attempt.reader(), attempt.checks)
    ):
        return TaskResult(attempt, is_skipped=True)
    most = attempt.scope.settings.query_limits__timeout_seconds
    with attempt.watchdog.limit(asset.timeout and min(asset.timeout, most)):
        if built := execution.unchecked.pop(attempt.step.position, None):
            made_from = None
            for warning in built.warnings:
                attempt.warn(warning)
        elif same:
            built = reuse.described(attempt, asset, target)
        else:
            with attempt.watchdog.limit(most):
                built = reuse.taken(attempt, asset, target, making) or building.stage(
                    attempt, asset, target
                )
        reader = attempt.reader(is_check=True, own=built.update.version)
        sifted = _with_earlier_parts(attempt, built.sifted)
        postponed = _postponed(attempt, reader)
        try:
            checks = _without(attempt.checks, postponed)
            evaluations = _audit(attempt, reader, replace(built, sifted=sifted), checks)
        except Unavailable:
            execution.unchecked[attempt.step.position] = replace(
                built, warnings=tuple(attempt.warnings)
            )
            raise
        verdict, cause = _verdict(attempt, evaluations)
    is_clean = not (cause or postponed) and not any(evaluation.error for evaluation in evaluations)
    recipe = making.recipe
    appends = isinstance(built.update, RowsUpdate) and not built.update.change.replaces_all
    if keeps_rows or (appends and not asset.query):
        recipe = provenance.with_base(recipe, None if target.is_new else target.entry, options)
    kept = target.entry.provenance if isinstance(built.update, DescriptionUpdate) else None
    # What an increment warned of stands until a build settles it, so that build is not skipped.
    made = Provenance(
        None if attempt.reads_undeclared or (keeps_rows and attempt.warnings) else made_from,
        provenance.of_checks(reader, attempt.checks) if is_clean else None,
        execution.run.repository,
        built.update.refresh.basis if built.update.refresh else kept.basis if kept else None,
        refreshed_checks.bases(reader, built.update, evaluations),
        recipe=recipe,
    )
    own = Write(
        built.update, verdict, attempt.mark(cause), made, precedes_appends=keeps_rows and is_outrun
    )
    writes = (own, *_quarantine(attempt, built.quarantine, verdict))
    return TaskResult(
        attempt, evaluations, writes, is_skipped=bool(same), sifted=sifted, postponed=postponed
    )


def _warn_of_leftovers(attempt: Attempt, asset: Asset) -> None:
    execution, scope = attempt.execution, attempt.scope
    place = (scope.environment, scope.state, execution.run.repository, execution.assets)
    for table in asset.inputs:
        if leftovers.is_leftover(*place, table):
            attempt.warn(leftovers.message(table))


def _with_earlier_parts(attempt: Attempt, sifted: dict[str, Sifted]) -> dict[str, Sifted]:
    """So that the task's results count all the rows that it set aside."""
    return {
        name: replace(own, failing=own.failing + before.failing, total=own.total + before.total)
        if (before := attempt.sifted.get(name)) and own.set_aside
        else own
        for name, own in sifted.items()
    }


def _postponed(attempt: Attempt, reader: Reader) -> tuple[Check, ...]:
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


def _without(checks: Sequence[Check], others: Sequence[Check]) -> list[Check]:
    left_out = {check.name for check in others}
    return [check for check in checks if check.name not in left_out]


def with_postponed_checks(result: TaskResult) -> TaskResult:
    """The result of a task of an atomic run, once all the run's tables are staged."""
    if not result.postponed:
        return result
    attempt = result.attempt
    attempt.scope = attempt.execution.current_scope()
    with attempt.session:
        found = _audit(attempt, attempt.reader(is_check=True), None, result.postponed)
    _, cause = verdicts.verdict(found)
    mark = attempt.mark(cause.check.name if cause else None)
    writes = tuple(replace(write, mark=mark) for write in result.writes)
    return replace(result, evaluations=(*result.evaluations, *found), writes=writes, postponed=())


def _audit(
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
    postponed = _postponed(attempt, reader)
    evaluations = _audit(attempt, reader, None, _without(attempt.checks, postponed))
    result = TaskResult(attempt, evaluations, postponed=postponed)
    if result.fails or only_checks:
        return result
    if entry and mark:
        staged = TableUpdate(Target.of(scope, entry.name, execution.claim.stage))
        return replace(result, writes=(Write(staged, Verdict.PUBLISH, attempt.mark()),))
    seen = reader.table(attempt.step.asset).pins
    return replace(result, pins={k: p for k, p in seen.items() if k not in execution.assets})


def _is_own(mark: entries.Mark, attempt: Attempt) -> bool:
    return names.key(mark.repository) == names.key(attempt.execution.run.repository)
