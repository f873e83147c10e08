"""Running a command under a guardian, which leaves no process behind however it ends."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lakana.engines.watchdog import TICK, Watchdog
from lakana.records import Record

_GUARDIAN = Path(__file__).with_name("guardian.py")


class Exit(Record, frozen=True):
    status: int
    """Below zero, the signal that ended it."""
    passed_memory: bool = False

    def __str__(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        known = {each.value: each.name for each in signal.Signals}
        name = known.get(-self.status, f"signal {-self.status}")
        return f"was ended by {name} ({signal.strsignal(-self.status)})"


class Supervisor(Record, frozen=True):
    watchdog: Watchdog
    on_output: Callable[[bytes], object]
    on_tick: Callable[[], object]
    leftovers: Sequence[Path]
    """Folders to remove if this process dies."""

    def run(
        self,
        command: Sequence[str | Path],
        folder: Path,
        variables: Mapping[str, str],
        memory: int | None = None,
    ) -> Exit:
        """With no `memory`, the limit is 80% of the machine's."""
        leftovers = json.dumps(list(map(str, self.leftovers)))
        lifeline, theirs = socket.socketpair()

        def stop() -> None:
            with suppress(OSError):
                lifeline.shutdown(socket.SHUT_WR)

        with lifeline:
            with theirs:
                guardian = subprocess.Popen(
                    [sys.executable, "-P", _GUARDIAN, str(memory or 0), leftovers, *command],
                    stdin=theirs.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=folder,
                    env=variables,
                    start_new_session=True,
                )
            with guardian:
                assert guardian.stdout
                try:
                    with self.watchdog.interruptible(stop):
                        self._relay(guardian.stdout.fileno(), lifeline.fileno())
                finally:
                    stop()
            self.watchdog.check()
            report = lifeline.recv(100)
        return Exit(*json.loads(report)) if report else Exit(guardian.returncode)

    def _relay(self, output: int, lifeline: int) -> None:
        """Until the guardian has reported, and all that was printed is read."""
        events = select.poll()
        for descriptor in (output, lifeline):
            events.register(descriptor, select.POLLIN)
        while True:
            ready = dict(events.poll(TICK * 1000))
            if output in ready:
                if not (data := os.read(output, 2**16)):
                    return
                self.on_output(data)
            elif lifeline in ready:
                return
            self.on_tick()
