"""Artifacts and their versions, for those who may read them."""

from lakana import names
from lakana.access.scope import Scope
from lakana.errors import NotFound, PermissionDenied, ValidationError
from lakana.results.access import Action
from lakana.results.tables import Artifact
from lakana.tables import artifacts
from lakana.tables.entries import ArtifactVersion, TableEntry


def listed(scope: Scope, name: str | None) -> list[Artifact]:
    if name is None:
        scope.rights.require(Action.READ_ENVIRONMENT)
        return [described(each, each.artifact) for each in scope.readable_tables() if each.artifact]
    entry = scope.table(name)
    return [
        described(entry, version)
        for version in artifacts.versions(_latest_of(entry), entry.first_version)
    ]


def latest(scope: Scope, name: str, staged: TableEntry | None = None) -> ArtifactVersion:
    """The last version, if the caller may have the artifact's files."""
    scope.rights.require(Action.READ_TABLE, name)
    if scope.rights.policies_on(name):
        raise PermissionDenied(
            f"{scope.caller.name} has a row filter or mask on {name}, which cannot be applied to "
            "files. Ask an admin to remove it."
        )
    return _latest_of(staged or scope.table(name))


def numbered(scope: Scope, name: str, number: int | None) -> ArtifactVersion:
    last, first = latest(scope, name), scope.table(name).first_version
    if number is not None and not first <= number <= last.number:
        raise NotFound(
            f"{name} has no version {number}. "
            f"See `lakana artifact list {names.for_shell(name)}{scope.environment.flag}`."
        )
    return next(each for each in artifacts.versions(last, first) if number in (None, each.number))


def described(entry: TableEntry, version: ArtifactVersion) -> Artifact:
    return Artifact(
        entry.name,
        version.number,
        entry.description,
        version.run_id,
        version.created_at,
        version.size_bytes,
        version.file_count,
    )


def _latest_of(entry: TableEntry) -> ArtifactVersion:
    if entry.artifact is None:
        raise ValidationError(
            f"{entry.name} is of the kind {entry.kind}, not an artifact. Read it with `lakana sql`."
        )
    return entry.artifact
