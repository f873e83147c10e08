"""The run that `start` gives back is the one that the system tables hold."""


def test_a_run_that_has_just_ended_is_what_a_later_reader_gets(project, client):
    wrong = {"expect": "id > 1"}
    for name in ("block", "keep", "warn", "quarantine"):
        checks = {"Z": {**wrong, "on_failure": name}, "a": {"row_count": {"min": 0}}}
        project.asset(f"s.{name}", "SELECT 1 AS id", checks=checks)
    project.asset("s.few", "SELECT 1 AS id", checks={"many": {"row_count": {"min": 2}}})
    project.asset("s.after", "FROM s.block")
    project.asset("s.broken", "SELECT error('no')::INT AS id", retries=0)
    project.asset("s.auto", "SELECT id, count(*) AS n FROM s.warn GROUP BY id", refresh="auto")
    for factor, options in enumerate(({}, {"skip_unchanged": True}, {"atomic": True})):
        query = f"SELECT {factor} AS id"
        project.asset("s.grows", query, materialize="incremental", incremental_key="id")
        project.deploy()
        run = client.runs.start(None, **options)
        assert run == client.runs.get(None, run.id)
    assert any(task.warnings for task in run.tasks)
