"""Keeping a lake small: compaction, expiry, deleting files, and clones that share them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lakana.access.scope import Scope
    from lakana.results.maintenance import MaintenanceRun


def after_job(scope: "Scope", table_names: Iterable[str]) -> "MaintenanceRun":
    """Maintain a job's tables by their retentions. A name that is no table now is passed over."""
    from lakana.maintenance import maintaining
    from lakana.maintenance.call import Call, Keeping
    from lakana.tables import entries

    scope = scope.refreshed()
    found = [name for name in table_names if entries.lookup(scope.state, name)]
    return maintaining.some(Call(scope, Keeping()), found)
