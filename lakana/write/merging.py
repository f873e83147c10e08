"""Merging rows by key, in DuckDB: which of them change the table, and which files to rewrite."""

from collections.abc import Sequence

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.sql import quoting
from lakana.sql.query import Comparison
from lakana.tables import pruning, schema
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.tables.schema import Field, Schema, Type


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
    same_key, same_row = (
        quoting.same(key.name for key in keys),
        quoting.same(f.name for f in columns.fields),
    )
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


def repeats_message(keys: Sequence[Field], repeats: int, example: str | None = None) -> str:
    return (
        f"The unique_key ({', '.join(field.name for field in keys)}) is not unique in the new "
        f"rows: {names.counted(repeats, 'key')} repeated{f', such as {example}' if example else ''}"
        ". Keep one row for each key, as with QUALIFY row_number() OVER (...) = 1."
    )


def constant(kind: Type, text: str) -> str:
    return f"CAST({quoting.text(text)} AS {schema.to_duckdb(kind)})"


def _ranges(session: Session, rows: str, keys: Sequence[Field]) -> list[Comparison]:
    ranges = []
    for column in keys:
        name = quoting.identifier(column.name)
        ((low, high, has_null),) = session.rows(
            f"SELECT min({name})::VARCHAR, max({name})::VARCHAR, count({name}) < count(*) "
            f"FROM {rows}"
        )
        if low is not None and not has_null:
            ranges.append(Comparison(column.name, ">=", (constant(column.type, low),)))
            ranges.append(Comparison(column.name, "<=", (constant(column.type, high),)))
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
