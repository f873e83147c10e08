"""The parts of nested columns: finding them, naming them and testing their values in SQL."""

from collections.abc import Iterable, Iterator

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.sql.quoting import identifier, text
from lakana.tables import schema
from lakana.tables.schema import Field

Trail = tuple[Field, ...]
"""A column, and the fields that lead from it to one of its parts."""


def of(fields: Iterable[Field], above: Trail = ()) -> Iterator[Trail]:
    """Those of the fields and of all their parts. A map is not entered."""
    for field in fields:
        yield (trail := (*above, field))
        if not isinstance(field.type, schema.MapType):
            yield from of(schema.children(field.type), trail)


def path(trail: Trail) -> str:
    """As schema evolution spells it, such as `tags.element`."""
    return ".".join(field.name.lower() for field in trail)


def any_meets(session: Session, rows: Plan, trail: Trail, test: str) -> bool:
    """Whether some value at the trail's end meets `test`, which follows it, as in `> 0`."""
    condition = _meets(identifier(trail[0].name), trail, test)
    return bool(session.rows(f"SELECT 1 FROM ({session.use(rows)}) WHERE {condition} LIMIT 1"))


def _meets(value: str, trail: Trail, test: str) -> str:
    if not (rest := trail[1:]):
        return f"{value} {test}"
    if isinstance(trail[0].type, schema.ListType):
        item = f"item{len(rest)}"
        return f"len(list_filter({value}, lambda {item}: {_meets(item, rest, test)})) > 0"
    return _meets(f"struct_extract({value}, {text(rest[0].name)})", rest, test)
