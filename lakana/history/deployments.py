"""Project versions, which never change, and each project's current deployment."""

import hashlib
import re
from datetime import datetime

import msgspec

from lakana import names, records, storage
from lakana.errors import Conflict, LakanaError, NotFound
from lakana.lake.lake import Environment
from lakana.lake.state import Keyspace, State
from lakana.project import versions
from lakana.project.manifest import Job, Manifest, OutsideCatalog, Retention
from lakana.records import Stored
from lakana.tables import cache


class Version(Stored, frozen=True):
    id: str
    manifest: Manifest
    created_by: str
    created_at: datetime
    commit_sha: str | None = None
    working_tree: bool = False
    digest: str = ""
    """A hash of all that the manifest was made from, which spares making it again."""


class Deployment(Stored, frozen=True, forbid_unknown_fields=True):
    repository: str
    version_id: str
    deployed_by: str
    deployed_at: datetime
    commit_sha: str | None = None
    builds: tuple[str, ...] = ()
    """The keys of its tables' names."""
    jobs: tuple[Job, ...] = ()
    run_as: str | None = None
    earlier: tuple[str, ...] = ()
    """The versions that `rollback` steps back through, the latest last."""
    mirror: str | None = None
    mirror_catalog: OutsideCatalog | None = None
    guarded: tuple[str, ...] = ()
    """The keys of the tables whose every write its checks must pass."""
    has_retention: bool = False
    openlineage: str | None = None


DEPLOYMENTS = Keyspace("deployment", Deployment)


class _Format(Stored, frozen=True):
    format: int


class _Header(Stored, frozen=True):
    manifest: _Format


def current(environment: Environment, state: State, repository: str | None) -> Deployment:
    """The project's deployment. With no name, the only one."""
    known = [deployment.repository for deployment in state.all(DEPLOYMENTS)]
    if repository is None and len(known) > 1:
        raise Conflict(
            f"{environment.name} has several projects: {', '.join(sorted(known))}. "
            "Name one with --repo, or work in its folder."
        )
    if known and (found := state.get(DEPLOYMENTS, names.key(repository or known[0]))):
        return found
    what = f"The project {repository} is not" if repository else "Nothing is"
    raise NotFound(
        f"{what} deployed in {environment.name}.{names.suggestion(repository or '', known)} "
        f"Run `lakana deploy{environment.flag}` in the project's folder."
    )


def owners(state: State) -> dict[str, str]:
    """From the key of a table's name to the project that builds it."""
    return {key: each.repository for each in state.all(DEPLOYMENTS) for key in each.builds}


def retentions(environment: Environment, state: State) -> dict[str, Retention]:
    """By the key of a table's name. A quarantine table has that of its table."""
    return {
        names.key(asset.name) + suffix: asset.retention
        for each in state.all(DEPLOYMENTS)
        if each.has_retention
        for asset in load_version(environment, each.version_id).manifest.assets
        if asset.retention
        for suffix in ("", names.QUARANTINE_SUFFIX)
    }


def save_version(environment: Environment, version: Version, files: dict[str, bytes]) -> None:
    location, data = version_location(environment, version.id), msgspec.json.encode(version)
    blobs = {blob_location(environment, version.manifest.files[p]): files[p] for p in files}
    for blob, content in blobs.items():
        environment.lake.store.create(blob, content)
    # Deploys of the same files give the same id, so another may have made this one current.
    environment.lake.store.replace(location, data)
    cache.remember(location, version, len(data))


def load_version(environment: Environment, version_id: str) -> Version:
    def decode(location: str) -> tuple[Version, int]:
        known = re.fullmatch("[0-9a-f]+", version_id)
        data = environment.lake.store.get(location) if known else None
        if data is None:
            raise NotFound(
                f"There is no project version {version_id!r} in {environment.name}. "
                f"See `lakana deploys list{environment.flag}`."
            )
        try:
            written = msgspec.json.decode(data, type=_Header).manifest.format
            if written > versions.FORMAT:
                raise versions.too_new(f"The project version {version_id} has format {written}")
            what = f"The project version {version_id}"
            return records.decode(data, Version, what), len(data)
        except ValueError as error:
            raise LakanaError(
                f"{location} is damaged ({error}). Restore it from a backup."
            ) from error

    return cache.cached(version_location(environment, version_id), decode)


def read_file(environment: Environment, project: Manifest, path: str) -> bytes:
    """A file of the deployed project, verified against the version's hash."""
    location = blob_location(environment, project.files[path])
    data = storage.read(location)
    if hashlib.sha256(data).hexdigest() != project.files[path]:
        raise Tampered(
            f"{path} is not the file that was deployed: {location} does not match its hash. "
            "Delete that file, change the project and deploy again."
        )
    return data


def find_file(environment: Environment, project: Manifest, path: str) -> bytes | None:
    return read_file(environment, project, path) if path in project.files else None


class Tampered(LakanaError):
    """A deployed file was changed in storage. Nothing more of its run may go on."""


def version_location(environment: Environment, version_id: str) -> str:
    return f"{environment.folder}/projects/versions/{version_id}.json"


def blob_location(environment: Environment, digest: str) -> str:
    return f"{environment.folder}/projects/files/{digest}"
