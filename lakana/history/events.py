"""Audit events and read counts: rows that ride in the commit that they describe."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from enum import StrEnum, auto

import msgspec

from lakana import clock, names
from lakana.lake.state import Transaction
from lakana.tables.entries import TableEntry


class Event(StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> str:
        return name

    ENVIRONMENT_CREATED = auto()
    ENVIRONMENT_DELETED = auto()
    ENVIRONMENT_PROTECTED = auto()
    ENVIRONMENT_UNPROTECTED = auto()
    PROJECT_DEPLOYED = auto()
    PROJECT_ROLLED_BACK = auto()
    RUN_PRINCIPAL_SET = auto()
    RUN_STARTED = auto()
    RUN_CANCELLED = auto()
    RUN_TAKEN_OVER = auto()
    CHECK_ACCEPTED = auto()
    CHECKS_SKIPPED = auto()
    NAMESPACE_CREATED = auto()
    NAMESPACE_CHANGED = auto()
    NAMESPACE_DELETED = auto()
    TABLE_CREATED = auto()
    TABLE_WRITTEN = auto()
    TABLE_RESTORED = auto()
    TABLE_DELETED = auto()
    TABLE_ERASED = auto()
    TABLE_MAINTAINED = auto()
    TABLE_ROLLED_BACK = auto()
    TABLE_KEPT = auto()
    TABLE_KEPT_CLEARED = auto()
    JOB_PAUSED = auto()
    JOB_RESUMED = auto()
    JOB_START_DROPPED = auto()
    JOB_NOTIFY_TESTED = auto()
    PRINCIPAL_CREATED = auto()
    PRINCIPAL_DEACTIVATED = auto()
    GROUP_CREATED = auto()
    GROUP_MEMBER_ADDED = auto()
    GROUP_MEMBER_REMOVED = auto()
    TOKEN_ISSUED = auto()
    TOKEN_REVOKED = auto()
    GRANT_CREATED = auto()
    GRANT_REVOKED = auto()
    ROW_FILTER_CREATED = auto()
    ROW_FILTER_REVOKED = auto()
    COLUMN_MASK_CREATED = auto()
    COLUMN_MASK_REVOKED = auto()
    SECRET_CREATED = auto()
    SECRET_ROTATED = auto()
    SECRET_REVOKED = auto()
    AUTHORIZATION_DENIED = auto()
    ACTIVITY_VIEWED = auto()


def audit(
    transaction: Transaction, event: Event, principal: str, resource: str, /, **details: object
) -> None:
    transaction.record(
        "audit_events",
        event_id=clock.new_id(),
        occurred_at=clock.now(),
        event_type=event,
        principal=principal,
        resource=resource,
        details=msgspec.json.encode(details).decode(),
    )


def count_reads(
    transaction: Transaction, principal: str, reads: Iterable[TableEntry], task: str = ""
) -> None:
    """Count one read for each time that a table is among these. `task` is the asset that read."""
    counts = Counter((entry.name, entry.id) for entry in reads)
    now = clock.now()
    for (name, table_id), count in counts.items():
        transaction.record(
            "table_reads",
            table_name=name,
            table_id=table_id,
            principal=principal,
            day=now.date(),
            read_count=count,
            last_read_at=now,
            by_own_task=names.key(name) == names.key(task),
        )


def first_of(days: int) -> date:
    """The UTC day on which the last so many days began, today being one of them."""
    return clock.now().date() - timedelta(days=days - 1)
