"""Shows what the library logs on standard error, for as long as a command lasts."""

import contextlib
import logging
import traceback
from collections.abc import Iterator

from lakana.cli import terminal


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            terminal.warn(record.getMessage())
        else:
            terminal.say(record.getMessage(), err=True)
        if record.exc_info and logging.getLogger("lakana").isEnabledFor(logging.DEBUG):
            terminal.verbatim("".join(traceback.format_exception(*record.exc_info)), err=True)


@contextlib.contextmanager
def on_standard_error(*, verbose: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("lakana"), _Handler()
    level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
