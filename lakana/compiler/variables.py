"""Variables: those of lakana.yaml, and those given to a command, each as a typed constant."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import msgspec

from lakana.project import document, values
from lakana.project.document import Node
from lakana.project.problems import Fault, Report
from lakana.records import Record
from lakana.sql import parameters
from lakana.sql.tokens import fold

_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")
_DAY = r"\d{4}-\d\d-\d\d"
_KINDS: tuple[tuple[str, str, Callable[[str], parameters.Value]], ...] = (
    ("true or false", "(?i:true|false)", lambda text: text.lower() == "true"),
    # With a leading zero it is a code, such as a postcode.
    ("a number", r"[-+]?(?:0|[1-9]\d{0,37})", int),
    ("a number", r"[-+]?(?:0|[1-9]\d{0,19})?\.\d{1,18}", Decimal),
    ("a number", r"[-+]?\d+(?:\.\d*)?[eE][-+]?\d{1,2}", float),
    ("a date or time", _DAY, date.fromisoformat),
    ("a date or time", _DAY + r"[T ]\d\d:\d\d[-+:.\dZ]*", datetime.fromisoformat),
)
_TEXT, _LIST, _NULL = "text", "a list", "null"


class Variable(Record, frozen=True):
    kind: str
    """As a message names it."""
    sql: str


@values.shaped(values.mapping_of({"type": ["string", "number", "boolean", "array", "null"]}))
def read_variables(node: Node, report: Report) -> dict[str, Variable]:
    found: dict[str, Variable] = {}
    for name, entry in values.entries(node).items():
        if not _NAME.fullmatch(name):
            report.add(entry.line, f"{name[:80]!r} cannot name a variable. Use a_name like_this.")
        elif fold(name) in found:
            report.add(entry.line, f"{name} and another variable differ only in case. Keep one.")
        else:
            found[fold(name)] = report.attempt(of_node, entry) or Variable(_NULL, "NULL")
    return found


def with_given(
    declared: Mapping[str, Variable], given: Mapping[str, str], report: Report
) -> dict[str, Variable]:
    """A value that is given as text takes the kind of the one that it replaces."""
    found = dict(declared)
    for name, text in given.items():
        kind = declared[fold(name)].kind if fold(name) in declared else _NULL
        node = Node(text, 1, name, quoted=kind == _TEXT)
        if kind != _TEXT and text.startswith("["):
            with suppress(Fault):
                node = document.load(text, name, Report("", []))
        variable = report.attempt(of_node, node) or Variable(kind, "NULL")
        if kind in (variable.kind, _NULL):
            found[fold(name)] = variable
        else:
            cause = f"The variable {name} is {kind}, and was given {text[:80]!r}."
            report.add(1, f"{cause} Give {kind}{', like [a, b]' * (kind == _LIST)}.")
    return found


def as_given(node: Node) -> str:
    """A value of a YAML file, as `--var` would have it."""
    if isinstance(node.value, list):
        items = (
            msgspec.json.encode(item.value).decode()
            if item.quoted or of_node(item).kind in (_TEXT, _NULL)
            else as_given(item)
            for item in node.value
        )
        return f"[{', '.join(items)}]"
    return values.literal(node)


def of_node(node: Node) -> Variable:
    """The value, in the type that it looks like. One in quotes is text."""
    if node.value is None:
        return Variable(_NULL, "NULL")
    if isinstance(node.value, dict):
        raise values.wrong(node, "Give a variable one value, or a list.")
    if isinstance(node.value, list):
        return Variable(_LIST, f"[{', '.join(of_node(item).sql for item in node.value)}]")
    for kind, pattern, read in () if node.quoted else _KINDS:
        if re.fullmatch(pattern, node.value, re.ASCII):
            try:
                return Variable(kind, _constant(read(node.value)))
            except ValueError:
                raise values.wrong(node, "No calendar has it. Correct it, or add quotes.") from None
    return Variable(_TEXT, parameters.constant(values.literal(node) if node.value else ""))


def _constant(value: parameters.Value) -> str:
    """A bare whole number would mean a column's position after ORDER BY or GROUP BY."""
    sql = parameters.constant(value)
    if type(value) is int:
        size = abs(value).bit_length()
        return f"CAST({sql} AS {'INTEGER' if size < 32 else 'BIGINT' if size < 64 else 'HUGEINT'})"
    return sql
