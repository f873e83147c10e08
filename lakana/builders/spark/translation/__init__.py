"""From DuckDB's SQL to Spark's, or a refusal.

It works on DuckDB's own parse tree and asks DuckDB for the type of every expression. Each cast
that DuckDB would add is written out, so Spark's rules of typing play no part.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lakana import names
from lakana.builders.spark.names import quoted
from lakana.builders.spark.translation import chains, expressions, kinds, queries
from lakana.builders.spark.translation.refusals import Refused, Untranslatable, placed
from lakana.builders.spark.translation.scopes import Column, Rows, Surroundings, Translation
from lakana.builders.spark.translation.values import Value
from lakana.sql.query import Query
from lakana.sql.tokens import Tokens
from lakana.sql.tree import Node, tree
from lakana.sql.walking import walk

__all__ = ["Columns", "Untranslatable", "View", "translate", "vet"]

Columns = Sequence[tuple[str, str]]
"""Pairs of name and DuckDB type."""


class View(NamedTuple):
    """What stands for one of a query's tables on Spark. It lacks the columns of other types."""

    name: str
    columns: Columns


def vet(query: Query) -> None:
    """Refuse what cannot be translated whatever the types are."""
    if query.files or query.check_rows:
        raise Untranslatable("Reading a file, as opposed to a table,")
    tokens = Tokens(query.text, query.first_line)
    with _explained(tokens):
        for node in walk(tree(tokens), into_subqueries=True, without="at_clause"):
            with placed(node):
                if "function_name" in node:
                    is_known = expressions.is_known(expressions.name_and_arguments(node)[0])
                else:
                    is_known = node.get("type") not in ("PIVOT", "RECURSIVE_CTE_NODE", "COLLATE")
                if not is_known:
                    raise Refused()


def translate(query: Query, views: Sequence[View], columns: Columns) -> str:
    """With a view for each of the query's tables, and the columns that DuckDB finds it to have."""
    tokens = Tokens(query.text, query.first_line)
    root = tree(tokens)

    def table(node: Node) -> Rows:
        name, offset = names.key(".".join(node["qualified_name"]["path"])), _offset(node, tokens)
        pairs = (
            pair
            for pair in zip(query.tables, views, strict=True)
            if names.key(pair[0].name) == name
        )
        return _rows(name, min(pairs, key=lambda pair: abs(pair[0].span.start - offset))[1])

    with _explained(tokens):
        rows = queries.query(root, Surroundings(Translation(queries.query, table)))
        found = [column.value for column in rows.columns]
        if [value.kind.name for value in found] != [kind for _, kind in columns]:
            raise Refused("with the types of its columns")
        listed = (f"CAST({value} AS {value.kind.spark(as_named=True)})" for value in found)
        return chains.shallow(f"SELECT {', '.join(listed)} FROM ({rows.sql}) AS result")


def _rows(table: str, view: View) -> Rows:
    columns, listed = [], []
    for name, kind in view.columns:
        try:
            columns.append(Column(name, value := Value(quoted(name), kinds.named(kind))))
        except Refused:
            columns.append(Column(name, f"as {table} has the column {name!r}, a {kind.lower()}"))
        else:
            listed.append(f"CAST({value} AS {value.kind.spark()})")
    return Rows(f"SELECT {', '.join(listed) or 1} FROM {view.name}", columns)


def _offset(node: Node, tokens: Tokens) -> int:
    return len(tokens.text.encode()[: node["query_location"]].decode(errors="ignore"))


@contextmanager
def _explained(tokens: Tokens) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Untranslatable("A query that is nested so deeply") from None
    except Refused as refused:
        what, offset = "The query", 0
        if node := refused.node:
            start, offset = node["query_location"], _offset(node, tokens)
            written = tokens.text.encode()[
                start : start + (node.get("query_location_length") or 30)
            ]
            shown = " ".join(written.decode(errors="ignore").split())
            what = f"`{shown[:60]}{'...' * (len(shown) > 60)}`"
        raise Untranslatable(
            f"{what}, {refused.detail}," if refused.detail else what, offset
        ) from None
