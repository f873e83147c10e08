"""The namespaces that an Iceberg catalog shows a caller."""

from collections.abc import Iterable

from lakana import names
from lakana.access.rights import everything_in
from lakana.access.scope import Scope
from lakana.results.access import Action
from lakana.tables.namespaces import NAMESPACES, NamespaceEntry


def visible(scope: Scope, tables: Iterable[str]) -> dict[str, NamespaceEntry]:
    """By key, those of these tables, those made by name for the caller to read, and all above."""
    scope.rights.require(Action.READ_ENVIRONMENT)
    made = {
        key: entry
        for key, entry in scope.state.items(NAMESPACES)
        if scope.rights.allows(Action.READ_TABLE, everything_in(key))
    }
    found = {}
    for name in (*map(names.namespace, tables), *(entry.name for entry in made.values())):
        while name:
            found[names.key(name)], name = NamespaceEntry(name), names.namespace(name)
    return found | made
