"""`table lineage`: the graph of every deployed project and every view, as far as one may read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lakana import names
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.watchdog import Watchdog
from lakana.errors import AuthenticationError, LakanaError, Unavailable
from lakana.history import deployments
from lakana.inspect import descriptions
from lakana.query.reader import Reader, Reading, reached
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.comparisons import Lineage, LineageEdge
from lakana.results.tables import TableKind
from lakana.sql.parse import with_values
from lakana.sql.query import Query
from lakana.tables import entries, metadata
from lakana.tables.entries import TABLES, TableVersion
from lakana.tables.grid import ANY_WINDOW
from lakana.tables.scan import Scan

_Node = tuple[str, str | None]
"""A table, and one of its columns if columns are followed."""
_Sources = dict[str, set[tuple[str, str]]]
_HIDDEN = "Tables that you may not read are left out, with what lies beyond them."


class _Recipe(Record, frozen=True):
    inputs: tuple[str, ...]
    query: Query | None = None


def follow(scope: Scope, name: str, column: str | None, downstream: bool) -> Lineage:
    scope.rights.require(Action.READ_TABLE, name)
    with Engine(scope.settings) as engine, engine.session(Watchdog(0)) as session:
        graph = _Graph(scope, session)
        name = graph.spellings.get(names.key(name)) or descriptions.table(scope, name).name
        start = (name, None if column is None else _column(scope, name, column))
        edges, nodes, seen = [], [start], {start}
        for node in nodes:
            for found in sorted(set(graph.readers(node) if downstream else graph.sources(node))):
                if not scope.rights.allows(Action.READ_TABLE, found[0]):
                    graph.note(_HIDDEN)
                    continue
                edges.append(
                    LineageEdge(*node, *found) if downstream else LineageEdge(*found, *node)
                )
                if found not in seen:
                    seen.add(found)
                    nodes.append(found)
    return Lineage(*start, downstream, tuple(edges), tuple(graph.notes))


def column_sources(
    scope: Scope, tables: Iterable[str], stored: Mapping[str, Sequence[str]] = {}
) -> dict[str, _Sources]:
    """For each column of these tables that can be followed, those that it is computed from.

    `stored` has their columns by each table's key. It saves work, and a column may come as its key.
    """
    with Engine(scope.settings) as engine, engine.session(Watchdog(0)) as session:
        graph = _Graph(scope, session)
        return {
            table: graph.trace_by_names(table, stored) or graph.trace(table)
            for table in tables
            if graph.has_recipe(table)
        }


def copies(scope: Scope, table: str, columns: Iterable[str]) -> dict[str, dict[str, list[str]]]:
    """By table downstream and by each of these columns, its own that have the values unchanged."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    with Engine(scope.settings) as engine, engine.session(Watchdog(0)) as session:
        graph = _Graph(scope, session, unchanged=True)
        for column in columns:
            nodes: list[_Node] = [(table, column)]
            for node in nodes:
                nodes += [each for each in graph.readers(node) if each not in nodes]
            for name, own in nodes[1:]:
                found[name][column].append(own or "")
    return found


def _column(scope: Scope, table: str, wanted: str) -> str:
    known = {names.key(c.name): c.name for c in descriptions.table(scope, table).columns}
    if names.key(wanted) not in known:
        command = f"See `lakana table get {names.for_shell(table)}{scope.environment.flag}`."
        raise names.unknown(f"column of {table} named", wanted, known.values(), command)
    return known[names.key(wanted)]


class _Graph:
    def __init__(self, scope: Scope, session: Session, *, unchanged: bool = False) -> None:
        self._unchanged = unchanged
        self._rights, self._session = scope.rights, session
        # Only names are looked up with every right. `follow` leaves out those of hidden tables.
        self._scope = scope.with_every_right()
        self.notes: dict[str, None] = {}
        self.spellings: dict[str, str] = {}
        self._recipes: dict[str, _Recipe] = {}
        self._traced: dict[str, _Sources] = {}
        for deployment in scope.state.all(deployments.DEPLOYMENTS):
            version = deployments.load_version(scope.environment, deployment.version_id)
            for asset in version.manifest.assets:
                self.spellings[names.key(asset.name)] = asset.name
                self._recipes[names.key(asset.name)] = _Recipe(asset.inputs, asset.query)
        for key, entry in scope.state.items(TABLES):
            self.spellings[key] = entry.name
            if entry.view:
                query = entry.view.query
                self._recipes[key] = _Recipe(tuple(use.name for use in query.tables), query)
        self._readers = defaultdict(list)
        for key, recipe in self._recipes.items():
            for source in {names.key(name) for name in recipe.inputs}:
                self._readers[source].append(self.spellings[key])

    def note(self, text: str) -> None:
        self.notes[text] = None

    def sources(self, node: _Node) -> Iterator[_Node]:
        table, column = node
        recipe = self._recipes.get(names.key(table))
        if recipe and column is None:
            yield from ((self._spelled(name), None) for name in recipe.inputs)
        elif recipe and column is not None:
            traced = {names.key(own): found for own, found in self.trace(table).items()}
            yield from traced.get(names.key(column), ())

    def readers(self, node: _Node) -> Iterator[_Node]:
        table, column = node
        for reader in self._readers[names.key(table)]:
            if column is None:
                yield reader, None
                continue
            for own, sources in self.trace(reader).items():
                if (table, names.key(column)) in ((t, names.key(c)) for t, c in sources):
                    yield reader, own

    def _spelled(self, name: str) -> str:
        return self.spellings.get(names.key(name), name)

    def has_recipe(self, table: str) -> bool:
        return names.key(table) in self._recipes

    def trace(self, table: str) -> _Sources:
        if table not in self._traced:
            recipe, self._traced[table] = self._recipes[names.key(table)], {}
            try:
                self._traced[table] = self._sources_of(recipe)
            except (Unavailable, AuthenticationError):
                raise
            except LakanaError as error:
                self._say_why(table, error)
        return self._traced[table]

    def trace_by_names(self, table: str, stored: Mapping[str, Sequence[str]]) -> _Sources | None:
        """The same with no binding, which is most of its cost, if stored columns tell enough."""
        from lakana.sql import lineage

        recipe = self._recipes[names.key(table)]
        inputs = [entries.lookup(self._scope.state, name) for name in recipe.inputs]
        # The columns of a view or of an outside table may have changed since they were stored.
        schemas = {
            entry.name: stored[names.key(entry.name)]
            for entry in inputs
            if entry and entry.kind is TableKind.TABLE and names.key(entry.name) in stored
        }
        if not recipe.query or recipe.query.files or not 0 < len(schemas) == len(inputs):
            return None
        try:
            query = with_values(recipe.query, ANY_WINDOW.parameters)
            found = lineage.column_sources(query, schemas, None)
        except LakanaError:
            return None
        return found if found.keys() <= set(map(names.key, stored[names.key(table)])) else None

    def _say_why(self, table: str, error: LakanaError) -> None:
        """The cause may name any table or column that the query reads."""
        inputs = reached(self._reader({}), self._recipes[names.key(table)].inputs)
        if not self._rights.allows(Action.READ_TABLE, table):
            self.note(_HIDDEN)
        elif all(self._rights.allows(Action.READ_TABLE, name) for name in inputs):
            self.note(f"The trail ends at {table}. {error}")
        else:
            self.note(f"The trail ends at {table}. Its columns cannot be followed.")

    def _sources_of(self, recipe: _Recipe) -> _Sources:
        from lakana.sql import lineage

        if not recipe.inputs:
            return {}
        if recipe.query is None:
            raise LakanaError("It is built by Python, whose columns cannot be followed.")
        if recipe.query.files:
            raise LakanaError("It also reads files, whose columns are not known.")
        # The query is bound, since the table's own columns may be those of an earlier version.
        reader = self._reader(
            {
                key: TableVersion(entry, Scan(metadata.read(entry.metadata_location).schema()))
                for key, entry in reached(self._reader({}), recipe.inputs).items()
                if entry and entry.metadata_location
            }
        )
        schemas = {self._spelled(name): self._bound(reader.table(name)) for name in recipe.inputs}
        query = with_values(recipe.query, ANY_WINDOW.parameters)
        outputs = self._bound(reader.query(query))
        return lineage.column_sources(query, schemas, outputs, unchanged=self._unchanged)

    def _reader(self, versions: dict[str, TableVersion]) -> Reader:
        return Reader(self._scope, self._session.engine, self._session.watchdog, versions)

    def _bound(self, reading: Reading) -> list[str]:
        return self._session.describe(self._session.use(reading.plan))[0]
