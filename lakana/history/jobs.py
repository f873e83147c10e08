"""What the log remembers of a job. It outlives deploys, so that no time fires twice."""

from datetime import datetime

from msgspec.structs import replace

from lakana import names
from lakana.history import triggers
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.lake.state import Keyspace, State, Transaction
from lakana.project.manifest import Job
from lakana.records import Stored
from lakana.results.runs import RunStatus


class JobEntry(Stored, frozen=True):
    cursor: datetime | None = None
    """No scheduled time up to here fires any more. It only moves forward."""
    paused: bool = False
    last_run_id: str | None = None
    last_run_status: RunStatus | None = None
    failing: bool = False
    """A failure was reported, and no success since."""
    settled_through: datetime | None = None
    """No scheduled time up to here can be late any more: a success followed, or it was reported."""

    def past(self, moment: datetime) -> "JobEntry":
        return replace(self, cursor=max(self.cursor or moment, moment))


JOBS = Keyspace("job", JobEntry)


def entry(state: State, repository: str, name: str) -> JobEntry:
    return state.get(JOBS, _key(repository, name)) or JobEntry()


def put(transaction: Transaction, repository: str, name: str, job: JobEntry) -> None:
    transaction.put(JOBS, _key(repository, name), job)


def named(jobs: tuple[Job, ...], name: str) -> Job | None:
    return next((job for job in jobs if names.key(job.name) == names.key(name)), None)


def put_deployment(transaction: Transaction, after: Deployment, now: datetime) -> None:
    """A schedule that comes into force starts from now. One that stays keeps what it has missed."""
    before = transaction.state.get(DEPLOYMENTS, names.key(after.repository))
    transaction.put(DEPLOYMENTS, names.key(after.repository), after)
    triggers.deployed(transaction, before, after)
    for job in after.jobs:
        earlier = named(before.jobs, job.name) if before else None
        known = changed = entry(transaction.state, after.repository, job.name)
        is_new = not earlier or earlier.schedule != job.schedule
        if job.schedule and after.run_as and (is_new or not (before and before.run_as)):
            changed = changed.past(now)
        if job.expect_within and (is_new or not (earlier and earlier.expect_within)):
            changed = replace(changed, settled_through=now)
        if changed != known:
            put(transaction, after.repository, job.name, changed)


def _key(repository: str, name: str) -> str:
    return names.key(f"{repository}/{name}")
