"""Faults inside one process, beneath Lakana: at its calls to the system, and on the wire to S3.

A step is one such call. Steps are taken one at a time, so none is under way when the process is
killed or stopped. A fault is told of only once it has struck.
"""

import errno
import fcntl
import io
import os
import random
import resource
import signal
import stat
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from urllib3 import HTTPConnectionPool, HTTPResponse
from urllib3.exceptions import ProtocolError

from lakana import clock

KILL, PAUSE, ERROR, SKEW = "kills", "pauses", "storage errors", "skewed clocks"
LOST, CUT, LATE, FULL = "lost answers", "cut answers", "late requests", "full disks"
ODDS = {KILL: 1, PAUSE: 1.5, ERROR: 2, LOST: 12, CUT: 12, LATE: 6, SKEW: 3, FULL: 5}

_READ, _WRITE, _COMMIT = 0.2, 1, 6
"""How likely a step is to be struck."""
_ANYWHERE = (KILL, PAUSE, SKEW)
_PATIENCE = 200
_SLOW_SECONDS = 21
"""Long enough that a lease is renewed and a backfill publishes a part."""
_ANSWERS = (
    (500, "application/xml", b"<Error><Code>InternalError</Code></Error>"),
    (503, "application/xml", b"<Error><Code>SlowDown</Code></Error>"),
    (502, "text/html", b"<html>Bad gateway</html>"),
    (200, "text/html", b"<html>Sign in to the network</html>"),
)


@dataclass(frozen=True)
class Weather:
    """What one move meets. With no `rate`, nothing."""

    seed: str = ""
    rate: float = 0
    odds: dict = field(default_factory=dict)
    ahead: float = 0
    """By how many seconds its clock begins ahead of the machine's."""


class Strikes:
    """Making one takes over the process for good. Between moves, no thread can take a step."""

    def __init__(self, tell, stores, scratch):
        self._tell, self._stores, self._scratch = tell, stores, scratch
        self._turn, self._is_own = threading.RLock(), False
        self._turn.acquire()
        self._weather, self._slowness = Weather(), 0
        self._jump = self._behind = self._full_for = 0
        self._late = []
        self._fsync, self._sleep, monotonic = os.fsync, time.sleep, time.monotonic
        self._urlopen = HTTPConnectionPool.urlopen
        os.fsync, time.sleep, clock.now = self._synced, self._wait, self._now
        time.monotonic = lambda: monotonic() + self._slowness
        HTTPConnectionPool.urlopen = lambda *given, **named: self._requested(*given, **named)
        sys.addaudithook(self._audited)

    def begin(self, weather):
        self._weather, self._chance = weather, random.Random(weather.seed)
        self._ahead, self._waits, self.length = weather.ahead, 0, 0
        self._turn.release()

    def end(self):
        self._turn.acquire()
        self._deliver()
        self._jump = self._behind = 0
        self._fill(0)

    def _step(self, weight, *possible):
        """The fault for this step, unless it is one that has been dealt here."""
        self.length += weight
        if self._late and self._chance.random() < 0.3:
            self._deliver()
        odds = {kind: self._weather.odds.get(kind, 0) for kind in (*_ANYWHERE, *possible)}
        if self._chance.random() >= min(weight * self._weather.rate * sum(odds.values()) / 10, 0.5):
            return None
        (fault,) = self._chance.choices(list(odds), odds.values())
        if fault == KILL:
            self._die(KILL)
        elif fault == PAUSE:
            self._tell("fault", PAUSE)
            self._tell("paused", None)
            signal.raise_signal(signal.SIGSTOP)
            self._slowness += _SLOW_SECONDS
        elif fault == SKEW:
            self._jump = self._chance.choice((-1, 1)) * self._chance.choice((3, 90, 4000, 10**6))
        else:
            return fault
        return None

    def _die(self, fault):
        self._deliver()
        self._tell("fault", fault)
        signal.raise_signal(signal.SIGKILL)

    def _now(self):
        """A clock that is set back is soon corrected, or a retry would wait for it in earnest."""
        with self._turn:
            if jump := self._jump:
                self._jump = 0
                self._tell("fault", SKEW)
                if jump > 0:
                    self._ahead += jump
                    self._slowness += min(jump, _SLOW_SECONDS)
                else:
                    self._back, self._behind = jump, self._chance.randint(1, 20)
            ahead = self._ahead + (self._back if self._behind else 0)
            self._behind = max(self._behind - 1, 0)
        return datetime.now(UTC) + timedelta(seconds=ahead)

    def _wait(self, seconds):
        """A sleep moves the clock. One who sleeps on and on waits for someone who will not come."""
        self._ahead += seconds
        self._waits += seconds >= 0.25
        if self._waits > _PATIENCE / (10 if self._weather.rate else 1):
            with self._turn:
                self._deliver()
                self._tell("gave up", None)
                signal.raise_signal(signal.SIGKILL)
        self._sleep(min(seconds, 0.01))

    def _audited(self, event, given):
        if event not in _CALLS or not isinstance(path := given[0], str | os.PathLike):
            return
        path = os.fspath(path)
        is_stored = path.startswith(self._stores)
        if not is_stored and not path.startswith(self._scratch):
            return
        with self._turn:
            if self._is_own:
                return
            writes = event == "os.mkdir" or (event == "open" and given[2] & os.O_ACCMODE)
            if writes:
                self._need_room(path)
            if not is_stored:
                fault = self._step(_READ, FULL) if writes else None
            elif again := _CALLS[event]:
                is_commit = event == "os.link" and "/entries/" in path
                fault = self._step(_COMMIT if is_commit else _WRITE, ERROR, LOST)
            else:
                fault = self._step(*((_WRITE, ERROR, FULL) if writes else (_READ, ERROR)))
            if fault == LOST:
                self._is_own = True
                with suppress(OSError):
                    again(*given)
                self._is_own = False
                if event == "os.link" and self._chance.random() < 0.5:
                    self._tell("fault", LOST)
                    return  # NFS sends the call again, and the link is said to exist
            self._fail(fault, path)

    def _synced(self, file):
        descriptor = file if isinstance(file, int) else file.fileno()
        status = os.fstat(descriptor)
        with self._turn:
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                self._need_room(None)
                if fault := self._step(_WRITE, CUT, FULL):
                    os.ftruncate(descriptor, status.st_size // 2)
                    if fault == CUT and self._chance.random() < 0.3:
                        self._die(CUT)
            else:
                fault = self._step(_WRITE, LOST if stat.S_ISDIR(status.st_mode) else ERROR)
            self._fail(fault, None)
        self._fsync(descriptor)

    def _fail(self, fault, path):
        if fault:
            self._tell("fault", fault)
            if fault == FULL:
                self._fill(self._chance.randint(1, 4))
            number = errno.ENOSPC if fault == FULL else errno.EIO
            raise OSError(number, os.strerror(number), path)

    def _need_room(self, path):
        if self._full_for:
            self._fill(self._full_for - 1)
        if self._full_for and self._chance.random() < 0.5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def _fill(self, writes):
        """For so many of Python's writes. The system itself cuts short those of DuckDB."""
        self._full_for, most = writes, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (200 if writes else most, most))

    def _requested(self, pool, method, url, body=None, **named):
        content = body.read() if hasattr(body, "read") else body

        def send():
            answer = self._urlopen(pool, method, url, body=content, **named)
            return answer.status, answer.headers, answer.read()

        with self._turn:
            if method in ("GET", "HEAD"):
                fault = self._step(_READ * 2, ERROR, *[CUT] * (method == "GET"))
            else:
                weight = _COMMIT if "/entries/" in url else _WRITE * 2
                fault = self._step(weight, ERROR, LOST, LATE)
            if fault == ERROR:
                status, kind, data = self._chance.choice(_ANSWERS)
                headers = {"Content-Type": kind, "Content-Length": str(len(data))}
            elif fault == LATE:
                self._late.append(send)
            else:
                status, headers, data = send()
            if fault == CUT and not (data and "Content-Length" in headers):
                fault = LOST
            if fault:
                self._tell("fault", fault)
            if fault in (LOST, LATE):
                raise ProtocolError("Connection aborted.")
        stream = io.BytesIO(data[: len(data) // 2] if fault == CUT else data)
        plain = {"preload_content": False, "decode_content": False, "request_method": method}
        return HTTPResponse(stream, headers, status, **plain)

    def _deliver(self):
        """Requests arrive that their sender has given up."""
        while self._late:
            self._late.pop(0)()


_CALLS = {
    "open": None,
    "os.scandir": None,
    "os.mkdir": None,
    "os.link": lambda source, target, *_: os.link(source, target),
    "os.rename": lambda source, target, *_: os.rename(source, target),
    "os.remove": lambda path, *_: os.remove(path),
}
"""By audit event, how to make the call whose answer is to be lost."""
