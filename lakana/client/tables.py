"""`client.tables`: looking at tables, and writing them by hand."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from lakana import names
from lakana.access import choices
from lakana.access.scope import Scope
from lakana.client.operation import IN_ENVIRONMENT, TABLE, Resource, listed, operation
from lakana.errors import ValidationError
from lakana.inspect import descriptions
from lakana.results.comparisons import Lineage, TableDiff
from lakana.results.health import TableHealth
from lakana.results.maintenance import Erasure
from lakana.results.refresh import RefreshPlan
from lakana.results.tables import (
    Modified,
    Snapshot,
    Table,
    TableSummary,
    TableWindows,
    WriteMode,
    Written,
)
from lakana.storage import patience
from lakana.storage.scratch import Scratch

if TYPE_CHECKING:
    import pyarrow as pa

    from lakana.formats.options import LoadOptions

Snapshots = list[Snapshot]
Summaries = list[TableSummary]


class Tables(Resource):
    @operation("GET", TABLE)
    def get(self, environment: str | None, name: str) -> Table:
        """A table's columns, state and size."""
        return descriptions.table(self._connection.scope(environment), name)

    @operation("GET", IN_ENVIRONMENT + "/tables")
    def list(self, environment: str | None, namespace: str | None = None) -> Summaries:
        """The tables that the caller may read, in a namespace and those under it, or in all."""
        return descriptions.tables(self._connection.scope(environment), namespace)

    @operation("GET", TABLE.removesuffix("/{name}"))
    def _in_namespace(self, environment: str | None, path: str) -> Summaries:
        """The tables that the caller may read in a namespace and those under it."""
        return descriptions.tables(self._connection.scope(environment), path)

    @operation("GET", TABLE + "/snapshots")
    def history(self, environment: str | None, name: str) -> Snapshots:
        """A table's snapshots, the latest first."""
        return descriptions.snapshots(self._connection.scope(environment), name)

    @operation("GET", TABLE + "/windows")
    def windows(self, environment: str | None, name: str) -> TableWindows:
        """The ranges of time that are built in a table, and the gaps between them."""
        from lakana.inspect import windows

        return windows.of_table(self._connection.scope(environment), name)

    @operation("GET", TABLE + "/explain")
    def explain(self, environment: str | None, name: str) -> RefreshPlan:
        """How a table and its checks would be refreshed, or which line prevents that."""
        from lakana.refresh import explaining

        return explaining.of_table(self._connection.scope(environment), name)

    @operation("GET", TABLE + "/health")
    def health(self, environment: str | None, name: str, days: int | None = None) -> TableHealth:
        """A table's latest check results, maintenance and readers. No row of it is read."""
        from lakana.inspect import health

        return health.of_table(self._connection.scope(environment), name, days)

    @operation("GET", TABLE + "/lineage")
    def lineage(
        self,
        environment: str | None,
        name: str,
        *,
        column: str | None = None,
        downstream: bool = False,
    ) -> Lineage:
        """What a table or one of its columns is made from or, downstream, what is made from it."""
        from lakana.inspect import lineage

        return lineage.follow(self._connection.scope(environment), name, column, downstream)

    @operation("GET", TABLE + "/diff")
    def diff(
        self,
        environment: str | None,
        name: str,
        *,
        against: str | None = None,
        snapshot_id: int | None = None,
        key: Sequence[str] = (),
    ) -> TableDiff:
        """How the table differs from the same in another environment, or from a past snapshot."""
        from lakana.inspect import diff

        scope = self._connection.scope(environment)
        other = None if against is None else self._connection.scope(against)
        return diff.compare(scope, name, other, snapshot_id, listed(key))

    @operation("POST", TABLE + "/external")
    def create_external(
        self,
        environment: str | None,
        name: str,
        *,
        location: str,
        format: str,
        no_checks: bool = False,
    ) -> Written:
        """Register data that Lakana reads where it lies, and never changes or deletes."""
        from lakana.write import external_tables

        scope = self._writing(environment, no_checks)
        return external_tables.register(scope, name, location, format)

    def replace(
        self, environment: str | None, name: str, frame: Any, *, no_checks: bool = False
    ) -> Written:
        """Make the rows of an Arrow table or reader, or a Polars or pandas frame, the table's."""
        from lakana.engines import frames

        return self._write_rows(
            environment, name, frames.as_arrow(frame), WriteMode.REPLACE, no_checks
        )

    def append(
        self, environment: str | None, name: str, frame: Any, *, no_checks: bool = False
    ) -> Written:
        """Add a frame's rows to the table, which is created if need be."""
        from lakana.engines import frames

        return self._write_rows(
            environment, name, frames.as_arrow(frame), WriteMode.APPEND, no_checks
        )

    def load(
        self,
        environment: str | None,
        name: str,
        files: Sequence[str | os.PathLike[str]],
        *,
        mode: WriteMode = WriteMode.REPLACE,
        format: str | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        skip: int | None = None,
        null: Sequence[str] = (),
        quote: str | None = None,
        types: Mapping[str, str] | None = None,
        sheet: str | None = None,
        no_checks: bool = False,
    ) -> Written:
        """Write the rows of CSV, TSV, JSON, JSON Lines, Parquet or Excel files, local or on S3."""
        from lakana.formats.options import LoadOptions
        from lakana.write import inputs

        options = LoadOptions(
            format=format,
            date_format=date_format,
            decimal=decimal,
            encoding=encoding,
            delimiter=delimiter,
            skip=skip,
            null=listed(null),
            quote=quote,
            types=dict(types or {}),
            sheet=sheet,
        )
        labels = [
            os.fspath(f) for f in ([files] if isinstance(files, str | os.PathLike) else files)
        ]
        with Scratch() as folder:
            paths = [Path(inputs.fetched(label, Path(folder))) for label in labels]
            _require_each_once(paths, labels)
            return self._load(environment, name, paths, labels, _mode(mode), options, no_checks)

    @operation("POST", TABLE + "/query")
    def write_query(
        self,
        environment: str | None,
        name: str,
        query: str,
        *,
        mode: WriteMode = WriteMode.CREATE,
        timeout: float | None = None,
        no_checks: bool = False,
    ) -> Written:
        """Write a query's rows to the table or, with the mode `view`, store the query."""
        from lakana.write import loading

        with patience.within(timeout):
            scope = self._writing(environment, no_checks)
        return loading.from_query(scope, name, query, _mode(mode), timeout)

    @operation("POST", IN_ENVIRONMENT + "/statements")
    def execute(
        self,
        environment: str | None,
        statement: str,
        *,
        timeout: float | None = None,
        no_checks: bool = False,
    ) -> Modified:
        """Run one INSERT, UPDATE, DELETE or MERGE, as one snapshot of its table."""
        from lakana.write import statements

        return statements.execute(self._writing(environment, no_checks), statement, timeout)

    @operation("POST", TABLE + "/restore")
    def restore(
        self, environment: str | None, name: str, snapshot_id: int, *, no_checks: bool = False
    ) -> Written:
        """Make an earlier published snapshot the current one."""
        from lakana.write import manual_writes

        return manual_writes.restore(
            self._writing(environment, no_checks, may_be_new=False), name, snapshot_id
        )

    @operation("POST", TABLE + "/rename")
    def rename(
        self, environment: str | None, name: str, new_name: str, *, no_checks: bool = False
    ) -> Written:
        """Give the table another name. It keeps its snapshots, grants, policies and history."""
        from lakana.write import table_names

        return table_names.rename(self._writing(environment, no_checks), name, new_name)

    @operation("POST", TABLE + "/erase")
    def erase(
        self,
        environment: str | None,
        name: str,
        where: str,
        *,
        downstream: bool = False,
        dry_run: bool = False,
    ) -> Erasure:
        """Remove the rows that meet a SQL condition for good, from every snapshot and clone."""
        from lakana.erasure import erasing

        scope = self._connection.scope(environment)
        return erasing.erase(scope, name, where, downstream=downstream, dry_run=dry_run)

    @operation("DELETE", TABLE)
    def delete(self, environment: str | None, name: str) -> TableSummary:
        """Delete the table. Maintenance removes its files."""
        from lakana.write import manual_writes

        if names.is_system(name):
            names.check_new_table(name)
        scope = self._connection.scope(environment)
        return descriptions.summary(scope, manual_writes.delete(scope, name))

    @operation("POST", TABLE + "/rows")
    def _write_rows(
        self,
        environment: str | None,
        name: str,
        rows: "pa.RecordBatchReader",
        mode: WriteMode,
        no_checks: bool = False,
    ) -> Written:
        """Write a stream of Arrow batches to the table."""
        from lakana.write import loading

        return loading.from_arrow(self._writing(environment, no_checks), name, rows, mode)

    @operation("POST", TABLE + "/files")
    def _load(
        self,
        environment: str | None,
        name: str,
        files: Sequence[Path],
        labels: Sequence[str],
        mode: WriteMode,
        options: "LoadOptions",
        no_checks: bool = False,
    ) -> Written:
        """Write the rows of uploaded files to the table."""
        from lakana.write import loading

        scope = self._writing(environment, no_checks)
        if not files or len(files) != len(labels):
            raise ValidationError("Give at least one file, and one label for each.")
        labelled = dict(zip(map(str, files), labels, strict=True))
        return loading.from_files(scope, name, labelled, mode, options)

    def _writing(
        self, environment: str | None, no_checks: bool, *, may_be_new: bool = True
    ) -> Scope:
        scope = self._connection.scope(environment, may_be_new=may_be_new)
        return replace(scope, skips_checks=no_checks)


def _mode(given: str) -> WriteMode:
    return choices.member(WriteMode, "a mode of writing", given)


def _require_each_once(paths: Sequence[Path], labels: Sequence[str]) -> None:
    """Globs that overlap name a file twice, and nothing says whether its rows are wanted twice."""
    if not paths:
        raise ValidationError("There is no file to load. Name at least one.")
    seen: set[Path | str] = set()
    for path, label in zip(paths, labels, strict=True):
        if path in seen or label in seen:
            raise ValidationError(f"The file {label} is named twice. Name it once.")
        seen |= {path, label}
