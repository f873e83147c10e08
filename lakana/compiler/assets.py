"""One asset from its file: SQL, Python or data, with the project's defaults filled in."""

from typing import Any

from lakana import names
from lakana.builders.python.decorator import Decorated, read_decorated
from lakana.checks.compiling import declared_check
from lakana.compiler import options
from lakana.compiler.config import Config
from lakana.project import layout, sql_file, text, values
from lakana.project.document import Node
from lakana.project.manifest import Asset, Check, Engine, Function, Language, Materialize
from lakana.project.problems import Fault, Report
from lakana.settings import Settings
from lakana.sql.parse import output_names
from lakana.sql.query import Query

_INCREMENTAL_KEYS = ("incremental_key", "unique_key", "lookback")
_DECIDE_THE_ROWS = (
    *("materialize", *_INCREMENTAL_KEYS, "evolve_schema", "partition_by", "engine", "dialect"),
)
_SQL_DEFAULTS = ("materialize", "engine", "dialect")


class AssetReader:
    """Reads assets, and gathers the checks that they declare."""

    def __init__(
        self, config: Config, settings: Settings, queries: sql_file.Queries, shared_code: str
    ) -> None:
        """`shared_code` is a hash of what any Python asset may import."""
        self.checks: list[Check] = []
        self._config, self._shared_code = config, shared_code
        self._queries = queries
        self._readers = options.asset_readers(settings)
        self._defaults: dict[str, Any] = {
            "retries": min(2, settings.run__max_retries)
        } | config.defaults
        self._plain_defaults = {
            key: value for key, value in self._defaults.items() if key not in _SQL_DEFAULTS
        }

    def read(self, name: str, data: bytes, report: Report) -> Asset:
        language = layout.LANGUAGES[layout.suffix(report.path)]
        if language is Language.FILE:
            return self._data(name, data, report)
        read = self._sql if language is Language.SQL else self._python
        return read(name, text.decode(data), report)

    def _data(self, name: str, data: bytes, report: Report) -> Asset:
        if data.startswith(b"version https://git-lfs."):
            raise Fault(1, "This is a Git LFS pointer, not the data. Commit the file itself.")
        code = [layout.suffix(report.path), text.content_hash(report.path, data)]
        return _asset(name, report.path, Language.FILE, code, self._plain_defaults)

    def _sql(self, name: str, source: str, report: Report) -> Asset:
        front, body, line = sql_file.split(source, report)
        found = dict(self._defaults)
        if front:
            found |= values.fields(front, self._readers, report)
            if found.get("engine") is not Engine.SPARK and found.get("dialect") is Engine.SPARK:
                if front.get("engine") and not front.get("dialect"):
                    del found["dialect"]
                else:
                    report.add(
                        front.line_of("dialect"), "dialect: spark needs engine: spark. Add it."
                    )
            self._settle(name, front, found, report)
        query = self._queries.read(body, line, found.get("dialect", Engine.DUCKDB))
        if front and self._config.column_docs and found.get("dialect") is not Engine.SPARK:
            _demand_column_docs(query, front, found, report)
        found |= {"query": query, "inputs": tuple(use.name for use in query.tables)}
        return _asset(name, report.path, Language.SQL, query.text.strip(), found)

    def _python(self, name: str, source: str, report: Report) -> Asset:
        decorated = read_decorated(source, report)
        front = decorated.arguments
        readers = self._readers | {
            "materialize": values.choice((Materialize.TABLE, Materialize.INCREMENTAL)),
            "engine": values.choice([Engine.DUCKDB]),
            "dialect": values.choice([Engine.DUCKDB]),
            "inputs": _inputs,
            "secrets": values.list_of(values.secret_name),
            "output": values.choice(("table", "artifact")),
        }
        found = self._plain_defaults | values.fields(front, readers, report)
        if found.pop("output", None) == "artifact":
            if "materialize" in found:
                report.add(
                    front.line_of("materialize"), "An artifact has no materialize. Remove it."
                )
            found["materialize"] = Materialize.ARTIFACT
        elif self._defaults.get("materialize") is Materialize.INCREMENTAL:
            found.setdefault("materialize", Materialize.INCREMENTAL)
        function = Function(decorated.name, found.get("inputs", {}), found.pop("secrets", ()))
        if "inputs" in found or not front.get("inputs"):
            _match_parameters(decorated, function, report)
        self._settle(name, front, found, report)
        found |= {"function": function, "inputs": tuple(function.inputs.values())}
        code = [decorated.code, function, self._shared_code]
        return _asset(name, report.path, Language.PYTHON, code, found)

    def _settle(self, name: str, front: Node, found: dict[str, Any], report: Report) -> None:
        """Judges the settings together, and takes the declared checks out of them."""
        for check_name, node in found.pop("checks", {}).items():
            arguments = (name, check_name, node, self._config, self._queries, report)
            if check := report.attempt(declared_check, *arguments):
                self.checks.append(check)
        refused = {key for key in self._readers if front.get(key) and key not in found}
        if refused.isdisjoint(("materialize", *_INCREMENTAL_KEYS)):
            _check_materialization(front, found, report)
        for field in self._config.required_fields:
            if not found.get(field) and field not in refused:
                report.add(
                    front.line,
                    f"{name} has no {field}, which lakana.yaml requires. Add it to {front.label}.",
                )


def _asset(name: str, path: str, language: Language, code: object, found: dict[str, Any]) -> Asset:
    blank = Asset(name, path, language, "")
    # Only what differs from the default, so that a new setting changes no fingerprint.
    deciding = {
        key: found[key]
        for key in _DECIDE_THE_ROWS
        if key in found and found[key] != getattr(blank, key)
    }
    return Asset(name, path, language, text.fingerprint(language, code, deciding), **found)


def _check_materialization(front: Node, found: dict[str, Any], report: Report) -> None:
    materialize = found.get("materialize", Materialize.TABLE)
    if materialize is not Materialize.INCREMENTAL:
        for key in _INCREMENTAL_KEYS:
            if key in found:
                report.add(
                    front.line_of(key),
                    f"{key} is only for materialize: incremental. Set that, or remove {key}.",
                )
    elif "incremental_key" not in found and "unique_key" not in found:
        report.add(
            front.line_of("materialize"),
            "An incremental asset must say which rows are new. Add incremental_key, unique_key "
            "or both.",
        )
    elif "lookback" in found and not ("incremental_key" in found and "unique_key" in found):
        report.add(
            front.line_of("lookback"),
            "lookback reads rows again, so it needs both incremental_key and unique_key. Add the "
            "missing one.",
        )
    if found.get("partition_by") and materialize in (Materialize.VIEW, Materialize.ARTIFACT):
        report.add(front.line_of("partition_by"), "Only tables have partition_by. Remove it.")


def _demand_column_docs(query: Query, front: Node, found: dict[str, Any], report: Report) -> None:
    if front.get("columns") and "columns" not in found:
        return
    described = {names.key(column) for column, doc in found.get("columns", {}).items() if doc}
    missing = [
        name for name in output_names(query) or () if name and names.key(name) not in described
    ]
    if missing:
        report.add(
            front.line_of("columns"),
            f"lakana.yaml requires column_docs, and there are none for {', '.join(missing)}. "
            "Describe each under columns.",
        )


def _inputs(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        raise values.wrong(node, 'Map each parameter to a table, like {"orders": "raw.orders"}.')
    return {parameter: values.table_name(entry) for parameter, entry in node.value.items()}


def _match_parameters(decorated: Decorated, function: Function, report: Report) -> None:
    line = decorated.arguments.line_of("inputs")
    for name in function.inputs:
        if name not in decorated.parameters and not decorated.takes_any:
            report.add(line, f"{function.name}() has no parameter {name!r} for that input. Add it.")
    for name, required in decorated.parameters.items():
        if not required or name in function.inputs or (name == "secrets" and function.secrets):
            continue
        step = "Name them in secrets=[...]" if name == "secrets" else "Give it a table in inputs"
        report.add(line, f"Nothing fills the parameter {name!r}. {step}.")
