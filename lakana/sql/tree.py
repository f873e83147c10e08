"""DuckDB's own parse tree of a statement, so that what is inspected is what would run."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from lakana.sql import quoting
from lakana.sql.constants import evaluate
from lakana.sql.query import Query, Span
from lakana.sql.tokens import CLOSING, OPENING, Tokens

Node = dict[str, Any]

NOWHERE = 2**64 - 1
"""The position of a node that DuckDB made up."""
READ_ONLY = (
    "Only a query that reads is allowed. Write a SELECT: an asset or --into stores it. "
    "`lakana sql --write` runs an INSERT, UPDATE, DELETE or MERGE."
)
_TOO_DEEP = "The SQL is nested too deeply. Split it into simpler steps."
_MAX_LINKS = 5000
_LINKS = frozenset({"join", "union", "except", "intersect", "pivot", "unpivot"})
_PIVOTS = frozenset({"pivot", "pivot_wider"})
_AFTER_PIVOT_COLUMNS = CLOSING | {
    *("", "using", "group", "order", "limit", "offset", "union", "except", "intersect")
}
_QUERY_STARTS = frozenset({"select", "from", "with", "values", "table", "("})


def serialize(statements: Sequence[str]) -> list[str]:
    """Their trees as JSON. Most of the cost of one statement is the call itself."""
    texts = f"unnest({quoting.texts(statements)}::VARCHAR[])"
    if len(statements) == 1:
        texts = quoting.text(statements[0])
    rows = evaluate(
        f"SELECT json_serialize_sql({texts}, skip_null := true, skip_empty := true) AS tree"
    )
    return [row[0] for row in rows]


def is_short(tokens: Tokens) -> bool:
    """Whether it is safe to serialize with no look at its depth."""
    return len(tokens.words) < _MAX_LINKS


def tree(
    tokens: Tokens, first: int = 0, before: str = "", after: str = "", serialized: str = ""
) -> Node:
    """The query that starts at token `first`. Moves `tokens.positions` to match the tree's."""
    _refuse_long_chains(tokens)
    if serialized and not first:
        answer = _decoded(tokens, serialized)
    else:
        answer = _serialized(tokens, first, {first: before} if before else {}, after)
    if answer.get("error_type") == "not implemented" and not _PIVOTS.isdisjoint(tokens.words):
        lists = dict(_pivot_lists(tokens))
        answer = _serialized(tokens, first, {first: before} | lists, after)
    if answer["error"]:
        cause = answer["error_message"].partition("\n")[0][:300].rstrip(".")
        index = tokens.at(int(answer.get("position", 0)))
        if cause.startswith("Only SELECT"):
            raise tokens.refusal(first, READ_ONLY)
        if cause.startswith("Max expression depth"):
            raise tokens.refusal(index, _TOO_DEEP)
        raise tokens.refusal(index, f"The SQL does not parse: {cause}. Correct it.")
    if len(answer.get("statements", ())) != 1:
        raise tokens.refusal(first, "The SQL is not exactly one statement. Write one SELECT.")
    node: Node = answer["statements"][0]["node"]
    return node


def _serialized(tokens: Tokens, first: int, inserts: dict[int, str], after: str) -> Node:
    """`inserts` go before the tokens that they are keyed by."""
    if inserts or first:
        pieces, positions, size = [], [-1] * first, 0
        limits = [*tokens.starts[1:], len(tokens.text)]
        for index in range(first, len(tokens.words)):
            insert = inserts.get(index, "")
            piece = insert + tokens.text[tokens.starts[index] : limits[index]]
            positions.append(size + len(insert))
            size += len(piece.encode())
            pieces.append(piece)
        sql = "".join(pieces) + inserts.get(len(tokens.words), "")
        tokens.positions = positions
    else:
        sql = tokens.text
    return _decoded(tokens, serialize([sql + after])[0])


def _decoded(tokens: Tokens, serialized: str) -> Node:
    try:
        answer: Node = msgspec.json.decode(serialized)
    except RecursionError:
        raise tokens.refusal(0, _TOO_DEEP) from None
    except msgspec.DecodeError:
        raise tokens.refusal(0, "A number in the SQL is out of range. Correct it.") from None
    return answer


def with_pivot_lists(tokens: Tokens) -> str:
    """The text with a stand-in list for each pivot column, so that it is one statement."""
    starts = [*tokens.starts, len(tokens.text)]
    inserts = (
        (Span(starts[at], starts[at]), sql) for at, sql in dict(_pivot_lists(tokens)).items()
    )
    return Query(tokens.text).spliced(inserts)


def _pivot_lists(tokens: Tokens) -> Iterator[tuple[int, str]]:
    """A stand-in IN list for each pivot column that has none, or has a query for one.

    DuckDB gives no tree for those. Text is only added, so nothing of the user's goes unseen.
    """
    for pivot, keyword in enumerate(tokens.words):
        if keyword not in _PIVOTS:
            continue
        start, keyword_in, cases = None, None, 0
        inserts: list[tuple[int, str]] = []
        for index in tokens.level(pivot + 1):
            word = tokens.word(index)
            if tokens.word(index - 1) == ".":
                continue
            cases += (word == "case") - (word == "end" and cases > 0)
            if word in ("on", "join"):
                start, keyword_in, inserts = index + 1 if word == "on" else None, None, []
            elif start is None or cases:
                continue
            elif word == "in":
                keyword_in = index
            elif word == "," or word in _AFTER_PIVOT_COLUMNS:
                if start < index:
                    inserts += _pivot_list(tokens, start, keyword_in, index)
                start, keyword_in = index + 1, None
                if word != ",":
                    yield from inserts
                    break


def _pivot_list(
    tokens: Tokens, start: int, keyword_in: int | None, end: int
) -> list[tuple[int, str]]:
    if keyword_in is None:
        return [(start, " ("), (end, "\n) IN (1) ")]
    inserts = [(start, " ("), (keyword_in, ") ")]
    if tokens.word(keyword_in + 1) == "(" and tokens.word(keyword_in + 2) in _QUERY_STARTS:
        inserts += [(keyword_in + 1, " (1, "), (end, "\n) ")]
    return inserts


def _refuse_long_chains(tokens: Tokens) -> None:
    """DuckDB limits the depth of expressions, but recurses without limit on chains of tables."""
    if is_short(tokens):
        return
    links, in_from = 0, [False]
    for index, word in enumerate(tokens.words):
        if word in OPENING:
            in_from.append(in_from[-1] and tokens.word(index - 1) in ("from", "join", ",", "("))
        elif word in CLOSING and len(in_from) > 1:
            in_from.pop()
        elif word in ("from", "select", "values", "where", "by"):
            in_from[-1] = word == "from"
        links += word in _LINKS or (word == "," and in_from[-1])
        if links > _MAX_LINKS:
            raise tokens.refusal(index, _TOO_DEEP)
