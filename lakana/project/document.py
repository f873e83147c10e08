"""YAML as a tree that knows its lines.

Every scalar stays text until its key says what it is, so `no`, `010` and `1:30` are never
turned into something else.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from lakana.project.problems import Fault, Report
from lakana.records import Record

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_CHARACTERS = 4_000_000
_NULLS = ("", "~", "null", "Null", "NULL")
CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_HINTS = (
    (re.compile("^ *```"), "Remove the Markdown code fences."),
    (re.compile(r"^ *\t"), "Indent with spaces, not tabs."),
    (re.compile("[\u00a0\u3000]"), "Replace the non-breaking spaces with plain ones."),
    (re.compile(f"[{CURLY_QUOTES}]"), "Replace the curly quotes with straight ones."),
    (re.compile(r"(?:[:\[,-]|^) *[*@%`]"), "Add quotes around a value that begins with * or @."),
    (re.compile(r": [^\"'{\[]*: "), "Add quotes around a value that has a colon in it."),
)


class Node(Record, frozen=True):
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    """Of its key, if it has one."""
    label: str
    """What a message calls it."""
    quoted: bool = False

    def get(self, key: str) -> "Node | None":
        """The entry of a mapping, unless it is missing or empty."""
        entry = self.value.get(key) if isinstance(self.value, dict) else None
        return None if entry is None or entry.value is None else entry

    def line_of(self, key: str) -> int:
        return (self.get(key) or self).line


def load(text: str, label: str, report: Report, first_line: int = 1) -> Node:
    builder = _Builder(text, report, first_line)
    try:
        return builder.document(label)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        raise builder.malformed(error.problem or "", marks or [0]) from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.encode().count(b"\n", 0, error.position)
        raise Fault(line, "The YAML has a control character in it. Remove it.") from None


def merged(base: Node, overlay: Node) -> Node:
    """Mappings merge at every depth. Anything else in the overlay replaces what was there."""
    if not (isinstance(base.value, dict) and isinstance(overlay.value, dict)):
        return overlay
    entries = dict(base.value)
    for key, entry in overlay.value.items():
        entries[key] = merged(entries[key], entry) if key in entries else entry
    return Node(entries, base.line, base.label)


class _Builder:
    """Builds from events, so that it can stop at a limit before the work is done."""

    def __init__(self, text: str, report: Report, first_line: int) -> None:
        self._text, self._report, self._first_line = text, report, first_line
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._count = self._size = self._deepest = 0

    def document(self, label: str) -> Node:
        root = Node(None, self._first_line, label)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, label, None, 0)
                if node.value is not None and root.value is not None:
                    raise Fault(node.line, "A second YAML document begins. Remove the '---'.")
                root = root if node.value is None else node
        return root

    def malformed(self, cause: str, suspects: list[int]) -> Fault:
        lines = self._text.split("\n")
        suspects = [min(index, len(lines) - 1) for index in suspects]
        # A colon with no plain space after it is noticed only on the next line.
        if suspects[0] and ":\u00a0" in lines[suspects[0] - 1]:
            suspects.insert(0, suspects[0] - 1)
        index, hint = next(
            (
                (index, hint)
                for index in suspects
                for pattern, hint in _HINTS
                if pattern.search(lines[index])
            ),
            (suspects[0], "Check the indentation, quotes and brackets here and just above."),
        )
        return Fault(self._first_line + index, f"This is not valid YAML ({cause}). {hint}")

    def _node(self, event: Any, label: str, key_line: int | None, depth: int) -> Node:
        line = key_line or self._line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.malformed(
                    "an alias with no anchor", [self._line(event) - self._first_line]
                )
            node, count, size, height = self._anchors[event.anchor]
            self._grow(line, count, size, depth + height)
            return Node(node.value, line, label, node.quoted)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise Fault(line, f"{label} has the YAML tag {event.tag}. Remove it, or add quotes.")
        count, size = self._count, self._size
        self._grow(line, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            quoted = bool(event.style or event.tag)
            value = event.value if quoted or event.value not in _NULLS else None
            node = Node(value, line, label, quoted)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, label, None, depth + 1) for item in self._inside()]
            node = Node(items, line, label)
        else:
            node = Node(self._entries(depth + 1), line, label)
        if event.anchor:
            grown = self._count - count, self._size - size, self._deepest - depth
            self._anchors[event.anchor] = (node, *grown)
        return node

    def _entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key in self._inside():
            line = self._line(key)
            if not isinstance(key, yaml.ScalarEvent):
                raise Fault(line, "A key must be a name. Add quotes around text with { or [ in it.")
            if not key.style and key.value[:1].isspace():
                raise self.malformed("odd indentation", [line - self._first_line])
            self._grow(line, 0, len(key.value), depth)
            node = self._node(next(self._events), key.value, line, depth)
            if key.value == "<<" and not key.style:
                for parent in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(parent.value, dict):
                        raise Fault(line, "<< takes keys and values. Give it an alias of some.")
                    inherited = parent.value | inherited
            elif first := entries.get(key.value):
                self._report.add(line, f"{key.value} is also on line {first.line}. Keep one.")
            else:
                entries[key.value] = node
        return inherited | entries

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _grow(self, line: int, count: int, size: int, depth: int) -> None:
        self._count += count
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise Fault(line, f"The YAML nests over {MAX_DEPTH} levels deep. Flatten it.")
        limits = (self._count, MAX_VALUES, "values"), (self._size, MAX_CHARACTERS, "characters")
        for found, most, unit in limits:
            if found > most:
                raise Fault(
                    line, f"The YAML has over {most:,} {unit}, aliases included. Shorten it."
                )
