"""Races whole processes against each other, compares their results, and judges the ratios."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.benchmarks.scratch import SCRATCH

LAKANA = Path(sys.executable).with_name("lakana")
SCRIPTS = Path(__file__).with_name("scripts")
MIB = 2**20
_used = []


class Invalid(Exception):
    """A command failed or gave another result, so its time means nothing."""


@dataclass(frozen=True)
class Contender:
    """A command to time in `folder`.

    Outside the timing, `reset()` runs before it, and `results(standard output)` after it. The
    results must equal those of every other contender in the race.
    """

    name: str
    command: Sequence[str | Path]
    folder: Path
    reset: Callable[[], object] = lambda: None
    results: Callable[[str], Mapping] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 1800
    may_time_out: bool = False


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    peak_bytes: int
    timed_out: bool = False

    def __str__(self):
        bound = "more than " if self.timed_out else ""
        return f"{bound}{self.seconds:.3f} s, {self.peak_bytes / MIB:,.0f} MiB"


def environment(extra=None):
    """The caller's variables, less those that could point a benchmark at a real lake."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("LAKANA_", "AWS_"))}
    return {
        **kept,
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "GIT_CEILING_DIRECTORIES": str(SCRATCH),
        **(extra or {}),
    }


def run(command, folder, env=None, stdin=""):
    """Runs a command that must succeed, and returns its standard output."""
    done = subprocess.run(
        command, cwd=folder, env=environment(env), input=stdin, capture_output=True, text=True
    )
    if done.returncode:
        said = f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        raise Invalid(f"exit status {done.returncode} in {folder}\n{said}")
    return done.stdout


def ask(folder, *arguments, env=None, stdin=""):
    """Runs `lakana` in a project's folder, and returns its JSON."""
    return json.loads(run([LAKANA, *arguments, "--output", "json"], folder, env, stdin))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def saved(folder):
    """Saves a folder as it is now, and returns the function that puts it back.

    It goes back to the same path, because a lake cannot be written from another.
    """
    copy = folder.with_name(f"{folder.name}.saved")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder, copy)

    def restore():
        # It is deleted after the timing, since ext4 is slow to make files where others just went.
        _used.append(folder.rename(tempfile.mkdtemp(dir=folder.parent)))
        shutil.copytree(copy, folder)
        # Or the copy's own writes would reach the disk during the timing.
        os.sync()

    return restore


def time_once(contender):
    """Returns the timing and the standard output of one run from a fresh state."""
    contender.reset()
    with tempfile.NamedTemporaryFile("r") as report:
        watch = [sys.executable, "-IS", SCRIPTS / "stopwatch.py", report.name]
        command = [*watch, str(contender.timeout), *contender.command]
        output = run(command, contender.folder, contender.env)
        seconds, peak, timed_out = report.read().split()
    while _used:
        shutil.rmtree(_used.pop(), ignore_errors=True)
    if timed_out == "1" and not contender.may_time_out:
        raise Invalid(f"{contender.name} did not finish in {contender.timeout} s")
    return Timing(contender.name, float(seconds), int(peak), timed_out == "1"), output


def require_equal(name, results, expected):
    keys = sorted({*results, *expected})
    if wrong := [key for key in keys if results.get(key) != expected.get(key)]:
        lines = [f"{key}: {results.get(key)}, not {expected.get(key)}" for key in wrong[:5]]
        raise Invalid("\n".join([f"{name} differs in {len(wrong)} results", *lines]))


@dataclass
class Bench:
    """What a benchmark is given: the options, folders to work in, and its rows of the table."""

    name: str
    root: Path
    repeat: int = 3
    peers: bool = True
    small: bool = False
    rows: list[tuple[str, ...]] = field(default_factory=list)

    def size(self, full, *, small):
        return small if self.small else full

    def folder(self, name):
        path = self.root / name
        path.mkdir(parents=True)
        return path

    def race(self, *contenders, rounds=None, expected=None):
        """Returns each contender's median. They take turns, so that a slow spell hits them all."""
        samples = [[] for _ in contenders]
        for _ in range(rounds or self.repeat):
            for contender, timings in zip(contenders, samples, strict=True):
                if timings and timings[0].timed_out:
                    continue
                timing, output = time_once(contender)
                print(f"{self.name}: {contender.name}: {timing}", file=sys.stderr)
                if contender.results and not timing.timed_out:
                    results = contender.results(output)
                    expected = results if expected is None else expected
                    require_equal(contender.name, results, expected)
                timings.append(timing)
        return [_median(timings) for timings in samples]

    def note(self, what, ours, *, against="", ratio="", target="", met=None):
        """Adds a row. Targets are set for the full size, so a small run judges none."""
        verdict = "" if met is None or self.small else "met" if met else "**missed**"
        self.rows.append((self.name, what, str(ours), against, ratio, target, verdict))

    def within(self, what, ours, other, times=None):
        """Ours may take at most `times` as long as the other."""
        ratio = ours.seconds / other.seconds
        goal = {"target": f"within {times}x", "met": ratio <= times} if times else {}
        self.note(what, ours, against=f"{other.name}: {other}", ratio=f"{ratio:.2f}x", **goal)

    def faster(self, what, ours, others, times):
        """Ours must be `times` as fast as the fastest of the others."""
        for place, other in enumerate(sorted(others, key=lambda timing: timing.seconds)):
            ratio = other.seconds / ours.seconds
            goal = {} if place else {"target": f"{times}x faster", "met": ratio >= times}
            shown = f"{'more than ' if other.timed_out else ''}{ratio:.2f}x faster"
            self.note(what, ours, against=f"{other.name}: {other}", ratio=shown, **goal)


def _median(timings):
    return Timing(
        timings[0].name,
        statistics.median(timing.seconds for timing in timings),
        statistics.median_high(timing.peak_bytes for timing in timings),
        any(timing.timed_out for timing in timings),
    )
