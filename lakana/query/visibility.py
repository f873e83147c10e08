"""Who may see which rows and values of the system tables. Their views are built on the result."""

import re

import system_tables
from lakana import names
from lakana.access.callers import Caller
from lakana.access.rights import Rights
from lakana.access.scope import Scope
from lakana.results.access import Action
from lakana.sql import quoting

_NEEDS = {"table_reads": Action.ADMIN, "audit_events": Action.READ_AUDIT_LOG}
_TABLE_COLUMNS = ("table_name", "asset", "input_name")
_WITHHELD = quoting.text("The message may quote data, so it is for the run's principal and admins.")
HIDDEN = "The message is not shown under a row filter or mask."
_NO_REASON = quoting.text("the reason is not shown, as it may tell of other tables")
_NO_INPUT = quoting.text("a table that it reads did not succeed")


def may_query(scope: Scope, name: str) -> bool:
    """Whether the caller gets any answer from the system table or view."""
    if system_tables.folders()[name] == "views":
        read = re.findall(r"\bsystem\.(\w+)", system_tables.definition(name).sql)
        stored = (each for each in read if system_tables.folders().get(each, "views") != "views")
        return all(may_query(scope, each) for each in stored)
    rights, action = _needed(scope, name)
    return rights.allows(action)


def _needed(scope: Scope, name: str) -> tuple[Rights, Action]:
    if name == "lake_audit_events":
        return Rights(scope.caller), Action.READ_AUDIT_LOG
    return scope.rights, _NEEDS.get(name, Action.READ_ENVIRONMENT)


def restriction(scope: Scope, name: str) -> str | None:
    """A SELECT over `everything` that gives the caller's share, or None if that is all of it."""
    rights = scope.rights
    Rights.require(*_needed(scope, name))
    if scope.caller.actor.holds_storage:
        return None
    columns = {column.name for column in system_tables.definition(name).columns}
    conditions = []
    if not rights.allows(Action.READ_TABLE):
        conditions += [_readable(rights, column) for column in _TABLE_COLUMNS if column in columns]
    if name == "task_logs" and not rights.allows(Action.ADMIN):
        conditions = [_is_own(scope.caller, "logged_at")]
    if name == "metrics" and not rights.sees_everything:  # an aggregate tells of what it sums
        conditions.append(_seen_whole(scope))
    replaced = ", ".join(f"{value} AS {column}" for column, value in _values(scope, name).items())
    if not conditions and not replaced:
        return None
    selected = f"* REPLACE ({replaced})" if replaced else "*"
    return f"SELECT {selected} FROM everything WHERE {' AND '.join(conditions) or 'true'}"


def _values(scope: Scope, name: str) -> dict[str, str]:
    """By column, what stands in its place."""
    governed = [policy.table for policy in scope.rights.policies]
    if name == "tasks":
        return _of_tasks(scope, governed)
    if name == "tables" and governed:
        is_hidden = _among("table_name", governed)
        return {"metadata_location": f"if({is_hidden}, NULL, metadata_location)"}
    if name == "check_results" and not scope.rights.sees_everything:
        whole = _seen_whole(scope)
        return {column: f"if({whole}, {column}, NULL)" for column in ("value", "expected")}
    return {}


def _of_tasks(scope: Scope, governed: list[str]) -> dict[str, str]:
    own, error = _is_own(scope.caller, "coalesce(started_at, finished_at)"), "error_message"
    found = {}
    if not scope.rights.allows(Action.ADMIN):
        error = f"if(error_quotes_data AND NOT {own}, {_WITHHELD}, error_message)"
        found["error_message"] = error
    is_governed, hidden = f"{_among('asset', governed)} AND NOT {own}", quoting.text(HIDDEN)
    reads_all = scope.rights.allows(Action.READ_TABLE)
    if governed or not reads_all:  # A reason names inputs, past ones too, and parts of the query.
        is_shut = is_governed if reads_all else f"NOT {own}"
        for column in ("build_reason", "refresh_reason"):
            found[column] = f"if({is_shut} AND {column} IS NOT NULL, {_NO_REASON}, {column})"
    if not reads_all:
        found["note"] = f"if(status = 'upstream_failed' AND NOT {own}, {_NO_INPUT}, note)"
    if governed:  # A load's messages name its files, and a path may hold values of the rows.
        # Only a task that came to its checks has a table, and its message is about those.
        is_of_build = f"{is_governed} AND error_message IS NOT NULL AND table_id IS NULL"
        found["error_message"] = f"if({is_of_build}, {hidden}, {error})"
        found["warnings"] = f"if({is_governed} AND warnings IS NOT NULL, {hidden}, warnings)"
    return found


def _seen_whole(scope: Scope) -> str:
    whole = [entry.name for entry in scope.readable_tables() if _sees_all_of(scope, entry.name)]
    return _among("table_name", whole)


def _sees_all_of(scope: Scope, table: str) -> bool:
    rights = scope.rights
    return all(
        rights.allows(Action.READ_TABLE, key) and not rights.policies_on(key)
        for key in scope.beneath(table)
    )


def _is_own(caller: Caller, time: str) -> str:
    """From before the principal was made, its name is that of an operating-system user."""
    assert caller.since
    named = f"{quoting.text(caller.name)} IN (run_as, triggered_by)"
    return f"coalesce({named} AND {time} >= TIMESTAMPTZ '{caller.since.isoformat()}', false)"


def _among(column: str, tables: list[str]) -> str:
    """Each table stands for its quarantine too."""
    both = (table + end for table in tables for end in ("", names.QUARANTINE_SUFFIX))
    listed = ", ".join(f"lower({quoting.text(table)})" for table in both)
    return f"list_contains([{listed}]::VARCHAR[], lower({column}))"


def _readable(rights: Rights, column: str) -> str:
    grants = rights.giving(Action.READ_TABLE)
    tables = [g.table for g in grants if g.table and rights.covers(g, g.table)]
    tests = [_among(column, tables)]
    tests += [
        f"starts_with(lower({column}), lower({quoting.text(grant.namespace + '.')}))"
        for grant in grants
        if grant.namespace
    ]
    return f"({' OR '.join(tests)})"
