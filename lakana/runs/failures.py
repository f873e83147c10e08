"""An attempt that raised: whether the task is tried again, when, and what is said of it."""

import logging
import random
from datetime import timedelta

from lakana import clock, durations
from lakana.attempts import Attempt, WorthRetrying
from lakana.engines.failures import EngineError
from lakana.engines.watchdog import TimedOut
from lakana.errors import LakanaError, Unavailable
from lakana.history import runs
from lakana.history.runs import TaskEntry
from lakana.lake.state import Transaction
from lakana.results.runs import TaskStatus
from lakana.runs import lifecycle, messages

_DEFAULT_DELAY, _LONGEST_DELAY, _JITTER = 30.0, 600.0, 0.2


def retry_delay(first: float, attempt: int) -> float:
    doubled = first * 2.0 ** min(attempt - 1, 40)
    return min(doubled * random.uniform(1 - _JITTER, 1 + _JITTER), _LONGEST_DELAY)


def after(attempt: Attempt, error: BaseException) -> TaskEntry:
    asset = attempt.execution.assets.get(attempt.key)
    if isinstance(error, LakanaError):
        said = messages.within(attempt.subject, str(error))
        message = f"{asset.path}: {said}" if asset and asset.path not in said else said
    else:
        logging.getLogger("lakana").debug("A task failed.", exc_info=error)
        message = (
            f"An unexpected {type(error).__name__}: {error}. Run with --verbose, and report it."
        )
    quotes_data = (
        not isinstance(error, LakanaError)
        or (isinstance(error, EngineError) and error.discreet is not None)
        or (isinstance(error, WorthRetrying) and error.quotes_data)
    )
    passing = isinstance(error, Unavailable | TimedOut | WorthRetrying)
    retries = passing and attempt.number < attempt.step.max_attempts
    delay = retry_delay(asset.retry_delay if asset else _DEFAULT_DELAY, attempt.number)
    return TaskEntry(
        TaskStatus.PENDING if retries else TaskStatus.FAILED,
        attempt.number,
        not_before=clock.now() + timedelta(seconds=delay) if retries else None,
        started_at=attempt.started_at,
        finished_at=None if retries else clock.now(),
        rows_written=attempt.so_far.rows_written,
        rows_deleted=attempt.so_far.rows_deleted,
        error_message=message,
        error_quotes_data=quotes_data,
        note=f"tried again after {durations.describe(delay)}" if retries else None,
        warnings=tuple(attempt.warnings),
        build_reason=attempt.build_reason,
    )


def record(transaction: Transaction, attempt: Attempt, task: TaskEntry) -> TaskEntry:
    """Returns the task's state, which is another if a commit whose answer was lost has landed."""
    before = runs.task_of(transaction.state, attempt.execution.run, attempt.step)
    existing = lifecycle.set_task(transaction, attempt.execution.claim, attempt.step, task)
    if existing != before:
        attempt.record_log(transaction, task.error_message)
    return existing
