"""What a task's attempt works with: the run that it is part of, and what it gathers on the way."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from msgspec import Struct, field

from lakana import clock, names, storage
from lakana.access import refusals
from lakana.access.scope import Scope
from lakana.checks.verdicts import Sifted
from lakana.engines.duck import Engine, Session
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError, PermissionDenied
from lakana.history import deployments
from lakana.history.runs import Claim, RunEntry, Step, TaskEntry
from lakana.lake.state import Transaction
from lakana.project.manifest import Asset, Check, Manifest
from lakana.query.reader import Reader, Reading
from lakana.records import Record
from lakana.tables.entries import Mark, TableEntry, TableVersion
from lakana.tables.staging import Pin
from lakana.write.updates import TableUpdate


class WorthRetrying(LakanaError):
    """The attempt failed in a way that the next one may not."""

    def __init__(self, message: str, *, quotes_data: bool = True) -> None:
        super().__init__(message)
        self.quotes_data = quotes_data


class Built(Record, frozen=True):
    """What a task staged, before its checks."""

    update: TableUpdate
    quarantine: TableUpdate | None = None
    sifted: dict[str, Sifted] = {}
    warnings: tuple[str, ...] = ()


class Pace(Record, frozen=True):
    """When a build of many steps stops to publish those that it has."""

    seconds: float = 1
    steps: int | None = None


class Execution(Record, frozen=True):
    """One worker's turn at a run, shared by its attempts."""

    scope: Scope
    claim: Claim
    manifest: Manifest
    engine: Engine
    assets: dict[str, Asset]
    checks: dict[str, list[Check]]
    versions: dict[str, TableVersion] = {}
    """The staged tables of an atomic run, and the tables of outside catalogs as first read."""
    pins: dict[str, Pin] = {}
    """What source checks saw."""
    unchecked: dict[int, Built] = {}
    """Builds whose checks met a storage fault. The next attempt repeats only the checks."""

    @property
    def run(self) -> RunEntry:
        return self.claim.run

    def deployed_file(self, path: str) -> bytes:
        """A file of the project. From S3 a run fetches it once, and verifies its copy each time."""
        environment, digest = self.scope.environment, self.manifest.files[path]
        copy = self.engine.scratch / f"deployed-{digest}"
        with suppress(OSError):
            if hashlib.sha256(data := copy.read_bytes()).hexdigest() == digest:
                return data
        data = deployments.read_file(environment, self.manifest, path)
        if storage.is_remote(environment.lake.root):
            with suppress(OSError):
                copy.write_bytes(data)
        return data

    def current_scope(self) -> Scope:
        """The run's principal, with the rights that it has now."""
        environment = self.scope.environment
        scope = self.scope.acting_as(self.run.actor, environment.lake.log.state)
        return scope.at(environment.log.state)


class Attempt(Struct):
    """One try at a task."""

    execution: Execution
    step: Step
    number: int
    watchdog: Watchdog
    session: Session
    scope: Scope
    started_at: datetime = field(default_factory=clock.now)
    lines: list[tuple[datetime, str]] = []
    lines_recorded: int = 0
    """How many earlier lines were committed while the attempt ran, and have left `lines`."""
    reads: list[TableEntry] = []
    reads_undeclared: bool = False
    """A Python asset read through its client, so its inputs do not decide its rows."""
    shown: Callable[[str], str] = str
    """A line as the log may have it: without the secrets that the asset was given."""
    refusals: list[PermissionDenied] = []
    warnings: list[str] = []
    subject: str | None = None
    """Which of its steps it is at, for the message if it fails there."""
    pace: Pace = Pace()
    steps_published: int = 0
    so_far: TaskEntry = field(default_factory=TaskEntry)
    """The task as the last part that it published left it."""
    sifted: dict[str, Sifted] = {}
    """What quarantine checks found in those parts."""
    build_reason: str | None = None
    reused_from: str | None = None
    has_staged_rows: bool = False
    """Its checks must see all of them, whatever policy the table has for the run's principal."""

    @property
    def key(self) -> str:
        return names.key(self.step.asset)

    @property
    def checks(self) -> Sequence[Check]:
        return self.execution.checks.get(self.key, ())

    def log(self, message: str) -> None:
        self.lines.append((clock.now(), self.shown(message)))

    def warn(self, message: str) -> None:
        """Say why the rows may not be those meant. All who see the task see it: quote no data."""
        line = " ".join(self.shown(message).splitlines())
        if line not in self.warnings:
            self.warnings.append(line)
            self.log(f"Warning: {line}")

    def record_log(self, transaction: Transaction, last: str | None) -> None:
        """Record the lines that are not yet committed, and the refusals that it met."""
        run = self.execution.run
        lines = [*self.lines, *([(clock.now(), last)] if last else [])]
        for number, (logged_at, message) in enumerate(lines, self.lines_recorded):
            transaction.record(
                "task_logs",
                run_id=run.id,
                asset=self.step.asset,
                attempt=self.number,
                line=number,
                message=message,
                run_as=run.actor.name,
                triggered_by=run.triggered_by,
                logged_at=logged_at,
            )
        for refusal in self.refusals:
            who, table = run.actor.name, self.step.asset
            refusals.record(transaction, who, table, refusal, operation="task", run_id=run.id)

    def mark(self, check: str | None = None) -> Mark:
        return Mark(self.execution.run.id, self.execution.run.repository, check)

    def reader(self, *, is_check: bool = False, own: TableVersion | None = None) -> Reader:
        execution = self.execution
        versions = {**execution.versions, **({self.key: own} if own else {})}
        sees_all = is_check and self.has_staged_rows and self.key in versions
        return Reader(
            self.scope,
            execution.engine,
            self.watchdog,
            versions,
            dict(execution.pins),
            execution.run.repository,
            is_check,
            execution.manifest.sources,
            own_rows=self.key if sees_all else None,
        )

    def counted(self, reading: Reading) -> Reading:
        self.reads += reading.tables.values()
        return reading
