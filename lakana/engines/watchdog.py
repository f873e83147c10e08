"""Time limits and cancellation for work that runs on another thread."""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from lakana import durations
from lakana.engines.threads import Pool, start_thread
from lakana.errors import LakanaError, QueryFailed
from lakana.storage import patience

T = TypeVar("T")
TICK = 0.1
ABANDONED: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("abandoned")
"""Set by a server once the caller of the request at hand has left."""


class TimedOut(QueryFailed):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The time limit of {durations.describe(seconds)} has passed. Make the work quicker, "
            "or raise its timeout, up to LAKANA_QUERY_LIMITS__TIMEOUT_SECONDS."
        )


class Stopped(LakanaError):
    """The work was told to stop."""


class Watchdog:
    """Shared by the work, which says how to interrupt it, and whoever waits, who calls `poll`."""

    def __init__(self, grace: float) -> None:
        self._grace, self._abandoned = grace, ABANDONED.get(None)
        self._limits: list[tuple[float, float]] = []
        self._interrupts: list[Callable[[], object]] = []
        self._trial_ends_at = math.inf
        self._stopped: LakanaError | None = None
        self._overdue_since: float | None = None
        self._lock = threading.Lock()
        self.has_given_up = False
        """The work ignored its interrupts, and may still be running."""

    @contextmanager
    def limit(self, seconds: float | None) -> Iterator[None]:
        added = [] if seconds is None else [(time.monotonic() + seconds, seconds)]
        self._limits = self._limits + added
        try:
            yield
        finally:
            self._limits = [limit for limit in self._limits if limit not in added]

    @contextmanager
    def trial(self, seconds: float) -> Iterator[None]:
        """Around work that has another way. It is interrupted after so long, but not given up."""
        self._trial_ends_at = time.monotonic() + seconds
        try:
            yield
        finally:
            self._trial_ends_at = math.inf

    @contextmanager
    def interruptible(self, interrupt: Callable[[], object]) -> Iterator[None]:
        self.check()
        with self._lock:
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)

    def stop(self, reason: LakanaError | None = None) -> None:
        self._stopped = self._stopped or reason or Stopped("It was stopped.")

    def reason(self) -> LakanaError | None:
        """Why the work must not go on, if it must not."""
        if self._abandoned and self._abandoned.is_set():
            self.stop()
        now = time.monotonic()
        passed = (TimedOut(seconds) for deadline, seconds in self._limits if deadline <= now)
        return self._stopped or next(passed, None)

    def check(self) -> None:
        if reason := self.reason():
            raise reason

    def poll(self) -> LakanaError | None:
        """Interrupt overdue work. Once it has ignored that for too long, say why it is given up.

        An interrupt sent between two statements is lost, so each call sends it again.
        """
        with self._lock:  # or an interrupt might reach the next statement, which has its own time
            if (reason := self.reason()) or self._trial_ends_at <= time.monotonic():
                for interrupt in self._interrupts:
                    interrupt()
        if not reason:
            self._overdue_since = None
            return None
        self._overdue_since = self._overdue_since or time.monotonic()
        if time.monotonic() - self._overdue_since <= self._grace:
            return None
        self.stop(reason)
        self.has_given_up = True
        return reason

    def start(self, work: Callable[[], T], pool: Pool | None = None) -> Future[T]:
        """Begin the work on a thread. Once it must not go on, it waits for no storage."""
        with patience.hurried_by(self.reason):
            return pool.start(work) if pool else start_thread(work)

    def run(self, work: Callable[[], T]) -> T:
        """Do the work on a thread, and watch it from this one."""
        outcome = self.start(work)
        try:
            self._wait(outcome)
        except (KeyboardInterrupt, SystemExit):
            self.stop()
            self._wait(outcome)
            raise
        if not outcome.done():
            self.check()
        return outcome.result()

    def _wait(self, outcome: Future[T]) -> None:
        while not wait([outcome], TICK).done and not self.poll():
            pass
