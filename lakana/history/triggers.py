"""What a job's runs have answered already: changes of the tables that it watches, and keys."""

from collections.abc import Container

from msgspec.structs import replace

from lakana import names
from lakana.errors import Conflict
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.history.runs import RunEntry
from lakana.lake.state import Keyspace, State, Transaction
from lakana.project.manifest import Job
from lakana.records import Stored
from lakana.tables import entries, metadata
from lakana.tables.metadata import RUN_ID

_REMEMBERED = 20
Seen = dict[str, tuple[str, int | None]]
"""By the key of a table's name, its id and its snapshot."""


class Answered(Stored, frozen=True):
    seen: Seen = {}
    files: str = ""
    """A hash of the files that were waiting when they last started a run."""
    runs: tuple[str, ...] = ()
    """The job's last runs, whose writes start nothing."""
    keys: dict[str, str] = {}
    """The last keys with their runs, so that two who give one at once cannot both start a run."""


ANSWERED = Keyspace("job_trigger", Answered)


class AlreadyStarted(Conflict):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"The run {run_id} has that key already.")
        self.run_id = run_id


def answered(state: State, repository: str, job: str) -> Answered:
    return state.get(ANSWERED, names.key(f"{repository}/{job}")) or Answered()


def put(transaction: Transaction, repository: str, job: str, entry: Answered) -> None:
    if entry != answered(transaction.state, repository, job):
        transaction.put(ANSWERED, names.key(f"{repository}/{job}"), entry)


def watched(state: State, job: Job) -> Seen:
    """The tables as they stand. A view stands for those that it reads."""
    found, keys = Seen(), list(map(names.key, job.when_changed))
    for key in keys:
        if (entry := entries.lookup(state, key)) and entry.view:
            keys += {names.key(use.name) for use in entry.view.query.tables}.difference(keys)
        elif entry and entry.snapshot_id:
            found[key] = entry.id, entry.snapshot_id
    return found


def has_changes(state: State, job: Job, before: Answered, builds: Container[str]) -> bool:
    """Whether someone else has changed the rows of a table since the job's last run was made."""
    for key, now in watched(state, job).items():
        entry, last = entries.lookup(state, key), before.seen.get(key, ("", None))
        if now == last or not entry or not entry.metadata_location:
            continue
        table = metadata.read(entry.metadata_location)
        snapshot = table.snapshot(entry.snapshot_id)
        while snapshot and snapshot.snapshot_id != last[1]:
            summary = snapshot.summary
            is_others = summary.get(RUN_ID) not in before.runs and summary["operation"] != "replace"
            if is_others and any(
                value != "0" and name.startswith(("added-", "deleted-", "removed-"))
                for name, value in summary.items()
            ):
                return True
            parent = snapshot.parent_snapshot_id
            snapshot = table.snapshot(parent)
            has_gap = not snapshot and parent not in (None, last[1])
            # Expired snapshots are someone else's, unless the job may have written them.
            if has_gap and key not in builds and entry.compacted_from != last[1]:
                return True
    return False


def deployed(transaction: Transaction, before: Deployment | None, after: Deployment) -> None:
    """A table that comes to be watched counts from now."""
    earlier = {j.name: j for j in before.jobs} if before and before.run_as else {}
    for job in (job for job in after.jobs if job.when_changed and after.run_as):
        state = transaction.state
        entry = answered(state, after.repository, job.name)
        kept = watched(state, earlier[job.name]) if job.name in earlier else {}
        fresh = {key: now for key, now in watched(state, job).items() if key not in kept}
        put(transaction, after.repository, job.name, replace(entry, seen=entry.seen | fresh))


def run_created(transaction: Transaction, run: RunEntry, name: str) -> None:
    state = transaction.state
    entry = answered(state, run.repository, name)
    if run.run_key:
        if run.run_key in entry.keys:
            raise AlreadyStarted(entry.keys[run.run_key])
        keys = [*entry.keys.items(), (run.run_key, run.id)]
        entry = replace(entry, keys=dict(keys[-_REMEMBERED:]))
    deployment = state.get(DEPLOYMENTS, names.key(run.repository))
    for job in deployment.jobs if deployment else ():
        if job.when_changed and names.key(job.name) == names.key(name):
            seen = entry.seen if run.resumed_from_run_id else watched(state, job)
            entry = replace(entry, seen=seen, runs=(*entry.runs, run.id)[-_REMEMBERED:])
    put(transaction, run.repository, name, entry)
