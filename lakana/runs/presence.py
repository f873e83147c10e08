"""Whether the process that took a run on this host has died, sooner than its lease would tell.

It locks a file, and the system frees the lock however the process ends. Unlike a process id, that
is neither reused nor mistaken across containers. With no file, only the lease tells.
"""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def shown(run_id: str, epoch: int, is_held: Callable[[], bool]) -> Iterator[None]:
    """If the run `is_held` even at the end, it could not be ended, and the next finds it dead."""
    with ExitStack() as stack:
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix="lakana-") as draft:
            lock = stack.enter_context(open(draft.name, "rb+"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.link(draft.name, _path(run_id, epoch))  # so it is never seen before it is locked
        try:
            yield
        finally:
            if not is_held():
                forget(run_id, epoch)


def has_died(run_id: str, epoch: int) -> bool:
    path = _path(run_id, epoch)
    with suppress(OSError):
        if path.lstat().st_uid == os.getuid():  # anyone can write in the temporary folder
            with path.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return True
    return False


def forget(run_id: str, epoch: int) -> None:
    with suppress(OSError):
        _path(run_id, epoch).unlink()


def _path(run_id: str, epoch: int) -> Path:
    return Path(tempfile.gettempdir(), f"lakana-{run_id}-{epoch}.lock")
