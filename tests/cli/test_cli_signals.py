"""A command that is told to end does so at once, by that signal, and leaves no scratch files."""

import os
import signal
import time

import pytest

ENDLESS = "SELECT sum(hash(i) % 2) AS n FROM range(1000000000000) r(i)"
MANY = "FROM range(1000000000000)"


def wait_for(found):
    while not found():
        time.sleep(0.01)


@pytest.fixture
def scratch(project, tmp_path, monkeypatch):
    project.asset("s.t", "SELECT 1 AS id").build()
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        (["sql", ENDLESS], signal.SIGTERM),
        (["sql", ENDLESS, "--into", "s.n"], signal.SIGHUP),
        (["sql", MANY, "--out", "rows.csv"], signal.SIGTERM),
        (["sql", MANY, "--format", "csv"], signal.SIGTERM),
        (["table", "replace", "s.n", "in.csv"], signal.SIGTERM),
        (["build"], signal.SIGHUP),
    ],
    ids=["query", "write", "export", "unread pipe", "load", "build"],
)
def test_an_ending_signal_leaves_no_files(cli, project, scratch, arguments, number):
    project.asset("s.slow", ENDLESS)
    if "in.csv" in arguments:
        (project.path / "in.csv").write_text("id,name\n" + "1,one\n" * 5_000_000)
    before = set(os.listdir())
    process = cli.spawn(*arguments)
    wait_for(lambda: any(scratch.glob("*/shared")))
    if "--out" in arguments:
        wait_for(lambda: set(os.listdir()) - before)
    if "--format" in arguments:
        process.stdout.readline()
    process.send_signal(number)
    assert process.wait(timeout=60) == -number
    assert "Error" not in process.stderr.read()
    assert not list(scratch.iterdir())
    assert set(os.listdir()) == before
    assert [table.name for table in cli.json("table", "list", "s")] == ["s.t"]


def test_a_hangup_that_is_ignored_stays_ignored(cli, scratch):
    process = cli.spawn(
        "sql", ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    wait_for(lambda: any(scratch.iterdir()))
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=60) == -signal.SIGTERM
