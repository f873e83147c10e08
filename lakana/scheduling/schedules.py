"""Which scheduled time is due, and the one commit that turns it into a run or drops it."""

import functools
import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace

from lakana import clock, durations, names, storage
from lakana.access.scope import Scope
from lakana.errors import LakanaError, Unavailable
from lakana.history import deployments, events, jobs, notifications, runs
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.history.events import Event
from lakana.history.jobs import JobEntry
from lakana.history.notifications import NotificationEntry, Occasion
from lakana.history.runs import RUNS, RunEntry
from lakana.lake.lake import Environment
from lakana.lake.state import State, Transaction
from lakana.project import cron, graph
from lakana.project.manifest import Job, Schedule
from lakana.records import Record
from lakana.results.runs import RunStatus, Trigger
from lakana.runs import lifecycle

_next_time = functools.lru_cache(maxsize=4096)(cron.next_time)


class Due(Record, frozen=True):
    deployment: Deployment
    job: Job
    schedule: Schedule
    since: datetime
    """The first of its times that has not fired."""


def pending(state: State, deployment: Deployment, job: Job, now: datetime) -> Due | None:
    entry = jobs.entry(state, deployment.repository, job.name)
    if not job.schedule or not deployment.run_as or entry.paused:
        return None
    since = _next_time(job.schedule, entry.cursor or deployment.deployed_at)
    return Due(deployment, job, job.schedule, since) if since <= now else None


def must_wait(environment: Environment, state: State, deployment: Deployment, job: Job) -> bool:
    """A time waits as a cursor that has not moved, not as a queued run, so later ones merge."""
    project = names.key(deployment.repository)
    own = [run for run in state.all(RUNS) if names.key(run.repository) == project]
    if any(run.job == job.name for run in own):
        return True
    if not (ahead := [run for run in own if run.started_at or run.scheduled_for]):
        return False
    manifest = deployments.load_version(environment, deployment.version_id).manifest
    around = {"upstream": job.upstream, "downstream": job.downstream}
    with suppress(LakanaError):  # which its start will report
        tables = graph.select(manifest, job.select, job.exclude, **around)
        return any(runs.touches(run, tables) for run in ahead)
    return False


def next_due(environment: Environment, state: State, repository: str, now: datetime) -> Due | None:
    """The project's job that has waited longest, so that a frequent one starves no other."""
    deployment = state.get(DEPLOYMENTS, names.key(repository))
    found = [pending(state, deployment, job, now) for job in deployment.jobs] if deployment else []
    ready = (
        due for due in found if due and not must_wait(environment, state, due.deployment, due.job)
    )
    return min(ready, key=lambda due: due.since, default=None)


def overdue(state: State, now: datetime) -> Iterator[Due]:
    """The jobs with a time that `expect_within` has passed with no success, and the last such."""
    for deployment in state.all(DEPLOYMENTS):
        for job in deployment.jobs:
            entry = jobs.entry(state, deployment.repository, job.name)
            if job.schedule and job.expect_within and entry.settled_through and not entry.paused:
                until = now - timedelta(seconds=job.expect_within)
                if (first := _next_time(job.schedule, entry.settled_through)) <= until:
                    last, _ = cron.times_between(job.schedule, entry.settled_through, until)
                    yield Due(deployment, job, job.schedule, last or first)


def report_overdue(transaction: Transaction, now: datetime) -> None:
    for due in overdue(transaction.state, now):
        entry = jobs.entry(transaction.state, due.deployment.repository, due.job.name)
        reason = f"No run succeeded within {durations.describe(due.job.expect_within or 0)}."
        settled = replace(entry, settled_through=due.since)
        _report(transaction, due, settled, Occasion.LATE, due.since, reason)


def _report(
    transaction: Transaction, due: Due, entry: JobEntry, event: Occasion, time: datetime, why: str
) -> None:
    """Store the job's entry, and tell whoever it notifies. Its next success is a recovery."""
    project, job = due.deployment, due.job
    jobs.put(transaction, project.repository, job.name, replace(entry, failing=bool(job.notify)))
    if job.notify:
        about = (project.repository, job.name, "", project.commit_sha, Trigger.SCHEDULE)
        news = NotificationEntry(
            clock.new_id(), event, job.notify, *about, RunStatus.FAILED, clock.now()
        )
        notifications.add(transaction, replace(news, scheduled_for=time, reason=why))


def fire(scope: Scope, due: Due, now: datetime) -> RunEntry | None:
    """Queue one run for all the job's times up to now. None if dropped, or another was first."""
    from lakana.runs import requests

    deployment, job, state = due.deployment, due.job, scope.state
    cursor = jobs.entry(state, deployment.repository, job.name).cursor or deployment.deployed_at
    last, count = cron.times_between(due.schedule, cursor, max(now, due.since))
    time, principal = last or due.since, deployment.run_as or ""
    run, reason = None, ""
    try:
        run = requests.of_job(scope, deployment, job)
        run = replace(run, trigger=Trigger.SCHEDULE, triggered_by=principal)
        run = replace(run, scheduled_for=time, missed=count - 1)
    except (Unavailable, storage.Refused):
        raise  # this worker's trouble, not the job's
    except LakanaError as error:
        reason = str(error)

    def decide(transaction: Transaction) -> bool:
        if next_due(scope.environment, transaction.state, deployment.repository, time) != due:
            return False
        if run:
            lifecycle.create(transaction, run)
            return True
        entry = jobs.entry(transaction.state, deployment.repository, job.name)
        _report(transaction, due, entry.past(time), Occasion.COULD_NOT_START, time, reason)
        facts = {"repository": deployment.repository, "scheduled_for": time, "missed": count - 1}
        events.audit(
            transaction, Event.JOB_START_DROPPED, principal, job.name, **facts, reason=reason
        )
        return True

    if not scope.environment.log.commit(decide):
        return None
    if not run:
        logging.getLogger("lakana").warning(
            "%s: the job %s of %s did not start. %s",
            *(scope.environment.name, job.name, deployment.repository, reason),
        )
    return run
