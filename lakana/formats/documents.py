"""JSON and JSON Lines: objects as rows, with nested values typed from all the rows."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import duckdb

from lakana.errors import ValidationError
from lakana.formats.files import FILE_NUMBER, File, Load, arguments
from lakana.formats.headers import distinct
from lakana.formats.kinds import Kind
from lakana.formats.options import LoadOptions
from lakana.formats.rules import ISO_DATES, Refusal, decide
from lakana.formats.survey import Column, Found, survey
from lakana.sql.quoting import identifier, text, texts

Shape: TypeAlias = "str | list[Shape] | dict[str, Shape]"
"""What DuckDB's `json_structure` gives: a type's name, a list of one shape, or an object."""
Steps: TypeAlias = tuple[int, ...]
"""The way to a value: positions of fields from 1, and 0 for each item of a list."""

_LONGEST_OBJECT = 16 << 20
_DEEPEST = 10
_MOST_FIELDS = 200
"""A nested object with more keys than this is a lookup, not a record, and stays JSON text."""
_SPELLED_DATES = (Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST, Kind.NAMED)
_NO_OBJECT = 'is not an object. Each row must be one, like {"id": 1}.'
_TOO_DEEP = "its values are nested too deeply. Flatten them."
_NUMBERS = {"BIGINT", "UBIGINT", "HUGEINT", "DOUBLE"}
# DuckDB parses numbers as doubles. In a row where that could change digits, each number is first
# turned into a string that begins with U+001F. The closing 0 keeps every match outside strings.
_AT_RISK = r"[\d.]{16}|\.\d*0[\s,}\]]|\.0000"
_UP_TO_NUMBER = r'((?:"(?:[^"\\]|\\.)*"|[^"\d-])*)(-?\d[\d.eE+-]*|-Infinity)'
_MARKED = rf"""regexp_replace(json::VARCHAR || '0', '{_UP_TO_NUMBER}', '\1"\\u001f\2"', 'g')"""
_GUARDED = f"if(regexp_matches(json, '{_AT_RISK}'), left({_MARKED}, -9), json::VARCHAR)"


def plan_documents(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[File],
    options: LoadOptions,
    existing: Mapping[str, str],
) -> Load:
    readings = list(map(_reading, files))
    shapes = [_shape(connection, *pair) for pair in zip(files, readings, strict=True)]
    each = (
        f"SELECT json, {file.number or 0} AS {FILE_NUMBER} FROM {reading}"
        for file, reading in zip(files, readings, strict=True)
    )
    objects = f"({' UNION ALL '.join(each)})"
    number = f", {FILE_NUMBER}" if files[0].number else ""
    shape = shapes[0] if len(files) == 1 else _shape(connection, files[0], objects)
    if not shape:
        if not existing:
            raise files[0].refusal(
                'the file has no fields, so its columns are not known. Add a row, like {"id": 1}.'
            )
        empty = ", ".join(f"NULL::{type_} AS {identifier(n)}" for n, type_ in existing.items())
        return Load(f"SELECT {empty}{number} FROM {objects} WHERE false")
    if len({key.lower() for key in shape}) < len(shape) or "" in shape:
        odd = next(a for a, b in zip(shape, distinct(list(shape)), strict=True) if a != b or not a)
        raise files[0].refusal(f"the key {odd!r} is empty or differs only in case. Rename it.")
    # What is nested but has been given a plain type is read as its JSON text.
    shape = {k: _tidied(v, _DEEPEST * (k.lower() in options.types)) for k, v in shape.items()}
    as_text = text(json.dumps(_as_text(shape)))
    rows = f"(SELECT from_json({_GUARDED}, {as_text}) AS doc{number} FROM {objects})"
    leaves = {steps: (name, type_) for steps, name, type_ in _leaves(shape)}
    columns = [
        Column(
            name,
            _values("doc", steps, type_, options),
            listed=0 in steps,
            existing=existing.get(name.lower()) if len(steps) == 1 else None,
            is_declared=len(steps) == 1 and name.lower() in options.types,
        )
        for steps, (name, type_) in leaves.items()
    ]
    found = survey(connection, rows, columns, LoadOptions(date_format=options.date_format)).found
    surveyed = dict(zip(leaves, zip(columns, found, strict=True), strict=True))
    hints: list[str] = []

    def built(value: str, shape: Shape, steps: Steps) -> str:
        if isinstance(shape, list):
            item = f"item{len(steps)}"
            return f"list_transform({value}, lambda {item}: {built(item, shape[0], (*steps, 0))})"
        if isinstance(shape, dict):
            fields = ", ".join(
                f"{text(key)}: {built(_field(value, n), inner, (*steps, n))}"
                for n, (key, inner) in enumerate(shape.items(), 1)
            )
            return f"CASE WHEN {value} IS NOT NULL THEN {{{fields}}} END"
        column, kinds = surveyed[steps]
        value = _leaf(value, shape, options)
        if _is_text(column, shape, kinds, options):
            if spelled := next((kinds[kind] for kind in _SPELLED_DATES if kind in kinds), None):
                hints.append(
                    f"Column {column.name!r} stays text. "
                    f"If {spelled.example!r} is a date, load with --date-format."
                )
            return value
        typed = decide(column, value, kinds, LoadOptions(date_format=options.date_format))
        if isinstance(typed, Refusal):
            raise typed.error(_located(files, column.name, typed.value), column.name)
        hints.extend(filter(None, [typed.hint]))
        return typed.sql

    chosen = ", ".join(
        f"{built(_field('doc', n), inner, (n,))} AS {identifier(key)}"
        for n, (key, inner) in enumerate(shape.items(), 1)
    )
    untyped = [
        column.name
        for steps, (column, kinds) in surveyed.items()
        if len(steps) == 1 and not kinds and not column.existing
    ]
    sql = f"SELECT {chosen}{number} FROM {rows}"
    partly = {steps[0] for steps, (_, type_) in leaves.items() if steps[1:] and type_ == "NULL"}
    types = connection.sql(sql).types if partly else []
    partly_typed = tuple(
        (key, _with_untyped(inner, types[n - 1]))
        for n, (key, inner) in enumerate(shape.items(), 1)
        if n in partly
    )
    return Load(sql, tuple(hints), tuple(untyped), partly_typed=partly_typed)


def _with_untyped(shape: Shape, type_: Any) -> str:
    """The DuckDB type that the shape was read as, but with its parts of only nulls untyped."""
    if isinstance(shape, list):
        return f"{_with_untyped(shape[0], type_.child)}[]"
    if isinstance(shape, dict):
        pairs = zip(shape.values(), type_.children, strict=True)
        fields = (f"{identifier(key)} {_with_untyped(inner, own)}" for inner, (key, own) in pairs)
        return f"STRUCT({', '.join(fields)})"
    return '"NULL"' if shape == "NULL" else str(type_)


def _is_text(column: Column, type_: str, found: Found, options: LoadOptions) -> bool:
    """JSON says what is a string, so a string becomes only what JSON cannot say: a date or NaN."""
    if column.existing or type_ not in ("VARCHAR", "JSON"):
        return False
    if type_ == "JSON" and (options.null or Kind.FLOAT_LOOKALIKE in found):
        return False  # the strings among its numbers may be only markers
    return not found.keys() <= ISO_DATES | {Kind.GIVEN, Kind.GIVEN_DIGITS}


def _reading(file: File) -> str:
    with file.text() as stream:
        layout = "array" if stream.read(4096).lstrip().startswith("[") else "unstructured"
    if layout == "array" and not file.tail().rstrip().endswith(b"]"):
        # DuckDB would load an array that was cut short after a comma.
        raise _malformed(file, "The array is never closed.")
    return (
        f"read_json_objects({arguments([file])}, format = '{layout}', "
        f"maximum_object_size = {_LONGEST_OBJECT})"
    )


def _shape(connection: duckdb.DuckDBPyConnection, file: File, objects: str) -> dict[str, Shape]:
    others = "min(left(json, 60)) FILTER (NOT starts_with(json, '{'))"
    repeats = "min(left(json, 60)) FILTER (list_unique(json_keys(json)) < len(json_keys(json)))"
    # Merging structures takes memory for every row, so it is given one row of each structure.
    alike = "json_structure(json), len(json_keys(json))"
    numbered = f"(SELECT json, row_number() OVER () AS n FROM {objects})"
    unlike = f"SELECT any_value(json) AS json, min(n) AS n FROM {numbered} GROUP BY {alike}"
    merged = "(json_structure(to_json(list(json ORDER BY n))) -> 0)::VARCHAR"
    query = f"SELECT {merged}, {others}, {repeats} FROM ({unlike})"
    try:
        ((structure, other, repeat),) = connection.sql(query).fetchall()
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        raise _malformed(file, str(error)) from None
    if other:
        raise file.refusal(f"{other!r} {_NO_OBJECT}")
    if repeat:
        raise file.refusal(f"the object {repeat!r} has a key twice. Remove or rename one.")
    try:
        shape = json.loads(structure or "{}")
    except RecursionError:
        raise file.refusal(_TOO_DEEP) from None
    return shape if isinstance(shape, dict) else {}


def _malformed(file: File, message: str) -> ValidationError:
    """DuckDB names no line, so the file is parsed again to find it."""
    if "maximum_object_size" in message:
        return file.refusal(f"an object is over {_LONGEST_OBJECT >> 20} MiB. Write one to a row.")
    with file.text() as stream:
        content = stream.read(4 * _LONGEST_OBJECT)
    position, decoder, start = 0, json.JSONDecoder(parse_int=str), re.compile(r"\S")
    try:
        while len(content) < 4 * _LONGEST_OBJECT and (value := start.search(content, position)):
            row, position = decoder.raw_decode(content, value.start())
            if not isinstance(row, dict | list):
                line = content.count("\n", 0, position) + 1
                return file.refusal(
                    f"{content[value.start() : position][:60]!r} {_NO_OBJECT}", line
                )
    except json.JSONDecodeError as error:
        if "\0" in content[error.pos : error.pos + 2]:
            return file.not_encoded(error.lineno)
        if content.startswith(("#", "//", "/*", "```"), error.pos):
            return file.refusal("a comment or a code fence is not JSON. Remove it.", error.lineno)
        return file.refusal(f"not valid JSON: {error.msg}. Correct the file.", error.lineno)
    except RecursionError:
        return file.refusal(_TOO_DEEP)
    reason = re.sub(r'^.*? Error: | in file ".*"| Try auto-.*', "", message.splitlines()[0])
    return file.refusal(f"{reason.strip(' .')}. Correct the file.")


def _located(files: Sequence[File], name: str, value: str) -> str:
    """The file and line of a value."""
    member = re.compile(rf'"{re.escape(name.rpartition(".")[2])}"\s*:\s*"?{re.escape(value)}')
    for file in files:
        with file.text() as lines:
            for number, line in enumerate(lines, 1):
                if member.search(line):
                    return f"{file.label}:{number}"
    return files[0].label


def _tidied(shape: Shape, depth: int = 0) -> Shape:
    if depth >= _DEEPEST and not isinstance(shape, str):
        return "JSON"
    if isinstance(shape, list):
        return [_tidied(shape[0], depth + 1)]
    if isinstance(shape, dict):
        if "" in shape or not len(shape) == len({key.lower() for key in shape}) <= _MOST_FIELDS:
            return "JSON"
        return {key: _tidied(inner, depth + 1) for key, inner in shape.items()}
    return shape


def _as_text(shape: Shape) -> Shape:
    if isinstance(shape, list):
        return [_as_text(shape[0])]
    if isinstance(shape, dict):
        return {key: _as_text(inner) for key, inner in shape.items()}
    return "VARCHAR"


def _leaves(shape: Shape, steps: Steps = (), name: str = "") -> Iterator[tuple[Steps, str, str]]:
    if isinstance(shape, list):
        yield from _leaves(shape[0], (*steps, 0), name)
    elif isinstance(shape, dict):
        for position, (key, inner) in enumerate(shape.items(), 1):
            yield from _leaves(inner, (*steps, position), f"{name}.{key}" if name else key)
    else:
        yield steps, name, shape


def _field(value: str, position: int) -> str:
    return f"struct_extract_at({value}, {position})"


def _leaf(value: str, type_: str, options: LoadOptions) -> str:
    if type_ == "JSON":
        unmarked = r"""'^\x1f|"\\u001[fF]([^"]*)"', '\1', 'g'"""
        value = f"regexp_replace({value}, {unmarked})"
    elif type_ in _NUMBERS:
        value = f"replace({value}, chr(31), '')"
    return f"if({value} IN {texts(options.null)}, NULL, {value})" if options.null else value


def _values(value: str, steps: Steps, type_: str, options: LoadOptions) -> str:
    """The text at the end of the steps; a flat list of texts if they lead through lists."""
    if not steps:
        return _leaf(value, type_, options)
    if steps[0]:
        return _values(_field(value, steps[0]), steps[1:], type_, options)
    item = f"item{len(steps)}"
    items = f"list_transform({value}, lambda {item}: {_values(item, steps[1:], type_, options)})"
    return f"flatten({items})" if 0 in steps[1:] else items
