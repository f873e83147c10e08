"""One empty, locked DuckDB database for the process: it parses SQL and evaluates constants."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lakana.errors import QueryFailed
from lakana.sql import databases

if TYPE_CHECKING:
    import duckdb

_LOCK = threading.Lock()
_SETUP = """
SET GLOBAL TimeZone = 'UTC';
SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW';
SET threads = 1;
SET memory_limit = '1GB';
SET temp_directory = '';
SET enable_external_access = false;
SET lock_configuration = true;
"""


@functools.cache
def _connection(process: int) -> "duckdb.DuckDBPyConnection":
    """Keyed by process id, since a connection does not survive a fork."""
    connection = databases.blank()
    connection.execute(_SETUP)
    return connection


def evaluate(sql: str) -> list[tuple[Any, ...]]:
    """The rows of a query that reads no table. Any user's SQL in it must have been parsed."""
    with _in_use() as connection:
        return connection.execute(sql).fetchall()


def types_of(sql: str) -> list[Any]:
    """DuckDB's types of the columns of such a query, which is not run."""
    with _in_use() as connection:
        return connection.sql(sql).types


@contextmanager
def _in_use() -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    with _LOCK:
        try:
            yield _connection(os.getpid())
        except duckdb.Error as error:
            raise QueryFailed(str(error).partition("\n")[0]) from error
