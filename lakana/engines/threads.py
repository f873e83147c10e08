"""Threads that can be abandoned. Unlike a standard pool's, they do not keep the process alive."""

import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


def start_thread(work: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()
    threading.Thread(target=_task(work, outcome), daemon=True).start()
    return outcome


class Pool:
    """Work never waits for a thread, but takes one that is idle, since a new one begins cold."""

    def __init__(self) -> None:
        self._tasks = queue.Queue[Callable[[], None] | None]()
        self._outcomes: list[Future[Any]] = []
        self._threads = 0

    def start(self, work: Callable[[], T]) -> Future[T]:
        """Only one thread may call it."""
        outcome: Future[T] = Future()
        self._outcomes = [outcome, *(each for each in self._outcomes if not each.done())]
        self._tasks.put(_task(work, outcome))
        if self._threads < len(self._outcomes):
            threading.Thread(target=self._serve, daemon=True).start()
            self._threads += 1
        return outcome

    def close(self) -> None:
        """Each thread ends once its work has."""
        for _ in range(self._threads):
            self._tasks.put(None)

    def _serve(self) -> None:
        while task := self._tasks.get():
            task()


def _task(work: Callable[[], T], outcome: Future[T]) -> Callable[[], None]:
    """It runs in the caller's context."""

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    return partial(contextvars.copy_context().run, run)
