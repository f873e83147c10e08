"""Checks, from files of their own and from an asset's declarations."""

import re
from typing import Any

from msgspec.structs import replace

from lakana import names
from lakana.checks.declared import KINDS
from lakana.project import sql_file, text, values
from lakana.project.document import Node
from lakana.project.manifest import Check, OnFailure, Tolerance
from lakana.project.problems import Fault, Report
from lakana.sql import quoting
from lakana.sql.parse import QueryRefused, parse_expression
from lakana.sql.query import RESERVED_NAMESPACES, Query, Span, TableUse


def _tolerance(node: Node) -> Tolerance:
    written = node.value if isinstance(node.value, str) else ""
    if re.fullmatch("[0-9]{1,18}", written):
        return Tolerance(float(written))
    percent = re.fullmatch(r"([0-9]{0,3}\.?[0-9]{1,9}) ?%", written)
    if not percent or float(percent[1]) > 100:
        raise values.wrong(node, "Use a number of rows like 10, or a share like 1%, up to 100%.")
    return Tolerance(float(percent[1]), is_percent=True)


_READERS: dict[str, values.Reader] = {
    "description": values.prose,
    "on_failure": values.choice(OnFailure),
    "tolerate": _tolerance,
}
DECLARATION = dict.fromkeys(KINDS, values.itself) | _READERS
"""The keys of a declared check."""
_NO_QUARANTINE = (
    "quarantine is for declared checks that test one row at a time: not_null, accepted_values, "
    "references and expect. Declare one of those on the asset, or use block, keep or warn."
)


def file_check(
    table: str,
    name: str,
    data: bytes,
    default: OnFailure | None,
    queries: sql_file.Queries,
    report: Report,
) -> Check:
    front, body, line = sql_file.split(text.decode(data), report)
    found = values.fields(front, _READERS, report) if front else {}
    if front and found.get("on_failure") is OnFailure.QUARANTINE:
        report.add(front.line_of("on_failure"), _NO_QUARANTINE)
        del found["on_failure"]
    query = queries.read(body, line)
    if names.key(table) not in (names.key(use.name) for use in query.tables):
        raise Fault(
            line,
            f"The check does not read its own table, {table}. Read it, or move the file to the "
            "folder of the table that it checks.",
        )
    at = front.line_of("on_failure") if front else 1
    return _check(table, name, query, found, default, report.path, at)


def declared_check(
    table: str,
    name: str,
    node: Node,
    default: OnFailure | None,
    queries: sql_file.Queries,
    report: Report,
) -> Check | None:
    if fault := names.part_fault(name):
        raise Fault(node.line, f"The check's name {name[:80]!r} {fault}. Rename it.")
    if not isinstance(node.value, dict):
        raise values.wrong(node, "Write a check like has_id: {not_null: [id]}.")
    found = values.fields(node, DECLARATION, report)
    kinds = [kind for kind in KINDS if kind in found]
    if not kinds and node.value.keys() - KINDS.keys() - _READERS.keys():
        return None
    if len(kinds) != 1:
        has = " and ".join(kinds) or "no test"
        raise Fault(node.line, f"{name} has {has}. Give it exactly one of {values.either(KINDS)}.")
    setting = found[kinds[0]]
    if kinds[0] in ("expect", "anomaly") and isinstance(setting.value, str):
        setting = replace(setting, value=queries.expander.expression(setting.value, setting.line))
    declared = KINDS[kinds[0]](setting, quoting.table(table), report)
    if declared is None:
        return None
    if found.get("on_failure") is OnFailure.QUARANTINE and not declared.row_test:
        raise Fault(node.line_of("on_failure"), _NO_QUARANTINE)
    try:
        if declared.expression:
            parse_expression(declared.expression, max_chars=queries.max_chars)
        query = _query(kinds[0], declared.sql, table, node.line, queries)
    except (QueryRefused, Fault) as refused:
        raise Fault(setting.line, f"In the check {name}: {refused}") from None
    check = _check(table, name, query, found, default, report.path, node.line, declared.identity)
    return replace(check, row_test=declared.row_test, anomaly=kinds == ["anomaly"])


def _query(kind: str, sql: str, table: str, line: int, queries: sql_file.Queries) -> Query:
    """Parsing is most of a deploy's time, and the commonest kinds hold nothing to find out."""
    source = f" FROM {quoting.table(table)} "
    if (
        kind not in ("not_null", "unique", "accepted_values", "row_count")
        or names.key(table).partition(".")[0] in RESERVED_NAMESPACES
        or sql.count(source) != 1
        or len(sql) > queries.max_chars
    ):
        return queries.read(sql, line)
    at = sql.index(source)
    return Query(
        sql, line, tables=(TableUse(table, Span(at + len(" FROM "), at + len(source) - 1)),)
    )


def _check(
    table: str,
    name: str,
    query: Query,
    found: dict[str, Any],
    default: OnFailure | None,
    path: str,
    line: int,
    identity: str | None = None,
) -> Check:
    on_failure = found.get("on_failure") or default or OnFailure.BLOCK
    return Check(
        table=table,
        name=name,
        path=path,
        line=line,
        query=query,
        on_failure=on_failure,
        fingerprint=text.fingerprint(
            identity or query.text.strip(), on_failure, found.get("tolerate")
        ),
        description=found.get("description"),
        tolerate=found.get("tolerate"),
        inherits_on_failure="on_failure" not in found and default is not None,
    )
