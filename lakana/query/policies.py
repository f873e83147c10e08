"""Row filters and masks. They run in a database of their own, which hands on only what is left.

The caller's query gets a copy of the visible rows, so no predicate or error of its can see more.
"""

from lakana.access.callers import Caller
from lakana.access.records import PolicyEntry
from lakana.access.scope import Scope
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError, without_data
from lakana.engines.plan import Plan
from lakana.errors import PermissionDenied
from lakana.query.narrowing import Need
from lakana.sql import quoting
from lakana.tables import metadata
from lakana.tables.entries import TableVersion
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema

_NOT_COPIED = "error('This is a fault in Lakana: a column was not copied. Select * to read all.')"


def restrict(scope: Scope, session: Session, name: str, whole: Plan, need: Need) -> Plan:
    """What the caller's policies on the table leave of the part that is needed."""
    policies = scope.rights.policies_on(name)
    try:
        rows = session.use(whole)
        define_functions(session, scope.caller)
        columns = session.describe(rows)[0]
        _require_columns(name, policies, columns)
        return _copy(session, restricted_sql(name, rows, columns, policies, need.condition), need)
    except EngineError as error:
        raise EngineError(
            f"A row filter or mask on {name} could not be applied: {without_data(error)} "
            "Ask an admin to correct it."
        ) from None


def copied(session: Session, plan: Plan, *, in_order: bool = True) -> Plan:
    """The plan's rows, in a file that leads to none of the plan's own."""
    return _copy(session, session.use(plan), Need(), in_order)


def define_functions(session: Session, caller: Caller) -> None:
    groups = quoting.texts(group.lower() for group in caller.groups)
    session.rows(
        f"CREATE OR REPLACE MACRO current_user() AS {quoting.text(caller.name)};"
        f"CREATE OR REPLACE MACRO has_group(name) AS "
        f"list_contains({groups}::VARCHAR[], lower(name))"
    )


def restricted_sql(
    name: str, rows: str, columns: list[str], policies: list[PolicyEntry], condition: str | None
) -> str:
    def applied(expression: str) -> str:
        # Under the caller's condition, a policy's failure would tell which hidden values meet it.
        return ("TRY" if condition else "") + quoting.subquery(expression)

    def shown(column: str) -> str:
        own = quoting.identifier(column)
        masks = [p.expression for p in policies if (p.column or "").lower() == column.lower()]
        if not masks:
            return own
        if len(masks) > 1 or masks[0].strip().upper() == "NULL":
            return f"CASE WHEN false THEN {own} END AS {own}"
        return f"{applied(masks[0])} AS {own}"

    filters = [applied(p.expression) for p in policies if p.column is None]
    filters += [condition] if condition else []
    alias = quoting.identifier(name.rpartition(".")[2])
    return (
        f"SELECT {', '.join(map(shown, columns))} FROM {quoting.subquery(rows)} AS {alias} "
        f"WHERE {' AND '.join(filters) or 'true'}"
    )


def without_new_columns(scope: Scope, found: TableVersion) -> Scan:
    """Nobody wrote a policy with a column in mind that only a blocked snapshot has."""
    assert found.scan
    location = scope.table(found.entry.name).metadata_location or ""
    existing = {(f.id, f.name, f.type) for f in metadata.read(location).schema().fields}
    fields = tuple(f for f in found.scan.schema.fields if (f.id, f.name, f.type) in existing)
    if not fields:
        raise PermissionDenied(
            f"No column of that snapshot of {found.entry.name} is still the same, so your row "
            "filters and masks cannot be applied. Ask someone who has none."
        )
    return Scan(Schema(fields), found.scan.files, found.scan.deletes)


def _require_columns(name: str, policies: list[PolicyEntry], columns: list[str]) -> None:
    present = {column.lower() for column in columns}
    for policy in policies:
        for column in (*policy.mentions, *filter(None, [policy.column])):
            if column.lower() not in present:
                raise PermissionDenied(
                    f"The policy {policy.id} on {name} names the column {column!r}, which this "
                    "state of the table lacks. Ask an admin to revoke or replace the policy."
                )


def _copy(session: Session, sql: str, need: Need, in_order: bool = True) -> Plan:
    stored, restored = [], []
    for n, (name, kind) in enumerate(zip(*session.describe(sql), strict=True), start=1):
        value = _NOT_COPIED
        if need.has(name):
            # Parquet would round a HUGEINT, and does not tell every type apart.
            stored += [f"CAST(#{n} AS {'VARCHAR' if 'HUGEINT' in str(kind) else typed(kind)}) c{n}"]
            value = f"c{n}"
        restored += [f"CAST({value} AS {typed(kind)}) AS {quoting.identifier(name)}"]
    kept = ", ".join(stored) or "true"
    copy = session.spool(f"SELECT {kept} FROM {quoting.subquery(sql)}", in_order=in_order)
    return Plan(f"SELECT {', '.join(restored)} FROM {copy}")


def typed(kind: object) -> str:
    """A type of DuckDB's, as a cast can name it."""
    return str(kind).replace('"NULL"', "INTEGER")
