"""`lakana serve`."""

import importlib.util
import ipaddress
import sys
from typing import Annotated

from typer import Option

from lakana.cli import terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import valued
from lakana.cli.tree import App
from lakana.errors import ValidationError

_EXTRA = ("fastapi", "uvicorn", "python_multipart")

app = App()


@app.command()
def serve(
    call: Invocation,
    host: Annotated[str, valued("TEXT", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int,
        Option(
            min=0, max=65535, metavar="N", help="The port to listen on, or 0 for any that is free."
        ),
    ] = 8765,
    writable: Annotated[
        bool, Option("--writable", help="Let other engines write through the Iceberg catalog.")
    ] = False,
) -> None:
    """Serve the REST API and the Iceberg catalog.

    Callers need a token and no storage credentials. The server keeps no state, so any number
    can run. It executes no runs: start `lakana worker` for those.
    """
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise ValidationError("The server needs the extra `server`. Install Lakana again with it.")
    from lakana.lake.lake import Lake
    from lakana.server import app

    if not call.client.tables._is_direct:
        raise ValidationError("A server needs the lake itself. Give --lake, and no --url.")
    connection = call.client._connection
    lake = connection.lake(call.environment)
    if not lake.exists:
        raise lake.missing()
    # Opened anew, or the commands that its messages quote to callers would end in our --lake.
    server = app.server(
        Lake(lake.root), connection.settings, verbose=call.shared.verbose, writable=writable
    )
    with app.listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not ipaddress.ip_address(address).is_loopback:
            terminal.warn("Tokens and rows travel unencrypted. Put a proxy with TLS in front.")
        call.tell({"url": url, "lake": lake.root}, f"Serving {lake.root} at {url}")
        sys.stdout.flush()
        server.run([listener])
