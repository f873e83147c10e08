"""The reads of the Iceberg REST catalog. The warehouse, and so the prefix, is an environment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

import system_tables
from lakana import errors, names, storage
from lakana.access.scope import Scope
from lakana.client.connection import Connection
from lakana.client.contract import Error
from lakana.client.operation import Resource, operation
from lakana.engines.plan import Plan
from lakana.history import system
from lakana.inspect import namespaces
from lakana.query import activity, queries, visibility
from lakana.query.reader import Reading
from lakana.results.access import Action
from lakana.results.tables import TableKind
from lakana.server.endpoint import STATUSES, Endpoint, Site
from lakana.server.exchange import Exchange
from lakana.tables import metadata
from lakana.tables.metadata import Metadata
from lakana.tables.namespaces import NamespaceEntry

ROOT = "/iceberg/v1"
NAMESPACES = "/{environment}/namespaces"
NAMESPACE = NAMESPACES + "/{namespace}"
TABLE = NAMESPACE + "/tables/{table}"
SEPARATOR = "\x1f"
_TYPES = {
    400: "BadRequestException",
    401: "NotAuthorizedException",
    403: "ForbiddenException",
    406: "UnsupportedOperationException",
    500: "InternalServerError",
    503: "ServiceUnavailableException",
}
Answer = dict[str, Any] | None
Route = tuple[str, str]
"""A method and a path."""


class Iceberg(Resource):
    """Its methods are operations so that a refusal is audited as any other is."""

    @operation("GET", "/{environment}")
    def config(self, environment: str, writes: Sequence[Route]) -> Answer:
        name = self._scope(environment).environment.name
        served = (*((method, path) for method, path, _ in _READS), *writes)
        routes = (f"{verb} /v1{path.replace('{environment}', '{prefix}')}" for verb, path in served)
        return {"defaults": {}, "overrides": {"prefix": name}, "endpoints": list(routes)}

    @operation("GET", NAMESPACES)
    def list_namespaces(self, environment: str, namespace: str | None) -> Answer:
        scope = self._scope(environment)
        parent = names.key(_namespace(scope, namespace).name) if namespace else ""
        found = sorted(_namespaces(scope).items())
        below = (entry.name for key, entry in found if names.namespace(key) == parent)
        return {"namespaces": [name.split(".") for name in below]}

    @operation("GET", NAMESPACE)
    def load_namespace(self, environment: str, namespace: str) -> Answer:
        entry = _namespace(self._scope(environment), namespace)
        return {"namespace": namespace.split("."), "properties": entry.properties}

    @operation("GET", NAMESPACE + "/tables")
    def list_tables(self, environment: str, namespace: str) -> Answer:
        scope, levels = self._scope(environment), namespace.split(".")
        key = names.key(_namespace(scope, namespace).name)
        found = (name.rpartition(".") for name in _offered(scope))
        own = (name for parent, _, name in found if names.key(parent) == key)
        return {"identifiers": [{"namespace": levels, "name": name} for name in own]}

    @operation("HEAD", TABLE)
    def table_exists(self, environment: str, namespace: str, table: str) -> Answer:
        _location(self._scope(environment), f"{namespace}.{table}")
        return None

    @operation("GET", TABLE)
    def load_table(
        self, environment: str, namespace: str, table: str, snapshots: str = "all"
    ) -> Answer:
        if snapshots not in ("all", "refs"):
            raise errors.ValidationError(f"snapshots is {snapshots[:100]!r}. Use all or refs.")
        scope, name = self._scope(environment), f"{namespace}.{table}"
        location = _location(scope, name)
        if scope.rights.policies_on(name):
            raise _refusal(name, f"has a row filter or a column mask for {scope.caller.name}")
        whole = metadata.read(location)
        if not names.is_system(name):
            whole = self._shown(whole)
            queries.count(scope, Reading(Plan(""), {names.key(name): scope.table(name)}))
        elif system.short_name(name) == "table_reads":
            activity.audit_query(scope)
        if snapshots == "refs":
            named = {ref.snapshot_id for ref in whole.refs.values()}
            whole = whole.without({each.snapshot_id for each in whole.snapshots} - named)
        return {"metadata-location": storage.uri(location), "metadata": whole, "config": {}}

    def _shown(self, table: Metadata) -> Metadata:
        return table.without(s.snapshot_id for s in table.snapshots if not table.was_published(s))

    def _scope(self, environment: str) -> Scope:
        scope = self._connection.scope(environment)
        scope.rights.require(Action.READ_ENVIRONMENT)
        return scope


def _namespaces(scope: Scope) -> dict[str, NamespaceEntry]:
    readable = (entry.name for entry in scope.readable_tables())
    return namespaces.visible(scope, (*readable, *_offered_system_tables(scope)))


def _namespace(scope: Scope, name: str) -> NamespaceEntry:
    known = _namespaces(scope)
    if entry := known.get(names.key(name)):
        return entry
    shown = (entry.name for entry in known.values())
    raise names.unknown("namespace", name, shown, "List the namespaces that you may read.")


def _offered(scope: Scope) -> Iterator[str]:
    for entry in scope.readable_tables():
        if entry.kind is TableKind.TABLE and entry.metadata_location and not entry.not_published:
            yield entry.name
    yield from _offered_system_tables(scope)


def _offered_system_tables(scope: Scope) -> Iterator[str]:
    for short in system_tables.folders():
        with suppress(errors.PermissionDenied, errors.NotFound):
            _location(scope, name := f"{names.SYSTEM}.{short}")
            yield name


def _location(scope: Scope, name: str) -> str:
    if names.is_system(name):
        short = system.short_name(name)
        if visibility.restriction(scope, short) is not None:
            raise _refusal(name, f"has rows that {scope.caller.name} may not see")
        if folded := scope.state.get(system.FOLDED, short):
            return folded.metadata_location
        raise errors.NotFound(f"{name} has no Iceberg files as of now. Read it with `lakana sql`.")
    entry = scope.table(name)
    if entry.not_published:
        raise errors.NotFound(entry.state_message(scope.environment))
    if entry.kind is not TableKind.TABLE or entry.metadata_location is None:
        raise errors.NotFound(
            f"{entry.name} is of the kind {entry.kind}, and has no Iceberg files in this lake."
        )
    return entry.metadata_location


def _refusal(name: str, reason: str) -> errors.PermissionDenied:
    refusal = errors.PermissionDenied(
        f"{name} {reason}, and its files would show everything. Read it with `lakana sql`."
    )
    refusal._resource = name
    return refusal


_READS: list[tuple[str, str, Callable[..., Answer]]] = [
    ("GET", NAMESPACES, Iceberg.list_namespaces),
    ("HEAD", NAMESPACE, Iceberg.load_namespace),
    ("GET", NAMESPACE, Iceberg.load_namespace),
    ("GET", NAMESPACE + "/tables", Iceberg.list_tables),
    ("HEAD", TABLE, Iceberg.table_exists),
    ("GET", TABLE, Iceberg.load_table),
]


def routes(
    site: Site, kind: type[Iceberg] = Iceberg, writes: Sequence[Route] = ()
) -> Iterator[tuple[list[str], str, Endpoint]]:
    """In the order to try them, since a GET's route takes a HEAD as well."""
    yield (
        ["GET"],
        f"{ROOT}/config",
        Endpoint(site, partial(_config, writes), partial(as_error, "Warehouse")),
    )
    for method, path, read in _READS:
        refusal = partial(as_error, "Table" if path == TABLE else "Namespace")
        yield [method], ROOT + path, Endpoint(site, partial(_read, kind, read), refusal)
    others = Endpoint(site, partial(_unsupported, bool(writes)), partial(as_error, "Namespace"))
    yield ["GET", "POST", "PUT", "PATCH", "DELETE"], ROOT + "/{rest:path}", others


def _config(writes: Sequence[Route], exchange: Exchange, connection: Connection) -> None:
    warehouse = exchange.request.query_params.get("warehouse") or connection.environment
    exchange.json(Iceberg(connection).config(warehouse, writes))


def _read(
    kind: type[Iceberg], read: Callable[..., Answer], exchange: Exchange, connection: Connection
) -> None:
    given = dict(exchange.request.path_params)
    # pyiceberg encodes the parent twice. No name holds a `%`, so decoding it again is safe.
    parent = unquote(exchange.request.query_params.get("parent", ""))
    namespace = given.get("namespace", parent or None)
    given["namespace"] = namespace and namespace.replace(SEPARATOR, ".")
    if read is Iceberg.load_table:
        given["snapshots"] = exchange.request.query_params.get("snapshots", "all")
    answer = read(kind(connection), **given)
    if exchange.request.method == "HEAD":
        exchange.begin("application/json", 204)
    else:
        exchange.json(answer)


def _unsupported(is_writable: bool, exchange: Exchange, connection: Connection) -> None:
    message = (
        "This catalog only lists and loads tables. Write with `lakana table replace`, the SDK "
        "or /api/v1, or start the server with --writable."
    )
    if is_writable:
        message = "This catalog has no views, registers no table and plans no scan."
    exchange.json({"error": {"message": message, "type": _TYPES[406], "code": 406}}, 406)


def as_error(missing: str, error: Error) -> tuple[int, object]:
    status = STATUSES.get(error.type, 500)
    status = status if status in (404, *_TYPES) else 400
    kind = _TYPES.get(status, f"NoSuch{missing}Exception")
    return status, {"error": {"message": error.message, "type": kind, "code": status}}
