"""Artifacts in a run: staging the files that a function made, and fetching them for another."""

import os
from pathlib import Path

from lakana.attempts import Attempt
from lakana.errors import ValidationError
from lakana.inspect import artifacts as reading
from lakana.storage.folder import explained
from lakana.tables import artifacts, entries
from lakana.tables.entries import ArtifactVersion, TableEntry
from lakana.write.updates import Target

_MAX_FILES = 10_000


def store(attempt: Attempt, target: Target, path: Path, home: Path) -> ArtifactVersion:
    """The version that holds the files at `path`, which must lie in the output folder `home`."""
    path = Path(os.path.normpath(path))
    if not path.is_relative_to(home):
        raise ValidationError(
            "The function returned a path outside lakana.output_dir(). Write the files there."
        )
    with explained(str(path)):
        files = {
            file.relative_to(path if file != path else path.parent).as_posix(): file
            for file in _files(path, home)
        }
    if not files:
        raise ValidationError(
            f"The function returned {_shown(path, home)}, and there is no file there. Write one."
        )
    version = artifacts.store(
        f"{entries.folder_of(target.environment, target.entry.id)}/artifacts",
        target.stage,
        files,
        run_id=attempt.execution.run.id,
        is_one_file=path.is_file(),
        previous=target.entry.artifact,
    )
    attempt.log(f"Stored version {version.number}.")
    return version


def fetch(attempt: Attempt, entry: TableEntry, folder: Path) -> Path:
    version = reading.latest(attempt.scope, entry.name, entry)
    attempt.reads.append(entry)
    artifacts.save(artifacts.chunks(version), folder)
    return folder / (version.file or "")


def _files(path: Path, home: Path) -> list[Path]:
    found, waiting = [], [path]
    while waiting:
        each = waiting.pop()
        if each.resolve() != each or (each.exists() and not (each.is_file() or each.is_dir())):
            raise ValidationError(
                f"{_shown(each, home)} is a symbolic link or a special file. "
                "Put the file itself there."
            )
        if not artifacts.stays_inside(_shown(each, home)):
            raise ValidationError(f"{_shown(each, home)!a} is no portable name. Rename it.")
        if each.is_dir():
            waiting += sorted(each.iterdir(), reverse=True)
        elif each.exists():
            found.append(each)
        if len(found) > _MAX_FILES:
            raise ValidationError(f"An artifact has up to {_MAX_FILES:,} files. Make an archive.")
    return found


def _shown(path: Path, home: Path) -> str:
    return str("output_dir()" / path.relative_to(home))
