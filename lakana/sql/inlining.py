"""Putting each macro's body in place of its calls, so that a deployed query is plain SQL.

The graph, lineage, the sandbox, Spark and a published view then all see the same text, and none
needs to know of macros. A body takes one line, so the lines of the query around it stay.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from lakana.records import Record
from lakana.sql import macros, quoting
from lakana.sql.macros import Macro
from lakana.sql.query import QueryRefused, Span
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import NOWHERE, Node, tree
from lakana.sql.walking import with_lambda_names

_MOST_CALLS, _DEEPEST = 10_000, 50
_CONSTANT = re.compile(r"\(*(?:-?[\d.]+|'(?:[^']|'')*'|\$\w+|null|true|false)\)*", re.IGNORECASE)


class Text:
    """A query or an expression, and the tokens at which something may be put in."""

    def __init__(self, sql: str, line: int, *, is_query: bool) -> None:
        self.tokens = Tokens(sql, line)
        self.calls: dict[int, bool] = {}
        """By the token of a function's name, whether it is called as a table."""
        self.columns: set[int] = set()
        self.locals: set[int] = set()
        """Each mention of a lambda's own parameter."""
        self.subqueries: set[int] = set()
        """Their opening brackets."""
        wrapping = {} if is_query else {"before": "SELECT (", "after": "\n)"}
        self._walk(tree(self.tokens, **wrapping))  # type: ignore[arg-type]

    def called(self) -> Iterator[tuple[int, str]]:
        for index in sorted(self.calls):
            yield index, macros.name_at(self.tokens, index) or ""

    def _walk(self, root: Node) -> None:
        tokens, declared = self.tokens, set[str]()
        for node, bound in with_lambda_names(root):
            declared |= bound
            if node.get("query_location", NOWHERE) != NOWHERE:
                self._note(node, tokens.at(node["query_location"]), bound)
        for index, word in enumerate(tokens.words):  # the tree has no place for a declaration
            while (
                word in ("lambda", "for")
                and macros.name_at(tokens, index + 1) in declared
                and tokens.word(index + 2) in (",", ":", "in")
            ):
                self.locals.add(index + 1)
                index += 2
                word = word if tokens.word(index) == "," else ""

    def _note(self, node: Node, first: int, bound: frozenset[str]) -> None:
        tokens = self.tokens
        call = node["function"] if node.get("type") == "TABLE_FUNCTION" else node
        head = node.get("column_names", ())
        if name := call.get("function_name"):
            head = node.get("qualified_name", {}).get("path", ())[:-1]  # x of `x.f()`
            for index in range(first, first + 2 * len(head) + 4):
                if tokens.spells(index, [name]) and tokens.word(index + 1) == "(":
                    self.calls[index] = self.calls.get(index, False) or call is not node
                    break
        if head and tokens.spells(first, head[:1]):
            (self.locals if fold(head[0]) in bound else self.columns).add(first)
        if node.get("class") == "SUBQUERY":
            opening = next((n for n in range(first, first + 4) if tokens.word(n) == "("), None)
            self.subqueries |= set() if opening is None else {opening}


Definitions = Mapping[str, Sequence[tuple[Macro, Text]]]


def inlined(
    text: Text, known: Definitions, max_chars: int, given: Mapping[str, str] | None = None
) -> str:
    """The text with no call of these macros left. `given` is SQL for its own parameters."""
    tokens, inliner = text.tokens, _Inliner(known, max_chars)
    frame, pieces, done = _Frame(text, given or {}), [], 0
    for index in sorted(text.calls.keys() | text.columns):
        if tokens.starts[index] < done:
            continue
        try:
            last, sql = inliner.replacement(frame, index) or (index, None)
        except QueryRefused as refusal:
            raise tokens.refusal(index, str(refusal)) from None
        if sql is not None:
            span: Span = tokens.span(index, last)
            lines = tokens.text.count("\n", span.start, span.end) - sql.count("\n")
            pieces += [tokens.text[done : span.start], sql[:-1], "\n" * lines, sql[-1]]
            done = span.end
    return "".join(pieces) + tokens.text[done:]


class _Frame(Record, frozen=True):
    text: Text
    arguments: Mapping[str, str]
    macro: Macro | None = None
    depth: int = 0
    in_subquery: bool = False


class _Inliner(Struct):
    known: Definitions
    max_chars: int
    calls: int = 0

    def replacement(self, frame: _Frame, index: int) -> tuple[int, str] | None:
        """The last token of what begins here and must be replaced, and SQL for it."""
        text, name = frame.text, macros.name_at(frame.text.tokens, index) or ""
        if index in text.calls and name in self.known:
            return text.tokens.closing(index + 1), self._call(frame, index, name)
        if index in text.locals and frame.macro:  # or it could hide a column of an argument
            return index, quoting.identifier(f"{frame.macro.name}.{name}")
        if index in text.columns and name in frame.arguments:
            return index, frame.arguments[name]
        return None

    def _render(self, frame: _Frame, first: int, last: int) -> str:
        tokens, sql, index = frame.text.tokens, "", first
        while index <= last:
            found = self.replacement(frame, index) or self._subquery(frame, index)
            end, piece = found or (index, tokens.text[tokens.starts[index] : tokens.ends[index]])
            sql += macros.gap(tokens, index) * (index > first) + piece
            index = end + 1
            if len(sql) > self.max_chars:
                raise QueryRefused(
                    f"With its macros written out, the SQL is over {self.max_chars:,} characters. "
                    "Split it, or raise LAKANA_QUERY_LIMITS__MAX_STATEMENT_CHARS."
                )
        return sql

    def _call(self, frame: _Frame, index: int, name: str) -> str:
        tokens = frame.text.tokens
        self.calls += 1
        if self.calls > _MOST_CALLS or frame.depth > _DEEPEST:
            raise QueryRefused(
                f"Macros call each other over {_MOST_CALLS:,} times or {_DEEPEST} deep. "
                "Simplify them."
            )
        if tokens.word(index - 1) == ".":
            raise QueryRefused(f"A macro cannot follow a dot. Write {name}(x), not x.{name}().")
        if tokens.word(tokens.closing(index + 1) + 1) in ("over", "filter"):
            raise QueryRefused(f"The macro {name} takes no OVER or FILTER. Put it in the macro.")
        nested = _Frame(
            frame.text, frame.arguments, frame.macro, frame.depth + 1, frame.in_subquery
        )
        given = []
        for first, last in macros.split(tokens, index + 2):
            label = macros.argument_name(tokens, first)
            given.append((label, self._render(nested, first + 2 * bool(label), last)))
        macro, body, arguments = _chosen(self.known[name], given)
        if macro.is_table != frame.text.calls[index]:
            kind, place = ("a table", "after FROM") if macro.is_table else ("a value", "as a value")
            raise QueryRefused(f"The macro {name} gives {kind}. Call it {place}.")
        inner = _Frame(body, arguments, macro, frame.depth + 1)
        return f"({self._render(inner, 0, len(body.tokens.words) - 1)})"

    def _subquery(self, frame: _Frame, index: int) -> tuple[int, str] | None:
        """A scalar macro's subquery, with its arguments worked out in front of it.

        Inside it, the `currency` of `rate(currency)` would mean the subquery's own column.
        """
        text, tokens, macro = frame.text, frame.text.tokens, frame.macro
        opening = index + (tokens.word(index) == "array")
        if not macro or macro.is_table or frame.in_subquery or opening not in text.subqueries:
            return None
        last = tokens.closing(opening)
        used = {macros.name_at(tokens, n) for n in text.columns if opening < n < last}
        aliases = {
            name: quoting.identifier(f"{macro.name}({name})")
            for name, sql in frame.arguments.items()
            if name in used and not _CONSTANT.fullmatch(sql)
        }
        if not aliases:
            return None
        inside = _Frame(text, {**frame.arguments, **aliases}, macro, frame.depth, True)
        query = self._render(inside, index, last)
        values = ", ".join(f"{frame.arguments[name]} AS {as_}" for name, as_ in aliases.items())
        outer = f"(SELECT {values}) AS _arguments"
        if opening > index:
            return last, f"(SELECT {query} FROM {outer})"
        return last, f"(SELECT _rows.* FROM {outer}, LATERAL {query} AS _rows)"


def _chosen(
    overloads: Sequence[tuple[Macro, Text]], given: Sequence[tuple[str | None, str]]
) -> tuple[Macro, Text, dict[str, str]]:
    """The one definition that takes these arguments, and SQL for each of its parameters."""
    fitting = []
    for macro, body in overloads:
        parameters = {each.name: each for each in macro.parameters}
        passed = {label or own: sql for (label, sql), own in zip(given, parameters, strict=False)}
        values = {name: passed.get(name, each.default) for name, each in parameters.items()}
        if len(passed) == len(given) and passed.keys() <= values.keys() and all(values.values()):
            typed = {name: _typed(values[name], each.type) for name, each in parameters.items()}
            fitting.append((macro, body, typed))
    if len(fitting) != 1:
        forms = (f"{m.name}({', '.join(each.name for each in m.parameters)})" for m, _ in overloads)
        fault = "fit more than one of" if fitting else "do not fit"
        raise QueryRefused(f"These arguments {fault} {' or '.join(forms)}. Correct the call.")
    return fitting[0]


def _typed(sql: str | None, kind: str | None) -> str:
    """DuckDB converts an argument only where nothing is lost. A cast would round it."""
    return f"(coalesce({sql}, CAST(NULL AS {kind})))" if kind else f"({sql})"
