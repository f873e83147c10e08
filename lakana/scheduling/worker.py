"""The worker's loop. It only looks and decides; whatever takes time goes to a thread of its own.

So a long run, a slow webhook or a fault in one place holds up nothing elsewhere. While nothing is
due, it reads the logs' ends and imports no query engine.
"""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.engines.threads import start_thread
from lakana.errors import LakanaError
from lakana.history import fold
from lakana.history.deployments import DEPLOYMENTS
from lakana.history.notifications import NotificationEntry
from lakana.history.runs import RUNS, RunEntry
from lakana.lake.lake import ENVIRONMENTS, Environment, Lake
from lakana.lake.log import Log
from lakana.maintenance import reads, retention, texts
from lakana.results.jobs import Work
from lakana.runs import lifecycle
from lakana.scheduling import changes, delivery, schedules
from lakana.settings import Settings

RUNS_AT_ONCE = 4
_LOOK_SECONDS, _TIDY_SECONDS, _PARTING_SECONDS, _REPEAT_SECONDS = 1.0, 30.0, 30.0, 300.0
_LIST_SECONDS = 5.0
_logger = logging.getLogger("lakana")


class Worker:
    def __init__(
        self,
        lake: Lake,
        settings: Settings,
        scope_of: Callable[[Environment], Scope],
        *,
        only: str | None,
        once: bool,
        stop: threading.Event,
    ) -> None:
        """`only` names the one environment to serve. `stop` has every run handed back."""
        self._lake, self._settings, self._scope_of = lake, settings, scope_of
        self._only, self._once, self._stop = only, once, stop
        self._began = clock.now()
        self._runs: dict[str, Future[None]] = {}
        self._chores: dict[str, Future[None]] = {}
        self._woken: queue.Queue[object] = queue.Queue()
        self._tried: set[str] = set()
        """What a worker that runs once has had its turn at. Retries are for a later one."""
        self._tidy_at = 0.0
        self._list_at: dict[str, float] = {}
        self._said: dict[str, float] = {}
        self._done: Counter[str] = Counter()
        self._written: set[Log] = set()
        self._lock = threading.Lock()

    def serve(self) -> Work:
        """The lake's state must be fresh."""
        try:
            while not self._stop.is_set():
                self._look()
                if self._once and not self._runs and not self._chores:
                    for place, tidy in self._tidying():
                        with self._contained(place):
                            tidy()
                    for log in self._written:  # or each idle call would read these entries again
                        log.write_head()
                    break
                with suppress(queue.Empty):
                    self._woken.get(timeout=_LOOK_SECONDS)
                with self._contained("the lake"):
                    self._lake.refresh()
        finally:
            self._stop.set()
            wait([*self._runs.values(), *self._chores.values()], _PARTING_SECONDS)
        return Work(**self._done)

    def _look(self) -> None:
        self._runs = {key: run for key, run in self._runs.items() if not run.done()}
        self._chores = {key: chore for key, chore in self._chores.items() if not chore.done()}
        free: list[tuple[RunEntry, Environment]] = []
        for environment in self._environments():
            with self._contained(environment.name):
                environment.log.refresh()
                self._fire(environment)
                self._watch(environment)
                self._notify(environment)
                state, now = environment.log.state, clock.now()
                free += [
                    (r, environment) for r in state.all(RUNS) if lifecycle.is_free(state, r, now)
                ]
        for run, environment in sorted(free, key=lambda found: found[0].created_at):
            if len(self._runs) < RUNS_AT_ONCE and run.id not in {*self._runs, *self._tried}:
                with self._contained(f"{environment.name}, run {run.id}"):
                    self._take(self._scope_of(environment), run)
        if not self._once and time.monotonic() >= self._tidy_at:
            pause = min(_TIDY_SECONDS, self._settings.run__sweep_interval)
            self._tidy_at = time.monotonic() + pause
            for place, tidy in self._tidying():
                if place not in self._chores:
                    self._chores[place] = self._start(place, tidy)

    def _environments(self) -> list[Environment]:
        return [
            self._lake.open(entry)
            for key, entry in self._lake.log.state.items(ENVIRONMENTS)
            if self._only is None or key == names.key(self._only)
        ]

    def _fire(self, environment: Environment) -> None:
        # Times that come later are the next call's, or one that runs once might never exit.
        until = self._began if self._once else clock.now()
        if any(schedules.overdue(environment.log.state, until)):
            environment.log.commit(partial(schedules.report_overdue, now=until))
        for project in (each.repository for each in environment.log.state.all(DEPLOYMENTS)):
            with self._contained(f"{environment.name}, project {project}"):
                while due := schedules.next_due(environment, environment.log.state, project, until):
                    if schedules.fire(self._scope_of(environment), due, clock.now()):
                        self._count("runs_scheduled", environment)

    def _watch(self, environment: Environment) -> None:
        """Listing a landing folder takes at most a twentieth of the time, however large it is."""
        for deployment in environment.log.state.all(DEPLOYMENTS):
            for job in (job for job in deployment.jobs if job.when_changed):
                place = f"{environment.name}, job {job.name} of {deployment.repository}"
                with self._contained(place):
                    state, began = environment.log.state, time.monotonic()
                    if place in self._tried or not changes.may_fire(
                        environment, state, deployment, job
                    ):
                        continue
                    if lists := began >= self._list_at.get(place, began):
                        self._list_at[place] = began + _LIST_SECONDS
                    if changes.fire(
                        self._scope_of(environment), deployment, job, lists_files=lists
                    ):
                        self._count("runs_scheduled", environment)
                        self._tried.update([place] if self._once else ())
                    self._list_at[place] += 20 * (time.monotonic() - began) * lists

    def _notify(self, environment: Environment) -> None:
        """Each webhook gets its notifications in order, and a slow one delays no other."""
        waiting: dict[str, list[NotificationEntry]] = {}
        for entry in delivery.due(environment.log.state, clock.now()):
            place = f"{environment.name}, webhook {entry.notify.webhook}"
            if place not in self._chores and entry.id not in self._tried:
                waiting.setdefault(place, []).append(entry)
        for place, entries in waiting.items():
            self._tried.update(entry.id for entry in entries if self._once)
            self._chores[place] = self._start(place, partial(self._deliver, environment, entries))

    def _deliver(self, environment: Environment, entries: list[NotificationEntry]) -> None:
        for entry in entries:
            if not self._stop.is_set() and delivery.attempt(self._scope_of(environment), entry):
                self._count("delivery_attempts", environment)

    def _take(self, scope: Scope, run: RunEntry) -> None:
        from lakana.runs import turns
        from lakana.runs.executor import Control

        if self._stop.is_set() or not (claim := turns.take(scope, run)):
            return
        self._count("runs_taken", scope.environment)
        if self._once:
            self._tried.add(run.id)
        subject = f"the job {run.job} of {run.repository}" if run.job else run.repository
        place = f"{scope.environment.name}, run {run.id}"

        def execute() -> None:
            _logger.info("%s: running %s.", place, subject)
            control = Control(hand_back=self._stop, waits_for_retries=not self._once)
            status = turns.execute(scope, claim, control)
            goes_on = scope.environment.log.state.get(RUNS, run.id)
            _logger.info("%s: %s.", place, status or ("left to another" if goes_on else "ended"))

        self._runs[run.id] = self._start(place, execute)

    def _tidying(self) -> Iterator[tuple[str, Callable[[], None]]]:
        yield "the lake", partial(fold.fold_if_due, self._lake, self._lake.log, self._settings)
        for environment in self._environments():
            yield environment.name, partial(self._tidy, environment)

    def _tidy(self, environment: Environment) -> None:
        reads.sweep_if_due(self._scope_of(environment))
        texts.sweep_if_due(self._scope_of(environment))
        retention.apply_if_due(self._scope_of(environment))
        fold.fold_if_due(self._lake, environment.log, self._settings)
        if any(deployment.mirror for deployment in environment.log.state.all(DEPLOYMENTS)):
            from lakana.external import mirroring

            mirroring.catch_up(self._scope_of(environment), patient=not self._once)

    def _start(self, place: str, work: Callable[[], None]) -> Future[None]:
        def contained() -> None:
            with self._contained(place):
                work()
                return
            self._stop.wait(_LOOK_SECONDS)  # or a fault that lasts would be met in a tight loop

        outcome = start_thread(contained)
        outcome.add_done_callback(self._woken.put)
        return outcome

    @contextmanager
    def _contained(self, place: str) -> Iterator[None]:
        """A fault ends only the work that met it. One that lasts is said now and then."""
        try:
            yield
        except Exception as error:
            cause = error if isinstance(error, LakanaError) else f"unexpected {error!r}"
            message, now = f"{place}: {cause}", time.monotonic()
            self._count("faults")
            with self._lock:
                self._said = {m: at for m, at in self._said.items() if now - at < _REPEAT_SECONDS}
                if self._said.setdefault(message, now) == now:
                    _logger.warning("%s", message)

    def _count(self, what: str, environment: Environment | None = None) -> None:
        with self._lock:
            if environment and self._once:
                self._written.add(environment.log)
            self._done[what] += 1
