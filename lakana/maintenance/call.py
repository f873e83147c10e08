"""One call of maintenance: what it keeps, how long it may go on, and its account of each table."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.errors import LakanaError, ValidationError
from lakana.history import deployments, events
from lakana.history.events import Event
from lakana.lake.state import Transaction
from lakana.project.manifest import RETENTION_RANGES, Retention
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.maintenance import MaintenanceStatus, MaintenanceStep
from lakana.tables import entries
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import Metadata
from lakana.tables.staging import CommitConflict
from lakana.write.updates import Target

_RANGES = {**RETENTION_RANGES, "older_than_hours": (0, 876_000)}


class Keeping(Record, frozen=True):
    """What is None is as a table's `retention` says or, if it has none, the default."""

    keep_days: float | None = None
    keep_last: int | None = None
    older_than_hours: float = 72

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValidationError(
                    f"--{name.replace('_', '-')} ({name}) is {str(value).removesuffix('.0')}. "
                    f"Give a number from {low} to {high:,}."
                )


class OutOfTime(Exception):
    """The call is at a safe point, past its time limit."""


class Tally(Struct):
    """What has been done so far to one table or, with no entry, to files of no table."""

    entry: TableEntry | None = None
    started_at: datetime = field(default_factory=lambda: clock.now())
    status: MaintenanceStatus = MaintenanceStatus.COMPLETE
    error: LakanaError | None = None
    snapshots_expired: int = 0
    files_compacted: int = 0
    files_deleted: int = 0
    bytes_deleted: int = 0
    tags_removed: tuple[str, ...] = ()
    is_audited: bool = False
    superseded: list[str] = []
    """The metadata files that this call moved the table's pointer away from."""
    released: set[str] = set()
    """The files of what an unattended call expired. No write that is under way has staged them."""
    foreseen: Metadata | None = None
    """In a dry run, the table as expiry would have left it."""

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except CommitConflict:
            self.status = MaintenanceStatus.CONFLICT
        except LakanaError as error:
            self.status, self.error = MaintenanceStatus.FAILED, error


class Call(Struct, dict=True):
    scope: Scope
    keeping: Keeping
    dry_run: bool = False
    progress: Callable[[MaintenanceStep], object] | None = None
    id: str = field(default_factory=clock.new_id)
    began: float = field(default_factory=time.monotonic)
    has_advanced: bool = False
    """Until it has, the time limit does not stop it, so that repeated calls come to an end."""
    finished: int = 0
    total: int = 0
    is_unattended: bool = False
    """Nobody asked for it, so it compacts seldom, and deletes at once only what it has expired."""
    is_erasing: bool = False
    """It has no time limit, and spares no metadata file for a run that has begun since."""

    @cached_property
    def _declared(self) -> dict[str, Retention]:
        return deployments.retentions(self.scope.environment, self.scope.state)

    def has_retention(self, table: str) -> bool:
        return names.key(table) in self._declared

    def retention(self, table: str | None) -> Retention:
        given = {k: v for k in RETENTION_RANGES if (v := getattr(self.keeping, k)) is not None}
        return replace(self._declared.get(names.key(table or "")) or Retention(), **given)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self.began > self.scope.settings.run__maintenance_timeout

    def safe_point(self) -> None:
        if self.has_advanced and self.is_overdue and not self.is_erasing:
            raise OutOfTime

    def say(self, doing: str) -> None:
        if self.progress:
            self.progress(MaintenanceStep(doing, self.finished, self.total))

    def target(self, tally: Tally, stage: str) -> Target | None:
        """The table as last seen, if it is still the same one and has snapshots to look after."""
        assert tally.entry
        environment = self.scope.environment
        entry = entries.lookup(environment.log.state, tally.entry.name)
        if entry is None or entry.id != tally.entry.id or entry.metadata_location is None:
            return None
        return Target(environment, stage, entry, is_new=False)

    def audit(self, transaction: Transaction, tally: Tally) -> None:
        """A table has one event for the call, in the first commit that is about it."""
        name = tally.entry.name if tally.entry else None
        self.scope.at(transaction.state).rights.require(Action.MAINTAIN_TABLE, name)
        if not tally.is_audited:
            resource, caller = name or self.scope.environment.name, self.scope.caller.name
            details = {"run_id": self.id, **asdict(self.keeping), **asdict(self.retention(name))}
            events.audit(transaction, Event.TABLE_MAINTAINED, caller, resource, **details)

    def changed(self, tally: Tally, target: Target) -> None:
        self.has_advanced = tally.is_audited = True
        tally.superseded.append(target.entry.metadata_location or "")
