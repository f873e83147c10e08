"""A rehearsal: an asset's own builder and materialization at work, with files that go nowhere."""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.attempts import Attempt, Built, Execution, Pace
from lakana.engines.duck import Engine
from lakana.engines.watchdog import Watchdog
from lakana.history import deployments
from lakana.history.deployments import Version
from lakana.history.runs import LEASES, Claim, Lease, RunEntry, RunOptions, Step
from lakana.lake.lake import DEFAULT_ENVIRONMENT, Environment, Lake
from lakana.project.manifest import Asset, Check, Manifest
from lakana.records import Record
from lakana.results.runs import TaskKind
from lakana.results.tables import Column, TableKind
from lakana.runs import building
from lakana.sql.query import Query
from lakana.tables import entries, staging
from lakana.tables.entries import TableEntry, TableVersion
from lakana.write.updates import Target


class Rehearsal(Record, frozen=True):
    """Its scope says what can be read. All that is written lies in its engine's scratch folder."""

    scope: Scope
    engine: Engine
    manifest: Manifest
    claim: Claim

    @contextmanager
    def attempt(
        self,
        asset: Asset,
        checks: Sequence[Check],
        versions: dict[str, TableVersion],
        options: RunOptions,
        watchdog: Watchdog,
    ) -> Iterator[Attempt]:
        """`versions` are read in place of the tables that have their keys."""
        key, run = names.key(asset.name), replace(self.claim.run, options=options)
        claim, step = replace(self.claim, run=run), Step(0, asset.name, TaskKind.ASSET, 1)
        execution = Execution(
            self.scope,
            claim,
            self.manifest,
            self.engine,
            {key: asset},
            {key: list(checks)},
            versions,
        )
        with self.engine.session(watchdog) as session:
            yield Attempt(execution, step, 1, watchdog, session, self.scope, pace=Pace(math.inf))
            session.pass_on()


def rehearsal(
    scope: Scope, engine: Engine, manifest: Manifest, files: Mapping[str, bytes], *, reads: bool
) -> Rehearsal:
    """With `reads` it sees the caller's tables as the caller does, and without it none at all."""
    lake = Lake(str(engine.scratch / "lake"))
    lake.create()
    scratch, actor, now = lake.environment(DEFAULT_ENVIRONMENT), scope.caller.actor, clock.now()
    run = RunEntry(clock.new_id(), manifest.repository, None, actor, actor.name, now, ())
    if manifest.files:  # a Python asset's process gets these, and its log needs a lease
        deployed = {path: files[path] for path in manifest.files}
        deployments.save_version(scratch, Version(run.id, manifest, actor.name, now), deployed)
        scratch.log.commit(lambda transaction: transaction.put(LEASES, run.id, Lease(1, now)))
    if reads:
        real = scope.environment
        scope = replace(
            scope, environment=_Aside(real.lake, real.entry, scratch.log, scratch.folder)
        )
    else:
        scope = replace(scope.with_every_right(), environment=scratch, state=scratch.log.state)
        manifest = replace(manifest, sources=(), catalogs={})
    return Rehearsal(scope, engine, manifest, Claim(run, 1, staging.new_stage(scope.state)))


class _Aside(Environment, frozen=True):
    """An environment whose log and new files are elsewhere."""

    elsewhere: str

    @property
    def folder(self) -> str:
        return self.elsewhere


def blank(attempt: Attempt) -> Target:
    """The attempt's table, as if it had never been built."""
    entry = TableEntry(attempt.step.asset, str(uuid.uuid4()))
    return Target(attempt.scope.environment, attempt.execution.claim.stage, entry, True)


def build(attempt: Attempt, target: Target) -> Built:
    built = building.stage(attempt, attempt.execution.assets[attempt.key], target)
    if built.update.part and built.update.part.failure:
        raise built.update.part.failure[1]
    return built


def as_view(name: str, query: Query, columns: tuple[Column, ...] = ()) -> TableVersion:
    """A table that is the query's rows, and costs nothing until it is read."""
    view = entries.View(query, columns)
    return TableVersion(TableEntry(name, str(uuid.uuid4()), TableKind.VIEW, view=view))
