"""Creating tables and committing to them as Iceberg's catalogs do, by requirements and updates."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec
from pyiceberg import exceptions as iceberg
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import SortOrder
from pyiceberg.table.update import AddSnapshotUpdate, TableRequirement, update_table_metadata
from pyiceberg.table.update import TableUpdate as MetadataUpdate
from pyiceberg.typedef import Properties

from lakana import storage
from lakana.access.scope import Scope
from lakana.catalog import guards
from lakana.errors import Unavailable, ValidationError
from lakana.history.events import Event
from lakana.records import Record
from lakana.results.tables import Written
from lakana.tables import metadata, staging
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import Metadata
from lakana.write import external_commits, manual_writes
from lakana.write.updates import TableUpdate, Target


class TableChange(Record, frozen=True):
    name: str
    revise: Callable[[TableMetadata | None], TableMetadata]
    """From the table as it stands, if it does, to its next metadata."""
    event: Event


def new_table(
    scope: Scope,
    name: str,
    columns: Schema,
    location: str | None,
    spec: PartitionSpec,
    order: SortOrder,
    properties: Properties,
) -> TableMetadata:
    """The first metadata of a table that is yet to be committed."""
    target = Target.of(scope, name, "")
    if not target.is_new:
        raise iceberg.TableAlreadyExistsError(f"{target.name} exists.")
    if location:
        raise ValidationError(f"Lakana chooses where {target.name} lies. Give no location.")
    table_id = uuid.UUID(target.entry.id)
    return new_table_metadata(columns, spec, order, target.location, dict(properties), table_id)


def creation(name: str, table: TableMetadata) -> TableChange:
    def revise(before: TableMetadata | None) -> TableMetadata:
        if before:
            raise iceberg.TableAlreadyExistsError(f"{name} exists.")
        return table

    return TableChange(name, revise, Event.TABLE_CREATED)


def revision(
    name: str, requirements: Sequence[TableRequirement], updates: Sequence[MetadataUpdate]
) -> TableChange:
    def revise(before: TableMetadata | None) -> TableMetadata:
        for requirement in requirements:
            requirement.validate(before)
        added = (u.snapshot for u in updates if isinstance(u, AddSnapshotUpdate))
        # A blocked write takes a sequence number, though it moves no branch.
        if before and any(
            (each.sequence_number or 0) < before.next_sequence_number() for each in added
        ):
            raise iceberg.CommitFailedException("The table has a newer snapshot.")
        base = before or MetastoreCatalog._empty_table_metadata()
        return update_table_metadata(base, tuple(updates), True)

    is_new = any(requirement.type == "assert-create" for requirement in requirements)
    return TableChange(name, revise, Event.TABLE_CREATED if is_new else Event.TABLE_WRITTEN)


def commit(
    scope: Scope, changes: Sequence[TableChange], opened: Mapping[str, int], via: str
) -> list[Written]:
    """All of the changes or none. `opened` has when the engine began each file, where known."""

    def stage(
        change: TableChange, scope: Scope, target: Target
    ) -> tuple[TableUpdate, Sequence[TableEntry]]:
        if not target.is_new:
            guards.require_whole(scope, target.entry)
        after = change.revise(None if target.is_new else as_theirs(target.metadata))
        guards.check_columns(change.name, after)
        return external_commits.staged(scope, target, as_ours(change.name, after), opened), ()

    stages = [(change.name, partial(stage, change), change.event) for change in changes]
    # An engine deletes its files after a commit that "failed", so that must be sure.
    try:
        return manual_writes.apply_all(scope, stages, via=via)
    except staging.CommitConflict as error:
        raise iceberg.CommitFailedException(str(error)) from error
    except (Unavailable, storage.Missing) as error:
        raise iceberg.CommitStateUnknownException(str(error)) from error


def as_theirs(table: Metadata) -> TableMetadata:
    return TableMetadataUtil.parse_raw(msgspec.json.encode(table).decode())


def as_ours(name: str, table: TableMetadata) -> Metadata:
    return metadata.decode(f"of {name}", table.model_dump_json().encode())
