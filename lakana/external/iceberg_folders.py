"""Another writer's Iceberg table: its current metadata file, and where its files lie now."""

import re

from lakana import storage
from lakana.errors import NotFound, ValidationError
from lakana.tables.metadata import Metadata

_METADATA_FILE = re.compile(r"v?([0-9]+)(?:-[^/]*)?(?:\.gz)?\.metadata\.json(?:\.gz)?")


class BadTable(ValidationError):
    """The catalog has no such table, as opposed to giving no answer."""


def is_metadata_file(location: str) -> bool:
    return location.endswith((".json", ".json.gz"))


def folder_of(location: str) -> str:
    """The table's folder, given that, its metadata folder or a metadata file."""
    folder = location.rpartition("/")[0] if is_metadata_file(location) else location
    return folder.removesuffix("/metadata")


def current_metadata(location: str) -> str:
    """The file itself, or the one with the highest number in the table's folder."""
    if is_metadata_file(location):
        return location
    folder, store = folder_of(location) + "/metadata", storage.at(location)
    numbered = [
        (int(match[1]), file.location)
        for file in store.list(folder)
        if (match := _METADATA_FILE.fullmatch(file.location.removeprefix(folder + "/")))
    ]
    if not numbered:
        raise NotFound(
            f"There is no Iceberg table at {location}: {folder} has no numbered metadata file. "
            "Give the table's folder, or its .metadata.json file."
        )
    hint = (store.get(f"{folder}/version-hint.text") or b"").decode(errors="replace").strip()
    # A file named vN is committed by being made, so a hint can only lag behind it. Other names
    # are written before their commit, and only the hint tells which was committed.
    named = [path for _, path in numbered if hint and path.startswith(f"{folder}/{hint}.")]
    if named and not hint.startswith("v"):
        return named[0]
    newest = [path for number, path in numbered if number == max(numbered)[0]]
    if len(newest) > 1:
        raise NotFound(
            f"{folder} has {len(newest)} metadata files with its highest number, and only the "
            "table's catalog knows which was committed. Give that file, or read through the "
            "catalog (`catalogs:` in lakana.yaml)."
        )
    return newest[0]


def relocated(path: str, table: Metadata, folder: str) -> str:
    """A table that was copied, or written with relative paths, names its old folder."""
    path, old = storage.local(path), storage.local(table.location).rstrip("/")
    return folder + path.removeprefix(old) if path.startswith(old + "/") else path
