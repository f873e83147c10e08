"""Refusing what might give other rows on Spark, at its place in the query."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakana.errors import ValidationError
from lakana.sql.tree import NOWHERE, Node


class Untranslatable(ValidationError):
    def __init__(self, what: str, offset: int = 0) -> None:
        super().__init__(
            f"{what} has no translation that is sure to give the same rows on Spark. Rewrite it, "
            "write the query in Spark's SQL with `dialect: spark`, or use `engine: duckdb`."
        )
        self.what, self.offset = what, offset

    def within(self, view: str, offset: int) -> "Untranslatable":
        """The same, for a query that names the view at that offset."""
        return Untranslatable(f"In the view {view}: {self.what}", offset)


class Refused(Exception):
    """Within a translation. `detail` follows the refused text, as in "on DOUBLE"."""

    def __init__(self, detail: str = "") -> None:
        self.detail = detail
        self.node: Node | None = None


class Fails(Refused):
    """DuckDB cannot compute a constant."""


@contextmanager
def placed(node: Node) -> Iterator[None]:
    """A refusal is of the innermost node that has a place in the text."""
    try:
        yield
    except Refused as refused:
        if not refused.node and node.get("query_location", NOWHERE) != NOWHERE:
            refused.node = node
        raise


def require_only(node: Node, known: str) -> None:
    """Refuse a node with any other part, so that none is dropped unseen."""
    always = "class type alias query_location query_location_length qualified_name"
    if extra := {key for key, part in node.items() if part} - {*f"{always} {known}".split()}:
        raise Refused(f"with its {min(extra).replace('_', ' ')}")
