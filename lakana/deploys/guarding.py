"""Which tables a deploy puts under the guard.

The guard's checks see every row and can stop any writer, so the deployer needs both rights.
"""

from collections.abc import Iterator
from functools import partial

from lakana import names
from lakana.access.scope import Scope, with_tables_under_views
from lakana.errors import PermissionDenied
from lakana.external import catalog_tables
from lakana.project import graph
from lakana.project.manifest import Manifest
from lakana.results.access import Action
from lakana.tables import entries


def guarded(scope: Scope, project: Manifest) -> tuple[str, ...]:
    """The keys of the tables."""
    return tuple(key for key, is_allowed in _checked(scope, project).items() if is_allowed)


def warnings(scope: Scope, project: Manifest) -> Iterator[str]:
    for key, is_allowed in _checked(scope, project).items():
        if not is_allowed:
            yield (
                f"{key} is not guarded, since {scope.caller.name} may not write it. Its checks "
                "still run before the assets that read it."
            )


def require_sight(scope: Scope, project: Manifest) -> None:
    """The counts of a check that sees every row would tell of those hidden from its author."""
    rights = scope.rights
    if not project.guard or scope.caller.actor.holds_storage:
        return
    tables = set(guarded(scope, project))
    checks = (check for check in project.checks if names.key(check.table) in tables)
    read = [use.name for check in checks for use in check.query.tables]
    views = (asset for asset in project.assets if asset.materialize == "view")
    read += [name for view in views if names.key(view.name) in tables for name in view.inputs]
    built = graph.builders(project)
    for key in with_tables_under_views(read, partial(entries.lookup, scope.state)):
        is_open = rights.allows(Action.ADMIN if names.is_system(key) else Action.READ_TABLE, key)
        if rights.policies_on(key) or not (is_open or key in built):
            refusal = PermissionDenied(
                f"A guarded check reads all of {key}, and {scope.caller.name} may not. Have "
                "someone who may deploy, or set `guard: false` under checks in lakana.yaml."
            )
            refusal._resource = key
            raise refusal


def _checked(scope: Scope, project: Manifest) -> dict[str, bool]:
    """By key, each table with checks that this lake could hold, and whether it may be guarded."""
    if not project.guard:
        return {}
    built = graph.builders(project)
    return {
        key: key in built or scope.rights.allows(Action.WRITE_TABLE, key)
        for key in dict.fromkeys(names.key(check.table) for check in project.checks)
        if not catalog_tables.catalog_of(project, key) and not names.is_system(key)
    }
