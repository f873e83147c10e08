"""`lakana grant` and `lakana access explain`."""

from collections.abc import Iterable
from typing import Annotated

from lakana.cli import layout, terminal
from lakana.cli.commands import policies
from lakana.cli.invocation import Invocation
from lakana.cli.options import Id, valued
from lakana.cli.tree import App
from lakana.results.access import Action, Explanation, Grant, Role

app, access = App(), App()


@app.command("list")
def list_grants(call: Invocation) -> None:
    """List the grants of every environment, or with --env of one, and the lake-wide ones."""
    call.show(call.client.grants.list(environment=call.environment), _table)


@app.command()
def create(
    call: Invocation,
    principal: policies.Principal = None,
    group: policies.Group = None,
    role: Annotated[str | None, valued("ROLE", f"One of {', '.join(Role)}.", "--role")] = None,
    action: Annotated[
        str | None, valued("ACTION", f"Or only one of {', '.join(Action)}.", "--action")
    ] = None,
    namespace: Annotated[
        str | None, valued("NS", "Only in this namespace. Needs --env.", "--ns")
    ] = None,
    table: Annotated[
        str | None, valued("TABLE", "Only on this table, while it lasts. Needs --env.")
    ] = None,
) -> None:
    """Give a principal or a group a role or an action.

    The grant is lake-wide unless --env is on the command line. LAKANA_ENV does not narrow it.
    """
    call.require_one(principal=principal, group=group)
    call.require_one(role=role, action=action)
    made = call.client.grants.create(environment=call.environment, **call.params)
    call.tell(made, f"Granted {_sentence(made)}. The grant's id is {layout.short(made.id)}.")


@app.command()
def revoke(call: Invocation, grant_id: Id) -> None:
    """End a grant, by its id in `lakana grant list`."""
    ended = call.client.grants.revoke(grant_id)
    call.tell(ended, f"Revoked the grant of {_sentence(ended)}.")


@access.command()
def explain(
    call: Invocation,
    principal: str,
    table: Annotated[str | None, valued("TABLE", "Only what applies to this table.")] = None,
) -> None:
    """Show what a principal may do, and the grants and policies behind it."""
    call.show(call.client.grants.explain(call.environment, principal, table=table), _explained)


def _explained(found: Explanation) -> None:
    layout.fields(
        [
            ("principal", found.principal + ("" if found.active else " (deactivated)")),
            ("groups", found.groups),
            ("environment", found.environment),
            ("table", found.table),
            ("may", found.actions or "nothing"),
        ]
    )
    terminal.say()
    _table(found.grants)
    for heading, restrictions in (("row filter", found.row_filters), ("mask", found.column_masks)):
        if restrictions:
            terminal.say()
            policies.table(heading, restrictions)


def _table(grants: Iterable[Grant]) -> None:
    layout.table(
        ["grant", "to", "of", "on"],
        [(layout.short(g.id), policies.whom(g), g.role or g.action, _place(g)) for g in grants],
        empty="There are no grants.",
    )


def _sentence(grant: Grant) -> str:
    return f"{grant.role or grant.action} to {policies.whom(grant)} on {_place(grant)}"


def _place(grant: Grant) -> str:
    if grant.environment is None:
        return "the whole lake"
    within = f"{grant.namespace}.*" if grant.namespace else grant.table or "everything"
    return f"{within} in {grant.environment}"
