"""`lakana table health`."""

from collections.abc import Sequence
from typing import Annotated

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import valued
from lakana.cli.tree import App
from lakana.results.health import CheckHealth, Health, LastMaintenance, TableHealth
from lakana.results.runs import Outcome

_COLOURS = {Health.FAILING: "red", Health.WARNING: "yellow", Health.HEALTHY: "green"}
_BARS = "▁▂▃▄▅▆▇█"
_MARKS = {Outcome.PASSED: "▁", Outcome.WARNED: "▄", Outcome.FAILED: "█", Outcome.ERRORED: "?"}

app = App()


@app.command()
def health(
    call: Invocation,
    table: str,
    days: Annotated[
        int | None,
        valued(
            "N", "Count the readers of the last N days. Default: LAKANA_TABLE_READS__DEFAULT_DAYS."
        ),
    ] = None,
) -> None:
    """Show a table's checks, recent builds, maintenance and readers.

    No row of the table is read. In a check's history, the oldest result is on the left: a low bar
    passed, a middle one warned, a full one failed, and ? could not run.
    """
    call.show(call.client.tables.health(call.environment, table, days), _show)


def sparkline(values: Sequence[int | None]) -> str:
    """From the least value to the greatest, with a dot where there is none."""
    known = [value for value in values if value is not None]
    low, spread = min(known), max(known) - min(known)
    return "".join(
        "·" if value is None else _BARS[round((value - low) * 7 / spread) if spread else 3]
        for value in values
    )


def _show(table: TableHealth) -> None:
    label = f"{table.name} is {table.health}:"
    if table.health is Health.WARNING:
        label = f"{table.name} has a warning:"
    terminal.say(f"{table.reason}.", label=label, colour=_COLOURS.get(table.health, "bold"))
    if table.state_message:
        terminal.say(table.state_message)
    terminal.say()
    layout.fields(
        [
            ("rows", table.row_count),
            ("trend", _trend([build.row_count for build in table.recent_builds])),
            ("written", layout.ago(table.last_write_at)),
            ("maintained", _maintenance(table.last_maintenance)),
        ]
    )
    terminal.say()
    if table.checks:
        header = ["check", "outcome", "rows", "history", "run", "note"]
        layout.table(header, map(_check_row, table.checks), note=True)
        terminal.say()
    window = f"the last {names.counted(table.days, 'day')}"
    layout.table(
        [f"readers in {window}", "reads", "last"],
        [(r.principal, r.read_count, layout.ago(r.last_read_at)) for r in table.readers or ()],
        empty=table.readers_note or f"Nobody read it in {window}.",
    )


def _trend(counts: list[int | None]) -> str | None:
    known = [count for count in counts if count is not None]
    if not known or len(counts) < 2:
        return None
    span = f"{min(known):,} to {max(known):,}" if len(set(known)) > 1 else f"{known[0]:,}"
    return f"{sparkline(counts)}  {span} over {len(counts)} builds"


def _maintenance(last: LastMaintenance | None) -> str:
    if last is None:
        return "never"
    return (
        f"{layout.ago(last.finished_at)}, {last.status}: "
        f"{names.counted(last.snapshots_expired, 'snapshot')} expired, "
        f"{names.counted(last.files_deleted, 'file')} ({layout.size(last.bytes_deleted)}) deleted, "
        f"{names.counted(last.tags_removed, 'tag')} removed"
    )


def _check_row(check: CheckHealth) -> tuple[object, ...]:
    marks = {"retired": check.retired, "kept": check.kept, "not published": check.not_published}
    notes = [mark for mark, applies in marks.items() if applies] or [check.rollback_outcome or ""]
    return (
        check.check,
        check.outcome,
        check.failing_rows,
        "".join(_MARKS[outcome] for outcome in check.recent_outcomes),
        layout.short(check.run_id),
        "; ".join(filter(None, [*notes, check.error])),
    )
