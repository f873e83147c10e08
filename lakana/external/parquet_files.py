"""Others' Parquet files as one table, unless putting them together would change a value."""

import re
from collections.abc import Sequence

from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.sql import quoting
from lakana.tables import evolution, types
from lakana.tables.schema import Field, Schema
from lakana.tables.types import Incoming


def plan(session: Session, name: str, paths: Sequence[str], *, in_partitions: bool) -> Plan:
    if in_partitions:
        _require_one_layout(name, paths)
    found = Plan(_union(paths, in_partitions), files=dict.fromkeys(paths))
    session.use(found)
    try:
        unlike = session.rows(
            "SELECT min(file_name) FROM ("
            "SELECT file_name, list((name, duckdb_type) ORDER BY column_id) AS columns "
            f"FROM parquet_schema({quoting.files(paths)}) GROUP BY file_name"
            ") GROUP BY columns ORDER BY ALL"
        )
    except EngineError as error:
        raise ValidationError(
            f"{name} has a file that cannot be read as Parquet ({error}). If it is not still being "
            "written, remove it, or register a glob that leaves it out."
        ) from None
    if len(unlike) > 1:
        _require_agreement(session, name, [path for (path,) in unlike])
    return found


def _union(paths: Sequence[str], in_partitions: bool = False) -> str:
    hive = "true, hive_types_autocast = false" if in_partitions else "false"
    options = f"union_by_name = true, hive_partitioning = {hive}"
    return f"SELECT * FROM read_parquet({quoting.files(paths)}, {options})"


def _require_one_layout(name: str, paths: Sequence[str]) -> None:
    layouts = {frozenset(re.findall(r"/([^/=]+)=[^/]*(?=/)", path)): path for path in paths}
    if len(layouts) > 1:
        one, other, *_ = layouts.values()
        raise ValidationError(
            f"{name}: {one} and {other} lie in partition folders of different columns. "
            "Move one of them, or register each layout by a glob."
        )


def _require_agreement(session: Session, name: str, paths: Sequence[str]) -> None:
    def columns(*files: str) -> dict[str, Incoming]:
        found = types.incoming(*session.describe(_union(files)), stored=False)
        return {column.name.lower(): column for column in found}

    together = columns(*paths)
    for path in paths:
        for key, column in columns(path).items():
            if not _holds(together[key], column):
                raise ValidationError(
                    f"{name}: the column {column.name!r} is {column.duckdb_type} in {path}, but "
                    f"other files make it {together[key].duckdb_type}, which could change its "
                    "values. Register each kind of file by a glob, and join them with a cast."
                )


def _holds(wide: Incoming, column: Incoming) -> bool:
    """Whether a table with the first column could take the second's values as it is."""
    table = Schema((Field(0, wide.name, False, wide.type),))
    try:
        evolved = evolution.evolve(
            table, 0, [column], evolution.SchemaChangePolicy(evolution.Absent.FILL, "")
        )
    except ValidationError:
        return False
    return evolved.fields == table.fields
