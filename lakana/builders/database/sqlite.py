"""SQLite, through ADBC. It enforces no type, so each value is held against the declared one."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import SplitResult, unquote

import pyarrow as pa
from adbc_driver_sqlite import StatementOptions, dbapi

from lakana.builders.database import source
from lakana.builders.database.source import MEASURED, UNTYPED, Column, Source
from lakana.errors import LakanaError, NotFound
from lakana.sql import quoting

_DECLARED = {
    "TIMESTAMPTZ|TIMESTAMP WITH TIME": "TIMESTAMPTZ",
    "TIMESTAMP|DATETIME": "TIMESTAMP",
    "^DATE$": "DATE",
    "^TIME$": "TIME",
    "^BOOL": "BOOLEAN",
    "^UUID$": "UUID",
    "^(DECIMAL|NUMERIC)": MEASURED,
    "INT": "BIGINT",
    "CHAR|CLOB|TEXT|JSON": "VARCHAR",
    "REAL|FLOA|DOUB": "DOUBLE",
}
_STORED = {"integer": "BIGINT", "real": "DOUBLE", "text": "VARCHAR", "blob": "BLOB"}
_EXAMPLES = {
    "BIGINT": ("0", pa.int64()),
    "DOUBLE": ("0.0", pa.float64()),
    "BLOB": ("x''", pa.binary()),
}
_BATCH_ROWS = 32768


class Sqlite(Source):
    errors = (dbapi.Error, OSError, pa.ArrowException)

    def connect(self, url: SplitResult, checkout: Path | None) -> None:
        path = Path(checkout or "", unquote(url.path[1:]))
        if url.netloc or not path.is_absolute() or not path.is_file():
            raise NotFound(
                "Its url names no file. Write sqlite:///shop.db for one in the project's folder, "
                "on a worker that has that, or sqlite:////data/shop.db for an absolute path."
            )
        self._connection = dbapi.connect(f"{path.as_uri()}?mode=ro", autocommit=True)
        self._cursor, self._fetching = self._connection.cursor(), list[Column]()
        self._rows(f"PRAGMA busy_timeout = {source.CONNECT_SECONDS * 1000}")
        self._rows("BEGIN")

    def close(self) -> None:
        self._cursor.close()
        self._connection.close()

    def cancel(self) -> None:
        """The driver cannot, so the work stops at the next batch."""

    def columns(self, query: str, table: str | None) -> list[Column]:
        self._rows(f'CREATE TEMP VIEW "lakana.rows" AS SELECT * FROM {query}')
        found = []
        for name, declared in self._rows("SELECT name, type FROM pragma_table_info('lakana.rows')"):
            fitting = (
                kind for words, kind in _DECLARED.items() if re.search(words, declared.upper())
            )
            kind, value = next(fitting, None) or self._stored(name), quoting.identifier(name)
            if kind == "DOUBLE":
                value = f"iif(typeof({value}) = 'integer', {value} + 0.0, {value})"
            elif kind not in _EXAMPLES:
                value = f"iif(typeof({value}) = 'blob', {value}, CAST({value} AS TEXT))"
            found.append(Column(name, value, kind, kind not in _STORED.values()))
        return found

    def _stored(self, name: str) -> str:
        """The type of a column that declares none, from its values."""
        kinds = self._rows(f'SELECT DISTINCT typeof({quoting.identifier(name)}) FROM "lakana.rows"')
        held = sorted(kind for (kind,) in kinds if kind != "null")
        if len(held) > 1 and held != ["integer", "real"]:
            raise source.unfit(name, " beside ".join(held))
        return _STORED[held[-1]] if held else UNTYPED

    def batches(self, sql: str, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        # The driver takes types from its first batch, which may have only NULLs.
        examples = [_EXAMPLES.get(column.type, ("''", pa.string())) for column in columns]
        self._fetching = list(columns)
        size = {StatementOptions.BATCH_ROWS.value: str(_BATCH_ROWS)}
        self._cursor.adbc_statement.set_options(**size)
        self._cursor.execute(f"SELECT {', '.join(v for v, _ in examples)} UNION ALL {sql}")
        rows, names = self._cursor.fetch_record_batch(), [column.name for column in columns]
        for column, (_, wanted), given in zip(columns, examples, rows.schema.types, strict=True):
            if given != wanted:
                raise _mixed(column)
        for number, batch in enumerate(rows):
            yield batch.slice(0 if number else 1).rename_columns(names)

    def failure(self, error: Exception) -> LakanaError:
        if mixed := re.search(r"Type mismatch in column (\d+)", str(error)):
            return _mixed(self._fetching[int(mixed[1])])
        said = re.sub(r".*?\[SQLite\] (Failed to \w+ \w+: )?", "", str(error).splitlines()[0])
        return source.lost(said) if "is locked" in said else source.failed(said)

    def compared_as_bytes(self, name: str, operator: str, value: str) -> str:
        return f"CAST({name} AS TEXT) COLLATE BINARY {operator} {quoting.text(value)}"

    def compared_as_times(self, name: str, operator: str, moment: str) -> str:
        """Times are text in any spelling, and `julianday` keeps only milliseconds."""
        slack = "'+1 second'" if operator == "<" else "'-1 second'"
        return f"coalesce(julianday({name}) {operator} julianday('{moment}', {slack}), 1)"

    def _rows(self, sql: str) -> list[tuple[str, ...]]:
        self._cursor.execute(sql)
        return self._cursor.fetchall()


def _mixed(column: Column) -> LakanaError:
    return source.unfit(column.name, f"a value that is not of its type, {column.type}")
