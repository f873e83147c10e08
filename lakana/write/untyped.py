"""Columns that have had no value yet. They are stored as text, until a write gives them a type."""

from collections.abc import Sequence

import msgspec

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.sql.quoting import identifier
from lakana.tables import schema
from lakana.write.updates import Target

_PROPERTY = "lakana.untyped-columns"


def of_table(session: Session, target: Target) -> frozenset[str]:
    """The lower-case names of the table's columns that are still without a type."""
    marked = target.metadata.properties.get(_PROPERTY, "").lower()
    if not marked or not (rows := target.existing):
        return frozenset()
    found = set()
    for field in rows.schema.fields:
        if field.type != "string" or _listed([field.name.lower()])[1:-1] not in marked:
            continue
        # Another writer may have filled it meanwhile.
        is_empty = all(file.null_value_counts.get(field.id) == file.rows for file in rows.files)
        if not is_empty:
            sql = session.use(session.engine.scanning(rows))
            is_empty = not session.rows(
                f"FROM ({sql}) WHERE {identifier(field.name)} NOTNULL LIMIT 1"
            )
        found |= {field.name.lower()} if is_empty else set()
    return frozenset(found)


def as_text(
    session: Session, target: Target, plan: Plan, before: frozenset[str], *, replaces: bool
) -> tuple[Plan, dict[str, str | None]]:
    """The rows with each new column of untyped NULLs as text, and the property that says which."""
    table = (
        target.metadata.schema()
        if target.entry.metadata_location and not target.entry.not_published
        else schema.Schema(())
    )
    columns = session.columns(session.use(plan))
    empty = [column.name for column in columns if column.type == schema.UNTYPED]
    new = [name for name in empty if not table.find(name)]
    if new:
        casts = ", ".join(f"NULL::VARCHAR AS {identifier(name)}" for name in new)
        plan = plan.selecting(f"SELECT * REPLACE ({casts}) FROM ({plan.sql})")
    absent = set() if replaces else before - {column.name.lower() for column in columns}
    after = absent | (before & set(map(str.lower, empty))) | set(map(str.lower, new))
    return plan, {_PROPERTY: _listed(sorted(after)) if after else None}


def _listed(names: Sequence[str]) -> str:
    return msgspec.json.encode(names).decode()
