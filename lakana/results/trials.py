"""What unit tests find, and what trying a change does to the tables."""

from enum import StrEnum
from typing import Any

from lakana.records import Record
from lakana.results.comparisons import ChangedColumn, SampleRow, SchemaChange
from lakana.results.runs import Outcome, RunStatus, Task


class UnitTestResult(Record, frozen=True):
    test: str
    """`TABLE/NAME`."""
    outcome: Outcome
    missing: tuple[dict[str, Any], ...] = ()
    """The expected rows that the result lacks, up to 100."""
    unexpected: tuple[dict[str, Any], ...] = ()
    path: str = ""
    message: str | None = None
    """Why it did not pass, with the file and line."""


class TableChange(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    ADDITIVE = "additive"
    """It has new columns, and all else is as it was."""
    BREAKING = "breaking"
    DOWNSTREAM = "downstream"
    """Its asset is the same, and a change reaches it."""


class TriedTable(Record, frozen=True):
    """A table's change. The counts are null where a side has no rows to compare."""

    table: str
    change: TableChange
    rows_before: int | None = None
    rows_after: int | None = None
    rows_added: int | None = None
    rows_removed: int | None = None
    rows_changed: int | None = None
    key: tuple[str, ...] = ()
    schema_changes: tuple[SchemaChange, ...] = ()
    changed_columns: tuple[ChangedColumn, ...] = ()
    samples: tuple[SampleRow, ...] = ()
    notes: tuple[str, ...] = ()


class Trial(Record, frozen=True):
    status: RunStatus
    against: str
    environment: str | None
    """The clone, if it was kept."""
    tables: tuple[TriedTable, ...] = ()
    tests: tuple[UnitTestResult, ...] = ()
    tasks: tuple[Task, ...] = ()
    error_message: str | None = None
