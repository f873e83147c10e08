"""The write of write-audit-publish: an asset's builder and materialization, put together."""

from lakana.attempts import Attempt, Built
from lakana.builders.builder import NoNewRows
from lakana.builders.registry import builder_of
from lakana.checks.quarantine import QuarantineFilter
from lakana.materializations import contracts, keeping
from lakana.materializations.materialization import Build
from lakana.materializations.registry import materialization_of
from lakana.project import versions
from lakana.project.manifest import Asset, Manifest, OnFailure
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.write.batch import WriteSpec, conform
from lakana.write.updates import OnConflict, TableUpdate, Target


def require_known(manifest: Manifest) -> None:
    """Raise if any asset needs a later release, before anything of the run is built."""
    for asset in manifest.assets:
        known = {*builder_of(asset).keys, *materialization_of(asset).keys}
        if unknown := sorted(asset.settings.keys() - known):
            raise versions.too_new(f"{asset.name} has the key {unknown[0]}")


def stage(attempt: Attempt, asset: Asset, target: Target) -> Built:
    checks = [check for check in attempt.checks if check.on_failure is OnFailure.QUARANTINE]
    quarantine = QuarantineFilter(
        attempt.reader(is_check=True), attempt.session, checks, attempt.log
    )
    materialization, is_full = materialization_of(asset), attempt.execution.run.options.full_refresh
    build = Build(
        attempt, asset, target, builder_of(asset), quarantine if checks else None, is_full
    )
    build = keeping.reviewed(build, materialization)
    try:
        update = materialization.stage(build, materialization.plan(build))
    except NoNewRows as idle:
        update = idle.update
    if asset.column_types:
        columns = contracts.columns_of(update.version)
        contracts.require(attempt.session, asset.name, asset.column_types, columns)
    return Built(update, _set_aside(build, quarantine), quarantine.sifted)


def _set_aside(build: Build, quarantine: QuarantineFilter) -> TableUpdate | None:
    if not (rows := quarantine.bad_rows(build.attempt.execution.run.id)):
        return None
    target = build.quarantine_table()
    spec = WriteSpec(
        SchemaChangePolicy(
            Absent.FILL, f"delete {target.name}, which has the old type", may_rewrite=True
        ),
        OnConflict.APPEND,
        properties={"comment": f"The rows that the checks of {build.target.name} set aside."},
    )
    return conform(build.attempt.session, target, rows, spec).write()
