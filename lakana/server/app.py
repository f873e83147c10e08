"""The routes, and serving them on a port until told to stop."""

import functools
import logging
import re
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import anyio
import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.convertors import Convertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from lakana.client import every_contract
from lakana.client.contract import PREFIX, Error, Failure, Media
from lakana.errors import Unavailable, ValidationError
from lakana.lake.lake import Lake
from lakana.server import iceberg, openapi, operations, pages
from lakana.server.endpoint import Endpoint, Site, ToCaller
from lakana.settings import Settings

REQUESTS_AT_ONCE = 64


class _Segment(Convertor[str]):
    """Decoded only once it is matched, so that a name may hold a slash."""

    regex = "[^/]*"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("segment", _Segment())


def application(lake: Lake, settings: Settings, *, writable: bool = False) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_route("/health", _health)
    app.add_exception_handler(HTTPException, _no_route)
    site = Site(lake, settings, anyio.CapacityLimiter(REQUESTS_AT_ONCE))
    for methods, path, endpoint in _routes(site, writable):
        pattern = re.sub(r"{(\w+)}", r"{\1:segment}", path)
        app.router.routes.append(Route(pattern, endpoint, methods=methods))

    async def undecoded(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, "path": scope["raw_path"].decode(errors="replace")}, receive, send)

    return pages.with_readable_refusals(undecoded)


def _routes(site: Site, writable: bool) -> Iterator[tuple[list[str], str, Endpoint]]:
    served = list(every_contract())
    # A fixed word must be tried before a variable in its place.
    for resource, contract in sorted(served, key=lambda each: len(each[1].in_path)):
        work = functools.partial(operations.serve, resource, contract)
        yield [contract.operation.method], PREFIX + contract.operation.path, Endpoint(site, work)
    if writable:
        from lakana.server import iceberg_writes

        yield from iceberg_writes.routes(site)
    else:
        yield from iceberg.routes(site)
    document = functools.cache(lambda: openapi.document([contract for _, contract in served]))
    page = functools.partial(Endpoint, site, is_page=True)
    yield ["GET"], "/", page(pages.home)
    yield ["GET"], "/openapi.json", page(lambda out, _: out.json(document()))
    yield ["GET"], "/docs", page(lambda out, _: pages.send(out, pages.reference(document())))
    yield ["GET"], "/report/{environment}", page(pages.report)


async def _health(request: Request) -> Response:
    return Response(b'{"status":"ok"}', media_type=Media.JSON)


async def _no_route(request: Request, _: Exception) -> Response:
    near = (route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE)
    allowed = ", ".join(sorted({method for route in near for method in route.methods}))
    if allowed:
        error = Error("ValidationError", f"This route takes {allowed}. See /docs.")
    else:
        error = Error("NotFound", "The server has no such route. Check the address, or see /docs.")
    status, headers = (405, {"Allow": allowed}) if allowed else (404, {})
    return Response(msgspec.json.encode(Failure(error)), status, headers, Media.JSON)


# Longer than clients and load balancers keep an idle connection, so that they close it first.
_IDLE_SECONDS = 75
_STOPPING_SECONDS = 30


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise Unavailable(
            f"Cannot listen on {host} port {port}: {error}. Choose another --host or {flag}."
        ) from None
    # Without it, a small answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def tls_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise ValidationError(
            f"Cannot use {certificate} and {key} for TLS: {error.strerror}. Give a certificate "
            "and its key in PEM, with no passphrase."
        ) from None
    return context


def server(
    lake: Lake, settings: Settings, *, verbose: bool, writable: bool, tls: ssl.SSLContext | None
) -> uvicorn.Server:
    logging.getLogger("lakana").addHandler(ToCaller(logging.INFO))
    config = uvicorn.Config(
        application(lake, settings, writable=writable),
        log_level="info" if verbose else "warning",
        access_log=False,
        lifespan="off",
        ws="none",
        ssl_context_factory=(lambda *_: tls) if tls else None,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    return uvicorn.Server(config)
