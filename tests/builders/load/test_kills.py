"""A build is killed just before, or just after, each of its writes to the storage in turn."""

import contextlib
import itertools
import sqlite3

import pytest

from tests.support.proxy import Rule
from tests.support.python_assets import succeeded


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("lands", [False, True])
def test_no_kill_loses_or_doubles_a_row(project, s3_lake, proxy, client, cli, monkeypatch, lands):
    monkeypatch.setenv("LAKANA_SECRET_KEY", "a key for tests")
    client.secrets.create(None, "db", {"url": "sqlite:///shop.db"})
    project.config(sources=["in"]).file("assets/raw/files.yaml", "load: {from: in}")
    increment = "materialize: incremental\nincremental_key: n"
    project.file("assets/raw/db.yaml", f"database: {{secret: db, table: t}}\n{increment}")

    def kill(exchange):
        if lands:
            exchange.forward()
        build.kill()
        exchange.answer(503, "")

    for step in itertools.count():
        project.file(f"in/{step}.csv", f"n\n{step}\n").file("in/changing.csv", f"n\n{-step - 1}\n")
        with contextlib.closing(sqlite3.connect("shop.db")) as database:
            database.executescript(
                f"CREATE TABLE IF NOT EXISTS t (n INT); INSERT INTO t VALUES ({step})"
            )
        proxy.rules.append(rule := Rule("PUT", "/lake/", kill, after=step, times=1))
        build = cli.spawn("build")
        build.communicate()
        proxy.rules.clear()

        succeeded(project.build())
        rows = [(n,) for n in range(step + 1)]
        assert project.rows("SELECT n FROM raw.db ORDER BY n") == rows
        assert project.rows("SELECT n FROM raw.files ORDER BY n") == [(-step - 1,), *rows]
        if not rule.hits:
            break
    assert step > 8
