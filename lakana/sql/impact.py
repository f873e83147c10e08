"""Which of a query's columns an edit reaches: one of the query itself, or of what it reads."""

from collections.abc import Mapping, Sequence, Set

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope

from lakana import names
from lakana.records import Record
from lakana.sql import lineage, quoting
from lakana.sql.query import Query

Schemas = Mapping[str, Sequence[str]]
"""By a table's key, the names of its columns."""
_OPAQUE = (exp.Pivot, exp.Summarize, exp.Describe, exp.Columns, exp.PositionalColumn)


class Impact(Record, frozen=True):
    """The rows are the same ones, and so are their values in all other columns."""

    columns: tuple[str, ...]
    """All that the new query gives."""
    added: frozenset[str]
    altered: frozenset[str]
    """Those that are gone, have moved, or may have other values."""


class _Unknown(Exception):
    pass


def impact(
    old: Query, new: Query, before: Schemas, after: Schemas, changed: Mapping[str, Set[str]]
) -> Impact | None:
    """None if the rows may differ, or that cannot be told. `changed` has columns of its tables."""
    keys = sorted({names.key(use.name) for query in (old, new) for use in query.tables})
    versions = {key: f"_lakana_{number}" for number, key in enumerate(keys)}
    marked = {versions[key]: changed[key] for key in keys if key in changed}
    try:
        was, now = _resolved(old, before, versions), _resolved(new, after, versions)

        def is_same(columns: Sequence[str]) -> bool:
            mine = _only(now, columns)
            return _only(was, columns) == mine and not _reads(mine, marked)

        kept = [name for name in now.named_selects if name in was.named_selects]
        if is_same(kept):
            altered = set()
        elif is_same([]):
            altered = {name for name in kept if not is_same([name])}
        else:
            return None
    except (_Unknown, SqlglotError, RecursionError):
        return None
    order = [name for name in was.named_selects if name in kept]
    altered |= {name for name, other in zip(kept, order, strict=True) if name != other}
    altered |= set(was.named_selects) - set(kept)
    added = set(now.named_selects) - set(kept)
    return Impact(tuple(now.named_selects), frozenset(added), frozenset(altered))


def _resolved(query: Query, schemas: Schemas, versions: Mapping[str, str]) -> exp.Query:
    """The query with every star spelled out, and every column under its table."""
    keys = {names.key(use.name) for use in query.tables}
    if any(use.at for use in query.tables) or not all(map(schemas.get, keys)):
        raise _Unknown
    root = sqlglot.parse_one(query.spliced(lineage.renames(query, versions)), dialect="duckdb")
    if not isinstance(root, exp.Query) or root.find(*_OPAQUE):
        raise _Unknown
    schema = {
        versions[key]: {quoting.identifier(name): "unknown" for name in schemas[key]}
        for key in keys
    }
    root = qualify(root, dialect="duckdb", schema=schema)  # type: ignore[arg-type]
    assert isinstance(root, exp.Query)
    if (
        root.find(exp.TableColumn)
        or any(not isinstance(star.parent, exp.Count) for star in root.find_all(exp.Star))
        or any(join.method == "NATURAL" for join in root.find_all(exp.Join))
        or any(_sorts_by_all(each) for each in root.find_all(exp.Ordered))
        or any(
            table.alias_column_names for table in root.find_all(exp.Table) if table.name in schema
        )
        or len(set(root.named_selects)) < len(root.named_selects)
    ):
        raise _Unknown
    return root


def _sorts_by_all(ordered: exp.Ordered) -> bool:
    return str(ordered.this.name).lower() == "all"


def _only(query: exp.Query, columns: Sequence[str]) -> exp.Query:
    """What is left of the query if only its rows, and these columns, are wanted."""
    wanted = [exp.column(name, "_all", quoted=True).as_(name, quoted=True) for name in columns]
    outer = exp.select(*wanted or [exp.Literal.number(1).as_("_")]).from_(query.subquery("_all"))
    return pushdown_projections(outer)


def _reads(query: exp.Query, marked: Mapping[str, Set[str]]) -> bool:
    """A name that two tables have is taken as both, which can only find too much."""
    aliases: dict[str, set[str]] = {}
    for scope in traverse_scope(query):
        for table in scope.tables:
            aliases.setdefault(table.alias_or_name, set()).update(marked.get(table.name, ()))
    return any(
        names.key(column.name) in map(names.key, aliases.get(column.table, ()))
        for column in query.find_all(exp.Column)
    )
