"""What the catalog refuses to hand to another engine, or to take from one."""

from pyiceberg import exceptions as iceberg
from pyiceberg.table.metadata import TableMetadata

from lakana import names
from lakana.access.scope import Scope
from lakana.catalog.connected import Name, dotted
from lakana.errors import Conflict, NotFound, PermissionDenied, ValidationError
from lakana.history import fold, system
from lakana.inspect import descriptions
from lakana.query import activity, visibility
from lakana.results.access import Action
from lakana.results.tables import TableKind
from lakana.tables import entries, metadata
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import Metadata


def check_columns(name: str, table: TableMetadata) -> None:
    """Iceberg tells names apart by their case, and SQL does not."""
    seen: dict[str, str] = {}
    for column in table.schema().column_names:
        if (other := seen.setdefault(column.lower(), column)) != column:
            raise ValidationError(
                f"The columns {other!r} and {column!r} of {name} differ only in case. Rename one."
            )


def existing(scope: Scope, identifier: Name) -> str:
    if names.is_system(name := dotted(identifier)):
        names.check_new_table(name)
    scope.rights.require(Action.DROP_TABLE, name)
    entry = entries.lookup(scope.state, name)
    if entry is None or entry.kind is not TableKind.TABLE:
        raise iceberg.NoSuchTableError(f"There is no Iceberg table {name!r}.")
    return name


def require_whole(scope: Scope, entry: TableEntry) -> None:
    """Another engine gets the files themselves, to which no mark or policy can be applied."""
    if entry.kind is not TableKind.TABLE:
        raise iceberg.NoSuchTableError(f"{entry.name} is of the kind {entry.kind}. Query it.")
    if entry.not_published:
        raise Conflict(entry.state_message(scope.environment))
    if scope.rights.policies_on(entry.name):
        raise _partly_hidden(scope, entry.name)


def system_table(scope: Scope, name: str) -> tuple[str, Metadata]:
    short, environment = system.short_name(name), scope.environment
    if visibility.restriction(scope, short):
        raise _partly_hidden(scope, name)
    if short == fold.READS:
        activity.audit_query(scope)
    if system.tail_rows(environment.log.state, short):
        fold.try_fold(environment.lake, environment.log, scope.settings)
    if location := descriptions.table(scope.refreshed(), name).metadata_location:
        return location, metadata.read(location)
    raise NotFound(f"{name} is no Iceberg table. Query it with `lakana sql`.")


def _partly_hidden(scope: Scope, name: str) -> PermissionDenied:
    refusal = PermissionDenied(
        f"{scope.caller.name} may see only a part of {name}, and another engine would read all "
        "of it. Query it with `lakana sql`."
    )
    refusal._resource = name
    return refusal
