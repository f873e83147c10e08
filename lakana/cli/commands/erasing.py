"""`lakana table erase`."""

from functools import partial
from typing import Annotated

from typer import Option

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import Yes, valued
from lakana.cli.tree import App
from lakana.results.maintenance import Erasure

app = App()


@app.command()
def erase(
    call: Invocation,
    table: str,
    where: Annotated[str, valued("CONDITION", "SQL over the table's columns, true of the rows.")],
    downstream: Annotated[
        bool, Option("--downstream", help="Also in the tables that have those columns from it.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the rows, and change nothing.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Remove rows for good, from every snapshot, quarantine table and clone.

    It cannot be undone. If it is interrupted, call it again.
    """
    run = partial(call.client.tables.erase, call.environment, table, where, downstream=downstream)
    if not (yes or dry_run):
        found = run(dry_run=True)
        places = ", ".join(f"{t.name} in {t.environment}" for t in found.tables if t.stored_rows)
        call.confirm(
            f"Erase {names.counted(found.rows_erased, 'row')} of {found.name} for good, with every "
            f"past state of them{f' ({places})' if places else ''}?"
        )
    call.show(run(dry_run=dry_run), partial(_show, downstream=downstream))


def _show(done: Erasure, downstream: bool) -> None:
    layout.table(
        ["environment", "table", "rows", "stored rows", "files", "snapshots"],
        [(t.environment, t.name, t.rows, t.stored_rows, t.files, t.snapshots) for t in done.tables],
    )
    verb = "Would erase" if done.dry_run else "Erased"
    terminal.say(f"{verb} {names.counted(done.rows_erased, 'row')} of {done.name}.")
    if done.downstream:
        mend = (
            "Erase in each by its own columns."
            if downstream
            else "Add --downstream, or erase in each."
        )
        terminal.warn(f"These may still hold the values: {', '.join(done.downstream)}. {mend}")
    for note in done.notes:
        terminal.say(note)
