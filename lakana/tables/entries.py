"""What the log holds for each table: the pointer, the marks, and enough to list it unread."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from lakana import clock, names
from lakana.errors import NotFound
from lakana.lake.lake import Environment
from lakana.lake.state import Keyspace, State
from lakana.records import Stored
from lakana.results.tables import Column, TableKind, TableState
from lakana.sql.query import Query
from lakana.tables import metadata, schema
from lakana.tables.metadata import Metadata, Snapshot
from lakana.tables.scan import Scan

COMPACTED_FROM = "lakana.compacted-from"


class Mark(Stored, frozen=True):
    """The failure that left a table kept or not published."""

    run_id: str
    repository: str
    check: str | None = None
    by_guard: bool = False


class InputVersion(Stored, frozen=True, array_like=True):
    """A table or a view as a query read it."""

    table_id: str
    snapshot_id: int | None
    shape: str
    """A hash of its columns, or of the view's query."""
    rows: int | None = None
    """A snapshot that was read while staged may be published on top of someone else's rows."""


class Basis(Stored, frozen=True):
    """All that a query's result was made from, so that the next can start from it."""

    logic: str
    principal: str
    inputs: dict[str, InputVersion]
    policies: str = ""
    rows: int = 0
    """For a check, how many it found."""


class Recipe(Stored, frozen=True):
    """What decided the rows, as a hash of each part, so that a run can say which has changed."""

    definition: str
    inputs: dict[str, str]
    view: str
    """The row filters and masks under which the inputs were read."""
    actor: str
    occasion: str
    descriptions: str
    """These decide no row."""
    base: str | None = None
    """The table's own rows before, and the run's flags, if they had a part."""


class Provenance(Stored, frozen=True):
    """Hashes of all that decided the published rows, and of all that decided their checks."""

    build: str | None
    checks: str | None
    repository: str | None = None
    basis: Basis | None = None
    """For a table with `refresh: auto`. Like the rest, any other write of its rows removes it."""
    check_bases: dict[str, Basis] = {}
    recipe: Recipe | None = None


class View(Stored, frozen=True):
    query: Query
    columns: tuple[Column, ...]


class External(Stored, frozen=True):
    location: str
    format: str
    columns: tuple[Column, ...] = ()
    untyped: tuple[str, ...] = ()
    """The columns of text files that had no value when they were registered."""


class ArtifactVersion(Stored, frozen=True):
    number: int
    run_id: str
    created_at: datetime
    folder: str
    size_bytes: int = 0
    file_count: int = 0
    file: str | None = None
    """Its name, if the artifact is one file and not a folder."""


class TableEntry(Stored, frozen=True):
    name: str
    id: str
    """New each time that a table of this name is made. It names the table's folder."""
    kind: TableKind = TableKind.TABLE
    metadata_location: str | None = None
    snapshot_id: int | None = None
    altered_schema_id: int | None = None
    """The current schema, where it is not the one that the snapshot was written with."""
    description: str | None = None
    last_write_at: datetime | None = None
    row_count: int | None = None
    size_bytes: int | None = None
    file_count: int | None = None
    view: View | None = None
    external: External | None = None
    artifact: ArtifactVersion | None = None
    not_published: Mark | None = None
    kept: Mark | None = None
    provenance: Provenance | None = None
    compacted_from: int | None = None
    """The snapshot that first had these rows, where the current one only compacted it."""
    unchecked: bool = False
    """Whether its rows were written with no checks, and none have run on them since."""
    first_version: int = 1
    """Of an artifact. Its retention has removed those before."""

    @property
    def state(self) -> TableState:
        if self.not_published:
            return TableState.NOT_PUBLISHED
        return TableState.KEPT if self.kept else TableState.PUBLISHED

    @property
    def is_vacant(self) -> bool:
        """It only holds the rows of a blocked first write, so the next writer finds no table."""
        return bool(self.not_published and self.not_published.by_guard)

    @property
    def has_rows(self) -> bool:
        return bool(self.snapshot_id is not None or self.view or self.external)

    @property
    def may_hold_rows(self) -> bool:
        """Whether it stores any. Under another engine's delete files, the count may be unknown."""
        return self.snapshot_id is not None and self.row_count != 0

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for two entries just when a reader of either gets the same."""
        definition = self.view.query.text if self.view else self.external or self.artifact
        return (self.id, self.snapshot_id, self.altered_schema_id, definition)

    @property
    def rows_version(self) -> tuple[object, ...]:
        """As `version`, but a compaction leaves it as it was."""
        return replace(self, snapshot_id=self.compacted_from or self.snapshot_id).version

    def state_message(self, environment: Environment) -> str | None:
        mark = self.not_published or self.kept
        if mark is None:
            return None
        if mark.check is None:
            return f"{self.name} is not published: run {mark.run_id} failed. Build it again."
        check = f"{self.name}/{mark.check}"
        if self.not_published:
            first = "write" if mark.by_guard else "build"
            said = f"{self.name} is not published: its first {first} failed"
        else:
            said = f"{self.name} is kept, so no task may read it: it failed"
        return (
            f"{said} the check {check} in run {mark.run_id} of the project {mark.repository}. "
            f"See the rows with `{check_rows_command(environment, mark.run_id, check)}`."
        )

    def columns(self) -> tuple[Column, ...]:
        if described := self.view or self.external:
            return described.columns
        if self.metadata_location is None:
            return ()
        return columns_of(metadata.read(self.metadata_location).schema())

    def at(self, snapshot: Snapshot) -> "TableEntry":
        return replace(
            self, snapshot_id=snapshot.snapshot_id, altered_schema_id=None, compacted_from=None
        )

    def pointing_to(self, location: str, table: Metadata) -> "TableEntry":
        snapshot = table.current
        origin = snapshot.summary.get(COMPACTED_FROM, "") if snapshot else ""
        compacted_from = int(origin) if origin.isdecimal() else None
        written_at = clock.from_millis(snapshot.timestamp_ms) if snapshot else None
        if compacted_from and compacted_from == (self.compacted_from or self.snapshot_id):
            written_at = self.last_write_at  # or a failed or stale table would look refreshed
        is_altered = snapshot and snapshot.schema_id != table.current_schema_id
        return replace(
            self,
            kind=TableKind.TABLE,
            view=None,
            artifact=None,
            metadata_location=location,
            snapshot_id=snapshot.snapshot_id if snapshot else None,
            altered_schema_id=table.current_schema_id if is_altered else None,
            description=table.properties.get("comment"),
            last_write_at=written_at,
            row_count=table.rows(snapshot) if snapshot else None,
            size_bytes=snapshot.total("files-size") if snapshot else None,
            file_count=snapshot.total("data-files") if snapshot else None,
            compacted_from=compacted_from,
        )


@dataclass(frozen=True)  # No record, as a subclass reads these only when asked.
class TableVersion:
    """One state of a table, such as a staged one, to read in place of the published one."""

    entry: TableEntry
    scan: Scan | None = None


TABLES = Keyspace("table", TableEntry)


def lookup(state: State, name: str) -> TableEntry | None:
    return state.get(TABLES, names.key(name))


def folder_of(environment: Environment, table_id: str) -> str:
    return f"{environment.folder}/tables/{table_id}"


def columns_of(columns: schema.Schema) -> tuple[Column, ...]:
    return tuple(
        Column(field.name, schema.describe(field.type), not field.required, field.doc)
        for field in columns.fields
    )


def check_rows_command(environment: Environment, run_id: str, check: str) -> str:
    return f"lakana check rows {run_id} {names.for_shell(check)}{environment.flag}"


def unknown_table(environment: Environment, name: str, known: list[str]) -> NotFound:
    if not environment.exists:
        return NotFound(f"There is no table {name!r}. {environment.lake.missing()}")
    return names.unknown("table", name, known, f"See `lakana table list{environment.flag}`.")
