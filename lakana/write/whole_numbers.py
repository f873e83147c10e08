"""Rows with no schema, in which a column has only whole numbers one day and fractions the next."""

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.tables.scan import Scan
from lakana.tables.schema import Field
from lakana.write import trails

_PAST_A_DOUBLE = f"NOT BETWEEN {-(2**53)} AND {2**53}"


def fit_for_doubles(session: Session, stored: Scan, rows: Plan) -> frozenset[str]:
    """The paths with doubles on one side and, on the other, whole numbers that a double holds."""
    fields = [Field(0, each.name, False, each.type) for each in session.columns(session.use(rows))]
    given = {trails.path(trail): trail for trail in trails.of(fields)}
    found, unfit = set[str](), set[str]()
    for old in trails.of(stored.schema.fields):
        new = given.get(path := trails.path(old), old)
        if (old[-1].type, new[-1].type) == ("long", "double"):
            whole = session.engine.scanning(stored), old
        elif (old[-1].type, new[-1].type) == ("double", "long"):
            whole = rows, new
        else:
            continue
        (unfit if trails.any_meets(session, *whole, _PAST_A_DOUBLE) else found).add(path)
    return frozenset(found - unfit)
