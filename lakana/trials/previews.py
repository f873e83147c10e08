"""`lakana preview`: the rows that the files on disk would give a table, with nothing published."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from lakana import names
from lakana.access.scope import Scope
from lakana.compiler.project import compile_project
from lakana.errors import LakanaError
from lakana.external import catalog_tables
from lakana.history.runs import RunOptions
from lakana.project import graph, problems
from lakana.project.files import ProjectFiles
from lakana.project.manifest import Asset, Engine, Language, Materialize, OnFailure
from lakana.query import queries
from lakana.query.reader import Reader, Reading
from lakana.results.access import Action
from lakana.runs import provenance
from lakana.tables.entries import TableVersion
from lakana.trials import rehearsal
from lakana.trials.edits import Edits

if TYPE_CHECKING:
    import pyarrow as pa


def preview(
    scope: Scope, files: ProjectFiles, name: str, limit: int | None
) -> "pa.RecordBatchReader":
    scope.rights.require(Action.SUBMIT_QUERY)
    project, found = compile_project(files, scope.environment.configured_as, scope.settings)
    if found:
        raise problems.refusal(found)
    known = [asset.name for asset in project.assets]
    if names.key(name) not in map(names.key, known):
        raise names.unknown("asset", name, known, "To read another table, use `lakana sql`.")
    edits = Edits.of(scope, project)
    needed = _needed(edits, name)
    # These get the server's own access, as they would get a worker's.
    if not all(map(_stays_in_the_sandbox, needed)):
        scope.rights.require(Action.DEPLOY)
        scope.rights.require(Action.RUN)
    if any(a.language == Language.PYTHON or _reads_a_catalog(edits, a) for a in needed):
        scope.rights.require(Action.DEPLOY_CODE)
    if all(asset.language == Language.SQL for asset in needed):
        project = replace(project, files={})

    def read(reader: Reader) -> Reading:
        versions = dict(catalog_tables.versions(scope, project))
        reader = replace(reader, versions=versions, sources=project.sources)
        stage = None
        for asset in needed:
            key, checks = names.key(asset.name), edits.checks.get(names.key(asset.name), ())
            checks = [check for check in checks if check.on_failure is OnFailure.QUARANTINE]
            try:
                if asset.query and _is_its_query(asset) and not checks:
                    versions[key] = rehearsal.as_view(asset.name, asset.query)
                    with reader.session() as session:  # so that a fault is found in its own file
                        session.describe(session.use(reader.query(asset.query).plan))
                    continue
                stage = stage or rehearsal.rehearsal(
                    scope, reader.engine, project, files.files, reads=True
                )
                options = RunOptions(full_refresh=True, atomic=True)
                with stage.attempt(asset, checks, versions, options, reader.watchdog) as attempt:
                    built = rehearsal.build(attempt, rehearsal.blank(attempt))
                versions[key] = built.update.version
                if built.quarantine:
                    versions[key + names.QUARANTINE_SUFFIX] = built.quarantine.version
            except LakanaError as error:
                error.args = (f"{asset.path}: {error}",)
                raise
        return _limited(reader.table(name), limit, versions)

    return queries.stream(scope, read, sql=f"-- lakana preview {name}", max_rows=limit)


def _needed(edits: Edits, name: str) -> list[Asset]:
    """The asset, after each that it reads whose table is not what the files would give."""
    project, built = edits.project, graph.builders(edits.project)
    above, stale = set(graph.select(project, [name], upstream=True)), dict[str, Asset]()
    for asset in (asset for asset in project.assets if asset.name in above):
        key = names.key(asset.name)
        read = map(names.key, provenance.read_by(asset, edits.checks.get(key, ())))
        is_reached = any(each in built and built[each].name in stale for each in read)
        if is_reached or key == names.key(name) or edits.is_edited(asset):
            stale[asset.name] = asset
    return list(stale.values())


def _stays_in_the_sandbox(asset: Asset) -> bool:
    if asset.query:
        return asset.engine is Engine.DUCKDB and not asset.query.files
    return asset.language == Language.FILE


def _reads_a_catalog(edits: Edits, asset: Asset) -> bool:
    tables = provenance.read_by(asset, edits.checks.get(names.key(asset.name), ()))
    return any(catalog_tables.catalog_of(edits.project, table) for table in tables)


def _is_its_query(asset: Asset) -> bool:
    """Then only the rows that are shown need be computed."""
    is_plain = asset.materialize in (Materialize.TABLE, Materialize.VIEW)
    return is_plain and asset.engine is Engine.DUCKDB


def _limited(reading: Reading, limit: int | None, versions: dict[str, TableVersion]) -> Reading:
    plan = reading.plan
    plan = plan if limit is None else plan.selecting(f"{plan.sql} LIMIT {min(limit, 2**62):d}")
    stored = {key: entry for key, entry in reading.tables.items() if key not in versions}
    return Reading(plan, stored, reading.under_policy)
