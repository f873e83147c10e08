"""The builder: the keys under `database`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from lakana.attempts import Attempt
from lakana.builders.builder import RowRequest
from lakana.builders.yaml_assets import YamlBuilder, section
from lakana.project import text, values
from lakana.project.document import Node
from lakana.project.manifest import Asset
from lakana.project.problems import Fault
from lakana.write.batch import Batch

_section = section(
    {"secret": values.secret_name, "table": values.name, "query": values.name}, "secret"
)


@values.shaped(values.shape_of(_section))
def _read(node: Node) -> dict[str, Any]:
    found: dict[str, Any] = _section(node)
    if ("table" in found) == ("query" in found):
        raise Fault(node.line, "database needs either a table or a query. Give one of them.")
    return found


class DatabaseBuilder(YamlBuilder):
    language = "database"
    keys = {language: _read}
    has_worker_access = True

    def secrets(self, asset: Asset) -> Iterator[tuple[str, str | None]]:
        yield asset.settings[self.language]["secret"], "url"

    def logic(self, asset: Asset, read: Callable[[str], bytes | None]) -> str | None:
        own = asset.settings[self.language]
        return text.fingerprint(own.get("table"), own.get("query", "").split())[:16]

    def rows(
        self, attempt: Attempt, asset: Asset, request: RowRequest
    ) -> AbstractContextManager[Batch]:
        from lakana.builders.database import running

        return running.rows(attempt, asset, request, **asset.settings[self.language])
