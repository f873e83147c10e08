"""Tables and artifacts, their versions, and the writes and queries on them."""

from datetime import datetime
from enum import StrEnum

from lakana.records import Record


class TableKind(StrEnum):
    TABLE = "TABLE"
    VIEW = "VIEW"
    EXTERNAL = "EXTERNAL"
    ARTIFACT = "ARTIFACT"


class TableState(StrEnum):
    PUBLISHED = "published"
    NOT_PUBLISHED = "not_published"
    KEPT = "kept"


class WriteMode(StrEnum):
    CREATE = "create"
    REPLACE = "replace"
    APPEND = "append"
    VIEW = "view"


class Column(Record, frozen=True):
    name: str
    type: str
    nullable: bool = True
    description: str | None = None


class TableSummary(Record, frozen=True):
    name: str
    namespace: str
    kind: TableKind
    state: TableState
    state_message: str | None
    uuid: str
    metadata_location: str | None
    snapshot_id: int | None
    description: str | None
    last_write_at: datetime | None
    row_count: int | None
    size_bytes: int | None
    file_count: int | None


class Table(TableSummary, frozen=True):
    columns: tuple[Column, ...]


class Written(Table, frozen=True):
    """The table as a write by hand left it."""

    rows_written: int | None
    warnings: tuple[str, ...]


class Modified(Written, frozen=True):
    """The table as an INSERT, UPDATE, DELETE or MERGE left it."""

    rows_inserted: int
    rows_updated: int
    rows_deleted: int


class Snapshot(Record, frozen=True):
    snapshot_id: int
    parent_snapshot_id: int | None
    committed_at: datetime
    operation: str
    row_count: int | None
    run_id: str | None
    published: bool
    current: bool
    tags: tuple[str, ...]


class WindowRange(Record, frozen=True):
    """Windows in a row. The times are in the table's zone, and the end is not included."""

    start: datetime
    end: datetime
    windows: int


class TableWindows(Record, frozen=True):
    table: str
    column: str
    every: str
    timezone: str
    built: tuple[WindowRange, ...]
    gaps: tuple[WindowRange, ...]
    """What is missing between the first window and the latest that is built."""
    stale: tuple[WindowRange, ...]
    """Built windows that the next run builds again: their inputs changed, or they were open."""


class RunningQuery(Record, frozen=True):
    id: str
    principal: str
    started_at: datetime
    sql: str


class Artifact(Record, frozen=True):
    name: str
    version: int
    description: str | None
    run_id: str
    created_at: datetime
    size_bytes: int
    file_count: int


class Downloaded(Artifact, frozen=True):
    folder: str
    files: tuple[str, ...]
    """Their paths inside the folder."""
