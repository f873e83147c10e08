"""Another writer's Iceberg table: its current metadata file, and where its files lie now."""

import posixpath
import re
from collections.abc import Callable

from lakana import storage
from lakana.errors import NotFound, ValidationError
from lakana.tables import metadata, scan
from lakana.tables.metadata import Metadata
from lakana.tables.scan import Scan

_METADATA_FILE = re.compile(r"([^/]+?)(?:\.gz)?\.metadata\.json(?:\.gz)?")
_NUMBERED = re.compile(r"v?([0-9]+)(?:-.*)?")
_UNCOMMITTED = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""What a Hadoop table's next file is called until it is renamed."""
_STAGE_FIRST = re.compile(r"[0-9]{13}-[0-9a-f]{16}-[0-9a-f]{16}")
"""Lakana's first release put a time first. Any file with a real number came after those."""


class BadTable(ValidationError):
    """The catalog has no such table, as opposed to giving no answer."""


def is_metadata_file(location: str) -> bool:
    return location.endswith((".json", ".json.gz"))


def folder_of(location: str) -> str:
    """The table's folder, given that, its metadata folder or a metadata file."""
    folder = location.rpartition("/")[0] if is_metadata_file(location) else location
    return folder.removesuffix("/metadata")


def read(name: str, location: str, permitted: Callable[[str], str]) -> tuple[Metadata, Scan]:
    """The table as it is now. `permitted` sees each path before it is read."""

    def decode(path: str) -> Metadata:
        if (data := storage.at(path).get(permitted(path))) is None:
            raise NotFound(f"{name} is read from {path}, and there is no such file. Check it.")
        return metadata.decode(path, data)

    folder, current = folder_of(permitted(location)), location
    if not is_metadata_file(location):
        current = _current_metadata(location, decode)
    table = decode(current)
    # A metadata file kept apart from its table says nothing of where the table lies.
    in_place = current.startswith(folder + "/metadata/")

    def locate(path: str) -> str:
        return permitted(_relocated(path, table, folder) if in_place else storage.local(path))

    return table, scan.external_scan(name, table, None, locate)


def _current_metadata(location: str, decode: Callable[[str], Metadata]) -> str:
    """The file that the folder's hint names, else the one with the highest number."""
    folder, store = folder_of(location) + "/metadata", storage.at(location)
    stems = {
        file.location: match[1]
        for file in store.list(folder)
        if (match := _METADATA_FILE.fullmatch(file.location.removeprefix(folder + "/")))
        and not _UNCOMMITTED.fullmatch(match[1])
    }
    if not stems:
        raise NotFound(
            f"There is no Iceberg table at {location}: {folder} has no metadata file. "
            "Give the table's folder, or its .metadata.json file."
        )
    numbers = {
        path: (not _STAGE_FIRST.fullmatch(stem), int(match[1]))
        for path, stem in stems.items()
        if (match := _NUMBERED.fullmatch(stem))
    }
    hint = (store.get(f"{folder}/version-hint.text") or b"").decode(errors="replace").strip()
    # A file named vN is committed by being made, so a hint can only lag behind it. Other names
    # are written before their commit, and only the hint tells which was committed.
    for path, stem in stems.items():
        is_named = hint in (stem, stem.removeprefix("v"), posixpath.basename(path))
        if is_named and not re.fullmatch("v[0-9]+", stem):
            return path
    highest = max(numbers.values(), default=None)
    newest = [path for path in stems if numbers.get(path) == highest]
    others = [] if hint else [path for path in stems if path not in numbers and numbers]

    def age(path: str) -> tuple[int, int]:
        table = decode(path)
        return table.last_sequence_number, table.last_updated_ms

    newest += [path for path in others if age(path) > age(newest[0])]
    if len(newest) > 1:
        raise NotFound(
            f"Either {newest[0]} or {posixpath.basename(newest[1])} may be the table's newest "
            "metadata file, and only its catalog knows which was committed. Give that file, or "
            "read through the catalog (`catalogs:` in lakana.yaml)."
        )
    return newest[0]


def _relocated(path: str, table: Metadata, folder: str) -> str:
    """A table that was copied, or written with relative paths, names its old folder."""
    path, old = storage.local(path), storage.local(table.location).rstrip("/")
    if path.startswith(old + "/"):
        return folder + path.removeprefix(old)
    if ":" in path or posixpath.isabs(path) or ":" in old or posixpath.isabs(old):
        return path
    scheme, separator, rest = folder.rpartition("://")
    return scheme + separator + posixpath.normpath(f"{rest}/{posixpath.relpath(path, old)}")
