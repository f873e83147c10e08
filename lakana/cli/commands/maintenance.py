"""`lakana table maintain`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from lakana import names
from lakana.cli import layout, progress, terminal
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.options import Omissible, valued
from lakana.cli.tree import App
from lakana.results.maintenance import MaintenanceRun, MaintenanceStatus, MaintenanceStep

if TYPE_CHECKING:
    from lakana.cli.bars import Bars

_ADVICE = {
    MaintenanceStatus.STOPPED: "It stopped at LAKANA_RUN__MAINTENANCE_TIMEOUT. Call it again.",
    MaintenanceStatus.CONFLICT: "Other writers kept changing a table. Call it again later.",
}

app = App()


@app.command()
def maintain(
    call: Invocation,
    table: Omissible = None,
    every: Annotated[
        bool, Option("--all", help="Every table, and what deleted ones have left.")
    ] = False,
    keep_days: Annotated[
        float | None,
        valued("N", "Keep the snapshots of this many days. Default: the retention's, or 7."),
    ] = None,
    keep_last: Annotated[
        int | None, valued("N", "Keep this many, however old. Default: the retention's, or 5.")
    ] = None,
    older_than_hours: Annotated[
        float, valued("N", "Delete only files that are older than this.")
    ] = 72,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count what it would do, and change no table.")
    ] = False,
) -> None:
    """Compact files, expire snapshots and delete unneeded files.

    It is safe beside running writers, and never touches what any environment, tag or active run
    needs.
    """
    if every == (table is not None):
        call.fail("Name one table, or give --all.")
    how = {name: value for name, value in call.params.items() if name not in ("table", "every")}
    with progress.display(40) as bars:
        shown = partial(_show_step, bars)
        run = call.client.maintenance.run(call.environment, table, progress=shown, **how)
    call.show(run, _show)
    if run.status in (MaintenanceStatus.FAILED, MaintenanceStatus.CONFLICT):
        raise typer.Exit(FAILED)


def _show_step(bars: "Bars | None", step: MaintenanceStep) -> None:
    if bars:
        bars.whole(step.doing, step.finished, step.total)
    else:
        terminal.say(f"[{step.finished}/{step.total}] {step.doing}", err=True)


def _show(run: MaintenanceRun) -> None:
    layout.table(
        ["table", "status", "compacted", "expired", "tags", "deleted"],
        [
            (t.name, t.status, *counts)
            for t in (run.tables if len(run.tables) > 1 else ())
            for counts in [
                (t.files_compacted, t.snapshots_expired, len(t.tags_removed), t.files_deleted)
            ]
            if any(counts) or t.status is not MaintenanceStatus.COMPLETE
        ],
    )
    terminal.say(
        f"{'Would have compacted' if run.dry_run else 'Compacted'} "
        f"{names.counted(run.files_compacted, 'file')}, "
        f"expired {names.counted(run.snapshots_expired, 'snapshot')}, "
        f"removed {names.counted(len(run.tags_removed), 'tag')} and "
        f"deleted {names.counted(run.files_deleted, 'file')} ({layout.size(run.bytes_deleted)})."
    )
    for line in filter(None, (*run.errors, _ADVICE.get(run.status))):
        terminal.warn(line)
