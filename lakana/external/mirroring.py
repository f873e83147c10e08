"""Mirroring: pointing an outside catalog's entries at what is published.

The log holds what was last mirrored. Whoever comes next compares that with the tables' pointers,
so a failure needs no queue, and a publish never waits on a catalog.
"""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from lakana import names, storage
from lakana.access.records import POLICIES
from lakana.access.scope import Scope
from lakana.errors import LakanaError, Unavailable
from lakana.history.deployments import DEPLOYMENTS
from lakana.history.system import FOLDED
from lakana.lake.state import Keyspace, State, Transaction
from lakana.project.manifest import OutsideCatalog
from lakana.records import Record, Stored
from lakana.tables import entries


class Mirrored(Stored, frozen=True):
    name: str
    location: str | None = None
    """None for a table that must not be in the catalog."""
    is_sure: bool = True
    """False once two processes have mirrored it at once: either may have written last."""


MIRRORED = Keyspace("mirrored", Mirrored)
_log = logging.getLogger("lakana")
_PAUSE_SECONDS = 60
_last_tries: dict[str, tuple[dict[str, Mirrored], float]] = {}


class _Mirror(Record, frozen=True):
    name: str
    catalog: OutsideCatalog
    wanted: dict[str, Mirrored]


def catch_up(scope: Scope, *, patient: bool = False) -> None:
    """Bring each mirror up to the log as last seen. A failure is a warning, left for next time.

    A `patient` caller, which comes often, does not try again at once what has just failed.
    """
    scope = scope.at(scope.environment.log.state)
    for prefix, mirror in _mirrors(scope).items():
        known = dict(scope.state.items(MIRRORED, prefix))
        gone = {key: Mirrored(was.name) for key, was in known.items() if key not in mirror.wanted}
        behind = gone | {k: v for k, v in mirror.wanted.items() if known.get(k) != v}
        tried, at = _last_tries.get(prefix, ({}, 0.0))
        if not behind or (patient and tried == behind and time.monotonic() < at + _PAUSE_SECONDS):
            continue
        try:
            _update(scope, mirror, behind, known)
        except LakanaError as error:
            _warn(f"{mirror.name} is behind", error)
        # From the end, as a silent catalog uses up the whole pause in the waiting.
        _last_tries[prefix] = behind, time.monotonic()


def _mirrors(scope: Scope) -> dict[str, _Mirror]:
    """By the prefix of its keys. Projects may share a catalog, and a clone starts afresh."""
    found: dict[str, _Mirror] = {}
    tables: dict[str, list[str]] = defaultdict(list)
    for deployment in scope.state.all(DEPLOYMENTS):
        if deployment.mirror and deployment.mirror_catalog:
            identity = (scope.environment.entry.id, deployment.mirror, deployment.mirror_catalog)
            digest = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()
            prefix = digest[:12] + "/"
            found[prefix] = _Mirror(deployment.mirror, deployment.mirror_catalog, {})
            tables[prefix] += deployment.builds
    for prefix, mirror in found.items():
        wanted = _wanted(scope.state, tables[prefix])
        mirror.wanted.update((prefix + names.key(each.name), each) for each in wanted)
    return found


def _wanted(state: State, tables: list[str]) -> Iterator[Mirrored]:
    governed = {names.key(policy.table) for policy in state.all(POLICIES)}
    for key in tables:
        entry = entries.lookup(state, key)
        if entry and governed & {key, key.removesuffix(names.QUARANTINE_SUFFIX)}:
            yield Mirrored(entry.name)
        elif entry and entry.metadata_location and not entry.not_published:
            yield Mirrored(entry.name, storage.uri(entry.metadata_location))
    for name, folded in state.items(FOLDED):
        yield Mirrored(f"{names.SYSTEM}.{name}", storage.uri(folded.metadata_location))


def _update(
    scope: Scope, mirror: _Mirror, behind: Mapping[str, Mirrored], known: Mapping[str, Mirrored]
) -> None:
    from lakana.external import mirror_entries
    from lakana.external.catalogs import Connection

    connection = Connection(scope, mirror.name, mirror.catalog)
    connection.ask("be reached", lambda catalog: catalog.list_namespaces())
    done = {}
    for key, table in sorted(behind.items(), key=lambda item: item[1].location is not None):
        last = known[key].location if key in known else None
        try:
            mirror_entries.point(connection, scope.environment, table.name, table.location, last)
            done[key] = table
        except LakanaError as error:
            _warn(f"{mirror.name} is behind on {table.name}", error)
            if isinstance(error, Unavailable):
                break

    def record(transaction: Transaction) -> None:
        for key, table in done.items():
            existing = transaction.state.get(MIRRORED, key)
            if existing not in (known.get(key), table):
                transaction.put(MIRRORED, key, Mirrored(table.name, table.location, is_sure=False))
            elif key in mirror.wanted:
                transaction.put(MIRRORED, key, table)
            else:
                transaction.delete(MIRRORED, key)

    scope.environment.log.commit(record)


def _warn(what: str, error: LakanaError) -> None:
    _log.warning("The mirror %s. %s The next run or worker tries again.", what, error)
