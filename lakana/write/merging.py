"""Merging rows by key, in DuckDB: which of them change the table, and which files to rewrite."""

from collections.abc import Sequence

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.records import Record
from lakana.sql import quoting
from lakana.sql.query import Comparison
from lakana.tables import pruning, schema
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.tables.schema import Field, Schema, Type
from lakana.write import changed_rows

_FILE, _DELETES = quoting.identifier(FILE_COLUMN), '"lakana.deletes"'
_WORTH_A_BITMAP = 100_000
CAN_BE_INFINITE = ("float", "double", "date", "timestamp", "timestamptz")


class MergeRules(Record, frozen=True):
    """What a merge does besides replacing the row that has the same key."""

    latest_by: str | None = None
    delete_when: str | None = None
    delete_missing: bool = False
    returned: str | None = None
    """After FROM, the rows before any was quarantined. No key of theirs is missing."""


class Rewrite(Record, frozen=True):
    """Rows to write in place of some files."""

    rows: Plan
    removed: frozenset[str] = frozenset()
    carried: int = 0
    """How many of the rows only move from those files."""
    deleted: int = 0
    changed: tuple[str, str] | None = None
    """Cheap SELECTs of the rows that come and of those that go, if they are few."""


def merged(
    session: Session,
    batch: Plan,
    columns: Schema,
    existing: Scan | None,
    key: Sequence[str],
    rules: MergeRules,
) -> Rewrite:
    """Each row in place of all the stored ones that have its key."""
    keys = [columns.column(name, "unique_key") for name in key]
    listed, same_key = _listed(keys), _same(keys)
    latest = columns.column(rules.latest_by, "latest_by") if rules.latest_by else None
    rows = _one_for_each_key(session, batch, keys, latest, rules.delete_when)
    storing = f"SELECT * EXCLUDE ({_DELETES}) FROM {{}} WHERE NOT {_DELETES}"
    if not existing or not existing.files:
        return Rewrite(Plan(storing.format(rows)))
    candidates = existing if rules.delete_missing else holding(session, existing, rows, keys)
    old = session.use(session.engine.scanning(candidates, with_file=True))
    # Two steps, so that only the rows with a key of the batch are compared in full.
    matched = session.spool(f"SELECT old.* FROM ({old}) old SEMI JOIN {rows} new ON {same_key}")
    if latest:
        name = quoting.identifier(latest.name)
        outranked = f"{same_key} AND old.{name} > new.{name}"
        current = f"(SELECT new.* FROM {rows} new ANTI JOIN {matched} old ON {outranked})"
    else:
        current = rows
    # A key that a write by hand has doubled is changed in any case, so that no twin stays.
    single = (
        f"SELECT old.*, false AS {_DELETES} FROM {matched} old ANTI JOIN "
        f"(SELECT {listed} FROM {matched} GROUP BY ALL HAVING count(*) > 1) new ON {same_key}"
    )
    changed = session.spool(
        f"SELECT new.* FROM {current} new ANTI JOIN ({single}) old "
        f"ON {_same(columns.fields)} AND new.{_DELETES} = old.{_DELETES}"
    )
    going = (
        f"SELECT {', '.join(f'old.{quoting.identifier(k.name)}' for k in keys)}, old.{_FILE}, "
        f"new.{_DELETES} FROM {matched} old JOIN {changed} new ON {same_key}"
    )
    if rules.delete_missing:
        going += (
            f" UNION ALL SELECT {listed}, {_FILE}, true FROM ({old}) old "
            f"ANTI JOIN {rules.returned or rows} new ON {same_key}"
        )
    among = None if rules.delete_missing else matched
    return _rewrite(session, candidates, keys, going, storing.format(changed), among)


def replaced(
    session: Session, batch: Plan, columns: Schema, existing: Scan | None, by: Sequence[str]
) -> Rewrite:
    """The rows in place of the stored ones that have any of their values of those columns."""
    keys = [columns.column(name, "replace_by") for name in by]
    if not existing or not existing.files:
        return Rewrite(batch)
    rows, listed, same_key = session.spool(session.use(batch)), _listed(keys), _same(keys)
    candidates = holding(session, existing, rows, keys)
    old = session.use(session.engine.scanning(candidates, with_file=True))
    matched = session.spool(f"SELECT old.* FROM ({old}) old SEMI JOIN {rows} new ON {same_key}")
    changed = session.spool(
        f"SELECT DISTINCT {listed} FROM (SELECT *, 1 AS {_FILE} FROM {rows} UNION ALL "
        f"SELECT * REPLACE (-1 AS {_FILE}) FROM {matched}) "
        f"GROUP BY {_listed(columns.fields)} HAVING sum({_FILE}) <> 0"
    )
    going = (
        f"SELECT {listed}, {_FILE}, true AS {_DELETES} FROM {matched} old "
        f"SEMI JOIN {changed} new ON {same_key}"
    )
    coming = f"SELECT old.* FROM {rows} old SEMI JOIN {changed} new ON {same_key}"
    return _rewrite(session, candidates, keys, going, coming, matched)


def holding(session: Session, existing: Scan, rows: str, keys: Sequence[Field]) -> Scan:
    """The files whose bounds admit a key of the rows."""
    ranges = []
    for column in keys:
        name = quoting.identifier(column.name)
        ((low, high, has_null),) = session.rows(
            f"SELECT min({name})::VARCHAR, max({name})::VARCHAR, count({name}) < count(*) "
            f"FROM {rows}"
        )
        if low is None and not has_null:
            return existing.only(())
        if not has_null:
            ranges.append(Comparison(column.name, ">=", (constant(column.type, low),)))
            ranges.append(Comparison(column.name, "<=", (constant(column.type, high),)))
    return pruning.prune(existing, [ranges])


def repeats(session: Session, rows: str, keys: Sequence[Field]) -> tuple[int, str]:
    """How many keys more than one of the rows has, and one such key."""
    listed = _listed(keys)
    if len(keys) == 1 and keys[0].type in ("int", "long") and _are_distinct(session, rows, listed):
        return 0, ""
    key = f"row({listed})" if len(keys) > 1 else listed
    ((count, example),) = session.rows(
        f"SELECT count(*), min(CAST({key} AS VARCHAR)) "
        f"FROM (SELECT {listed} FROM {rows} GROUP BY ALL HAVING count(*) > 1)"
    )
    return count, example or "NULL"


def refuse_repeats(
    session: Session, rows: str, keys: Sequence[Field], remedy: str | None = None
) -> None:
    count, example = repeats(session, rows, keys)
    if count:
        said = (repeats_message(keys, count, each, remedy) for each in (example, None))
        raise EngineError(*said)


def repeats_message(
    keys: Sequence[Field], count: int, example: str | None = None, remedy: str | None = None
) -> str:
    remedy = remedy or (
        "Name the column that orders them in latest_by, or keep one row for each key, as with "
        "QUALIFY row_number() OVER (...) = 1."
    )
    return (
        f"The unique_key ({', '.join(field.name for field in keys)}) is not unique in the new "
        f"rows: {names.counted(count, 'key')} repeated{f', such as {example}' if example else ''}"
        f". {remedy}"
    )


def refuse_stored_repeats(session: Session, rows: str, keys: Sequence[Field], remedy: str) -> None:
    if count := repeats(session, rows, keys)[0]:
        raise EngineError(
            f"The unique_key ({', '.join(field.name for field in keys)}) is not unique in the "
            f"rows that the table has: {names.counted(count, 'key')} repeated. Use a key that "
            f"tells them apart, or {remedy}."
        )


def constant(kind: Type, text: str) -> str:
    return f"CAST({quoting.text(text)} AS {schema.to_duckdb(kind)})"


def unordered_message(column: str, role: str, what: str) -> str:
    return (
        f"The column {column!r} is the {role}, and a row has {what} in it. "
        "Filter such rows out, or fill it in."
    )


def ordering(column: Field, role: str) -> str:
    """SQL for the value of a column that orders rows. It fails where there is no such order."""
    name = quoting.identifier(column.name)
    faults = {f"{name} IS NULL": "NULL"}
    if column.type in CAN_BE_INFINITE:
        faults[f"NOT isfinite({name})"] = "NaN or infinity"
    cases = (
        f"WHEN {test} THEN error({quoting.text(unordered_message(column.name, role, what))})"
        for test, what in faults.items()
    )
    return f"CASE {' '.join(cases)} ELSE {name} END"


def deleting(condition: str | None) -> str:
    """SQL that is true for a row that meets `delete_when`, and is never NULL."""
    return f"coalesce({quoting.subquery(condition)}::BOOLEAN, false)" if condition else "false"


def _are_distinct(session: Session, rows: str, key: str) -> bool:
    """Proves it of many close integers with a bit for each, where grouping takes 50 bytes."""
    ((count, low, high),) = session.rows(f"SELECT count(*), min({key}), max({key}) FROM {rows}")
    if count < _WORTH_A_BITMAP or low is None or high - low >= min(16 * count, 10**9):
        return False
    bits = f"bitstring_agg({key}::BIGINT, '{low}'::BIGINT, '{high}'::BIGINT)"
    return bool(session.value(f"SELECT bit_count({bits}) FROM {rows}") == count)


def _one_for_each_key(
    session: Session, batch: Plan, keys: Sequence[Field], latest: Field | None, when: str | None
) -> str:
    """The rows that count, each with whether it deletes its key."""
    sql, remedy = session.use(batch), None
    if latest:
        name, listed = quoting.identifier(latest.name), _listed(keys)
        rows = session.spool(
            f"SELECT * REPLACE ({ordering(latest, 'latest_by')} AS {name}) FROM ({sql})"
        )
        sql = (
            f"SELECT DISTINCT old.* FROM {rows} old SEMI JOIN (SELECT {listed}, max({name}) AS "
            f'"lakana.latest" FROM {rows} GROUP BY ALL) new '
            f'ON {_same(keys)} AND old.{name} = new."lakana.latest"'
        )
        remedy = (
            f"Rows that differ have the same greatest {latest.name!r}. Give latest_by a column "
            "that tells them apart."
        )
    rows = session.spool(f"SELECT *, {deleting(when)} AS {_DELETES} FROM ({sql})")
    refuse_repeats(session, rows, keys, remedy)
    return rows


def _rewrite(
    session: Session,
    candidates: Scan,
    keys: Sequence[Field],
    going: str,
    coming: str,
    among: str | None,
) -> Rewrite:
    """`going` has the key and file of each stored row that goes, and whether it is a deletion.

    `among` are stored rows that include all those.
    """
    gone = session.spool(going)
    hit = session.rows(
        f"SELECT {_FILE}, count(*), count_if({_DELETES}) FROM {gone} GROUP BY ALL ORDER BY ALL"
    )
    if not hit:
        return Rewrite(Plan(coming))
    touched = candidates.only(candidates.files[index] for index, _, _ in hit)
    plan = session.engine.scanning(touched)
    sql = f"SELECT old.* FROM ({plan.sql}) old ANTI JOIN {gone} new ON {_same(keys)}"
    count = sum(count for _, count, _ in hit)
    carried = session.value(f"SELECT count(*) FROM ({plan.sql})") - count
    went = f"SELECT old.* EXCLUDE ({_FILE}) FROM {among} old SEMI JOIN {gone} new ON {_same(keys)}"
    is_few = among and carried > changed_rows.WORTH_RECORDING
    is_few = is_few and 8 * session.value(f"SELECT {count} + count(*) FROM ({coming})") < carried
    return Rewrite(
        plan.selecting(f"{sql} UNION ALL {coming}"),
        frozenset(file.path for file in touched.files),
        carried,
        sum(deleted for _, _, deleted in hit),
        (coming, went) if is_few else None,
    )


def _listed(fields: Sequence[Field]) -> str:
    return quoting.identifiers(field.name for field in fields)


def _same(fields: Sequence[Field]) -> str:
    return quoting.same(field.name for field in fields)
