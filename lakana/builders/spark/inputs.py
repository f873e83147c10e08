"""A query as Spark will run it: its text there, and the pinned files behind each of its names."""

from dataclasses import dataclass, field

from lakana import clock, names
from lakana.builders.spark import dialect, translation
from lakana.builders.spark import files as spark_files
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import PermissionDenied, ValidationError
from lakana.external import imported_files, locations
from lakana.query.reader import Reader
from lakana.sql.query import Query, TableUse
from lakana.tables import pruning, schema
from lakana.tables.entries import TableEntry
from lakana.tables.scan import Scan


@dataclass(frozen=True)
class SparkQuery:
    sql: str
    views: dict[str, "Scan | SparkQuery"]
    """What each of the names in the text stands for."""
    columns: translation.Columns = ()
    """As DuckDB binds them. Empty for a query in Spark's own SQL."""
    reads: list[TableEntry] = field(default_factory=list)


def translated(reader: Reader, session: Session, query: Query) -> SparkQuery:
    translation.vet(query)
    views, reads = _inputs(reader, session, query)
    column_names, kinds = session.describe(session.use(reader.query(query).plan))
    columns = list(zip(column_names, map(str, kinds), strict=True))
    given = [translation.View(name, _columns(view)) for name, view in views.items()]
    return SparkQuery(translation.translate(query, given, columns), views, columns, reads)


def as_written(reader: Reader, session: Session, query: Query) -> SparkQuery:
    if dialect.has_subquery_in_lambda(query):
        raise ValidationError(
            "Spark may give wrong rows for a subquery within a lambda. Join to the subquery."
        )
    views, reads = _inputs(reader, session, query)
    for use, view in zip(query.tables, views.values(), strict=True):
        for column in view.schema.fields if isinstance(view, Scan) else ():
            if not spark_files.is_readable(column) and dialect.may_use(query, use, column.name):
                kind = schema.describe(column.type)
                raise _refusal(use, f"has the column {column.name!r}, a {kind}")
    return SparkQuery(dialect.on_views(query, list(views)), views, reads=reads)


def _inputs(
    reader: Reader, session: Session, query: Query
) -> tuple[dict[str, Scan | SparkQuery], list[TableEntry]]:
    views: dict[str, Scan | SparkQuery] = {}
    reads: dict[str, TableEntry] = {}
    for use in query.tables:
        if names.is_system(use.name):
            raise _refusal(use, "is partly in the commit log")
        found = reader.locate(use.name, use.at)
        if reader.scope.rights.policies_on(use.name):
            raise PermissionDenied(
                f"{reader.scope.caller.name} has a row filter or mask on {use.name}, which Spark "
                "cannot apply. Use `engine: duckdb`, or run as a principal that has none."
            )
        reads[names.key(use.name)], name = found.entry, f"lakana_{clock.new_id()}"
        if found.entry.view:
            try:
                views[name] = inner = translated(reader, session, found.entry.view.query)
            except translation.Untranslatable as error:
                raise error.within(use.name, use.span.start) from None
            reads |= {names.key(entry.name): entry for entry in inner.reads}
        else:
            rows = found.scan or locations.source(reader.scope, session, found.entry)
            views[name] = _checked(session, use, rows)
    return views, list(reads.values())


def _checked(session: Session, use: TableUse, rows: Scan | Plan) -> Scan:
    if isinstance(rows, Plan):
        raise _refusal(use, "has files without Iceberg's field ids")
    if rows.deletes:
        raise _refusal(use, "has delete files")
    rows = pruning.prune(rows, [use.filters])
    if not imported_files.has_every_value(session, rows):
        raise _refusal(use, "has files without Iceberg's field ids, or without some of its columns")
    return rows


def _columns(view: Scan | SparkQuery) -> translation.Columns:
    if isinstance(view, SparkQuery):
        return view.columns
    return [(column.name, schema.to_duckdb(column.type)) for column in view.schema.fields]


def _refusal(use: TableUse, cause: str) -> ValidationError:
    return ValidationError(
        f"Spark cannot read {use.name} here, as it {cause}. Copy what you need of it with an "
        "asset on DuckDB, and read that."
    )
