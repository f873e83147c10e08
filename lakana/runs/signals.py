"""Signals that ask a process to end, held off until it has handed its runs back and tidied up."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from lakana import ending

# Windows has no SIGHUP.
ENDING = tuple(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))


def _interrupt(*_: object) -> None:
    ending.SIGNALLED.set()
    raise KeyboardInterrupt


_UNHANDLED = (signal.SIG_DFL, signal.default_int_handler, _interrupt)


class Unwinding:
    """From now on, a signal of `ENDING` raises SystemExit, so that scratch files are removed."""

    def __init__(self, first: Callable[[], object]) -> None:
        self._first = first
        self.received: int | None = None
        for number in ENDING:
            if signal.getsignal(number) in _UNHANDLED:
                signal.signal(number, self)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)

    def __call__(self, number: int, _: object) -> None:
        self.received = number
        _expect_another(number)
        ending.SIGNALLED.set()
        self._first()
        raise SystemExit(128 + number)

    def end(self) -> None:
        """End the process as the signal would have, if one came."""
        if self.received:
            signal.signal(self.received, signal.SIG_DFL)
            signal.raise_signal(self.received)


def _expect_another(number: int) -> None:
    # A closing terminal sends SIGHUP twice.
    signal.signal(
        number, signal.SIG_IGN if signal.Signals(number).name == "SIGHUP" else signal.SIG_DFL
    )


@contextmanager
def setting(stop: threading.Event, numbers: Iterable[int]) -> Iterator[list[int]]:
    """The first signal sets `stop`, and joins the list. A second one ends the process at once.

    Either that or Ctrl-C ends the waiting for storage that does not answer.
    One that the program ignores or handles itself, as under nohup, is left to it.
    """
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        _expect_another(number)
        ending.SIGNALLED.set()
        stop.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            if signal.getsignal(signal.SIGINT) is not _interrupt:  # else the process is a command
                stack.callback(ending.SIGNALLED.clear)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, _interrupt)
                )
            for number in numbers:
                if (old := signal.getsignal(number)) in _UNHANDLED or type(old) is Unwinding:
                    stack.callback(signal.signal, number, signal.signal(number, handle))
        yield received
