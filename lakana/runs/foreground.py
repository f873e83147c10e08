"""A run that its creator executes: waiting for its turn, and what a signal does to it."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from lakana import clock, durations
from lakana.access.scope import Scope
from lakana.errors import Conflict, LakanaError
from lakana.history import runs
from lakana.history.notifications import NOTIFICATIONS
from lakana.history.runs import LEASES, RUNS, Claim, Lease, LeaseLost, RunEntry
from lakana.lake.state import State, Transaction
from lakana.results.runs import RunStatus, Task
from lakana.runs import lifecycle, presence, signals, turns
from lakana.runs.executor import Control

_WAIT_SECONDS = 0.25
_logger = logging.getLogger("lakana")


def execute(scope: Scope, run: RunEntry, progress: Callable[[Task], None] | None) -> State | None:
    """Create the run and be its worker, once its project has no other active run.

    Ctrl-C cancels it. SIGTERM hands it back, and then ends the process as it would have.
    Returns the log as it was at the run's end, if that came here.
    """
    log, seconds = scope.environment.log, scope.settings.run__lease_seconds
    ends: list[State] = []
    control = Control(progress, expects_successor=False, ended=ends.append)
    with signals.setting(control.hand_back, signals.ENDING) as received, ExitStack() as present:

        def show(claim: Claim) -> None:
            def is_held() -> bool:
                lease = log.state.get(LEASES, run.id)
                return bool(lease and lease.held and lease.epoch == claim.epoch)

            present.close()
            present.enter_context(presence.shown(run.id, claim.epoch, is_held))

        try:
            waiting = log.commit(lambda transaction: lifecycle.create(transaction, run, seconds))
            show(waiting)
            with suppress(LeaseLost):
                if claim := _wait_for_turn(scope, waiting, control.hand_back):
                    show(claim)
                    turns.execute(scope, claim, control)
                else:
                    _cancel(scope, run)
        except KeyboardInterrupt:
            try:
                _cancel(scope, run)
            except LakanaError as error:
                _logger.warning("The run %s could not be cancelled. %s", run.id, error)
            raise
        except LakanaError as error:
            if not received:
                if log.state.get(RUNS, run.id):
                    _logger.warning(
                        "The run %s may not have ended. To see how it stands: %s",
                        *(run.id, _command(scope, "show", run)),
                    )
                raise
            _logger.warning("%s", error)
    if received:
        try:
            if log.state.get(RUNS, run.id):
                _logger.warning(
                    "The run %s was stopped, and is left to a worker. To end it: %s",
                    *(run.id, _command(scope, "cancel", run)),
                )
        finally:  # the terminal may be gone
            signal.raise_signal(received[0])
    if any(entry.run_id == run.id for entry in log.state.all(NOTIFICATIONS)):
        _logger.info("A worker will send its notification, such as `lakana worker --once`.")
    return next(iter(ends), None)


def _wait_for_turn(scope: Scope, waiting: Claim, stop: threading.Event) -> Claim | None:
    """None if it was stopped first."""
    log, seconds = scope.environment.log, scope.settings.run__lease_seconds
    said, renewed_at = None, time.monotonic()
    while not stop.is_set():
        if claim := turns.take(scope, waiting.run, waiting):
            return claim
        state = log.state
        active = runs.blocker(state, waiting.run)
        if not active or not (lease := state.get(LEASES, active.id)):
            continue
        if lease.expires_at <= clock.now() or presence.has_died(active.id, lease.epoch):
            _end_abandoned(scope, active, lease)
            continue
        if said != (active.id, lease.held):
            said = (active.id, lease.held)
            _say_waiting(scope, active, lease)
        if time.monotonic() - renewed_at > seconds / 3:
            log.commit(lambda transaction: lifecycle.renew(transaction, waiting, seconds))
            renewed_at = time.monotonic()
        time.sleep(_WAIT_SECONDS)
    return None


def _say_waiting(scope: Scope, active: RunEntry, lease: Lease) -> None:
    left = durations.describe(max((lease.expires_at - clock.now()).total_seconds(), 0))
    idle = "" if lease.held else f" It has no worker, and fails unless one takes it in {left}."
    _logger.warning(
        "Waiting for the run %s of %s to end.%s To end it now: %s",
        *(active.id, active.repository, idle, _command(scope, "cancel", active)),
    )


def _end_abandoned(scope: Scope, run: RunEntry, seen: Lease) -> None:
    message = (
        f"The run {run.id} had lost its worker, so it was ended as failed. "
        f"To finish it: {_command(scope, 'resume', run)}"
    )

    def decide(transaction: Transaction) -> RunStatus | None:
        if transaction.state.get(LEASES, run.id) != seen:
            return None
        return lifecycle.end(transaction, run.id, RunStatus.FAILED, message)

    if scope.environment.log.commit(decide):
        presence.forget(run.id, seen.epoch)
        _logger.warning("%s", message)


def _cancel(scope: Scope, run: RunEntry) -> None:
    with suppress(Conflict):
        scope.environment.log.commit(lambda t: lifecycle.cancel(t, run.id, scope.caller.name))


def _command(scope: Scope, verb: str, run: RunEntry) -> str:
    return f"`lakana runs {verb} {run.id}{scope.environment.flag}`"
