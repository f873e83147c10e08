"""Plans the loading of files: one SELECT that gives their rows, or a refusal that says why not."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

import duckdb
from msgspec.structs import replace

from lakana.errors import ValidationError
from lakana.formats.delimited import plan_delimited
from lakana.formats.documents import plan_documents
from lakana.formats.files import File, Load
from lakana.formats.layout import layout_of
from lakana.formats.options import LoadOptions
from lakana.sql import quoting

__all__ = ["Load", "plan_load"]

_FORMATS = {
    suffix: suffixes[0]
    for suffixes in (("csv", "txt"), ("tsv", "tab"), ("json", "jsonl", "ndjson"), ("parquet", "pq"))
    for suffix in suffixes
}
_DATE_WORDS = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d"}
_WIDENING = ({"tinyint", "smallint", "integer", "bigint"}, {"float", "double"})


def plan_load(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[str],
    options: LoadOptions,
    scratch: Path,
    *,
    existing: Mapping[str, str] = {},
    labels: Mapping[str, str] = {},
) -> Load:
    """Reads the files through once, so that the SELECT cannot fail on their data.

    `existing` is the DuckDB type of each column of the table that the rows will join, and `labels`
    the name to show for each file.
    """
    if not files:
        raise ValidationError("There is no file to load. Name at least one.")
    options = _checked(connection, options)
    existing = {name.lower(): str(connection.sqltype(type_)) for name, type_ in existing.items()}
    layouts, documents, loads = [], [], []
    for path in files:
        file = File(path, labels.get(path, path))
        format, file = _format(file, options), file.unpacked(scratch)
        if options.encoding and format != "parquet":
            file = file.as_utf8(scratch, options.encoding)
        if format == "parquet":
            loads.append((file.label, _plan_parquet(connection, file)))
        elif format == "json":
            documents.append(file)
        else:
            layouts.append(layout_of(file, options, "\t" if format == "tsv" else ","))
    if layouts:
        existing = _types(connection, loads) | existing
        loads.append(
            (layouts[0].file.label, plan_delimited(connection, layouts, options, existing, scratch))
        )
    if documents:
        existing = _types(connection, loads) | existing
        loads.append((documents[0].label, plan_documents(connection, documents, options, existing)))
    if len(loads) > 1:
        _types(connection, loads)
    return Load(
        " UNION ALL BY NAME ".join(load.sql for _, load in loads),
        tuple(hint for _, load in loads for hint in load.hints),
    )


def _checked(connection: duckdb.DuckDBPyConnection, options: LoadOptions) -> LoadOptions:
    delimiter = "\t" if options.delimiter in ("\\t", "tab") else options.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0'):
        raise ValidationError(f"--delimiter is {delimiter!r}. Use one character, such as ; or tab.")
    if options.decimal not in (None, ".", ","):
        raise ValidationError(f"--decimal is {options.decimal!r}. Use a comma or a point.")
    if (options.skip or 0) < 0:
        raise ValidationError(f"--skip is {options.skip}. Use a number of lines, from 0.")
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding or "utf-8")
    except LookupError:
        raise ValidationError(
            f"--encoding is {options.encoding!r}. Use a name such as cp1252 or utf-16."
        ) from None
    date = options.date_format
    if date and "%" not in date:
        date = re.sub("|".join(_DATE_WORDS), lambda word: _DATE_WORDS[word[0]], date.lower())
    if date:
        try:
            connection.sql(f"SELECT try_strptime('', {quoting.text(date)})").fetchall()
            usable = re.search("%-?[Yy]", date) and "%n" not in date
        except duckdb.Error:
            usable = False
        if not usable:
            raise ValidationError(
                f"--date-format is {options.date_format!r}. Use a pattern such as %d/%m/%Y."
            )
    return replace(options, delimiter=delimiter, date_format=date)


def _format(file: File, options: LoadOptions) -> str:
    suffixes = [PurePath(n.lower().removesuffix(".gz")).suffix[1:] for n in (file.path, file.label)]
    wanted = [options.format.lower()] if options.format else suffixes
    format = next((_FORMATS[name] for name in wanted if name in _FORMATS), None)
    if format is None:
        raise file.refusal(
            f"{wanted[-1]!r} is not a format that Lakana loads. Save the file as CSV, or name its "
            "format with --format csv, tsv, json, jsonl or parquet."
        )
    return format


def _plan_parquet(connection: duckdb.DuckDBPyConnection, file: File) -> Load:
    rows = f"read_parquet({quoting.files([file.path])}, hive_partitioning = false)"
    try:
        connection.sql(f"SELECT max(hash(COLUMNS(*))) FROM {rows}").fetchall()
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error as error:
        reason = str(error).splitlines()[0].replace(file.path, file.label)
        raise file.refusal(f"cannot be read as Parquet ({reason}). Export it again.") from None
    return Load(f"SELECT * FROM {rows}")


def _types(
    connection: duckdb.DuckDBPyConnection, loads: Sequence[tuple[str, Load]]
) -> dict[str, str]:
    """Each column's type. Files must agree, since a union would cast with loss and say nothing."""
    seen: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for label, load in loads:
        rows = connection.sql(load.sql)
        for name, type_ in zip(rows.columns, map(str, rows.types), strict=True):
            if type_ != '"NULL"':
                seen[name.lower()].append((label, type_))
    for name, ((first, expected), *others) in seen.items():
        for label, type_ in others:
            pair = {expected.lower(), type_.lower()}
            if len(pair) > 1 and not any(pair <= family for family in _WIDENING):
                raise ValidationError(
                    f"{label}: column {name!r} is {type_}, but {expected} in {first}. "
                    "Load the files into separate tables and join them with a cast."
                )
    return {name: types[0][1] for name, types in seen.items()}
