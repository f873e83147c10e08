"""Others' Parquet files as one table, unless putting them together would change a value."""

import re
from collections.abc import Mapping, Sequence

from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.formats import parquet
from lakana.formats.partitions import NO_VALUE, partition_of
from lakana.sql import quoting
from lakana.tables import evolution, types
from lakana.tables.schema import Field, Schema
from lakana.tables.types import Incoming

_PATH = "lakana.path"


def plan(session: Session, name: str, paths: Sequence[str], *, in_partitions: bool) -> Plan:
    if in_partitions:
        _require_one_layout(name, paths)
    found = Plan("", files=dict.fromkeys(paths))
    session.use(found)
    try:
        shapes = session.rows(
            "SELECT list_sort(list(file_name)), 'INT96' IN list_transform(parts, lambda p: p[3]) "
            "FROM (SELECT file_name, list((name, duckdb_type, type) ORDER BY column_id) AS parts "
            f"FROM parquet_schema({quoting.files(paths)}) GROUP BY file_name"
            ") GROUP BY parts ORDER BY ALL"
        )
    except EngineError as error:
        raise ValidationError(
            f"{name} has a file that cannot be read as Parquet ({error}). If it is not still being "
            "written, remove it, or register a glob that leaves it out."
        ) from None
    unlike = [files[0] for files, _ in shapes]
    if len(unlike) > 1:
        _require_agreement(session, name, unlike)
    keys = _folder_columns(session, name, unlike) if in_partitions else {}
    # Files with INT96 timestamps are read in another way than the rest.
    groups = ([files for files, has in shapes if has is int96] for int96 in (False, True))
    parts = [_exact(session, group, keys) for group in groups if group]
    return found.selecting(" UNION ALL BY NAME ".join(parts))


def _exact(session: Session, shapes: Sequence[Sequence[str]], keys: Mapping[str, bool]) -> str:
    """The rows of files, given in lists that each have the same columns."""
    paths = sorted(path for files in shapes for path in files)
    is_hive = bool(keys) and all(keys.values())
    options = ", hive_types_autocast = false" if is_hive else ""
    chosen = ["*"]
    if not is_hive and any(keys.values()):  # DuckDB takes all of the folders' columns or none
        options, chosen = f", filename = {quoting.text(_PATH)}", [f'* EXCLUDE ("{_PATH}")']
        for key in filter(keys.get, keys):
            pattern = quoting.text(f"/{re.escape(key)}=([^/]*)/")
            value = f'url_decode(regexp_extract("{_PATH}", {pattern}, 1))'
            chosen.append(f"if({value} IN {NO_VALUE}, NULL, {value}) AS {quoting.identifier(key)}")
    with session.guarded():
        rows = parquet.exact(
            session.connection,
            quoting.files(files[0] for files in shapes),
            lambda more: _reading(paths, is_hive, options + more),
        )
    return f"SELECT {', '.join(chosen)} FROM {rows}"


def _reading(paths: Sequence[str], is_hive: bool = False, more: str = "") -> str:
    options = f"union_by_name = true, hive_partitioning = {is_hive}{more}"
    return f"read_parquet({quoting.files(paths)}, {options})"


def _folder_columns(session: Session, name: str, unlike: Sequence[str]) -> dict[str, bool]:
    """Whether each column that the folders name is taken from them. A file's own comes first."""
    own = [set(map(str.lower, session.describe(f"FROM {_reading([path])}")[0])) for path in unlike]
    keys = {}
    for key in partition_of(unlike[0]):
        if len(has := {key.lower() in columns for columns in own}) > 1:
            raise ValidationError(
                f"{name}: the column {key!r} is in some files, and in others only in the folder's "
                "name. Register each kind of file by a glob."
            )
        keys[key] = not has.pop()
    return keys


def _require_one_layout(name: str, paths: Sequence[str]) -> None:
    layouts = {frozenset(partition_of(path)): path for path in paths}
    if len(layouts) > 1:
        one, other, *_ = layouts.values()
        raise ValidationError(
            f"{name}: {one} and {other} lie in partition folders of different columns. "
            "Move one of them, or register each layout by a glob."
        )


def _require_agreement(session: Session, name: str, paths: Sequence[str]) -> None:
    def columns(*files: str) -> dict[str, Incoming]:
        found = types.incoming(*session.describe(f"FROM {_reading(files)}"), stored=False)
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
