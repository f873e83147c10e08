"""Finding the tables of a query in Spark's own SQL, which DuckDB's parser cannot read."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import pairwise

import sqlglot
from sqlglot import exp

from lakana import names
from lakana.builders.spark.names import quoted
from lakana.project.problems import Fault
from lakana.sql import parameters
from lakana.sql.query import Parameter, Query, Span, TableUse

_ONE_QUERY = "The file must hold exactly one read-only query. Write one SELECT."
# These run any JVM method, or hide a table's name in a string.
_FORBIDDEN_FUNCTIONS = ("reflect", "try_reflect", "java_method", "identifier")


def parse_spark(text: str, line: int, max_chars: int) -> Query:
    if len(text) > max_chars:
        raise Fault(line, f"The query is over {max_chars:,} characters long. Split it.")
    try:
        tokens = sqlglot.tokenize(text, read="spark")
        while tokens and tokens[-1].token_type is sqlglot.TokenType.SEMICOLON:
            text = text[: tokens.pop().start]
        statements = sqlglot.parse(text, read="spark")
    except sqlglot.errors.ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise Fault(
            line + (first.get("line") or 1) - 1,
            f"This is not valid Spark SQL near {first.get('highlight', '')!r}. Correct it.",
        ) from None
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise Fault(line, "This cannot be read as Spark SQL. Check quotes and brackets.") from None
    tree = statements[0] if len(statements) == 1 else None
    if not isinstance(tree, exp.Query | exp.Values) or tree.find(
        exp.DML, exp.DDL, exp.Into, exp.Command, exp.QueryTransform
    ):
        raise Fault(line, _ONE_QUERY)
    for function in tree.find_all(exp.Anonymous):
        if function.name.lower() in _FORBIDDEN_FUNCTIONS:
            raise Fault(line, f"An asset may not call {function.name}(). Remove it.")
    uses = [_use(table, line) for table in tree.find_all(exp.Table) if _is_stored(table)]
    uses.sort(key=lambda use: use.span.start)
    # Which of Spark's functions read the clock is not known here, so it is never skipped.
    named = tuple(
        Parameter(name.text.lower(), Span(sign.start, name.end + 1))
        for sign, name in pairwise(tokens)
        if text[sign.start : sign.end + 1] == "$" and name.text.isidentifier()
    )
    return Query(text, line, tables=tuple(uses), volatile=True, parameters=named)


def with_values(query: Query, values: Mapping[str, date]) -> Query:
    """The query with a constant in place of each of its parameters."""
    constants = {
        name: f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value}'"
        for name, value in values.items()
    }
    text = parameters.filled(query.text, query.parameters, constants)
    return parse_spark(text, query.first_line, len(text)) if query.parameters else query


def with_constants(query: Query, constants: Mapping[str, str]) -> Query:
    """The query with these constants, which are in DuckDB's SQL, in place of their parameters."""
    spelled = {
        name: sqlglot.transpile(sql, "duckdb", "spark")[0] for name, sql in constants.items()
    }
    text = parameters.filled(query.text, query.parameters, spelled)
    return parse_spark(text, query.first_line, len(text))


def on_views(query: Query, views: Sequence[str]) -> str:
    """The query's text with a view in the place of each of its tables."""
    tables = sqlglot.parse_one(query.text, read="spark").find_all(exp.Table)
    aliased = {table.parts[0].meta.get("start") for table in tables if table.alias and table.parts}
    edits = []
    for use, view in zip(query.tables, views, strict=True):
        own = quoted(use.name.rpartition(".")[2])
        edits.append((use.span, view if use.span.start in aliased else f"{view} AS {own}"))
    return query.spliced(edits)


def has_subquery_in_lambda(query: Query) -> bool:
    tree = sqlglot.parse_one(query.text, read="spark")
    return any(each.find(exp.Query, exp.Values, exp.Table) for each in tree.find_all(exp.Lambda))


def may_use(query: Query, use: TableUse, column: str) -> bool:
    """Whether the query names that column, or reads that table's columns without naming them."""
    tree = sqlglot.parse_one(query.text, read="spark")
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


def _is_stored(table: exp.Table) -> bool:
    if isinstance(table.this, exp.Func) or table.find_ancestor(exp.Hint):
        return False
    if table.db:
        return True
    scope = table.parent
    while scope:
        ctes = scope.ctes if isinstance(scope, exp.Query) else []
        if names.key(table.name) in (names.key(cte.alias) for cte in ctes):
            return False
        scope = scope.parent
    return True


def _use(table: exp.Table, line: int) -> TableUse:
    parts = table.parts
    if any("start" not in part.meta or names.part_fault(part.name) for part in parts):
        raise Fault(line, f"{table.sql('spark')} is not a table's name. Name one like raw.orders.")
    if table.args.get("version") or table.args.get("when"):
        raise Fault(line, "dialect: spark cannot read a table's past. Use DuckDB's dialect.")
    span = Span(parts[0].meta["start"], parts[-1].meta["end"] + 1)
    return TableUse(".".join(part.name for part in parts), span)
