"""What every route does around its own work: it demands a token, and turns errors into answers."""

import base64
import logging
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import ContextVar

import anyio.to_thread
from starlette.types import Receive, Scope, Send

from lakana import clock, errors
from lakana.access import callers
from lakana.client.connection import Connection
from lakana.client.contract import Error, Failure, Message
from lakana.lake.lake import Lake
from lakana.records import Record
from lakana.server.exchange import Exchange, Gone
from lakana.settings import Settings
from lakana.sql import databases

STATUSES = {
    errors.AuthenticationError.__name__: 401,
    errors.PermissionDenied.__name__: 403,
    errors.NotFound.__name__: 404,
    errors.Conflict.__name__: 409,
    errors.CheckFailed.__name__: 409,
    errors.TooLarge.__name__: 413,
    errors.ValidationError.__name__: 422,
    errors.QueryFailed.__name__: 422,
    errors.Unavailable.__name__: 503,
    errors.LakanaError.__name__: 503,
}
_messages: ContextVar[list[Message]] = ContextVar("messages")


class ToCaller(logging.Handler):
    """Gives what is logged to the request in whose course it was logged."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage().encode(errors="backslashreplace").decode()
        _messages.get([]).append(Message(record.levelno, text))


class Site(Record, frozen=True):
    """All that requests share."""

    lake: Lake
    settings: Settings
    threads: anyio.CapacityLimiter

    def connect(self, token: str) -> Connection:
        """The only way to a connection here. With no token, one would act as the admin."""
        callers.authenticate(self.lake.refresh(), token)
        return Connection(self.lake, token, settings=self.settings)


def as_failure(error: Error) -> tuple[int, object]:
    return STATUSES.get(error.type, 500), Failure(error)


class Endpoint(Record, frozen=True):
    site: Site
    work: Callable[[Exchange, Connection], None]
    refusal: Callable[[Error], tuple[int, object]] = as_failure
    is_page: bool = False
    """A page takes the token as a password too, since that is all that a browser can ask for.

    A browser sends a password again unasked, also for other sites, so no other route takes one.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with anyio.create_task_group() as tasks:
            exchange = Exchange(scope, receive, send, tasks)
            with suppress(Gone):
                await anyio.to_thread.run_sync(self._serve, exchange, limiter=self.site.threads)
            tasks.cancel_scope.cancel()
        # While the caller reads the answer, so that the next query need not wait for it.
        databases.open_ahead()

    def _serve(self, exchange: Exchange) -> None:
        _messages.set(exchange.messages)
        try:
            with closing(self.site.connect(self._token(exchange))) as connection:
                self.work(exchange, connection)
        except Gone:
            raise
        except Exception as error:
            status, body = self.refusal(described(error))
            if exchange.is_under_way:
                # The answer is left unfinished, so that no HTTP client takes it for whole.
                return exchange.send(more=True)
            headers = {"Connection": "close"} if status in (401, 413) else {}
            if status == 401:
                scheme = "Basic" if self.is_page else "Bearer"
                headers["WWW-Authenticate"] = f'{scheme} realm="Lakana"'
            exchange.json(body, status, headers)
        return exchange.send(more=False)

    def _token(self, exchange: Exchange) -> str:
        scheme, _, given = exchange.request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return given.strip()
        if scheme.lower() == "basic" and self.is_page:
            with suppress(ValueError):
                return base64.b64decode(given).decode().partition(":")[2].strip()
        how = "as the password, with any user name" if self.is_page else "as Authorization: Bearer"
        raise errors.AuthenticationError(
            f"This needs a token. Get one with `lakana token issue`, and send it {how}."
        )


def described(error: Exception) -> Error:
    """Only the server's log gets the text of an unexpected error, which may quote anything."""
    if isinstance(error, errors.LakanaError):
        return Error.of(error)
    if isinstance(error, OSError) and error.strerror:
        return Error.of(
            errors.Unavailable(f"The server failed: {error.strerror}. Try again later.")
        )
    if "_reference" not in vars(error):
        vars(error)["_reference"] = reference = clock.new_id()
        logging.getLogger("uvicorn.error").error("Fault %s", reference, exc_info=error)
    reference = vars(error)["_reference"]
    return Error(
        "InternalError", f"This is a fault in Lakana. The server logged it as {reference}."
    )
