"""`lake verify`: reading every file that the lake needs, and naming those that cannot be read."""

import gzip
import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from lakana import storage
from lakana.backup.relocation import under
from lakana.errors import AuthenticationError, LakanaError, Unavailable
from lakana.history import deployments
from lakana.history.system import FOLDED
from lakana.lake.lake import ENVIRONMENTS, Environment, Lake
from lakana.lake.log import Log
from lakana.lake.state import Entry, State
from lakana.results.maintenance import FileFault, FileProblem, Verification
from lakana.storage import patience
from lakana.storage.scratch import Scratch
from lakana.tables import artifacts, checksums, manifests, metadata
from lakana.tables.entries import TABLES, ArtifactVersion
from lakana.tables.extra_files import extra_files
from lakana.tables.manifests import DataFile, ManifestFile

T = TypeVar("T")
_THREADS, _MOST_GAPS = 8, 1000


def verify(root: str) -> Verification:
    """A file that a writer deleted meanwhile is needed no more, as a second look then shows."""
    first = _Walk(Lake(root), set())
    if not first.problems:
        return Verification(root, len(first.seen), ())
    second = _Walk(Lake(root), first.sound)
    lasting = (each for path, each in sorted(second.problems.items()) if path in first.problems)
    return Verification(root, len(second.seen), tuple(lasting))


class _Walk:
    """Nothing comes from a cache, and every file is read under the lake's own root."""

    def __init__(self, lake: Lake, sound: set[str]) -> None:
        self._lake, self.sound = lake, sound
        self.seen: set[str] = set()
        self.problems: dict[str, FileProblem] = {}
        state = self._log(lake.log, "the lake's log")
        if not state.position and not self.problems:
            raise lake.missing()
        self._tables(state, "the lake")
        for environment in map(lake.open, state.all(ENVIRONMENTS)):
            own = self._log(environment.log, f"the log of {environment.name}")
            self._tables(own, environment.name)
            self._projects(environment, own)

    def _log(self, log: Log, user: str) -> State:
        witnessed = log.last_witnessed()
        listed = (f.location for f in self._lake.store.list(f"{log.folder}/entries"))
        stems = (Path(location).stem for location in listed if location.endswith(".json"))
        present = {int(stem) for stem in stems if stem.isdecimal()}
        # A damaged head can give any number.
        absent = (n for n in range(1, max([witnessed, *present]) + 1) if n not in present)
        places = map(log.entry_location, sorted({*present, *itertools.islice(absent, _MOST_GAPS)}))
        before = len(self.problems)
        self._leaves(user, dict.fromkeys(places, _check_entry))
        if len(self.problems) == before:
            self._attempt(f"{log.folder}/checkpoints", user, lambda _: log.replayed())
        try:
            return log.refresh()
        except (Unavailable, AuthenticationError):
            raise
        except LakanaError:
            return State()

    def _tables(self, state: State, place: str) -> None:
        for name, folded in state.items(FOLDED):
            self._table(folded.metadata_location, f"system.{name} in {place}")
        for entry in state.all(TABLES):
            user = f"{entry.name} in {place}"
            if entry.metadata_location:
                self._table(entry.metadata_location, user)
            if entry.artifact:
                self._artifact(entry.artifact, entry.first_version, user)

    def _table(self, location: str, user: str) -> None:
        table = self._attempt(
            self._own(location), user, lambda f: metadata.decode(f, storage.read(f))
        )
        leaves: dict[str, Callable[[str], object]] = {}
        for snapshot in table.snapshots if table else ():
            assert table
            for path in map(self._own, extra_files(table, snapshot)):
                leaves[path] = _check_parquet if path.endswith(".parquet") else _check_state
            listed = self._attempt(self._own(snapshot.manifest_list), user, manifests.read_list)
            for manifest in listed or ():
                files = self._attempt(
                    self._own(manifest.manifest_path), user, partial(_files_in, manifest)
                )
                leaves |= {self._own(f.path): partial(_check_data, f) for f in files or ()}
        for described in (*table.statistics, *table.partition_statistics) if table else ():
            leaves[self._own(described["statistics-path"])] = storage.read
        self._leaves(user, leaves)

    def _artifact(self, latest: ArtifactVersion, first: int, user: str) -> None:
        """The index that fails may be the one that lists the earlier versions."""
        for version in artifacts.versions(latest, first, self._own):
            index, *files = artifacts.own_locations(version)
            read = partial(artifacts.digests, version)
            if (digests := self._attempt(index, user, lambda _, read=read: read())) is None:  # type: ignore[misc]
                return
            pairs = zip(files, digests, strict=True)
            self._leaves(user, {file: partial(_check_digest, digest) for file, digest in pairs})

    def _projects(self, environment: Environment, state: State) -> None:
        for deployment in state.all(deployments.DEPLOYMENTS):
            user = f"the project {deployment.repository} in {environment.name}"
            for version_id in (deployment.version_id, *deployment.earlier):
                location = deployments.version_location(environment, version_id)
                version = self._attempt(location, user, _read_version)
                blobs = version.manifest.files.values() if version else ()
                self._leaves(
                    user,
                    {
                        deployments.blob_location(environment, d): partial(_check_digest, d)
                        for d in blobs
                    },
                )

    def _own(self, path: str) -> str:
        return under(self._lake.root, path)

    def _leaves(self, user: str, checks: dict[str, Callable[[str], object]]) -> None:
        self.seen.update(self.sound.intersection(checks))
        with patience.pool(_THREADS) as pool:
            list(pool.map(lambda path: self._attempt(path, user, checks[path]), checks))
        self.sound.update(checks.keys() - self.problems.keys())

    def _attempt(self, path: str, user: str, read: Callable[[str], T]) -> T | None:
        """None if the file has been seen before, or cannot be read."""
        if path in self.seen:
            return None
        self.seen.add(path)
        try:
            return read(path)
        except (Unavailable, AuthenticationError):
            raise
        except storage.Missing:
            self.problems[path] = FileProblem(path, FileFault.MISSING, user)
        except (LakanaError, ValueError, OSError, EOFError, zlib.error):
            self.problems[path] = FileProblem(path, FileFault.DAMAGED, user)
        return None


def _files_in(manifest: ManifestFile, location: str) -> list[DataFile]:
    return list(manifests.stream(msgspec.structs.replace(manifest, manifest_path=location)))


def _read_version(location: str) -> deployments.Version:
    return msgspec.json.decode(storage.read(location), type=deployments.Version)


def _check_entry(location: str) -> None:
    msgspec.json.decode(storage.read(location), type=Entry)


def _check_state(location: str) -> None:
    gzip.decompress(storage.read(location))


def _check_digest(digest: str, location: str) -> None:
    with _on_disk(location) as file, file.open("rb") as content:
        if hashlib.file_digest(content, "sha256").hexdigest() != digest:
            raise ValueError


def _check_data(described: DataFile, location: str) -> None:
    if described.format == "PARQUET":
        _check_parquet(location, (described.size, described.rows))
    else:
        storage.at(location).modified_at(location)


def _check_parquet(location: str, size_and_rows: tuple[int, int] | None = None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _on_disk(location) as file:
        if checksums.is_changed(location, file):
            raise ValueError
        try:
            with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
                rows = sum(map(len, parquet.iter_batches()))
        except pa.ArrowException as error:
            raise ValueError from error
        if size_and_rows not in (None, (file.stat().st_size, rows)):
            raise ValueError


@contextmanager
def _on_disk(location: str) -> Iterator[Path]:
    if not storage.is_remote(location) and Path(location).is_file():
        yield Path(location)
        return
    with Scratch() as folder:
        storage.at(location).download(location, folder / "file")
        yield folder / "file"
