"""A new materialization or builder is one class and one line of a registry."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from lakana.attempts import WorthRetrying
from lakana.builders.builder import Builder, Definition
from lakana.builders.registry import BUILDERS
from lakana.engines.plan import Plan
from lakana.materializations.materialization import Materialization
from lakana.materializations.registry import MATERIALIZATIONS
from lakana.project import document, values
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.write.batch import conform
from lakana.write.updates import OnConflict


class Journal(Materialization):
    """Adds each build's rows, and starts afresh after `builds` of them."""

    name = "journal"
    keys = {"builds": values.whole}

    def plan(self, build):
        request = super().plan(build)
        if int(build.target.state.get("builds", 0)) >= self.asset.setting("builds", int, 100):
            return request
        policy = SchemaChangePolicy(Absent.FILL, "delete the table")
        spec = replace(request.spec, policy=policy, on_conflict=OnConflict.REBUILD)
        return replace(request, spec=spec)

    def stage(self, build, request):
        so_far = int(build.target.state.get("builds", 0)) if request.spec.policy else 0
        with build.rows(request) as batch:
            return replace(batch, state={"builds": str(so_far + 1)}).write()


class Counter(Builder):
    """The numbers below `upto`, from a source that fails `failures` times in each run."""

    language = "counter"
    suffixes = ("count",)
    keys = {"upto": values.whole, "failures": values.whole}

    def define(self, file):
        front = document.load(file.data.decode(), "the file", file.report)
        return Definition(front, file.settings(front), code="")

    @contextmanager
    def rows(self, attempt, asset, request):
        if attempt.number <= asset.setting("failures", int, 0):
            raise WorthRetrying("The counter is busy.")
        plan = Plan(f"SELECT range AS n FROM range({asset.setting('upto', int, 0)})")
        yield conform(attempt.session, request.target, plan, request.spec)


@pytest.fixture
def toys():
    MATERIALIZATIONS.append(Journal)
    BUILDERS.append(Counter())
    yield
    MATERIALIZATIONS.pop()
    BUILDERS.pop()


def counter(project, settings):
    return project.file("assets/s/t.count", "materialize: journal\nretry_delay: 0\n" + settings)


def numbers(project, **options):
    return [n for (n,) in project.rows("FROM s.t ORDER BY n", **options)]


def test_they_work_with_retries_checks_and_quarantine(toys, project):
    checks = (
        "checks: {few: {row_count: {max: 4}}, not_one: {expect: n <> 1, on_failure: quarantine}}"
    )
    task = counter(project, f"upto: 3\nfailures: 1\n{checks}").build().task("s.t")
    assert (task.status, task.attempt, numbers(project)) == ("succeeded", 2, [0, 2])
    assert project.rows("SELECT n FROM s.t__quarantine") == [(1,)]
    assert [project.build().status for _ in range(2)] == ["succeeded", "failed"]
    assert numbers(project) == [0, 0, 2, 2]


def test_their_state_moves_only_with_the_rows_in_atomic_runs_and_clones(toys, project, cli):
    counter(project, "upto: 1\nbuilds: 2").asset("s.total", "SELECT count(*) AS n FROM s.t")
    assert project.build("--atomic").status == "succeeded"
    cli.json("env", "create", "copy", "--from", "dev")
    assert (
        project.check("s.total/one", "FROM s.total WHERE n > 1").build("--atomic").status
        == "failed"
    )
    assert numbers(project) == [0]
    project.remove("checks/s/total/one.sql")
    seen = []
    for _ in range(2):
        project.build("--atomic", "--env", "copy")
        seen.append(numbers(project, environment="copy"))
    assert (seen, numbers(project)) == ([[0, 0], [0]], [0])


def test_each_goes_with_the_built_in_ones_or_the_deploy_says_why_not(toys, project):
    project.file("assets/s/t.count", "upto: 2\nmaterialize: incremental\nunique_key: n")
    project.asset("s.log", "FROM s.t", materialize="journal")
    project.build()
    project.build()
    assert (numbers(project), project.rows("SELECT count(*) FROM s.log")) == ([0, 1], [(4,)])
    project.file("assets/s/t.count", "materialize: view").asset("s.log", "FROM s.t", builds=1)
    message = project.error("deploy").message
    assert (
        "t.count:1: materialize is 'view'. Use table, incremental, history or journal." in message
    )
    assert "log.sql:2: builds is only for materialize: journal." in message


def test_a_release_without_them_refuses_the_run_and_builds_nothing(toys, project, cli):
    project.asset("s.first", "SELECT 1 AS n").asset("s.t", "FROM s.first", materialize="journal")
    version = project.deploy().project_version_id
    assert cli.json("project-version", "show", version).manifest_format == 2
    MATERIALIZATIONS[-1] = MATERIALIZATIONS[0]
    assert "Upgrade Lakana" in project.run().error_message
    assert cli.json("table", "list") == []
