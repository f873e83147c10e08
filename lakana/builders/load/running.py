"""A load asset's build: the rows of its new files, with the record that says they are loaded."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lakana import clock, names, storage
from lakana.access.scope import Scope
from lakana.attempts import Attempt, WorthRetrying
from lakana.builders.builder import NoNewRows, RowRequest, UnknownColumns
from lakana.builders.load import changes, settings
from lakana.builders.load.changes import Changes
from lakana.builders.load.reading import Reading
from lakana.builders.load.settings import LoadSettings, OnBadFile, OnChanged
from lakana.errors import Conflict, PermissionDenied
from lakana.external import landing
from lakana.external.landing import Landing
from lakana.formats.delimited import TOTALS
from lakana.project import text
from lakana.project.manifest import Asset, Manifest, Materialize
from lakana.storage import patience
from lakana.storage.folder import explained
from lakana.tables import entries, loaded_files, windows
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.loaded_files import COLUMN, LoadedFile, Record, Status
from lakana.tables.schema import Schema
from lakana.write import amending, untyped
from lakana.write.amending import Relabelling
from lakana.write.batch import Batch, WriteSpec, conform
from lakana.write.updates import OnConflict, TableUpdate, Target

_JOINING = SchemaChangePolicy(Absent.FILL, "run with --full-refresh", may_rewrite=True)
_FETCHES_AT_ONCE, _MOST_NAMED = 16, 20

Files = Mapping[str, LoadedFile]


@contextmanager
def rows(attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
    own, target, session = settings.of(asset), request.target, attempt.session
    spec, stored = _continuing(attempt, asset, request)
    record = stored.files
    found = landing.listed(attempt.scope, attempt.execution.manifest.sources, own.pattern)
    stamps = _stamps(found, record, own)
    folder = session.engine.scratch / clock.new_id()
    try:
        unseen = changes.unseen(stamps, record)
        copies, digests = _fetched(attempt, found, unseen, folder)
        _leave(attempt, asset, [path for path in unseen if path not in digests])
        news = changes.of(digests, stamps, record)
        empty = untyped.of_table(session, target) if digests else frozenset()
        if spec.policy and asset.materialize != Materialize.HISTORY:
            spec = replace(spec, policy=replace(spec.policy, untyped=empty))
        reading = _reading(attempt, own, found, target, spec)
        reading.add({path: copies[path] for path in _wanted(own, news)})
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    after = _recorded(attempt, own, record, found, digests, news, reading)
    _report(attempt, own, found, news, reading, after)
    if reading.counts:
        plan, marks = untyped.as_text(
            session, target, reading.plan(), empty, replaces=not spec.policy
        )
        spec = replace(spec, properties={**spec.properties, **marks})
    elif not (spec.policy and target.existing):
        raise next(iter(reading.bad), None) or UnknownColumns(
            f"No file matches {own.pattern!r}, so the table's columns are unknown. Check the "
            "pattern, or put a file there."
        )
    elif reading.bad or news.renamed:
        plan, spec = session.engine.scanning(target.existing.only(())), replace(spec, added={})
    else:
        raise NoNewRows(TableUpdate(target, properties=spec.properties, rows_written=0))
    # The versions of a history are its past, whatever has become of their files.
    stale = dict.fromkeys(reading.counts.keys() & set(news.changed)) | news.renamed
    layers, top = stored.saving(after)
    batch = amending.amended(
        replace(conform(session, target, plan, spec), state=layers),
        None if asset.materialize == Materialize.HISTORY else Relabelling(COLUMN, stale),
        top,
    )
    if not reading.counts:
        raise NoNewRows(batch.write())
    yield batch


def waiting(scope: Scope, project: Manifest, asset: Asset) -> str:
    """A hash of the files that a build would open, or nothing if there are none."""
    own, entry = settings.of(asset), entries.lookup(scope.state, asset.name)
    stored = entry and loaded_files.record_in(windows.published_state(entry), entry.id)
    record = stored.files if stored else {}
    stamps = _stamps(landing.listed(scope, project.sources, own.pattern), record, own)
    unseen = [(path, stamps[path]) for path in changes.unseen(stamps, record)]
    return text.fingerprint(unseen) if unseen else ""


def _stamps(found: Landing, record: Files, own: LoadSettings) -> dict[str, str]:
    """By path. A skipped file also counts as changed when the asset's settings have."""
    stamps = {path: file.stamp for path, file in found.files.items()}
    for path in (path for path, file in record.items() if file.status is Status.SKIPPED):
        if path in stamps:
            stamps[path] = _with_settings(stamps[path], own)
    return stamps


def _with_settings(stamp: str, own: LoadSettings) -> str:
    return f"{stamp} {hashlib.sha256(msgspec.json.encode(own)).hexdigest()[:12]}"


def _continuing(attempt: Attempt, asset: Asset, request: RowRequest) -> tuple[WriteSpec, Record]:
    """How the rows are written, and the files that are loaded already."""
    target, spec, scope = request.target, request.spec, attempt.scope
    if scope.rights.policies_on(asset.name):
        raise PermissionDenied(
            f"{scope.caller.name} has a row filter or mask on {asset.name}, and a load needs the "
            "whole table. Run it as a principal that has none."
        )
    starts_over = attempt.execution.run.options.full_refresh
    if not spec.policy if request.is_increment else starts_over:
        return spec, Record()
    try:
        record = loaded_files.record_in(target.state, target.entry.id)
    except storage.Missing as error:
        raise Conflict(
            f"{error} It lists the loaded files. Or load them all again, with --full-refresh."
        ) from None
    if record is None and not request.is_increment:  # its rows, if any, are from elsewhere
        return replace(spec, on_conflict=OnConflict.REBUILD), Record()
    policy = replace(_JOINING, may_rewrite=asset.materialize != Materialize.HISTORY)
    return replace(spec, policy=policy, on_conflict=OnConflict.REBUILD), record or Record()


def _fetched(
    attempt: Attempt, found: Landing, paths: Sequence[str], folder: Path
) -> tuple[dict[str, str], dict[str, str]]:
    """By path, each file's copy and its hash, so that the record is of just the bytes read."""
    if not paths:
        return {}, {}
    with explained(str(folder)):
        folder.mkdir()
    copies = {path: str(folder / str(number)) for number, path in enumerate(paths)}

    def fetch(path: str) -> str | None:
        attempt.watchdog.check()
        allowed = attempt.execution.manifest.sources
        return landing.fetch(attempt.scope, allowed, found.files[path], Path(copies[path]))

    with patience.pool(_FETCHES_AT_ONCE if storage.is_remote(found.folder) else 1) as pool:
        digests = dict(zip(paths, pool.map(fetch, paths), strict=True))
    return copies, {path: digest for path, digest in digests.items() if digest}


def _leave(attempt: Attempt, asset: Asset, lost: Sequence[str]) -> None:
    """Where the new files are together the present state, a part would delete the rest's rows."""
    if lost and (asset.materialize == Materialize.HISTORY or asset.settings.get("delete_missing")):
        raise WorthRetrying(
            f"Gone or still being written: {_some(lost)}. The new files are together the present "
            "state, so none was loaded. Run again once they are whole."
        )
    if lost:
        attempt.warn(f"Gone or still being written, and left to the next run: {_some(lost)}.")


def _wanted(own: LoadSettings, news: Changes) -> list[str]:
    if news.changed and own.on_changed is OnChanged.REFUSE:
        raise Conflict(
            f"Loaded before, and changed since: {_some(news.changed)}. Put back the old content, "
            "set on_changed to replace or ignore, or run with --full-refresh."
        )
    return sorted(news.new + (news.changed if own.on_changed is OnChanged.REPLACE else []))


def _reading(
    attempt: Attempt,
    own: LoadSettings,
    found: Landing,
    target: Target,
    spec: WriteSpec,
) -> Reading:
    policy = spec.policy or _JOINING
    stored = target.existing.schema.fields if spec.policy and target.existing else ()
    typed = Schema(tuple(each for each in stored if each.name.lower() not in policy.untyped))
    skips = own.on_bad_file is OnBadFile.SKIP
    return Reading(attempt.session, own, found.root, policy, typed, skips)


def _recorded(
    attempt: Attempt,
    own: LoadSettings,
    record: Files,
    found: Landing,
    digests: Mapping[str, str],
    news: Changes,
    reading: Reading,
) -> Files:
    """The record after this run. A file that went bad keeps the count of its earlier rows."""
    run_id, now = attempt.execution.run.id, clock.now()
    after = {
        path: file
        for path, file in record.items()
        if file.row_count is not None or path in found.files
    }
    for old, new in (*zip(news.same, news.same, strict=True), *news.renamed.items()):
        after[new] = replace(after.pop(old), stamp=found.files[new].stamp)
    for path, count in reading.counts.items():
        stamp = found.files[path].stamp
        after[path] = LoadedFile(stamp, digests[path], Status.LOADED, count, run_id, now)
    for path in (bad.path for bad in reading.bad):
        stamp, kept = _with_settings(found.files[path].stamp, own), record.get(path)
        after[path] = LoadedFile(
            stamp, digests[path], Status.SKIPPED, kept.row_count if kept else None, run_id, now
        )
    return after


def _report(
    attempt: Attempt,
    own: LoadSettings,
    found: Landing,
    news: Changes,
    reading: Reading,
    after: Files,
) -> None:
    if not storage.is_remote(found.folder) and not Path(found.folder).is_dir():
        attempt.warn(f"There is no folder {found.root}, so no file is new. Check the path.")
    for line in (*reading.hints, *map(str, reading.bad)):
        # A total doubles every sum of its column, and nobody reads the log of a run that passed.
        (attempt.warn if line.startswith(TOTALS) else attempt.log)(line)
    places = {bad.path: bad.place for bad in reading.bad}
    if skipped := [
        places.get(path, path)
        for path, file in after.items()
        if file.status is Status.SKIPPED and path in found.files
    ]:
        runs = {file.run_id for file in after.values() if file.status is Status.SKIPPED}
        run = runs.pop() if len(runs) == 1 else "RUN"
        command = f"lakana runs logs {run}{attempt.scope.environment.flag}"
        attempt.warn(
            f"Not loaded, and skipped until changed: {_some(skipped)}. `{command}` has the cause"
            + (", and system.loaded_files each file's run." if runs else ".")
        )
    if pairs := [f"{old} as {new}" for old, new in news.renamed.items()]:
        attempt.warn(f"Found under another name, and not loaded twice: {_some(pairs)}.")
    if pairs := [f"{new} as {old}" for new, old in news.twins.items() if new in reading.counts]:
        attempt.warn(f"Loaded, though it has the same bytes: {_some(pairs)}.")
    if news.changed and own.on_changed is OnChanged.IGNORE:
        attempt.log(f"Changed since they were loaded, and ignored: {_some(news.changed)}.")
    attempt.log(f"Read {names.counted(len(reading.counts), 'file')} of {len(found.files):,}.")


def _some(paths: Sequence[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return ", ".join(paths[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
