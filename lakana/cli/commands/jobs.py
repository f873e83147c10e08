"""`lakana job`."""

from typing import Annotated

import typer

from lakana.cli import layout, progress, terminal
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.options import NoWait, Repo, valued
from lakana.cli.tree import App
from lakana.results.jobs import Job

app = App()


@app.command("list")
def list_jobs(
    call: Invocation,
    repo: Annotated[str | None, valued("NAME", "Only this project's jobs.")] = None,
) -> None:
    """List the jobs, with their schedules and last runs."""

    def for_people(jobs: list[Job]) -> None:
        several = len({job.repository for job in jobs}) > 1
        titles = [f"{job.repository}/{job.name}" if several else job.name for job in jobs]
        layout.table(
            ["job", "schedule", "state", "next run", "last run"],
            [
                (title, _schedule(job), job.state, job.next_run_at, job.last_run_status)
                for title, job in zip(titles, jobs, strict=True)
            ],
            empty=f"{call.environment_name} has no jobs. Add them to lakana.yaml, and deploy.",
        )
        for title, job in zip(titles, jobs, strict=True):
            if job.note:
                terminal.say(f"\n{title}: {job.note}")

    call.show(call.client.jobs.list(call.environment, repository=repo), for_people)


def _schedule(job: Job) -> str | None:
    return job.cron and f"{job.cron} {job.timezone}"


@app.command()
def run(
    call: Invocation,
    name: str,
    repo: Repo = None,
    no_wait: NoWait = False,
    key: Annotated[
        str | None, valued("TEXT", "Start at most one run for this key, and show that run again.")
    ] = None,
) -> None:
    """Run a job now.

    It acts as the project's run principal if there is one, and then you need ACT_AS.
    """
    progress.follow(call, call.client.jobs.run, name, repository=repo, wait=not no_wait, key=key)


@app.command()
def pause(call: Invocation, name: str, repo: Repo = None) -> None:
    """Stop a job's schedule. A run that has begun goes on."""
    job = call.client.jobs.pause(call.environment, name, repository=repo)
    call.tell(job, f"Paused the job {job.name}.")


@app.command()
def resume(call: Invocation, name: str, repo: Repo = None) -> None:
    """Let a paused job's schedule fire again. The times of the pause are not made up for."""
    job = call.client.jobs.resume(call.environment, name, repository=repo)
    upcoming = job.next_run_at and f"Its next run is at {layout.text(job.next_run_at)}."
    call.tell(job, f"Resumed the job {job.name}. {job.note or upcoming or ''}".strip())


@app.command()
def notify_test(call: Invocation, name: str, repo: Repo = None) -> None:
    """Send a made-up notification to a job's webhook, and show the result."""
    sent = call.client.jobs.notify_test(call.environment, name, repository=repo)
    verb = "was delivered" if sent.state == "delivered" else "failed"
    call.tell(sent, f"The test of {sent.webhook} {verb}: {sent.last_result}")
    if sent.state != "delivered":
        raise typer.Exit(FAILED)
