"""The mark of an increment: the greatest `incremental_key` of its table that is not in the future.

Rows of the future lie past a horizon. It is recorded with them, since by the next run their time
may have come, and the rows before them would be lost if they raised the mark only then.
"""

import re
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lakana import names
from lakana.errors import ValidationError
from lakana.materializations.materialization import Build
from lakana.project.manifest import Lookback
from lakana.sql import quoting
from lakana.tables import pruning, schema, values
from lakana.tables.scan import Scan
from lakana.tables.schema import Field
from lakana.write import merging
from lakana.write.batch import Since
from lakana.write.updates import RowsUpdate, TableUpdate

TIMES = ("date", "timestamp", "timestamptz")
_NUMBERS = ("int", "long", "float", "double", "decimal")
_HORIZON = "horizon"
_SLACK = timedelta(days=1)


def horizon(build: Build) -> datetime:
    """The time after which the stored rows were of the future when they were written."""
    recorded = build.target.state.get(_HORIZON)
    return datetime.fromisoformat(recorded) if recorded else future(build)


def future(build: Build) -> datetime:
    """The time after which a row is of the future in this run."""
    return build.attempt.execution.run.clock + _SLACK


def since(build: Build, existing: Scan, column: Field, operator: str) -> Since:
    """Where the new rows begin: at the mark, less the lookback."""
    session, name, last = build.attempt.session, quoting.identifier(column.name), horizon(build)
    counts = f"isfinite({name})" if column.type in ("float", "double") else "true"
    if (ahead := after(existing, column, last)).files:
        counts = f"{name} <= {merging.constant(column.type, _text(column, last))}"
    scan = session.use(session.engine.scanning(_with_the_maximum(existing, column, ahead)))
    rows = f"(FROM ({scan}) WHERE {counts})"
    mark = f"max({name}){distance(column, build.asset.lookback)}"
    # In the column's own type where that is exact, or scans could not skip by it.
    kind, own = column.type, f"TRY_CAST({mark} AS {schema.to_duckdb(column.type)})"
    ((value, exact, is_exact),) = session.rows(
        f"SELECT ({mark})::VARCHAR, {own}::VARCHAR, {own} = {mark} FROM {rows}"
    )
    if value is not None and not is_exact:
        kind = session.columns(f"SELECT {mark} AS mark FROM {rows}")[0].type
    return Since(column.name, operator, exact if is_exact else value, kind)


def after(rows: Scan, column: Field, time: datetime) -> Scan:
    """The files that may hold a row after that time. None does, if the column is not of times."""
    value = values.from_text(column.type, _text(column, time)) if column.type in TIMES else None
    if value is None:
        return rows.only(())
    return rows.only(filter(pruning.Bound(column, ">", (value,)).admits, rows.files))


def with_horizon(build: Build, update: TableUpdate, key: str) -> TableUpdate:
    """The update with its horizon recorded, and a warning, if the table has rows of the future."""
    if count := _of_the_future(build, update, key):
        build.attempt.warn(
            f"In {names.counted(count, 'row')}, the incremental_key {key!r} is more than a day in "
            "the future. Such a row is stored once and does not raise the mark. If it is wrong, "
            "correct it at its source and run with --full-refresh."
        )
    if not isinstance(update, RowsUpdate):
        return update
    state = {**update.change.state, _HORIZON: future(build).isoformat() if count else None}
    return replace(update, change=replace(update.change, state=state))


def warn_of_frozen_keys(build: Build, update: TableUpdate, role: str, name: str) -> None:
    """Warn if the column that says which row of a key is the later has times of the future."""
    if count := _of_the_future(build, update, name):
        build.attempt.warn(
            f"In {names.counted(count, 'row')}, the {role} {name!r} is more than a day in the "
            "future. Until then, changes to such a key are ignored."
        )


def warn_of_text(build: Build, since: Since) -> None:
    """Warn of a mark that is text, if later rows are likely to sort before it."""
    mark = since.value if since.type == "string" and since.value else ""
    if re.fullmatch(r"9\d*", mark):
        cause = "its values are numbers, of which 10 sorts before 9"
    elif re.match(r"\d\d?([/.-])\d\d?\1\d{4}\b", mark):
        cause = "its dates do not begin with the year"
    elif re.match(r"\d{4}-\d\d-\d\d", mark) and mark[:10] > future(build).date().isoformat():
        cause = "its greatest date is in the future"
    else:
        return
    build.attempt.warn(
        f"The incremental_key {since.column!r} is text, and {cause}, so new rows may be skipped. "
        "Cast it to a number or a time, and run with --full-refresh."
    )


def distance(column: Field, lookback: Lookback) -> str:
    """SQL that takes the lookback off a value of the column."""
    kind = schema.describe(column.type)
    if not lookback.amount:
        return ""
    if kind in TIMES:
        unit = 86400 if kind == "date" and not lookback.is_duration else 1
        return f" - to_microseconds({round(lookback.amount * unit * 1e6)})"
    if kind.partition("(")[0] in _NUMBERS and not lookback.is_duration:
        return f" - {lookback.amount:.6f}"
    raise ValidationError(
        f"That lookback cannot be taken off {column.name!r}, which is {kind}. "
        "Use a duration with a date or timestamp, and a plain number with a number."
    )


def _of_the_future(build: Build, update: TableUpdate, name: str) -> int:
    """How many of the table's rows will have a time of the future in that column."""
    session, rows, time = build.attempt.session, update.version.scan, future(build)
    assert rows
    column = rows.schema.column(name, "")
    if not (ahead := after(rows, column, time)).files:
        return 0
    sql, start = session.use(session.engine.scanning(ahead)), _text(column, time)
    test = f"{quoting.identifier(column.name)} > {merging.constant(column.type, start)}"
    return int(session.value(f"SELECT count(*) FROM ({sql}) WHERE {test}"))


def _text(column: Field, time: datetime) -> str:
    time = time.astimezone(UTC)
    if column.type == "date":
        return time.date().isoformat()
    return (time if column.type == "timestamptz" else time.replace(tzinfo=None)).isoformat(" ")


def _with_the_maximum(existing: Scan, column: Field, ahead: Scan) -> Scan:
    """The scan without the files that lie wholly below another, which has no row of the future."""
    if existing.deletes or column.type in ("float", "double"):
        return existing
    doubtful = {file.path for file in ahead.files}
    lows = (pruning.bounds(f, column)[0] for f in existing.files if f.path not in doubtful)
    highest = max((low for low in lows if low is not None), default=None)
    if highest is None:
        return existing
    return existing.only(filter(pruning.Bound(column, ">=", (highest,)).admits, existing.files))
