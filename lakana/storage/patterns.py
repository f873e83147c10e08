"""The paths that a pattern matches. `glob` would take a folder that it cannot read for empty."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from lakana.storage.folder import explained

_WILD = re.compile(r"[*?[]")


def matching(folder: str, pattern: str) -> Iterator[str]:
    """Relative to the folder, which ends in a slash. A wildcard passes over hidden names."""
    return _walk(folder, "", pattern.lstrip("/").split("/"))


def _walk(folder: str, above: str, parts: Sequence[str]) -> Iterator[str]:
    part, rest = parts[0], parts[1:]
    if not _WILD.search(part):
        if rest:
            yield from _walk(folder, f"{above}{part}/", rest)
        elif _exists(folder + above + part):
            yield above + part
        return
    if part == "**" and rest:
        yield from _walk(folder, above, rest)
    fits = re.compile(fnmatch.translate(part)).match
    for entry in _entries(folder + above):
        if not fits(entry.name) or (entry.name.startswith(".") and not part.startswith(".")):
            continue
        if not rest:
            yield above + entry.name
        if (below := parts if part == "**" else rest) and _is_folder(entry):
            yield from _walk(folder, f"{above}{entry.name}/", below)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with explained(folder), suppress(FileNotFoundError, NotADirectoryError):
        return list(os.scandir(folder))
    return []


def _exists(path: str) -> bool:
    with explained(path), suppress(FileNotFoundError, NotADirectoryError):
        return bool(os.lstat(path))
    return False


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A disk's `lost+found` is closed to all but root, and holds nothing of the user's."""
    with suppress(OSError):  # a link that leads nowhere
        return entry.name != "lost+found" and entry.is_dir()
    return False
