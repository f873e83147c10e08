"""A new row filter or mask, tried against its table's columns with no row read."""

import logging
import re

from lakana import clock, names
from lakana.access.records import GROUPS, PolicyEntry, Subject
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.failures import EngineError
from lakana.engines.watchdog import Watchdog
from lakana.errors import ValidationError
from lakana.query import policies
from lakana.query.reader import Reader
from lakana.results.tables import TableKind
from lakana.sql import quoting
from lakana.sql.parse import parse_expression
from lakana.tables import metadata
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.scan import Scan


def validated(
    scope: Scope, entry: TableEntry, subject: Subject, column: str | None, text: str
) -> PolicyEntry:
    if entry.kind is TableKind.ARTIFACT:
        raise ValidationError(f"{entry.name} is an artifact, which has no rows. Use grants.")
    limit = scope.settings.query_limits__max_statement_chars
    expression = parse_expression(text, max_chars=limit)
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    with Engine(scope.settings) as engine, engine.session(watchdog) as session:
        rows = _row_of_nulls(scope, session, entry)
        columns = {name.lower(): name for name in session.describe(rows)[0]}

        def own(name: str) -> str:
            if name.lower() not in columns:
                raise ValidationError(
                    f"{entry.name} has no column {name[:200]!r}."
                    f"{names.suggestion(name, columns.values())} Use a column by its name alone, "
                    "and put text in single quotes."
                )
            return columns[name.lower()]

        column = None if column is None else own(column)
        callers_name = {"current_user"} - columns.keys()
        mentions = tuple(own(n) for n in expression.columns if n.lower() not in callers_name)
        policies.define_functions(session, scope.caller)
        kind = _type_of(session, entry, rows, expression.text)
    if column is None and kind != "BOOLEAN":
        raise ValidationError(
            f"A row filter must be true or false, and this one is of the type {kind}. Write a "
            "condition, such as region = 'EU'."
        )
    _warn_of_unknown_groups(scope, expression.text)
    return PolicyEntry(
        clock.new_id(),
        subject,
        clock.now(),
        entry.name,
        expression.text,
        column,
        mentions,
        expression.volatile,
    )


def _row_of_nulls(scope: Scope, session: Session, entry: TableEntry) -> str:
    """With the table's columns, published or not, and before the caller's own policies."""
    unbound = scope.with_every_right()
    location = entry.metadata_location
    version = TableVersion(entry, Scan(metadata.read(location).schema(), ()) if location else None)
    reader = Reader(unbound, session.engine, session.watchdog, {names.key(entry.name): version})
    rows = session.use(reader.table(entry.name).plan)
    return f"SELECT blank.* FROM (SELECT 1) LEFT JOIN ({rows} LIMIT 0) AS blank ON true"


def _type_of(session: Session, entry: TableEntry, row: str, expression: str) -> str:
    value, source = quoting.subquery(expression), quoting.subquery(row)
    kind = None
    try:
        # WHERE takes no aggregate, so this refuses one in a mask too.
        kind = session.describe(f"SELECT {value} FROM {source} WHERE {value} IS NULL")[1][0]
        # A constant of the wrong type, as in id = 'abc', binds and fails only when it is run.
        session.rows(f"SELECT {value}::VARCHAR FROM {source}")
    except EngineError as error:
        if kind is None or str(error).startswith("Conversion Error"):
            cause = "It has an aggregate" if "aggregates" in str(error) else str(error).rstrip(".")
            raise ValidationError(
                f"The expression does not fit {entry.name}. {cause}. Write SQL over one row."
            ) from None
    return str(kind)


def _warn_of_unknown_groups(scope: Scope, expression: str) -> None:
    """The group may come later, but a slip in `NOT has_group(…)` would show everything."""
    known = [group.name for group in scope.environment.lake.log.state.all(GROUPS)]
    for name in re.findall(r"has_group\s*\(\s*'([^']*)'\s*\)", expression, re.IGNORECASE):
        if names.key(name) not in map(names.key, known):
            logging.getLogger("lakana").warning(
                "There is no group %r, so nobody is in it.%s", name, names.suggestion(name, known)
            )
