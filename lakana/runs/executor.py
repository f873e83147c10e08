"""Executing a run: its tasks on threads, its lease renewed, and every way that it can stop."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import field
from msgspec.structs import replace

from lakana import clock, names
from lakana.attempts import Attempt, Execution, WorthRetrying
from lakana.checks.verdicts import Verdict
from lakana.engines.threads import Pool
from lakana.engines.watchdog import TICK, Watchdog
from lakana.errors import LakanaError, Unavailable
from lakana.history import runs
from lakana.history.deployments import Tampered
from lakana.history.runs import LeaseLost, Step, TaskEntry
from lakana.lake.log import Decision
from lakana.lake.state import State, Transaction
from lakana.records import Record
from lakana.results.runs import RunStatus, Task, TaskStatus
from lakana.runs import auditing, failures, lifecycle, task_results
from lakana.runs import task as performing
from lakana.runs.ready_queue import ReadyQueue
from lakana.runs.task_results import TaskResult
from lakana.storage import patience
from lakana.tables.staging import CommitConflict

T = TypeVar("T")
_LOOK_SECONDS = 0.5
_HELD_BACK = "not published: the run is atomic, and another task did not succeed"


class Control(Record, frozen=True):
    """How the executing process wants the run handled."""

    progress: Callable[[Task], None] | None = None
    hand_back: threading.Event = field(default_factory=threading.Event)
    """Once set, the run is left to the next worker at no cost in attempts."""
    waits_for_retries: bool = True
    expects_successor: bool = True
    """Whether a run that is handed back has one more lease before it counts as abandoned."""
    ended: Callable[[State], None] | None = None
    """Given the log as it is once the run has ended, before its rows are folded."""


class Executor:
    """Only the calling thread touches it. Attempts report through a queue."""

    def __init__(self, execution: Execution, parallelism: int, control: Control) -> None:
        self._execution, self._parallelism, self._control = execution, parallelism, control
        self._claim, self._run = execution.claim, execution.run
        self._log, self._settings = execution.scope.environment.log, execution.scope.settings
        self._tasks = {
            s.position: runs.task_of(self._log.state, self._run, s) for s in self._run.steps
        }
        self._queue = ReadyQueue(self._run.steps, self._tasks)
        self._threads = Pool()
        self._running: dict[Future[Any], Attempt] = {}
        self._finished: queue.Queue[Future[Any]] = queue.Queue()
        self._held: list[TaskResult] = []
        self._deferred: list[tuple[float, Future[Any]]] = []
        self._looked_at = time.monotonic()
        # Part of the lease has gone by since the run was taken.
        left = self._claim.require(self._log.state).expires_at - clock.now()
        spent = max(self._settings.run__lease_seconds - left.total_seconds(), 0)
        self._renewed_at = self._looked_at - spent

    def execute(self) -> RunStatus | None:
        """How the run ended, or None if it was handed back. Raises `LeaseLost` if it was taken."""
        for step in self._run.steps:
            self._show(step, self._tasks[step.position])
        try:
            while not self._control.hand_back.is_set():
                self._start_what_is_ready()
                retry = self._queue.next_retry
                if not self._running and not retry:
                    failure = self._release_held()
                    if not self._queue.next_retry:
                        return self._end(failure)
                if not self._running and not self._control.waits_for_retries:
                    break
                self._collect()
                self._keep_up()
        except Tampered as error:
            self._stop_attempts()
            return self._end(self._release_held(str(error)))
        finally:
            self._threads.close()
            self._stop_attempts()
        resume_at = None if self._control.hand_back.is_set() else self._queue.next_retry
        seconds = self._settings.run__lease_seconds if self._control.expects_successor else 0
        self._commit(lambda t: lifecycle.hand_back(t, self._claim, seconds, resume_at))
        return None

    def _start_what_is_ready(self) -> None:
        while len(self._running) < self._parallelism and (step := self._queue.next(clock.now())):
            before, now = self._tasks[step.position], clock.now()
            if need := self._queue.failed_need(step):
                note = f"{need.asset} did not succeed"
                self._defer(step, TaskEntry(TaskStatus.UPSTREAM_FAILED, note=note, finished_at=now))
            elif before.attempt >= min(step.max_attempts, 1 + self._settings.run__max_retries):
                message = before.error_message or "Its worker was lost, and no attempt is left."
                lost = TaskEntry(
                    TaskStatus.FAILED, before.attempt, finished_at=now, error_message=message
                )
                self._defer(step, lost)
            else:
                self._start(step, before.attempt + 1)

    def _start(self, step: Step, number: int) -> None:
        execution, watchdog = (
            self._execution,
            Watchdog(self._settings.query_limits__kill_grace_seconds),
        )
        attempt = Attempt(
            execution, step, number, watchdog, execution.engine.session(watchdog), execution.scope
        )
        self._defer(step, TaskEntry(TaskStatus.RUNNING, number, started_at=attempt.started_at))

        def work() -> TaskEntry | TaskResult:
            with attempt.session:
                return performing.perform(attempt)

        outcome = watchdog.start(work, self._threads)
        self._running[outcome] = attempt
        outcome.add_done_callback(self._finished.put)

    def _collect(self) -> None:
        with suppress(queue.Empty):
            outcome = self._finished.get(timeout=TICK)
            if attempt := self._running.pop(outcome, None):
                self._settle(attempt, outcome.exception() or outcome.result())
        for outcome, attempt in list(self._running.items()):
            if (task := attempt.so_far).note and task != self._tasks[attempt.step.position]:
                self._note(attempt.step, task)
            if given_up := attempt.watchdog.poll():
                del self._running[outcome]
                self._settle(attempt, given_up)

    def _settle(self, attempt: Attempt, result: TaskEntry | TaskResult | BaseException) -> None:
        if isinstance(result, LeaseLost):
            raise result
        if isinstance(result, TaskResult):
            self._held.append(result)
            self._execution.pins.update(result.pins)
            for write in result.writes:
                self._execution.versions[names.key(write.update.target.name)] = write.update.version
            self._queue.finish(attempt.step, succeeded=True)
        elif isinstance(result, BaseException):
            if self._control.hand_back.is_set():
                return  # the signal that stops this worker may be what ended the attempt
            task = failures.after(attempt, result)
            self._note(attempt.step, self._commit(lambda t: failures.record(t, attempt, task)))
            if isinstance(result, Tampered):
                raise result
        else:
            self._note(attempt.step, result)

    def _defer(self, step: Step, task: TaskEntry) -> None:
        """A change that publishes nothing need not wait for a commit of its own."""
        decide = partial(lifecycle.set_task, claim=self._claim, step=step, task=task)
        self._deferred.append((time.monotonic(), self._log.defer(decide)))
        self._note(step, task)

    def _note(self, step: Step, task: TaskEntry) -> None:
        self._tasks[step.position] = task
        self._execution.pins.update(task.pins)
        if task.status.is_final:
            self._queue.finish(step, succeeded=task.status.is_success)
        elif task.status is TaskStatus.PENDING:
            self._queue.offer(step, task.not_before)
        self._show(step, task)

    def _show(self, step: Step, task: TaskEntry) -> None:
        if self._control.progress:
            self._control.progress(runs.as_result(step, task))
        for warning in task.warnings if task.status.is_final else ():
            logging.getLogger("lakana").warning("%s: %s", step.asset, warning)

    def _keep_up(self) -> None:
        """Renew the lease, and learn of a cancel. Storage that is down is tried again next time."""
        now, seconds = time.monotonic(), self._settings.run__lease_seconds
        self._deferred = [item for item in self._deferred if not item[1].done()]
        with suppress(Unavailable):
            if now - self._renewed_at > seconds / 3:
                self._log.commit(lambda t: lifecycle.renew(t, self._claim, seconds))
                self._renewed_at = now
            elif self._deferred and now - self._deferred[0][0] > TICK:
                self._log.flush()
            if now - self._looked_at > _LOOK_SECONDS:
                self._looked_at = now
                self._log.refresh()
                if not self._run.actor.holds_storage:
                    self._execution.scope.environment.lake.refresh()
        self._claim.require(self._log.state)

    def _stop_attempts(self) -> None:
        for attempt in self._running.values():
            attempt.watchdog.stop()
        while self._running:
            self._running = {
                outcome: attempt
                for outcome, attempt in self._running.items()
                if not outcome.done() and not attempt.watchdog.poll()
            }
            time.sleep(TICK / 10)

    def _end(self, message: str | None) -> RunStatus:
        def decide(transaction: Transaction) -> RunStatus:
            self._claim.require(transaction.state)
            status = RunStatus.FAILED if message else None
            return lifecycle.end(transaction, self._run.id, status, message, self._tasks)

        return self._commit(decide)

    def _release_held(self, message: str | None = None) -> str | None:
        """Publish an atomic run's tables in one commit, or none. Returns why the run failed."""
        if not self._held:
            return message
        held = {result.attempt.step.position for result in self._held}
        others = (task for position, task in self._tasks.items() if position not in held)
        chosen, may_publish = self._held, not message and all(t.status.is_success for t in others)

        def publish() -> list[TaskEntry]:
            nonlocal chosen, may_publish
            if may_publish:
                chosen = [auditing.with_postponed_checks(result) for result in chosen]
                may_publish = not any(result.fails for result in chosen)
            chosen = chosen if may_publish else [_withheld(result) for result in chosen]
            return task_results.publish(self._execution, chosen)

        outcome = self._threads.start(publish)
        self._finished = queue.Queue()
        outcome.add_done_callback(self._finished.put)
        while not outcome.done():  # the uploads may outlast the lease
            self._collect()
            self._keep_up()
        try:
            for result, task in zip(chosen, outcome.result(), strict=True):
                self._show(result.attempt.step, task)
        except LeaseLost:
            raise
        except LakanaError as error:
            # An empty commit would not settle one whose answer was lost. A renewal does.
            self._commit(
                lambda t: lifecycle.renew(t, self._claim, self._settings.run__lease_seconds)
            )
            first = runs.task_of(self._log.state, self._run, chosen[0].attempt.step)
            if first.status.is_final:
                return message
            if not may_publish and not any(result.fails for result in chosen):
                # The fault costs only the rows that `check rows` would have shown.
                tasks = self._commit(lambda t: task_results.record_unsaved(t, chosen))
                for result, task in zip(chosen, tasks, strict=True):
                    self._show(result.attempt.step, task)
            elif not (may_publish and self._retry_held(error)):
                return f"Nothing was published. {error}"
        return message

    def _retry_held(self, error: LakanaError) -> bool:
        """A publish that failed costs each of its tasks an attempt. False if one has none left."""
        if isinstance(error, CommitConflict):
            error = WorthRetrying(str(error), quotes_data=False)
        failed = [(each.attempt, failures.after(each.attempt, error)) for each in self._held]
        if any(task.status.is_final for _, task in failed):
            return False
        self._commit(lambda t: [failures.record(t, *each) for each in failed])
        for write in (write for result in self._held for write in result.writes):
            del self._execution.versions[names.key(write.update.target.name)]
        for attempt, task in failed:
            self._note(attempt.step, task)
        self._held, self._queue = [], ReadyQueue(self._run.steps, self._tasks)
        return True

    def _commit(self, decide: Decision[T]) -> T:
        """For decisions that may be repeated. If storage stays down, the lease lapses."""
        began = time.monotonic()
        for pause in (0.2, 1, 3):
            try:
                return self._log.commit(decide)
            except Unavailable:
                if patience.is_hurried() or time.monotonic() - began > patience.RETRY_SECONDS:
                    raise
            time.sleep(pause)
        return self._log.commit(decide)


def _withheld(result: TaskResult) -> TaskResult:
    """Quarantined rows are saved too, though not published, so that `check rows` can show them."""
    saved = (*result.writes[:1], *(w for w in result.writes[1:] if w.update.rows_written))
    writes = tuple(replace(write, verdict=Verdict.WITHHOLD) for write in saved)
    return replace(result, held_back=None if result.fails else _HELD_BACK, writes=writes)
