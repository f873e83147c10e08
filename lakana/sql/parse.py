"""The gate for every user's SQL: exactly one read-only query, or one scalar expression."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from lakana.sql import functions, parameters
from lakana.sql.inspection import Inspection
from lakana.sql.query import Expression, Form, Parameter, Query, QueryRefused, QueryTooLarge
from lakana.sql.tokens import CLOSING, Tokens, fold
from lakana.sql.tree import Node, is_short, serialize, tree, with_pivot_lists
from lakana.sql.walking import name_read, with_lambda_names

__all__ = [
    "Analysis",
    "QueryRefused",
    "analysis",
    "output_names",
    "parse",
    "parse_expression",
    "parse_many",
    "plannable",
    "statement",
    "with_values",
]

_BATCH = 100
_SHOW_TABLES = (["show", "tables"], ["show", "all", "tables"])
_ANALYZE = frozenset({"analyze", "analyse"})
_EXPLAIN_OPTIONS = _ANALYZE | {"format", "json", "text", "true", "false", ","}
_NOT_SCALAR = {"SUBQUERY": "a subquery", "STAR": "a star", "WINDOW": "a window function"}


class Analysis(NamedTuple):
    query: str
    as_json: bool


def parse(text: str, *, max_chars: int, first_line: int = 1) -> Query:
    return _query(statement(_tokens(text, max_chars, first_line)))


def parse_many(texts: Iterable[tuple[str, int]], *, max_chars: int) -> list[Query | QueryRefused]:
    """What `parse` gives or raises for each text and its first line, in less time.

    These are a project's queries, so they may have parameters by name.
    """
    results: list[Query | QueryRefused] = []
    remaining = iter(texts)
    while batch := list(islice(remaining, _BATCH)):
        statements: list[Tokens | QueryRefused] = []
        for text, first_line in batch:
            try:
                statements.append(statement(_tokens(text, max_chars, first_line)))
            except QueryRefused as refusal:
                statements.append(refusal)
        short = [each for each in statements if isinstance(each, Tokens) and is_short(each)]
        trees = dict(zip(short, serialize([each.text for each in short]), strict=True))
        for each in statements:
            try:
                results.append(
                    _query(each, trees.get(each, ""), parameters.found_in(each))
                    if isinstance(each, Tokens)
                    else each
                )
            except QueryRefused as refusal:
                results.append(refusal)
    return results


def with_values(query: Query, values: Mapping[str, parameters.Value]) -> Query:
    """The query with a constant in place of each of its parameters."""
    if not query.parameters:
        return query
    text = parameters.with_constants(Tokens(query.text, query.first_line), values)
    return _query(Tokens(text, query.first_line))


def _query(tokens: Tokens, serialized: str = "", named: tuple[Parameter, ...] = ()) -> Query:
    first_line = tokens.first_line
    if tokens.words in _SHOW_TABLES:
        return Query(tokens.text, first_line, Form.SHOW_TABLES)
    first = _after_explain(tokens)
    root = tree(tokens, first, serialized=serialized)
    found = Inspection(tokens, root, named={each.name for each in named})
    return Query(
        tokens.text,
        first_line,
        Form.EXPLAIN if first else Form.SELECT,
        tables=tuple(sorted(found.tables, key=lambda use: use.span.start)),
        files=tuple(sorted(found.files, key=lambda use: use.span.start)),
        check_rows=tuple(sorted(found.check_rows, key=lambda use: use.span.start)),
        reserved=found.reserved(),
        volatile=found.volatile,
        parameters=named,
    )


def parse_expression(text: str, *, max_chars: int, first_line: int = 1) -> Expression:
    """Aggregates pass: only the place where the expression is used decides if they fit."""
    tokens = _tokens(text, max_chars, first_line)
    if not tokens.words:
        raise tokens.refusal(0, "The expression is empty. Write one, such as amount > 0.")
    for index in tokens.level(0):
        if (word := tokens.word(index)) in CLOSING or word in (",", ";"):
            raise tokens.refusal(index, f"This is not one expression. Remove the stray {word!r}.")
    root = tree(tokens, before="SELECT (", after="\n)")
    columns = _columns(tokens, root["select_list"])
    return Expression(tokens.text, columns, Inspection(tokens, root, may_be_policy=True).volatile)


def analysis(text: str) -> Analysis | None:
    """What the statement asks for, if it is an EXPLAIN ANALYZE."""
    tokens = Tokens(text, 1)
    options = tokens.words[: _after_explain(tokens)]
    if _ANALYZE.isdisjoint(options):  # DuckDB takes `ANALYZE false` as ANALYZE
        return None
    return Analysis(text[tokens.starts[len(options)] :], "json" in options)


def plannable(text: str) -> str:
    """A SELECT that binds as the statement's own does, and whose plan DuckDB can give."""
    tokens = Tokens(text, 1)
    return with_pivot_lists(Tokens(tokens.text[tokens.starts[_after_explain(tokens)] :]))


def output_names(query: Query) -> tuple[str, ...]:
    """The columns that the select list names. A star or an unnamed expression gives none."""
    if query.form is not Form.SELECT:
        return ()
    names: dict[str, str] = {}
    pending = [tree(Tokens(query.text, query.first_line))]
    while pending:
        node = pending.pop()
        branches = node.get("children", [])
        pending += reversed(branches if node.get("setop_type") == "UNION_BY_NAME" else branches[:1])
        for item in node.get("select_list", ()):
            name = item.get("alias") or item.get("column_names", [""])[-1]
            if name and item["class"] != "STAR":
                names.setdefault(fold(name), name)
    return tuple(names.values())


def _tokens(text: str, max_chars: int, first_line: int) -> Tokens:
    if len(text) > max_chars:
        raise QueryTooLarge(
            f"The SQL has {len(text):,} characters, and the limit is {max_chars:,}. "
            "Shorten it, or raise LAKANA_QUERY_LIMITS__MAX_STATEMENT_CHARS.",
            first_line,
        )
    return Tokens(text, first_line)


def statement(tokens: Tokens) -> Tokens:
    """The only statement, without the semicolons around it."""
    words, text = tokens.words, tokens.text
    if ";" not in words and words:
        return tokens
    real = [index for index, word in enumerate(words) if word != ";"]
    if not real:
        raise tokens.refusal(0, "There is no query. Write a SELECT.")
    first, last = real[0], real[-1]
    if ";" in words[first:last]:
        raise tokens.refusal(
            words.index(";", first) + 1, "There is more than one statement. Keep only one."
        )
    if last + 1 < len(words):
        text = text[: tokens.starts[last + 1]]
    if first:
        opening = tokens.starts[first]
        text = text[:opening].replace(";", " ") + text[opening:]
    return Tokens(text, tokens.first_line)


def _after_explain(tokens: Tokens) -> int:
    if tokens.word(0) != "explain":
        return 0
    first = 2 if tokens.word(1) in _ANALYZE else 1
    if tokens.word(first) == "(" and tokens.word(first + 1) in _EXPLAIN_OPTIONS:
        end = tokens.closing(first)
        if not _EXPLAIN_OPTIONS.issuperset(tokens.words[first + 1 : end]):
            raise tokens.refusal(first, "Give EXPLAIN only ANALYZE, FORMAT text or FORMAT json.")
        first = end + 1
    if first >= len(tokens.words):
        raise tokens.refusal(0, "EXPLAIN has no query. Write a SELECT after it.")
    return first


def _columns(tokens: Tokens, select_list: list[Node]) -> tuple[str, ...]:
    """The columns of an expression, which is refused unless it is scalar."""
    columns: dict[str, str] = {}
    for node, bound in with_lambda_names(select_list):
        function = fold(node.get("function_name", ""))
        what = "unnest" if function in ("unnest", "unlist") else None
        if what := what or _NOT_SCALAR.get(node.get("class", "")):
            raise tokens.refusal(0, f"An expression cannot have {what}. Use the row's own columns.")
        if (name := name_read(node)) and fold(name) not in bound | functions.CLOCK_WORDS:
            columns.setdefault(fold(name), name)
    return tuple(columns.values())
