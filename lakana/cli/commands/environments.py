"""`lakana env`."""

from typing import Annotated

from lakana.cli.invocation import Invocation
from lakana.cli.options import Yes, valued
from lakana.cli.tree import App

app = App()


@app.command("list")
def list_environments(call: Invocation) -> None:
    """List the lake's environments."""
    call.show_list(
        call.client.environments.list(),
        ["environment", "protected", "cloned from", "created"],
        lambda e: (e.name, e.protected, e.cloned_from, e.created_at),
        empty="The lake has no environments.",
    )


@app.command()
def create(
    call: Invocation,
    name: str,
    source: Annotated[
        str | None,
        valued(
            "ENV",
            "Start with this environment's published tables and policies. No data is copied.",
            "--from",
        ),
    ] = None,
) -> None:
    """Create an environment, empty or as a clone of another."""
    made = call.client.environments.create(name, source=source)
    origin = f" as a clone of {made.cloned_from}" if made.cloned_from else ""
    call.tell(made, f"Created {made.name}{origin}. Use it with --env {made.name}.")


@app.command()
def protect(call: Invocation, name: str) -> None:
    """Let only git commits be deployed to an environment."""
    changed = call.client.environments.protect(name)
    call.tell(changed, f"{changed.name} is protected.")


@app.command()
def unprotect(call: Invocation, name: str) -> None:
    """Lift an environment's protection."""
    changed = call.client.environments.unprotect(name)
    call.tell(changed, f"{changed.name} is no longer protected.")


@app.command()
def delete(call: Invocation, name: str, yes: Yes = False) -> None:
    """Delete an environment with all its tables and history."""
    if not yes:
        call.confirm(f"Delete the environment {name}, with all its tables and history?")
    deleted = call.client.environments.delete(name)
    call.tell(deleted, f"Deleted the environment {deleted.name}.")
