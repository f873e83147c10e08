"""`lakana runs`."""

import time
from collections import Counter
from typing import Annotated

from typer import Exit, Option

from lakana.cli import layout, progress, summary, terminal
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.options import Limit, NoWait, RunId, valued, whole
from lakana.cli.tree import App
from lakana.results.runs import LogLine, Run, RunStatus

_POLL_SECONDS = 0.5

app = App()


@app.command("list")
def list_runs(
    call: Invocation,
    status: Annotated[RunStatus | None, Option(help="Only runs with this status.")] = None,
    job: Annotated[str | None, valued("NAME", "Only this job's runs.")] = None,
    limit: Limit = 20,
) -> None:
    """List runs, the newest first."""
    call.show_list(
        call.client.runs.list(call.environment, status=status, job=job, limit=limit),
        ["run", "project", "status", "trigger", "job", "started", "duration"],
        lambda run: (
            layout.short(run.id),
            run.repository,
            run.status,
            run.trigger,
            run.job,
            run.started_at,
            layout.elapsed(run.started_at, run.finished_at),
        ),
        empty=f"{call.environment_name} has no {'such ' if status or job else ''}runs.",
    )


@app.command()
def show(call: Invocation, run_id: RunId) -> None:
    """Show a run's tasks and check results.

    RUN is a run's id, the start of one, or `last`.
    """

    def for_people(run: Run) -> None:
        layout.fields(
            [
                ("project", run.repository),
                ("version", run.project_version_id),
                ("commit", run.commit_sha),
                ("trigger", f"{run.trigger}, by {run.triggered_by}"),
                ("runs as", run.run_as if run.run_as != run.triggered_by else None),
                ("job", run.job),
                ("scheduled for", run.scheduled_for),
                ("times missed", run.missed or None),
                ("resumes", run.resumed_from_run_id),
                ("started", run.started_at),
            ]
        )
        terminal.say()
        summary.show(call, run)

    call.show(call.client.runs.get(call.environment, run_id), for_people)


@app.command()
def wait(
    call: Invocation,
    run_id: RunId,
    timeout: Annotated[int | None, whole("Give up after this many seconds.", 0)] = None,
) -> None:
    """Wait for a run to end, and exit with its status.

    Giving up leaves the run as it is. RUN is a run's id, the start of one, or `last`.
    """
    run = call.client.runs.wait(call.environment, run_id, timeout=timeout)
    call.show(run, lambda run: summary.show(call, run))
    if run.status is not RunStatus.SUCCEEDED:
        raise Exit(FAILED)


@app.command()
def logs(
    call: Invocation,
    run_id: RunId,
    task: Annotated[str | None, valued("TABLE", "Only this task's lines.")] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on printing until the run ends.")
    ] = False,
) -> None:
    """Print what a run's tasks logged.

    RUN is a run's id, the start of one, or `last`.
    """
    runs = call.client.runs
    printed: Counter[LogLine] = Counter()
    while True:
        # The status is read first, so that no line of a finished run is missed.
        run = runs.get(call.environment, run_id)
        run_id = run.id
        lines = runs.logs(call.environment, run_id, task=task)
        if not call.wants_json:
            # A task's lines may arrive after later lines of another task.
            earlier = printed.copy()
            for line in lines:
                if earlier[line]:
                    earlier[line] -= 1
                else:
                    printed[line] += 1
                    _print(line)
            terminal.flush()
        if not follow or run.status.is_final:
            break
        time.sleep(_POLL_SECONDS)
    if call.wants_json or not lines:
        call.tell(lines, "Nothing was logged.")


def _print(line: LogLine) -> None:
    attempt = f" (attempt {line.attempt})" if line.attempt > 1 else ""
    terminal.verbatim(f"{line.logged_at:%H:%M:%S} {line.asset}{attempt}: {line.message}")


@app.command()
def cancel(call: Invocation, run_id: RunId) -> None:
    """Stop a queued or running run.

    What it has published stands, and nothing unchecked is published. RUN is a run's id, the start
    of one, or `last`.
    """
    run = call.client.runs.cancel(call.environment, run_id)
    call.show(run, lambda run: summary.show(call, run))


@app.command()
def resume(call: Invocation, run_id: RunId, no_wait: NoWait = False) -> None:
    """Start a new run of the tasks that did not succeed.

    It is refused once another version is deployed. RUN is a run's id, the start of one, or `last`.
    """
    progress.follow(call, call.client.runs.resume, run_id, wait=not no_wait)
