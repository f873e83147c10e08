"""Delivering a notification: an attempt is claimed in the log, made, and then settled there."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from lakana import clock, names
from lakana.access import secrets
from lakana.access.records import POLICIES
from lakana.access.scope import Scope
from lakana.errors import LakanaError, Unavailable
from lakana.history import notifications
from lakana.history.notifications import NOTIFICATIONS, Delivery, NotificationEntry, Occasion
from lakana.lake.state import State, Transaction
from lakana.results.runs import CheckResult, Outcome
from lakana.scheduling import messages
from lakana.scheduling.messages import FailedCheck

ATTEMPTS = 5
_FIRST_WAIT, _GROWTH = timedelta(seconds=5), 6
_CLAIM = timedelta(seconds=60)
"""Longer than a POST can take."""
_LONGEST_HELD = timedelta(minutes=30)
"""Longer than all the waits. Without it, a dead webhook's backlog could grow for ever."""


def due(state: State, now: datetime) -> list[NotificationEntry]:
    """The oldest first. A job's failure and its recovery do not overtake each other's retries."""
    found = []
    earlier: defaultdict[tuple[str, str, str], set[Occasion]] = defaultdict(set)
    for entry in sorted(state.all(NOTIFICATIONS), key=lambda entry: entry.created_at):
        unsent = earlier[entry.repository, entry.job, entry.notify.webhook]
        held = unsent - {entry.event} and now - entry.created_at < _LONGEST_HELD
        if not held and (entry.not_before or now) <= now:
            found.append(entry)
        unsent.add(entry.event)
    return found


def attempt(scope: Scope, seen: NotificationEntry) -> bool:
    """False if another worker came first."""
    log, failed_checks = scope.environment.log, _failed_checks(scope, seen)
    entry = log.commit(lambda transaction: _claim(transaction, seen))
    if entry is None:
        return False
    state, result = send(scope.at(log.state), entry, failed_checks)
    log.commit(lambda transaction: _settle(transaction, entry, state, result))
    logging.getLogger("lakana").log(
        logging.INFO if state is Delivery.DELIVERED else logging.WARNING,
        "%s: notifying %s %s, attempt %d of %d: %s",
        *(scope.environment.name, entry.notify.webhook, messages.subject(entry)),
        *(entry.attempts, ATTEMPTS, result),
    )
    return True


def send(
    scope: Scope, entry: NotificationEntry, failed_checks: list[FailedCheck]
) -> tuple[Delivery, str]:
    from lakana.scheduling import webhook

    allowed, result = scope.settings.webhook__allow_hosts, ""
    try:
        values = secrets.reveal(scope.environment, scope.state, entry.notify.webhook)
        for body in _bodies(scope, entry, failed_checks):
            result = webhook.post(values, body, allowed)
        return Delivery.DELIVERED, result
    except LakanaError as error:
        return Delivery.FAILED, str(error)


def _bodies(
    scope: Scope, entry: NotificationEntry, failed_checks: list[FailedCheck]
) -> Iterable[bytes]:
    if entry.event is not Occasion.LINEAGE:
        return [messages.body(entry, scope.environment.name, failed_checks)]
    from lakana.scheduling import openlineage

    return map(msgspec.json.encode, openlineage.events(scope, entry.run_id))


def _claim(transaction: Transaction, seen: NotificationEntry) -> NotificationEntry | None:
    if transaction.state.get(NOTIFICATIONS, seen.id) != seen:
        return None
    if seen.attempts >= ATTEMPTS:
        _settle(transaction, seen, Delivery.FAILED, "The worker that was sending it was lost.")
        return None
    claimed = replace(seen, attempts=seen.attempts + 1, not_before=clock.now() + _CLAIM)
    transaction.put(NOTIFICATIONS, seen.id, claimed)
    return claimed


def _settle(transaction: Transaction, own: NotificationEntry, state: Delivery, result: str) -> None:
    """A success counts however late it comes. A failure does not undo a later worker's claim."""
    entry, now = transaction.state.get(NOTIFICATIONS, own.id), clock.now()
    if entry is None or (state is Delivery.FAILED and entry.attempts != own.attempts):
        return
    entry = replace(entry, last_result=result)
    if state is Delivery.FAILED and entry.attempts < ATTEMPTS:
        wait = _FIRST_WAIT * _GROWTH ** (entry.attempts - 1)
        transaction.put(NOTIFICATIONS, entry.id, replace(entry, not_before=now + wait))
    else:
        notifications.settle(transaction, entry, state)


def _failed_checks(scope: Scope, entry: NotificationEntry) -> list[FailedCheck]:
    if not entry.failed_tasks:
        return []
    from lakana.inspect import runs
    from lakana.query import history

    try:
        with history.opened(scope) as past:
            results = runs.check_results(past, None, run_id=entry.run_id)
    except Unavailable:
        raise
    except LakanaError:  # damaged history is one more reason to be told
        return []
    failed = (r for r in results if r.outcome in (Outcome.FAILED, Outcome.ERRORED))
    return [_for_anyone(scope, result) for result in failed if result.on_failure != "warn"]


def _for_anyone(scope: Scope, result: CheckResult) -> FailedCheck:
    """Nobody knows who reads a webhook, so anyone's row filter or mask hides the figures."""
    governed = {names.key(policy.table) for policy in scope.state.all(POLICIES)}
    beneath = scope.beneath(result.table)
    is_open = all(
        entry and key.removesuffix(names.QUARANTINE_SUFFIX) not in governed
        for key, entry in beneath.items()
    )
    figures = (result.value, result.expected) if is_open else (None, None)
    return FailedCheck(result.name, result.description, result.note, *figures)
