"""Files in a folder or in an object store, behind one interface.

A new kind of storage is a module whose `store()` gives an `ObjectStore`, and a line of `SCHEMES`.
"""

import importlib
import os
import re
import zlib
from typing import cast

from lakana.errors import LakanaError
from lakana.records import Record
from lakana.storage.folder import FolderStore
from lakana.storage.store import DiskFull, Listed, Missing, ObjectStore, Refused, Store

__all__ = ["DiskFull", "Listed", "Missing", "Refused", "Store"]


class Scheme(Record, frozen=True):
    module: str
    """Imported on first use, so that a lake in a folder pays for no cloud's library."""
    aliases: tuple[str, ...] = ()
    """Other writers' names for the scheme. The first is Hadoop's."""


SCHEMES = {"s3": Scheme("lakana.storage.s3", ("s3a", "s3n"))}


def is_remote(location: str) -> bool:
    scheme, separator, _ = location.partition("://")
    return bool(separator) and scheme in SCHEMES


def names_a_bucket(location: str) -> bool:
    return is_remote(location) and bool(re.fullmatch(r"\w+://[\w.-]+(/.*)?", location))


def address_forms() -> str:
    """How a remote location is written, for a message."""
    return " or ".join(f"{scheme}://bucket/prefix" for scheme in SCHEMES)


def uri(location: str) -> str:
    """The location as Iceberg's files spell it. Some readers insist on a scheme.

    Readers do not agree on how to read `#`, `?` and `%` in one, so such a path stays bare.
    """
    return (
        "file://" + location
        if location.startswith("/") and not set("#?%") & set(location)
        else location
    )


def local(location: str) -> str:
    """The reverse of `uri`, for other writers' spellings too."""
    scheme, _, rest = location.partition(":")
    if scheme == "file":
        return "/" + rest.lstrip("/")
    return next((f"{n}:{rest}" for n, s in SCHEMES.items() if scheme in s.aliases), location)


def hadoop(location: str) -> str:
    """The location as Spark spells it."""
    if not is_remote(path := local(location)):
        return "file:" + path
    scheme, _, rest = path.partition(":")
    return f"{next(iter(SCHEMES[scheme].aliases), scheme)}:{rest}"


def at(location: str) -> Store:
    """The store that holds the location."""
    return remote(location) if is_remote(location) else FolderStore()


def remote(location: str) -> ObjectStore:
    module = importlib.import_module(SCHEMES[location.partition(":")[0]].module)
    return cast(ObjectStore, module.store())


def read(location: str) -> bytes:
    data = at(location).get(location)
    if data is None:
        raise Missing(location)
    return data


def read_gzipped(location: str) -> bytes:
    try:
        return zlib.decompress(read(location), wbits=31)
    except zlib.error as error:
        raise LakanaError(f"{location} is damaged ({error}). Restore it from a backup.") from None


def is_inside(location: str, folder: str) -> bool:
    """Whether the location is the folder or lies under it, once links and `..` are followed."""
    if is_remote(location):
        if ".." in location.split("/"):
            return False
    elif not is_remote(folder):
        location, folder = os.path.realpath(location), os.path.realpath(folder)
    return (location + "/").startswith(folder.rstrip("/") + "/")
