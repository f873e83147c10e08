"""What someone asks to have run, as a run that is ready to be queued."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.callers import Actor
from lakana.access.scope import Scope
from lakana.errors import Conflict, ValidationError
from lakana.history import deployments
from lakana.history.deployments import Deployment
from lakana.history.runs import RunEntry, RunOptions, Step
from lakana.inspect import runs
from lakana.materializations.registry import materialization_of
from lakana.project import graph
from lakana.project.manifest import Asset, Job
from lakana.query import history
from lakana.results.access import Action
from lakana.results.runs import RunStatus, TaskKind, Trigger
from lakana.runs import planning
from lakana.sql import quoting
from lakana.tables import grid


def building(
    scope: Scope,
    deployment: Deployment,
    select: Sequence[str],
    options: RunOptions,
    *,
    upstream: bool = False,
    downstream: bool = False,
    exclude: Sequence[str] = (),
) -> RunEntry:
    scope.rights.require(Action.RUN)
    manifest = deployments.load_version(scope.environment, deployment.version_id).manifest
    selected = graph.select(manifest, select, exclude, upstream=upstream, downstream=downstream)
    run, chosen = of_assets(scope, deployment, selected, options), set(selected)
    windowed = (asset.name for asset in manifest.assets if "window" in asset.settings)
    if options.is_backfill and chosen.isdisjoint(windowed):
        raise ValidationError(
            "--start and --end choose windows, and no selected asset has any. Leave them out."
        )
    return run


def of_assets(
    scope: Scope, deployment: Deployment, selected: Sequence[str], options: RunOptions
) -> RunEntry:
    """`selected` are assets' names, each after those that it reads."""
    manifest = deployments.load_version(scope.environment, deployment.version_id).manifest
    steps = planning.for_building(manifest, scope.state, scope.settings, selected)
    run, chosen = replace(_new(scope, deployment, steps), options=options), set(selected)
    _require_fit(run, [asset for asset in manifest.assets if asset.name in chosen])
    return run


def _require_fit(run: RunEntry, assets: Sequence[Asset]) -> None:
    for asset in assets if run.options.is_backfill or run.options.as_of else ():
        try:
            materialization_of(asset).occasion(run)
        except ValidationError as error:
            raise ValidationError(f"{asset.path}: {error}") from None


def timed(options: RunOptions, start: str | None, end: str | None, as_of: str | None) -> RunOptions:
    """The options with `--start`, `--end` and `--as-of`, which is UTC unless it has an offset."""
    first, last, now = _time("start", start), _time("end", end), _time("as-of", as_of)
    if options.full_refresh and (first or last):
        raise ValidationError(
            "--full-refresh builds every window, and --start and --end only some. Leave one out."
        )
    return replace(
        options,
        window_start=first and first.isoformat(),
        window_end=last and last.isoformat(),
        as_of=now and now.replace(tzinfo=now.tzinfo or UTC).astimezone(UTC),
    )


def _time(flag: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        return grid.parse_time(text)
    except ValueError as error:
        raise ValidationError(f"--{flag} is {text[:80]!r}. {error}") from None


def of_job(scope: Scope, deployment: Deployment, job: Job) -> RunEntry:
    """It acts as the project's run principal if there is one, and else as the caller."""
    starter = scope.caller.name
    if deployment.run_as:
        scope = as_principal(scope, deployment.run_as)
    options = RunOptions(atomic=job.atomic, skip_unchanged=job.skip_unchanged)
    run = building(
        scope,
        deployment,
        job.select,
        options,
        upstream=job.upstream,
        downstream=job.downstream,
        exclude=job.exclude,
    )
    return replace(run, job=job.name, triggered_by=starter)


def as_principal(scope: Scope, name: str) -> Scope:
    """Raises unless that principal can start runs here."""
    acting = scope.acting_as(Actor(name), scope.environment.lake.log.state)
    if not acting.rights.allows(Action.RUN):
        raise Conflict(
            f"The run principal {name} lacks RUN. To grant what it needs: `lakana deployments "
            f"set-run-as --principal {names.for_shell(name)} --create{scope.environment.flag}`"
        )
    return acting


def checking(scope: Scope, deployment: Deployment, select: Sequence[str]) -> RunEntry:
    scope.rights.require(Action.RUN)
    manifest = deployments.load_version(scope.environment, deployment.version_id).manifest
    steps = planning.for_checking(manifest, select)
    return replace(_new(scope, deployment, steps), trigger=Trigger.CHECK)


def resuming(scope: Scope, given: str) -> RunEntry:
    """A new run of the tasks of that one which did not succeed.

    It has the caller's rights, whomever that one acted as.
    """
    scope.rights.require(Action.RUN)
    with history.opened(scope) as past:
        old = runs.run(past, past.run_id(given, has_tasks=True))
        (options,) = past.ask(f"FROM system.runs WHERE run_id = {quoting.text(old.id)}", RunOptions)
        later = runs.summaries(past, 1, resumed_from_run_id=old.id)
    flag = scope.environment.flag
    if old.status not in (RunStatus.FAILED, RunStatus.CANCELLED):
        stands = f"has {old.status}" if old.status.is_final else f"is {old.status}"
        raise Conflict(f"The run {old.id} {stands}. Only a failed or cancelled one resumes.")
    deployment = deployments.current(scope.environment, scope.state, old.repository)
    if deployment.version_id != old.project_version_id:
        raise Conflict(
            f"Another version of {old.repository} has been deployed since the run {old.id}. "
            f"Start afresh with `lakana run{flag}`."
        )
    if later:
        raise Conflict(
            f"The run {old.id} was resumed as {later[0].id}, which is {later[0].status}. "
            f"See `lakana runs show {later[0].id}{flag}`."
        )
    left = [task for task in old.tasks if not task.status.is_success]
    assets = [task.asset for task in left if task.kind is TaskKind.ASSET]
    if old.trigger is Trigger.CHECK and left:
        run = checking(scope, deployment, [task.asset for task in left])
    elif assets:
        run = of_assets(scope, deployment, assets, options)
    else:
        raise Conflict(f"The run {old.id} has no task left that {scope.caller.name} can see.")
    return replace(run, resumed_from_run_id=old.id, job=old.job)


def _new(scope: Scope, deployment: Deployment, steps: tuple[Step, ...]) -> RunEntry:
    return RunEntry(
        clock.new_id(),
        deployment.repository,
        deployment.version_id,
        scope.caller.actor,
        scope.caller.name,
        clock.now(),
        steps,
        commit_sha=deployment.commit_sha,
    )
