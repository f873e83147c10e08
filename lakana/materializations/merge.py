"""Which of a query's rows are new, and which files a merge must rewrite. All of it in DuckDB."""

from collections.abc import Sequence

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.project.manifest import Lookback
from lakana.sql import quoting
from lakana.sql.query import Comparison
from lakana.tables import pruning, schema
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.tables.schema import Field, Schema

_TIMES = ("date", "timestamp", "timestamptz")
_NUMBERS = ("int", "long", "float", "double", "decimal")


def newer(
    session: Session,
    batch: Plan,
    columns: Schema,
    existing: Scan | None,
    key: str,
    lookback: Lookback | None,
) -> Plan:
    """The rows above the table's maximum or, with a lookback, from that far before it on."""
    column = columns.column(key, "incremental_key")
    name, back = quoting.identifier(column.name), distance(column, lookback or Lookback())
    is_new = "true"
    if existing:
        rows = session.use(session.engine.scanning(_with_the_maximum(existing, column)))
        if (top := session.value(f"SELECT CAST(max({name}) AS VARCHAR) FROM ({rows})")) is not None:
            is_new = f"{name} {'>=' if lookback else '>'} {_constant(column, top)}{back}"
    message = quoting.text(null_key_message(column))
    return batch.selecting(
        f"SELECT * FROM ({batch.sql}) "
        f"WHERE CASE WHEN {name} IS NULL THEN error({message}) ELSE {is_new} END"
    )


def distance(column: Field, lookback: Lookback) -> str:
    """SQL that takes the lookback off a value of the column."""
    kind = schema.describe(column.type)
    if not lookback.amount:
        return ""
    if kind in _TIMES:
        unit = 86400 if kind == "date" and not lookback.is_duration else 1
        return f" - to_microseconds({round(lookback.amount * unit * 1e6)})"
    if kind.partition("(")[0] in _NUMBERS and not lookback.is_duration:
        return f" - {lookback.amount:.6f}"
    raise ValidationError(
        f"That lookback cannot be taken off {column.name!r}, which is {kind}. "
        "Use a duration with a date or timestamp, and a plain number with a number."
    )


def merged(
    session: Session, batch: Plan, columns: Schema, existing: Scan | None, key: Sequence[str]
) -> tuple[Plan, frozenset[str], int]:
    """The rows to write, the files that they replace, and how many rows are only carried over."""
    keys = [columns.column(name, "unique_key") for name in key]
    rows = session.spool(session.use(batch))
    _refuse_repeats(session, rows, keys)
    if not existing or not existing.files:
        return Plan(f"SELECT * FROM {rows}"), frozenset(), 0
    candidates = pruning.prune(existing, [_ranges(session, rows, keys)])
    old = session.use(session.engine.scanning(candidates, with_file=True))
    same_key, same_row = same(keys), same(columns.fields)
    # Two steps, so that only the rows with a key of the batch are compared in full.
    matched = session.spool(
        f"SELECT old.* FROM ({old}) AS old SEMI JOIN {rows} AS new ON {same_key}"
    )
    changed = session.spool(
        f"SELECT new.* FROM {rows} AS new ANTI JOIN {matched} AS old ON {same_row}"
    )
    hit = session.rows(
        f'SELECT old."{FILE_COLUMN}", count(*) FROM {matched} AS old '
        f"SEMI JOIN {changed} AS new ON {same_key} GROUP BY ALL ORDER BY ALL"
    )
    if not hit:
        return Plan(f"SELECT * FROM {changed}"), frozenset(), 0
    touched = candidates.only(candidates.files[index] for index, _ in hit)
    plan = session.engine.scanning(touched)
    carried = session.value(f"SELECT count(*) FROM ({plan.sql})") - sum(n for _, n in hit)
    sql = (
        f"SELECT old.* FROM ({plan.sql}) AS old ANTI JOIN {changed} AS new ON {same_key} "
        f"UNION ALL SELECT * FROM {changed}"
    )
    return plan.selecting(sql), frozenset(file.path for file in touched.files), carried


def same(fields: Sequence[Field]) -> str:
    """Whether the rows `old` and `new` agree in these columns."""
    quoted = (quoting.identifier(field.name) for field in fields)
    return " AND ".join(f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in quoted)


def null_key_message(column: Field) -> str:
    return (
        f"The column {column.name!r} is the incremental_key, and a row has NULL in it. "
        "Filter such rows out, or fill it in."
    )


def repeats_message(keys: Sequence[Field], repeats: int, example: str | None = None) -> str:
    return (
        f"The unique_key ({', '.join(field.name for field in keys)}) is not unique in the new "
        f"rows: {names.counted(repeats, 'key')} repeated{f', such as {example}' if example else ''}"
        ". Keep one row for each key, as with QUALIFY row_number() OVER (...) = 1."
    )


def _constant(column: Field, text: str) -> str:
    return f"CAST({quoting.text(text)} AS {schema.to_duckdb(column.type)})"


def _with_the_maximum(existing: Scan, column: Field) -> Scan:
    """Without the files that lie wholly below another."""
    if existing.deletes or column.type in ("float", "double"):
        return existing
    lows = (pruning.bounds(file, column)[0] for file in existing.files)
    highest = max((low for low in lows if low is not None), default=None)
    if highest is None:
        return existing
    return existing.only(filter(pruning.Bound(column, ">=", (highest,)).admits, existing.files))


def _ranges(session: Session, rows: str, keys: Sequence[Field]) -> list[Comparison]:
    ranges = []
    for column in keys:
        name = quoting.identifier(column.name)
        ((low, high, has_null),) = session.rows(
            f"SELECT min({name})::VARCHAR, max({name})::VARCHAR, count({name}) < count(*) "
            f"FROM {rows}"
        )
        if low is not None and not has_null:
            ranges.append(Comparison(column.name, ">=", (_constant(column, low),)))
            ranges.append(Comparison(column.name, "<=", (_constant(column, high),)))
    return ranges


def _refuse_repeats(session: Session, rows: str, keys: Sequence[Field]) -> None:
    listed = quoting.identifiers(field.name for field in keys)
    key = f"row({listed})" if len(keys) > 1 else listed
    ((repeats, example),) = session.rows(
        f"SELECT count(*), min(CAST({key} AS VARCHAR)) "
        f"FROM (SELECT {listed} FROM {rows} GROUP BY ALL HAVING count(*) > 1)"
    )
    if repeats:
        raise EngineError(
            repeats_message(keys, repeats, example or "NULL"), repeats_message(keys, repeats)
        )
