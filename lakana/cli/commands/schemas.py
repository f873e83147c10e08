"""`lakana schema`."""

from typing import Annotated, Literal

import msgspec
from typer import Argument

from lakana.cli import terminal
from lakana.cli.invocation import Invocation
from lakana.cli.tree import App

app = App()


@app.command()
def schema(
    call: Invocation, of: Annotated[Literal["project", "asset", "test"], Argument()] = "project"
) -> None:
    """Print the JSON Schema of a project's files.

    OF is project for lakana.yaml, which is the default, asset for front matter, or test for a unit
    test. An editor that is given it completes keys and marks mistakes.
    """
    from lakana.compiler import schemas
    from lakana.trials import definitions

    found = {"project": schemas.of_project, "asset": schemas.of_asset, "test": definitions.schema}[
        of
    ]()
    text = msgspec.json.format(msgspec.json.encode(found))
    call.show(found, lambda _: terminal.write_bytes(text + b"\n"))
