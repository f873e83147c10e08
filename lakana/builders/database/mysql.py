"""MySQL and MariaDB, through PyMySQL. Values come as text, and DuckDB types them."""

import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, unquote_to_bytes

import pyarrow as pa
import pymysql
from pymysql.constants import FIELD_TYPE, FLAG

from lakana.builders.database import source
from lakana.builders.database.source import MEASURED, UNTYPED, Column, Source
from lakana.errors import LakanaError
from lakana.project import values

_TYPES = {
    **dict.fromkeys(
        (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.YEAR), "INTEGER"
    ),
    FIELD_TYPE.LONG: "INTEGER",
    FIELD_TYPE.LONGLONG: "BIGINT",
    FIELD_TYPE.FLOAT: "FLOAT",
    FIELD_TYPE.DOUBLE: "DOUBLE",
    FIELD_TYPE.DATE: "DATE",
    FIELD_TYPE.TIME: "TIME",
    FIELD_TYPE.DATETIME: "TIMESTAMP",
    FIELD_TYPE.TIMESTAMP: "TIMESTAMPTZ",
    FIELD_TYPE.NULL: UNTYPED,
}
_UNSIGNED = {FIELD_TYPE.LONG: "BIGINT", FIELD_TYPE.LONGLONG: "DECIMAL(20,0)"}
_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")
_LOGIN_CODES, _PASSING_CODES = (1044, 1045, 1049, 1130, 1698), (1040, 1053, 1205, 1213, 1317, 1927)
_CLIENT_CODES, _BINARY, _BATCH_ROWS = range(2000, 3000), 63, 8192


class MySql(Source):
    errors = (pymysql.MySQLError, OSError)

    def connect(self, url: SplitResult, checkout: Path | None) -> None:
        options: dict[str, Any] = dict(parse_qsl(url.query))
        if options.keys() - _OPTIONS:
            raise source.refused(f"after its ?, the url takes only {values.either(_OPTIONS)}")
        if "ssl_ca" in options:
            options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
        self._connection = pymysql.connect(
            host=url.hostname,
            port=url.port or 0,
            user=unquote(url.username or ""),
            password=unquote_to_bytes(url.password or ""),
            database=unquote(url.path[1:]) or None,
            connect_timeout=source.CONNECT_SECONDS,
            conv=pymysql.converters.encoders,  # and no decoder
            **options,
        )
        with self._connection.cursor() as cursor:
            cursor.execute("SET time_zone = '+00:00', sql_select_limit = 18446744073709551615")
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            cursor.execute("START TRANSACTION READ ONLY")

    def close(self) -> None:
        if result := self._connection._result:
            result.unbuffered_active = False  # or the driver would read all the rows that are left
        self._connection.close()

    def cancel(self) -> None:
        if connected := self._connection._sock:
            connected.shutdown(socket.SHUT_RDWR)

    def columns(self, query: str, table: str | None) -> list[Column]:
        with self._connection.cursor() as cursor:
            uuids = set()
            if table:  # in a result, MariaDB's UUID looks like any text
                cursor.execute(f"SHOW COLUMNS FROM {table}")
                uuids = {name for name, kind, *_ in cursor.fetchall() if kind == "uuid"}
            cursor.execute(f"SELECT * FROM {query} LIMIT 0")
            # The standard description says neither what is unsigned nor what is binary.
            return [self._column(field, field.name in uuids) for field in cursor._result.fields]

    def _column(self, field: Any, is_uuid: bool) -> Column:
        name, code, is_unsigned = (
            self.quoted(field.name),
            field.type_code,
            field.flags & FLAG.UNSIGNED,
        )
        kind = (_UNSIGNED.get(code) if is_unsigned else None) or _TYPES.get(code)
        if code == FIELD_TYPE.NEWDECIMAL:
            digits = field.length - bool(field.scale) - (not is_unsigned)
            kind = f"DECIMAL({digits},{field.scale})" if digits <= 38 else MEASURED
        elif code == FIELD_TYPE.FLOAT:  # which the server would spell with six digits
            name = f"{name} + 0e0"
        elif code == FIELD_TYPE.BIT:
            name, kind = f"{name} + 0", "BIGINT" if field.length < 64 else "DECIMAL(20,0)"
        elif code == FIELD_TYPE.GEOMETRY:
            raise source.unfit(field.name, "a geometry")
        if kind or is_uuid:
            return Column(field.name, name, kind or "UUID", is_text=True)
        is_binary = field.charsetnr == _BINARY and code != FIELD_TYPE.JSON
        return Column(field.name, name, "BLOB" if is_binary else "VARCHAR")

    def batches(self, sql: str, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        shape = pa.schema(
            (c.name, pa.binary() if c.type == "BLOB" else pa.string()) for c in columns
        )
        self._cursor = self._connection.cursor(pymysql.cursors.SSCursor)
        self._cursor.execute(sql)
        yield pa.RecordBatch.from_pylist([], shape)
        while rows := self._cursor.fetchmany(_BATCH_ROWS):
            yield pa.record_batch(list(zip(*rows, strict=True)), schema=shape)

    def failure(self, error: Exception) -> LakanaError:
        code, said = (0, *error.args)[-2:]
        if code in _LOGIN_CODES:
            return source.refused(str(said))
        if isinstance(error, OSError) or not code or code in (*_PASSING_CODES, *_CLIENT_CODES):
            return source.lost(str(said))
        return source.failed(str(said))

    def compared_as_bytes(self, name: str, operator: str, value: str) -> str:
        return f"CAST(CONVERT({name} USING utf8mb4) AS BINARY) {operator} X'{value.encode().hex()}'"

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"
