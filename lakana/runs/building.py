"""The write of write-audit-publish: from an asset to its table's staged next state."""

from dataclasses import replace

from lakana.attempts import Attempt, Built
from lakana.builders import file as file_assets
from lakana.checks import quarantine
from lakana.engines.plan import Plan
from lakana.errors import Conflict, PermissionDenied
from lakana.history import deployments
from lakana.project.manifest import Asset, Engine, Language, Materialize, OnFailure
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.metadata import RUN_ID
from lakana.write.batch import WriteSpec, stage_rows, stage_view
from lakana.write.updates import Target


def build(attempt: Attempt, asset: Asset, target: Target) -> Built:
    if asset.materialize is Materialize.INCREMENTAL and attempt.scope.rights.policies_on(
        asset.name
    ):
        raise PermissionDenied(
            f"{attempt.scope.caller.name} has a row filter or mask on {asset.name}, and an "
            "increment needs the whole table. Run it as a principal that has none."
        )
    if asset.materialize in (Materialize.VIEW, Materialize.ARTIFACT):
        _require_nothing_lost(attempt, asset, target)
    if asset.language is Language.PYTHON:
        from lakana.builders.python import running as python_assets

        return python_assets.build(attempt, asset, target)
    if asset.query is None:
        return from_rows(attempt, asset, target, _file(attempt, asset))
    if asset.engine is Engine.SPARK and asset.materialize is not Materialize.VIEW:
        from lakana.builders.spark import builder as spark_assets

        return spark_assets.build(attempt, asset, target)
    plan = attempt.counted(attempt.reader().query(asset.query)).plan
    if asset.materialize is Materialize.VIEW:
        return Built(stage_view(attempt.session, target, asset.query, plan, how(attempt, asset)))
    return from_rows(attempt, asset, target, plan)


def from_rows(
    attempt: Attempt, asset: Asset, target: Target, rows: Plan, way: WriteSpec | None = None
) -> Built:
    """Stage the rows as the asset's settings say, less those that it quarantines."""
    way = way or how(attempt, asset)
    checks = [check for check in attempt.checks if check.on_failure is OnFailure.QUARANTINE]
    if not checks:
        return Built(stage_rows(attempt.session, target, rows, way))
    sieve = quarantine.QuarantineFilter(
        attempt, target, checks, is_increment=way.policy is not None
    )
    staged = stage_rows(attempt.session, target, rows, replace(way, sieve=sieve))
    return Built(staged, sieve.quarantined, sieve.sifted)


def how(attempt: Attempt, asset: Asset) -> WriteSpec:
    policy = None
    full_refresh = attempt.execution.run.options.full_refresh
    if asset.materialize is Materialize.INCREMENTAL and not full_refresh:
        absent = Absent.DROP if asset.evolve_schema else Absent.REFUSE
        policy = SchemaChangePolicy(absent, "run with --full-refresh")
    properties = {
        "comment": asset.description,
        "owner": asset.owner,
        "tags": ",".join(asset.tags) or None,
    }
    return WriteSpec(
        policy,
        asset.incremental_key,
        asset.unique_key,
        asset.lookback,
        asset.partition_by,
        asset.columns,
        properties,
    )


def _require_nothing_lost(attempt: Attempt, asset: Asset, target: Target) -> None:
    """A table that changes kind loses its snapshots. Only one build's rows can be made again."""
    snapshot = target.metadata.current
    if snapshot is None or attempt.execution.run.options.full_refresh:
        return
    if RUN_ID not in snapshot.summary or str(snapshot.rows) != snapshot.summary["added-records"]:
        raise Conflict(
            f"{target.name} holds rows from increments or writes by hand, which making it a "
            f"{asset.materialize} would delete for good. To go ahead, run with --full-refresh."
        )


def _file(attempt: Attempt, asset: Asset) -> Plan:
    execution = attempt.execution
    data = deployments.read_file(attempt.scope.environment, execution.manifest, asset.path)
    plan, hints = file_assets.rows(attempt.session, asset.path, data)
    for hint in hints:
        attempt.log(hint)
    return plan
