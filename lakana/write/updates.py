"""A table about to be written, and its next state while nothing points to it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from msgspec.structs import replace

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.errors import Conflict, LakanaError
from lakana.lake.lake import Environment
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.runs import RefreshMode
from lakana.results.tables import TableKind
from lakana.tables import entries, metadata, scan
from lakana.tables.change import Change, add_snapshot, revise
from lakana.tables.entries import ArtifactVersion, External, TableEntry, TableVersion, View
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import FAILED_CHECK_TAG, RUN_ID, WITHHELD, Metadata
from lakana.tables.scan import Scan


class Target(Record, frozen=True, dict=True):
    """A table as a write found it."""

    environment: Environment
    stage: str
    entry: TableEntry
    is_new: bool

    @staticmethod
    def of(scope: Scope, name: str, stage: str) -> "Target":
        """The table as it stands, if the caller may write it."""
        entry = entries.lookup(scope.state, name)
        if entry is None:
            names.check_new_table(name)
        scope.rights.require_write(name)
        if scope.skips_checks:
            scope.rights.require(Action.ADMIN, name)
        entry = None if entry and entry.is_vacant else entry
        if entry and entry.kind is TableKind.EXTERNAL:
            raise Conflict(
                f"{entry.name} is an external table, which Lakana never changes. "
                "Write to another name."
            )
        return Target(
            scope.environment, stage, entry or TableEntry(name, str(uuid.uuid4())), entry is None
        )

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def location(self) -> str:
        """Where its new files go: in this environment, even if a clone's older ones do not."""
        return storage.uri(entries.folder_of(self.environment, self.entry.id))

    @cached_property
    def metadata(self) -> Metadata:
        if self.entry.metadata_location is None:
            return Metadata(self.location, self.entry.id)
        return replace(metadata.read(self.entry.metadata_location), location=self.location)

    @cached_property
    def existing(self) -> Scan | None:
        """The published rows."""
        if self.entry.metadata_location is None or self.entry.not_published:
            return None
        return scan.scan_of(self.name, self.metadata)

    @property
    def state(self) -> Mapping[str, str]:
        """What its builder and materialization recorded with the published rows."""
        snapshot = None if self.entry.not_published else self.metadata.current
        return snapshot.state if snapshot else {}

    def revised(self, table: Metadata, files: "Files") -> tuple[TableEntry, "Files"]:
        """Its entry once it has this metadata, and the files to write for that."""
        revision = revise(table, self.stage, files, after=self.entry.metadata_location)
        return self.entry.pointing_to(revision.location, table), revision.files


class OnConflict(Enum):
    """What becomes of staged rows if someone else changed the table's rows meanwhile."""

    OVERWRITE = auto()
    APPEND = auto()
    """For rows that read nothing of the table and have no checks."""
    REBUILD = auto()


Files = dict[str, bytes]


class Part(Record, frozen=True):
    """Where an update stands in a build of many steps, which may take several commits."""

    subject: str
    """Its steps, for a message, such as `the day 2026-03-05`."""
    steps: int
    progress: str
    has_more: bool
    """If so, the materialization is asked again once this is published."""
    rest_only_adds: bool
    """No later step takes a row away, so a row that fails a check now will do so then."""
    failure: tuple[str, LakanaError] | None = None
    """The subject of the next step, and what it raised. It ends the attempt after the publish."""


class Refresh(Record, frozen=True):
    """How a table with `refresh: auto` was built."""

    mode: RefreshMode
    reason: str
    basis: entries.Basis | None = None
    """None if the next build cannot start from this one."""


class _OfTarget(Record, frozen=True):
    target: Target


class TableUpdate(_OfTarget, frozen=True, kw_only=True, dict=True):
    """A table's next state, to which nothing points yet. This base leaves its rows as they are."""

    properties: Mapping[str, str | None] = {}
    """Table properties to set or, with None, to remove. `comment` is the description."""
    rows_written: int | None = None
    rows_deleted: int | None = None
    part: Part | None = None
    refresh: Refresh | None = None
    reused_basis: entries.Basis | None = None
    """For rows that another environment built, what a refresh of them starts from."""

    @property
    def added(self) -> tuple[DataFile, ...]:
        return ()

    @property
    def keeps_rows(self) -> bool:
        """Whether a new snapshot of this update only compacts the last."""
        return False

    @cached_property
    def version(self) -> TableVersion:
        """The table as it would be published."""
        return TableVersion(self._unmarked, self.target.existing)

    @property
    def entry(self) -> TableEntry | None:
        """Enough of its next entry to tell a view from a table, with no file read."""
        return self.target.entry

    @property
    def shows_rows(self) -> bool:
        """Whether a reader of the table's name would get rows that no reader of it got before."""
        return self.target.is_new and self.version.entry.has_rows

    @property
    def branches(self) -> Sequence[TableVersion]:
        """The other new states that it would let another engine read."""
        return ()

    def fits(self, now: Target, rows_moved: bool) -> bool:
        """Whether what was checked is still what would be published, on top of a newer entry."""
        return not rows_moved

    def applied_to(self, now: Target, summary: Mapping[str, str]) -> tuple[TableEntry, Files]:
        """The entry that publishes this, and the metadata files that it needs."""
        return self._revised(now, now.metadata, {})

    def _revised(self, now: Target, table: Metadata, files: Files) -> tuple[TableEntry, Files]:
        merged = {**table.properties, **self.properties}
        properties = {key: value for key, value in merged.items() if value is not None}
        if properties != table.properties:
            table = replace(table, properties=properties)
        return (now.entry, {}) if table is now.metadata else now.revised(table, files)

    @property
    def _unmarked(self) -> TableEntry:
        return replace(self.target.entry, kept=None, not_published=None)


@dataclass(frozen=True)
class StagedVersion(TableVersion):
    """A snapshot that is in no metadata yet."""

    state: Mapping[str, str] = field(default_factory=dict)


class RowsUpdate(TableUpdate, frozen=True, dict=True):
    """A new snapshot."""

    change: Change
    on_conflict: OnConflict = OnConflict.OVERWRITE

    @property
    def added(self) -> tuple[DataFile, ...]:
        return self.change.added

    @property
    def keeps_rows(self) -> bool:
        return self.change.keeps_rows

    @property
    def entry(self) -> TableEntry:
        return replace(self._unmarked, view=None)

    @property
    def shows_rows(self) -> bool:
        return not self.keeps_rows

    @cached_property
    def version(self) -> TableVersion:
        entry = replace(
            self._unmarked,
            kind=TableKind.TABLE,
            view=None,
            artifact=None,
            snapshot_id=self.change.snapshot_id,
            altered_schema_id=None,
            compacted_from=None,
        )
        existing = None if self.change.replaces_all else self.target.existing
        state = {**(self.target.state if existing else {}), **self.change.state}
        recorded = {key: value for key, value in state.items() if value is not None}
        return StagedVersion(entry, self.change.applied_to(existing), recorded)

    def fits(self, now: Target, rows_moved: bool) -> bool:
        if not self.ids_agree(now):
            return False
        if not rows_moved:
            return True
        if self.change.replaces_all:
            return self.on_conflict is OnConflict.OVERWRITE
        if self.on_conflict is not OnConflict.APPEND or now.entry.kind is not TableKind.TABLE:
            return False
        known = (self.target.metadata.schema().fields, self.change.schema.fields)
        return now.metadata.schema().fields in known

    def ids_agree(self, now: Target) -> bool:
        """Whether nobody has given out the field, spec and order ids that the staged files hold."""
        began, table, change = self.target.metadata, now.metadata, self.change
        columns_agree = (
            change.schema.highest_id() <= began.last_column_id
            or table.last_column_id == began.last_column_id
            or any(schema.fields == change.schema.fields for schema in table.schemas)
        )
        specs, orders = table.partition_specs, table.sort_orders
        return (
            columns_agree
            and (change.spec in specs or specs == began.partition_specs)
            and (change.order in (None, *orders) or orders == began.sort_orders)
        )

    def applied_to(self, now: Target, summary: Mapping[str, str]) -> tuple[TableEntry, Files]:
        return self._revised(now, *add_snapshot(now.metadata, self.change, now.stage, summary))

    def tagged(self, now: Target, run_id: str, *, is_first: bool) -> tuple[TableEntry, Files]:
        """As `applied_to`, but the snapshot is only a tag, which no reader of the table gets."""
        summary, tag = {RUN_ID: run_id, WITHHELD: "true"}, FAILED_CHECK_TAG + run_id
        table, files = add_snapshot(now.metadata, self.change, now.stage, summary, tag)
        return self._revised(now, table, files) if is_first else now.revised(table, files)


class DescriptionUpdate(TableUpdate, frozen=True):
    """New descriptions. The schema keeps its id, so the table's readers count as unchanged."""

    docs: Mapping[str, str]

    def applied_to(self, now: Target, summary: Mapping[str, str]) -> tuple[TableEntry, Files]:
        entry, table = now.entry, now.metadata
        if entry.metadata_location:
            current = table.schema()
            schemas = tuple(s.with_docs(self.docs) if s == current else s for s in table.schemas)
            table = table if schemas == table.schemas else replace(table, schemas=schemas)
            return self._revised(now, table, {})
        if view := entry.view:
            docs = {name.lower(): doc for name, doc in self.docs.items()}
            columns = (replace(c, description=docs.get(c.name.lower())) for c in view.columns)
            view = replace(view, columns=tuple(columns))
        return replace(entry, view=view, description=self.properties.get("comment")), {}


class MetadataUpdate(TableUpdate, frozen=True, dict=True):
    """The whole of the next metadata, which holds only if the table's entry has not changed."""

    metadata: Metadata

    @property
    def entry(self) -> TableEntry:
        return self._unmarked.pointing_to(self.target.entry.metadata_location or "", self.metadata)

    @cached_property
    def version(self) -> TableVersion:
        return TableVersion(self.entry, scan.scan_of(self.target.name, self.metadata))

    @property
    def shows_rows(self) -> bool:
        before, after = self.target.metadata, self.metadata
        if not after.current:
            return bool(before.current)
        is_same = before.current and before.current.manifest_list == after.current.manifest_list
        return not is_same or before.schema() != after.schema()

    @property
    def branches(self) -> Sequence[TableVersion]:
        table, name = self.metadata, self.target.name
        return [
            TableVersion(self.entry.at(head), scan.scan_of(name, table, head))
            for head in table.heads_since(self.target.metadata)
            if head != table.current
        ]

    def fits(self, now: Target, rows_moved: bool) -> bool:
        return False

    def applied_to(self, now: Target, summary: Mapping[str, str]) -> tuple[TableEntry, Files]:
        return self._revised(now, self.metadata, {})


class DefinitionUpdate(TableUpdate, frozen=True, dict=True):
    """A view, an external table or an artifact: all that there is of it stands in its entry."""

    definition: View | External | ArtifactVersion

    @cached_property
    def version(self) -> TableVersion:
        return TableVersion(self.entry)

    @property
    def entry(self) -> TableEntry:
        return self._defined(self._unmarked)

    @property
    def shows_rows(self) -> bool:
        return self.entry.has_rows

    def fits(self, now: Target, rows_moved: bool) -> bool:
        return isinstance(self.definition, View)

    def applied_to(self, now: Target, summary: Mapping[str, str]) -> tuple[TableEntry, Files]:
        return self._defined(now.entry), {}

    def _defined(self, entry: TableEntry) -> TableEntry:
        kind = _KINDS[type(self.definition)]
        description = self.properties.get("comment", entry.description)
        bare = TableEntry(entry.name, entry.id, kind, description=description, kept=entry.kept)
        if kind is TableKind.ARTIFACT and entry.artifact:
            bare = replace(bare, first_version=entry.first_version)
        return replace(bare, **{kind.lower(): self.definition})


class Removal(TableUpdate, frozen=True):
    """The end of a table under its name. It holds only if the entry has not changed."""

    @property
    def entry(self) -> None:
        return None

    def fits(self, now: Target, rows_moved: bool) -> bool:
        return False


_KINDS = {View: TableKind.VIEW, External: TableKind.EXTERNAL, ArtifactVersion: TableKind.ARTIFACT}
