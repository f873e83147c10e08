"""`lakana lake`."""

from typing import Annotated

import typer
from typer import Option

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.tree import App
from lakana.results.maintenance import LakeCopy, Verification

app = App()


@app.command()
def copy(
    call: Invocation,
    destination: str,
    verify: Annotated[bool, Option("--verify", help="Then read every file of the copy.")] = False,
) -> None:
    """Copy the lake to an empty folder or S3 prefix, or update an earlier copy.

    It is safe beside running writers. The copy is a lake of its own, with its schedules paused.
    """
    made = call.client.lake.copy(destination, verify=verify)
    call.show(made, lambda _: _show_copy(made, "Copied"))
    if made.verification and made.verification.problems:
        raise typer.Exit(FAILED)


@app.command()
def adopt(call: Invocation) -> None:
    """Make a lake that was moved or copied by other means work where it lies."""
    call.show(call.client.lake.adopt(), lambda made: _show_copy(made, "Rewrote"))


@app.command()
def verify(call: Invocation) -> None:
    """Read every file that the lake needs, and name those missing or damaged."""
    found = call.client.lake.verify()
    call.show(found, _show_verification)
    if found.problems:
        raise typer.Exit(FAILED)


def _show_copy(made: LakeCopy, verb: str) -> None:
    terminal.say(
        f"{verb} {names.counted(made.files_copied, 'file')} ({layout.size(made.bytes_copied)}). "
        f"{made.destination} is a whole lake of {names.counted(made.files, 'file')} and its logs."
    )
    if made.paused_jobs:
        terminal.say(f"Paused there, until `lakana job resume`: {', '.join(made.paused_jobs)}.")
    if made.verification:
        _show_verification(made.verification)


def _show_verification(found: Verification) -> None:
    for each in found.problems:
        terminal.verbatim(f"{each.fault}: {each.path} ({each.needed_by})")
    verdict = "All are sound."
    if found.problems:
        verdict = f"{len(found.problems):,} missing or damaged. Restore them from a backup."
    terminal.say(f"Checked {names.counted(found.files_checked, 'file')}. {verdict}")
