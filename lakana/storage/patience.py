"""How long a remote store is waited for: its retries, the word of a delay, and giving up early."""

import itertools
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import TypeVar

from lakana import ending
from lakana.errors import Unavailable

T = TypeVar("T")
Urge = Callable[[], object]

RETRY_SECONDS = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 4
_QUIET_SECONDS, _HURRIED_SECONDS, _TICK = 5, 1.5, 0.1

_urges: ContextVar[tuple[Urge, ...]] = ContextVar("urges", default=())
_logger = logging.getLogger("lakana")


class Passing(Unavailable):
    """A fault that the same request may not meet again."""


@contextmanager
def hurried_by(*more: Urge) -> Iterator[None]:
    """Once one of these returns something true, a request that is slow is given up."""
    token = _urges.set((*_urges.get(), *more))
    try:
        yield
    finally:
        _urges.reset(token)


def within(seconds: float | None) -> AbstractContextManager[None]:
    """Hurry once that time has passed."""
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    return hurried_by(lambda: time.monotonic() > deadline)


def is_hurried() -> bool:
    return ending.SIGNALLED.is_set() or any(urge() for urge in _urges.get())


def pool(threads: int) -> ThreadPoolExecutor:
    """Its threads have this one's context, so they hurry when it does and may use a reserve."""

    def inherit(context: Context) -> None:
        for variable, value in context.items():
            variable.set(value)

    return ThreadPoolExecutor(threads, initializer=inherit, initargs=(copy_context(),))


class Retries:
    """The retries of the requests to one store.

    They share their time, or callers that try again themselves would each wait out one outage.
    """

    def __init__(self, tries: int | None, is_known: Callable[[], bool]) -> None:
        """With no number of `tries`, time decides. A store that `is_known` has answered before."""
        self._tries, self._is_known = tries, is_known
        self._outages: dict[str | None, tuple[float, float]] = {}
        """The first and the last failure since a success: of an action, and under None of any."""
        self._said_at = float("-inf")

    def run(self, action: str, location: str, request: Callable[[], T]) -> T:
        """The result of a request to read, write, list or delete the location."""
        what, began = f"{action} {location}", time.monotonic()
        fault: Passing | None = None
        for attempt in itertools.count(1):
            outcome = _start(partial(self._noting_answer, action, request))
            self._wait(outcome, what, began, fault)
            if not isinstance(error := outcome.exception(), Passing):
                break
            fault, now = error, time.monotonic()
            since = min(self._failed(action, began, now), self._failed(None, began, now))
            if attempt == self._tries or (
                not self._tries and not self._has_time(attempt, began, since)
            ):
                raise Unavailable(str(fault)) from None
            pause = min(_FIRST_PAUSE * 2 ** min(attempt - 1, 10), _LONGEST_PAUSE)
            self._wait(Future(), what, began, fault, until=now + random.uniform(0, pause))
        return outcome.result()

    def _noting_answer(self, action: str, request: Callable[[], T]) -> T:
        """An answer ends the outage, even one that nobody waits for any more."""
        ended: tuple[str | None, ...] = (action, None)
        try:
            return request()
        except Passing:
            ended = ()
            raise
        finally:
            for each in ended:
                self._outages.pop(each, None)

    def _is_down(self, began: float) -> bool:
        """Whether every request has failed for as long as one is tried."""
        first, last = self._outages.get(None, (began, began))
        return last - first >= RETRY_SECONDS > began - last

    def _failed(self, action: str | None, began: float, now: float) -> float:
        """Note a failure, and return when its outage began. A long quiet has ended the last."""
        first, last = self._outages.get(action, (now, now))
        first = first if began - last < RETRY_SECONDS else now
        self._outages[action] = first, now
        return first

    def _has_time(self, attempt: int, began: float, since: float) -> bool:
        # An address that has never answered is more likely wrong than down.
        if attempt >= 4 and not self._is_known():
            return False
        if attempt == 1 and since >= began:
            return True
        return time.monotonic() - min(began, since) < RETRY_SECONDS

    def _wait(
        self,
        outcome: Future[T],
        what: str,
        began: float,
        fault: Passing | None,
        until: float = float("inf"),
    ) -> None:
        while (left := until - time.monotonic()) > 0 and not wait([outcome], min(left, _TICK)).done:
            now = time.monotonic()
            if now - began > _HURRIED_SECONDS and is_hurried():
                silent = f"Cannot {what}: the storage did not answer in the time left. Try again."
                raise Unavailable(str(fault or silent))
            if now - began > _QUIET_SECONDS and self._is_down(began):
                self._failed(None, began, now)
                down = f"Cannot {what}: the storage is still not answering. Try again once it is."
                raise Unavailable(str(fault or down))
            if now - began > _QUIET_SECONDS and now - self._said_at > RETRY_SECONDS:
                self._said_at = now
                if fault:
                    _logger.warning("%s. Still trying.", str(fault).partition(". ")[0])
                else:
                    _logger.info("Still waiting for the storage, to %s.", what)


def _start(request: Callable[[], T]) -> Future[T]:
    """On a thread that can be left behind, since nothing interrupts a read of a socket."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(request())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
