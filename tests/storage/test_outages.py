"""While S3 hangs or refuses, a command still says so, ends when told to, and blocks no other."""

import json
import signal
import threading
import time
from types import SimpleNamespace

import pyarrow as pa
import pytest

import lakana
from lakana import storage
from lakana.errors import AuthenticationError, QueryFailed, Unavailable
from lakana.storage import patience
from lakana.tables import cache
from tests.support.waiting import until


@pytest.fixture
def hang(s3_lake, proxy, monkeypatch):
    """From the first request that matches, none is answered. What waits for them never ends."""
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    monkeypatch.setenv("LAKANA_QUERY_LIMITS__KILL_GRACE_SECONDS", "1000")
    over = threading.Event()

    def hold(exchange):
        proxy.on(".*", "", lambda _: over.wait())
        over.wait()

    yield lambda method, path: proxy.on(method, path, hold)
    over.set()


@pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGINT, 130), pytest.param(signal.SIGTERM, -15, marks=pytest.mark.slow)],
)
def test_a_signal_ends_a_build_while_s3_hangs(s3_lake, project, cli, proxy, hang, number, code):
    cli("sql", "SELECT 1 AS id", "--into", "raw.t").expect(0)
    project.asset("s.t", "FROM raw.t")
    rule = hang("GET", "/tables/.*/data/")
    process = cli.spawn("build", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    until(lambda: rule.hits)
    process.send_signal(number)
    assert process.wait(timeout=28) == code  # before the first request would have timed out
    assert "the storage did not answer" in " ".join(process.stderr.read().split())
    proxy.reset()
    assert "had lost its worker" in cli("build").expect(0).stderr
    assert project.rows("FROM s.t") == [(1,)]


@pytest.mark.parametrize("path", ["/log/", "/metadata/", "/data/"])
def test_a_timeout_ends_a_query_while_s3_hangs(s3_lake, client, hang, monkeypatch, path):
    monkeypatch.setattr(patience, "_HURRIED_SECONDS", 0.5)
    client.tables.replace(None, "s.t", pa.table({"id": [1]}))
    cache._files.clear()
    hang("GET", path)
    with pytest.raises((QueryFailed, Unavailable), match=r"time limit|in the time left"):
        lakana.Client().sql("FROM s.t", timeout=0.5)


def test_a_build_ends_by_itself_while_s3_hangs(s3_lake, project, proxy, monkeypatch):
    """The first requests time out, by a clock that the proxy moves. The others never would."""
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    waited, over = [], threading.Event()
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(waited))
    monkeypatch.setattr(patience, "time", clock)

    def hang(exchange):
        waited.append(20 if len(waited) < 3 else 6)
        if len(waited) > 3:
            over.wait()

    def begin(exchange):
        proxy.on(".*", "", hang)
        exchange.forward()

    project.asset("s.t", "SELECT 1 AS id")
    proxy.on("PUT", "/tables/.*/data/", begin, times=1)
    try:
        assert "is still not answering" in project.error("build").message
    finally:
        proxy.reset()
        over.set()
    assert project.build().status == "succeeded"


def test_an_outage_is_reported_and_waited_out_once(s3_lake, client, proxy, monkeypatch, caplog):
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    monkeypatch.setattr(patience, "RETRY_SECONDS", 1)
    monkeypatch.setattr(patience, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(patience, "_LONGEST_PAUSE", 0.1)
    client = lakana.Client()
    client.tables.replace(None, "s.t", pa.table({"id": [1]}))
    rule = proxy.fail(status=503, code="SlowDown")
    with pytest.raises(Unavailable, match="SlowDown"):
        client.tables.list(None)
    assert "busy or failing (SlowDown). Still trying." in caplog.text
    before = rule.hits
    with pytest.raises(Unavailable):
        client.tables.list(None)
    with pytest.raises(Unavailable):
        storage.at(s3_lake).replace(f"{s3_lake}/f", b"")
    assert (before > 1, rule.hits) == (True, before + 2)


@pytest.mark.parametrize(("status", "code"), [(400, "ExpiredToken"), (403, "AccessDenied")])
def test_a_build_that_lost_its_credentials_does_not_hold_up_the_next(
    s3_lake, project, cli, proxy, monkeypatch, status, code
):
    def expire(exchange):
        proxy.fail(status=status, code=code)
        exchange.forward()

    monkeypatch.setenv("LAKANA_RUN__LEASE_SECONDS", "3000")
    project.asset("s.t", "SELECT 1 AS id")
    proxy.on("PUT", "/tables/", expire, times=1)
    failed = cli("build", "--output", "json").expect(1)
    assert json.loads(failed.stdout)["error"]["type"] == AuthenticationError.__name__
    assert "may not have ended" in " ".join(failed.stderr.split())
    proxy.reset()
    assert "had lost its worker" in cli("build").expect(0).stderr
