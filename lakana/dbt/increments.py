"""Recognising dbt's usual incremental filter: `WHERE c > (SELECT max(c) FROM this)`.

Lakana filters the result and dbt filters an input, so the two agree only where the column
passes unchanged, and row by row, from that input to the result.
"""

import sqlglot
from sqlglot import exp

from lakana import names
from lakana.records import Record

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400, "WEEK": 604800}


class Filter(Record, frozen=True):
    column: str
    takes_ties: bool
    lookback: str | None
    rest: str
    """The query without the filter, regenerated."""


def recognise(incremental: str, table: str, full: str | None = None) -> Filter | None:
    """The filter of a DuckDB query, if it is safe to move and is all that `full` lacks."""
    try:
        query = sqlglot.parse_one(incremental, "duckdb")
        expected = sqlglot.parse_one(full, "duckdb") if full else query
    except sqlglot.ParseError:
        return None
    own = [t for t in query.find_all(exp.Table) if _is_named(t, table)]
    test = own[0].find_ancestor(exp.GT, exp.GTE) if len(own) == 1 else None
    if test is None or test.this.find(exp.Select):
        return None
    bound = test.expression.unnest()
    select = bound if isinstance(bound, exp.Select) else bound.find(exp.Select)
    if select is None or len(select.selects) != 1:
        return None
    if {key for key, value in select.args.items() if value} != {"expressions", "from_"}:
        return None
    bound, lookback = _without_lookback(_without_default(bound).unnest())
    highest, inner = _without_lookback(_without_default(select.selects[0].unalias()))
    highest = _without_default(highest)
    if bound.unnest() is not select or (lookback and inner) or not isinstance(highest, exp.Max):
        return None
    where = test.parent
    while isinstance(where, exp.And):
        where = where.parent
    if not isinstance(where, exp.Where) or not isinstance(highest.this, exp.Column):
        return None
    key = highest.this.name
    values = [test.this]
    if isinstance(test, exp.GTE) and not (lookback or inner):
        # A time is on or after a day just when its date is.
        values.append(exp.cast(test.this, "date"))
    if not any(names.key(key) in _outputs(where.parent, value) for value in values):
        return None
    parent = test.parent
    if isinstance(parent, exp.And):
        parent.replace(parent.left if parent.right is test else parent.right)
    else:
        where.pop()
    if query.sql(comments=False) != expected.sql(comments=False):
        return None
    rest = query.sql("duckdb", pretty=True)
    return Filter(key, isinstance(test, exp.GTE), lookback or inner, rest)


def without_own_filters(incremental: str, table: str) -> str | None:
    """The query less each condition of a WHERE that reads its own table, if nothing else does."""
    query = sqlglot.parse_one(incremental, "duckdb")
    while own := next((t for t in query.find_all(exp.Table) if _is_named(t, table)), None):
        if not (where := own.find_ancestor(exp.Where)):
            return None
        parts = where.this.flatten(unnest=False) if isinstance(where.this, exp.And) else ()
        kept = [p for p in parts if not any(_is_named(t, table) for t in p.find_all(exp.Table))]
        where.replace(exp.Where(this=exp.and_(*kept)) if kept else None)
    return query.sql("duckdb", pretty=True)


def is_by_time(query: str, column: str) -> bool:
    """Whether each row of the result comes only from input rows of its own time."""
    try:
        select = sqlglot.parse_one(query, "duckdb")
    except sqlglot.ParseError:
        return False
    if len(list(select.find_all(exp.Table))) != 1 or len(list(select.find_all(exp.Select))) != 1:
        return False
    return names.key(column) in _outputs(select, exp.column(column))


def _is_named(table: exp.Table, name: str) -> bool:
    return names.key(".".join(part.name for part in table.parts)) == names.key(name)


def _without_default(value: exp.Expr) -> exp.Expr:
    """A constant for an empty table changes nothing: Lakana then takes every row."""
    is_default = isinstance(value, exp.Coalesce) and not any(
        other.find(exp.Column, exp.Select) for other in value.expressions
    )
    return value.this if is_default else value


def _without_lookback(value: exp.Expr) -> tuple[exp.Expr, str | None]:
    amount = value.expression if isinstance(value, exp.Sub) else None
    if isinstance(amount, exp.Interval) and amount.name.isdecimal():
        unit = amount.text("unit").upper().removesuffix("S")
        if unit in _SECONDS:
            seconds = int(amount.name) * _SECONDS[unit]
            return value.this, f"{seconds}s" if seconds % 3600 else f"{seconds // 3600}h"
    return value, None


def _outputs(select: exp.Expr | None, column: exp.Expr) -> set[str]:
    """The keys of the result's columns that are this input column, or expression, unchanged."""
    if not isinstance(select, exp.Select) or not _is_row_by_row(select, column):
        return set()
    own = set()
    for item in select.selects:
        star = item.this if isinstance(item, exp.Column) else item
        if isinstance(star, exp.Star):
            table = column.text("table")
            from_its_table = not table or item.text("table") in ("", table)
            if isinstance(column, exp.Column) and from_its_table and not any(star.args.values()):
                own.add(names.key(column.name))
        elif _is_same(item.unalias(), column):
            own.add(names.key(item.alias_or_name))
    holder = select.parent
    if holder is None:
        return own
    if isinstance(holder, exp.CTE):
        uses = [t for t in select.root().find_all(exp.Table) if _is_named(t, holder.alias)]
        use: exp.Expr | None = uses[0] if len(uses) == 1 else None
    else:
        use = holder if isinstance(holder, exp.Subquery) else None
    if use is None or holder.alias_column_names or not isinstance(use.parent, exp.From):
        return set()
    reader = use.parent.parent
    return {key for name in own for key in _outputs(reader, exp.column(name, use.alias_or_name))}


def _is_row_by_row(select: exp.Select, column: exp.Expr) -> bool:
    """Whether dropping input rows by the column drops just the result rows that came from them."""
    distinct, group = select.args.get("distinct"), select.args.get("group")
    if any(select.args.get(clause) for clause in ("limit", "offset", "qualify", "sample")):
        return False
    if select.find(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Pivot):
        return False
    if any(item.find(exp.Window) for item in select.selects) or (
        distinct and distinct.args.get("on")
    ):
        return False
    if any(join.side in ("RIGHT", "FULL") for join in select.args.get("joins") or ()):
        return False
    # A selected column that is not aggregated is one of the groups' keys.
    return not group or any(_is_same(item.unalias(), column) for item in select.selects)


def _is_same(value: exp.Expr, column: exp.Expr) -> bool:
    if not isinstance(column, exp.Column):
        return value.sql("duckdb", comments=False) == column.sql("duckdb", comments=False)
    if not isinstance(value, exp.Column) or names.key(value.name) != names.key(column.name):
        return False
    return not (value.table and column.table) or names.key(value.table) == names.key(column.table)
