"""The `run` parameter of a Python asset."""

from tests.support.python_assets import python, succeeded

PAGES = """
    page = run.state["page"] = run.state.get("page", 0) + 1
    at = datetime.datetime(2026, 1, page, tzinfo=datetime.UTC)
    return pa.table({"page": [page], "ts": [at], "saw": [f"{run.since} {run.is_full_refresh}"]})
"""


def test_a_function_gets_its_mark_and_a_state_that_moves_only_with_a_publish(project):
    def build(most, *flags):
        keys = {"materialize": "incremental", "incremental_key": "ts", "unique_key": "page"}
        checks = {"few": {"expect": f"page <= {most}"}}
        python(
            project, "s.t", PAGES, "run", "import datetime", lookback="1h", checks=checks, **keys
        )
        return project.build(*flags)

    succeeded(build(1))
    assert build(1).status == "failed"
    succeeded(build(2))
    assert project.rows("SELECT page, saw FROM s.t ORDER BY 1") == [
        (1, "None False"),
        (2, "2025-12-31 23:00:00+00:00 False"),
    ]
    succeeded(build(2, "--full-refresh"))
    assert project.rows("SELECT page, saw FROM s.t") == [(1, "None True")]


def test_a_state_must_be_small_json_and_a_parameter_with_a_default_is_left_alone(project):
    python(project, "s.big", "run.state['a'] = 'a' * 70_000\nreturn pa.table({'a': [1]})", "run")
    python(project, "s.odd", "run.state['a'] = {1}\nreturn pa.table({'a': [1]})", "run")
    python(project, "s.own", "return pa.table({'a': [run]})", "run=7")
    big, odd, _ = project.build().tasks
    assert "the limit is 65,536" in big.error_message
    assert "run.state is not a dict of JSON values" in odd.error_message
    assert project.rows("FROM s.own") == [(7,)]
