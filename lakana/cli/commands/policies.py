"""`lakana row-filter` and `lakana column-mask`."""

from collections.abc import Iterable
from typing import Annotated

from typer import Argument

from lakana.cli import layout
from lakana.cli.invocation import Invocation
from lakana.cli.options import Id, valued
from lakana.cli.tree import App
from lakana.results.access import Grant, Policy

Principal = Annotated[str | None, valued("NAME", "For this user or service account.")]
Group = Annotated[str | None, valued("NAME", "Or for the members of this group.")]
_Table = Annotated[str, Argument(metavar="TABLE")]
_AnyTable = Annotated[str | None, Argument(metavar="TABLE")]
_Expression = Annotated[
    str, valued("SQL", "SQL over one row. It may call current_user() and has_group('name').")
]

filters, masks = App(), App()


@filters.command("list")
def list_filters(call: Invocation, name: _AnyTable = None) -> None:
    """List the row filters, or one table's."""
    found = call.client.policies.list_filters(call.environment, name)
    call.show(found, lambda policies: table("row filter", policies))


@filters.command("create")
def create_filter(
    call: Invocation,
    name: _Table,
    expression: _Expression,
    principal: Principal = None,
    group: Group = None,
) -> None:
    """Show someone only the rows for which an expression is true."""
    call.require_one(principal=principal, group=group)
    made = call.client.policies.create_filter(
        call.environment, name, expression, principal=principal, group=group
    )
    call.tell(made, f"Created {_sentence(made)}.")


@filters.command("revoke")
def revoke_filter(call: Invocation, policy_id: Id) -> None:
    """End a row filter, by its id in `lakana row-filter list`."""
    ended = call.client.policies.revoke_filter(call.environment, policy_id)
    call.tell(ended, f"Revoked {_sentence(ended)}.")


@masks.command("list")
def list_masks(call: Invocation, name: _AnyTable = None) -> None:
    """List the column masks, or one table's."""
    found = call.client.policies.list_masks(call.environment, name)
    call.show(found, lambda policies: table("mask", policies))


@masks.command("create")
def create_mask(
    call: Invocation,
    name: _Table,
    column: str,
    expression: _Expression,
    principal: Principal = None,
    group: Group = None,
) -> None:
    """Show someone an expression in place of a column's values."""
    call.require_one(principal=principal, group=group)
    made = call.client.policies.create_mask(
        call.environment, name, column, expression, principal=principal, group=group
    )
    call.tell(made, f"Created {_sentence(made)}.")


@masks.command("revoke")
def revoke_mask(call: Invocation, policy_id: Id) -> None:
    """End a column mask, by its id in `lakana column-mask list`."""
    ended = call.client.policies.revoke_mask(call.environment, policy_id)
    call.tell(ended, f"Revoked {_sentence(ended)}.")


def whom(held: Grant | Policy) -> str:
    return held.principal or f"group {held.group}"


def table(heading: str, policies: Iterable[Policy]) -> None:
    layout.table(
        [heading, "table", "column", "for", "expression"],
        [(layout.short(p.id), p.table, p.column, whom(p), p.expression) for p in policies],
        empty=f"There are no {heading}s.",
        note=True,
    )


def _sentence(policy: Policy) -> str:
    what = "row filter" if policy.column is None else "mask"
    where = policy.table if policy.column is None else f"{policy.column} of {policy.table}"
    return (
        f"the {what} {layout.short(policy.id)} on {where} in {policy.environment}, "
        f"for {whom(policy)}"
    )
