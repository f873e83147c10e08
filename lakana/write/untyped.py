"""Columns and nested fields that have had no value yet: text, until a write gives them a type."""

from collections.abc import Container, Sequence

import msgspec
from msgspec.structs import replace

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.sql.quoting import identifier
from lakana.tables import schema, types
from lakana.tables.schema import Field
from lakana.write import trails
from lakana.write.updates import Target

_PROPERTY = "lakana.untyped-columns"


def of_table(session: Session, target: Target) -> frozenset[str]:
    """The lower-case paths of the table's columns and fields that are still without a type."""
    marked = target.metadata.properties.get(_PROPERTY, "").lower()
    if not marked or not (rows := target.existing):
        return frozenset()
    found, filled, stored = set(), set(), session.engine.scanning(rows)
    for trail in trails.of(rows.schema.fields):
        field, path = trail[-1], trails.path(trail)
        if field.type != "string" or _listed([path])[1:-1] not in marked:
            continue
        found.add(path)
        # Another writer may have filled it meanwhile.
        is_empty = len(trail) == 1 and all(
            file.null_value_counts.get(field.id) == file.rows for file in rows.files
        )
        if not is_empty and trails.any_meets(session, stored, trail, "NOTNULL"):
            filled.add(path)
    return frozenset(found - filled)


def as_text(
    session: Session, target: Target, plan: Plan, before: frozenset[str], *, replaces: bool
) -> tuple[Plan, dict[str, str | None]]:
    """The rows with each new part of untyped NULLs as text, and the property that says which."""
    is_built = target.entry.metadata_location and not target.entry.not_published
    stored = set(map(trails.path, trails.of(target.metadata.schema().fields if is_built else ())))
    columns = session.columns(session.use(plan))
    fields = [Field(0, column.name, False, column.type) for column in columns]
    given = {trails.path(trail): trail[-1].type for trail in trails.of(fields)}
    empty = {path for path, kind in given.items() if kind == schema.UNTYPED}
    new = empty - stored
    casts = [
        f"{types.conversion(column, kind)} AS {identifier(column.name)}"
        for column, field in zip(columns, fields, strict=True)
        if (kind := _with_text((field,), new)) != column.type
    ]
    if casts:
        plan = plan.selecting(f"SELECT * REPLACE ({', '.join(casts)}) FROM ({plan.sql})")
    absent = set() if replaces else before - given.keys()
    after = absent | (before & empty) | new
    return plan, {_PROPERTY: _listed(sorted(after)) if after else None}


def typed_parts(columns: Sequence[types.Incoming]) -> list[types.Incoming]:
    """The columns without their untyped parts, and without those that have no other part."""
    pruned = ((column, _typed(column.type)) for column in columns)
    return [types.Incoming(each.name, kind, each.duckdb_type) for each, kind in pruned if kind]


def _typed(kind: schema.Type) -> schema.Type | None:
    if isinstance(kind, str | schema.MapType):
        return None if kind == schema.UNTYPED else kind
    parts = tuple(replace(f, type=own) for f in schema.children(kind) if (own := _typed(f.type)))
    return schema.with_children(kind, parts) if parts else None


def _with_text(trail: trails.Trail, paths: Container[str]) -> schema.Type:
    kind = trail[-1].type
    if isinstance(kind, str):
        return "string" if kind == schema.UNTYPED and trails.path(trail) in paths else kind
    parts = (replace(f, type=_with_text((*trail, f), paths)) for f in schema.children(kind))
    return schema.with_children(kind, tuple(parts))


def _listed(names: Sequence[str]) -> str:
    return msgspec.json.encode(names).decode()
