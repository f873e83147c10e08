"""`lakana secret`."""

import json
import sys
from typing import Annotated

from typer import Option

from lakana.cli.invocation import Invocation
from lakana.cli.tree import App
from lakana.errors import TooLarge, ValidationError

_MOST_BYTES = 2**20
_EXAMPLE = """Give a JSON object, like {"url": "https://example.com/hook"}."""
_STDIN = "Read the values, a JSON object, from standard input, which no shell history keeps."
_ValuesStdin = Annotated[bool, Option("--values-stdin", help=_STDIN)]

app = App()


@app.command("list")
def list_secrets(call: Invocation) -> None:
    """List the secrets, without their values."""
    call.show_list(
        call.client.secrets.list(call.environment),
        ["secret", "holds", "created", "rotated", "revoked"],
        lambda s: (s.name, s.keys, s.created_at, s.rotated_at, s.revoked_at),
        empty=f"{call.environment_name} has no secrets.",
    )


@app.command()
def create(call: Invocation, name: str, values_stdin: _ValuesStdin) -> None:
    """Store a secret, encrypted under LAKANA_SECRET_KEY.

    For a folder lake, a key is made on first use and kept in ~/.config/lakana/keys.
    """
    made = call.client.secrets.create(call.environment, name, _values())
    call.tell(made, f"Stored the secret {made.name} in {call.environment_name}.")


@app.command()
def rotate(call: Invocation, name: str, values_stdin: _ValuesStdin) -> None:
    """Replace all of a secret's values."""
    changed = call.client.secrets.rotate(call.environment, name, _values())
    call.tell(changed, f"The secret {changed.name} is now at version {changed.version}.")


@app.command()
def revoke(
    call: Invocation,
    name: str,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first, as on a terminal.")] = False,
) -> None:
    """End a secret's use for good. Its name cannot be used again."""
    if not yes and sys.stdin and sys.stdin.isatty():
        call.confirm(f"Revoke the secret {name}? Its name cannot be used again.")
    revoked = call.client.secrets.revoke(call.environment, name)
    call.tell(revoked, f"Revoked the secret {revoked.name}.")


def _values() -> dict[str, str]:
    """A value that is no string is kept as its JSON. No error quotes the input."""
    data = sys.stdin.buffer.read(_MOST_BYTES + 1) if sys.stdin else b""
    if len(data) > _MOST_BYTES:
        raise TooLarge("Standard input is too long for a secret. Store less in it.")
    try:
        values = json.loads(data)
    except json.JSONDecodeError as error:
        raise ValidationError(
            f"Standard input is not JSON at line {error.lineno}, column {error.colno}. {_EXAMPLE}"
        ) from None
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise ValidationError(f"Standard input holds no JSON object. {_EXAMPLE}")
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
