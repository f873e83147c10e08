"""Building an import in a scratch lake, as much of it as can be deployed."""

import re
from collections import defaultdict

import duckdb
from msgspec.structs import replace

from lakana.client import Client
from lakana.dbt import warehouse
from lakana.dbt.conversion import Conversion
from lakana.errors import LakanaError
from lakana.project import layout
from lakana.project.files import ProjectFiles
from lakana.results.runs import Run
from lakana.results.trials import UnitTestResult

_FOR_COMPARING = b"checks: {on_failure: warn}\ndefaults: {retries: 0}\n"
_PROBLEM = re.compile(r"^((?:assets|checks)/.+?\.\w+):\d+: .*", re.MULTILINE)


class ScratchBuild:
    def __init__(
        self, converted: Conversion, db: duckdb.DuckDBPyConnection, client: Client
    ) -> None:
        self._converted, self._db, self.client = converted, db, client
        self.refused: dict[str, str] = {}
        """By table, why its asset was not deployed. dbt's rows stand in for it."""
        self.refused_checks: defaultdict[str, list[str]] = defaultdict(list)
        self.afresh = {
            table: f"lakana_afresh.t{number}"
            for number, table in enumerate(converted.pasts)
            if converted.assets[table].suffix == "sql"
            and any(map(converted.assets[table].settings.get, ("incremental_key", "updated_at")))
        }
        """For each table whose run passes over old rows, a plain table of its whole query."""
        self.not_brought = self._bring(converted.inputs | converted.pasts)

    def run(self, project: ProjectFiles) -> tuple[Run, list[UnitTestResult]]:
        files = project.files | {layout.CONFIG: project.files[layout.CONFIG] + _FOR_COMPARING}
        for table, copy in self.afresh.items():
            path = f"{layout.ASSETS}/{copy.replace('.', '/')}.sql"
            files[path] = str(self._converted.assets[table].body).encode()
        while True:
            try:
                self.client.projects._deploy(None, replace(project, files=files), tests=False)
                break
            except LakanaError as error:
                if not (blamed := {p[1]: p[0] for p in _PROBLEM.finditer(str(error))}):
                    raise
                if (rest := self._without(files, blamed)) == files:
                    raise
                files = rest
        has_assets, has_tests = (any(map(f, files)) for f in (layout.is_asset, layout.is_unit_test))
        if not has_assets and self.refused:
            raise LakanaError("No asset can be deployed.")
        run = self.client.runs.start(None)
        project = replace(project, files=files)
        return run, self.client.projects._test(None, project) if has_tests else []

    def _without(self, files: dict[str, bytes], blamed: dict[str, str]) -> dict[str, bytes]:
        """The files less those that are blamed, and less the checks and tests of such assets."""
        nodes = {table: node for node, table in self._converted.relations.names.items()}
        gone = {layout.asset_name(p): why for p, why in blamed.items() if layout.is_asset(p)}
        self.refused |= gone
        self._bring({table: nodes[table] for table in gone if table in nodes})
        for path in blamed.keys() & files.keys():
            if not layout.is_asset(path):
                self.refused_checks[layout.check_name(path)[0]].append(blamed[path])
        tops = (layout.CHECKS, layout.UNIT_TESTS)
        folders = {f"{top}/{table.replace('.', '/')}" for table in gone for top in tops}
        return {
            path: data
            for path, data in files.items()
            if path not in blamed and path.rpartition("/")[0] not in folders
        }

    def _bring(self, tables: dict[str, str]) -> dict[str, str]:
        brought = warehouse.bring(self._converted, tables, self._db, self.client)
        return {table: fault for table, fault in brought if fault}
