"""A table's health, from the system tables alone. All is by the table's id, not its name."""

from msgspec import structs

from lakana import names
from lakana.access.scope import Scope
from lakana.errors import ValidationError
from lakana.history import events
from lakana.inspect import descriptions
from lakana.query import activity, history, visibility
from lakana.query.history import History
from lakana.results.access import Action
from lakana.results.health import Build, CheckHealth, Health, LastMaintenance, Reader, TableHealth
from lakana.results.runs import Outcome
from lakana.sql import quoting
from lakana.tables.entries import Mark, TableEntry

_RECENT = 20
_SAID = "its last build said: "
_NOT_AN_ADMIN = "Only an ADMIN of the environment may see who reads a table."


def of_table(scope: Scope, name: str, days: int | None) -> TableHealth:
    if names.is_system(name):
        command = f"lakana table get {names.for_shell(name)}{scope.environment.flag}"
        raise ValidationError(f"{name} has no checks or builds. See it with `{command}`.")
    entry, days = scope.table(name), _window(scope, days)
    summary, own = descriptions.summary(scope, entry), f"table_id = {quoting.text(entry.id)}"
    # READ_TABLE alone opens no system table, so Lakana asks for the caller, of this table only.
    with history.opened(scope.with_every_right()) as past:
        verdicts = past.ask(
            f"SELECT health, reason FROM system.table_health WHERE {own}", dict[str, str]
        )
        if not verdicts:  # deleted meanwhile
            raise scope.refreshed().unknown_table(name)
        checks, builds = _checks(past, entry, own), _builds(past, own)
        maintained = past.ask(
            f"FROM system.maintenance_runs WHERE {own} AND NOT dry_run "
            "AND status IN ('complete', 'stopped') ORDER BY finished_at DESC LIMIT 1",
            LastMaintenance,
        )
        readers = _readers(past, own, days) if scope.rights.allows(Action.ADMIN) else None
    if readers:
        activity.audit_readers(scope, entry, days, [reader.principal for reader in readers])
    reason = verdicts[0]["reason"]
    if reason.startswith(_SAID) and scope.rights.policies_on(name):
        reason = _SAID + visibility.HIDDEN.rstrip(".")
    return TableHealth(
        entry.name,
        Health(verdicts[0]["health"]),
        reason,
        summary.state,
        summary.state_message,
        summary.row_count,
        summary.last_write_at,
        days,
        maintained[0] if maintained else None,
        tuple(checks),
        tuple(builds),
        readers,
        _NOT_AN_ADMIN if readers is None else None,
    )


def _window(scope: Scope, days: int | None) -> int:
    kept = scope.settings.table_reads__keep_days
    if days is None:
        return scope.settings.table_reads__default_days
    if not 1 <= days <= kept:
        raise ValidationError(
            f"The window is {days} days. Give a number from 1 to {kept}: read counts are kept "
            "that long, by LAKANA_TABLE_READS__KEEP_DAYS."
        )
    return days


def _checks(past: History, entry: TableEntry, own: str) -> list[CheckHealth]:
    latest = past.ask(
        f"""WITH recent AS (
            SELECT check_name,
                list_reverse(arg_max(outcome, finished_at, {_RECENT})) AS recent_outcomes
            FROM system.check_results WHERE {own} GROUP BY check_name
        )
        SELECT table_name || '/' || check_name AS name, check_name AS "check",
            false AS kept, false AS not_published, *
        FROM system.latest_checks JOIN recent USING (check_name) WHERE {own} ORDER BY check_name""",
        CheckHealth,
    )
    return [
        structs.replace(
            check,
            kept=_caused(check, entry.kept, ("keep",)),
            not_published=_caused(check, entry.not_published, ("block", "quarantine")),
        )
        for check in latest
    ]


def _caused(check: CheckHealth, mark: Mark | None, actions: tuple[str, ...]) -> bool:
    """A mark names one check, though several may have failed."""
    if mark is None:
        return False
    fails = check.outcome in (Outcome.FAILED, Outcome.ERRORED) and not check.retired
    return mark.check == check.check or (fails and check.on_failure in actions)


def _builds(past: History, own: str) -> list[Build]:
    return past.ask(
        f"FROM system.tasks WHERE {own} AND kind = 'asset' AND finished_at IS NOT NULL "
        f"ORDER BY finished_at DESC LIMIT {_RECENT}",
        Build,
    )[::-1]


def _readers(past: History, own: str, days: int) -> tuple[Reader, ...]:
    return tuple(
        past.ask(
            "SELECT principal, sum(read_count) AS read_count, max(last_read_at) AS last_read_at "
            f"FROM system.table_reads WHERE {own} AND day >= DATE '{events.first_of(days)}' "
            "GROUP BY principal ORDER BY 2 DESC, principal",
            Reader,
        )
    )
