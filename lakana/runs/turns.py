"""A worker's turn at a run: taking it, executing it with its own rights, and folding after."""

import logging
import os
from contextlib import suppress

from msgspec.structs import replace

from lakana import maintenance, names, storage
from lakana.access.scope import Scope
from lakana.attempts import Execution
from lakana.engines.duck import Engine
from lakana.errors import LakanaError, Unavailable
from lakana.external import catalog_tables, mirroring, sources
from lakana.history import deployments, fold, jobs, runs
from lakana.history.runs import Claim, LeaseLost, RunEntry
from lakana.lake.state import Transaction
from lakana.maintenance import logs
from lakana.results.runs import RunStatus, TaskKind
from lakana.runs import building, lifecycle, planning
from lakana.runs.executor import Control, Executor
from lakana.tables.entries import TABLES
from lakana.tables.staging import Pin

_TASKS_ON_S3 = 16
_MOST_TAKEOVERS = 25


def take(scope: Scope, run: RunEntry, own: Claim | None = None) -> Claim | None:
    def decide(transaction: Transaction) -> Claim | None:
        # All tables, since views and Python code read more than a manifest shows.
        pins = [Pin(entry.id, entry.snapshot_id) for entry in transaction.state.all(TABLES)]
        return lifecycle.take(transaction, run.id, scope.settings.run__lease_seconds, pins, own)

    return scope.environment.log.commit(decide)


def execute(scope: Scope, claim: Claim, control: Control) -> RunStatus | None:
    """How the run ended. None if it was handed back, cancelled or taken over."""
    environment, run = scope.environment, claim.run
    if scope.checkout and names.key(scope.checkout.repository) != names.key(run.repository):
        scope = replace(scope, checkout=None)
    with suppress(LeaseLost):
        try:
            execution = _prepare(scope, claim)
        except Unavailable:
            raise
        except LakanaError as error:
            return _fail(scope, claim, str(error))
        with execution.engine as engine:
            status = Executor(execution, _parallelism(scope), control).execute()
            if status and control.ended:
                control.ended(environment.log.state)
            if status:
                fold.try_fold(environment.lake, environment.log, scope.settings, engine)
        if status and not control.hand_back.is_set():
            _maintain(execution)
            if any(asset.retention for asset in execution.manifest.assets):
                _apply_retention(scope)
            logs.trim_if_long(scope, whole=False)
            mirroring.catch_up(scope)
        return status
    return None


def _prepare(scope: Scope, claim: Claim) -> Execution:
    environment, run = scope.environment, claim.run
    if claim.require(environment.log.state).takeovers > _MOST_TAKEOVERS:
        raise LakanaError(f"{_MOST_TAKEOVERS} workers were lost on this run. See their output.")
    manifest = deployments.load_version(environment, run.project_version_id or "").manifest
    scope = scope.acting_as(run.actor, environment.lake.refresh())
    building.require_known(manifest)
    folders = []
    if scope.rights.sees_everything:
        folders += [f"{environment.folder}/tables", *sources.folders(scope, manifest.sources)]
    if run.actor.holds_storage:  # a clone's older files lie in another environment
        folders.append(environment.lake.folder_of(""))
    execution = Execution(
        scope,
        claim,
        manifest,
        Engine(scope.settings, folders, shares=min(_parallelism(scope), 4)),
        {names.key(asset.name): asset for asset in manifest.assets},
        planning.checks_by_table(manifest),
    )
    for step in run.steps:
        execution.pins.update(runs.task_of(environment.log.state, run, step).pins)
    seen = {pin.table_id: pin.snapshot_id for pin in execution.pins.values()}
    execution.versions.update(catalog_tables.versions(scope, manifest, seen))
    return execution


def _maintain(execution: Execution) -> None:
    """Only once the run has ended, since until then it holds every snapshot."""
    run = execution.run
    job = jobs.named(execution.manifest.jobs, run.job or "")
    if not job or not job.maintain:
        return
    tables = [step.asset for step in run.steps if step.kind is TaskKind.ASSET]
    try:
        maintenance.after_job(execution.current_scope(), tables)
    except LakanaError as error:
        logging.getLogger("lakana").warning(
            "The tables of the job %s were not maintained. %s", job.name, error
        )


def _apply_retention(scope: Scope) -> None:
    from lakana.maintenance import retention

    try:
        retention.after_run(scope)
    except LakanaError as error:
        logging.getLogger("lakana").warning("The retention was not applied. %s", error)


def _fail(scope: Scope, claim: Claim, message: str) -> RunStatus:
    def decide(transaction: Transaction) -> RunStatus:
        claim.require(transaction.state)
        return lifecycle.end(transaction, claim.run.id, RunStatus.FAILED, message)

    return scope.environment.log.commit(decide)


def _parallelism(scope: Scope) -> int:
    on_s3 = storage.is_remote(scope.environment.folder)
    return scope.settings.run__parallelism or (_TASKS_ON_S3 if on_s3 else (os.cpu_count() or 1) + 2)
