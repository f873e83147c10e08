"""The ways to start a project: `lakana init` and `lakana import`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lakana import names
from lakana.cli import terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import valued
from lakana.cli.tree import App

if TYPE_CHECKING:
    from lakana.dbt.importing import Imported


app, importing = App(), App()


@app.command()
def init(
    call: Invocation,
    directory: Annotated[Path, Argument(metavar="DIR", file_okay=False)] = Path(),
    repo: Annotated[
        str | None, valued("NAME", "The project's name. Default: the folder's.")
    ] = None,
    no_sample: Annotated[
        bool, Option("--no-sample", help="Leave out the sample assets and check.")
    ] = False,
) -> None:
    """Start a project, with a sample that builds at once.

    DIR is made if need be; the default is this folder.
    """
    from lakana.project import scaffold

    files = scaffold.init(directory, repository=repo, sample=not no_sample)
    place = directory.resolve()

    def for_people(_: object) -> None:
        terminal.say(f"Started a project in {place}:")
        terminal.verbatim("\n".join(files), indent=2)
        terminal.say()
        if no_sample:
            terminal.say("Write a query in assets/NAMESPACE/NAME.sql.", end=" ")
        terminal.say("Then build it:" if no_sample else "Build it:")
        if place != Path.cwd():
            terminal.verbatim(f"cd {shlex.quote(str(directory))}", indent=2)
        terminal.verbatim("lakana build", indent=2)

    call.show({"directory": str(place), "files": files}, for_people)


@importing.command()
def dbt(
    call: Invocation,
    project: Annotated[Path, Argument(metavar="DBT_PROJECT")],
    into: Annotated[
        Path,
        Option(
            metavar="DIR",
            show_default=False,
            help="Where to write the project. Default: this folder.",
        ),
    ] = Path(),
) -> None:
    """Turn a compiled dbt project into a Lakana project.

    Run `dbt compile` first. No file is overwritten, and whatever cannot be carried over is
    listed with the reason.
    """
    from lakana.dbt.importing import import_project

    call.show(import_project(project, into), _for_people)


def _for_people(imported: "Imported") -> None:
    place = Path(imported.directory).resolve()
    assets = names.counted(len(imported.assets), "asset")
    checks = names.counted(len(imported.checks), "check")
    terminal.say(f"Imported {assets} and {checks} into {place}.")
    for heading, left_out in (("Left out:", True), ("Carried over in part:", False)):
        if losses := [loss for loss in imported.not_carried_over if loss.left_out is left_out]:
            terminal.say(f"\n{heading}", colour="yellow")
            for loss in losses:
                terminal.say(loss.node, indent=2)
                terminal.say(loss.reason, indent=4)
    terminal.say("\nLoad its sources, then build it:" if imported.sources else "\nBuild it:")
    steps = [] if place == Path.cwd() else [f"cd {shlex.quote(imported.directory)}"]
    steps += [f"lakana table replace {shlex.quote(table)} FILE" for table in imported.sources]
    terminal.verbatim("\n".join([*steps, "lakana build"]), indent=2)
