"""`lakana worker`."""

import os
import signal
import threading
from typing import Annotated

import typer
from typer import Option

from lakana.cli import terminal
from lakana.cli.invocation import FAILED, INTERRUPTED, Invocation
from lakana.cli.tree import App

app = App()


@app.command()
def worker(
    call: Invocation,
    once: Annotated[bool, Option("--once", help="Do what is due now, then exit.")] = False,
) -> None:
    """Take queued runs, start due jobs and send notifications.

    It serves every environment of the lake, unless --env or LAKANA_ENV names one. Any number of
    workers may run at once. SIGTERM and Ctrl-C hand its runs back to the next one.
    """
    from lakana.client import working
    from lakana.runs import signals

    if call.shared.url:
        call.fail("A worker needs the lake itself. Give --lake in place of --url.")
    if os.environ.get("LAKANA_URL") and not (call.shared.lake or os.environ.get("LAKANA_LAKE")):
        lake = call.client._connection.location(call.environment)
        terminal.warn(
            f"A worker does not use LAKANA_URL, so this one works on {lake}. If the server has "
            "another lake, name it with --lake."
        )
    stop = threading.Event()
    with signals.setting(stop, (*signals.ENDING, signal.SIGINT)) as received:
        only = call.environment or os.environ.get("LAKANA_ENV") or None
        done = working.serve(call.client._connection, only, once=once, stop=stop)
    call.show(done, lambda _: None)  # it has said what it did, and is silent when idle
    if signal.SIGINT in received:
        raise typer.Exit(INTERRUPTED)
    if once and done.faults and not received:
        raise typer.Exit(FAILED)
