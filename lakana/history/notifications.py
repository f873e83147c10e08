"""Notifications that are still to be delivered. One that is settled leaves only its row."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum

from msgspec.structs import replace

from lakana import clock
from lakana.lake.state import Keyspace, State, Transaction
from lakana.project.manifest import Notify
from lakana.records import Stored
from lakana.results.runs import RunStatus, Trigger


class Occasion(StrEnum):
    FAILED = "failed"
    RECOVERED = "recovered"
    TEST = "test"
    COULD_NOT_START = "could_not_start"
    LATE = "late"
    HEARTBEAT = "heartbeat"
    LINEAGE = "lineage"


class Delivery(StrEnum):
    DELIVERED = "delivered"
    PENDING = "pending"
    RETRYING = "retrying"
    FAILED = "failed"


class NotificationEntry(Stored, frozen=True):
    id: str
    event: Occasion
    notify: Notify
    repository: str
    job: str
    run_id: str
    """Empty, like `job`, where there is none."""
    commit_sha: str | None
    trigger: Trigger
    status: RunStatus
    created_at: datetime
    failed_tasks: tuple[str, ...] = ()
    attempts: int = 0
    not_before: datetime | None = None
    """Until then it waits for a retry, or is in the hands of the worker that is sending it."""
    last_result: str | None = None
    scheduled_for: datetime | None = None
    reason: str | None = None


NOTIFICATIONS = Keyspace("notification", NotificationEntry)
_MOST_LINEAGE = 200


def add(transaction: Transaction, entry: NotificationEntry) -> None:
    """Runs go on where no worker comes, so only the latest ones wait for their lineage."""
    transaction.put(NOTIFICATIONS, entry.id, entry)
    if entry.event is Occasion.LINEAGE:
        waiting = (e for e in transaction.state.all(NOTIFICATIONS) if e.event is entry.event)
        for old in sorted(waiting, key=lambda e: e.created_at)[:-_MOST_LINEAGE]:
            given_up = replace(old, last_result="No worker sent it before too many later runs.")
            settle(transaction, given_up, Delivery.FAILED)


def settle(transaction: Transaction, entry: NotificationEntry, state: Delivery) -> None:
    transaction.delete(NOTIFICATIONS, entry.id)
    transaction.record("notifications", **row(entry, state), finished_at=clock.now())


def row(entry: NotificationEntry, state: Delivery) -> dict[str, object]:
    return {
        "delivery_id": entry.id,
        "run_id": entry.run_id or None,
        "repository": entry.repository,
        "job": entry.job or None,
        "event": entry.event,
        "webhook": entry.notify.webhook,
        "state": state,
        "attempts": entry.attempts,
        "last_result": entry.last_result,
        "created_at": entry.created_at,
    }


def live(state: State) -> Iterator[dict[str, object]]:
    for entry in state.all(NOTIFICATIONS):
        has_failed = entry.last_result or entry.attempts > 1
        yield row(entry, Delivery.RETRYING if has_failed else Delivery.PENDING)
