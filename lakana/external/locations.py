"""External tables: data that others write, found anew by each query and once by each run."""

import os
import re
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from lakana import storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.errors import NotFound, ValidationError
from lakana.external import iceberg_folders, imported_files, parquet_files, sources
from lakana.formats.options import LoadOptions
from lakana.storage import patterns
from lakana.tables import schema
from lakana.tables.entries import External, TableEntry
from lakana.tables.scan import Scan

_SUFFIXES = {
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".tsv", ".txt", ".tab"),
    "json": (".json", ".jsonl", ".ndjson"),
}
FORMATS = ("iceberg", *_SUFFIXES)
_WILD = re.compile(r"[*?[]")

# An engine lives for one query or one run, so a source check and its readers get the same files.
_found: WeakKeyDictionary[Engine, dict[External, Plan | Scan]] = WeakKeyDictionary()


def source(scope: Scope, session: Session, entry: TableEntry) -> Plan | Scan:
    where, found = entry.external, _found.setdefault(session.engine, {})
    assert where
    if where not in found:
        read = _iceberg if where.format == "iceberg" else _files
        found.setdefault(where, read(scope, session, entry.name, where))
    return found[where]


def extent(where: External) -> str:
    """The file or folder that whoever registers the table must be allowed to read."""
    if where.format == "iceberg":
        return iceberg_folders.folder_of(where.location)
    return fixed_part(where.location)


def fixed_part(location: str) -> str:
    """All of a location, or of a glob the folders before its first wildcard."""
    wild = None if os.path.lexists(location) else _WILD.search(location)
    return location[: wild.start()].rpartition("/")[0] or "/" if wild else location


def supported(name: str, path: str) -> str:
    if not storage.is_remote(path) and not os.path.isabs(path):
        raise ValidationError(
            f"{name} has the file {path}, and Lakana reads only absolute paths and "
            f"{storage.address_forms()}. Copy the table to one of those."
        )
    return path


def _guard(scope: Scope, name: str, where: External) -> Callable[[str], str]:
    """Links and manifests are others' to change, so they must not lead to what is closed."""
    own, lake = extent(where).rstrip("/") + "/", scope.environment.lake.root

    def permitted(path: str) -> str:
        path = supported(name, path)
        real = path if storage.is_remote(path) else os.path.realpath(path)
        if not (real + "/").startswith(own) or storage.is_inside(real, lake):
            sources.require_readable(scope, real)
        return path

    return permitted


def _iceberg(scope: Scope, session: Session, name: str, where: External) -> Scan:
    table, found = iceberg_folders.read(name, where.location, _guard(scope, name, where))
    return imported_files.with_name_mapping(session, name, table, found)


def _files(scope: Scope, session: Session, name: str, where: External) -> Plan:
    permitted = _guard(scope, name, where)
    paths = [permitted(path) for path in _listed(where)]
    if not paths:
        raise NotFound(
            f"{name} is read from {where.location}, where there is no {where.format} file. "
            "Check the location and the format."
        )
    folder = fixed_part(where.location)
    in_partitions = any("=" in path.removeprefix(folder).rpartition("/")[0] for path in paths)
    if where.format != "parquet":
        return _text(session, where, paths)
    return parquet_files.plan(session, name, paths, in_partitions=in_partitions)


def _listed(where: External) -> list[str]:
    location, folder = where.location, fixed_part(where.location)
    store, is_remote = storage.at(location), storage.is_remote(location)
    if folder != location and not is_remote:
        base = folder.rstrip("/") + "/"
        found = (base + name for name in patterns.matching(base, location.removeprefix(folder)))
        return sorted(filter(os.path.isfile, found))
    if os.path.isfile(location):
        return [location]
    if is_remote:
        from lakana.storage.filesystem import ObjectFilesystem

        if folder != location:
            return _matching(location, [file.location for file in store.list(folder)])
        if not next(store.list(folder), None):
            return [location] if ObjectFilesystem().isfile(location) else []
    return _data_files(where, [file.location for file in store.list(folder)])


def _matching(pattern: str, paths: Sequence[str]) -> list[str]:
    from fsspec.utils import glob_translate

    return sorted(filter(re.compile(glob_translate(pattern)).match, paths))


def _data_files(where: External, paths: Sequence[str]) -> list[str]:
    """Those of a folder's files that hold rows. Some writers give them no suffix."""
    inner = {path: path.removeprefix(where.location) for path in sorted(paths)}
    if any("/_delta_log/" in part or part.endswith(".metadata.json") for part in inner.values()):
        raise ValidationError(
            f"{where.location} holds an Iceberg or Delta table, whose files include deleted rows. "
            "Use --format iceberg, or export the table."
        )
    return [
        path
        for path, part in inner.items()
        if not re.search("/[._]", part)
        and (_ends(part, *_SUFFIXES[where.format]) or "." not in os.path.basename(part))
    ]


def _ends(path: str, *suffixes: str) -> bool:
    name = path.lower()
    return (name if ".parquet" in suffixes else name.removesuffix(".gz")).endswith(suffixes)


def _text(session: Session, where: External, paths: Sequence[str]) -> Plan:
    """Read as `table append` would, so that no digit is lost and the columns keep their types."""
    from lakana.formats.load import plan_load

    engine, labels = session.engine, {}
    for path in paths:
        copy = engine.private_path() if storage.is_remote(path) else None
        if copy:
            storage.at(path).download(path, copy)
        labels[str(copy or path)] = path
    tabs = where.format == "csv" and all(_ends(path, ".tsv", ".tab") for path in paths)
    typed = (c for c in where.columns if "<" not in c.type and c.name not in where.untyped)
    existing = {column.name: schema.to_duckdb(column.type) for column in typed}
    # Not in the scratch folder, which a query under a row filter or mask may reach.
    scratch = engine.private_path()
    scratch.mkdir()
    plan = Plan("", files=dict.fromkeys(labels), folders=(str(scratch),))
    session.use(plan)
    with session.guarded():
        options = LoadOptions("tsv" if tabs else where.format)
        load = plan_load(
            session.connection,
            list(labels),
            options,
            scratch,
            existing=existing,
            labels=labels,
            root=fixed_part(where.location),
        )
    return plan.selecting(load.sql)
