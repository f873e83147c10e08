"""The ways to start a project: `lakana init` and `lakana import`."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from lakana import names
from lakana.cli import terminal
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.options import valued
from lakana.cli.tree import App

if TYPE_CHECKING:
    from lakana.dbt.importing import Imported


app, importing = App(), App()
_DRY_RUN = {
    "passed": "passed.",
    "needs_sources": "lacks only the sources, so the queries that read them are not yet checked.",
    "failed": "failed:",
}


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
    manifest: Annotated[
        Path | None, valued("FILE", "dbt's manifest.json. Default: in the project's target-path.")
    ] = None,
    schema: Annotated[
        list[str] | None, valued("FROM=TO", "Give a schema's tables another namespace. Repeatable.")
    ] = None,
    with_data: Annotated[
        Path | None,
        valued("FILE", "Bring the sources and the past rows from dbt's DuckDB database."),
    ] = None,
    verify: Annotated[
        Path | None,
        valued("FILE", "Build in a scratch lake, and compare with dbt's DuckDB database."),
    ] = None,
) -> None:
    """Turn a compiled dbt project into a Lakana project.

    Run `dbt compile` first. Nothing is overwritten, and whatever cannot be carried over is
    listed with the reason. With --verify, the exit status is 1 unless every table is equal.
    """
    from lakana.dbt.importing import import_project

    schemas = {old: new for old, _, new in (each.partition("=") for each in schema or ())}
    if any(not (old and new) or names.part_fault(new) for old, new in schemas.items()):
        call.fail("Give --schema as FROM=TO, such as dbt_alice=analytics. TO has no dot.")
    shared = call.shared
    if not (shared.lake or shared.url or any(map(os.environ.get, ("LAKANA_LAKE", "LAKANA_URL")))):
        shared.lake = str(into / ".lakana")
    imported = import_project(
        project,
        into,
        lambda: call.client,
        manifest=manifest,
        schemas=schemas,
        with_data=with_data,
        verify=verify,
    )
    call.show(imported, _for_people)
    if any(each.outcome != "equal" for each in imported.verified or ()):
        raise Exit(FAILED)


def _for_people(imported: "Imported") -> None:
    place = Path(imported.directory).resolve()
    assets = names.counted(len(imported.assets), "asset")
    checks = names.counted(len(imported.checks), "check")
    terminal.say(f"Imported {assets} and {checks} into {place}.")
    if personal := min((name for name in imported.assets if name.startswith("dbt_")), default=""):
        schema = personal.partition(".")[0]
        terminal.say(f"If {schema} is a developer's schema, import with --schema {schema}=NAME.")
    for heading, left_out in (("Left out:", True), ("Carried over in part:", False)):
        if losses := [loss for loss in imported.not_carried_over if loss.left_out is left_out]:
            terminal.say(f"\n{heading}", colour="yellow")
            _say_by_reason((loss.node, loss.reason) for loss in losses)
    if imported.loaded:
        terminal.say(f"\nBrought the rows of {names.counted(len(imported.loaded), 'table')}.")
    _say_proofs(imported)
    missing = sorted(set(imported.sources) - set(imported.loaded))
    missing = [] if imported.deploy.outcome == "passed" else missing
    if imported.deploy.outcome == "failed":
        terminal.say("\nIt does not build yet. Mend what the deploy names, then:", colour="red")
    else:
        terminal.say("\nLoad its sources, then build it:" if missing else "\nBuild it:")
    steps = [] if place == Path.cwd() else [f"cd {shlex.quote(imported.directory)}"]
    steps += [f"lakana table replace {shlex.quote(table)} FILE" for table in missing]
    terminal.verbatim("\n".join([*steps, "lakana build"]), indent=2)


def _say_proofs(imported: "Imported") -> None:
    colour = "red" if imported.deploy.outcome == "failed" else None
    terminal.say(f"\nA dry-run deploy {_DRY_RUN[imported.deploy.outcome]}", colour=colour)
    for problem in imported.deploy.problems:
        terminal.say(problem, indent=2)
    if (verified := imported.verified) is not None:
        odd = [each for each in verified if each.outcome != "equal"]
        tables = names.counted(len(verified), "table")
        tests = names.counted(sum(each.tests for each in verified), "test")
        terminal.say(f"\nEqual to dbt's: {len(verified) - len(odd)} of {tables}, with {tests}.")
        _say_by_reason(
            (f"{each.table}: {each.outcome.replace('_', ' ')}", each.detail)
            for each in verified
            if each.detail
        )


def _say_by_reason(pairs: Iterable[tuple[str, str]]) -> None:
    """Each reason once, under all that it holds for."""
    grouped: dict[str, list[str]] = {}
    for subject, reason in pairs:
        grouped.setdefault(reason, []).append(subject)
    for reason, subjects in grouped.items():
        for subject in subjects:
            terminal.say(subject, indent=2)
        terminal.say(reason, indent=4)
