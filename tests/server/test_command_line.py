"""`lakana serve`, and the other commands with --url."""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from tests.support.serving import Server


@pytest.fixture
def remote(server, monkeypatch):
    """Only the server's address and a token are known."""
    monkeypatch.delenv("LAKANA_LAKE")
    monkeypatch.setenv("LAKANA_URL", server.url)
    monkeypatch.setenv("LAKANA_TOKEN", server.token)
    return server


def test_commands_need_no_lake_and_no_storage_credentials(s3_lake, remote, cli, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    Path("orders.csv").write_text("id\n1\n2\n")

    cli("env", "create", "prod").expect(0)
    monkeypatch.setenv("LAKANA_ENV", "prod")
    assert cli.json("table", "replace", "raw.orders", "orders.csv").row_count == 2
    cli("sql", "FROM raw.orders ORDER BY id", "--out", "copy.csv").expect(0)

    assert Path("copy.csv").read_text() == "id\n1\n2\n"
    assert cli.json("whoami").name == "admin"
    assert cli.error("table", "get", "raw.orders", "--env", "dev").type == "NotFound"


def test_a_build_waits_for_a_worker_and_says_so(project, lake, remote, cli):
    project.asset("s.t", "SELECT 1 AS id")
    build = cli.spawn("build")
    assert any("worker" in line for line in build.stderr)

    assert "does not use LAKANA_URL" in cli("worker", "--once").stderr
    cli("worker", "--once", "--lake", lake).expect(0)

    assert build.wait() == 0
    assert cli.json("sql", "FROM s.t") == [{"id": 1}]
    assert not (project.path / ".lakana").exists()


def test_a_key_starts_one_run_and_wait_ends_with_its_status(project, lake, remote, cli):
    project.asset("s.t", "SELECT 1 AS n").asset("s.bad", "SELECT error('no')::INT AS n")
    project.config(jobs={"j": {"select": "s.t"}, "bad": {"select": "s.bad"}}).deploy()
    good, again, bad = (
        cli.json("job", "run", job, "--key", "a/1 é?", "--no-wait").id for job in ("j", "j", "bad")
    )
    assert good == again != bad
    assert "still queued" in cli.error("runs", "wait", good, "--timeout", "0").message
    assert cli.json("worker", "--once", "--lake", lake).runs_taken == 2
    assert cli.json("runs", "wait", good).status == "succeeded"
    assert cli.json("runs", "wait", bad, code=1).status == "failed"
    assert cli.json("job", "run", "j", "--key", "a/1 é?").id == good


def test_the_servers_warning_reaches_the_caller(lake, remote, cli):
    cli("sql", "FROM range(1_000_000)", "--into", "raw.orders").expect(0)
    # A lake that was moved can be read, and cannot record the read.
    moved = Path(lake).rename(Path(lake).with_name("moved"))
    Path(lake).symlink_to(moved)

    for query in ("SELECT count(*) FROM raw.orders", "FROM raw.orders"):
        with closing(Server(str(moved), remote.token, Path("moved.log"))) as server:
            result = cli("sql", query, "--out", "rows.parquet", "--url", server.url).expect(0)
        assert "This read was not counted" in result.stderr


def test_a_wrong_address_or_token_is_named(remote, cli, dead_endpoint, monkeypatch):
    cases = [
        (dead_endpoint, "Unavailable", "Cannot reach"),
        (f"{remote.url}/api", "NotFound", "no such route"),
        ("localhost:8765", "ValidationError", "not a server's address"),
        ("http://ana:hunter2@127.0.0.1:1", "ValidationError", "LAKANA_TOKEN"),
    ]
    for url, kind, words in cases:
        error = cli.error("whoami", "--url", url)
        assert (error.type, words in error.message) == (kind, True), error
        assert "hunter2" not in error.message
    monkeypatch.delenv("LAKANA_TOKEN")
    assert "needs a token" in cli.error("whoami").message


def test_a_server_that_cannot_start_says_why(server, cli, monkeypatch):
    assert "--port" in cli.error("serve", "--port", httpx.URL(server.url).port).message
    assert "no lake" in cli.error("serve", "--lake", "nowhere").message
    assert "--lake" in cli.error("serve", "--url", server.url).message
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "the extra `server`" in cli.error("serve").message


def test_a_quoted_command_leads_to_the_server_and_not_to_its_lake(lake, remote, cli):
    with closing(Server(lake, remote.token, Path("other.log"))) as server:
        error = cli.error("table", "get", "raw.none", "--url", server.url)
    assert error.message.endswith(f"`lakana table list --url {server.url}`.")


def test_the_server_has_no_project_folder(project, server):
    project.asset("s.t", "SELECT 1 AS id").deploy()
    project.another("other").asset("o.t", "SELECT 1 AS id").deploy()

    answer = server.http.post("/api/v1/environments/dev/runs")

    assert answer.status_code == 409
    assert "other" in answer.json()["error"]["message"]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_signal_stops_the_server_quietly(server, stop, code):
    server.client.sql("SELECT 1")
    os.kill(server.process.pid, stop)
    server.process.join()
    assert server.process.exitcode == code
    assert "Traceback" not in server.log.read_text()
