"""The writes of the Iceberg REST catalog, for `lakana serve --writable`.

An engine writes its files to the storage itself, and sends only the commit here.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import msgspec
from pyiceberg import exceptions as iceberg
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER, SortOrder

from lakana import errors, names, storage
from lakana.access.scope import Scope
from lakana.catalog import commits, guards
from lakana.catalog.connected import dotted
from lakana.catalog.namespaces import NamespaceCatalog
from lakana.catalog.tables import LakanaCatalog
from lakana.client.connection import Connection
from lakana.client.operation import operation
from lakana.history.events import Event
from lakana.results.access import Action
from lakana.results.tables import TableKind, Written
from lakana.server import iceberg as reads
from lakana.server.arguments import MAX_JSON
from lakana.server.endpoint import Endpoint, Site
from lakana.server.exchange import Exchange
from lakana.server.iceberg import NAMESPACE, NAMESPACES, TABLE, Answer, Iceberg
from lakana.tables import entries, metadata
from lakana.tables.metadata import WITHHELD, Metadata
from lakana.write import manual_writes, table_names

T = TypeVar("T")
_MOST_TABLES = 1000


class _Contradiction(Exception):
    pass


_ANSWERS: dict[type[Exception], tuple[int, str]] = {
    iceberg.NoSuchNamespaceError: (404, "NoSuchNamespaceException"),
    iceberg.NoSuchTableError: (404, "NoSuchTableException"),
    iceberg.NamespaceAlreadyExistsError: (409, "AlreadyExistsException"),
    iceberg.TableAlreadyExistsError: (409, "AlreadyExistsException"),
    table_names.NameTaken: (409, "AlreadyExistsException"),
    iceberg.NamespaceNotEmptyError: (409, "NamespaceNotEmptyException"),
    # The only answer that an engine retries. A blocked commit is a 400, which is final.
    iceberg.CommitFailedException: (409, "CommitFailedException"),
    iceberg.CommitStateUnknownException: (500, "CommitStateUnknownException"),
    _Contradiction: (422, "UnprocessableEntityException"),
}


class _Body(msgspec.Struct, frozen=True, rename="kebab"):
    pass


class _Identifier(_Body, frozen=True):
    namespace: tuple[str, ...]
    name: str

    @property
    def dotted(self) -> str:
        return dotted((*self.namespace, self.name))


class _NewNamespace(_Body, frozen=True):
    namespace: tuple[str, ...]
    properties: dict[str, str] | None = None


class _Properties(_Body, frozen=True):
    removals: frozenset[str] | None = None
    updates: dict[str, str] | None = None


class _NewTable(_Body, frozen=True):
    name: str
    schema: dict[str, Any]
    location: str | None = None
    partition_spec: dict[str, Any] | None = None
    write_order: dict[str, Any] | None = None
    stage_create: bool = False
    properties: dict[str, str] | None = None


class _Commit(_Body, frozen=True):
    requirements: list[dict[str, Any]]
    updates: list[dict[str, Any]]
    identifier: _Identifier | None = None


class _Transaction(_Body, frozen=True):
    table_changes: list[_Commit]


class _Rename(_Body, frozen=True):
    source: _Identifier
    destination: _Identifier


class WritableIceberg(Iceberg):
    def create_namespace(self, environment: str, body: bytes) -> Answer:
        asked = _decoded(body, _NewNamespace)
        self._catalog(environment).create_namespace(asked.namespace, asked.properties or {})
        return {"namespace": asked.namespace, "properties": asked.properties or {}}

    def drop_namespace(self, environment: str, namespace: str, body: bytes) -> Answer:
        self._catalog(environment).drop_namespace(namespace)
        return None

    def set_properties(self, environment: str, namespace: str, body: bytes) -> Answer:
        asked = _decoded(body, _Properties)
        removals, updates = set(asked.removals or ()), asked.updates or {}
        if both := sorted(removals & updates.keys()):
            raise _Contradiction(f"The property {both[0]!r} is both set and removed. Do one.")
        done = self._catalog(environment).update_namespace_properties(namespace, removals, updates)
        return {"updated": done.updated, "removed": done.removed, "missing": done.missing}

    @operation("POST", NAMESPACE + "/tables")
    def create_table(self, environment: str, namespace: str, body: bytes) -> Answer:
        scope, asked = self._scope(environment), _decoded(body, _NewTable)
        name = dotted((*namespace.split("."), asked.name))
        with _as_the_callers_fault():
            spec, order = asked.partition_spec, asked.write_order
            table = commits.new_table(
                scope,
                name,
                Schema.model_validate(asked.schema),
                asked.location,
                PartitionSpec.model_validate(spec) if spec else UNPARTITIONED_PARTITION_SPEC,
                SortOrder.model_validate(order) if order else UNSORTED_SORT_ORDER,
                asked.properties or {},
            )
        if asked.stage_create:
            return {"metadata": commits.as_ours(name, table), "config": {}}
        (written,) = commits.commit(scope, [commits.creation(name, table)], {}, via="rest")
        return self._loaded(written) | {"config": {}}

    @operation("POST", TABLE)
    def commit_table(self, environment: str, namespace: str, table: str, body: bytes) -> Answer:
        scope, asked = self._scope(environment), _decoded(body, _Commit)
        name = f"{namespace}.{table}"
        if asked.identifier and names.key(asked.identifier.dotted) != names.key(name):
            raise errors.ValidationError(f"The commit is sent to {name}, and names another table.")
        return self._loaded(commits.commit(scope, [_change(scope, name, asked)], {}, via="rest")[0])

    @operation("POST", "/{environment}/transactions/commit")
    def commit_transaction(self, environment: str, body: bytes) -> Answer:
        scope, asked = self._scope(environment), _decoded(body, _Transaction).table_changes
        tables = [each.identifier.dotted for each in asked if each.identifier]
        if len(set(map(names.key, tables))) != len(asked) or len(asked) > _MOST_TABLES:
            raise errors.ValidationError(
                f"A transaction changes up to {_MOST_TABLES:,} tables. Give each change an "
                "identifier, and each table one change."
            )
        changes = [_change(scope, name, each) for name, each in zip(tables, asked, strict=True)]
        if changes:
            commits.commit(scope, changes, {}, via="rest")
        return None

    @operation("DELETE", TABLE)
    def drop_table(self, environment: str, namespace: str, table: str, body: bytes) -> Answer:
        """A clone or a run may need the files, so even a purge leaves them to maintenance."""
        scope = self._scope(environment)
        manual_writes.delete(scope, guards.existing(scope, f"{namespace}.{table}"))
        return None

    @operation("POST", "/{environment}/tables/rename")
    def rename_table(self, environment: str, body: bytes) -> Answer:
        scope, asked = self._scope(environment), _decoded(body, _Rename)
        old = guards.existing(scope, asked.source.dotted)
        table_names.rename(scope, old, asked.destination.dotted)
        return None

    def _shown(self, table: Metadata) -> Metadata:
        """A writer needs its branches, which were never the table's state."""
        return table.without(s.snapshot_id for s in table.snapshots if WITHHELD in s.summary)

    def _loaded(self, written: Written) -> dict[str, Any]:
        location = written.metadata_location or ""
        table = self._shown(metadata.read(location))
        return {"metadata-location": storage.uri(location), "metadata": table}

    def _catalog(self, environment: str) -> NamespaceCatalog:
        """Its calls are operations already, so their refusals are audited."""
        self._connection.environment = self._scope(environment).environment.name
        return _Served(self._connection)


class _Served(LakanaCatalog):
    def __init__(self, connection: Connection) -> None:
        self.name, self.properties, self._connection = "rest", {}, connection


def _change(scope: Scope, name: str, asked: _Commit) -> commits.TableChange:
    with _as_the_callers_fault():
        named = {"identifier": {"namespace": ["any"], "name": "any"}}  # the route may leave it out
        request = CommitTableRequest.model_validate(msgspec.to_builtins(asked) | named)
    change = commits.revision(name, request.requirements, request.updates)
    if change.event is not Event.TABLE_CREATED:
        scope.rights.require(Action.WRITE_TABLE, name)
        scope.rights.require(Action.READ_TABLE, name)  # the answer has the table's metadata
        entry = entries.lookup(scope.state, name)
        if not entry or entry.is_vacant or entry.kind is not TableKind.TABLE:
            raise iceberg.NoSuchTableError(f"There is no Iceberg table {name!r}.")
    return commits.TableChange(name, _as_the_callers_fault()(change.revise), change.event)


@contextmanager
def _as_the_callers_fault() -> Iterator[None]:
    """pyiceberg refuses metadata that cannot be with Python's own errors."""
    try:
        yield
    except (ValueError, LookupError, TypeError, StopIteration, iceberg.ValidationError) as error:
        cause = " ".join(str(error).split())[:300]
        raise errors.ValidationError(f"The request is not valid Iceberg: {cause}") from None


def _decoded(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise errors.ValidationError(f"The request is not as the route takes it: {error}") from None


_WRITES: list[tuple[str, str, Callable[..., Answer]]] = [
    ("POST", NAMESPACES, WritableIceberg.create_namespace),
    ("DELETE", NAMESPACE, WritableIceberg.drop_namespace),
    ("POST", NAMESPACE + "/properties", WritableIceberg.set_properties),
    ("POST", NAMESPACE + "/tables", WritableIceberg.create_table),
    ("POST", TABLE, WritableIceberg.commit_table),
    ("DELETE", TABLE, WritableIceberg.drop_table),
    ("POST", "/{environment}/tables/rename", WritableIceberg.rename_table),
    ("POST", "/{environment}/transactions/commit", WritableIceberg.commit_transaction),
]


def routes(site: Site) -> Iterator[tuple[list[str], str, Endpoint]]:
    for method, path, write in _WRITES:
        refusal = partial(reads.as_error, "Table" if "/tables" in path else "Namespace")
        yield [method], reads.ROOT + path, Endpoint(site, partial(_write, write), refusal)
    yield from reads.routes(site, WritableIceberg, [(method, path) for method, path, _ in _WRITES])


def _write(write: Callable[..., Answer], exchange: Exchange, connection: Connection) -> None:
    given = dict(exchange.request.path_params)
    if "namespace" in given:
        given["namespace"] = given["namespace"].replace(reads.SEPARATOR, ".")
    body = b"".join(exchange.chunks(MAX_JSON, "Commit less at a time."))
    try:
        answer = write(WritableIceberg(connection), **given, body=body)
    except tuple(_ANSWERS) as error:
        status, kind = _ANSWERS[type(error)]
        return exchange.json(
            {"error": {"message": str(error), "type": kind, "code": status}}, status
        )
    return exchange.begin("application/json", 204) if answer is None else exchange.json(answer)
