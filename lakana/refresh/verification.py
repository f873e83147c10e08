"""`--verify-refresh`: a staged table against the whole query, as multisets."""

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.refresh.changes import FLOATS, Column, Delta, Scratch, by_place, place, places
from lakana.tables import schema
from lakana.tables.scan import Scan

_TOLERANCE = {"FLOAT": 1e-5, "DOUBLE": 1e-9}
"""By which two sums of the same numbers may differ, as a share of the larger or of 1."""


def differences(session: Session, staged: Scan, whole: Plan) -> tuple[int, int]:
    """How many rows only the staged table has, and how many only the query, which has its types."""
    columns = [Column(field.name, schema.to_duckdb(field.type)) for field in staged.schema.fields]
    rows = session.engine.scanning(staged)
    session.use(whole.reaching(rows.files))
    with Scratch(session) as scratch:
        net = scratch.net(Delta(rows.sql, whole.sql), columns)
        floats = [n for n, column in enumerate(columns) if column.type in FLOATS]
        if not (floats and net.plus and net.minus and net.added == net.removed):
            return net.added, net.removed
        exact = [place(n) for n in range(len(columns)) if n not in floats]
        order = ", ".join(
            [*exact, *(f"printf('%.4e', {place(n)})" for n in floats), places(floats)]
        )
        numbered = f"SELECT *, row_number() OVER (ORDER BY {order}) AS n"
        own, other = (
            f"({numbered} FROM {by_place(s, len(columns))})" for s in (net.plus, net.minus)
        )
        same = [_agree(f"a.{place(n)}", f"b.{place(n)}", c.type) for n, c in enumerate(columns)]
        count = session.value(
            f"SELECT count(*) FROM {own} AS a JOIN {other} AS b USING (n) "
            f"WHERE ({' AND '.join(same)}) IS NOT TRUE"
        )
    return count, count


def _agree(a: str, b: str, kind: str) -> str:
    if kind not in _TOLERANCE:
        return f"{a} IS NOT DISTINCT FROM {b}"
    most = f"{_TOLERANCE[kind]} * greatest(abs({a}), abs({b}), 1)"
    return f"({a} IS NOT DISTINCT FROM {b} OR isfinite({a} - {b}) AND abs({a} - {b}) <= {most})"
