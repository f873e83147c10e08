"""Running a project's unit tests: each builds one asset from given rows, in a scratch folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from lakana import names
from lakana.access.scope import Scope
from lakana.compiler.project import compile_project
from lakana.deploys import binding
from lakana.engines import duck
from lakana.engines.watchdog import Watchdog
from lakana.errors import AuthenticationError, LakanaError, Unavailable, ValidationError
from lakana.project import graph, layout, problems
from lakana.project.files import ProjectFiles
from lakana.project.manifest import Engine, Language, Manifest
from lakana.project.problems import Fault, Problem
from lakana.results.access import Action
from lakana.results.runs import Outcome
from lakana.results.trials import UnitTestResult
from lakana.trials import definitions, rehearsal
from lakana.trials.case import Case
from lakana.trials.fixtures import Shape


def run(
    scope: Scope, files: ProjectFiles, select: Sequence[str], exclude: Sequence[str]
) -> list[UnitTestResult]:
    """A selector stands for the tests of the assets that it matches, or for `TABLE/NAME`."""
    scope.rights.require(Action.SUBMIT_QUERY)
    project, found = compile_project(files, scope.environment.configured_as, scope.settings)
    if found:
        raise problems.refusal(found)
    paths = _paths(files, project)
    chosen = _matching(project, paths, select) if select else set(paths)
    return _Suite(scope, files, project).run(chosen - _matching(project, paths, exclude))


def results_of(scope: Scope, files: ProjectFiles, project: Manifest) -> list[UnitTestResult]:
    return _Suite(scope, files, project).run(set(_paths(files, project)))


def require_passing(scope: Scope, files: ProjectFiles, project: Manifest) -> None:
    if failed := [each for each in results_of(scope, files, project) if each.message]:
        heading = f"{names.counted(len(failed), 'unit test')} did not pass. Nothing was changed."
        next_step = "See the rows with `lakana test`, or go ahead with --no-tests."
        raise ValidationError("\n".join([heading, *(str(f.message) for f in failed), next_step]))


def _paths(files: ProjectFiles, project: Manifest) -> dict[str, str]:
    """By path, each test's name. In an asset's folder a file is a test, whatever it holds."""
    tables = {names.key(asset.name) for asset in project.assets}
    found = (path for path in files.files if layout.is_unit_test(path))
    named = {path: layout.unit_test_name(path) for path in found if not layout.is_litter(path)}
    return {
        path: name
        for path, name in named.items()
        if _table(name) in tables or layout.has_test_keys(path, files.files[path])
    }


def _matching(project: Manifest, paths: Mapping[str, str], selectors: Sequence[str]) -> set[str]:
    chosen = set()
    for selector in selectors:
        named = graph.matching(selector, list(paths.values())) if "/" in selector else []
        tables = set() if named else set(map(names.key, graph.select(project, [selector])))
        chosen |= {p for p, name in paths.items() if name in named or _table(name) in tables}
    return chosen


def _table(test: str) -> str:
    return names.key(test.rpartition("/")[0])


class _Suite(Struct, dict=True):
    scope: Scope
    files: ProjectFiles
    project: Manifest
    _watchdogs: list[Watchdog] = []

    def run(self, paths: set[str]) -> list[UnitTestResult]:
        results, cases = {}, []
        for path in sorted(paths):
            try:
                cases.append(self._case(path))
            except Fault as fault:
                results[path] = _errored(path, fault)
        if any(case.asset.language == Language.PYTHON for case in cases):
            self.scope.rights.require(Action.DEPLOY_CODE)
        if any(case.asset.engine is Engine.SPARK for case in cases):
            self.scope.rights.require(Action.DEPLOY)
        if cases:
            results |= {result.path: result for result in self._results(cases)}
        return [results[path] for path in sorted(paths)]

    @cached_property
    def _assets(self) -> dict[str, int]:
        return {names.key(asset.name): n for n, asset in enumerate(self.project.assets)}

    def _case(self, path: str) -> Case:
        name, project = layout.unit_test_name(path), self.project
        if (table := _table(name)) not in self._assets:
            hint = names.suggestion(table, self._assets)
            raise Fault(
                1,
                f"The project builds no table {table!r}.{hint} Move the test to "
                f"{layout.UNIT_TESTS}/NAMESPACE/TABLE/NAME.yaml.",
            )
        test = definitions.read(path, self.files.files[path])
        asset = project.assets[self._assets[table]]
        if test.vars:
            project = self._with_vars(asset.path, table, test.vars)
            asset = next(each for each in project.assets if each.path == asset.path)
        checks = tuple(check for check in project.checks if names.key(check.table) == table)
        return Case(name, path, test, asset, checks, project.vars, self.files.files)

    def _with_vars(self, path: str, table: str, given: dict[str, str]) -> Manifest:
        """The asset and its checks, compiled again. The others' absence is no problem here."""
        known = self.project.vars
        for name in given:
            if name.lower() not in known:
                hint = names.suggestion(name, known)
                raise Fault(1, f"The project has no variable {name!r}.{hint} Correct the name.")
        checks = [check for check in self.project.checks if names.key(check.table) == table]
        own = {path, *(check.path for check in checks)}
        wanted = (p for p in self.files.files if p in (layout.CONFIG, *own) or layout.is_macro(p))
        files = ProjectFiles({p: self.files.files[p] for p in wanted}, vars=self.files.vars | given)
        project, found = compile_project(
            files, self.scope.environment.configured_as, self.scope.settings
        )
        kept = [check for check in project.checks if names.key(check.table) == table]
        is_whole = project.assets and len(kept) == len(checks)
        for problem in found:
            is_own = not is_whole and problem.path in own - {layout.CONFIG}
            if is_own or problem.message.startswith("The variable"):
                raise Fault(1, f"With these vars: {problem.message}")
        return project

    def _results(self, cases: Sequence[Case]) -> Iterator[UnitTestResult]:
        shapes, settings = self._shapes(cases), self.scope.settings
        project = self.project
        if all(case.asset.language == Language.SQL for case in cases):
            project = replace(project, files={})
        with duck.Engine(settings) as engine, ThreadPoolExecutor(os.cpu_count()) as pool:
            stage = rehearsal.rehearsal(self.scope, engine, project, self.files.files, reads=False)

            def result(case: Case) -> UnitTestResult:
                watchdog = Watchdog(settings.query_limits__kill_grace_seconds)
                self._watchdogs.append(watchdog)
                try:
                    with watchdog.limit(settings.query_limits__timeout_seconds):
                        return watchdog.run(lambda: case.run(stage, shapes, watchdog))
                except (Unavailable, AuthenticationError):
                    raise
                except Fault as fault:
                    return _errored(case.path, fault)
                except LakanaError as error:
                    return _errored(case.path, Fault(1, f"{case.asset.path}: {error}"))

            try:
                yield from pool.map(result, cases)
            finally:  # after Ctrl-C
                pool.shutdown(wait=False, cancel_futures=True)
                for watchdog in self._watchdogs:
                    watchdog.stop()

    def _shapes(self, cases: Sequence[Case]) -> dict[str, Shape]:
        """By key, what is known of the tables that the tests give."""
        wanted = [name for case in cases for name in case.test.given]
        wanted += [case.asset.name for case in cases if case.test.existing and not case.asset.query]
        found = {
            names.key(each.name): Shape(each.name, each.column_types, is_complete=False)
            for each in self.project.assets
        }
        for table in self.project.inputs:
            types = dict.fromkeys(table.columns) | table.column_types
            found[names.key(table.name)] = Shape(table.name, types, bool(table.column_types))
        project = self.project
        if not self.scope.rights.allows(Action.DEPLOY):  # binding would show a file's columns
            project = replace(project, sources=())
        bound = binding.column_types(self.scope, project, self.files.files, wanted)
        return found | {names.key(name): Shape(name, types) for name, types in bound.items()}


def _errored(path: str, fault: Fault) -> UnitTestResult:
    message = str(Problem(path, fault.line, fault.message))
    return UnitTestResult(layout.unit_test_name(path), Outcome.ERRORED, (), (), path, message)
