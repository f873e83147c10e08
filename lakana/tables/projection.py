"""The spec's column projection, as SQL: from the columns of data files to those of a schema.

A field's value is in the column with its id or, in a file without ids, its mapped name. Where a
file has no such column it is the identity partition's value, else the initial default, else NULL.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from lakana.sql import quoting
from lakana.tables import schema, values
from lakana.tables.manifests import DataFile
from lakana.tables.schema import Field, ListType, MapType, StructType, Type

Where = Callable[[DataFile], str]
"""From a file to the path at which DuckDB finds it."""


def by_id(files: Sequence[DataFile], where: Where, fields: Sequence[Field]) -> str:
    """What to put after FROM to read files that need nothing but their field ids."""
    return _read(files, where, fields, None, {})


def numbered(files: Sequence[DataFile], where: Where, fields: Sequence[Field]) -> str:
    """A SELECT of each field as `cID`, with `file`, an index into `files`, and `pos`, the row's.

    The names are neutral so that no column hides DuckDB's file_index or file_row_number.
    """
    neutral = [replace(field, name=f"c{field.id}") for field in fields]
    top = {field.id for field in fields}
    nested = {f.id: f for f in schema.walk(fields) if f.id not in top}
    alike: dict[Any, list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        # A column of the table can be filled row by row, but a field inside one only file by file.
        inner = (
            (i, values.literal(nested[i].type, v)) for i, v in file.constants.items() if i in nested
        )
        names = None if file.names is None else tuple(file.names.items())
        alike[names, frozenset(top & file.constants.keys()), tuple(inner)].append(index)
    selects = []
    for (_, constant, inner), indexes in alike.items():
        group, columns = [files[index] for index in indexes], []
        for field in neutral:
            value = field.name
            if field.id in constant:
                each = (values.literal(field.type, file.constants[field.id]) for file in group)
                value = f"coalesce({value}, {of_file('file_index', each)})"
            columns.append(f"{value} AS {field.name}")
        number = "file_index" if len(alike) == 1 else of_file("file_index", map(str, indexes))
        filled = dict.fromkeys(constant, "NULL") | dict(inner)
        selects.append(
            f"SELECT {', '.join([*columns, f'{number} AS file'])}, file_row_number AS pos "
            f"FROM {_read(group, where, neutral, group[0].names, filled)}"
        )
    return " UNION ALL ".join(selects)


def of_file(index: str, each: Iterable[str]) -> str:
    """SQL that picks, of one value for each file, that of the file with this index."""
    listed = list(each)
    if len(set(listed)) == 1:
        return listed[0]
    return f"[{', '.join(listed)}][CAST({index} AS BIGINT) + 1]"


def _read(
    files: Sequence[DataFile],
    where: Where,
    fields: Sequence[Field],
    names: Mapping[int, str] | None,
    filled: Mapping[int, str],
) -> str:
    def described(fields: Sequence[Field], depth: int) -> str:
        entries = []
        for field in fields:
            parts = schema.children(field.type)
            nested = f", children: {described(parts, depth - 1) if parts else 'NULL'}" * bool(depth)
            default = filled.get(field.id) or _default(field.type, field.initial_default)
            default = default if default == "NULL" else f"CAST({default} AS VARCHAR)"
            key = field.id if names is None else quoting.text(names.get(field.id, f"\1{field.id}"))
            entries.append(
                f"{key}: {{name: {quoting.text(field.name)}, type: "
                f"{quoting.text(schema.to_duckdb(field.type))}, default_value: {default}{nested}}}"
            )
        return f"MAP {{{', '.join(entries)}}}"

    options = f", schema = {described(fields, max(map(_depth, fields)))}" if fields else ""
    if len(files) > 1:  # or DuckDB takes each for as long as the first, and joins the wrong way
        options += f", explicit_cardinality = {max(sum(file.rows for file in files), 0)}"
    return f"read_parquet({quoting.files(map(where, files))}, hive_partitioning = false{options})"


def _depth(field: Field) -> int:
    return max((1 + _depth(part) for part in schema.children(field.type)), default=0)


def _default(kind: Type, value: Any) -> str:
    """SQL for a value in the spec's JSON."""

    def listed(kind: Type, items: Iterable[Any]) -> str:
        return f"[{', '.join(_default(kind, item) for item in items)}]"

    if value is None:
        return "NULL"
    match kind:
        case StructType():
            given = ((f, value.get(str(f.id), f.initial_default)) for f in kind.fields)
            parts = (f"{quoting.text(f.name)}: {_default(f.type, each)}" for f, each in given)
            text = f"{{{', '.join(parts)}}}"
        case ListType():
            text = listed(kind.element, value)
        case MapType():
            text = f"MAP({listed(kind.key, value['keys'])}, {listed(kind.value, value['values'])})"
        case _:
            text = quoting.text(str(value))
            text = f"unhex({text})" if schema.to_duckdb(kind) == "BLOB" else text
    return f"CAST({text} AS {schema.to_duckdb(kind)})"
