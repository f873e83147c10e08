"""An import: writing the project, bringing its data, and proving that it builds."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path

from lakana.client import Client
from lakana.dbt import dbt_project, verifying, warehouse
from lakana.dbt.conversion import Conversion, Loss
from lakana.dbt.verifying import Verified
from lakana.errors import Conflict, LakanaError, ValidationError
from lakana.records import Record


class DeployOutcome(StrEnum):
    PASSED = "passed"
    NEEDS_SOURCES = "needs_sources"
    FAILED = "failed"


class DryRun(Record, frozen=True):
    outcome: DeployOutcome
    problems: tuple[str, ...] = ()
    """Other than the sources that are not in the lake yet."""


class Imported(Record, frozen=True):
    directory: str
    assets: list[str]
    checks: list[str]
    sources: list[str]
    """The tables that the project reads and does not build. They must be in the lake first."""
    files: list[str]
    not_carried_over: list[Loss]
    loaded: list[str]
    """The tables whose rows were brought from dbt's database."""
    deploy: DryRun
    verified: list[Verified] | None


def import_project(
    project: Path,
    into: Path,
    connect: Callable[[], Client],
    *,
    manifest: Path | None,
    schemas: Mapping[str, str],
    with_data: Path | None,
    verify: Path | None,
) -> Imported:
    """`connect` gives a client of the new project's lake."""
    converted = Conversion(dbt_project.compiled(project, manifest), project, into, schemas)
    files, losses = dict(converted.files), list(converted.losses)
    if not os.path.lexists(into / ".gitignore"):
        files[".gitignore"] = b".lakana/\n"
    with ExitStack() as stack:
        data, reference = (
            stack.enter_context(warehouse.opened(path, project, converted.nodes.values()))
            if path
            else None
            for path in (with_data, verify)
        )
        _write(into, files)
        client, loaded = connect(), []
        wanted = converted.inputs | converted.pasts
        for table, fault in warehouse.bring(converted, wanted, data, client) if data else ():
            if fault:
                losses.append(Loss(wanted[table], f"Its rows were not brought: {fault}", False))
            else:
                loaded.append(table)
        if not data:
            reason = "Its past rows stay in dbt's database. Import with --with-data to bring them."
            histories = [n for n in converted.pasts.values() if n.startswith("snapshot.")]
            losses += [Loss(unique_id, reason, False) for unique_id in histories]
        return Imported(
            directory=str(into),
            assets=sorted(converted.assets),
            checks=sorted(
                f"{t}/{name}" for t, found in converted.checks.items() for name in found.values()
            ),
            sources=sorted(converted.inputs),
            files=sorted(files),
            not_carried_over=losses,
            loaded=loaded,
            deploy=_dry_run(converted, into, client),
            verified=verifying.verify(converted, into, reference) if reference else None,
        )


def _dry_run(converted: Conversion, into: Path, client: Client) -> DryRun:
    try:
        client.projects.deploy(None, into, working_tree=True, dry_run=True)
    except LakanaError as error:
        first, *rest = str(error).splitlines()
        absent = [f": There is no table {table} in " for table in converted.inputs]
        problems = tuple(p for p in rest or [first] if not any(words in p for words in absent))
        return DryRun(DeployOutcome.FAILED if problems else DeployOutcome.NEEDS_SOURCES, problems)
    return DryRun(DeployOutcome.PASSED)


def _write(into: Path, files: dict[str, bytes]) -> None:
    """Every file or none, and never over an existing one."""
    if taken := next((path for path in reversed(files) if os.path.lexists(into / path)), None):
        raise Conflict(
            f"{into / taken} exists, and an import overwrites nothing. Give --into a new folder."
        )
    try:
        with ExitStack() as undo:
            for name, content in files.items():
                path = into / name
                for folder in reversed(path.parents):
                    if not folder.exists():
                        folder.mkdir()
                        undo.callback(folder.rmdir)
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(content)
            undo.pop_all()
    except OSError as error:
        raise ValidationError(
            f"Cannot write {error.filename or into}: {error.strerror}. Nothing was written. "
            "Give --into a folder that you can write to."
        ) from error
