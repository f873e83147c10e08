"""Tables whose asset is gone. Nothing refreshes them, so whatever reads one gets old rows."""

from collections.abc import Container

from lakana import names
from lakana.history.deployments import DEPLOYMENTS
from lakana.lake.lake import Environment
from lakana.lake.state import State
from lakana.tables import entries


def is_leftover(
    environment: Environment, state: State, repository: str, built: Container[str], table: str
) -> bool:
    """Whether an asset wrote the table last, and none builds it. That project builds `built`."""
    entry, key = entries.lookup(state, table), names.key(table)
    if not entry or not entry.provenance or key in built:
        return False
    others = {names.key(each.repository): each.builds for each in state.all(DEPLOYMENTS)}
    others.pop(own := names.key(repository), None)
    if any(key in builds for builds in others.values()):
        return False
    # A clone has the tables of projects that were never deployed in it, and are not gone.
    maker = names.key(entry.provenance.repository or "")
    return maker == own or maker in others or not environment.entry.cloned_from


def message(table: str) -> str:
    return (
        f"No asset builds {table} any more, so its rows grow old. Read the table that took its "
        "place, or put its asset back."
    )
