"""What a call of maintenance did or, in a dry run, would do."""

from enum import StrEnum

from lakana.records import Record


class MaintenanceStatus(StrEnum):
    """From the best to the worst."""

    COMPLETE = "complete"
    CONFLICT = "conflict"
    STOPPED = "stopped"
    FAILED = "failed"


class MaintainedTable(Record, frozen=True):
    name: str
    status: MaintenanceStatus
    snapshots_expired: int
    files_compacted: int
    files_deleted: int
    bytes_deleted: int
    tags_removed: tuple[str, ...]
    error: str | None


class MaintenanceRun(Record, frozen=True):
    """The counts are totals. Those of files include what belonged to no table that stands."""

    run_id: str
    status: MaintenanceStatus
    dry_run: bool
    snapshots_expired: int
    files_compacted: int
    files_deleted: int
    bytes_deleted: int
    tags_removed: tuple[str, ...]
    tables: tuple[MaintainedTable, ...]
    errors: tuple[str, ...]


class MaintenanceStep(Record, frozen=True):
    """What maintenance has just begun, and how many of its tables are finished."""

    doing: str
    finished: int
    total: int


class FileFault(StrEnum):
    MISSING = "missing"
    DAMAGED = "damaged"


class FileProblem(Record, frozen=True):
    path: str
    fault: FileFault
    needed_by: str


class Verification(Record, frozen=True):
    """The lake is whole if there are no problems."""

    lake: str
    files_checked: int
    problems: tuple[FileProblem, ...]


class LakeCopy(Record, frozen=True):
    destination: str
    files: int
    """Those that its tables and projects have, of which an earlier copy may have brought some."""
    files_copied: int
    bytes_copied: int
    files_deleted: int
    """Those of an earlier copy that the lake has no more."""
    paused_jobs: tuple[str, ...]
    verification: Verification | None = None


class ErasedTable(Record, frozen=True):
    environment: str
    name: str
    rows: int
    """Of those that it has now."""
    stored_rows: int
    """In the files of all its snapshots, where one row may be many times."""
    files: int
    snapshots: int


class Erasure(Record, frozen=True):
    """What an erase removed or, in a dry run, would remove."""

    name: str
    dry_run: bool
    rows_erased: int
    """Of the rows that the table has now, in this environment."""
    tables: tuple[ErasedTable, ...]
    downstream: tuple[str, ...]
    """The tables built from it that may still hold the rows' values."""
    notes: tuple[str, ...]
    """What it cannot reach."""
