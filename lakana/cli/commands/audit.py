"""`lakana audit`."""

from typing import Annotated

from lakana.cli.invocation import Invocation
from lakana.cli.options import Limit, valued
from lakana.cli.tree import App
from lakana.results.access import AuditEvent

app = App()


@app.command("list")
def list_events(
    call: Invocation,
    event_type: Annotated[str | None, valued("TYPE", "Only events like TABLE_DELETED.")] = None,
    principal: Annotated[str | None, valued("NAME", "Only what this principal did.")] = None,
    since: Annotated[str | None, valued("TIME", "Only events from this time on.")] = None,
    until: Annotated[str | None, valued("TIME", "Only events up to this time.")] = None,
    limit: Limit = 100,
) -> None:
    """List the environment's and the lake-wide audit events, the newest first.

    TIME is like 2026-01-31T08:00, in UTC unless it has an offset; a whole day, like 2026-01-31; or
    a duration before now, like 90m or 7d.
    """
    call.show_list(
        call.client.audit.list(call.environment, **call.params),
        ["time", "event", "by", "what"],
        lambda e: (e.occurred_at, e.event_type, e.principal, _what(e)),
        empty="There are no such events.",
        note=True,
    )


def _what(event: AuditEvent) -> str:
    # Not layout.text, which would put commas into a snapshot's id.
    given = [f"{key}: {value}" for key, value in event.details.items() if value not in (None, [])]
    said = ", ".join(given if event.environment else ["lake-wide", *given])
    return f"{event.resource} ({said})" if said else event.resource
