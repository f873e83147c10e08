"""Columns that files have only in the names of their folders, as in `day=2026-01-01/a.parquet`."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import duckdb
from msgspec.structs import replace

from lakana.formats.files import FILE_NUMBER, Load
from lakana.formats.options import LoadOptions
from lakana.formats.rules import Refusal, decide
from lakana.formats.survey import Column, survey
from lakana.sql.quoting import identifier, text

NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def partition_of(path: str) -> dict[str, str | None]:
    """The value of each column that a folder of the path names."""
    pairs = re.findall(r"(?:^|/)([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(key): None if value in NO_VALUE else unquote(value) for key, value in pairs}


def with_partitions(
    connection: duckdb.DuckDBPyConnection,
    load: Load,
    paths: Sequence[str],
    options: LoadOptions,
    existing: Mapping[str, str],
) -> Load:
    """The rows with their folders' columns in place of `FILE_NUMBER`, which counts the paths."""
    found = [{key.lower(): value for key, value in partition_of(path).items()} for path in paths]
    names = {key.lower(): key for path in paths for key in partition_of(path)}
    own = {name.lower() for name in connection.sql(load.sql).columns}
    chosen, hints = [f"* EXCLUDE ({FILE_NUMBER})"], list(load.hints)
    for key, name in names.items():
        if key in own:
            hints.append(f"Column {name!r} has the files' values, not those of their folders.")
            continue
        values = ("NULL" if (v := each.get(key)) is None else text(v) for each in found)
        listed = f"[{', '.join(values)}]::VARCHAR[]"
        column = Column.of(name, "cell", options, existing)
        (kinds,) = survey(connection, f"(SELECT unnest({listed}) AS cell)", [column], options).found
        typed = decide(column, "cell", kinds, options)
        if isinstance(typed, Refusal):
            raise typed.error(f"The folder {name}={typed.value}", name)
        each = f"list_transform({listed}, lambda cell: {typed.sql})"
        chosen.append(f"{each}[{FILE_NUMBER}] AS {identifier(name)}")
        hints.append(f"Column {name!r} was taken from the names of the files' folders.")
    return replace(load, sql=f"SELECT {', '.join(chosen)} FROM ({load.sql})", hints=tuple(hints))
