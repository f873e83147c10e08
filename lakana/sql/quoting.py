"""Names and values as SQL text. Nothing of a user's enters SQL any other way."""

import glob
from collections.abc import Iterable


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def identifiers(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def table(name: str) -> str:
    return ".".join(map(identifier, name.split(".")))


def text(value: str) -> str:
    if "\0" in value:
        return "(" + " || chr(0) || ".join(map(text, value.split("\0"))) + ")"
    return "'" + value.replace("'", "''") + "'"


def texts(values: Iterable[str]) -> str:
    return "[" + ", ".join(map(text, values)) + "]"


def files(locations: Iterable[str]) -> str:
    """A list of exactly these files. DuckDB takes every path as a glob."""
    return texts(map(glob.escape, locations))


def subquery(query: str) -> str:
    """The line break keeps a closing comment from swallowing the bracket."""
    return f"({query}\n)"


def same(columns: Iterable[str]) -> str:
    """A condition: the rows `old` and `new` agree in these columns, NULLs included."""
    quoted = map(identifier, columns)
    return " AND ".join(f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in quoted)
