"""A script that stands between the worker and a command: guardian.py MEMORY FOLDERS COMMAND...

Its standard input is a socket to the worker. It ends the command and all that the command started
when that exits, passes the memory limit, or the worker speaks or dies. Then it reports how.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_TICK, _CENSUS_SECONDS = 0.02, 0.25


def main(memory: int, folders: list[str], command: list[str]) -> None:
    if sys.platform == "linux":  # a daemon that leaves its parent becomes ours, and not init's
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    with suppress(OSError):  # if the machine runs out of memory, the worker is not the one to go
        Path(f"/proc/{child.pid}/oom_score_adj").write_text("1000")
    try:
        is_over = _watch(child, memory or int(psutil.virtual_memory().total * 0.8))
    finally:
        _end_all(child)
    try:
        os.write(0, json.dumps([child.returncode, is_over]).encode())
    except OSError:  # the worker is dead, and cannot clear up
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


def _watch(child: "subprocess.Popen[bytes]", memory: int) -> bool:
    """Whether it was the memory that ended the watch."""
    family, counted_at = [psutil.Process(child.pid)], time.monotonic()
    while child.poll() is None and not select.select([0], [], [], _TICK)[0]:
        if time.monotonic() - counted_at > _CENSUS_SECONDS:
            family, counted_at = psutil.Process().children(recursive=True), time.monotonic()
        if _used(family, exactly=False) > memory and _used(family, exactly=True) > memory:
            return True
    return False


def _used(family: list[psutil.Process], *, exactly: bool) -> int:
    """The quick count takes the pages that forked processes share once for each."""
    total = 0
    for process in family:
        with suppress(psutil.Error):
            usage = process.memory_full_info() if exactly else process.memory_info()
            total += getattr(usage, "pss", usage.rss)
    return total


def _end_all(child: "subprocess.Popen[bytes]") -> None:
    family = psutil.Process().children(recursive=True)
    with suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()
    deadline = time.monotonic() + 5
    while family and time.monotonic() < deadline:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        family = psutil.Process().children(recursive=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
