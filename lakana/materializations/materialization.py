"""The interface of a materialization: its keys, the rows that it needs, and what they do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar

from msgspec.structs import replace

from lakana import names
from lakana.attempts import Attempt
from lakana.builders.builder import Builder, Output, RowRequest
from lakana.checks.quarantine import QuarantineFilter
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.history.runs import RunEntry
from lakana.project import values
from lakana.project.manifest import Asset, Check, Manifest
from lakana.query.reader import Reader
from lakana.records import Record
from lakana.tables import evolution, partitioning, sorting
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.metadata import Metadata
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema
from lakana.write import renaming
from lakana.write.batch import Batch, WriteSpec
from lakana.write.updates import TableUpdate, Target


class Build(Record, frozen=True):
    """One attempt to build an asset, as its materialization sees it."""

    attempt: Attempt
    asset: Asset
    target: Target
    builder: Builder
    quarantine: QuarantineFilter | None = None
    is_full_refresh: bool = False
    """By the run's flag, or by the asset's `on_change`."""
    record: Mapping[str, str | None] = {}
    """What the table is to remember of the asset. See `keeping`."""
    has_old_logic: bool = False
    """The table holds rows that another query made, and has not accepted them."""

    @property
    def spec(self) -> WriteSpec:
        """How the asset's rows are written when they replace the table's."""
        asset = self.asset
        tags = ",".join(asset.tags) or None
        properties = {"comment": asset.description, "owner": asset.owner, "tags": tags}
        return WriteSpec(
            partition_by=asset.partition_by,
            sort_by=asset.sort_by,
            docs=asset.docs,
            properties=properties,
            state=self.record,
        )

    def quarantine_table(self) -> Target:
        name = self.target.name + names.QUARANTINE_SUFFIX
        return Target.of(self.attempt.scope, name, self.target.stage)

    @contextmanager
    def rows(self, request: RowRequest) -> Iterator[Batch]:
        """The builder's rows for the request, less those that the asset's checks quarantine."""
        with self.unsifted_rows(request) as batch:
            yield self.sifted(batch)

    @contextmanager
    def unsifted_rows(self, request: RowRequest) -> Iterator[Batch]:
        """For a materialization that needs all the rows, before it gives them to `sifted`."""
        with self.builder.rows(self.attempt, self.asset, request) as batch:
            if request.is_increment and batch.existing:
                self._warn_of_renames(batch.columns)
                # The record moves even if no row does, but never to a logic that made no row.
                if not self.has_old_logic:
                    batch = replace(batch, state={**self.record, **batch.state})
            yield batch.since(request.since) if request.since else batch

    def sifted(self, batch: Batch) -> Batch:
        if not self.quarantine:
            return batch
        table = TableVersion(self.target.entry, batch.existing or Scan(batch.columns))
        earlier = self.quarantine_table().existing if batch.spec.policy else None
        return batch.with_rows(self.quarantine.good_rows(batch.plan, table, earlier))

    def _warn_of_renames(self, columns: Schema) -> None:
        entry = self.target.entry
        pairs = renaming.look_alikes(self.target.metadata.schema(), columns)
        for old, new in pairs if entry.may_hold_rows else ():
            self.attempt.warn(
                f"The column {old.name!r} is dropped with its values, and {new.name!r} is NULL in "
                f"the older rows. If that is one column, add `renamed: {{{old.name}: {new.name}}}`"
                f" and first get the values back with `lakana table restore "
                f"{names.for_shell(entry.name)} --snapshot {entry.snapshot_id}"
                f"{self.target.environment.flag}`."
            )


class Materialization(ABC):
    """What one asset's rows do to its table. The classes are in `registry.MATERIALIZATIONS`."""

    name: ClassVar[str]
    """The value of `materialize`. Classes that share one tell their assets apart by `fits`."""
    takes: ClassVar[Output] = Output.ROWS
    keys: ClassVar[Mapping[str, values.Reader]] = {}
    """Its own settings, each with its reader. All but `on_change` are fingerprinted."""

    def __init__(self, asset: Asset) -> None:
        self.asset = asset

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return asset.materialize == cls.name

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each key that does not go with the others, with the cause and the next step."""
        return iter(())

    def doubts(self) -> Iterator[str]:
        """What a deploy warns of: settings that only some runs can build."""
        return iter(())

    def check_problem(self, check: Check) -> str | None:
        """Why the table cannot have that check, if it cannot."""
        return None

    def verify_inputs(self, reader: Reader, project: Manifest) -> None:
        """Raise if a key does not fit the tables that the asset reads, as a deploy knows them."""
        return

    def may_precede_appends(self) -> bool:
        """Whether rows that are appended by hand during a build may stay, as if they came later."""
        return False

    def occasion(self, run: RunEntry) -> tuple[object, ...] | None:
        """What of the run decides the rows, beside the inputs. With None, it is never skipped.

        Raises if the run's options do not fit the asset.
        """
        return ()

    def bind(
        self, session: Session, plan: Plan, existing: Callable[[], Schema | None]
    ) -> TableVersion:
        """The table, with no rows, as a deploy binds its readers and checks to it."""
        incoming = session.columns(session.use(plan))
        is_untyped = any('"NULL"' in column.duckdb_type for column in incoming)
        columns = self.columns(evolution.evolve(existing() if is_untyped else None, 0, incoming))
        partitioning.spec_for(Metadata(""), columns, self.asset.partition_by)
        sorting.order_for(Metadata(""), columns, self.asset.sort_by)
        return TableVersion(TableEntry(self.asset.name, ""), Scan(columns))

    def columns(self, given: Schema) -> Schema:
        """The table's columns, from the builder's. Raises if a key does not fit them."""
        return given

    def plan(self, build: Build) -> RowRequest:
        """Which rows it needs: here all, to replace the table's."""
        return RowRequest(build.target, build.spec)

    @abstractmethod
    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        """The table's next state, from `build.rows(request)`."""
