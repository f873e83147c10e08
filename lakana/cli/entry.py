"""One call of the command line, from its arguments to its exit status."""

import atexit
import contextlib
import gc
import itertools
import os
import platform
import re
import sys
import traceback
from typing import NoReturn

import typer

from lakana import errors
from lakana.cli import terminal, tree
from lakana.cli.invocation import FAILED, INTERRUPTED, WINDOWS, WRONG_USAGE, Invocation
from lakana.runs.signals import Unwinding

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # by default, imports alone set off hundreds
_QUERY_WITH_LEADING_COMMENT = re.compile(r"--(?![a-z-]+=).*\n")


def main(argv: list[str] | None = None) -> NoReturn:
    """Run the command in `argv`, or the process's own, and exit with its status."""
    if instruction := os.environ.get("_LAKANA_COMPLETE"):
        from lakana.cli.completion import completer

        shell, _, action = instruction.partition("_")
        found = completer(tree.root(), shell)
        print(found.source() if action == "source" else found.complete())
        sys.exit(0)
    if argv is None:
        _run_as_the_process()
    with terminal.streams():
        sys.exit(_run(argv))


def _run_as_the_process() -> NoReturn:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # A reader that has stopped reading must not hold up the end.
    ending = Unwinding(first=lambda: terminal.discard(sys.stdout))
    try:
        with terminal.streams():
            status = _run(sys.argv[1:], ending)
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else FAILED
    if status:
        gc.collect()  # An abandoned reader removes its scratch folder as it goes.
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    ending.end()
    os._exit(status)  # The interpreter's teardown is slow, and hangs on an abandoned query.


def _run(arguments: list[str], ending: Unwinding | None = None) -> int:
    call = Invocation(root := tree.root())
    call.shared.is_the_process = ending is not None
    try:
        prepared = [_prepare(call, argument) for argument in arguments] or ["--help"]
        with root.make_context(tree.PROGRAM, prepared, obj=call.shared) as context:
            root.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    except typer.TyperException as error:
        # Parsing may have stopped before it came to --output.
        if "--output=json" in arguments or ("--output", "json") in itertools.pairwise(arguments):
            call.shared.output = "json"
        path = (getattr(error, "ctx", None) or call).command_path or tree.PROGRAM
        _report(call, "UsageError", f"{error.format_message()}\nSee `{path} --help`.")
        return WRONG_USAGE
    except BrokenPipeError:
        terminal.discard(sys.stdout)  # The reader has what it wanted, as with `| head`.
    except KeyboardInterrupt:
        _report(call, "Interrupted", "Interrupted.")
        return INTERRUPTED
    except Exception as error:
        if ending and ending.received:  # DuckDB turns the signal's SystemExit into its own error.
            return FAILED
        if call.shared.verbose:
            terminal.verbatim(traceback.format_exc(), err=True)
        kind, message = _describe(error)
        _report(call, kind, call.with_url(message))
        return FAILED
    return 0


def _prepare(call: Invocation, argument: str) -> str:
    if re.search("[\ud800-\udfff]", argument):
        call.fail(f"The argument {argument!r} is not UTF-8. Convert it first.")
    # The space keeps it from being taken for an option.
    return " " + argument if _QUERY_WITH_LEADING_COMMENT.match(argument) else argument


def _describe(error: Exception) -> tuple[str, str]:
    if isinstance(error, errors.LakanaError):
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return kind.__name__, str(error)
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        return errors.Unavailable.__name__, f"{where}{error.strerror}. Mend that and try again."
    if platform.system() == "Windows":
        return errors.Unavailable.__name__, f"{WINDOWS} ({error})"
    return "InternalError", (
        f"Unexpected {type(error).__name__}: {error}\n"
        "This is a fault in Lakana. Add --verbose for a traceback to report."
    )


def _report(call: Invocation, kind: str, message: str) -> None:
    terminal.say(message, label="Error:", colour="red", err=True)
    if call.wants_json and not call.shared.answered:
        message = message.encode(errors="backslashreplace").decode()
        call.show({"error": {"type": kind, "message": message}}, print)
