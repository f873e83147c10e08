"""A table about to be written, and its next state while nothing points to it."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.errors import Conflict
from lakana.lake.lake import Environment
from lakana.results.tables import TableKind
from lakana.tables import entries, metadata, scan
from lakana.tables.change import Change
from lakana.tables.entries import ArtifactVersion, External, TableEntry, TableVersion, View
from lakana.tables.metadata import Metadata
from lakana.tables.scan import Scan


@dataclass(frozen=True)
class Target:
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
        """In this environment, even for a clone whose older files lie in another."""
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


@dataclass(frozen=True)
class TableUpdate:
    """With no `change`, `revised`, `view`, `external` or `artifact`, the table as it stands."""

    target: Target
    change: Change | None = None
    revised: Metadata | None = None
    """The whole of the next metadata, which holds only if the pointer has not moved."""
    view: View | None = None
    external: External | None = None
    artifact: ArtifactVersion | None = None
    properties: Mapping[str, str | None] | None = None
    """Table properties to set or, with None, to remove. `comment` is the description."""
    rows_written: int | None = None
    is_increment: bool = False
    """It depends on the table as it stood, even if it replaces all the files."""
    is_blind: bool = False
    """An append that read nothing of the table and has no checks, so others may come between."""

    def without_snapshots(self, entry: TableEntry) -> TableEntry | None:
        """The entry as this leaves it, if this is no Iceberg table."""
        if not (self.view or self.external or self.artifact):
            return None
        kind = TableKind.VIEW if self.view else TableKind.EXTERNAL
        return TableEntry(
            entry.name,
            entry.id,
            TableKind.ARTIFACT if self.artifact else kind,
            description=(self.properties or {}).get("comment", entry.description),
            view=self.view,
            external=self.external,
            artifact=self.artifact,
            kept=entry.kept,
        )

    @cached_property
    def version(self) -> TableVersion:
        """The table as it would be published."""
        entry = replace(self.target.entry, kept=None, not_published=None)
        if other := self.without_snapshots(entry):
            return TableVersion(other)
        if self.change is None:
            return TableVersion(entry, self.target.existing)
        existing = None if self.change.replaces_all else self.target.existing
        entry = replace(
            entry,
            kind=TableKind.TABLE,
            view=None,
            artifact=None,
            snapshot_id=self.change.snapshot_id,
            altered_schema_id=None,
        )
        return TableVersion(entry, self.change.applied_to(existing))
