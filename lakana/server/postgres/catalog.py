"""`pg_catalog` for one caller at one commit. catalog.sql defines its views and functions."""

import functools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from lakana import names
from lakana.access.scope import Scope
from lakana.engines.plan import Plan
from lakana.query.information_schema import Listed, Listing, spooled
from lakana.server.postgres import types
from lakana.server.postgres.preferences import VERSION, Preferences
from lakana.server.postgres.refusals import Code, Refusal
from lakana.sql import quoting

PREFIX = "postgres_"
"""Before a function's name, which DuckDB may have with another meaning."""
OWN_OIDS = {"pg_class": 1259, "pg_type": 1247, "pg_namespace": 2615, "pg_constraint": 2606}
_FIRST_OID = 16_384
_TEXT, _INT, _BOOL = "VARCHAR", "INTEGER", "BOOLEAN"
_SOURCES = {
    "schemas": {"_oid": _INT, "_name": _TEXT},
    "settings": {"_name": _TEXT, "_value": _TEXT},
    "types": dict.fromkeys(("_oid", "_size", "_element", "_array"), _INT)
    | dict.fromkeys(("_name", "_sql_name", "_category"), _TEXT),
    "tables": {"_oid": _INT, "_schema_oid": _INT, "_size": "BIGINT"}
    | dict.fromkeys(("_schema", "_name", "_type", "_comment", "_definition"), _TEXT),
    "columns": dict.fromkeys(("_oid", "_type_oid", "_size", "_modifier"), _INT)
    | dict.fromkeys(("_position", "_precision", "_scale"), _INT)
    | dict.fromkeys(("_schema", "_table", "_column", "_comment", "_type_name", "_sql_name"), _TEXT)
    | dict.fromkeys(("_is_array", "_is_nullable"), _BOOL),
}


@functools.cache
def definitions() -> tuple[dict[str, str], dict[str, str]]:
    """By name, the SELECT of each view, and what follows the name of each function."""
    text = Path(__file__).with_name("catalog.sql").read_text(encoding="utf-8")
    views, functions = {}, {}
    for kind, name, rest in re.findall(r"(?ms)^(VIEW|EMPTY|MACRO) ([\w.]+) ?(.*?);$", text):
        if kind == "MACRO":
            functions[name] = rest
        elif kind == "VIEW":
            views[name] = rest.removeprefix("AS")
        else:
            nulls = re.sub(r"(\w+) ([^,]+)", r'NULL::\2 "\1"', rest[1:-1])
            views[name] = f"SELECT {nulls} LIMIT 0"
    return views, functions


class Catalog:
    """It lists the caller's tables only for a query that needs the list."""

    def __init__(self, scope: Scope, preferences: Preferences, process: int) -> None:
        self.scope, self._preferences, self._process = scope, preferences, process
        self.listing = Listing(scope)
        self._sources: dict[str, str] = {}

    def views(self, wanted: Iterable[str], folder: Path) -> dict[str, Plan]:
        known = definitions()[0]
        keys = known.keys() & map(names.key, wanted)
        return {key: Plan(self._filled(known[key], folder)) for key in keys}

    def macros(self, wanted: Iterable[str], folder: Path) -> list[str]:
        known = definitions()[1]
        return [f"CREATE MACRO {PREFIX}{n}{self._filled(known[n], folder)}" for n in wanted]

    def table(self, bare: str) -> Listed | None:
        """What a name with no schema means: by the search path, or else the only such table."""
        found = [table for table in self._on_path if names.key(table.own_name) == names.key(bare)]
        if len(found) > 1 and not self._preferences.search_path:
            raise Refusal(
                Code.AMBIGUOUS,
                f"{bare} may be {found[0].name} or {found[1].name}. Write its schema before it.",
            )
        return found[0] if found else None

    def oid(self, written: str) -> int:
        """Of the table that a `regclass` constant names."""
        name = written.replace('"', "").removeprefix("pg_catalog.")
        if name.isdecimal() and len(name) < 11:
            return int(name)
        if name in definitions()[0]:
            return OWN_OIDS.get(name, 0)
        table = None if "." in name else self.table(name)
        if (oid := self._oids.get("table " + names.key(table.name if table else name))) is None:
            raise Refusal(Code.NO_TABLE, f"There is no table {name[:200]!r}. Check its name.")
        return oid

    @cached_property
    def _on_path(self) -> list[Listed]:
        tables, path = self.listing.tables, list(map(names.key, self._preferences.search_path))
        if not path:
            return [table for table in tables if table.entry]
        return [table for schema in path for table in tables if names.key(table.schema) == schema]

    @cached_property
    def _oids(self) -> dict[str, int]:
        """From the names, so that they are the same on every connection and every server."""
        named = [("schema", each) for each in self.listing.schemas]
        named += [("table", each.name) for each in self.listing.tables]
        taken: dict[int, str] = {}
        for key in (f"{kind} {names.key(name)}" for kind, name in named):
            oid = _FIRST_OID + zlib.crc32(key.encode()) % 2**30
            while oid in taken:
                oid += 1
            taken[oid] = key
        return {key: oid for oid, key in taken.items()}

    def _oid_of(self, table: Listed) -> int:
        return self._oids["table " + names.key(table.name)]

    def _visible(self) -> list[Listed]:
        """The tables that need no schema before their names."""
        tables = self._on_path
        if self._preferences.search_path:
            return list({names.key(each.own_name): each for each in reversed(tables)}.values())
        # psql shows each table with its schema, so two of one name are not taken for one.
        if self._preferences.shown("application_name")[1] == "psql":
            return tables
        uses = Counter(names.key(table.own_name) for table in tables)
        return [table for table in tables if uses[names.key(table.own_name)] == 1]

    def _filled(self, template: str, folder: Path) -> str:
        def source(name: re.Match[str]) -> str:
            if name[1] not in self._sources:
                self._sources[name[1]] = self._source(name[1], folder)
            return self._sources[name[1]]

        return re.sub(r"{(\w+)}", source, template)

    def _source(self, name: str, folder: Path) -> str:
        if fields := _SOURCES.get(name):
            rows = (dict(zip(fields, row, strict=True)) for row in getattr(self, f"_{name}")())
            return quoting.subquery(spooled(rows, fields, folder))
        match name:
            case "path":
                return f"({quoting.texts(self._preferences.search_path or ['public'])})"
            case "visible":
                return f"{[self._oid_of(table) for table in self._visible()]}::BIGINT[]"
            case "type_names":
                spelled = {oid: t.sql_name for t in types.ALL for oid in (t.oid, t.array_oid)}
                return f"(MAP {spelled})"
            case "arrays":
                return str([kind.array_oid for kind in types.ALL])
            case "process":
                return str(self._process)
        texts: Mapping[str, str] = {
            "database": self.scope.environment.name,
            "user": self.scope.caller.name,
            "version": f"PostgreSQL {VERSION} (Lakana, with the SQL of DuckDB)",
        }
        return quoting.text(texts[name])

    def _settings(self) -> Iterable[tuple[object, ...]]:
        return self._preferences.all().items()

    def _schemas(self) -> Iterable[tuple[object, ...]]:
        yield 11, "pg_catalog"
        for name in self.listing.schemas:
            yield self._oids["schema " + names.key(name)], name

    def _types(self) -> Iterable[tuple[object, ...]]:
        for kind in types.ALL:
            yield kind.oid, kind.size, 0, kind.array_oid, kind.name, kind.sql_name, kind.category
            yield kind.array_oid, -1, kind.oid, 0, "_" + kind.name, kind.sql_name + "[]", "A"

    def _tables(self) -> Iterable[tuple[object, ...]]:
        for table, row in self.listing.table_rows():
            entry, schema = table.entry, self._oids["schema " + names.key(table.schema)]
            query = entry.view.query if entry and entry.view else None
            if query and not self.scope.may_see_sql(table.name, (u.name for u in query.tables)):
                query = None
            yield (
                *(self._oid_of(table), schema, entry and entry.size_bytes),
                *(table.schema, table.own_name, row["table_type"], table.description),
                query and query.text,
            )

    def _columns(self) -> Iterable[tuple[object, ...]]:
        for table, row in self.listing.column_rows():
            sent = types.sent_as(str(row["data_type"]))
            yield (
                *(self._oid_of(table), sent.oid, sent.size, sent.modifier),
                *(row["ordinal_position"], row["numeric_precision"], row["numeric_scale"]),
                *(table.schema, table.own_name, row["column_name"], row["column_comment"]),
                *(sent.element.name, sent.element.sql_name),
                *(sent.is_array, row["is_nullable"] == "YES"),
            )
