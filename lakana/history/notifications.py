"""Notifications that are still to be delivered. One that is settled leaves only its row."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum

from lakana.lake.state import Keyspace, State
from lakana.project.manifest import Notify
from lakana.records import Stored
from lakana.results.runs import RunStatus, Trigger


class Occasion(StrEnum):
    FAILED = "failed"
    RECOVERED = "recovered"
    TEST = "test"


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
    commit_sha: str | None
    trigger: Trigger
    status: RunStatus
    created_at: datetime
    failed_tasks: tuple[str, ...] = ()
    attempts: int = 0
    not_before: datetime | None = None
    """Until then it waits for a retry, or is in the hands of the worker that is sending it."""
    last_result: str | None = None


NOTIFICATIONS = Keyspace("notification", NotificationEntry)


def row(entry: NotificationEntry, state: Delivery) -> dict[str, object]:
    return {
        "delivery_id": entry.id,
        "run_id": entry.run_id,
        "repository": entry.repository,
        "job": entry.job,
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
