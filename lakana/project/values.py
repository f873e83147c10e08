"""Readers of a setting's value. Each takes a node and returns the value or raises a Fault."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from lakana import durations, names
from lakana.project.document import CURLY_QUOTES, Node
from lakana.project.problems import Fault, Problem, Report

Reader = Callable[[Node], Any]
Shape = dict[str, Any]
"""A JSON Schema."""
Word = TypeVar("Word", bound=str)
Read = TypeVar("Read", bound=Callable[..., Any])

NUMBER = r"-?[0-9]{1,18}(?:\.[0-9]{1,9})?"
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
TEXT: Shape = {"type": ["string", "number", "boolean"]}
"""Every scalar is read as text, whatever an editor takes it for."""


def shaped(shape: Shape) -> Callable[[Read], Read]:
    """Tells `lakana schema` what a reader takes. One that does not is shown as taking anything."""

    def mark(read: Read) -> Read:
        vars(read)["shape"] = shape
        return read

    return mark


def shape_of(read: Callable[..., Any]) -> Shape:
    shape: Shape = getattr(read.func if isinstance(read, partial) else read, "shape", {})
    return shape


def nullable(shape: Shape) -> Shape:
    """An empty value is the same as none."""
    if "enum" in shape or "anyOf" in shape:
        key, empty = ("enum", None) if "enum" in shape else ("anyOf", {"type": "null"})
        return shape | {key: [*shape[key], empty]}
    kinds = [kind] if isinstance(kind := shape.get("type", []), str) else kind
    return shape | {"type": list(dict.fromkeys([*kinds, "null"]))} if kinds else shape


def object_of(readers: Mapping[str, Reader]) -> Shape:
    properties = {key: nullable(shape_of(read)) for key, read in readers.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def mapping_of(shape: Shape) -> Shape:
    return {"type": "object", "additionalProperties": nullable(shape)}


def one_or_list(shape: Shape) -> Shape:
    return {"anyOf": [shape, {"type": "array", "items": shape}]}


def either(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} or {last}" if most else last


def wrong(node: Node, next_step: str) -> Fault:
    return Fault(node.line, f"{node.label} is {_shown(node)}. {next_step}")


def _shown(node: Node) -> str:
    if isinstance(node.value, str):
        return repr(node.value if len(node.value) <= 80 else node.value[:77] + "...")
    if not node.value:
        return "empty"
    return "a list" if isinstance(node.value, list) else "a set of keys and values"


def entries(node: Node) -> dict[str, Node]:
    if node.value is not None and not isinstance(node.value, dict):
        raise wrong(node, "Write it as keys and values, with a space after each colon.")
    return node.value or {}


def fields(node: Node, readers: Mapping[str, Reader], report: Report) -> dict[str, Any]:
    """The sound values of a mapping with known keys. An empty value is the same as none."""
    found = {}
    for key, entry in (report.attempt(entries, node) or {}).items():
        if key not in readers:
            hint = names.suggestion(key, readers)
            if entry.value is None:
                hint += " Add a space after a colon, and quotes around text with a comma."
            report.add(
                entry.line, f"{key!r} is not a key of {node.label}.{hint} Use {either(readers)}."
            )
        elif entry.value is not None:
            found[key] = report.attempt(readers[key], entry)
    return {key: value for key, value in found.items() if value is not None}


def sound_fields(node: Node, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """As `fields`, but the first problem is raised."""
    problems: list[Problem] = []
    found = fields(node, readers, Report("", problems))
    if problems:
        raise Fault(problems[0].line, problems[0].message)
    return found


def section(readers: Mapping[str, Reader], report: Report) -> Reader:
    return shaped(object_of(readers))(lambda node: fields(node, readers, report))


def require(node: Node, *keys: str) -> None:
    if missing := [key for key in keys if key not in entries(node) or not node.get(key)]:
        raise Fault(node.line, f"{node.label} has no {' and no '.join(missing)}. Add it.")


def itself(node: Node) -> Node:
    return node


@shaped(TEXT)
def prose(node: Node) -> str:
    if not isinstance(node.value, str):
        raise wrong(node, "It must be text: put it in quotes.")
    return node.value.strip()


@shaped(TEXT)
def literal(node: Node) -> str:
    """Text that a program will match, where a curly quote would silently become part of it."""
    if not isinstance(node.value, str):
        raise wrong(node, "It must be text: put it in quotes.")
    if not node.quoted and node.value[0] in CURLY_QUOTES:
        raise wrong(node, "Replace the curly quotes with straight ones.")
    return node.value


@shaped(TEXT)
def name(node: Node) -> str:
    text = literal(node)
    if not text.strip() or "\0" in text:
        raise wrong(node, "Give a name.")
    return text


def items(node: Node) -> list[Node]:
    """A list. One value alone is a list of one."""
    if isinstance(node.value, list):
        label = f"An item of {node.label}"
        return [Node(item.value, item.line, label, item.quoted) for item in node.value]
    if isinstance(node.value, dict) or (not node.quoted and "," in (node.value or "")):
        raise wrong(node, "Write a list in brackets, like [a, b].")
    return [node]


def list_of(read: Callable[[Node], Any]) -> Callable[[Node], tuple[Any, ...]]:
    listing = shaped(one_or_list(shape_of(read)))
    return listing(lambda node: tuple(dict.fromkeys(map(read, items(node)))))


@shaped(one_or_list(TEXT))
def columns(node: Node) -> tuple[str, ...]:
    found = {names.key(column): column for column in map(name, items(node))}
    if not found:
        raise wrong(node, "Name at least one column.")
    return tuple(found.values())


@shaped(TEXT)
def table_name(node: Node) -> str:
    parts = name(node).split(".")
    if len(parts) < 2 or not all(part.strip() for part in parts):
        raise wrong(node, "Name a table with its namespace, like raw.orders.")
    return ".".join(parts)


@shaped(TEXT)
def secret_name(node: Node) -> str:
    text = literal(node)
    if not re.fullmatch(r"[^\s:\x00-\x1f\x7f-\x9f]{1,255}", text):
        # Not shown: it may be the address or password that belongs in the secret.
        raise Fault(
            node.line,
            f"{node.label} must be the name of a secret: 1 to 255 characters, with no space, "
            "control character or colon. Store the values with `lakana secret create`.",
        )
    return text


def choice(words: Iterable[Word]) -> Callable[[Node], Word]:
    allowed = list(words)

    @shaped({"enum": [str(word) for word in allowed]})
    def read(node: Node) -> Word:
        for word in allowed:
            if word == node.value:
                return word
        raise wrong(node, f"Use {either(allowed)}.")

    return read


@shaped({"enum": [True, False, *_FLAGS]})
def flag(node: Node) -> bool:
    if not isinstance(node.value, str) or node.value.lower() not in _FLAGS:
        raise wrong(node, "Use true or false.")
    return _FLAGS[node.value.lower()]


@shaped({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"})
def whole(node: Node) -> int:
    if not isinstance(node.value, str) or not re.fullmatch("[0-9]{1,18}", node.value):
        raise wrong(node, "Use a whole number, 0 or more, in digits alone.")
    return int(node.value)


@shaped(TEXT)
def duration(node: Node) -> float:
    try:
        return durations.parse(node.value if isinstance(node.value, str) else "")
    except ValueError as error:
        raise Fault(node.line, f"{node.label} is {_shown(node)}, which {error}.") from None


@shaped(TEXT)
def positive_duration(node: Node) -> float:
    if (seconds := duration(node)) == 0:
        raise wrong(node, "Use a duration above zero.")
    return seconds
