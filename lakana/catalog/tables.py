"""The catalog's tables: loading one is a read, and a commit is a write by hand."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import msgspec
from cachetools import LRUCache
from pyiceberg import exceptions as iceberg
from pyiceberg.io import FileIO
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionSpec
from pyiceberg.table import CommitTableResponse, StagedTable, Table
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER, SortOrder
from pyiceberg.table.update import (
    AddSnapshotUpdate,
    TableRequirement,
    update_table_metadata,
)
from pyiceberg.table.update import TableUpdate as MetadataUpdate
from pyiceberg.typedef import EMPTY_DICT, Identifier, Properties

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.catalog import guards
from lakana.catalog.connected import Name, dotted
from lakana.catalog.file_io import file_io
from lakana.catalog.namespaces import NamespaceCatalog
from lakana.engines.plan import Plan
from lakana.errors import NotFound, Unavailable, ValidationError
from lakana.history.events import Event
from lakana.query import queries
from lakana.query.reader import Reading
from lakana.results.tables import TableKind
from lakana.tables import metadata, staging
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import Metadata
from lakana.write import external_commits, manual_writes
from lakana.write.updates import TableUpdate, Target


class LakanaCatalog(NamespaceCatalog):
    """Its properties `warehouse`, `environment` and `token` default as the CLI's do."""

    def __init__(self, name: str, **properties: str) -> None:
        super().__init__(name, **properties)
        self._opened: LRUCache[str, int] = LRUCache(100_000)

    def load_table(self, identifier: Name) -> Table:
        name = dotted(identifier)

        def load_table(scope: Scope) -> Table:
            try:
                if names.is_system(name):
                    return self._table(name, *guards.system_table(scope, name))
                entry = scope.table(name)
            except NotFound as error:
                raise iceberg.NoSuchTableError(str(error)) from None
            guards.require_whole(scope, entry)
            target = Target(scope.environment, "", entry, is_new=False)
            table = self._table(entry.name, entry.metadata_location or "", target.metadata)
            queries.count(scope, Reading(Plan(""), {names.key(name): entry}))
            return table

        return self._reading(load_table)

    def create_table(self, identifier: Name, *args: Any, **kwargs: Any) -> Table:
        staged = self._create_staged_table(identifier, *args, **kwargs)

        def revise(before: TableMetadata | None) -> TableMetadata:
            if before:
                raise iceberg.TableAlreadyExistsError(f"{dotted(identifier)} exists.")
            return staged.metadata

        return self._commit(dotted(identifier), revise, Event.TABLE_CREATED)

    def commit_table(
        self,
        table: Table,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[MetadataUpdate, ...],
    ) -> CommitTableResponse:
        def revise(before: TableMetadata | None) -> TableMetadata:
            for requirement in requirements:
                requirement.validate(before)
            added = (u.snapshot for u in updates if isinstance(u, AddSnapshotUpdate))
            # A blocked write takes a sequence number, though it moves no branch.
            if before and any(
                (each.sequence_number or 0) < before.next_sequence_number() for each in added
            ):
                raise iceberg.CommitFailedException("The table has a newer snapshot.")
            return update_table_metadata(before or self._empty_table_metadata(), updates, True)

        event = Event.TABLE_CREATED if isinstance(table, StagedTable) else Event.TABLE_WRITTEN
        after = self._commit(dotted(table.name()), revise, event)
        return CommitTableResponse.model_validate(
            {"metadata": after.metadata, "metadata-location": after.metadata_location}
        )

    def drop_table(self, identifier: Name) -> None:
        def drop_table(scope: Scope) -> None:
            manual_writes.delete(scope, guards.existing(scope, identifier))

        self._writing(drop_table)

    def purge_table(self, identifier: Name) -> None:
        """As `drop_table`. A clone or a run may need the files, so maintenance deletes them."""
        self.drop_table(identifier)

    def rename_table(self, from_identifier: Name, to_identifier: Name) -> Table:
        def rename_table(scope: Scope) -> None:
            try:
                external_commits.rename(
                    scope, guards.existing(scope, from_identifier), dotted(to_identifier)
                )
            except external_commits.NameTaken as error:
                raise iceberg.TableAlreadyExistsError(str(error)) from None

        self._writing(rename_table)
        return self.load_table(to_identifier)

    def table_exists(self, identifier: Name) -> bool:
        name = dotted(identifier)
        return any(names.key(each) == names.key(name) for each in self._names(TableKind.TABLE))

    def view_exists(self, identifier: Name) -> bool:
        """Lakana's views are DuckDB's SQL, and no Iceberg views."""
        return False

    def list_views(self, namespace: Name) -> list[Identifier]:
        return []

    def list_tables(self, namespace: Name) -> list[Identifier]:
        self.load_namespace_properties(namespace)
        key, found = names.key(dotted(namespace)), self._names(TableKind.TABLE)
        return [tuple(n.split(".")) for n in found if names.key(names.namespace(n)) == key]

    def register_table(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("Use `lakana table create-external` for a table from elsewhere.")

    def load_view(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("A lake has no Iceberg views. Query its own with `lakana sql`.")

    register_view = drop_view = load_view

    def _create_staged_table(
        self,
        identifier: Name,
        schema: Any,
        location: str | None = None,
        partition_spec: PartitionSpec = UNPARTITIONED_PARTITION_SPEC,
        sort_order: SortOrder = UNSORTED_SORT_ORDER,
        properties: Properties = EMPTY_DICT,
    ) -> StagedTable:
        def create_table(scope: Scope) -> Target:
            return Target.of(scope, dotted(identifier), "")

        target = self._writing(create_table)
        if not target.is_new:
            raise iceberg.TableAlreadyExistsError(f"{target.name} exists.")
        if location:
            raise ValidationError(f"Lakana chooses where {target.name} lies. Give no location.")
        columns, table_id = self._convert_schema_if_needed(schema), uuid.UUID(target.entry.id)
        table = new_table_metadata(
            columns, partition_spec, sort_order, target.location, dict(properties), table_id
        )
        return StagedTable(tuple(target.name.split(".")), table, "", self._io(table.location), self)

    def _commit(
        self, name: str, revise: Callable[[TableMetadata | None], TableMetadata], event: Event
    ) -> Table:
        def stage(scope: Scope, target: Target) -> tuple[TableUpdate, Sequence[TableEntry]]:
            if not target.is_new:
                guards.require_whole(scope, target.entry)
            after = revise(None if target.is_new else _theirs(target.metadata))
            guards.check_columns(name, after)
            ours = metadata.decode(f"of {name}", after.model_dump_json().encode())
            return external_commits.staged(scope, target, ours, self._opened), ()

        def commit_table(scope: Scope) -> Table:
            # pyiceberg deletes its manifests after a commit that "failed", so that must be sure.
            try:
                written = manual_writes.apply(scope, name, stage, event, via="pyiceberg")
            except staging.CommitConflict as error:
                raise iceberg.CommitFailedException(str(error)) from error
            except (Unavailable, storage.Missing) as error:
                raise iceberg.CommitStateUnknownException(str(error)) from error
            location = written.metadata_location or ""
            return self._table(name, location, metadata.read(location))

        return self._writing(commit_table)

    def _table(self, name: str, location: str, table: Metadata) -> Table:
        theirs = _theirs(table)
        return Table(tuple(name.split(".")), theirs, location, self._io(theirs.location), self)

    def _io(self, location: str) -> FileIO:
        return file_io(location, self.properties, self._opened)


def _theirs(table: Metadata) -> TableMetadata:
    return TableMetadataUtil.parse_raw(msgspec.json.encode(table).decode())
