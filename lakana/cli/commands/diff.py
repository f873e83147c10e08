"""`lakana table diff`."""

from collections.abc import Sequence
from typing import Annotated

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import valued, whole
from lakana.cli.tree import App
from lakana.results.comparisons import SampleRow, TableDiff

_WIDEST_VALUE = 40

app = App()


@app.command()
def diff(
    call: Invocation,
    table: str,
    against: Annotated[
        str | None, valued("ENV", "Compare with the table in this environment.")
    ] = None,
    snapshot: Annotated[
        int | None,
        whole("Compare with this published snapshot, from the table's history.", -(2**63), "ID"),
    ] = None,
    key: Annotated[
        list[str] | None,
        valued(
            "COLUMN", "Match rows by this column. May be repeated. Default: the asset's unique_key."
        ),
    ] = None,
) -> None:
    """Compare a table with another environment's, or with its past.

    Rows are compared on the columns that both sides have. With no key, a row that changed counts
    as one removed and one added.
    """
    if (against is None) == (snapshot is None):
        call.fail("Give either --against ENV or --snapshot ID.")
    tables = call.client.tables
    call.show(
        tables.diff(call.environment, table, against=against, snapshot_id=snapshot, key=key or ()),
        _show,
    )


def _show(found: TableDiff) -> None:
    other = found.against or f"snapshot {found.snapshot_id}"
    terminal.say(f"{found.name} in {found.environment}, against {other}", colour="bold")
    counts = f"{found.rows_added:,} added, {found.rows_removed:,} removed"
    if found.key:
        counts += f", {found.rows_changed:,} changed, by {', '.join(found.key)}"
    terminal.say(f"{names.counted(found.rows_after, 'row')}, from {found.rows_before:,}: {counts}.")
    columns = [
        (c.column, c.change, " -> ".join(filter(None, [c.type_before, c.type_after])))
        for c in found.schema_changes
    ]
    sections: list[tuple[list[str], Sequence[Sequence[object]]]] = [
        (["column", "schema", "type"], columns),
        (["column", "rows changed", ""], [(c.column, c.rows, "") for c in found.changed_columns]),
        (["sample", "values"], [(row.change, _values(row, found.key)) for row in found.samples]),
    ]
    for header, rows in sections:
        if rows:
            terminal.say()
            layout.table(header, rows, note=True)
    notes = list(found.notes)
    if not found.key and found.rows_added and found.rows_removed:
        notes.append("To tell changed rows from added and removed ones, give --key COLUMN.")
    for note in notes:
        terminal.say(f"\n{note}")


def _values(row: SampleRow, key: tuple[str, ...]) -> str:
    """All of an added or removed row. Of a changed one, the key and what changed."""
    before, after = row.before or {}, row.after or {}
    if not (before and after):
        return ", ".join(f"{name}={_shown(value)}" for name, value in (before or after).items())
    changes = (
        f"{name} {_shown(before[name])} -> {_shown(value)}"
        for name, value in after.items()
        if value != before[name]
    )
    return ", ".join(f"{name}={_shown(after[name])}" for name in key) + ": " + ", ".join(changes)


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    return terminal.shorten(terminal.clean(value), _WIDEST_VALUE) or '""'
