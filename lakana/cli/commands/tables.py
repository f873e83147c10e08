"""`lakana table`: its commands that show, restore and delete tables, and the others joined."""

from typing import Annotated

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.commands import diff, erasing, health, lineage, loading, maintenance, refresh
from lakana.cli.invocation import Invocation
from lakana.cli.options import NoChecks, Omissible, Yes, whole
from lakana.cli.tree import App
from lakana.results.tables import Snapshot, Table, TableWindows

app = App()
for part in (health, lineage, diff, loading, maintenance, refresh, erasing):
    app.add_typer(part.app)


@app.command("list")
def list_tables(call: Invocation, namespace: Omissible = None) -> None:
    """List the tables, or those of one namespace."""
    found, near = call.client.tables.list(call.environment, namespace), ""
    if namespace and not found:
        known = {table.namespace for table in call.client.tables.list(call.environment)}
        near = names.suggestion(namespace, {names.SYSTEM, *known})
    call.show_list(
        found,
        ["table", "kind", "state", "rows", "size", "written"],
        lambda t: (
            t.name,
            t.kind,
            t.state,
            t.row_count,
            layout.size(t.size_bytes),
            layout.ago(t.last_write_at),
        ),
        empty=f"{namespace or call.environment_name} has no tables.{near}",
    )


@app.command()
def get(call: Invocation, table: str) -> None:
    """Show a table's state, size and columns."""
    call.show(call.client.tables.get(call.environment, table), _show)


def _show(table: Table) -> None:
    terminal.say(table.name, colour="bold")
    if table.description:
        terminal.say(table.description)
    terminal.say()
    layout.fields(
        [
            ("kind", table.kind),
            ("state", table.state),
            ("", table.state_message),
            ("rows", table.row_count),
            ("size", layout.size(table.size_bytes)),
            ("files", table.file_count),
            ("written", table.last_write_at),
            ("snapshot", None if table.snapshot_id is None else str(table.snapshot_id)),
            ("uuid", table.uuid),
            ("metadata", table.metadata_location),
        ]
    )
    terminal.say()
    layout.table(
        ["column", "type", "description"],
        [
            (c.name, c.type if c.nullable else f"{c.type} not null", c.description)
            for c in table.columns
        ],
        note=True,
    )


@app.command()
def history(call: Invocation, table: str) -> None:
    """List a table's snapshots."""
    call.show_list(
        call.client.tables.history(call.environment, table),
        ["snapshot", "written", "operation", "rows", "run", "note"],
        lambda s: (
            str(s.snapshot_id),
            s.committed_at,
            s.operation,
            s.row_count,
            layout.short(s.run_id),
            _marks(s),
        ),
        empty=f"{table} has no snapshots.",
        note=True,
    )


def _marks(snapshot: Snapshot) -> list[str]:
    marks = {"current": snapshot.current, "never published": not snapshot.published}
    return [mark for mark, applies in marks.items() if applies] + list(snapshot.tags)


@app.command()
def windows(call: Invocation, table: str) -> None:
    """Show the ranges of time that are built in a table, and the gaps between them."""
    call.show(call.client.tables.windows(call.environment, table), _show_windows)


def _show_windows(found: TableWindows) -> None:
    terminal.say(f"{found.table} has a window for each {found.every} in {found.timezone}.")
    kinds = {"built": found.built, "gap": found.gaps, "stale": found.stale}
    spans = sorted(
        ((span, kind) for kind in kinds for span in kinds[kind]), key=lambda s: s[0].start
    )
    form = "%Y-%m-%d %H:%M%z" if found.every == "hour" else "%Y-%m-%d"
    terminal.say()
    if not spans:
        terminal.say("None is built yet.")
        return
    layout.table(
        ["state", "start", "end (not included)", "windows"],
        [(kind, f"{s.start:{form}}", f"{s.end:{form}}", s.windows) for s, kind in spans],
    )


@app.command()
def restore(
    call: Invocation,
    table: str,
    snapshot: Annotated[
        int, whole("A snapshot that was once published, from the table's history.", -(2**63), "ID")
    ],
    no_checks: NoChecks = False,
) -> None:
    """Make an earlier snapshot a table's current state.

    The later snapshots stay in the history, so a restore can be undone by another.
    """
    written = call.client.tables.restore(call.environment, table, snapshot, no_checks=no_checks)
    loading.report_write(call, written, f"Restored {written.name} to snapshot {snapshot}.")


@app.command()
def delete(call: Invocation, table: str, yes: Yes = False) -> None:
    """Delete a table and its history."""
    if not yes:
        found = call.client.tables.get(call.environment, table)
        rows = f"{names.counted(found.row_count, 'row')} and " if found.row_count else ""
        call.confirm(f"Delete {found.name} from {call.environment_name}, with its {rows}history?")
    deleted = call.client.tables.delete(call.environment, table)
    call.tell(deleted, f"Deleted {deleted.name}.")
