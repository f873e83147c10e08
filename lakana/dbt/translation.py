"""SQL of the warehouse that dbt compiled for, as DuckDB SQL."""

import functools
import re

import duckdb
import sqlglot
from sqlglot import exp

from lakana.dbt.drafts import CannotCarry
from lakana.errors import ValidationError
from lakana.sql import functions

_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "mariadb": "mysql"}

_STORED_AS = {"TINYINT": "INTEGER", "SMALLINT": "INTEGER", "HUGEINT": "DECIMAL", "JSON": "VARCHAR"}


def dialect_of(adapter: str) -> str:
    dialect = _DIALECTS.get(adapter, adapter)
    if sqlglot.Dialect.get(dialect) is None:
        raise ValidationError(
            f"Lakana cannot translate the SQL of the dbt adapter {adapter!r}. "
            "Compile the project with dbt-duckdb, then import again."
        )
    return dialect


def to_duckdb(sql: str, dialect: str) -> str:
    if dialect == "duckdb":
        return sql
    query = sqlglot.parse_one(sql, dialect)
    if not isinstance(query, exp.Query | exp.Values):
        raise CannotCarry(f"Its {dialect} SQL is not one query. Rewrite it for DuckDB.")
    text = query.sql("duckdb", pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    # sqlglot passes on a function that it has no translation for.
    calls = {c.name.lower() for c in sqlglot.parse_one(text, "duckdb").find_all(exp.Anonymous)}
    if unknown := sorted(calls - _functions() - keywords()):
        raise CannotCarry(f"DuckDB has no function {', '.join(unknown)}. Rewrite it for DuckDB.")
    return text


def column_named(sql: str, dialect: str) -> str | None:
    """The column's name, if the SQL is a column and no other expression."""
    if re.fullmatch(r"(?ai)(?!current_|local)[a-z_]\w*", sql) and sql.lower() not in keywords():
        return sql
    try:
        parsed = sqlglot.parse_one(sql, dialect)
    except sqlglot.errors.SqlglotError:
        return None
    return parsed.name if isinstance(parsed, exp.Column) and not parsed.table else None


def is_volatile(sql: str) -> bool:
    """Whether it seems to read the clock or a random number."""
    words = re.findall(r"(\w+)\s*(\(?)", sql.lower())
    calls = functions.VOLATILE | {"getdate", "sysdate"}
    return any(word in (calls if bracket else functions.CLOCK_WORDS) for word, bracket in words)


@functools.cache
def stored_type(name: str, dialect: str) -> str | None:
    """DuckDB's name, without parameters, for a column of this type once it is in a table."""
    try:
        kind = str(duckdb.sqltype(exp.DataType.build(name, dialect=dialect).sql("duckdb")))
    except (sqlglot.errors.SqlglotError, duckdb.Error):
        return None
    return _STORED_AS.get(kind, kind.partition("(")[0])


@functools.cache
def keywords() -> frozenset[str]:
    """Those that DuckDB takes as a name only in quotes."""
    return _names(
        "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    )


@functools.cache
def _functions() -> frozenset[str]:
    return _names("SELECT function_name FROM duckdb_functions()")


def _names(query: str) -> frozenset[str]:
    with duckdb.connect() as db:
        return frozenset(name.lower() for (name,) in db.execute(query).fetchall())
