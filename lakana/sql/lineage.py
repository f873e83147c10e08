"""Which columns of its tables each output column of a query is computed from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, find_all_in_scope, traverse_scope

from lakana import names
from lakana.sql import quoting
from lakana.sql.query import Form, Query, QueryRefused, Span
from lakana.sql.tokens import Tokens, fold

_Output = tuple[Scope, int]
"""A query inside the statement, and the position of one of its columns."""


class _Lost(Exception):
    """The reason why the columns cannot be followed."""


def column_sources(
    query: Query,
    schemas: Mapping[str, Sequence[str]],
    outputs: Sequence[str] | None,
    *,
    unchanged: bool = False,
) -> dict[str, set[tuple[str, str]]]:
    """Tables and columns are spelled as in `schemas`. One that only filters rows is no source.

    With `unchanged`, only those whose very values an output has count. With no `outputs`, they are
    the keys of the names in the select list.
    """
    if not query.tables:
        return {output: set() for output in outputs or ()}
    try:
        return _Tracer(query, schemas, unchanged).sources(outputs)
    except (_Lost, SqlglotError, RecursionError) as error:
        cause = str(error) if isinstance(error, _Lost) else "its syntax is not supported for that"
        raise QueryRefused(
            f"The columns of this query cannot be followed: {cause}. Follow its tables instead.",
            query.first_line,
        ) from error


class _Tracer:
    def __init__(self, query: Query, schemas: Mapping[str, Sequence[str]], unchanged: bool) -> None:
        self._unchanged = unchanged
        known = {names.key(name): name for name in schemas}
        versions: dict[str, str] = {}
        self._columns: dict[str, dict[str, tuple[str, str]]] = {}
        for use in query.tables:
            key = names.key(use.name)
            if key not in known:
                raise _Lost(f"the columns of {use.name} are not known")
            version = versions.setdefault(key, f"_lakana_{len(versions)}")
            self._columns[version] = {
                names.key(column): (known[key], column) for column in schemas[known[key]]
            }
        root = sqlglot.parse_one(query.spliced(renames(query, versions)), dialect="duckdb")
        if query.form is not Form.SELECT or not isinstance(root, exp.Query):
            raise _Lost("it is not a plain SELECT")
        if root.find(exp.Pivot, exp.Summarize, exp.Describe):
            raise _Lost("it has a PIVOT, UNPIVOT, SUMMARIZE or DESCRIBE")
        _mark_receivers(root)
        root = qualify(
            root,
            dialect="duckdb",
            schema={
                version: {quoting.identifier(column): "unknown" for _, column in columns.values()}
                for version, columns in self._columns.items()
            },
            validate_qualify_columns=False,
        )
        scopes = traverse_scope(root)
        self._root = scopes[-1]
        self._scopes = {id(scope.expression): scope for scope in scopes}

    def sources(self, outputs: Sequence[str] | None) -> dict[str, set[tuple[str, str]]]:
        own = self._names(self._root)
        if len(own) != len(outputs or set(own)):
            raise _Lost("its select list does not spell out its columns")
        return {name: self._reach((self._root, n)) for n, name in enumerate(outputs or own)}

    def _reach(self, start: _Output) -> set[tuple[str, str]]:
        found, seen, pending = set(), {start}, [start]
        while pending:
            for source, column in self._step(*pending.pop()):
                if isinstance(source, str) and isinstance(column, str):
                    found.add((source, column))
                elif isinstance(source, Scope) and isinstance(column, int):
                    pending += {(source, column)} - seen
                    seen.add((source, column))
        return found

    def _scope(self, query: exp.Expr) -> Scope:
        scope = self._scopes.get(id(query.unnest()))
        if scope is None:
            raise _Lost("a part of it is not a plain SELECT")
        return scope

    def _names(self, scope: Scope) -> list[str]:
        query = scope.expression
        if isinstance(query, exp.SetOperation):
            found = self._names(self._scope(query.left))
            if query.args.get("by_name"):
                found += [
                    name for name in self._names(self._scope(query.right)) if name not in found
                ]
            return found
        if not isinstance(query, exp.Select):
            return self._names(self._scope(query.this))
        if any(item.is_star or item.find(exp.Columns) for item in query.selects):
            raise _Lost("a star or COLUMNS in it cannot be spelled out")
        return [names.key(item.alias_or_name) for item in query.selects]

    def _step(self, scope: Scope, index: int) -> Iterator[_Output | tuple[str, str]]:
        query = scope.expression
        if isinstance(query, exp.SetOperation):
            left, right = self._scope(query.left), self._scope(query.right)
            own = self._names(scope)
            for branch in [left] if isinstance(query, exp.Except) else [left, right]:
                theirs = self._names(branch)
                if query.args.get("by_name"):
                    if own[index] in theirs:
                        yield branch, theirs.index(own[index])
                elif len(theirs) != len(own):
                    raise _Lost("the sides of its UNION differ in their columns")
                else:
                    yield branch, index
        elif isinstance(query, exp.Select):
            yield from self._mentions(scope, query.selects[index])
        else:
            yield self._scope(query.this), index

    def _mentions(self, scope: Scope, value: exp.Expr) -> Iterator[_Output | tuple[str, str]]:
        if self._unchanged and not isinstance(value.unalias().unnest(), exp.Column):
            return
        windows = {window.name: window for window in scope.expression.args.get("windows") or ()}
        parts = [value]
        for part in parts:
            for window in part.find_all(exp.Window):
                parts += [windows.pop(window.alias)] if window.alias in windows else []
            if part.find(exp.TableColumn):
                raise _Lost("it uses a whole row as a value")
            for column in find_all_in_scope(part, exp.Column):
                yield from self._column(scope, column)
        for select in value.find_all(exp.Select):
            inner = self._scopes.get(id(select))
            while inner and inner.parent and inner.parent is not scope:
                inner = inner.parent if inner.is_set_operation else None
            if inner and not isinstance(inner.expression.parent, exp.Exists):
                yield from ((inner, index) for index in range(len(self._names(inner))))

    def _column(self, scope: Scope, column: exp.Column) -> Iterator[_Output | tuple[str, str]]:
        owner: Scope | None = scope
        while owner and column.table not in owner.sources:
            owner = owner.parent
        if owner is None:
            raise _Lost(f"it is not clear where {column.name} comes from")
        source, name = owner.sources[column.table], names.key(column.name)
        if isinstance(source, exp.Table):
            if source.name not in self._columns:
                yield from self._mentions(owner, source)
                return
            columns = self._columns[source.name]
            aliases = [names.key(alias) for alias in source.alias_column_names]
            spelled = aliases + list(columns)[len(aliases) :]
            if name not in spelled[: len(columns)]:
                raise _Lost(f"no table has the column {column.name}")
            yield list(columns.values())[spelled.index(name)]
            return
        query = source.expression
        if isinstance(query, exp.UDTF) and not isinstance(query.this, exp.Subquery):
            yield from self._mentions(source, query)
            return
        # Inside a recursive CTE, sqlglot gives its first branch for its name.
        while isinstance(query.parent, exp.SetOperation):
            query = query.parent
        inner = self._scope(query)
        aliases = [names.key(alias) for alias in inner.outer_columns]
        spelled = aliases + self._names(inner)[len(aliases) :]
        if name not in spelled:
            raise _Lost(f"it is not clear where {column.name} comes from")
        yield inner, spelled.index(name)


def _mark_receivers(root: exp.Expr) -> None:
    """In `email.trim()`, sqlglot takes the column for the schema of a function."""
    for name in list(root.find_all(exp.Identifier)):
        parent, taken = name.parent, {"main", "system", "pg_catalog"}
        if isinstance(parent, exp.Column) or name.arg_key not in ("this", "expression"):
            continue
        scope: exp.Expr | None = name
        while scope and (scope := scope.find_ancestor(exp.Lambda)):
            taken |= {names.key(given.name) for given in scope.expressions}
        is_part = isinstance(parent, exp.Dot) and name.arg_key == "expression"
        if is_part or names.key(name.name) in taken or not _is_in_receiver(name):
            continue
        if isinstance(parent, exp.Dot) and isinstance(parent.expression, exp.Identifier):
            parent.replace(exp.Column(this=parent.expression.copy(), table=name.copy()))
        else:
            name.replace(exp.Column(this=name.copy()))


def _is_in_receiver(node: exp.Expr) -> bool:
    if isinstance(node.parent, exp.PropertyEQ) and node.arg_key == "this":  # a struct's key
        return False
    while (parent := node.parent) and not isinstance(parent, exp.Query):
        is_call = isinstance(parent, exp.Dot) and isinstance(parent.expression, exp.Func)
        if is_call and node.arg_key == "this":
            return True
        node = parent
    return False


def renames(query: Query, versions: Mapping[str, str]) -> Iterator[tuple[Span, str]]:
    """One-part names for the tables, since sqlglot knows only names of equal, small depth."""
    tokens = Tokens(query.text)
    words = [word.strip('"') for word in tokens.words]
    dotted = [index for index in range(len(words)) if tokens.word(index + 1) == "."]
    heads = [index for index in dotted if tokens.word(index - 1) != "."]
    qualifiers = {words[index] for index in heads}
    paths = {names.key(use.name): fold(use.name).split(".") for use in query.tables}
    shared = Counter(path[-1] for path in paths.values())
    aliases = {
        key: quoting.identifier(
            versions[key] if shared[path[-1]] > 1 and path[-1] not in qualifiers else path[-1]
        )
        for key, path in paths.items()
    }
    for use in query.tables:
        key = names.key(use.name)
        yield use.span, versions[key] + ("" if use.aliased else f" AS {aliases[key]}")
        if use.at:
            yield use.at.span, ""
    for index in heads:
        for key, path in paths.items():
            last = index + 2 * len(path) - 2
            if len(path) > 1 and tokens.word(last + 1) == "." and tokens.spells(index, path):
                yield tokens.span(index, last), aliases[key]
