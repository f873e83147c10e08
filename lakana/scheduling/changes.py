"""Starting a job because a table that it watches has changed, or files have landed for one."""

import logging

from msgspec.structs import replace

from lakana import names, storage
from lakana.access.callers import Actor
from lakana.access.scope import Scope
from lakana.errors import LakanaError, Unavailable
from lakana.history import deployments, events, jobs, triggers
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.history.events import Event
from lakana.lake.lake import Environment
from lakana.lake.state import State, Transaction
from lakana.project.manifest import Job
from lakana.results.runs import Trigger
from lakana.runs import lifecycle
from lakana.scheduling import schedules


def may_fire(environment: Environment, state: State, deployment: Deployment, job: Job) -> bool:
    return (
        bool(job.when_changed and deployment.run_as)
        and not jobs.entry(state, deployment.repository, job.name).paused
        and not schedules.must_wait(environment, state, deployment, job)
    )


def fire(scope: Scope, deployment: Deployment, job: Job, *, lists_files: bool) -> bool:
    """Queue one run for all that has changed, if anything has. Says whether it did."""
    environment, project, principal = scope.environment, deployment.repository, deployment.run_as
    before = triggers.answered(scope.state, project, job.name)
    files = _waiting_files(scope, deployment, job) if lists_files else ""
    if files in ("", before.files) and not triggers.has_changes(
        scope.state, job, before, deployment.builds
    ):
        return False
    from lakana.runs import requests

    run, reason = None, ""
    try:
        run = requests.of_job(scope, deployment, job)
        run = replace(run, trigger=Trigger.CHANGE, triggered_by=principal or "")
    except (Unavailable, storage.Refused):
        raise  # this worker's trouble, not the job's
    except LakanaError as error:
        reason = str(error)

    def decide(transaction: Transaction) -> bool:
        state = transaction.state
        if (
            state.get(DEPLOYMENTS, names.key(project)) != deployment
            or triggers.answered(state, project, job.name) != before
            or not may_fire(environment, state, deployment, job)
        ):
            return False
        if run:
            lifecycle.create(transaction, run)
        else:
            facts = {"repository": project, "reason": reason}
            events.audit(transaction, Event.JOB_START_DROPPED, principal or "", job.name, **facts)
        runs = (*before.runs[-1:], run.id) if run else before.runs
        seen = triggers.watched(state, job)
        after = replace(before, seen=seen, files=files or before.files, runs=runs)
        triggers.put(transaction, project, job.name, after)
        return True

    is_decided = environment.log.commit(decide)
    if is_decided and not run:
        logging.getLogger("lakana").warning(
            "%s: the job %s of %s did not start. %s", environment.name, job.name, project, reason
        )
    return is_decided and bool(run)


def _waiting_files(scope: Scope, deployment: Deployment, job: Job) -> str:
    manifest = deployments.load_version(scope.environment, deployment.version_id).manifest
    watched = set(map(names.key, job.when_changed))
    assets = [a for a in manifest.assets if a.language == "load" and names.key(a.name) in watched]
    if not assets:
        return ""
    from lakana.builders.load import running

    if scope.checkout and names.key(scope.checkout.repository) != names.key(deployment.repository):
        scope = replace(scope, checkout=None)
    scope = scope.acting_as(Actor(deployment.run_as or ""), scope.environment.lake.log.state)
    return "".join(running.waiting(scope, manifest, asset) for asset in assets)
