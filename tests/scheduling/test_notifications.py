"""Notifications, as a receiver on loopback gets them."""

import contextlib
import hashlib
import hmac
import socket
import ssl
import subprocess

import pytest

import lakana
from lakana.errors import PermissionDenied
from lakana.scheduling import webhook
from tests.support.receiver import PATH, Receiver
from tests.support.waiting import until


@pytest.fixture
def run_job(project, receiver, client):
    def run_job(good, name="nightly", table="s.t", **notify):
        project.asset(table, f"SELECT {1 if good else 'NULL::INT'} AS id, 'row-data' AS text")
        quoted = ".".join(f'"{part}"' for part in table.split("."))
        project.check(f"{table}/has_id", f"FROM {quoted} WHERE id IS NULL")
        project.config(jobs={name: {"select": ["*"], "notify": {"webhook": "alerts", **notify}}})
        project.deploy()
        return client.jobs.run(None, name)

    return run_job


def standing(cli, run):
    (found,) = cli.json("runs", "show", run.id).notifications
    return found


def test_each_failure_and_the_first_success_after_it_are_reported(run_job, work, receiver, cli):
    runs = [run_job(good) for good in (True, False, False, True, True)]
    assert (standing(cli, runs[1]).state, standing(cli, runs[1]).attempts) == ("pending", 0)
    work()
    work()
    assert receiver.events == ["failed", "failed", "recovered"]
    first, shown = receiver.received[0], standing(cli, runs[1])
    assert (shown.state, shown.attempts, shown.last_result) == ("delivered", 1, "HTTP 200")
    assert first.path == PATH
    assert "X-Lakana-Signature" not in first.headers
    assert first.json == {
        "version": 1,
        "event": "failed",
        "delivery_id": shown.delivery_id,
        "job": "nightly",
        "environment": "dev",
        "repository": "shop",
        "commit": None,
        "run_id": runs[1].id,
        "trigger": "manual",
        "status": "failed",
        "finished_at": cli.json("runs", "show", runs[1].id).finished_at,
        "failed_tasks": ["s.t"],
        "failed_checks": ["s.t/has_id"],
        "command": f"lakana runs show {runs[1].id} --env dev",
        "check_details": [],
    }


def test_a_recovery_waits_for_its_failure_s_retries_but_not_for_ever(
    run_job, work, receiver, clock, cli
):
    receiver.status = 500
    run_job(False)
    assert "A worker will send" in cli("job", "run", "nightly").expect(1).stderr
    run_job(True)
    work()
    assert receiver.events == ["failed", "failed"]
    clock.skip(minutes=31)
    work()
    assert receiver.events[2:] == ["failed", "failed", "recovered"]


def test_a_signing_key_signs_the_timestamp_and_the_body(run_job, work, receiver, client):
    client.secrets.rotate(None, "alerts", {"url": receiver.url, "signing_key": "sesame"})
    run_job(False)
    work()
    (got,) = receiver.received
    signed = got.headers["X-Lakana-Timestamp"].encode() + b"." + got.body
    expected = hmac.new(b"sesame", signed, hashlib.sha256).hexdigest()
    assert got.headers["X-Lakana-Signature"] == f"sha256={expected}"


def test_five_attempts_are_made_under_one_id_with_growing_waits(
    run_job, work, receiver, clock, cli
):
    receiver.status = 500
    run, counts = run_job(False), []
    for seconds in (0, 6, 6, 30, 100, 100, 500, 600, 100_000):
        clock.skip(seconds=seconds)
        counts.append(work().delivery_attempts)
    assert counts == [1, 1, 0, 1, 0, 1, 0, 1, 0]
    shown = standing(cli, run)
    assert (shown.state, shown.attempts, shown.last_result) == ("failed", 5, "HTTP 500")
    assert [got.json["delivery_id"] for got in receiver.received] == [shown.delivery_id] * 5


def test_one_worker_sends_at_a_time_and_another_goes_on_if_it_dies(
    run_job, work, receiver, clock, cli
):
    run = run_job(False)
    receiver.open.clear()
    first = cli.spawn("worker", "--once")
    until(lambda: receiver.received)
    assert work().delivery_attempts == 0
    first.kill()
    receiver.open.set()
    clock.skip(seconds=61)
    work()
    assert (standing(cli, run).state, standing(cli, run).attempts) == ("delivered", 2)
    assert receiver.received[0].body == receiver.received[1].body


def test_a_redirect_is_not_followed_and_no_proxy_is_used(run_job, receiver, client, monkeypatch):
    run_job(True)
    receiver.status = 307
    with contextlib.closing(Receiver()) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        sent = client.jobs.notify_test(None, "nightly")
    assert (sent.state, len(receiver.received), proxy.received) == ("failed", 1, [])
    assert "redirect" in sent.last_result


def test_loopback_is_refused_unless_allowed_and_the_address_is_never_told(
    run_job, receiver, cli, project, monkeypatch
):
    monkeypatch.delenv("LAKANA_WEBHOOK__ALLOW_HOSTS")
    run = run_job(False)
    said = cli("worker", "--once").expect(0).stderr + cli("runs", "show", run.id).stdout
    said += str(project.rows("FROM system.notifications"))
    assert receiver.received == []
    assert "LAKANA_WEBHOOK__ALLOW_HOSTS" in standing(cli, run).last_result
    assert "do-not-tell" not in said
    assert "127.0.0.1" not in said


def test_a_name_is_looked_up_once_so_the_address_checked_is_the_one_used(receiver, monkeypatch):
    asked, look_up = [], socket.getaddrinfo

    def resolver(host, *arguments, **options):
        asked.append(host)
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    webhook.post({"url": f"http://me:p%40ss@hook.test:{receiver.port}/größe"}, b"{}", ["hook.test"])
    (got,) = receiver.received
    assert asked.count("hook.test") == 1
    assert (got.path, got.headers["Host"]) == ("/gr%C3%B6%C3%9Fe", f"hook.test:{receiver.port}")
    assert got.headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("addresses", "allowed", "reached"),
    [
        (["93.184.216.34", "2606:2800:220:1::1"], [], True),
        (["64:ff9b::5db8:d822"], [], True),
        (["93.184.216.34", "10.0.0.1"], [], False),
        (["10.0.0.1"], ["other.example", "Hook.Example."], True),
        (["10.0.0.1"], ["example"], False),
        *(
            ([address], [], False)
            for address in (
                *("127.0.0.1", "0.0.0.0", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
                *("100.64.0.1", "224.0.0.1", "::1", "::", "fe80::1%eth0", "fd00::1", "fec0::1"),
                *("::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
            )
        ),
    ],
)
def test_the_address_guard_s_decision(addresses, allowed, reached):
    assert webhook.may_reach("hook.example", addresses, allowed) is reached


def test_https_needs_a_trusted_certificate(run_job, client, tmp_path, monkeypatch):
    run_job(True)
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", tmp_path / "key", "-out", tmp_path / "certificate"]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with contextlib.closing(Receiver(tls)) as secure:
        client.secrets.rotate(None, "alerts", {"url": secure.url})
        assert "not trusted" in client.jobs.notify_test(None, "nightly").last_result
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
        assert client.jobs.notify_test(None, "nightly").state == "delivered"
        assert secure.events == ["test"]


def test_a_secret_that_holds_no_working_address_gives_the_cause(run_job, client, dead_endpoint):
    run_job(True)
    for values, cause in [
        ({"address": "do-not-tell"}, "no `url`"),
        ({"url": "ftp://127.0.0.1/do-not-tell"}, "no `url`"),
        ({"url": "http://127.0.0.1:do-not-tell"}, "no `url`"),
        ({"url": f"{dead_endpoint}/do-not-tell"}, "Connection refused"),
    ]:
        client.secrets.rotate(None, "alerts", values)
        result = client.jobs.notify_test(None, "nightly").last_result
        assert cause in result
        assert "do-not-tell" not in result


def test_names_stay_text_in_slack_and_teams(run_job, work, receiver):
    for format in ("slack", "teams"):
        run_job(False, name="<!channel> *now*", table="s.a&b", format=format)
        work()
    slack, teams = (got.json for got in receiver.received)
    assert slack["text"] == "The job &lt;!channel&gt; *now* of shop failed in dev."
    assert slack["mrkdwn"] is False
    assert {block["text"]["type"] for block in slack["blocks"]} == {"plain_text"}
    assert slack["blocks"][3]["text"]["text"] == "Failed checks: s.a&amp;b/has_id"
    (attachment,) = teams["attachments"]
    assert teams["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    assert runs[0]["text"] == "The job <!channel> *now* of shop failed in dev."
    assert not any(b"row-data" in got.body for got in receiver.received)


def test_a_test_is_plainly_fake_and_needs_deploy_and_notify(
    run_job, receiver, cli, client, project
):
    run_job(True)
    assert "delivered: HTTP 200" in cli("job", "notify-test", "nightly").expect(0).stdout
    assert (receiver.events, receiver.received[0].json["run_id"]) == (["test"], "test-run")
    receiver.status = 404
    assert cli.json("job", "notify-test", "nightly", code=1).last_result == "HTTP 404"
    client.principals.create("analyst")
    client.grants.create(principal="analyst", role="ANALYST")
    analyst = lakana.Client(token=client.tokens.issue("analyst", "laptop").token)
    with pytest.raises(PermissionDenied, match="DEPLOY"):
        analyst.jobs.notify_test(None, "nightly")
    project.config(jobs={"nightly": {"select": ["*"]}}).deploy()
    assert "notifies nobody" in cli.error("job", "notify-test", "nightly").message


def test_a_deploy_warns_of_a_missing_unfit_or_revoked_secret(project, client):
    job = {"select": ["*"], "notify": {"webhook": "pager"}}
    project.asset("s.t", "SELECT 1 AS id").config(jobs={"nightly": job})
    assert "`lakana secret create pager --values-stdin`" in project.deploy().warnings[0]
    client.secrets.create(None, "pager", {"uri": "https://example.com"})
    assert "has no url" in project.deploy().warnings[0]
    client.secrets.rotate(None, "pager", {"url": "https://example.com"})
    assert project.deploy().warnings == []
    client.secrets.revoke(None, "pager")
    assert "revoked" in project.deploy().warnings[0]
