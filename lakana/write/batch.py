"""Staging a query's rows: in place of a table's, after them, or merged into them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lakana.engines import writing
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.materializations import merge as increments
from lakana.project.manifest import Lookback
from lakana.results.tables import Column
from lakana.sql import quoting
from lakana.sql.query import Query
from lakana.tables import evolution, partitioning, schema, types
from lakana.tables.change import Change
from lakana.tables.entries import View
from lakana.tables.evolution import SchemaChangePolicy
from lakana.tables.partitioning import PartitionBy
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, Schema
from lakana.write.updates import TableUpdate, Target


@dataclass(frozen=True)
class WriteSpec:
    policy: SchemaChangePolicy | None = None
    """None replaces the table's rows."""
    incremental_key: str | None = None
    unique_key: tuple[str, ...] = ()
    lookback: Lookback = Lookback()  # noqa: RUF009 (it is frozen)
    partition_by: PartitionBy | None = None
    docs: Mapping[str, str] | None = None
    properties: Mapping[str, str | None] | None = None
    sieve: Callable[[Plan, Scan], Plan] | None = None
    """From the new rows and the standing ones, to the new rows that may be written."""


def stage_rows(session: Session, target: Target, plan: Plan, how: WriteSpec) -> TableUpdate:
    table, existing = target.metadata, target.existing if how.policy else None
    incoming = session.columns(session.use(plan))
    old = table.schema() if table.schemas else None
    columns = evolution.evolve(
        old, table.last_column_id, incoming, how.policy if existing else None, how.docs
    )
    spec = partitioning.spec_for(table, columns, how.partition_by)
    given = {column.name.lower(): column for column in incoming}
    selected = ", ".join(_value(field, given.get(field.name.lower())) for field in columns.fields)
    batch = plan.selecting(f"SELECT {selected} FROM {quoting.subquery(plan.sql)}")
    # The standing rows under the new schema: by field id, so that a dropped column stays dropped.
    before = existing
    if existing and existing.schema.fields != columns.fields:
        before = Scan(columns, existing.files, existing.deletes)
    if how.incremental_key:
        lookback = how.lookback if how.unique_key else None
        batch = increments.newer(session, batch, columns, before, how.incremental_key, lookback)
    if how.sieve:
        batch = how.sieve(batch, before or Scan(columns))
    removed: frozenset[str] = frozenset()
    carried = 0
    if how.unique_key:
        batch, removed, carried = increments.merged(session, batch, columns, before, how.unique_key)
    rewritten = bool(
        existing and any(_retyped(f, existing.schema.find(f.name)) for f in columns.fields)
    )
    if existing and rewritten:
        batch, carried = _after_the_standing_rows(session, batch, existing, columns)
    sql = session.use(writing.writing_to(batch, target.location))
    added = writing.write_files(session, sql, columns, spec, target.location, target.stage)
    change = Change(columns, spec, added, removed, not existing or rewritten, is_exact=True)
    return TableUpdate(
        target,
        None if existing and adds_nothing(target, change) else change,
        properties=how.properties,
        rows_written=sum(file.rows for file in added) - carried,
        is_increment=how.policy is not None,
    )


def adds_nothing(target: Target, change: Change) -> bool:
    table = target.metadata
    return bool(
        table.current
        and target.existing
        and not (change.added or change.removed)
        and change.schema.fields == target.existing.schema.fields
        and change.spec.spec_id == table.default_spec_id
    )


def stage_view(
    session: Session, target: Target, query: Query, plan: Plan, how: WriteSpec
) -> TableUpdate:
    docs = {name.lower(): doc for name, doc in (how.docs or {}).items()}
    # Made a view here as it will be for its readers, since some queries cannot be one.
    as_view = Plan('FROM "lakana.".view', {**plan.relations, ("lakana.", "view"): plan.sql})
    session.use(as_view.reaching(plan.files, *plan.folders))
    columns = tuple(
        Column(column.name, schema.describe(column.type), True, docs.get(column.name.lower()))
        for column in types.incoming(*session.describe(plan.sql), stored=False)
    )
    return TableUpdate(target, view=View(query, columns), properties=how.properties)


def _value(field: Field, given: types.Incoming | None) -> str:
    name = quoting.identifier(field.name)
    value = f"CAST(NULL AS {schema.to_duckdb(field.type)})"
    if given:
        value = types.conversion(given, field.type)
    if field.required:
        message = f"The column {field.name!r} is required, and a row has NULL. Fill it in."
        value = f"coalesce({value}, error({quoting.text(message)}))"
    return f"{value} AS {name}"


def _retyped(new: Field, old: Field | None) -> bool:
    if old is None:
        return False
    parts = schema.children(old.type)
    return new.id != old.id or any(
        _retyped(part, schema.find(parts, part.name)) for part in schema.children(new.type)
    )


def _after_the_standing_rows(
    session: Session, batch: Plan, existing: Scan, columns: Schema
) -> tuple[Plan, int]:
    old = session.engine.scanning(existing)
    selected = ", ".join(
        f"CAST({quoting.identifier(f.name) if existing.schema.find(f.name) else 'NULL'} "
        f"AS {schema.to_duckdb(f.type)}) AS {quoting.identifier(f.name)}"
        for f in columns.fields
    )
    count = session.value(f"SELECT count(*) FROM ({session.use(old)})")
    sql = f"SELECT {selected} FROM ({old.sql}) UNION ALL {batch.sql}"
    return batch.selecting(sql).reaching(old.files), count
