"""PostgreSQL, through ADBC."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import SplitResult

import pyarrow as pa
from adbc_driver_postgresql import StatementOptions, dbapi  # type: ignore[import-untyped]

from lakana.builders.database import source
from lakana.builders.database.source import MEASURED, Column, Source
from lakana.errors import LakanaError
from lakana.sql import quoting

_TYPES = {
    "bool": "BOOLEAN",
    "int2": "INTEGER",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "uuid": "UUID",
    "bytea": "BLOB",
}
_SPELLED = ("json", "jsonb", "xml", "citext")
_BATCH_BYTES = 4 * 2**20
_NESTED = "lakana.nested"


class Postgres(Source):
    errors = (dbapi.Error, OSError, pa.ArrowException)

    def connect(self, url: SplitResult, checkout: Path | None) -> None:
        # Of a setting that is given twice, the last counts.
        query = "&".join(filter(None, (f"connect_timeout={source.CONNECT_SECONDS}", url.query)))
        address = f"postgresql://{url.netloc}{url.path}?{query}"
        self._connection = dbapi.connect(address, autocommit=True)
        self._cursor = self._connection.cursor()
        for statement in (
            "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            "SET LOCAL TIME ZONE 'UTC'",
            "SET LOCAL standard_conforming_strings = on",
        ):
            self._cursor.adbc_statement.set_sql_query(statement)
            self._cursor.adbc_statement.execute_update()
        hint = {StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)}
        self._cursor.adbc_statement.set_options(**hint)

    def close(self) -> None:
        self._cursor.close()
        self._connection.close()

    def cancel(self) -> None:
        self._connection.adbc_cancel()

    def columns(self, query: str, table: str | None) -> list[Column]:
        self._cursor.execute(f"SELECT * FROM {query} LIMIT 0")
        return list(map(_column, self._cursor.fetch_arrow_table().schema))

    def batches(self, sql: str, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        self._cursor.execute(sql)
        rows = self._cursor.fetch_record_batch()
        yield pa.record_batch([pa.nulls(0, kind) for kind in rows.schema.types], schema=rows.schema)
        yield from rows

    def failure(self, error: Exception) -> LakanaError:
        said = re.sub(r"\n(LINE \d|\s*Query was).*", "", str(error), flags=re.DOTALL)
        said = " ".join(said.split())
        if nested := re.search(rf'"{_NESTED} (.*?)"', said):
            return source.unfit(nested[1], "an array of arrays")
        if login := re.search(r"Failed to connect.*?(?:FATAL|fe_sendauth): (.*)", said):
            may_pass = re.search("system is|too many|remaining connection", login[1])
            return source.lost(login[1]) if may_pass else source.refused(login[1])
        if re.search("Failed to connect: (invalid|missing|extra)", said):
            return source.refused("libpq cannot read the url")  # its own words would quote it
        wrong = re.search(r"\bERROR: (.*)", said)
        if wrong and not re.match("canceling statement|deadlock", wrong[1]):
            return source.failed(wrong[1])
        return source.lost(said.rpartition("[libpq] ")[2])

    def compared_as_bytes(self, name: str, operator: str, value: str) -> str:
        return f'concat({name}) COLLATE "C" {operator} {quoting.text(value)}'


def _column(field: pa.Field) -> Column:
    name, is_list = quoting.identifier(field.name), pa.types.is_list(field.type)
    kind = field.metadata[b"POSTGRESQL:type"].decode().removeprefix("_" * is_list)
    value, brackets = name, "[]" * is_list
    if is_list:  # the driver would flatten it
        fault = f"({quoting.text(f'{_NESTED} {field.name}')} || left({name}::text, 0))::int"
        value = f"(CASE WHEN array_ndims({name}) > 1 THEN {name}[{fault}:] ELSE {name} END)"
    if kind in _TYPES:
        return Column(field.name, value, _TYPES[kind], is_list=is_list)
    if kind in ("numeric", "money"):
        digits, scale = divmod(int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - 4, 2**16)
        fits = 0 <= scale <= digits <= 38
        text = f"{value}::numeric{brackets}::text{brackets}"
        return Column(
            field.name, text, f"DECIMAL({digits},{scale})" if fits else MEASURED, True, is_list
        )
    if kind == "bpchar":
        return Column(field.name, value, "VARCHAR", is_list=is_list)
    if kind in _SPELLED or pa.types.is_string(field.type.value_type if is_list else field.type):
        return Column(field.name, f"{value}::text{brackets}", "VARCHAR", is_list=is_list)
    raise source.unfit(field.name, f"the type {kind}{brackets}")
