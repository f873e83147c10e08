"""Temporary folders that do not outlive `kill -9` for long: the next process removes them.

The owner locks its folder, and the system frees the lock however the process ends.
"""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

from lakana.storage.folder import explained
from lakana.storage.store import DiskFull

_PREFIX = "lakana-s-"
_SWEEP_SECONDS = 60
_HAS_LOCKS = os.name == "posix"
"""Windows has none, and may still be a server's client."""
_sweep_due_at: dict[str, float] = {}


class Scratch:
    """A private folder, which goes when this is closed or collected."""

    def __init__(self, parent: str | None = None) -> None:
        try:
            parent = parent or tempfile.gettempdir()
        except FileNotFoundError:
            raise DiskFull("No temporary folder has room. Free some, or set TMPDIR.") from None
        if _HAS_LOCKS and time.monotonic() >= _sweep_due_at.get(parent, float("-inf")):
            _sweep_due_at[parent] = time.monotonic() + _SWEEP_SECONDS
            _sweep(parent)
        with explained(parent):
            folder, lock = _make(parent)
        self.path = Path(folder).resolve()
        self.close = weakref.finalize(self, _remove, folder, lock, os.getpid())

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _make(parent: str) -> tuple[str, int | None]:
    while True:  # Until it is locked, another process's sweep may take it.
        folder = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
        if not _HAS_LOCKS:
            return folder, None
        with suppress(FileNotFoundError):
            lock = os.open(folder, os.O_RDONLY)
            with suppress(OSError):  # Where there are no locks, no sweep gets one either.
                _lock(lock, waits=True)
            if os.path.isdir(folder):
                return folder, lock
            os.close(lock)


def _sweep(parent: str) -> None:
    for folder in Path(parent).glob(_PREFIX + "*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(lock).st_uid == os.getuid():
                    _lock(lock, waits=False)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)


def _lock(descriptor: int, *, waits: bool) -> None:
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))


def _remove(folder: str, lock: int | None, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        os.close(lock)
