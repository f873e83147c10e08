"""A batch: new rows in a table's next schema, and writing them as its staged update."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from lakana.engines import writing
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.records import Record
from lakana.results.tables import Column
from lakana.sql import quoting
from lakana.sql.query import Comparison, Query
from lakana.tables import evolution, partitioning, schema, sorting, types
from lakana.tables.change import Change
from lakana.tables.changelog import FileChanges
from lakana.tables.entries import View
from lakana.tables.evolution import SchemaChangePolicy
from lakana.tables.metadata import PartitionSpec, SortOrder
from lakana.tables.partitioning import PartitionBy
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, Schema, Type
from lakana.tables.sorting import SortBy
from lakana.write import changed_rows, merging, renaming
from lakana.write.merging import MergeRules, Rewrite
from lakana.write.updates import DefinitionUpdate, OnConflict, RowsUpdate, TableUpdate, Target


class WriteSpec(Record, frozen=True):
    """How rows are written to a table."""

    policy: SchemaChangePolicy | None = None
    """The rules for joining the table's rows. With None, they are replaced."""
    on_conflict: OnConflict = OnConflict.OVERWRITE
    partition_by: PartitionBy | None = None
    docs: Mapping[str, str] | None = None
    properties: Mapping[str, str | None] = {}
    sort_by: SortBy | None = None
    renamed: Mapping[str, str] = {}
    """From the key of a stored column's name to its later name."""
    state: Mapping[str, str | None] = {}
    """What to record with any rows that it changes. Unlike a batch's, it makes no snapshot."""
    added: Mapping[str, Callable[[Schema], Type]] = {}
    """Columns that come as NULL, for the materialization to fill. Each type is from the others."""

    def stored(self, target: Target, given: Iterable[str]) -> Scan | None:
        """The rows that new ones with these columns join, under the names that they will have."""
        rows = target.existing if self.policy else None
        if not rows or not self.renamed:
            return rows
        return Scan(renaming.renamed(rows.schema, self.renamed, given), rows.files, rows.deletes)

    def columns(self, target: Target, incoming: Sequence[types.Incoming]) -> Schema:
        """The table's schema once rows with these columns are written."""
        if self.added:
            given = Schema(tuple(Field(0, each.name, False, each.type) for each in incoming))
            more = (types.Incoming(name, kind(given), "") for name, kind in self.added.items())
            incoming = [*incoming, *more]
        table, stored = target.metadata, self.stored(target, (c.name for c in incoming))
        old = stored.schema if stored else table.schema() if table.schemas else None
        policy = self.policy if stored else None
        return evolution.evolve(old, table.last_column_id, incoming, policy, self.docs)


class Since(Record, frozen=True):
    """Where an increment begins: the rows whose `column` is `operator` to `value`."""

    column: str
    operator: str = ">"
    value: str | None = None
    """As text. With None, every row is new."""
    type: Type = "string"

    @property
    def comparison(self) -> Comparison | None:
        """What a row must meet to be new, or to fail the task."""
        if self.value is None:
            return None
        start = merging.constant(self.type, self.value)
        return Comparison(self.column, self.operator, (start,), or_unordered=True)

    def refusal(self, what: str) -> str:
        return merging.unordered_message(self.column, "incremental_key", what)


class _Shaped(Record, frozen=True):
    session: Session
    target: Target
    spec: WriteSpec
    columns: Schema


class Batch(_Shaped, frozen=True, kw_only=True):
    """Rows that have just `columns`. Each step runs on DuckDB, unless their own engine has it."""

    state: Mapping[str, str | None] = {}
    """What to record with the rows, to be `Target.state` in the next run."""

    @property
    @abstractmethod
    def plan(self) -> Plan:
        """The rows, for DuckDB."""

    @property
    def existing(self) -> Scan | None:
        """The rows that these join, in the same columns. None if they replace the table's."""
        rows = self.target.existing if self.spec.policy else None
        if rows and rows.schema.fields != self.columns.fields:
            # By field id, so that a dropped column stays dropped.
            return Scan(self.columns, rows.files, rows.deletes)
        return rows

    @property
    def partitioning(self) -> PartitionSpec:
        return partitioning.spec_for(self.target.metadata, self.columns, self.spec.partition_by)

    @property
    def order(self) -> SortOrder:
        return sorting.order_for(self.target.metadata, self.columns, self.spec.sort_by)

    def with_rows(self, plan: Plan) -> "Batch":
        """A batch of other rows, which have the same columns."""
        return _Planned(self.session, self.target, self.spec, self.columns, plan, state=self.state)

    def since(self, since: Since) -> "Batch":
        column = self.columns.column(since.column, "incremental_key")
        name, is_new = quoting.identifier(column.name), "true"
        if self.existing and since.value is not None:
            # A plain comparison, which DuckDB pushes down to the scans of the query's inputs.
            start = merging.constant(since.type, since.value)
            is_new = f"{name} {since.operator} {start} OR {name} IS NULL"
            if column.type in merging.CAN_BE_INFINITE:
                is_new += f" OR {name} = {merging.constant(column.type, '-infinity')}"
        checked = merging.ordering(column, "incremental_key")
        sql = f"SELECT * REPLACE ({checked} AS {name}) FROM ({self.plan.sql}) WHERE {is_new}"
        return self.with_rows(self.plan.selecting(sql))

    def merge(self, key: Sequence[str], rules: MergeRules | None = None) -> TableUpdate:
        """Stage the rows in place of those that have their key."""
        rules = rules or MergeRules()
        return self.rewrite(
            merging.merged(self.session, self.plan, self.columns, self.existing, key, rules)
        )

    def rewrite(self, rewrite: Rewrite) -> TableUpdate:
        update = self.with_rows(rewrite.rows).write(rewrite.removed, rewrite.carried)
        if (
            rewrite.changed
            and isinstance(update, RowsUpdate)
            and not update.change.replaces_all
            and update.target is self.target  # or it amends other rows too
        ):
            changes = FileChanges(*map(self._aside, rewrite.changed))
            update = changed_rows.with_extra_files(update, changes)
        return replace(update, rows_deleted=rewrite.deleted)

    def _aside(self, sql: str) -> Scan:
        """Rows with these columns, in files that are to be no data files."""
        where = (PartitionSpec(0, ()), self.target.location, self.target.stage)
        files = writing.write_files(self.session, sql, self.columns, *where)
        return Scan(self.columns, files, is_uniform=True)

    def write(self, removed: frozenset[str] = frozenset(), carried: int = 0) -> TableUpdate:
        """Stage the rows in place of the files `removed`, from which `carried` of them come."""
        session, target, rows = self.session, self.target, self.plan
        old = self.spec.stored(target, (field.name for field in self.columns.fields))
        is_whole = not old
        if old and any(retyped(f, old.schema.find(f.name)) for f in self.columns.fields):
            is_whole, (rows, carried) = True, _after_the_existing(session, rows, old, self.columns)
        sql, spec = session.use(writing.writing_to(rows, target.location)), self.partitioning
        added = writing.write_files(
            session, sql, self.columns, spec, target.location, target.stage, self.order
        )
        change = Change(
            self.columns,
            spec,
            added,
            removed,
            is_whole,
            is_exact=True,
            state=self.state,
            order=self.order,
        )
        return self._update(change, sum(file.rows for file in added) - carried)

    def _is_news(self) -> bool:
        """Whether it needs a snapshot even if it has no rows."""
        return False

    def _update(self, change: Change, rows: int) -> TableUpdate:
        """A change that would leave all as it is makes no snapshot."""
        target, table, spec = self.target, self.target.metadata, self.spec
        if (
            spec.policy
            and table.current
            and target.existing
            and not (change.added or change.removed or self._is_news())
            and change.schema.fields == target.existing.schema.fields
            and change.spec.spec_id == table.default_spec_id
            and self.order.order_id == table.default_sort_order_id
            and all(target.state.get(key) == value for key, value in change.state.items())
        ):
            return TableUpdate(target, properties=spec.properties, rows_written=rows)
        # Rows that are only rewritten in other types keep what was recorded of them.
        earlier = target.state if spec.policy and change.replaces_all else {}
        change = replace(change, state={**earlier, **spec.state, **change.state})
        return RowsUpdate(
            target, change, spec.on_conflict, properties=spec.properties, rows_written=rows
        )


class _Planned(Batch, frozen=True):
    rows: Plan

    @property
    def plan(self) -> Plan:
        return self.rows


def conform(session: Session, target: Target, plan: Plan, spec: WriteSpec) -> Batch:
    """A query's rows as a batch: in the columns and types that the table will have."""
    incoming = session.columns(session.use(plan))
    columns, given = spec.columns(target, incoming), {c.name.lower(): c for c in incoming}
    selected = ", ".join(_value(field, given.get(field.name.lower())) for field in columns.fields)
    rows = plan.selecting(f"SELECT {selected} FROM {quoting.subquery(plan.sql)}")
    return _Planned(session, target, spec, columns, rows)


def stage_view(
    session: Session, target: Target, query: Query, plan: Plan, spec: WriteSpec
) -> TableUpdate:
    docs = {name.lower(): doc for name, doc in (spec.docs or {}).items()}
    # Made a view here as it will be for its readers, since some queries cannot be one.
    as_view = Plan('FROM "lakana.".view', {**plan.relations, ("lakana.", "view"): plan.sql})
    session.describe(session.use(as_view.reaching(plan.files, *plan.folders)))
    columns = tuple(
        Column(column.name, schema.describe(column.type), True, docs.get(column.name.lower()))
        for column in types.incoming(*session.describe(plan.sql), stored=False)
    )
    return DefinitionUpdate(target, View(query, columns), properties=spec.properties)


def _value(field: Field, given: types.Incoming | None) -> str:
    name = quoting.identifier(field.name)
    value = f"CAST(NULL AS {schema.to_duckdb(field.type)})"
    if given:
        value = types.conversion(given, field.type)
    if field.required:
        value = f"coalesce({value}, error({quoting.text(required_message(field))}))"
    return f"{value} AS {name}"


def required_message(field: Field) -> str:
    return f"The column {field.name!r} is required, and a row has NULL. Fill it in."


def retyped(new: Field, old: Field | None) -> bool:
    """Whether the files that have the old field cannot be read as the new."""
    if old is None:
        return False
    parts = schema.children(old.type)
    return new.id != old.id or any(
        retyped(part, schema.find(parts, part.name)) for part in schema.children(new.type)
    )


def _after_the_existing(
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
