"""`lakana deploy`, `lakana rollback`, and the commands that show what was deployed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import Limit, NoTests, Repo, Vars, assignments, valued
from lakana.cli.tree import App
from lakana.results.deploys import Deploy, DeployedCheck, ProjectVersion

app, past, current, versions = App(), App(), App(), App()


@app.command()
def deploy(
    call: Invocation,
    ref: Annotated[
        str | None, valued("REF", "The git branch, tag or commit. Default: HEAD.", "--ref")
    ] = None,
    working_tree: Annotated[
        bool, Option("--working-tree", help="Read the files on disk instead of a commit.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the problems or the changes; store nothing.")
    ] = False,
    var: Vars = None,
    no_tests: NoTests = False,
) -> None:
    """Check the project and make it the current version.

    All problems are reported at once, and then nothing is changed. A deploy builds no table.
    """
    if ref is not None and working_tree:
        call.fail("--ref and --working-tree name different files. Give one of them.")
    call.open_databases(2)
    done = call.client.projects.deploy(
        call.environment,
        ref=ref,
        working_tree=working_tree,
        dry_run=dry_run,
        vars=assignments(var),
        tests=not no_tests,
    )
    _answer(call, done, "Would deploy" if dry_run else "Deployed")


@app.command()
def rollback(
    call: Invocation,
    to: Annotated[
        str | None, valued("VERSION", "The version. Default: the one before the current.")
    ] = None,
    repo: Repo = None,
) -> None:
    """Make an earlier version of the project current again.

    The tables stay as they are until the next run.
    """
    done = call.client.projects.rollback(call.environment, to=to, repository=repo)
    _answer(call, done, "Rolled back to")


def _answer(call: Invocation, done: Deploy, verb: str) -> None:
    def for_people(done: Deploy) -> None:
        commit = f" (commit {layout.short(done.commit_sha)})" if done.commit_sha else ""
        terminal.say(
            f"version {done.project_version_id} of {done.repository}{commit} "
            f"in {done.environment}.",
            label=verb,
            colour="green",
        )
        terminal.say()
        changes = [
            (kind, table)
            for kind in done.changes.__struct_fields__
            for table in getattr(done.changes, kind)
        ]
        changes += [("downstream", table) for table in done.downstream]
        terminal.say("Changes" if changes else "No asset changed.", colour="bold")
        layout.table(None, changes, indent=2)
        _show_checks(done.checks)
        if done.dry_run:
            terminal.say("\nThis was a dry run: nothing was stored.")
        else:
            project = ("--repo", done.repository) if call.params.get("repo") else ()
            terminal.say(f"\nTo build its tables: {call.quote('run', *project)}")

    call.show(done, for_people)
    for warning in done.warnings:
        terminal.warn(warning)


def _show_checks(checks: Sequence[DeployedCheck]) -> None:
    if not checks:
        return
    by_table = defaultdict(list)
    for check in checks:
        mark = "" if check.on_failure == "block" else f" ({check.on_failure})"
        by_table[check.table].append(check.check + mark)
    terminal.say("\nChecks", colour="bold")
    layout.table(None, by_table.items(), note=True, indent=2)
    if inherited := sum(check.inherits_on_failure for check in checks):
        terminal.say(f"{names.counted(inherited, 'check')} took on_failure from lakana.yaml.")


@past.command("list")
def list_deploys(call: Invocation, repo: Repo = None, limit: Limit = 50) -> None:
    """List past deploys and rollbacks, the newest first."""
    call.show_list(
        call.client.projects.deploys(call.environment, repository=repo, limit=limit),
        ["version", "project", "action", "commit", "when", "by"],
        lambda d: (
            d.project_version_id,
            d.repository,
            d.action,
            layout.short(d.commit_sha),
            d.deployed_at,
            d.deployed_by,
        ),
        empty=f"Nothing has been deployed to {call.environment_name}.",
    )


@current.command("list")
def list_deployments(call: Invocation) -> None:
    """List the current version of each project."""
    call.show_list(
        call.client.projects.deployments(call.environment),
        ["project", "version", "commit", "deployed", "by", "runs as"],
        lambda d: (
            d.repository,
            d.project_version_id,
            layout.short(d.commit_sha),
            d.deployed_at,
            d.deployed_by,
            d.run_as,
        ),
        empty=f"Nothing is deployed to {call.environment_name}.",
    )


@versions.command("show")
def show_version(
    call: Invocation,
    version: Annotated[str | None, Argument(metavar="ID")] = None,
    with_sql: Annotated[bool, Option("--sql", help="Also print each query.")] = False,
    repo: Repo = None,
) -> None:
    """Show a version's assets, checks and jobs.

    The default is the current version. A query is withheld if it reads a table that you may not.
    """
    found = call.client.projects.version(call.environment, version, repository=repo)
    call.show(found, lambda found: _show_version(found, with_sql))


def _show_version(version: ProjectVersion, with_sql: bool) -> None:
    layout.fields(
        [
            ("version", version.project_version_id),
            ("project", version.repository),
            ("commit", version.commit_sha),
            ("created", f"{layout.text(version.created_at)} by {version.created_by}"),
            ("jobs", version.jobs),
            ("inputs", [each.name for each in version.inputs] or None),
            *version.properties.items(),
            *((f"${name}", value) for name, value in version.vars.items()),
        ]
    )
    terminal.say()
    layout.table(
        ["asset", "materialize", "owner", "reads"],
        [(a.name, a.materialize, a.owner, a.inputs) for a in version.assets],
        empty="It has no assets.",
        note=True,
    )
    _show_checks(version.checks)
    if with_sql:
        queries = [(a.path, a.sql) for a in version.assets if a.path.endswith(".sql")]
        for heading, sql in queries + [(check.name, check.sql) for check in version.checks]:
            terminal.say(f"\n{heading}", colour="bold")
            terminal.verbatim("(withheld)" if sql is None else sql.strip(), indent=2)


@current.command()
def set_run_as(
    call: Invocation,
    principal: Annotated[str, valued("NAME", "The service account.")],
    create: Annotated[
        bool, Option("--create", help="Also make it, with the grants that runs need.")
    ] = False,
    repo: Repo = None,
) -> None:
    """Name the service account that a project's jobs act as.

    Schedules fire only from then on, and deploying the project then needs ACT_AS.
    """
    bound = call.client.jobs.set_run_as(call.environment, principal, create=create, repository=repo)
    call.tell(
        bound, f"The jobs of {bound.repository} in {bound.environment} act as {bound.run_as}."
    )
