"""The audit log: an environment's events and, for those who may see them, the lake-wide ones."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec

from lakana import clock, durations, names
from lakana.access.rights import Rights
from lakana.access.scope import Scope
from lakana.errors import ValidationError
from lakana.history.events import Event
from lakana.query import history
from lakana.results.access import Action, AuditEvent
from lakana.sql import quoting


def events(
    scope: Scope,
    event_type: str | None,
    principal: str | None,
    since: str | None,
    until: str | None,
    limit: int,
) -> list[AuditEvent]:
    scope.rights.require(Action.READ_AUDIT_LOG)
    if event_type is not None and event_type.upper() not in Event.__members__:
        raise ValidationError(
            f"{event_type!r} is no type of event.{names.suggestion(event_type, Event)} "
            f"See the types that occur with `lakana audit list{scope.environment.flag}`."
        )
    conditions = [history.where(event_type=event_type, principal=principal)]
    first = None if since is None else _moment("since", since, time.min)
    last = None if until is None else _moment("until", until, time.max)
    if first and last and first > last:
        raise ValidationError(f"since ({since}) is later than until ({until}). Swap them.")
    for test, bound in ((">=", first), ("<=", last)):
        if bound:
            conditions.append(f"occurred_at {test} TIMESTAMPTZ '{bound.isoformat()}'")
    both = f"SELECT *, {quoting.text(scope.environment.name)} AS environment"
    both += " FROM system.audit_events"
    if Rights(scope.caller).allows(Action.READ_AUDIT_LOG):
        both += " UNION ALL SELECT *, NULL FROM system.lake_audit_events"
    with history.opened(scope) as past:
        rows = past.ask(
            f"FROM ({both}) WHERE {' AND '.join(conditions)} "
            f"ORDER BY occurred_at DESC, event_id LIMIT {limit}",
            dict[str, Any],
        )
    return [AuditEvent(**row | {"details": msgspec.json.decode(row["details"])}) for row in rows]


def _moment(what: str, text: str, of_day: time) -> datetime:
    """A date stands for `of_day` on it, a time with no zone is UTC, and a duration is ago."""
    text = text.strip()
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), of_day, UTC)
    with suppress(ValueError, OverflowError):
        given = datetime.fromisoformat(text)
        return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    if text[-1:].isalpha():  # a bare 2026 is hardly meant as seconds
        with suppress(ValueError):
            return clock.now() - timedelta(seconds=durations.parse(text))
    raise ValidationError(
        f"{what} is {text!r}, which is no time. Write it like 2026-01-31, 2026-01-31T08:00+01:00 "
        "or, for up to a year ago, 90m or 7d."
    )
