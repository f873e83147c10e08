"""A batch that joins a table whose stored rows must first be amended, all in one snapshot.

The amended files are written first. The materialization then works on the table as it would be
with them, so an append, a merge and a replacement need know nothing of this.
"""

from collections.abc import Mapping
from functools import cached_property

from msgspec import field
from msgspec.structs import replace

from lakana.engines import writing
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.records import Record
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.manifests import DataFile
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.write import merging
from lakana.write.batch import Batch, retyped
from lakana.write.updates import RowsUpdate, TableUpdate, Target


class Relabelling(Record, frozen=True):
    """For some values of a text column, the value that their rows get. With None, the rows go."""

    column: str
    values: Mapping[str, str | None]


class _Amended(Target, frozen=True, dict=True):
    rows: Scan

    @cached_property
    def existing(self) -> Scan:
        return self.rows


class _Amending(Batch, frozen=True):
    rows: Plan
    found: Target
    state_files: Mapping[str, bytes]
    written: tuple[DataFile, ...] = ()
    replaced: frozenset[str] = field(default_factory=frozenset)
    is_whole: bool = False
    deleted: int = 0

    @property
    def plan(self) -> Plan:
        return self.rows

    def with_rows(self, plan: Plan) -> Batch:
        return replace(self, rows=plan)

    def rewrite(self, rewrite: merging.Rewrite) -> TableUpdate:
        return super().rewrite(replace(rewrite, deleted=rewrite.deleted + self.deleted))

    def write(self, removed: frozenset[str] = frozenset(), carried: int = 0) -> TableUpdate:
        update = replace(super().write(removed, carried), target=self.found)
        if not isinstance(update, RowsUpdate):
            return update
        change, own = update.change, {file.path for file in self.written}
        change = replace(
            change,
            added=(*(file for file in self.written if file.path not in removed), *change.added),
            removed=(removed - own) | self.replaced,
            state_files=self.state_files,
        )
        if self.is_whole:
            state = {**self.found.state, **change.state}
            change = replace(change, removed=frozenset(), replaces_all=True, state=state)
        return replace(update, change=change, rows_deleted=self.deleted or None)

    def _is_news(self) -> bool:
        return bool(self.state_files or self.replaced)


def amended(
    batch: Batch, relabelling: Relabelling | None = None, state_files: Mapping[str, bytes] = {}
) -> Batch:
    """The batch, for a table that is relabelled, and rewritten if a column needs a wider type."""
    session, target, columns = batch.session, batch.target, batch.columns
    plain = _Amending(
        session, target, batch.spec, columns, batch.plan, target, state_files, state=batch.state
    )
    if not (old := batch.spec.stored(target, (each.name for each in columns.fields))):
        return plain
    is_whole = any(retyped(each, old.schema.find(each.name)) for each in columns.fields)
    values = {
        each.name: quoting.identifier(each.name) if old.schema.find(each.name) else "NULL"
        for each in columns.fields
    }
    touched, joined, deleted = old if is_whole else old.only(()), "", 0
    if relabelling and relabelling.values and (label := old.schema.find(relabelling.column)):
        pairs, name = _pairs(session, relabelling), quoting.identifier(label.name)
        hit, deleted = _holding(session, old, label, pairs)
        touched = touched if is_whole else hit
        joined = f'LEFT JOIN {pairs} ON {name} = "lakana.old" '
        joined += 'WHERE "lakana.old" ISNULL OR "lakana.new" NOTNULL'
        values[label.name] = f'coalesce("lakana.new", {name})'
    if not (touched.files or is_whole):
        return plain
    selected = ", ".join(
        f"CAST({values[each.name]} AS {schema.to_duckdb(each.type)}) "
        f"AS {quoting.identifier(each.name)}"
        for each in columns.fields
    )
    rows = session.engine.scanning(touched)
    rows = rows.selecting(f"SELECT {selected} FROM ({rows.sql}) {joined}")
    sql = session.use(writing.writing_to(rows, target.location))
    written = writing.write_files(
        session, sql, columns, batch.partitioning, target.location, target.stage, batch.order
    )
    replaced = frozenset(file.path for file in touched.files)
    kept = (file for file in old.files if file.path not in replaced)
    after = Scan(columns, (*kept, *written), () if is_whole else old.deletes)
    return replace(
        plain,
        target=_Amended(target.environment, target.stage, target.entry, target.is_new, after),
        written=written,
        replaced=replaced,
        is_whole=is_whole,
        deleted=deleted,
    )


def _pairs(session: Session, relabelling: Relabelling) -> str:
    old, new = relabelling.values, relabelling.values.values()
    listed = ", ".join("NULL" if value is None else quoting.text(value) for value in new)
    sql = (
        f'SELECT unnest({quoting.texts(old)}) AS "lakana.old", '
        f'unnest([{listed}]::VARCHAR[]) AS "lakana.new"'
    )
    return session.spool(session.use(Plan(sql)))


def _holding(session: Session, rows: Scan, label: schema.Field, pairs: str) -> tuple[Scan, int]:
    """The files that have one of the old values, and how many of their rows go."""
    name = quoting.identifier(label.name)
    wanted = f'(SELECT "lakana.old" AS {name} FROM {pairs})'
    candidates = merging.holding(session, rows, wanted, [label])
    stored = session.use(session.engine.scanning(candidates, with_file=True))
    hit = session.rows(
        f'SELECT "{FILE_COLUMN}", count_if("lakana.new" ISNULL) FROM ({stored}) '
        f'JOIN {pairs} ON {name} = "lakana.old" GROUP BY ALL ORDER BY ALL'
    )
    return candidates.only(candidates.files[index] for index, _ in hit), sum(n for _, n in hit)
