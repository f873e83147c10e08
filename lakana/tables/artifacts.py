"""An artifact's versions in storage. Each is a folder of numbered files, and an index of them."""

import hashlib
import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lakana import clock, storage
from lakana.errors import LakanaError, ValidationError
from lakana.records import Stored
from lakana.storage.folder import explained
from lakana.storage.scratch import Scratch
from lakana.tables.entries import ArtifactVersion

_CHUNK_BYTES = 4 * 2**20
_EARLIER = 100


class _File(Stored, frozen=True):
    path: str
    sha256: str


class _Index(Stored, frozen=True):
    files: tuple[_File, ...]
    earlier: tuple[ArtifactVersion, ...] = ()
    """The versions just before it, the latest first. The index of the last has more."""


def store(
    home: str,
    stage: str,
    files: Mapping[str, Path],
    *,
    run_id: str,
    is_one_file: bool,
    previous: ArtifactVersion | None,
) -> ArtifactVersion:
    """Write the next version, to which nothing points yet."""
    version = ArtifactVersion(
        previous.number + 1 if previous else 1,
        run_id,
        clock.now(),
        f"{home}/{stage}-{clock.new_id()}",
        sum(file.stat().st_size for file in files.values()),
        len(files),
        next(iter(files)) if is_one_file else None,
    )
    earlier = (previous, *_index(previous).earlier) if previous else ()
    index = _Index(
        tuple(_File(path, _digest(file)) for path, file in files.items()),
        earlier if len(earlier) <= _EARLIER else earlier[:1],
    )
    contents: list[bytes | Path] = [msgspec.json.encode(index), *files.values()]
    storage.at(home).put(dict(zip(own_locations(version), contents, strict=True)))
    return version


def versions(
    latest: ArtifactVersion, first: int, locate: Callable[[str], str] = str
) -> Iterator[ArtifactVersion]:
    """It and those before it, back to the number `first`. `locate` says where a folder lies now."""
    found: tuple[ArtifactVersion, ...] = (latest,)
    while found := _moved(found, locate):
        yield from (version for version in found if version.number >= first)
        found = _index(found[-1]).earlier if found[-1].number > first else ()


def locations(latest: ArtifactVersion, first: int) -> Iterator[str]:
    """Every file of those versions."""
    return itertools.chain.from_iterable(map(own_locations, versions(latest, first)))


def digests(version: ArtifactVersion) -> list[str]:
    """The SHA-256 of each of its files."""
    return [file.sha256 for file in _index(version).files]


def index_moved(version: ArtifactVersion, locate: Callable[[str], str]) -> bytes:
    """Its index, for a lake in which the folders lie elsewhere."""
    index = _index(version)
    return msgspec.json.encode(replace(index, earlier=_moved(index.earlier, locate)))


def chunks(version: ArtifactVersion) -> Iterator[tuple[str, bytes]]:
    """Each file's path with its content, in one piece or more."""
    for file, location in zip(_index(version).files, own_locations(version)[1:], strict=True):
        with Scratch() as folder:
            storage.at(location).download(location, copy := folder / "copy")
            if _digest(copy) != file.sha256:
                raise LakanaError(f"{location} is damaged. Restore it from a backup.")
            with copy.open("rb") as content:
                yield file.path, content.read(_CHUNK_BYTES)
                while data := content.read(_CHUNK_BYTES):
                    yield file.path, data


def save(pieces: Iterable[tuple[str, bytes]], folder: Path) -> list[str]:
    """Write the files into the folder, once all have arrived. Returns their paths in it."""
    with explained(str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        folder, arrived = folder.resolve(), dict[str, Path]()
        with tempfile.TemporaryDirectory(prefix=".lakana-", dir=folder) as drafts:
            for path, own in itertools.groupby(pieces, itemgetter(0)):
                if not stays_inside(path) or (folder / path).resolve() != folder / path:
                    raise ValidationError(
                        f"The file {path!r} would be written outside {folder}, or through a "
                        "symbolic link. Nothing was written. Choose an empty folder."
                    )
                arrived[path] = Path(drafts, str(len(arrived)))
                with arrived[path].open("wb") as draft:
                    draft.writelines(data for _, data in own)
            for path, whole in arrived.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                whole.replace(folder / path)
    return list(arrived)


def stays_inside(path: str) -> bool:
    """Whether the path is text that, joined to a folder, names something in that folder."""
    return not re.search("[\0\ud800-\udfff]", path) and {"", ".", ".."}.isdisjoint(path.split("/"))


def own_locations(version: ArtifactVersion) -> list[str]:
    """The index first. Each name begins with the stage, as the folder's does."""
    prefix = f"{version.folder}/{version.folder.rpartition('/')[2]}"
    return [f"{prefix}-{name}" for name in ("index.json", *range(version.file_count))]


def _moved(
    found: Iterable[ArtifactVersion], locate: Callable[[str], str]
) -> tuple[ArtifactVersion, ...]:
    return tuple(replace(version, folder=locate(version.folder)) for version in found)


def _index(version: ArtifactVersion) -> _Index:
    location = own_locations(version)[0]
    try:
        return msgspec.json.decode(storage.read(location), type=_Index)
    except ValueError as error:
        raise LakanaError(f"{location} is damaged ({error}). Restore it from a backup.") from error


def _digest(file: Path) -> str:
    with explained(str(file)), file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
