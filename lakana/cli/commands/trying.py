"""`lakana test`, `lakana preview` and `lakana try`."""

from typing import Annotated, Literal

import typer
from typer import Option

from lakana.cli import progress, terminal, trials
from lakana.cli.commands.building import Full
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.options import Exclude, Select, Vars, assignments, valued, whole
from lakana.cli.tree import App
from lakana.results.runs import Outcome, RunStatus

app = App()


@app.command()
def test(
    call: Invocation, select: Select = None, exclude: Exclude = None, var: Vars = None
) -> None:
    """Run the unit tests of the files on disk.

    They need no data and write nothing. --select also takes a test's own name, TABLE/NAME. The
    exit status is 1 unless all pass.
    """
    results = call.client.projects.test(
        call.environment, select=select or (), exclude=exclude or (), vars=assignments(var)
    )
    call.show(results, trials.show_tests)
    if any(result.outcome is not Outcome.PASSED for result in results):
        raise typer.Exit(FAILED)


@app.command()
def preview(
    call: Invocation,
    table: str,
    limit: Annotated[int | None, whole("Stop after this many rows. On screen: 50.", 0)] = None,
    var: Vars = None,
) -> None:
    """Show the rows that the files on disk would give a table.

    It goes through the upstream assets that are edited or not yet built, and publishes nothing.
    """
    from lakana.cli.rows import Destination

    given = assignments(var)
    Destination(call, None, None, False, limit, "--limit").send(
        lambda most: call.client.projects.preview(call.environment, table, limit=most, vars=given)
    )


@app.command("try")
def try_change(
    call: Invocation,
    against: Annotated[str, valued("ENV", "The environment to clone and to compare with.")],
    keep: Annotated[
        str | None, valued("NAME", "Keep the clone by this name, as for `run --reuse`.")
    ] = None,
    format: Annotated[
        Literal["markdown"] | None, Option(help="Print a comment for a pull request.")
    ] = None,
    full_refresh: Full = False,
    var: Vars = None,
) -> None:
    """Try the files on disk in a clone, and show what they would change.

    It runs the unit tests, builds what changed and what that reaches, and compares each table
    with what it was. The exit status is 1 if a test, a task or a check fails.
    """
    if format and call.wants_json:
        call.fail("--output json and --format markdown both claim standard output. Give one.")
    call.open_databases(5)
    with progress.display(36) as bars:
        trial = call.client.projects.try_change(
            against,
            keep=keep,
            full_refresh=full_refresh,
            vars=assignments(var),
            progress=progress.Tasks(bars),
        )
    if format:
        terminal.write_bytes(trials.as_markdown(trial).encode())
    else:
        call.show(trial, trials.show_trial)
    if trial.status is not RunStatus.SUCCEEDED:
        raise typer.Exit(FAILED)
