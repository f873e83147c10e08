"""`client.audit`: who changed what, and who was refused."""

from datetime import date

from lakana.client.operation import IN_ENVIRONMENT, Resource, checked_limit, operation
from lakana.inspect import audit
from lakana.results.access import AuditEvent

Events = list[AuditEvent]


class Audit(Resource):
    def list(
        self,
        environment: str | None = None,
        *,
        event_type: str | None = None,
        principal: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        limit: int = 100,
    ) -> Events:
        """Events, the latest first. A time is a datetime, a date, or text such as `7d`."""
        first, last = (at.isoformat() if isinstance(at, date) else at for at in (since, until))
        return self._list(environment, event_type, principal, first, last, limit)

    @operation("GET", IN_ENVIRONMENT + "/audit-events")
    def _list(
        self,
        environment: str | None,
        event_type: str | None = None,
        principal: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 100,
    ) -> Events:
        """The environment's and the lake-wide audit events, the latest first.

        `since` and `until` are ISO 8601 times or dates, or durations before now, such as `7d`.
        """
        scope = self._connection.scope(environment)
        return audit.events(scope, event_type, principal, since, until, checked_limit(limit))
