"""Being told of what did not happen: a job that could not start, is late, or has no host."""

import pytest


@pytest.fixture
def hourly(project, receiver, clock, cli):
    def deploy(bound=True, **more):
        clock.set("2031-01-01 00:30")
        job = {"select": ["*"], "schedule": {"cron": "@hourly"}, "notify": {"webhook": "alerts"}}
        project.asset("s.t", "SELECT 1 AS id").config(jobs={"hourly": job | more}).deploy()
        if bound:
            cli.json("deployments", "set-run-as", "--principal", "robot", "--create")

    return deploy


def test_a_job_that_cannot_start_says_why(hourly, clock, cli, work, receiver):
    hourly()
    cli.json("principal", "deactivate", "robot")
    clock.set("2031-01-01 01:01")
    work()
    (told,) = (each.json for each in receiver.received)
    assert (told["event"], told["run_id"]) == ("could_not_start", None)
    assert (told["scheduled_for"], "robot" in told["reason"]) == ("2031-01-01T01:00:00Z", True)


def test_a_late_time_is_reported_once_and_then_the_recovery(hourly, clock, cli, work, receiver):
    hourly(bound=False, expect_within="20m")
    for time, events in [("01:19", []), ("01:21", ["late"]), ("02:10", ["late"])]:
        clock.set(f"2031-01-01 {time}")
        work()
        assert receiver.events == events
    cli.json("job", "run", "hourly")
    clock.set("2031-01-01 02:30")
    work()
    cli.json("job", "pause", "hourly")
    clock.set("2031-01-01 05:30")
    work()
    cli.json("job", "resume", "hourly")
    work()
    assert receiver.events == ["late", "recovered"]


def test_only_a_success_has_a_heartbeat(hourly, project, clock, work, receiver):
    hourly(notify=None, heartbeat="alerts")
    clock.set("2031-01-01 01:01")
    work()
    project.check("s.t/empty", "FROM s.t").deploy()
    clock.set("2031-01-01 02:01")
    assert work().runs_taken == 1
    assert receiver.events == ["heartbeat"]


def test_expect_within_needs_someone_to_tell(project):
    project.asset("s.t", "SELECT 1").config(jobs={"j": {"select": "*", "expect_within": "1h"}})
    assert "lakana.yaml:5: expect_within needs" in project.error("deploy").message
