"""What a task's attempt works with: the run that it is part of, and what it gathers on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from lakana import clock, names
from lakana.access import callers
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError, PermissionDenied
from lakana.history.runs import RunEntry, Step
from lakana.project.manifest import Asset, Check, Manifest
from lakana.query.reader import Reader, Reading
from lakana.runs.lifecycle import Claim
from lakana.tables.entries import Mark, TableEntry, TableVersion
from lakana.tables.staging import Pin
from lakana.write.updates import TableUpdate


class WorthRetrying(LakanaError):
    """The attempt failed in a way that the next one may not."""

    def __init__(self, message: str, *, quotes_data: bool = True) -> None:
        super().__init__(message)
        self.quotes_data = quotes_data


@dataclass(frozen=True)
class Sifted:
    """What a quarantine check found among the new rows, before they were written."""

    failing: int
    total: int
    set_aside: bool


@dataclass(frozen=True)
class Built:
    staged: TableUpdate
    quarantine: TableUpdate | None = None
    sifted: dict[str, Sifted] = field(default_factory=dict)


@dataclass(frozen=True)
class Execution:
    """One worker's turn at a run, shared by its attempts."""

    scope: Scope
    claim: Claim
    manifest: Manifest
    engine: Engine
    assets: dict[str, Asset]
    checks: dict[str, list[Check]]
    versions: dict[str, TableVersion] = field(default_factory=dict)
    """The staged tables of an atomic run, and the tables of outside catalogs as first read."""
    pins: dict[str, Pin] = field(default_factory=dict)
    """What source checks saw."""
    unchecked: dict[int, Built] = field(default_factory=dict)
    """Builds whose checks met a storage fault. The next attempt repeats only the checks."""

    @property
    def run(self) -> RunEntry:
        return self.claim.run

    def current_scope(self) -> Scope:
        """The run's principal, with the rights that it has now."""
        scope = self.scope
        caller = callers.resolve(scope.environment.lake.log.state, self.run.actor)
        state = scope.environment.log.state
        return Scope(scope.environment, state, caller, scope.settings, scope.checkout)


@dataclass
class Attempt:
    execution: Execution
    step: Step
    number: int
    watchdog: Watchdog
    session: Session
    scope: Scope
    started_at: datetime = field(default_factory=clock.now)
    lines: list[tuple[datetime, str]] = field(default_factory=list)
    lines_recorded: int = 0
    """How many earlier lines were committed while the attempt ran, and have left `lines`."""
    reads: list[TableEntry] = field(default_factory=list)
    reads_undeclared: bool = False
    """A Python asset read through its client, so its inputs do not decide its rows."""
    shown: Callable[[str], str] = str
    """A line as the log may have it: without the secrets that the asset was given."""
    refusals: list[PermissionDenied] = field(default_factory=list)

    @property
    def key(self) -> str:
        return names.key(self.step.asset)

    @property
    def checks(self) -> Sequence[Check]:
        return self.execution.checks.get(self.key, ())

    def log(self, message: str) -> None:
        self.lines.append((clock.now(), self.shown(message)))

    def mark(self, check: str | None = None) -> Mark:
        return Mark(self.execution.run.id, self.execution.run.repository, check)

    def reader(self, *, is_check: bool = False, own: TableVersion | None = None) -> Reader:
        execution = self.execution
        return Reader(
            self.scope,
            execution.engine,
            self.watchdog,
            {**execution.versions, **({self.key: own} if own else {})},
            dict(execution.pins),
            execution.run.repository,
            is_check,
            execution.manifest.sources,
        )

    def counted(self, reading: Reading) -> Reading:
        self.reads += reading.tables.values()
        return reading
