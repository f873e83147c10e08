"""From DuckDB's SQL to Spark's, or a refusal. Every type that a rule asks for is DuckDB's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlglot
from msgspec.structs import replace
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

from lakana.builders.spark.rules import RULES, SAME, Untranslatable, refusal
from lakana.sql import quoting
from lakana.sql.query import Query, TableUse

Columns = Sequence[tuple[str, str]]
"""Pairs of name and DuckDB type."""
Describe = Callable[[str], tuple[list[str], list[Any]]]

# Parts of listed nodes that Spark lacks, or that sqlglot would drop.
_REFUSED_PARTS: dict[type, tuple[str, ...]] = {
    exp.With: ("recursive",),
    exp.Distinct: ("on",),
    exp.Union: ("by_name",),
    exp.Join: ("method",),
    exp.Star: ("rename", "ilike"),
    exp.WindowSpec: ("exclude",),
    exp.Limit: ("limit_options",),
}


def vet(query: Query) -> None:
    """Refuse what cannot be translated whatever the types are."""
    if query.files or query.check_rows:
        raise Untranslatable("Reading a file, as opposed to a table,")
    _parsed(
        query.spliced(
            (use.at.span, " " * (use.at.span.end - use.at.span.start))
            for use in query.tables
            if use.at
        )
    )


def renamed(query: Query, views: Sequence[str], quote: Callable[[str], str]) -> str:
    """The query's text with a view in the place of each of its tables."""
    edits = [(use.at.span, "") for use in query.tables if use.at]
    for use, view in zip(query.tables, views, strict=True):
        own = quote(use.name.rpartition(".")[2])
        edits.append((use.span, view if use.aliased else f"{view} AS {own}"))
    return query.spliced(edits)


def with_aliases_known(query: Query) -> Query:
    """A query in Spark's own SQL, with `aliased` set for each of its tables."""
    tables = sqlglot.parse_one(query.text, read="spark").find_all(exp.Table)
    starts = {t.parts[0].meta.get("start") for t in tables if t.alias and t.parts}
    uses = (replace(use, aliased=use.span.start in starts) for use in query.tables)
    return replace(query, tables=tuple(uses))


def may_use(query: Query, dialect: str, use: TableUse, column: str) -> bool:
    """Whether the query names that column, or reads that table's columns without naming them."""
    tree = sqlglot.parse_one(query.text, read=dialect)
    if any(name.name.lower() == column.lower() for name in tree.find_all(exp.Identifier)):
        return True
    for table in tree.find_all(exp.Table):
        if table.parts and table.parts[0].meta.get("start") == use.span.start:
            select = table.parent_select
            if select is None or table.alias_column_names:
                return True
            stars = (star for star in select.find_all(exp.Star) if star.parent_select is select)
            is_natural = any(join.method for join in select.args.get("joins") or ())
            return is_natural or any(not isinstance(star.parent, exp.Count) for star in stars)
    return True


def translate(text: str, views: Mapping[str, Columns], describe: Describe) -> str:
    """`text` reads only these views, and `describe` binds a query that reads no table."""
    tree = _parsed(text)
    for column in tree.find_all(exp.Column):  # raw.orders.id, where the view is called orders
        if (
            column.args.get("db")
            and not _source(column, column.db)
            and _source(column, column.table)
        ):
            column.set("db", None)
            column.set("catalog", None)
    known: Any = {view: {name: "unknown" for name, _ in columns} for view, columns in views.items()}
    try:
        tree = qualify(tree, dialect="duckdb", schema=known, validate_qualify_columns=False)
        for group in list(tree.find_all(exp.Group)):
            if group.args.get("all") and _is_one_total(group.parent):
                group.pop()  # Spark would group by the constants, and give no row for no rows
        holder = exp.Paren(this=tree)
        for clause in reversed(list(tree.find_all(exp.Qualify))):
            _filter_outside(clause)
        tree = holder.this.pop()
        return _spelled(tree, _Typer(views, describe))
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise Untranslatable(f"The query ({str(error)[:100]})") from None


def _parsed(text: str) -> Any:
    try:
        tree = sqlglot.parse_one(text, read="duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise Untranslatable("This form of query") from None
    for node in list(tree.walk()):
        node.comments = None
        if isinstance(node, exp.Anonymous) and node.name.lower() == "now":
            node.replace(exp.CurrentTimestamp())
        elif isinstance(node, exp.Anonymous) and node.name.lower() == "date_part":
            unit, value = (*node.expressions, None, None)[:2]
            node.replace(exp.Extract(this=unit, expression=value))
        elif type(node) not in SAME and type(node) not in RULES:
            raise refusal(node)
        if any(node.args.get(part) for part in _REFUSED_PARTS.get(type(node), ())):
            raise refusal(node)
        # These would be applied before the QUALIFY.
        if node.args.get("qualify") and any(map(node.args.get, ("distinct", "limit", "offset"))):
            raise refusal(node.args["qualify"], ", beside DISTINCT or LIMIT,")
    return tree


def _filter_outside(clause: Any) -> None:
    """QUALIFY as a WHERE. sqlglot's own rewrite takes a column for an alias of the same name."""
    select = clause.parent
    outer = exp.select(*(exp.column(name, "q", quoted=True) for name in select.named_selects))
    select.replace(outer)
    select.select(exp.alias_(clause.pop().this, "_lakana_qualifies"), copy=False)
    outer.from_(select.subquery("q", copy=False), copy=False).where("_lakana_qualifies", copy=False)


def _is_one_total(select: Any) -> bool:
    """Whether it selects only aggregates and constants."""
    parts = [p for item in select.selects for p in item.walk(prune=_is_aggregate)]
    return any(map(_is_aggregate, parts)) and not any(isinstance(p, exp.Column) for p in parts)


def _is_aggregate(node: Any) -> bool:
    return isinstance(node, exp.AggFunc | exp.Filter)


def _spelled(tree: Any, type_of: "_Typer") -> str:
    def text(node: Any) -> str:
        return str(node.sql("spark", unsupported_level=sqlglot.ErrorLevel.RAISE))

    # All rules see the tree as DuckDB would bind it. Only then is it changed, from the leaves up.
    ruled = [(n, RULES[type(n)](n, type_of)) for n in tree.walk() if type(n) in RULES]
    done: dict[int, Any] = {}
    for node, spelling in reversed(ruled):
        if spelling:
            template, *parts = spelling
            texts = (f"({text(done.get(id(part), part))})" for part in parts)
            done[id(node)] = node.replace(exp.Var(this=template.format(*texts)))
    return text(tree)


def _source(node: Any, alias: str) -> Any:
    """The table, subquery or VALUES that goes by that name where the node stands."""
    while node := node.find_ancestor(exp.Select):
        for clause in filter(None, (node.args.get("from_"), *(node.args.get("joins") or ()))):
            if clause.this.alias_or_name.lower() == alias.lower():
                return clause.this
    return None


class _Typer:
    """Binds an expression alone, with a value of the right type for each column and subquery."""

    def __init__(self, views: Mapping[str, Columns], describe: Describe) -> None:
        self._describe = describe
        self._known: dict[str, str] = {}
        self._views = ", ".join(
            f"{view} AS (SELECT "
            + ", ".join(f"CAST(NULL AS {t}) AS {quoting.identifier(n)}" for n, t in columns)
            + ")"
            for view, columns in views.items()
        )

    def __call__(self, node: Any) -> str:
        if isinstance(node, exp.Column):
            return self._of_column(node)
        if isinstance(node, exp.Query):
            return self(node.selects[0].unalias())
        copy = exp.Paren(this=node.copy())

        def is_leaf(part: Any) -> bool:
            return isinstance(part, exp.Column | exp.Query | exp.Exists | exp.In)

        pairs = list(zip(node.walk(prune=is_leaf), copy.this.walk(prune=is_leaf), strict=True))
        for original, part in pairs:
            if is_leaf(part):
                kind = "BOOLEAN" if isinstance(part, exp.Exists | exp.In) else self(original)
                part.replace(exp.Var(this=f"(SELECT CAST(NULL AS {kind}))"))
        return self._bound(f"SELECT {copy.sql('duckdb')}")

    def _of_column(self, column: Any) -> str:
        if (source := _source(column, column.table) if column.table else None) is None:
            select = column.find_ancestor(exp.Select)
            aliases = [e for e in select.selects if e.alias == column.name] if select else []
            if not aliases or any(part is column for part in aliases[0].walk()):
                raise refusal(column)
            return self(aliases[0].this)
        sql, node = f"SELECT {column.sql('duckdb')} FROM {source.sql('duckdb')}", source
        while parent := node.parent:
            visible = []
            if isinstance(parent, exp.With):
                visible = parent.expressions[: node.index]
            elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
                visible = parent.ctes
            if visible:
                sql = f"WITH {', '.join(cte.sql('duckdb') for cte in visible)} FROM ({sql})"
            node = parent
        return self._bound(f"WITH {self._views} FROM ({sql})" if self._views else sql)

    def _bound(self, sql: str) -> str:
        if sql not in self._known:
            self._known[sql] = str(self._describe(sql)[1][0])
        return self._known[sql]
