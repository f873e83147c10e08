"""Calls of the `lakana` command, in this process or as a real one."""

import contextlib
import io
import json
import signal
import subprocess
import sys
from dataclasses import dataclass

import psutil


class Document(dict):
    """A JSON object whose fields are attributes too."""

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no field {name!r} in {self}") from None

    def task(self, asset):
        """A run's task for that table."""
        found = [task for task in self.tasks if task.asset == asset]
        assert len(found) == 1, f"{len(found)} tasks for {asset} in {self}"
        return found[0]


@dataclass(frozen=True)
class Result:
    code: int
    stdout_bytes: bytes
    stderr: str

    @property
    def stdout(self):
        return self.stdout_bytes.decode()

    def json(self):
        return json.loads(self.stdout_bytes, object_hook=Document)

    def expect(self, *codes):
        assert self.code in codes, f"exit {self.code}\n{self.stderr}\n{self.stdout_bytes[:4000]}"
        return self


class CommandLine:
    def __init__(self):
        self._processes = []

    def __call__(self, *arguments, stdin=""):
        """Run the command here, whatever its exit status."""
        from lakana.cli import main

        given = stdin.encode() if isinstance(stdin, str) else stdin
        streams = [
            io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", write_through=True)
            for data in (given, b"", b"")
        ]
        original = sys.stdin, sys.stdout, sys.stderr
        sys.stdin, sys.stdout, sys.stderr = streams
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as end:
            _, out, err = (stream.buffer.getvalue() for stream in streams)
            return Result(end.code or 0, out, err.decode())
        finally:
            sys.stdin, sys.stdout, sys.stderr = original

    def json(self, *arguments, code=0, stdin=""):
        return self("--output", "json", *arguments, stdin=stdin).expect(code).json()

    def error(self, *arguments, code=1, stdin=""):
        """The `type` and `message` of a command that must be refused."""
        error = self.json(*arguments, code=code, stdin=stdin).error
        assert error.type != "InternalError", error.message
        return error

    def spawn(self, *arguments, **options):
        """Start a real process, with text pipes unless `options` (Popen's) say otherwise."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "lakana", *map(str, arguments)]
        options = {**pipes, "text": True, "preexec_fn": _heed_signals, **options}
        process = subprocess.Popen(command, **options)
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            with process:
                if process.poll() is None:
                    _end_with_children(process.pid)


def _heed_signals():
    """A suite that runs under nohup, or in the background, would pass on that it ignores these."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def _end_with_children(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
