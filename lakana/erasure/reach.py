"""Which tables an erase concerns, and what it must leave to its caller."""

from collections.abc import Iterator, Mapping, Sequence

from lakana import names
from lakana.access.scope import Scope
from lakana.erasure.rewriting import Condition
from lakana.history import deployments
from lakana.inspect import lineage
from lakana.records import Record
from lakana.sql.query import Expression
from lakana.tables import entries
from lakana.tables.entries import TABLES, TableEntry


class Reach(Record, frozen=True):
    """What an erase concerns in one environment."""

    scope: Scope
    erased: list[tuple[TableEntry, Condition]]
    """The tables that lose rows."""
    readers: list[TableEntry]
    """Those built from the table, directly or not, that lose none."""
    tasks: set[str]
    """The names under which a task may have quoted the rows, even if it made no table."""

    @property
    def tables(self) -> list[TableEntry]:
        return [*(entry for entry, _ in self.erased), *self.readers]


def of(
    scopes: Sequence[Scope], table_id: str, where: Expression, *, downstream: bool
) -> list[Reach]:
    """Clones share tables by id and have no deployments, so each one's lineage counts for all."""
    conditions: dict[str, Condition | None] = {}
    tasks = set[str]()
    for scope in map(Scope.with_every_right, scopes):
        if not (table := next((e for e in scope.state.all(TABLES) if e.id == table_id), None)):
            continue
        edges = lineage.follow(scope, table.name, None, downstream=True).edges
        found: dict[str, Condition | None] = dict.fromkeys(edge.target for edge in edges)
        found |= _carried(scope, table.name, where) if downstream else {}
        found[table.name] = Condition(where.text, [{name: name for name in where.columns}])
        tasks.update(found)
        for name, condition in found.items():
            if entry := entries.lookup(scope.state, name):
                conditions[entry.id] = conditions.get(entry.id) or condition
    return [reach for scope in scopes if (reach := _in(scope, conditions, tasks)).tables]


def _in(scope: Scope, conditions: Mapping[str, Condition | None], tasks: set[str]) -> Reach:
    found = [
        (each, conditions[entry.id])
        for entry in sorted(scope.state.all(TABLES), key=lambda entry: entry.name)
        if entry.id in conditions
        for each in (entry, entries.lookup(scope.state, entry.name + names.QUARANTINE_SUFFIX))
        if each and (each.metadata_location or each.artifact)
    ]
    erased = {entry.id: (entry, how) for entry, how in found if how and entry.metadata_location}
    readers = {entry.id: entry for entry, _ in found if entry.id not in erased}
    own = {entry.name for entry, _ in found}
    return Reach(scope, list(erased.values()), list(readers.values()), tasks | own)


def _carried(scope: Scope, table: str, where: Expression) -> dict[str, Condition]:
    """The condition in each table that has all its columns unchanged, under whatever names.

    On a computed column, such as a sum, it would take other rows. Where a column comes twice, as
    from a join of the table to itself, only a condition on one column has one meaning.
    """
    found = {}
    for name, copies in lineage.copies(scope, table, where.columns).items():
        if len(where.columns) == 1:
            found[name] = Condition(
                where.text, [{where.columns[0]: c} for c in copies[where.columns[0]]]
            )
        elif all(len(copies.get(column, ())) == 1 for column in where.columns):
            found[name] = Condition(
                where.text, [{column: copies[column][0] for column in where.columns}]
            )
    return found


def sources(scope: Scope, table: str) -> Iterator[str]:
    """Says where the rows came from, if an asset builds the table."""
    owner = deployments.owners(scope.state).get(names.key(table))
    if owner is None:
        return
    edges = lineage.follow(scope, table, None, downstream=False).edges
    inputs = ", ".join(dict.fromkeys(edge.source for edge in edges))
    yield (
        f"The project {owner} builds {table} from {inputs or 'its own files or sources'}. Remove "
        "the rows there too, or the next build may bring them back. Deployed versions of a "
        "project's files are not erased."
    )
