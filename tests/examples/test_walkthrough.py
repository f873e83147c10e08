"""The five steps of `examples/walkthrough`, with the values that each must give."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/walkthrough"
STATIONS = "silver.station_temperatures"


@pytest.mark.docs
def test_the_walkthrough(any_lake, project, cli):
    def add(folder):
        shutil.copytree(EXAMPLE / folder, project.path, dirs_exist_ok=True)

    def edit(path, old, new):
        project.file(path, (project.path / path).read_text().replace(old, new))

    def failed(run):
        return {task.asset: task.status for task in run.tasks if task.status != "succeeded"}

    bad_rows = ("check", "rows", "last", "no_missing_station")
    add(".")
    checks = project.build().task(STATIONS).checks
    assert [(check.check, check.outcome, check.failing_rows) for check in checks] == [
        ("has_rows", "passed", 0),
        ("no_missing_station", "failed", 1),
        ("plausible_range", "warned", 1),
    ]
    assert cli.json("table", "get", STATIONS).state == "not_published"
    assert cli.json(*bad_rows) == [{"station": None, "temperature": 2.0}]

    edit("assets/bronze/readings.sql", "(NULL, 2.0)", "('C3', 2.0)")
    assert project.deploy().changes.sql_changed == ["bronze.readings"]
    assert project.run().status == "succeeded"
    mended = [("A1", 5.0), ("B2", 2.0), ("C3", 500.5)]
    assert project.rows(f"FROM {STATIONS} ORDER BY station") == mended

    edit("assets/bronze/readings.sql", "('C3', 2.0)", "(NULL, 2.0)")
    assert project.build().task(STATIONS).checks[1].rollback_outcome == "rolled_back"
    assert project.rows(f"FROM {STATIONS} ORDER BY station") == mended
    assert cli.json(*bad_rows) == [{"station": None, "temperature": 2.0}]
    edit("assets/bronze/readings.sql", "(NULL, 2.0)", "('C3', 2.0)")

    add("later/keep")
    stopped = {"bronze.sensor_log": "failed", "silver.battery_report": "upstream_failed"}
    assert failed(project.build()) == failed(project.run("-s", "silver.battery_report")) == stopped
    assert cli.json("table", "get", "bronze.sensor_log").state == "kept"
    assert project.rows("SELECT max(battery) FROM bronze.sensor_log") == [(140,)]
    edit(
        "assets/bronze/sensor_log.sql",
        "SELECT sensor, battery",
        "SELECT least(battery, 100) battery",
    )
    assert failed(project.build()) == {}

    cli.json("sql", "SELECT 's2' sensor, NULL::VARCHAR station", "--into", "bronze.sensors")
    add("later/source")
    assert failed(project.build()) == {
        "bronze.sensors": "failed",
        "silver.sensors_by_station": "upstream_failed",
    }
    edit("lakana.yaml", "block", "warn")
    assert failed(project.build()) == {}
