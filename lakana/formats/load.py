"""Plans the loading of files: one SELECT that gives their rows, or a refusal that says why not."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

import duckdb
from msgspec.structs import replace

from lakana import names
from lakana.errors import ValidationError
from lakana.formats import parquet, workbooks
from lakana.formats.delimited import plan_delimited
from lakana.formats.documents import plan_documents
from lakana.formats.files import FILE_NUMBER, File, Load
from lakana.formats.layout import layout_of
from lakana.formats.options import LoadOptions
from lakana.formats.partitions import partition_of, with_partitions
from lakana.sql import quoting

__all__ = ["Load", "plan_load"]

_FORMATS = {
    suffix: suffixes[0]
    for suffixes in (
        *(("csv", "txt"), ("tsv", "tab"), ("json", "jsonl", "ndjson")),
        *(("parquet", "pq"), ("xlsx", "xlsm")),
    )
    for suffix in suffixes
}
_DATE_WORDS = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d"}
_NULL = '"NULL"'
_DECLARABLE = (
    "VARCHAR|BIGINT|INTEGER|DECIMAL.*\\)|DOUBLE|FLOAT|BOOLEAN|DATE|TIME|TIMESTAMP( WITH.*E)?|UUID"
)
_WIDENING = ({"tinyint", "smallint", "integer", "bigint"}, {"float", "double"})


def plan_load(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[str],
    options: LoadOptions,
    scratch: Path,
    *,
    existing: Mapping[str, str] = {},
    labels: Mapping[str, str] = {},
    root: str = "",
    guess: bool = False,
    label_column: str | None = None,
) -> Load:
    """Reads the files through once, so that the SELECT cannot fail on their data.

    `existing` is the DuckDB type of each column of the table that the rows will join, and `labels`
    the name to show for each file. Folders of a label that are named `column=value` become
    columns, but for those in `root`. A `label_column` has each row's label.

    With `guess`, only the first rows of a long CSV file are read. If the load `is_guess`, its
    SELECT gives the same rows in half the time, or fails: plan again then, without `guess`.
    """
    if not files:
        raise ValidationError("There is no file to load. Name at least one.")
    options = _checked(connection, options)
    existing = {name.lower(): str(connection.sqltype(type_)) for name, type_ in existing.items()}
    existing |= options.types
    inner = [labels.get(path, path).removeprefix(root) for path in files]
    in_partitions = any(map(partition_of, inner))
    layouts, documents, loads = [], [], []
    for number, path in enumerate(files, 1):
        file = File(path, labels.get(path, path), number if in_partitions or label_column else None)
        format, file = _format(file, options), file.unpacked(scratch)
        if options.encoding and format not in ("parquet", "xlsx"):
            file = file.as_utf8(scratch, options.encoding)
        if format == "parquet":
            loads.append((file.label, _plan_parquet(connection, file, options)))
        elif format == "json":
            documents.append(file)
        elif format == "xlsx":
            sheet = workbooks.as_csv(connection, file, options, scratch)
            layouts.append(layout_of(sheet, replace(options, delimiter=",", quote=None), ","))
        else:
            layouts.append(layout_of(file, options, "\t" if format == "tsv" else ","))
    if layouts:
        known = _types(connection, loads) | existing
        load = plan_delimited(connection, layouts, options, known, scratch, guess and not documents)
        loads.append((layouts[0].file.label, load))
    if documents:
        known = _types(connection, loads) | existing
        load = plan_documents(connection, documents, options, known)
        loads.append((documents[0].label, load))
    if len(loads) > 1 or not (layouts or documents):
        load = _together(connection, loads, existing)
    if label_column:
        load = _labelled(connection, load, label_column, [labels.get(f, f) for f in files])
    if in_partitions or label_column:
        load = with_partitions(connection, load, inner, options, existing)
    if options.types:
        columns = [name.lower() for name in connection.sql(load.sql).columns]
        if unknown := [name for name in options.types if name not in columns]:
            hint = names.suggestion(unknown[0], columns)
            raise ValidationError(f"--type names {unknown[0]!r}, which is not a column.{hint}")
    return load


def _labelled(
    connection: duckdb.DuckDBPyConnection, load: Load, column: str, labels: Sequence[str]
) -> Load:
    if column in map(str.lower, connection.sql(load.sql).columns):
        raise ValidationError(f"The column {column!r} is for each row's file. Rename yours.")
    label = f"{quoting.texts(labels)}[{FILE_NUMBER}] AS {quoting.identifier(column)}"
    return replace(load, sql=f"SELECT *, {label} FROM ({load.sql})")


def _together(
    connection: duckdb.DuckDBPyConnection,
    loads: Sequence[tuple[str, Load]],
    existing: Mapping[str, str],
) -> Load:
    """One load of them all, in which what has no type yet is text."""
    typed = _types(connection, loads)
    sql = " UNION ALL BY NAME ".join(load.typeless for _, load in loads)
    rows, known = connection.sql(sql), {*typed, *existing}
    casts = [
        f"{quoting.identifier(name)}::{existing.get(name.lower()) or _as_text(type_)} "
        f"AS {quoting.identifier(name)}"
        for name, type_ in zip(rows.columns, map(str, rows.types), strict=True)
        if type_ == _NULL or (_NULL in type_ and name.lower() not in existing)
    ]
    return Load(
        f"SELECT * REPLACE ({', '.join(casts)}) FROM ({sql})" if casts else sql,
        tuple(hint for _, load in loads for hint in load.hints),
        tuple(name for name in rows.columns if name.lower() not in known),
        any(load.is_guess for _, load in loads),
    )


def _as_text(type_: str) -> str:
    return re.sub(r'"NULL"(?! )', "VARCHAR", type_)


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
    if options.quote not in (None, "none", '"', "'") or (options.quote or "") == delimiter:
        raise ValidationError(f"""--quote is {options.quote!r}. Use none, " or '.""")
    types = {name.lower(): _type(connection, name, type_) for name, type_ in options.types.items()}
    return replace(options, delimiter=delimiter, date_format=date, types=types)


def _type(connection: duckdb.DuckDBPyConnection, column: str, given: str) -> str:
    with suppress(duckdb.Error):
        if re.fullmatch(r"[\w ]+(\([\d, ]+\))?", given) and re.fullmatch(
            _DECLARABLE, found := str(connection.sqltype(given))
        ):
            return found
    raise ValidationError(
        f"--type gives {column!r} the type {given!r}. Use VARCHAR, BIGINT, INTEGER, DECIMAL(18,2), "
        "DOUBLE, BOOLEAN, DATE, TIME, TIMESTAMP, TIMESTAMPTZ or UUID."
    )


def _format(file: File, options: LoadOptions) -> str:
    suffixes = [PurePath(n.lower().removesuffix(".gz")).suffix[1:] for n in (file.path, file.label)]
    wanted = [options.format.lower()] if options.format else suffixes
    format = next((_FORMATS[name] for name in wanted if name in _FORMATS), None)
    if format is None:
        raise file.refusal(
            f"{wanted[-1]!r} is not a format that Lakana loads. Save the file as CSV, or name its "
            "format with --format csv, tsv, json, jsonl, parquet or xlsx."
        )
    return format


def _plan_parquet(connection: duckdb.DuckDBPyConnection, file: File, options: LoadOptions) -> Load:
    path = quoting.files([file.path])
    try:
        source = parquet.exact(
            connection,
            path,
            lambda more: f"read_parquet({path}, hive_partitioning = false{more})",
            options.types,
            ", or load with --type {}={} to take them so",
        )
        rows = connection.sql(f"FROM {source}")
        found = dict(zip(rows.columns, map(str, rows.types), strict=True))
        chosen = [_declared(name, type_, options) for name, type_ in found.items()]
        chosen += [f"{file.number} AS {FILE_NUMBER}"] if file.number else []
        sql = f"SELECT {', '.join(chosen)} FROM {source}"
        connection.sql(f"SELECT max(hash(COLUMNS(*))) FROM ({sql})").fetchall()
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error as error:
        reason = str(error).splitlines()[0].replace(file.path, file.label)
        if own := re.match("Invalid Input Error: (The column .*)", reason):
            raise file.refusal(own[1]) from None
        raise file.refusal(f"cannot be read as Parquet ({reason}). Export it again.") from None
    return Load(sql, untyped=tuple(name for name, type_ in found.items() if type_ == _NULL))


def _declared(name: str, own: str, options: LoadOptions) -> str:
    """The column as the type that the user gave it, if no value changes by that."""
    column, wanted = quoting.identifier(name), options.types.get(name.lower(), own)
    if wanted == own:
        return column
    cast = f"TRY_CAST({column} AS {wanted})"
    if own == _NULL or wanted == "VARCHAR":
        return f"{cast} AS {column}"
    message = quoting.text(f"The column {name!r} has a value that {wanted} changes. Change --type.")
    is_same = f"TRY_CAST({cast} AS {own}) IS NOT DISTINCT FROM {column}"
    return f"if({is_same}, {cast}, error({message})) AS {column}"


def _types(
    connection: duckdb.DuckDBPyConnection, loads: Sequence[tuple[str, Load]]
) -> dict[str, str]:
    """Each column's type. Files must agree, since a union would cast with loss and say nothing."""
    seen: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for label, load in loads:
        rows = connection.sql(load.sql)
        for name, type_ in zip(rows.columns, map(str, rows.types), strict=True):
            if name not in load.untyped:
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
