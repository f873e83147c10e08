"""Jobs: when their schedules fire, whom they act as, and the `job` commands."""

import json

import pytest

import lakana
from lakana.errors import Conflict, PermissionDenied

HOURLY = {"select": ["s.*"], "schedule": {"cron": "0 * * * *"}}


@pytest.fixture
def deploy(project, cli, clock):
    """Deploys these jobs at 10:30 on 1 June 2026, or at the time that was set since."""
    clock.set("2026-06-01 10:30")
    project.asset("s.t", "SELECT 1 AS id")

    def deploy(bound=True, **jobs):
        done = project.config(jobs=jobs).deploy()
        if bound:
            cli.json("deployments", "set-run-as", "--principal", "robot", "--create")
        return done

    return deploy


@pytest.fixture
def at(clock, work, client):
    """Runs a worker at that time, and gives the scheduled runs that it added."""
    seen = set()

    def at(moment):
        clock.set(moment if "-" in moment else f"2026-06-01 {moment}")
        work()
        runs = [run for run in client.runs.list(None) if run.scheduled_for and run.id not in seen]
        seen.update(run.id for run in runs)
        return sorted((run.job, f"{run.scheduled_for:%H:%M}", run.missed) for run in runs)

    return at


def token(client, name, role):
    client.principals.create(name)
    client.grants.create(principal=name, role=role, environment="dev")
    return lakana.Client(token=client.tokens.issue(name, "laptop").token)


def test_a_due_time_runs_once_as_the_run_principal(deploy, at, cli, project):
    deploy(hourly=HOURLY, other={"select": ["s.t"]})
    assert at("10:59") == []
    assert at("11:00") == [("hourly", "11:00", 0)]
    assert at("11:20") == []
    run = cli.json("runs", "show", "last")
    assert (run.status, run.trigger, run.run_as) == ("succeeded", "schedule", "robot")
    assert project.rows("FROM s.t") == [(1,)]
    hourly, other = cli.json("job", "list")
    assert (hourly.state, hourly.cron, hourly.timezone) == ("scheduled", "0 * * * *", "UTC")
    assert hourly.next_run_at == "2026-06-01T12:00:00Z"
    assert (hourly.last_run_id, hourly.last_run_status) == (run.id, "succeeded")
    assert (other.state, other.next_run_at, other.last_run_id) == ("manual", None, None)
    assert "hourly" in cli("job", "list").expect(0).stdout


def test_missed_times_become_one_run_and_outlive_a_redeploy(deploy, at, clock, project):
    deploy(hourly=HOURLY)
    clock.set("2026-06-01 14:10")
    project.asset("s.t", "SELECT 2 AS id").deploy()
    assert at("14:20") == [("hourly", "14:00", 3)]


def test_a_time_never_fires_again_whatever_is_deployed_by_whatever_clock(deploy, at, clock):
    deploy(hourly=HOURLY)
    assert at("11:00") == [("hourly", "11:00", 0)]
    clock.set("2026-06-01 10:40")
    deploy()
    deploy(Hourly={**HOURLY, "schedule": {"cron": "@hourly"}})
    assert at("11:01") == []
    assert at("12:00") == [("Hourly", "12:00", 0)]


def test_a_changed_schedule_counts_from_its_deploy(deploy, at, clock):
    deploy(job={**HOURLY, "schedule": {"cron": "@yearly"}})
    clock.set("2026-06-01 15:30")
    deploy(job=HOURLY)
    assert at("15:31") == []


def test_an_unbound_project_s_times_never_fire(deploy, at, cli):
    (warning,) = deploy(bound=False, hourly=HOURLY).warnings
    assert at("12:10") == []
    assert cli.json("job", "list")[0].state == "no_run_principal"
    cli.json(*warning.split("`")[1].split()[1:])
    assert at("12:20") == []
    assert at("13:00") == [("hourly", "13:00", 0)]
    assert deploy(bound=False, hourly=HOURLY).warnings == []


def test_times_during_an_active_run_wait_and_merge(deploy, at, cli, client, project):
    project.asset(
        "x.stuck", "SELECT sum(range) AS n FROM range(1000000000000)", timeout=0.1, retry_delay=600
    )
    deploy(hourly={**HOURLY, "schedule": {"cron": "* * * * *"}})
    stuck = client.runs.start(None, select=["x.stuck", "s.t"], wait=False)
    assert at("10:30:01") == []
    assert at("10:31") == at("10:33") == []
    assert cli.json("job", "list")[0].state == "waiting"
    client.runs.cancel(None, stuck.id)
    assert at("10:34") == [("hourly", "10:34", 3)]


def test_jobs_that_are_due_together_all_run(deploy, at):
    deploy(a=HOURLY, b=HOURLY)
    assert at("11:00") == [("a", "11:00", 0), ("b", "11:00", 0)]


def test_the_times_of_a_pause_are_not_made_up_for(deploy, at, cli):
    deploy(hourly=HOURLY)
    assert cli.json("job", "pause", "hourly").state == "paused"
    deploy(hourly=HOURLY)
    assert at("12:30") == []
    assert cli.json("job", "resume", "hourly").state == "scheduled"
    assert at("12:31") == []
    assert at("13:00") == [("hourly", "13:00", 0)]


def test_a_time_that_cannot_start_is_dropped_and_stops_no_other_project(
    deploy, at, cli, client, project
):
    deploy(hourly=HOURLY)
    project.another("farm").asset("f.t", "SELECT 1 AS id").config(
        jobs={"feed": {**HOURLY, "select": ["f.t"]}}
    ).deploy()
    client.jobs.set_run_as(None, "farmhand", create=True, repository="farm")
    client.principals.deactivate("robot")
    assert [job.state for job in cli.json("job", "list")] == ["scheduled", "run_principal_unusable"]
    assert at("11:00") == [("feed", "11:00", 0)]
    client.jobs.set_run_as(None, "robot2", create=True)
    assert at("11:01") == []
    ((job, details),) = project.rows(
        "SELECT resource, details FROM system.audit_events WHERE event_type = 'JOB_START_DROPPED'"
    )
    assert job == "hourly"
    assert "robot is deactivated" in json.loads(details)["reason"]


@pytest.mark.parametrize(
    ("day", "looks", "fires"),
    [
        ("2026-03-29", ["00:59", "01:00", "01:30", "12:00"], "01:00"),
        ("2026-10-25", ["00:29", "00:30", "01:30", "12:00"], "00:30"),
    ],
)
def test_a_fixed_time_fires_once_when_the_clocks_change(deploy, at, clock, day, looks, fires):
    clock.set(f"{day} 00:00")
    deploy(night={**HOURLY, "schedule": {"cron": "30 2 * * *", "timezone": "Europe/Berlin"}})
    assert [at(f"{day} {look}") for look in looks] == [[], [("night", fires, 0)], [], []]


def test_a_job_s_selection_and_options_reach_its_run(deploy, cli, project):
    project.asset("g.top", "FROM s.t").asset("x.other", "SELECT 1 AS id")
    job = {"select": ["g.top"], "upstream": True, "skip_unchanged": True, "maintain": True}
    deploy(top=job)
    assert [task.asset for task in cli.json("job", "run", "top").tasks] == ["s.t", "g.top"]
    assert {task.status for task in cli.json("job", "run", "top").tasks} == {"skipped"}
    maintained = project.rows("SELECT DISTINCT table_name FROM system.maintenance_runs ORDER BY 1")
    assert maintained == [("g.top",), ("s.t",)]


def test_starting_a_bound_job_needs_act_as_and_resuming_it_gains_nothing(deploy, client, project):
    project.check("s.t/never", "FROM s.t")
    deploy(bound=False, job={"select": ["s.t"]})
    engineer = token(client, "engineer", "DATA_ENGINEER")
    assert engineer.jobs.run(None, "job").run_as == "engineer"
    client.jobs.set_run_as(None, "robot", create=True)
    for refused in (
        lambda: engineer.jobs.run(None, "job"),
        lambda: engineer.jobs.set_run_as(None, "robot"),
        lambda: engineer.projects.deploy(None),
    ):
        with pytest.raises(PermissionDenied, match="ACT_AS"):
            refused()
    failed = token(client, "boss", "ADMIN").jobs.run(None, "job")
    assert (failed.status, failed.run_as, failed.triggered_by) == ("failed", "robot", "boss")
    assert engineer.runs.resume(None, failed.id).run_as == "engineer"


def test_only_a_service_account_is_bound_and_an_environment_s_admin_makes_none(deploy, client):
    deploy(bound=False)
    boss = token(client, "boss", "ADMIN")
    with pytest.raises(Conflict, match="a person"):
        client.jobs.set_run_as(None, "boss", create=True)
    with pytest.raises(PermissionDenied):
        boss.jobs.set_run_as(None, "robot", create=True)
    client.principals.create("root-robot", type="service-account")
    client.grants.create(principal="root-robot", role="ADMIN")
    with pytest.raises(PermissionDenied):
        boss.jobs.set_run_as(None, "root-robot")


def test_an_unknown_or_ambiguous_job_is_refused(deploy, cli, project, monkeypatch, tmp_path):
    deploy(hourly=HOURLY)
    assert "Did you mean hourly?" in cli.error("job", "run", "hourli").message
    farm = project.another("farm").asset("f.t", "SELECT 1 AS id")
    farm.config(jobs={"hourly": {"select": ["f.t"]}}).deploy()
    monkeypatch.chdir(tmp_path)
    assert "--repo" in cli.error("job", "pause", "hourly").message
    assert cli.json("job", "pause", "hourly", "--repo", "farm").repository == "farm"


def test_a_newer_shorthand_is_stored_in_words_that_every_release_reads(project, client):
    jobs = "".join(
        f"  {word}: {{select: ['s.*'], schedule: {{cron: '@{word}'}}}}\n"
        for word in ("annually", "midnight")
    )
    project.file("lakana.yaml", (project.path / "lakana.yaml").read_text() + "jobs:\n" + jobs)
    project.asset("s.t", "SELECT 1 AS id").deploy()
    assert [job.cron for job in client.jobs.list("dev")] == ["@yearly", "@daily"]
