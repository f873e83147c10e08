"""What the guard kept from taking a name: a view, an external table or a renamed table.

No snapshot can hold their rows, so the log keeps the last one for each name, for `check rows`.
"""

from lakana import names
from lakana.lake.state import Keyspace, State, Transaction
from lakana.records import Stored
from lakana.results.tables import TableKind
from lakana.sql import quoting
from lakana.sql.parse import parse
from lakana.tables.entries import TABLES, TableEntry, TableVersion, View


class _Blocked(Stored, frozen=True):
    run_id: str
    entry: TableEntry


_BLOCKED = Keyspace("blocked_name", _Blocked)


def put(transaction: Transaction, run_id: str, entry: TableEntry) -> None:
    transaction.put(_BLOCKED, names.key(entry.name), _Blocked(run_id, entry))


def versions(state: State, run_id: str) -> dict[str, TableVersion]:
    """By key, what the names would have given if that write had landed."""
    own = ((key, each.entry) for key, each in state.items(_BLOCKED) if each.run_id == run_id)
    found = ((key, _as_view(state, e) if e.metadata_location else e) for key, e in own)
    return {key: TableVersion(entry) for key, entry in found if entry}


def _as_view(state: State, renamed: TableEntry) -> TableEntry | None:
    """It reads the table under the name that it still has, so with its grants and policies."""
    table = next((each for each in state.all(TABLES) if each.id == renamed.id), None)
    if table is None or renamed.snapshot_id is None or table.name == renamed.name:
        return None
    at = "" if table.version == renamed.version else f" AT (VERSION => {renamed.snapshot_id})"
    sql = f"FROM {quoting.table(table.name)}{at}"
    view = View(parse(sql, max_chars=len(sql)), ())
    return TableEntry(renamed.name, renamed.id, TableKind.VIEW, view=view)
