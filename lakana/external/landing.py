"""The files that lie in a landing folder or prefix, as one listing shows them."""

import glob
import hashlib
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lakana import storage
from lakana.access.scope import Scope
from lakana.errors import ValidationError
from lakana.external import sources
from lakana.project.layout import is_litter
from lakana.records import Record
from lakana.storage import patterns
from lakana.storage.folder import explained

_UNFINISHED = re.compile(r"(?:^|/)(?:\.|_temporary/|_SUCCESS$)|\.(?:part|partial|crdownload)$")


class Landed(Record, frozen=True):
    location: str
    stamp: str
    """It differs once the file has been written again."""


class Landing(Record, frozen=True):
    root: str
    """The pattern's folders before its first wildcard, as they are written."""
    folder: str
    files: dict[str, Landed]
    """By path, spelled as the pattern is, so that it is the same in every checkout."""


def listed(scope: Scope, allowed: Sequence[str], pattern: str) -> Landing:
    """No file is opened. A pattern that names a folder stands for all that is under it."""
    if posixpath.normpath(pattern) in map(posixpath.normpath, allowed):
        pattern = pattern.rstrip("/") + "/"  # the folder above a source may not be listed
    root = re.split(r"[*?[]", pattern, maxsplit=1)[0]
    root = root[: root.rfind("/") + 1]
    folder, rest = sources.resolve(scope, allowed, root or "./")[1], pattern.removeprefix(root)
    folder = folder.rstrip("/") + "/"
    found = (_in_a_bucket if storage.is_remote(folder) else _in_a_folder)(folder, rest)
    files = {
        root + name: Landed(folder + name, stamp)
        for name, stamp in found
        if name == rest or not (is_litter(name) or _UNFINISHED.search(name))
    }
    return Landing(root, folder, files)


def fetch(scope: Scope, allowed: Sequence[str], file: Landed, copy: Path) -> str | None:
    """Copy the file, and give the hash of its bytes. None if it is gone or is being written."""
    location = file.location
    if not any(storage.is_inside(location, root) for root in sources.folders(scope, allowed)):
        raise ValidationError(f"{location} leads outside `sources:`. List its folder there.")
    sources.require_readable(scope, location)
    with suppress(storage.Missing):
        if storage.is_remote(location):
            storage.at(location).download(location, copy)
        elif not _copied_whole(file, copy):
            return None
        with copy.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    return None


def _copied_whole(file: Landed, copy: Path) -> bool:
    with explained(file.location), suppress(FileNotFoundError):
        shutil.copyfile(file.location, copy)
        return _stamp(os.stat(file.location)) == file.stamp
    return False


def _in_a_folder(folder: str, pattern: str) -> Iterator[tuple[str, str]]:
    if not pattern or os.path.isdir(folder + pattern):
        pattern = os.path.join(glob.escape(pattern), "**")
    for name in patterns.matching(folder, pattern):
        try:
            found = os.stat(folder + name)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise ValidationError(
                f"{folder}{name} cannot be read: {error.strerror}. Mend it, or move it away."
            ) from None
        if stat.S_ISREG(found.st_mode):
            yield name, _stamp(found)


def _stamp(found: os.stat_result) -> str:
    """A copy can be given its source's time of modification, but not its time of change."""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _in_a_bucket(folder: str, pattern: str) -> Iterator[tuple[str, str]]:
    from fsspec.utils import glob_translate

    fixed = re.split(r"[*?[]", pattern, maxsplit=1)[0]
    under = (f"{pattern}/**".lstrip("/"),) if fixed == pattern else ()
    matches = re.compile("|".join(map(glob_translate, filter(None, (pattern, *under))))).match
    for file in storage.remote(folder).starting_with(folder + fixed):
        if matches(name := file.location.removeprefix(folder)):
            yield name, f"{file.size} {file.tag or file.modified_at}"
