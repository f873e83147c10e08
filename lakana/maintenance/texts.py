"""Clearing the stored text that can quote data: task logs, and the errors that say so."""

from datetime import date

from lakana.access.scope import Scope
from lakana.history import events, fold, system
from lakana.history.system import FOLDED
from lakana.lake.state import Keyspace
from lakana.sql import quoting

_CLEARED = "The error quoted data, and its text has been cleared."
_PICKS_A_VALUE = r"(?i)\b(min|max|arg_?m|first|last|any_value|median|mode|\w*quantile)\w*\s*\("
_CLEARED_BEFORE = Keyspace("texts_cleared_before", date)


def sweep_if_due(scope: Scope) -> None:
    """Clear what is past its retention, once a day."""
    environment, first = scope.environment, events.first_of(scope.settings.task_logs__keep_days)
    if (scope.state.get(_CLEARED_BEFORE) or environment.entry.created_at.date()) >= first:
        return
    start = f"TIMESTAMPTZ '{first} 00:00:00+00'"
    if _clear(scope, f"logged_at < {start}", f"finished_at < {start}"):
        environment.log.commit(lambda t: t.put(_CLEARED_BEFORE, "", first))


def clear_of(scope: Scope, tables: list[str]) -> bool:
    """Clear all that there is of these tables, with the past snapshots. False if overtaken."""
    listed = f"list_transform({quoting.texts(tables)}, lambda name: lower(name))"
    is_theirs = f"list_contains({listed}, lower(asset))"
    return _clear(scope, is_theirs, is_theirs, f"list_contains({listed}, lower(table_name))")


def _clear(scope: Scope, lines: str, tasks: str, checks: str | None = None) -> bool:
    """Each argument is a condition on the rows of its system table."""
    environment, said = scope.environment, quoting.text(_CLEARED)
    rewrite = {
        "task_logs": f"FROM everything WHERE ({lines}) IS NOT TRUE",
        "tasks": f"SELECT * REPLACE (if(error_quotes_data AND {tasks}, {said}, error_message) "
        "AS error_message) FROM everything",
    }
    if checks:  # a measured figure, such as the latest time, may be a row's value
        figures = (
            f"if({checks} AND everything.value IS NOT NULL, NULL, {column}) AS {column}"
            for column in ("note", "value")
        )
        rewrite["check_results"] = f"SELECT * REPLACE ({', '.join(figures)}) FROM everything"
        # The history of a count or a sum stays, or its anomaly check would begin again.
        picked = f"regexp_matches(expression, {quoting.text(_PICKS_A_VALUE)})"
        rewrite["metrics"] = f"FROM everything WHERE NOT ({checks} AND {picked})"
    state = environment.log.refresh()
    rewrite = {
        n: s for n, s in rewrite.items() if state.get(FOLDED, n) or system.tail_rows(state, n)
    }
    return fold.fold(
        environment.lake, environment.log, scope.settings, rewrite=rewrite, forgets=bool(checks)
    )
