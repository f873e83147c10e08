"""dbt's `var`s as variables, where one stands for one number, text or boolean of a query."""

import re

import duckdb
import sqlglot
from sqlglot import TokenType

from lakana.dbt import template
from lakana.dbt.drafts import Verbatim

_VAR = re.compile(r"""\{\{-?\s*var\(\s*["']([A-Za-z_]\w*)["']\s*(?:,[^(){}]*)?\)\s*-?\}\}""")
_LITERAL = r"('(?:[^'\\\n]|'')*'|(?:0|[1-9]\d{0,17})(?:\.\d{1,18})?|(?i:true|false))(?![\w.'])"
_LITERALS = (TokenType.STRING, TokenType.NUMBER, TokenType.TRUE, TokenType.FALSE)
# After anything else, such as INTERVAL, DATE or BY, a constant is not an expression.
_BEFORE_A_VALUE = re.compile(
    r"(?:[-+*/%=<>(,|]|\b(?:select|where|and|or|between|when|then|else|i?like|limit))\s*\Z", re.I
)
_OF_WINDOWS = ("start", "end", "start_date", "end_date")


def with_variables(raw: str, query: str, known: dict[str, Verbatim]) -> tuple[str, list[str]]:
    """The query with `$name` for each such var, which `known` gains, and the other vars' names."""
    raw = template.without_comments(raw)
    mentions = [
        name
        for tag in re.findall(template.TAG, raw, flags=re.DOTALL)
        for name in re.findall(r"""\bvar\(\s*["']([^"']+)""", tag)
    ]
    if not mentions:
        return query, []
    literals = {
        (token.start, token.end + 1)
        for token in sqlglot.tokenize(query, "duckdb")
        if token.token_type in _LITERALS
    }
    edits: dict[tuple[int, int], str] = {}
    for use in _VAR.finditer(raw):
        name, span = use[1], _place(raw[: use.start()], raw[use.end() :], query)
        if span is None or span not in literals or name.lower() in _OF_WINDOWS:
            continue
        value = _as_yaml(query[slice(*span)])
        is_twin = name not in known and name.lower() in map(str.lower, known)
        if is_twin or known.get(name, value) != value:
            continue
        if _parses(f"{query[: span[0]]}${name}{query[span[1] :]}"):
            known[name], edits[span] = value, name
            mentions.remove(name)
    for (start, end), name in sorted(edits.items(), reverse=True):
        query = f"{query[:start]}${name}{query[end:]}"
    return query, sorted(set(mentions))


def _place(before: str, after: str, query: str) -> tuple[int, int] | None:
    """Where the value was rendered, if the words around it leave just one place."""
    before = re.split(template.TAG, before, flags=re.DOTALL)[-1]
    after, *later = re.split(template.TAG, after, flags=re.DOTALL)
    if before.endswith("'") and after.startswith("'"):
        before, after = before[:-1], after[1:]
    if not _BEFORE_A_VALUE.search(before[-200:]) or re.match(r"[\w.']", after):
        return None
    words = [*map(re.escape, before.split()[-6:]), _LITERAL, *map(re.escape, after.split()[:3])]
    if not after.strip():
        # Only what follows shows that the value is no longer than this.
        words.append("(?!)" if later else r"\Z")
    places = [found.span(1) for found in re.finditer(r"\s*".join(words), query)]
    return places[0] if len(places) == 1 else None


def _parses(query: str) -> bool:
    """A type's precision, for one, cannot be a parameter."""
    try:
        duckdb.extract_statements(query)
    except duckdb.Error:
        return False
    return not re.search(r"(?i)\b(decimal|numeric|varchar)\s*\([\d\s,]*\$", query)


def _as_yaml(literal: str) -> Verbatim:
    if literal.startswith("'"):
        return Verbatim(literal[1:-1].replace("''", "'"), is_text=True)
    return Verbatim(literal.lower(), is_text=False)
