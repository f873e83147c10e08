"""Finding a job, saying how it stands, and what a person may do to it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.deploys import describing
from lakana.errors import Conflict, LakanaError, ValidationError
from lakana.history import deployments, events, jobs
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.history.events import Event
from lakana.history.notifications import NotificationEntry, Occasion
from lakana.history.runs import RUNS
from lakana.inspect import runs
from lakana.lake.state import Transaction
from lakana.project import cron
from lakana.project.manifest import Job
from lakana.query import history
from lakana.results import jobs as results
from lakana.results.jobs import JobState, NotifyTest
from lakana.results.runs import RunStatus, Trigger
from lakana.runs import requests
from lakana.scheduling import delivery, schedules
from lakana.scheduling.messages import FailedCheck


def of(scope: Scope, repository: str | None) -> Iterator[tuple[Deployment, Job]]:
    """The jobs of that project, or of all."""
    found = [deployment for _, deployment in sorted(scope.state.items(DEPLOYMENTS))]
    if repository:
        found = [deployments.current(scope.environment, scope.state, repository)]
    for deployment in found:
        for job in sorted(deployment.jobs, key=lambda job: names.key(job.name)):
            yield deployment, job


def find(scope: Scope, name: str, repository: str | None) -> tuple[Deployment, Job]:
    known = list(of(scope, repository))
    found = [pair for pair in known if names.key(pair[1].name) == names.key(name)]
    if not found:
        listing = f"See `lakana job list{scope.environment.flag}`."
        raise names.unknown("job", name, (job.name for _, job in known), listing)
    if len(found) > 1:
        projects = ", ".join(deployment.repository for deployment, _ in found)
        raise Conflict(f"Several projects have a job {name}: {projects}. Name one with --repo.")
    return found[0]


def described(scope: Scope, deployment: Deployment, job: Job) -> results.Job:
    entry, now = jobs.entry(scope.state, deployment.repository, job.name), clock.now()
    state, note = _existing(scope, deployment, job, now)
    upcoming = None
    if job.schedule and state in (JobState.SCHEDULED, JobState.WAITING):
        upcoming = cron.next_time(job.schedule, max(entry.cursor or now, now))
    status = entry.last_run_status
    if active := scope.state.get(RUNS, entry.last_run_id or ""):
        status = RunStatus.RUNNING if active.started_at else RunStatus.QUEUED
    return results.Job(
        job.name,
        deployment.repository,
        job.schedule.cron if job.schedule else None,
        job.schedule.timezone if job.schedule else None,
        state,
        upcoming,
        entry.last_run_id,
        status,
        note,
    )


def run_with_key(scope: Scope, deployment: Deployment, job: Job, key: str) -> str | None:
    if not (0 < len(key) <= names.MAX_LENGTH and key.isprintable()):
        raise ValidationError(
            f"A key is 1 to {names.MAX_LENGTH} printable characters. Use such a one."
        )
    with history.opened(scope) as past:
        found = runs.summaries(past, 1, repository=deployment.repository, job=job.name, run_key=key)
    return found[0].id if found else None


def set_paused(scope: Scope, deployment: Deployment, job: Job, *, paused: bool) -> None:
    """The times of a pause are not made up for."""

    def decide(transaction: Transaction) -> None:
        entry = jobs.entry(transaction.state, deployment.repository, job.name)
        if entry.paused != paused:
            entry = replace(entry.past(clock.now()), paused=paused)
            entry = replace(entry, settled_through=clock.now()) if job.expect_within else entry
            jobs.put(transaction, deployment.repository, job.name, entry)
            event = Event.JOB_PAUSED if paused else Event.JOB_RESUMED
            events.audit(
                transaction, event, scope.caller.name, job.name, repository=deployment.repository
            )

    scope.environment.log.commit(decide)


def notify_test(scope: Scope, deployment: Deployment, job: Job) -> NotifyTest:
    if not job.notify:
        raise Conflict(
            f"The job {job.name} notifies nobody in {scope.environment.name}. "
            "Give it `notify: {webhook: SECRET}` in lakana.yaml, and deploy."
        )
    fake = NotificationEntry(
        *(clock.new_id(), Occasion.TEST, job.notify, deployment.repository, job.name),
        run_id="test-run",
        commit_sha=None,
        trigger=Trigger.MANUAL,
        status=RunStatus.FAILED,
        created_at=clock.now(),
        failed_tasks=("example.test_table",),
    )
    facts = {"repository": deployment.repository, "delivery_id": fake.id}
    scope.environment.log.commit(
        lambda t: events.audit(t, Event.JOB_NOTIFY_TESTED, scope.caller.name, job.name, **facts)
    )
    state, result = delivery.send(scope, fake, [FailedCheck("example.test_table/test_check")])
    return NotifyTest(job.name, job.notify.webhook, fake.id, state, result)


def _existing(
    scope: Scope, deployment: Deployment, job: Job, now: datetime
) -> tuple[JobState, str | None]:
    if jobs.entry(scope.state, deployment.repository, job.name).paused:
        return JobState.PAUSED, None
    if not (job.schedule or job.when_changed):
        return JobState.MANUAL, None
    if not deployment.run_as:
        mend = describing.how_to_bind(scope, deployment.repository)
        return JobState.NO_RUN_PRINCIPAL, f"To give it a run principal: {mend}"
    try:
        requests.as_principal(scope, deployment.run_as)
    except LakanaError as error:
        return JobState.RUN_PRINCIPAL_UNUSABLE, str(error)
    if not job.schedule:
        return JobState.ON_CHANGE, None
    if not (due := schedules.pending(scope.state, deployment, job, now)):
        return JobState.SCHEDULED, None
    since = f"Due since {due.since:%Y-%m-%d %H:%M} UTC"
    if schedules.must_wait(scope.environment, scope.state, deployment, job):
        return JobState.WAITING, f"{since}, and waits for another run to end."
    return JobState.SCHEDULED, f"{since}. The next `lakana worker` starts it."
