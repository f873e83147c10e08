"""The catalog's tables: loading one is a read, and a commit is a write by hand."""

from typing import Any, NoReturn

from cachetools import LRUCache
from pyiceberg import exceptions as iceberg
from pyiceberg.io import FileIO
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionSpec
from pyiceberg.table import CommitTableResponse, StagedTable, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER, SortOrder
from pyiceberg.table.update import (
    TableRequirement,
)
from pyiceberg.table.update import TableUpdate as MetadataUpdate
from pyiceberg.typedef import EMPTY_DICT, Identifier, Properties

from lakana import names
from lakana.access.scope import Scope
from lakana.catalog import commits, guards
from lakana.catalog.connected import Name, dotted
from lakana.catalog.file_io import file_io
from lakana.catalog.namespaces import NamespaceCatalog
from lakana.engines.plan import Plan
from lakana.errors import NotFound
from lakana.query import queries
from lakana.query.reader import Reading
from lakana.results.tables import TableKind
from lakana.tables import metadata
from lakana.tables.metadata import Metadata
from lakana.write import manual_writes, table_names
from lakana.write.updates import Target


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
        return self._commit(commits.creation(dotted(identifier), staged.metadata))

    def commit_table(
        self,
        table: Table,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[MetadataUpdate, ...],
    ) -> CommitTableResponse:
        after = self._commit(commits.revision(dotted(table.name()), requirements, updates))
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
                table_names.rename(
                    scope, guards.existing(scope, from_identifier), dotted(to_identifier)
                )
            except table_names.NameTaken as error:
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
        def create_table(scope: Scope) -> TableMetadata:
            return commits.new_table(
                scope, name, columns, location, partition_spec, sort_order, properties
            )

        name, columns = dotted(identifier), self._convert_schema_if_needed(schema)
        table = self._writing(create_table)
        return StagedTable(tuple(name.split(".")), table, "", self._io(table.location), self)

    def _commit(self, change: commits.TableChange) -> Table:
        def commit_table(scope: Scope) -> Table:
            (written,) = commits.commit(scope, [change], self._opened, via="pyiceberg")
            location = written.metadata_location or ""
            return self._table(change.name, location, metadata.read(location))

        return self._writing(commit_table)

    def _table(self, name: str, location: str, table: Metadata) -> Table:
        theirs = commits.as_theirs(table)
        return Table(tuple(name.split(".")), theirs, location, self._io(theirs.location), self)

    def _io(self, location: str) -> FileIO:
        return file_io(location, self.properties, self._opened)
