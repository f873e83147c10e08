"""What a deploy can tell, with no Spark at hand, that Spark could not build or check faithfully."""

from lakana import names
from lakana.builders.spark import files as spark_files
from lakana.builders.spark import inputs as spark_inputs
from lakana.builders.spark import translation
from lakana.builders.spark.translation import Untranslatable
from lakana.builders.sql import query_of
from lakana.errors import PermissionDenied, ValidationError
from lakana.project.manifest import Asset, Engine, Manifest, Materialize
from lakana.project.problems import Problem
from lakana.query.reader import Reader
from lakana.sql.query import Query


def problems(project: Manifest, asset: Asset, reader: Reader) -> list[Problem]:
    """`reader.stand_ins` has the tables whose columns are known."""
    is_view = asset.materialize == Materialize.VIEW
    builds = asset.query is not None and not is_view
    found = []
    if is_view and asset.dialect is Engine.SPARK:
        message = "DuckDB reads views, so a view cannot have `dialect: spark`. Make it a table."
        found.append(Problem(asset.path, 1, message))
    elif asset.query and builds and asset.dialect is Engine.DUCKDB:
        found += _of_query(reader, asset.path, query_of(asset))
        own = reader.versions.get(names.key(asset.name))
        try:
            if own and own.scan:
                spark_files.require_writable(own.scan.schema)
        except ValidationError as error:
            found.append(Problem(asset.path, asset.query.first_line, str(error)))
    for check in project.checks:
        if names.key(check.table) != names.key(asset.name) or check.anomaly:
            continue
        line = None if check.path.startswith("checks/") else check.line
        found += _of_query(reader, check.path, check.query, line)
    return found


def _of_query(reader: Reader, path: str, query: Query, line: int | None = None) -> list[Problem]:
    used = (use.name for use in query.tables)
    try:
        translation.vet(query)
        if all(names.key(name) in reader.versions or names.is_system(name) for name in used):
            with reader.session() as session:
                spark_inputs.translated(reader, session, query)
    except PermissionDenied:  # the run may be another principal's
        return []
    except Untranslatable as error:
        return [Problem(path, line or query.line_of(error.offset), str(error))]
    except ValidationError as error:
        return [Problem(path, line or query.first_line, str(error))]
    return []
