"""`information_schema`: the schemas, tables and columns that the caller may read."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

import system_tables
from lakana import clock, names
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import ValidationError
from lakana.history.system import schema_of
from lakana.query import policies, visibility
from lakana.records import Record
from lakana.results.tables import Column, TableKind
from lakana.sql import quoting
from lakana.storage import patience
from lakana.storage.folder import explained
from lakana.tables import entries, schema
from lakana.tables.entries import TableEntry

NAMESPACE = "information_schema"
_READS_AT_ONCE = 16
_NESTED = ("STRUCT", "MAP")
TABLE_FIELDS = dict.fromkeys(
    ("table_catalog", "table_schema", "table_name", "table_type", "table_comment"), "VARCHAR"
)
COLUMN_FIELDS = {
    **dict.fromkeys(("table_catalog", "table_schema", "table_name", "column_name"), "VARCHAR"),
    "ordinal_position": "INTEGER",
    **dict.fromkeys(("column_default", "is_nullable", "data_type"), "VARCHAR"),
    **dict.fromkeys(("character_maximum_length", "numeric_precision", "numeric_scale"), "INTEGER"),
    "column_comment": "VARCHAR",
}

Row = dict[str, object]


class Listed(Record, frozen=True):
    name: str
    is_view: bool
    description: str | None
    entry: TableEntry | None = None
    """A system table has none."""

    @property
    def schema(self) -> str:
        return names.namespace(self.name)

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]

    def columns(self) -> tuple[Column, ...]:
        return self.entry.columns() if self.entry else entries.columns_of(schema_of(self.own_name))


class Listing(Record, frozen=True, dict=True):
    """What one caller may read at one commit."""

    scope: Scope

    @cached_property
    def tables(self) -> list[Listed]:
        own = [
            Listed(entry.name, entry.kind is TableKind.VIEW, entry.description, entry)
            for entry in self.scope.readable_tables()
            if entry.kind is not TableKind.ARTIFACT
        ]
        system = [
            Listed(f"system.{name}", folder == "views", system_tables.definition(name).description)
            for name, folder in system_tables.folders().items()
            if visibility.may_query(self.scope, name)
        ]
        # Tables may spell one namespace in two ways, and it is still one schema.
        spelled: dict[str, str] = {}
        return [
            Listed(f"{space}.{each.own_name}", each.is_view, each.description, each.entry)
            for each in (*own, *system)
            for space in [spelled.setdefault(names.key(each.schema), each.schema)]
        ]

    @property
    def schemas(self) -> list[str]:
        return list(dict.fromkeys(table.schema for table in self.tables))

    def table_rows(self) -> Iterable[tuple[Listed, Row]]:
        for table in self.tables:
            kind = "VIEW" if table.is_view else "BASE TABLE"
            values = (*self._place(table), kind, table.description)
            yield table, dict(zip(TABLE_FIELDS, values, strict=True))

    def column_rows(self) -> Iterable[tuple[Listed, Row]]:
        with patience.pool(_READS_AT_ONCE) as pool:
            described = list(pool.map(Listed.columns, self.tables))
        for table, columns in zip(self.tables, described, strict=True):
            masked = self._masked_types(table.name, columns)
            for position, column in enumerate(columns, start=1):
                kind = masked.get(column.name) or sql_type(column.type)
                values = (
                    *(*self._place(table), column.name, position, None),
                    *("YES" if column.nullable or column.name in masked else "NO", kind, None),
                    *(schema.decimal_parts(kind.lower()) or (None, None)),
                    column.description,
                )
                yield table, dict(zip(COLUMN_FIELDS, values, strict=True))

    def _masked_types(self, name: str, columns: tuple[Column, ...]) -> dict[str, str]:
        """By name, the types that the caller's masks give to columns. No row is read."""
        masks = [policy for policy in self.scope.rights.policies_on(name) if policy.column]
        if not masks:
            return {}
        stored = {column.name: sql_type(column.type) for column in columns}
        nulls = ", ".join(
            f"NULL{'' if kind.startswith(_NESTED) else '::' + kind} AS {quoting.identifier(column)}"
            for column, kind in stored.items()
        )
        sql = policies.restricted_sql(name, f"SELECT {nulls}", list(stored), masks, None)
        watchdog = Watchdog(self.scope.settings.query_limits__kill_grace_seconds)
        with Engine(self.scope.settings) as engine, engine.session(watchdog) as session:
            session.use(Plan(sql))
            policies.define_functions(session, self.scope.caller)
            try:
                kinds = [str(kind) for kind in session.describe(sql)[1]]
            except EngineError:  # A read of the table tells of it, and the others are still listed.
                return {}
        hidden = {(mask.column or "").lower() for mask in masks}
        return {
            column: stored[column] if '"NULL"' in kind else _short(kind)
            for column, kind in zip(stored, kinds, strict=True)
            if column.lower() in hidden
        }

    def _place(self, table: Listed) -> tuple[str, str, str]:
        return self.scope.environment.name, table.schema, table.own_name


def views(keys: Iterable[str], scope: Scope, folder: Path) -> dict[str, Plan]:
    """The views among these keys. A user's table of such a name comes first."""
    listing, found = Listing(scope), dict[str, Plan]()
    for key in keys:
        if entries.lookup(scope.state, key):
            continue
        if key == f"{NAMESPACE}.schemata":
            catalog = quoting.text(scope.environment.name)
            schemas = f"unnest({quoting.texts(listing.schemas)}::VARCHAR[])"
            found[key] = Plan(f"SELECT {catalog} AS catalog_name, {schemas} AS schema_name")
        elif key == f"{NAMESPACE}.tables":
            rows = (row for _, row in listing.table_rows())
            found[key] = Plan(spooled(rows, TABLE_FIELDS, folder))
        elif key == f"{NAMESPACE}.columns":
            rows = (row for _, row in listing.column_rows())
            found[key] = Plan(spooled(rows, COLUMN_FIELDS, folder))
    return found


def spooled(rows: Iterable[Row], fields: Mapping[str, str], folder: Path) -> str:
    """A SELECT of the rows, which go through a file in the folder."""
    with explained(str(path := folder / clock.new_id())):
        path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    columns = ", ".join(f"{name}: '{kind}'" for name, kind in fields.items())
    return (
        f"SELECT * FROM read_json({quoting.files([str(path)])}, format = 'newline_delimited', "
        f"hive_partitioning = false, columns = {{{columns}}})"
    )


def _short(kind: str) -> str:
    """A type of DuckDB's, spelled as those of stored columns are."""
    if kind.startswith(_NESTED):
        kind = re.sub(r"(?s)\(.*\)", "", kind)
    return kind.replace(" WITH TIME ZONE", "TZ")


def sql_type(described: str) -> str:
    """DuckDB's name for a column's type. A struct or a map is named without its parts."""
    if inner := re.fullmatch(r"list<(.*)>", described, re.DOTALL):
        return sql_type(inner[1]) + "[]"
    with suppress(ValidationError):
        described = schema.to_duckdb(described).strip('"')
    return described.partition("<")[0].upper()
