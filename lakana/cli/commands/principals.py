"""Who is who: `lakana whoami`, `lakana principal`, `lakana group` and `lakana token`."""

from typing import Annotated

from typer import Option

from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import Id, Omissible, valued
from lakana.cli.tree import App
from lakana.results.access import IssuedToken, PrincipalType

app, principals, groups, tokens = App(), App(), App(), App()


@app.command()
def whoami(call: Invocation) -> None:
    """Show who Lakana takes you to be."""
    call.show(
        call.client.principals.whoami(),
        lambda me: layout.fields(
            [
                ("name", me.name),
                ("type", me.type or "no token, so the holder of the storage credentials"),
                ("groups", me.groups),
                ("lake-wide admin", me.is_admin),
            ]
        ),
    )


@principals.command("list")
def list_principals(call: Invocation) -> None:
    """List the users and service accounts."""
    call.show_list(
        call.client.principals.list(),
        ["principal", "type", "active", "groups"],
        lambda p: (p.name, p.type, p.active, p.groups),
        empty=f"There are no principals. Make one with {call.quote('principal', 'create')}.",
    )


@principals.command("create")
def create_principal(
    call: Invocation,
    name: str,
    kind: Annotated[
        PrincipalType,
        Option("--type", help="A person, or an account for programs and scheduled runs."),
    ] = PrincipalType.USER,
) -> None:
    """Create a user or a service account, with no rights yet."""
    made = call.client.principals.create(name, type=kind)
    issue = call.quote("token", "issue", made.name, "first")
    call.tell(made, f"Created the {made.type} {made.name}. Give it a grant, then {issue}.")


@principals.command()
def deactivate(call: Invocation, name: str) -> None:
    """Stop a principal's tokens and runs for good."""
    ended = call.client.principals.deactivate(name)
    call.tell(ended, f"{ended.name} is deactivated.")


@groups.command("list")
def list_groups(call: Invocation) -> None:
    """List the groups and their members."""
    call.show_list(
        call.client.groups.list(),
        ["group", "members"],
        lambda group: (group.name, group.members),
        empty="There are no groups.",
        note=True,
    )


@groups.command("create")
def create_group(call: Invocation, name: str) -> None:
    """Create a group with no members."""
    made = call.client.groups.create(name)
    call.tell(made, f"Created the group {made.name}.")


@groups.command()
def add_member(call: Invocation, group: str, principal: str) -> None:
    """Put a principal under a group's grants and policies."""
    changed = call.client.groups.add_member(group, principal)
    call.tell(changed, f"{principal} is in {changed.name}.")


@groups.command()
def remove_member(call: Invocation, group: str, principal: str) -> None:
    """Take a principal out of a group."""
    changed = call.client.groups.remove_member(group, principal)
    call.tell(changed, f"{principal} is not in {changed.name}.")


@tokens.command("list")
def list_tokens(call: Invocation, principal: Omissible = None) -> None:
    """List the tokens, or one principal's. The secrets are not kept."""
    call.show_list(
        call.client.tokens.list(principal),
        ["id", "principal", "name", "issued", "expires", "revoked"],
        lambda t: (
            layout.short(t.id),
            t.principal,
            t.name,
            t.created_at,
            t.expires_at,
            t.revoked_at,
        ),
        empty="There are no tokens.",
    )


@tokens.command()
def issue(
    call: Invocation,
    principal: str,
    name: str,
    expires: Annotated[
        str | None, valued("DURATION", "End it after this long, such as 30d.")
    ] = None,
) -> None:
    """Make a token for a principal, and show it this once.

    NAME says what it is for, such as laptop. Standard output holds the token and nothing else.
    """

    def for_people(issued: IssuedToken) -> None:
        terminal.say(f"Set LAKANA_TOKEN to this. It is {issued.principal}'s, shown once:", err=True)
        terminal.write(issued.token + "\n")

    call.show(call.client.tokens.issue(principal, name, expires=expires), for_people)


@tokens.command()
def revoke(call: Invocation, token_id: Id) -> None:
    """End a token, by its id in `lakana token list`."""
    ended = call.client.tokens.revoke(token_id)
    call.tell(ended, f"The token {ended.name} of {ended.principal} is revoked.")
