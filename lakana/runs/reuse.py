"""A table's next state with no build: its own rows described anew, or another environment's."""

from msgspec.structs import replace

from lakana import names
from lakana.attempts import Attempt, Built
from lakana.builders.registry import builder_of
from lakana.errors import NotFound
from lakana.lake.lake import ENVIRONMENTS, Environment
from lakana.lake.state import Transaction
from lakana.materializations import contracts, keeping
from lakana.materializations.materialization import Build
from lakana.materializations.registry import materialization_of
from lakana.project.manifest import Asset, OnFailure
from lakana.runs import building, provenance
from lakana.runs.provenance import Making
from lakana.tables import entries, metadata, scan
from lakana.tables.change import Change
from lakana.tables.entries import TableEntry
from lakana.tables.extra_files import CHANGED_ROWS
from lakana.tables.metadata import Metadata
from lakana.tables.staging import HOLDS, Pin
from lakana.write.updates import DescriptionUpdate, OnConflict, RowsUpdate, Target


def described(attempt: Attempt, asset: Asset, target: Target) -> Built:
    """The table's rows as they are, with the asset's present descriptions."""
    spec = Build(attempt, asset, target, builder_of(asset)).spec
    update = DescriptionUpdate(target, asset.docs, properties=spec.properties)
    contracts.require(attempt.session, asset.name, asset.column_types, target.entry.columns())
    return Built(update)


def taken(attempt: Attempt, asset: Asset, target: Target, making: Making) -> Built | None:
    """The table as the environment of `--reuse` has it, if a build would give just that."""
    attempt.reused_from = None
    if not (name := attempt.execution.run.options.reuse) or attempt.so_far.build_reason:
        return None
    found = _theirs(attempt, asset, target, making)
    if isinstance(found, str):
        attempt.build_reason = f"it cannot be reused from {name}: {found}"
        return None
    attempt.build_reason, attempt.reused_from = f"it is reused from {name}", name
    return found


def _theirs(attempt: Attempt, asset: Asset, target: Target, making: Making) -> Built | str:
    """The staged table, or why it must be built."""
    options, lake = attempt.execution.run.options, attempt.scope.environment.lake
    try:
        other = lake.environment(options.reuse or "")
    except NotFound:
        return "that environment is gone"
    theirs = entries.lookup(other.log.refresh(), asset.name)
    if not theirs or not theirs.provenance:
        return "no run there made its rows"
    if cause := provenance.difference(theirs, making, by_anyone=True):
        return cause
    if not target.is_new and theirs.id != target.entry.id:
        return "it is another table there, and no clone of this one"
    if theirs.rows_version == target.entry.rows_version and not options.full_refresh:
        return described(attempt, asset, target)
    before, recipe = None if target.is_new else target.entry, theirs.provenance.recipe
    if not recipe or recipe.base not in (None, provenance.with_base(recipe, before, options).base):
        return "it was built there on other rows of its own, or with other flags"
    if theirs.artifact or any(c.on_failure is OnFailure.QUARANTINE for c in attempt.checks):
        return "artifacts and tables with a quarantine are never reused"
    if target.is_new:  # maintenance finds who needs a file by its table's id
        target = replace(target, entry=TableEntry(target.name, theirs.id))
    if theirs.view:
        return building.stage(attempt, asset, target)
    if not _held(attempt, other, theirs):
        return "it changed there meanwhile"
    return _with_their_files(attempt, asset, target, theirs)


def _held(attempt: Attempt, other: Environment, theirs: TableEntry) -> bool:
    """Pin their files for this run, and then see that maintenance cannot have taken them yet."""
    claim, pin = attempt.execution.claim, Pin(theirs.id, theirs.snapshot_id)

    def decide(transaction: Transaction) -> None:
        claim.require(transaction.state)
        if hold := transaction.state.get(HOLDS, claim.run.id):
            transaction.put(HOLDS, claim.run.id, replace(hold, pins=(*hold.pins, pin)))

    attempt.scope.environment.log.commit(decide)
    is_there = other.entry.id in (each.id for each in other.lake.refresh().all(ENVIRONMENTS))
    return is_there and entries.lookup(other.log.refresh(), names.key(theirs.name)) == theirs


def _with_their_files(
    attempt: Attempt, asset: Asset, target: Target, theirs: TableEntry
) -> Built | str:
    table = metadata.read(theirs.metadata_location or "")
    rows, snapshot = scan.scan_of(theirs.name, table), table.current
    files = tuple(rows.files)
    if (
        not snapshot
        or rows.deletes
        or any(file.spec_id != table.default_spec_id for file in files)
        or not _descends(table, target.metadata)
    ):
        return "its columns or files there do not follow from those here"
    is_full = attempt.execution.run.options.full_refresh
    build = Build(attempt, asset, target, builder_of(asset), is_full_refresh=is_full)
    build = keeping.reviewed(build, materialization_of(asset))
    contracts.require(attempt.session, asset.name, asset.column_types, theirs.columns())
    change = Change(
        rows.schema.with_docs(asset.docs),
        table.spec(table.default_spec_id),
        files,
        replaces_all=True,
        is_exact=rows.is_uniform,
        # Its changed rows are those since its parent there, and here it may have another.
        state={**snapshot.state, CHANGED_ROWS: None},
        # By the same id, the tables that were built from it there can be reused too.
        snapshot_id=snapshot.snapshot_id,
        order=table.order,
    )
    return Built(
        RowsUpdate(
            target,
            change,
            OnConflict.REBUILD,
            properties=build.spec.properties,
            rows_written=0,
            reused_basis=theirs.provenance.basis if theirs.provenance else None,
        )
    )


def _descends(theirs: Metadata, ours: Metadata) -> bool:
    """Whether each id of a column, a partition spec or a sort order means the same in both."""
    shapes = [schema.with_docs({}).fields for schema in theirs.schemas]
    return (
        not ours.snapshot(theirs.current_snapshot_id)
        and all(schema.with_docs({}).fields in shapes for schema in ours.schemas)
        and theirs.last_column_id == max(ours.last_column_id, theirs.schema().highest_id())
        and (not ours.schemas or all(s in theirs.partition_specs for s in ours.partition_specs))
        and all(order in theirs.sort_orders for order in ours.sort_orders)
    )
