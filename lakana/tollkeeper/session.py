"""One table's way from staged to published, with its steps held in order."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, Literal, Self

from lakana.records import Record
from lakana.tollkeeper.backends.base import Backend
from lakana.tollkeeper.checks.base import BaseCheck, CheckResult
from lakana.tollkeeper.checks.builtin import run_all
from lakana.tollkeeper.errors import AuditFailedError, BadArgument, OutOfOrder


class _Passed(list[CheckResult]):
    """Callers write `if report.passed:`, so its truth is the verdict and not its length."""

    def __init__(self, results: Iterable[CheckResult] = (), verdict: bool = True) -> None:
        super().__init__(results)
        self._verdict = verdict

    def __bool__(self) -> bool:
        return self._verdict


class CheckReport(Record, frozen=True):
    results: list[CheckResult] = []

    @property
    def failed(self) -> list[CheckResult]:
        return [result for result in self.results if not result.passed]

    @property
    def passed(self) -> list[CheckResult]:
        """The results that passed. The list is truthy exactly when none failed."""
        return _Passed((result for result in self.results if result.passed), not self.failed)


class _State(StrEnum):
    OPEN = "open"
    WRITTEN = "written"
    AUDITED = "audited"
    PUBLISHED = "published"
    ROLLED_BACK = "rolled back"


def _abandon(backend: Backend, version_ref: str, owner: int) -> None:
    if os.getpid() == owner:
        backend._clear_version(version_ref)


class Tollkeeper:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def table(self, name: str) -> "Session":
        """Open a staged version of the table."""
        return Session(self._backend, name)


class Session:
    """A staged version. Any step that raises rolls it back, as does leaving a `with` block."""

    def __init__(self, backend: Backend, table: str) -> None:
        self._backend = backend
        self._table = table
        self._state = _State.OPEN
        self.ref = backend.create_version(table)
        self.report = CheckReport()
        weakref.finalize(self, _abandon, backend, self.ref, os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._state is not _State.PUBLISHED:
            self.rollback()

    def write(self, fn: Callable[[str], object] | Any) -> Self:
        """Call `fn(ref)`; a lake also takes a frame. An earlier audit no longer counts."""
        self._require_staged("write")
        with self._rolling_back():
            self._state, self.report = _State.WRITTEN, CheckReport()
            self._backend.write_version(self._table, self.ref, fn)
        return self

    def audit(
        self,
        checks: Iterable[BaseCheck],
        on_failure: Literal["stop", "continue"] = "stop",
        on_notify: Callable[[str, str, list[CheckResult]], object] | None = None,
        conn: Any = None,
    ) -> Self:
        """Run every check, and add the results to `report`."""
        self._require_staged("audit")
        with self._rolling_back():
            if on_failure not in ("stop", "continue"):
                raise BadArgument(f"on_failure is {on_failure!r}. Use 'stop' or 'continue'.")
            if self._state is not _State.AUDITED:
                self._backend.seal_version(self._table, self.ref)
            found = CheckReport(run_all(list(checks), self.ref, conn))
            self.report = CheckReport(self.report.results + found.results)
            self._backend.record_results(self._table, self.ref, self.report.results)
            if found.failed and on_notify is not None:
                on_notify(self._table, self.ref, found.failed)
            if found.failed and on_failure == "stop":
                raise AuditFailedError(self._table, self.ref, found.failed)
            self._state = _State.AUDITED
        return self

    def publish(self) -> Self:
        """Make the audited version the table."""
        if self._state is _State.PUBLISHED:
            return self
        self._require_staged("publish")
        if self._state is not _State.AUDITED:
            raise OutOfOrder(f"Cannot publish {self._table!r} before an audit. Call .audit().")
        with self._rolling_back():
            self._backend.publish_version(self._table, self.ref)
        self._state = _State.PUBLISHED
        return self

    def rollback(self) -> Self:
        """Drop the staged version. The published table stays as it is."""
        if self._state is not _State.ROLLED_BACK:
            self._require_staged("roll back")
            self._state = _State.ROLLED_BACK
            self._backend.rollback_version(self._table, self.ref)
        return self

    def _require_staged(self, step: str) -> None:
        if self._state in (_State.PUBLISHED, _State.ROLLED_BACK):
            raise OutOfOrder(
                f"Cannot {step} {self._table!r}: this version was {self._state}. "
                "Open a new one with .table()."
            )

    @contextmanager
    def _rolling_back(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.rollback()
            raise
