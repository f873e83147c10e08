"""Listening for PostgreSQL's clients: TLS, the login, cancel requests, and a thread for each."""

import secrets
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from lakana.access import callers
from lakana.client.connection import Connection
from lakana.engines.threads import start_thread
from lakana.engines.watchdog import TICK
from lakana.errors import AuthenticationError, LakanaError, NotFound
from lakana.lake.lake import DEFAULT_ENVIRONMENT, Lake
from lakana.server.postgres import wire
from lakana.server.postgres.answers import Sql
from lakana.server.postgres.preferences import REPORTED, Preferences
from lakana.server.postgres.refusals import Code, Fatal
from lakana.server.postgres.session import Session
from lakana.server.postgres.wire import Gone, Wire
from lakana.settings import Settings

MAX_CONNECTIONS = 100
_MAX_SOCKETS = 3 * MAX_CONNECTIONS
"""With those that have not logged in, or only ask to cancel."""
_LOGIN_SECONDS, _WATCH_SECONDS = 30, 0.5
_CANCEL, _TLS, _KERBEROS = 80877102, 80877103, 80877104
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)


@dataclass(eq=False)
class _Client:
    link: socket.socket
    """A handle of its own, which TLS does not take over."""
    since: float = field(default_factory=time.monotonic)
    key: bytes = field(default_factory=lambda: struct.pack("!iI", *map(secrets.randbits, (31, 32))))
    token: str = field(default="", repr=False)
    session: Session | None = None


class Port:
    def __init__(self, lake: Lake, settings: Settings, tls: ssl.SSLContext | None) -> None:
        self._lake, self._settings, self._tls = lake, settings, tls
        self._clients: set[_Client] = set()
        self._seats = threading.Semaphore(MAX_CONNECTIONS)

    @contextmanager
    def serving(self, listener: socket.socket) -> Iterator[None]:
        ended = threading.Event()
        start_thread(lambda: self._accept(listener, ended))
        start_thread(lambda: self._watch(ended))
        try:
            yield
        finally:
            ended.set()
            self._close()

    def _close(self) -> None:
        """A thread that is still inside DuckDB as Python ends would abort the process."""
        for client in self._clients.copy():
            with suppress(OSError):
                client.link.shutdown(socket.SHUT_RDWR)
            if client.session:
                client.session.cancelled.set()
        deadline = time.monotonic() + self._settings.query_limits__kill_grace_seconds
        while self._clients and time.monotonic() < deadline:
            time.sleep(TICK)

    def _accept(self, listener: socket.socket, ended: threading.Event) -> None:
        while not ended.is_set():
            try:
                link = listener.accept()[0]
                if len(self._clients) >= _MAX_SOCKETS:
                    link.close()
                    continue
                link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                self._clients.add(client := _Client(link.dup()))
            except OSError:  # such as too many open files
                ended.wait(_WATCH_SECONDS)
            else:
                threading.Thread(target=self._serve, args=(client, Wire(link)), daemon=True).start()

    def _watch(self, ended: threading.Event) -> None:
        """Ends slow logins, and the queries of clients that have left or whose token is revoked."""
        while not ended.wait(_WATCH_SECONDS):
            clients = self._clients.copy()
            if any(client.session and client.session.is_busy for client in clients):
                with suppress(LakanaError, OSError):
                    self._lake.refresh()
            for client in clients:
                with suppress(OSError, ValueError):  # Its socket may be closed by now.
                    if not client.session and time.monotonic() - client.since > _LOGIN_SECONDS:
                        client.link.shutdown(socket.SHUT_RDWR)
                    elif client.session and client.session.is_busy and self._is_over(client):
                        client.session.cancelled.set()

    def _is_over(self, client: _Client) -> bool:
        try:
            callers.authenticate(self._lake.log.state, client.token)
        except LakanaError:
            return True
        poll = select.poll()
        poll.register(client.link, _HUNG_UP)
        return bool(poll.poll(0))

    def _check(self, client: _Client) -> None:
        callers.authenticate(self._lake.refresh(), client.token)

    def _serve(self, client: _Client, link: Wire) -> None:
        try:
            if (given := self._opening(link)) is not None:
                self._converse(client, link, given)
        except Gone:
            pass
        except Exception as error:
            with suppress(Gone):
                link.send_error(error, is_fatal=True)
        finally:
            self._clients.discard(client)
            link.link.close()
            client.link.close()

    def _opening(self, link: Wire) -> dict[str, str] | None:
        """The client's settings, or None if it came only to cancel."""
        offered: set[int] = set()
        fields = link.opening()
        while (version := fields.number("I")) in {_TLS, _KERBEROS} - offered:
            offered.add(version)
            tls = self._tls if version == _TLS else None
            link.write(b"S" if tls else b"N")
            link.flush()
            if tls:
                link.secure(tls)
            fields = link.opening()
        if version == _CANCEL:
            key = fields.take(8)
            for client in self._clients.copy():
                if client.session and secrets.compare_digest(client.key, key):
                    client.session.cancelled.set()
            return None
        if version >> 16 != 3:
            raise Fatal(Code.NOT_SUPPORTED, "This port speaks version 3 of PostgreSQL's protocol.")
        if self._tls and _TLS not in offered:
            raise Fatal(Code.UNAUTHORIZED, "This server needs TLS. Connect with sslmode=require.")
        given = {name: fields.text() for name in iter(fields.text, "")}
        unknown = [wire.text(name) for name in given if name.startswith("_pq_.")]
        if unknown or version & 0xFFFF:
            link.send(b"v", struct.pack("!ii", 3 << 16, len(unknown)), *unknown)
        return given

    def _converse(self, client: _Client, link: Wire, given: dict[str, str]) -> None:
        # The lake has only a hash of each token, so it must be sent as it is.
        link.send(b"R", struct.pack("!i", 3))
        link.flush()
        kind, fields = link.receive(wire.MAX_BEFORE_LOGIN)
        if kind != b"p":
            raise Fatal(Code.PROTOCOL_VIOLATION, "A password must come first. Send a token.")
        client.token = fields.text().strip()
        try:
            self._check(client)
        except AuthenticationError:
            raise AuthenticationError(
                "The password is no token that is in force. Get one with `lakana token issue`."
            ) from None
        if not self._seats.acquire(blocking=False):
            said = f"The server has {MAX_CONNECTIONS} connections. Close some, or try again later."
            raise Fatal(Code.TOO_MANY_CONNECTIONS, said)
        try:
            name = given.get("database") or DEFAULT_ENVIRONMENT
            with closing(Connection(self._lake, client.token, name, None, self._settings)) as own:
                client.session = self._session(client, link, own, given)
                client.session.run()
        finally:
            self._seats.release()

    def _session(
        self, client: _Client, link: Wire, connection: Connection, given: dict[str, str]
    ) -> Session:
        preferences = Preferences()
        preferences.log_in(given)
        sql = Sql(connection, preferences, int.from_bytes(client.key[:4]))
        try:
            sql.audited(Sql.connect)
        except NotFound as error:
            raise Fatal(Code.NO_DATABASE, f"The database is an environment. {error}") from None
        link.send(b"R", struct.pack("!i", 0))
        for name in REPORTED:
            link.send(b"S", *map(wire.text, preferences.shown(name)))
        link.send(b"K", client.key)
        longest = self._settings.query_limits__max_statement_chars
        return Session(link, sql, preferences, lambda: self._check(client), longest)
