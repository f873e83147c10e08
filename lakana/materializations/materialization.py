"""The interface of a materialization: its keys, the rows that it needs, and what they do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from lakana import names
from lakana.attempts import Attempt
from lakana.builders.builder import Builder, Output, RowRequest
from lakana.checks.quarantine import QuarantineFilter
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.project import values
from lakana.project.manifest import Asset, Check
from lakana.tables import evolution, partitioning, sorting
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.metadata import Metadata
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema
from lakana.write.batch import Batch, WriteSpec
from lakana.write.updates import TableUpdate, Target


@dataclass(frozen=True)
class Build:
    """One attempt to build an asset, as its materialization sees it."""

    attempt: Attempt
    asset: Asset
    target: Target
    builder: Builder
    quarantine: QuarantineFilter | None = None

    @property
    def is_full_refresh(self) -> bool:
        return self.attempt.execution.run.options.full_refresh

    @property
    def spec(self) -> WriteSpec:
        """How the asset's rows are written when they replace the table's."""
        asset = self.asset
        tags = ",".join(asset.tags) or None
        properties = {"comment": asset.description, "owner": asset.owner, "tags": tags}
        return WriteSpec(
            partition_by=asset.partition_by,
            sort_by=asset.sort_by,
            docs=asset.columns,
            properties=properties,
        )

    def quarantine_table(self) -> Target:
        name = self.target.name + names.QUARANTINE_SUFFIX
        return Target.of(self.attempt.scope, name, self.target.stage)

    @contextmanager
    def rows(self, request: RowRequest) -> Iterator[Batch]:
        """The builder's rows for the request, less those that the asset's checks quarantine."""
        with self.builder.rows(self.attempt, self.asset, request) as batch:
            batch = batch.since(request.since) if request.since else batch
            if self.quarantine:
                table = TableVersion(self.target.entry, batch.existing or Scan(batch.columns))
                earlier = self.quarantine_table().existing if batch.spec.policy else None
                batch = batch.with_rows(self.quarantine.good_rows(batch.plan, table, earlier))
            yield batch


@dataclass(frozen=True)
class Materialization(ABC):
    """What one asset's rows do to its table. The classes are in `registry.MATERIALIZATIONS`."""

    asset: Asset

    name: ClassVar[str]
    """The value of `materialize`. Classes that share one tell their assets apart by `fits`."""
    takes: ClassVar[Output] = Output.ROWS
    keys: ClassVar[Mapping[str, values.Reader]] = {}
    """Its own settings, each with the reader of its value. All are part of the fingerprint."""

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return asset.materialize == cls.name

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each key that does not go with the others, with the cause and the next step."""
        return iter(())

    def check_problem(self, check: Check) -> str | None:
        """Why the table cannot have that check, if it cannot."""
        return None

    def bind(
        self, session: Session, plan: Plan, existing: Callable[[], Schema | None]
    ) -> TableVersion:
        """The table, with no rows, as a deploy binds its readers and checks to it."""
        incoming = session.columns(session.use(plan))
        is_untyped = any('"NULL"' in column.duckdb_type for column in incoming)
        columns = evolution.evolve(existing() if is_untyped else None, 0, incoming)
        partitioning.spec_for(Metadata(""), columns, self.asset.partition_by)
        sorting.order_for(Metadata(""), columns, self.asset.sort_by)
        return TableVersion(TableEntry(self.asset.name, ""), Scan(self.columns(columns)))

    def columns(self, given: Schema) -> Schema:
        """The table's columns, from the builder's. Raises if a key does not fit them."""
        return given

    def plan(self, build: Build) -> RowRequest:
        """Which rows it needs: here all, to replace the table's."""
        return RowRequest(build.target, build.spec)

    @abstractmethod
    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        """The table's next state, from `build.rows(request)`."""
