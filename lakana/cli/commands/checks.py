"""`lakana check`."""

from typing import Annotated

from lakana.cli import layout, progress, summary
from lakana.cli.invocation import Invocation
from lakana.cli.options import (
    Format,
    MaxRows,
    NoWait,
    Out,
    Repo,
    RunId,
    Select,
    Spreadsheet,
    Timeout,
    valued,
    whole,
)
from lakana.cli.rows import Destination
from lakana.cli.tree import App
from lakana.results.runs import CheckResult

app = App()


@app.command("list")
def list_results(
    call: Invocation,
    run_id: Annotated[str | None, valued("RUN", "Only this run's results.", "--run")] = None,
    table: Annotated[str | None, valued("TABLE", "Only the results for this table.")] = None,
    limit: Annotated[int | None, whole("List at most this many.")] = None,
) -> None:
    """List check results, the newest first."""
    call.show_list(
        call.client.checks.list(call.environment, run_id=run_id, table=table, limit=limit),
        ["run", "check", "outcome", "rows", "note"],
        lambda r: (layout.short(r.run_id), r.name, r.outcome, summary.rows_found(r), _note(r)),
        empty="There are no such check results.",
        note=True,
    )


def _note(result: CheckResult) -> str:
    fate = "kept" if result.kept else result.rollback_outcome
    return "; ".join(filter(None, [fate, summary.check_note(result)]))


@app.command()
def run(
    call: Invocation, select: Select = None, no_wait: NoWait = False, repo: Repo = None
) -> None:
    """Run the checks on the published tables.

    Nothing is built and no table changes state; the results are recorded.
    """
    progress.follow(
        call, call.client.checks.run, select=select or (), repository=repo, wait=not no_wait
    )


@app.command()
def rows(
    call: Invocation,
    run_id: RunId,
    check: str,
    out: Out = None,
    format: Format = None,
    spreadsheet: Spreadsheet = False,
    max_rows: MaxRows = None,
    timeout: Timeout = None,
) -> None:
    """Show the rows that a check found.

    The check runs again on the data that it saw, published or not. RUN is a run's id, the start of
    one, or `last`. CHECK is like silver.orders/has_id.
    """
    Destination(call, out, format, spreadsheet, max_rows).send(
        lambda most: call.client.checks.rows(
            call.environment, run_id, check, max_rows=most, timeout=timeout
        )
    )


@app.command()
def accept(call: Invocation, run_id: RunId, check: str) -> None:
    """Make the value that an anomaly check found the new normal.

    Later runs are judged against that level. Nothing is published until the table is built again.
    RUN is a run's id, the start of one, or `last`. CHECK is like silver.orders/usual_volume.
    """
    metric = call.client.checks.accept(call.environment, run_id, check)
    call.tell(
        metric,
        f"{metric.value:,.15g} is the new normal for {metric.name}. If the check stopped the run, "
        f"go on with {call.quote('runs', 'resume', metric.run_id)}.",
    )
