"""Python assets: a function with `@asset`, which gives rows or the files of an artifact."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from lakana.attempts import Attempt
from lakana.builders.builder import AssetFile, Builder, Definition, Output, RowRequest
from lakana.builders.python.context import PARAMETER
from lakana.builders.python.decorator import Decorated, read_decorated
from lakana.builders.python.logic import logic_hash
from lakana.project import text, values
from lakana.project.document import Node
from lakana.project.manifest import Asset, Engine, Function, Language, Materialize
from lakana.project.problems import Report
from lakana.tables.entries import ArtifactVersion
from lakana.write.batch import Batch
from lakana.write.updates import Target


def _inputs(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        raise values.wrong(node, 'Map each parameter to a table, like {"orders": "raw.orders"}.')
    return {parameter: values.table_name(entry) for parameter, entry in node.value.items()}


class PythonBuilder(Builder):
    language = Language.PYTHON
    suffixes = ("py",)
    gives = Output.ROWS | Output.FILES
    has_worker_access = True
    keys = {
        "engine": values.choice([Engine.DUCKDB]),
        "dialect": values.choice([Engine.DUCKDB]),
        "inputs": _inputs,
        "secrets": values.list_of(values.secret_name),
        "output": values.choice(("table", "artifact")),
    }

    def define(self, file: AssetFile) -> Definition:
        report = file.report
        decorated = read_decorated(text.decode(file.data), report)
        front = decorated.arguments
        found = file.settings(front)
        if found.pop("output", None) == "artifact":
            if front.get("materialize"):
                report.add(
                    front.line_of("materialize"), "An artifact has no materialize. Remove it."
                )
            found["materialize"] = Materialize.ARTIFACT
        function = Function(decorated.name, found.get("inputs", {}), found.pop("secrets", ()))
        if "inputs" in found or not front.get("inputs"):
            _match_parameters(decorated, function, report)
        found |= {"function": function, "inputs": tuple(function.inputs.values())}
        return Definition(front, found, [decorated.code, function, file.shared_code])

    def secrets(self, asset: Asset) -> list[tuple[str, None]]:
        return [(name, None) for name in asset.function.secrets] if asset.function else []

    def logic(self, asset: Asset, read: Callable[[str], bytes | None]) -> str | None:
        return logic_hash(asset, read)

    def is_deterministic(self, asset: Asset) -> bool:
        """One with secrets, or with no input, most likely reads the world outside."""
        return bool(asset.function and asset.inputs and not asset.function.secrets)

    def rows(
        self, attempt: Attempt, asset: Asset, request: RowRequest
    ) -> AbstractContextManager[Batch]:
        from lakana.builders.python import running

        return running.rows(attempt, asset, request)

    def files(self, attempt: Attempt, asset: Asset, target: Target) -> ArtifactVersion:
        from lakana.builders.python import running

        return running.files(attempt, asset, target)


def _match_parameters(decorated: Decorated, function: Function, report: Report) -> None:
    line = decorated.arguments.line_of("inputs")
    for name in function.inputs:
        if name not in decorated.parameters and not decorated.takes_any:
            report.add(line, f"{function.name}() has no parameter {name!r} for that input. Add it.")
    for name, required in decorated.parameters.items():
        is_given = name == PARAMETER or (name == "secrets" and function.secrets)
        if not required or name in function.inputs or is_given:
            continue
        step = "Name them in secrets=[...]" if name == "secrets" else "Give it a table in inputs"
        report.add(line, f"Nothing fills the parameter {name!r}. {step}.")
