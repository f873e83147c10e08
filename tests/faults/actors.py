"""Processes that make moves, and are really killed and stopped. Each is a fork of this one.

So this process imports all that they will need, and never opens DuckDB, whose threads would be
missing in a fork.
"""

import faulthandler
import functools
import gc
import importlib
import logging
import multiprocessing
import os
import pkgutil
import signal
import traceback
from dataclasses import dataclass

import boto3
from botocore.loaders import JSONFileLoader

import lakana
from lakana.errors import LakanaError
from lakana.tables import cache
from tests.faults.strikes import Strikes

_NOT_NEEDED = ("cli", "server", "dbt", "spark", "catalog", "tollkeeper", "report", "python")
_NEEDED = ("pandas", "pyarrow.dataset", "cryptography.hazmat.primitives.ciphers.aead")
_HUNG_SECONDS = 900


@dataclass(frozen=True)
class Outcome:
    value: object = None
    error: str | None = None
    """The class of the Lakana error, or `killed`."""
    message: str = ""
    length: float = 0


class Broken(AssertionError):
    """Lakana has broken a promise."""


@functools.cache
def preload():
    def load(package):
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if not found.name.endswith((*_NOT_NEEDED, "__main__", "postgres", "mysql")):
                module = importlib.import_module(found.name)
                if found.ispkg:
                    load(module)

    load(lakana)
    for name in _NEEDED:
        importlib.import_module(name)
    # Each new client of boto3's would parse its description of S3 again.
    JSONFileLoader.load_file = staticmethod(functools.cache(JSONFileLoader().load_file))
    boto3.Session("none", "none").client("s3")
    gc.freeze()


class Actor:
    def __init__(self, stores, scratch):
        self._pipe, far = multiprocessing.Pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                self._pipe.close()
                _serve(far, stores, scratch)
            finally:
                os._exit(1)
        far.close()

    def start(self, function, arguments, weather):
        self._pipe.send((function, arguments, weather))

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)

    def follow(self, count):
        """The move's outcome, or None if it is paused. `count` is given each fault on the way."""
        while True:
            if not self._pipe.poll(_HUNG_SECONDS):
                os.kill(self.pid, signal.SIGABRT)
                raise Broken("The move hangs. Its threads are on standard error.")
            try:
                kind, value = self._pipe.recv()
            except EOFError:
                if (status := self.end()) != -signal.SIGKILL:
                    raise Broken(f"The process ended with the status {status}.") from None
                return Outcome(error="killed")
            if kind == "fault":
                count(value)
            elif kind == "paused":
                os.waitpid(self.pid, os.WUNTRACED)
                return None
            elif kind == "crashed":
                raise Broken(f"That is no error of Lakana's:\n{value}")
            elif kind == "done":
                return value

    def end(self):
        pid, self.pid = self.pid, None
        if pid:
            self._pipe.close()
            os.kill(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return None


def _serve(pipe, stores, scratch):
    def tell(kind, value):
        pipe.send((kind, value))

    class Unexpected(logging.Handler):
        def emit(self, record):
            error = record.exc_info and record.exc_info[1]
            if error and not isinstance(error, LakanaError):
                tell("crashed", self.format(record))
            elif "unexpected" in record.getMessage():
                tell("crashed", record.getMessage())

    faulthandler.enable()
    logger = logging.getLogger("lakana")
    logger.handlers, logger.propagate = [Unexpected()], False
    logger.setLevel(logging.DEBUG)
    strikes, client = Strikes(tell, stores, scratch), None
    while True:
        function, arguments, weather = pipe.recv()
        # Some moves are those of a new command, and some of a program that has seen older states.
        if not client or not weather.rate or sum(weather.seed.encode()) % 2:
            client = lakana.Client()
            cache._files.clear()
        strikes.begin(weather)
        try:
            ending = {"value": function(client, *arguments)}
        except LakanaError as error:
            ending = {"error": type(error).__name__, "message": str(error)}
        except BaseException:
            tell("crashed", traceback.format_exc())
            return
        strikes.end()
        tell("done", Outcome(**ending, length=strikes.length))
