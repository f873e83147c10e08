"""A SQL file: optional front matter in a leading comment, then one query."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from lakana.project import document, layout, near_misses
from lakana.project.document import Node
from lakana.project.problems import Fault, Report
from lakana.project.text import decode
from lakana.sql.parse import QueryRefused, parse_many
from lakana.sql.query import Form, Query

_LABEL = "the front matter"
_LEADING = re.compile(r"(?:\s+|--[^\n]*)*+")
# A comment whose prose merely begins with the word is not front matter.
_OPENING = re.compile(
    r"/\*[\s*]*+lakana(?::|(?=[ \t]*+(?:\n|\*/|[{#])|[ \t]++\w+:))", re.IGNORECASE
)
_LATE_OPENING = re.compile(r"(?:^|\*/)[ \t]*+" + _OPENING.pattern, re.IGNORECASE | re.MULTILINE)


def split(text: str, report: Report) -> tuple[Node | None, str, int]:
    """The front matter (None if it cannot be read), the query's text, and its first line."""
    front: Node | None = Node(None, 1, _LABEL)
    start, end = _front_span(text)
    if end:
        line = text.count("\n", 0, start) + 1
        front = report.attempt(document.load, text[start : end - 2], _LABEL, report, line)
    if late := _LATE_OPENING.search(text, end):
        report.add(
            text.count("\n", 0, late.start()) + 1,
            "Front matter counts only as the file's first comment. Move these settings there.",
        )
    for place in () if late else near_misses.before_the_query(text, range(start, end)):
        report.add(
            text.count("\n", 0, place) + 1,
            "This comment looks like front matter, and would not count as it. Open it with "
            "exactly /* lakana and close it with */, or reword it if it is only a comment.",
        )
    return front, *_body(text, end)


class Variable(Protocol):
    @property
    def sql(self) -> str: ...


class Expander(Protocol):
    """Writes out a project's macros and variables."""

    def query(self, sql: str, line: int, has_window: bool = False) -> str: ...

    def expression(self, sql: str, line: int) -> str: ...

    def value_of(self, name: str, line: int, has_window: bool) -> Variable | None: ...


class Queries:
    """Reads a project's queries. Those of its SQL files are parsed together, which is quicker."""

    def __init__(self, files: Mapping[str, bytes], max_chars: int, expander: Expander) -> None:
        self.max_chars, self.expander = max_chars, expander
        found = (files[p] for p in files if p.endswith(".sql") and not layout.is_macro(p))
        bodies = [body for data in found if (body := _guess_body(data, expander))]
        self._parsed = dict(zip(bodies, parse_many(bodies, max_chars=max_chars), strict=True))

    def read(self, text: str, line: int, *, has_window: bool = False) -> Query:
        text = self.expander.query(text, line, has_window)
        query = self._parsed.get((text, line))
        query = query or parse_many([(text, line)], max_chars=self.max_chars)[0]
        if isinstance(query, QueryRefused):
            raise Fault(query.line or line, str(query))
        if query.form is not Form.SELECT:
            raise Fault(
                line, "EXPLAIN and SHOW TABLES belong in `lakana sql`. Write a SELECT here."
            )
        if query.check_rows:
            raise Fault(
                query.line_of(query.check_rows[0].span.start),
                "Assets and checks may not use check_rows(). Use it in `lakana sql`, or keep the "
                "rows with on_failure: quarantine.",
            )
        return with_known_parameters(query, has_window=has_window)


def with_known_parameters(query: Query, *, has_window: bool) -> Query:
    for each in query.parameters:
        line = query.line_of(each.span.start)
        if not has_window:
            raise Fault(
                line,
                f"${each.name} is only for the query of an asset that has a window. Give the "
                "asset `window`, or add it under vars in lakana.yaml.",
            )
    return query


def _guess_body(data: bytes, expander: Expander) -> tuple[str, int] | None:
    """What `split` will give. A fault in the file is reported when it is read in earnest."""
    with suppress(Fault):
        source = decode(data)
        body, line = _body(source, _front_span(source)[1])
        return expander.query(body, line), line
    return None


def _front_span(text: str) -> tuple[int, int]:
    """From the start of the YAML to the end of its comment, or zeros."""
    leading = _LEADING.match(text)
    if not (opening := _OPENING.match(text, leading.end() if leading else 0)):
        return 0, 0
    if (close := text.find("*/", opening.end())) < 0:
        line = text.count("\n", 0, opening.end()) + 1
        raise Fault(line, "The front matter never ends. Close it with */.")
    return opening.end(), close + 2


def _body(text: str, start: int) -> tuple[str, int]:
    body = text[start:].lstrip()
    return body.rstrip(), text.count("\n", 0, len(text) - len(body)) + 1
