"""Room that a lake in a folder holds back, since on a full disk even deleting must commit first."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_FILE = "log/reserve"
_BYTES, _SLACK = 2**20, 2**14
_may_spend = ContextVar("may_spend", default=False)


def keep(root: str) -> None:
    """Make the lake's reserve whole, if the disk can spare it."""
    with suppress(OSError):
        if os.path.getsize(f"{root}/{_FILE}") >= _BYTES:
            return
    with suppress(OSError), open(f"{root}/{_FILE}", "ab") as file:
        if (missing := _BYTES - file.tell()) > 0 and shutil.disk_usage(root).free > 2 * _BYTES:
            file.write(os.urandom(missing))  # A disk that compresses would not hold zeros.


@contextmanager
def spending() -> Iterator[None]:
    """Around work that frees space. Its commits and metadata may use the reserve."""
    token = _may_spend.set(True)
    try:
        yield
    finally:
        _may_spend.reset(token)


def spend(location: str, size: int) -> bool:
    """Make room for a file of a lake. False if this work may not, or too little is left."""
    for folder in Path(location).parents if _may_spend.get() else ():
        with suppress(OSError):
            if (left := (folder / _FILE).stat().st_size - size - _SLACK) >= 0:
                os.truncate(folder / _FILE, left)
            return left >= 0
    return False
