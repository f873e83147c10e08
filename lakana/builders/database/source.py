"""The interface of a kind of database: one read-only transaction, whose rows come as Arrow."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar
from urllib.parse import SplitResult

import pyarrow as pa

from lakana.attempts import WorthRetrying
from lakana.engines.failures import EngineError
from lakana.errors import LakanaError, ValidationError
from lakana.records import Record
from lakana.sql import quoting

MEASURED, UNTYPED = "DECIMAL", '"NULL"'
"""The types of a number whose digits only its values show, and of a column with no value."""
CONNECT_SECONDS = 15


class Column(Record, frozen=True):
    name: str
    fetched: str
    """What to select for it, in the database's SQL."""
    type: str
    """DuckDB's type for it or, in a list, for its items."""
    is_text: bool = False
    """It comes as text, which may not fit the type."""
    is_list: bool = False


class Source(ABC):
    errors: ClassVar[tuple[type[Exception], ...]]
    """What its driver raises."""

    @abstractmethod
    def connect(self, url: SplitResult, checkout: Path | None) -> None:
        """Begin the transaction, with UTC as its zone."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """From another thread, end the statement that is running."""

    @abstractmethod
    def columns(self, query: str, table: str | None) -> list[Column]:
        """Raises if one of them cannot arrive whole. `table` is given if the query is all of it."""

    @abstractmethod
    def batches(self, sql: str, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        """At least one, all of one schema."""

    @abstractmethod
    def failure(self, error: Exception) -> LakanaError: ...

    @abstractmethod
    def compared_as_bytes(self, name: str, operator: str, value: str) -> str:
        """A test of a text column, in the order that DuckDB has for text."""

    def compared_as_times(self, name: str, operator: str, moment: str) -> str:
        """A test that is true at least where a date or time stands so to that moment in UTC."""
        return f"{name} {operator} TIMESTAMP '{moment}'"

    def quoted(self, name: str) -> str:
        return quoting.identifier(name)


def unfit(name: str, held: str) -> ValidationError:
    return ValidationError(
        f"The column {name!r} holds {held}, which a table cannot store as it is. "
        "Give the asset a query that casts it or leaves it out."
    )


def lost(said: str) -> WorthRetrying:
    return WorthRetrying(
        f"The database cannot be reached, or the connection was lost: {said.rstrip('.')}. "
        "Nothing was published. Check that it is running.",
        quotes_data=False,
    )


def refused(said: str) -> ValidationError:
    return ValidationError(f"The database refused the login: {said.rstrip('.')}. Mend the url.")


def failed(said: str) -> EngineError:
    message = f"The database refused the query: {said.rstrip('.')}. Mend the asset or its grants."
    return EngineError(message, "The database refused the query.")
