"""`lakana serve`."""

import importlib.util
import ipaddress
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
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
    sql_port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="Take PostgreSQL's clients on this port too."),
    ] = None,
    tls_cert: Annotated[
        Path | None, valued("FILE", "A certificate in PEM. With it, every port needs TLS.")
    ] = None,
    tls_key: Annotated[Path | None, valued("FILE", "The certificate's private key.")] = None,
) -> None:
    """Serve the REST API, the Iceberg catalog and, for SQL tools, PostgreSQL's protocol.

    Callers need a token and no storage credentials. The server keeps no state, so any number
    can run. It executes no runs: start `lakana worker` for those.
    """
    if (tls_cert is None) != (tls_key is None):
        call.fail("TLS needs a certificate and its key. Give both --tls-cert and --tls-key.")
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
    served, settings = Lake(lake.root), connection.settings
    tls = app.tls_context(tls_cert, tls_key) if tls_cert and tls_key else None
    server = app.server(served, settings, verbose=call.shared.verbose, writable=writable, tls=tls)
    with ExitStack() as stack:
        listener = stack.enter_context(app.listen(host, port))
        url, sql_url = f"{'https' if tls else 'http'}://{_address(listener)}", None
        if sql_port is not None:
            from lakana.server.postgres.port import Port

            sql_listener = stack.enter_context(app.listen(host, sql_port, "--sql-port"))
            stack.enter_context(Port(served, settings, tls).serving(sql_listener))
            database = call.environment or connection.environment
            sql_url = f"postgresql://{_address(sql_listener)}/{database}"
        if not tls and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            terminal.warn(
                "Tokens and rows travel unencrypted. Give --tls-cert and --tls-key, or put a proxy "
                "with TLS in front."
            )
        shown = {"url": url, "lake": lake.root} | ({"sql_url": sql_url} if sql_url else {})
        call.tell(shown, f"Serving {lake.root} at {' and '.join(filter(None, (url, sql_url)))}")
        sys.stdout.flush()
        server.run([listener])


def _address(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
