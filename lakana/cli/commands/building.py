"""`lakana build` and `lakana run`."""

from typing import Annotated, Any

from typer import Option

from lakana.cli import progress, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import Exclude, NoTests, NoWait, Repo, Select, Vars, assignments, valued
from lakana.cli.tree import App

Upstream = Annotated[bool, Option("--upstream", help="Also build what the selected tables read.")]
Downstream = Annotated[
    bool, Option("--downstream", help="Also build what reads the selected tables.")
]
Full = Annotated[bool, Option("--full-refresh", help="Build incremental tables from nothing.")]
Atomic = Annotated[bool, Option("--atomic", help="Publish all the tables in one commit, or none.")]
_SKIP = "Skip a table whose code, checks and inputs are those of its last build."
Skip = Annotated[bool, Option("--skip-unchanged", help=_SKIP)]
_VERIFY = "Also build each refreshed table in full, and fail its task if they differ."
Verify = Annotated[bool, Option("--verify-refresh", help=_VERIFY)]
Start = Annotated[
    str | None, valued("TIME", "Build the windows from this time on again, and no others.")
]
End = Annotated[
    str | None, valued("TIME", "Build the windows before this time again, and no others.")
]
AsOf = Annotated[
    str | None, valued("TIME", "Take this as the present time. UTC, unless it has an offset.")
]

app = App()


@app.command()
def build(
    call: Invocation,
    select: Select = None,
    exclude: Exclude = None,
    upstream: Upstream = False,
    downstream: Downstream = False,
    full_refresh: Full = False,
    atomic: Atomic = False,
    skip_unchanged: Skip = False,
    start: Start = None,
    end: End = None,
    as_of: AsOf = None,
    verify_refresh: Verify = False,
    no_wait: NoWait = False,
    var: Vars = None,
    no_tests: NoTests = False,
) -> None:
    """Deploy the files on disk and run them.

    This is `lakana deploy --working-tree` and `lakana run` in one step, for trying an edit.
    """
    call.open_databases(3)
    request = dict(call.params)
    deployed = call.client.projects.deploy(
        call.environment,
        working_tree=True,
        vars=assignments(request.pop("var")),
        tests=not request.pop("no_tests"),
    )
    for warning in deployed.warnings:
        terminal.warn(warning)
    _start(call, repo=deployed.repository, **request)


@app.command()
def run(
    call: Invocation,
    select: Select = None,
    exclude: Exclude = None,
    upstream: Upstream = False,
    downstream: Downstream = False,
    full_refresh: Full = False,
    atomic: Atomic = False,
    skip_unchanged: Skip = False,
    start: Start = None,
    end: End = None,
    as_of: AsOf = None,
    verify_refresh: Verify = False,
    no_wait: NoWait = False,
    reuse: Annotated[
        str | None, valued("ENV", "Take each table that is the same there, instead of building it.")
    ] = None,
    repo: Repo = None,
) -> None:
    """Build the deployed project's tables.

    Each table is written, checked and only then published. The exit status is 1 if a task fails.
    """
    call.open_databases(2)
    _start(call, **call.params)


def _start(call: Invocation, *, no_wait: bool, repo: str | None, **request: Any) -> None:
    progress.follow(call, call.client.runs.start, repository=repo, wait=not no_wait, **request)
