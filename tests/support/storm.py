"""Worker processes that race on one lake, while a seeded hand kills, freezes and misleads them.

Each worker reaches the storage through a proxy of its own, so a fault can strike right before or
right after one of its writes. The seed fixes the faults' kinds and odds, not the race's timing.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter

from tests.support.proxy import Proxy
from tests.support.waiting import until

# A worker's clock is the machine's, plus the minutes in a file that all share, plus its own skew.
_WORKER = """
import os, sys
from datetime import UTC, datetime, timedelta
from lakana import clock
from lakana.cli import main
ahead = lambda: timedelta(minutes=os.path.getsize(sys.argv[1]), seconds=float(sys.argv[2]))
clock.now = lambda: datetime.now(UTC) + ahead()
main(["worker"])
"""
_ODDS = {"storage errors": 0.015, "lost responses": 0.015, "kills": 0.006, "freezes": 0.006}
_MOST_SKEW_SECONDS = 2


class Storm(contextlib.ExitStack):
    def __init__(self, endpoint, folder, seed, workers):
        super().__init__()
        self.counts = Counter()
        self.log, self.minutes = folder / "workers.log", folder / "minutes"
        self.minutes.touch()
        self.places = [_Place(self, endpoint, f"{seed}/{n}") for n in range(workers)]

    def next_minute(self):
        with open(self.minutes, "a") as file:
            file.write(".")

    def keep_up(self):
        for place in self.places:
            place.keep_up()

    def go_on_until(self, condition):
        until(lambda: self.keep_up() or condition(), seconds=300)

    def go_on(self, requests):
        """Paced by what the workers do, a storm is as rough on a slow machine as on a quick one."""
        goal = self.requests + requests
        self.go_on_until(lambda: self.requests >= goal)

    @property
    def requests(self):
        return sum(len(place.proxy.requests) for place in self.places)


class _Place:
    """One worker at a time. A killed one is followed by another, with another clock."""

    def __init__(self, storm, endpoint, seed):
        self._storm, self._random, self.process = storm, random.Random(seed), None
        self.proxy = storm.enter_context(Proxy(endpoint))
        self.proxy.on(".*", "", self._meddle)
        storm.callback(self._end)
        self.keep_up()

    def keep_up(self):
        if self.process and self.process.poll() is None:
            return
        assert not self.process or self.process.returncode in (1, -signal.SIGKILL)
        skew = self._random.uniform(-_MOST_SKEW_SECONDS, _MOST_SKEW_SECONDS)
        # With one try, Lakana meets each fault. With more, boto3 repeats a write that has landed.
        tries = self._random.choice("13")
        env = {**os.environ, "AWS_ENDPOINT_URL": self.proxy.url, "AWS_MAX_ATTEMPTS": tries}
        env["LAKANA_RUN__LEASE_SECONDS"] = str(2 * _MOST_SKEW_SECONDS)
        command = [sys.executable, "-c", _WORKER, self._storm.minutes, str(skew)]
        with open(self._storm.log, "a") as log:
            self.process = subprocess.Popen(
                command, env=env, stderr=log, cwd=self._storm.log.parent
            )

    def strike(self, fault):
        self._storm.counts[fault] += 1
        if fault == "kills":
            self.process.kill()
        elif fault == "freezes":
            self.process.send_signal(signal.SIGSTOP)
            thaw = threading.Timer(
                self._random.uniform(1, 6), self.process.send_signal, [signal.SIGCONT]
            )
            thaw.daemon = True
            thaw.start()

    def _meddle(self, exchange):
        is_commit = exchange.method == "PUT" and "/entries/" in exchange.path
        odds = [odd * (3 if is_commit else 0.3) for odd in _ODDS.values()]
        (fault,) = self._random.choices([*_ODDS, None], [*odds, 1 - sum(odds)])
        if not fault:
            exchange.forward()
            return
        if fault == "lost responses" or self._random.random() < 0.5:
            exchange.forward()
        self.strike(fault)
        if fault == "storage errors":
            exchange.answer(500, "<Error><Code>InternalError</Code></Error>")
        elif fault == "lost responses":
            exchange.response = None
        elif fault == "freezes" and not exchange.response:
            exchange.forward()

    def _end(self):
        self.process.kill()
        self.process.wait()
