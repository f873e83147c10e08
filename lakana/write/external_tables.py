"""Registering an external table. Only its location and its columns enter the lake."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict, ValidationError
from lakana.external import locations, sources
from lakana.history.events import Event
from lakana.results.tables import Column, Written
from lakana.tables import entries, schema, staging, types
from lakana.tables.entries import External, TableEntry
from lakana.tables.scan import Scan
from lakana.write import manual_writes
from lakana.write.updates import DefinitionUpdate, TableUpdate, Target


def register(scope: Scope, name: str, location: str, format: str) -> Written:
    if format not in locations.FORMATS:
        raise ValidationError(f"The format is {format!r}. Use {', '.join(locations.FORMATS)}.")
    _require_new(Target.of(scope, name, staging.new_stage(scope.state)))
    where = External(_resolved(location), format)
    sources.require_readable(scope, locations.extent(where))
    where = _described(scope, name, where)

    def stage(_: Scope, target: Target) -> tuple[TableUpdate, Sequence[TableEntry]]:
        _require_new(target)
        return DefinitionUpdate(target, where), ()

    scope = scope if scope.environment.exists else scope.with_lake()
    details = {"location": where.location, "format": format}
    return manual_writes.apply(scope, name, stage, Event.TABLE_CREATED, engine=None, **details)


def _require_new(target: Target) -> None:
    if not target.is_new:
        command = f"lakana table delete {names.for_shell(target.name)}{target.environment.flag}"
        raise Conflict(f"{target.name} exists. Use another name, or first `{command}`.")


def _resolved(location: str) -> str:
    """With no link left in it, so that what was allowed cannot be pointed elsewhere later."""
    path = storage.local(location).rstrip("/")
    if storage.names_a_bucket(path) and ".." not in path.split("/"):
        return path
    if not os.path.isabs(path) or "\0" in path:
        raise ValidationError(
            f"{location!r} is not a location that Lakana reads. "
            f"Give an absolute path or {storage.address_forms()}."
        )
    fixed = locations.fixed_part(path)
    return os.path.realpath(fixed) + path.removeprefix(fixed)


def _described(scope: Scope, name: str, where: External) -> External:
    """The location with the columns that it has now."""
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    with Engine(scope.settings) as engine, engine.session(watchdog) as session:

        def read() -> External:
            found = locations.source(scope, session, TableEntry(name, "", external=where))
            sql = session.use(engine.scanning(found) if isinstance(found, Scan) else found)
            incoming = types.incoming(*session.describe(sql), stored=False)
            if isinstance(found, Scan):
                return replace(where, columns=entries.columns_of(found.schema))
            columns = tuple(Column(c.name, schema.describe(c.type), True, None) for c in incoming)
            if where.format not in ("csv", "json"):
                return replace(where, columns=columns)
            (counts,) = session.rows(f"SELECT count(COLUMNS(*)) FROM ({sql})")
            empty = (column.name for column, n in zip(columns, counts, strict=True) if not n)
            return replace(where, columns=columns, untyped=tuple(empty))

        with watchdog.limit(scope.settings.query_limits__timeout_seconds):
            return watchdog.run(read)
