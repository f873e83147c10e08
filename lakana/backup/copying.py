"""`lake copy` and `lake adopt`: first the files, then one commit to each log, then the clearing.

Nothing is written to the source. If its writers delete a file that is still to be copied, the copy
goes on from their later state.
"""

import hashlib
from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from lakana import clock, storage
from lakana.backup.relocation import Relocation
from lakana.errors import Conflict, ValidationError
from lakana.history import jobs
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.history.fold import LEFT_OVER, OLDEST_READ
from lakana.history.notifications import NOTIFICATIONS
from lakana.history.runs import RUNS
from lakana.history.system import FOLDED
from lakana.lake.lake import ENVIRONMENTS, IDENTITY, RETIRED, Lake
from lakana.lake.log import Log
from lakana.lake.state import Keyspace, State, Transaction
from lakana.maintenance import logs
from lakana.maintenance.references import Census
from lakana.query.activity import VIEWED
from lakana.records import Record
from lakana.results.maintenance import LakeCopy
from lakana.results.runs import RunStatus
from lakana.runs import lifecycle
from lakana.tables.entries import TABLES
from lakana.tables.staging import HOLDS

_AS_COPIED = Keyspace("as_copied", str)
"""In a copy's logs: a digest of the state that was copied, which shows any later change."""
_BY = "by"
"""The key there of a random id for each copy."""
_MOVED_BY_READING = {space.name for space in (FOLDED, OLDEST_READ, LEFT_OVER, VIEWED, _AS_COPIED)}
_ORIGIN = "log/copy-of"
_TRIES = 20


class _Taken(Record, frozen=True):
    """The states that the target's logs are to have."""

    lake: State
    environments: dict[str, State]
    """By id."""

    def by_folder(self, root: str) -> Iterator[tuple[str, State]]:
        """The lake's own log is the last, as it makes the others a lake."""
        for environment_id, state in self.environments.items():
            yield f"{root}/environments/{environment_id}/log", state
        yield f"{root}/log", self.lake


def copy(source: Lake, target: Lake) -> LakeCopy:
    copied = _copied_so_far(source, target) if _prepare(source, target) else {}
    present = {file.location: file.size for file in target.store.list(target.root)}
    written: dict[str, int] = {}
    for tries_left in reversed(range(_TRIES)):
        census, relocation = Census(source), Relocation(source.root, target.root, present | written)
        try:
            taken = _relocated(source, target.root, census, relocation)
            break
        except storage.Missing:
            if not tries_left or _positions(Census(source)) == _positions(census):
                raise
        finally:
            written |= relocation.written
    opened = [Log(folder, target.store) for folder, _ in taken.by_folder(target.root)]
    for log, (_, state) in zip(opened, taken.by_folder(target.root), strict=True):
        _become(log, state, copied.get(log.folder, ""))
    folders = (*(f"{log.folder}/" for log in opened), f"{target.root}/log/")
    stale = [
        f for f in present | written if f not in relocation.needed and not f.startswith(folders)
    ]
    target.store.delete(stale)
    for log in opened:  # earlier entries may hold what has been erased since
        logs.empty_all(log, target.store)
    return _result(target, taken, relocation, written, len(stale))


def adopt(lake: Lake) -> LakeCopy:
    """Rewrite the paths of a lake that was moved or copied by other means, where it lies."""
    if not lake.made_at:
        raise Conflict(f"The lake {lake.root} is where it was made, so there is nothing to adopt.")
    present = {file.location: file.size for file in lake.store.list(lake.root)}
    relocation = Relocation(lake.root, lake.root, present)
    taken = _relocated(lake, lake.root, Census(lake), relocation)
    lake.store.delete([f"{lake.root}/{_ORIGIN}"])
    for folder, state in taken.by_folder(lake.root):
        _become(Log(folder, lake.store), state, None)
    lake.refresh()
    return _result(lake, taken, relocation, relocation.written, 0)


def _prepare(source: Lake, target: Lake) -> bool:
    """Whether the target has been copied to before. If not, it must be empty."""
    if storage.is_inside(target.root, source.root) or storage.is_inside(source.root, target.root):
        raise ValidationError(
            f"{target.root} is the lake {source.root}, lies inside it or holds it. "
            "Give a folder or a prefix of its own."
        )
    identity, marker = source.log.state.get(IDENTITY), f"{target.root}/{_ORIGIN}"
    origin = f"{identity and identity.id} {source.root}\n".encode()
    if target.store.get(marker) == origin:
        return True
    if any(not file.location.startswith(f"{marker}.") for file in target.store.list(target.root)):
        raise Conflict(
            f"{target.root} is not empty, and is no earlier copy of this lake. "
            "Give an empty folder or prefix."
        )
    target.store.replace(marker, origin)
    return False


def _copied_so_far(source: Lake, target: Lake) -> dict[str, str]:
    """By folder, which copy wrote each of the target's logs. None may have been changed since."""
    entries = (*target.refresh().all(ENVIRONMENTS), *source.log.state.all(ENVIRONMENTS))
    found = {}
    for log in dict.fromkeys((target.log, *(target.open(entry).log for entry in entries))):
        _require_unchanged(log, state := log.refresh())
        found[log.folder] = state.get(_AS_COPIED, _BY) or ""
    return found


def _relocated(source: Lake, root: str, census: Census, relocation: Relocation) -> _Taken:
    listed = [entry.id for entry in census.lake.all(ENVIRONMENTS)]
    states = [census.lake, *map(census.states.__getitem__, listed)]
    changes = [Transaction(state) for state in states]
    for change in changes:  # first, as each fold deletes files of the system tables
        for name, folded in change.state.items(FOLDED):
            superseded = tuple(tuple(map(relocation.place, each)) for each in folded.superseded)
            location = relocation.table(folded.metadata_location)
            change.put(
                FOLDED, name, replace(folded, metadata_location=location, superseded=superseded)
            )
    for change in changes:
        for key, entry in change.state.items(TABLES):
            if entry.metadata_location:
                entry = replace(entry, metadata_location=relocation.table(entry.metadata_location))
            if entry.artifact:
                entry = replace(
                    entry, artifact=relocation.artifact(entry.artifact, entry.first_version)
                )
            change.put(TABLES, key, entry)
    for environment_id in listed:
        found = (
            f.location for f in source.store.list(f"{source.folder_of(environment_id)}/projects")
        )
        whole = (location for location in found if not location.endswith(".tmp"))
        relocation.copy({f: root + f.removeprefix(source.root) for f in whole})
    if identity := census.lake.get(IDENTITY):
        changes[0].put(IDENTITY, "", replace(identity, root=root))
    for key, _ in census.lake.items(RETIRED) if root != source.root else ():
        changes[0].delete(RETIRED, key)
    lake, *others = (_at_rest(_after(change)) for change in changes)
    return _Taken(lake, dict(zip(listed, others, strict=True)))


def _at_rest(state: State) -> State:
    """The state with nothing for a worker to do, which the original's worker may be doing."""
    for run in state.all(RUNS):
        change = Transaction(state)
        lifecycle.end(
            change, run.id, RunStatus.CANCELLED, "It was active when the lake was copied."
        )
        state = _after(change)
    change = Transaction(state)
    for key, _ in state.items(NOTIFICATIONS):
        change.delete(NOTIFICATIONS, key)
    for key, _ in state.items(HOLDS):
        change.delete(HOLDS, key)
    for key, deployment in state.items(DEPLOYMENTS):
        change.put(DEPLOYMENTS, key, replace(deployment, mirror=None, mirror_catalog=None))
        for name in _self_starting(deployment):
            entry = jobs.entry(state, deployment.repository, name)
            jobs.put(change, deployment.repository, name, replace(entry, paused=True))
    return _after(change)


def _self_starting(deployment: Deployment) -> list[str]:
    return [job.name for job in deployment.jobs if job.schedule or job.when_changed]


def _after(change: Transaction) -> State:
    return change.state.after(change.entry(), change.state.position + 1)


def _become(log: Log, wanted: State, copied: str | None) -> None:
    """A copy builds on the one that it found, `copied`. Another since may have deleted files."""

    def begin(transaction: Transaction) -> None:
        if not transaction.state.position:  # a first entry is never emptied, so it has no rows
            transaction.put(_AS_COPIED, "", _digest(State()))

    def decide(transaction: Transaction) -> None:
        if copied is not None:
            _require_unchanged(log, transaction.state)
            if (transaction.state.get(_AS_COPIED, _BY) or "") != copied:
                raise Conflict(f"Another copy has written {log.folder} meanwhile. Copy again.")
        transaction.become(wanted)
        transaction.put(_AS_COPIED, "", _digest(wanted))
        transaction.put(_AS_COPIED, _BY, clock.new_id())

    log.commit(begin)
    log.commit(decide)
    log.write_head()


def _require_unchanged(log: Log, state: State) -> None:
    if state.position and state.get(_AS_COPIED) != _digest(state):
        raise Conflict(
            f"The copy has been changed since it was made ({log.folder}), and to copy again would "
            "undo that. Give an empty folder or prefix."
        )


def _digest(state: State) -> str:
    records = state.checkpoint().records
    own = sorted(
        (space, key, bytes(raw))
        for space in records.keys() - _MOVED_BY_READING
        for key, raw in records[space].items()
    )
    return hashlib.sha256(msgspec.json.encode(own)).hexdigest()


def _positions(census: Census) -> list[int]:
    return [state.position for state in (census.lake, *census.states.values())]


def _result(
    target: Lake, taken: _Taken, relocation: Relocation, written: Mapping[str, int], deleted: int
) -> LakeCopy:
    paused = (
        f"{name} of {deployment.repository} in {entry.name}"
        for entry in taken.lake.all(ENVIRONMENTS)
        for deployment in taken.environments[entry.id].all(DEPLOYMENTS)
        for name in _self_starting(deployment)
    )
    counts = len(relocation.needed), len(written), sum(written.values()), deleted
    return LakeCopy(target.root, *counts, tuple(paused))
