"""Messages of version 3 of the protocol: reading them within limits, and writing them."""

import socket
import ssl
import struct
from typing import Any

from lakana.server.endpoint import described
from lakana.server.postgres.refusals import Code, Fatal, Refusal, StalePlan, code_of

MAX_MESSAGE, MAX_BEFORE_LOGIN = 16 * 2**20, 10_000
_HELD_BYTES = 2**16
_STALLED_SECONDS = 900


class Gone(Exception):
    """The client hung up or stalled, so there is nobody to answer."""


class Fields:
    """A message's body, read from its start."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self._at:
            raise _malformed()
        self._at += size
        return self._data[self._at - size : self._at]

    def number(self, form: str) -> int:
        """`form` is a letter of `struct`."""
        return int(struct.unpack("!" + form, self.take(struct.calcsize("!" + form)))[0])

    def numbers(self, form: str) -> list[int]:
        """As many as the count before them says."""
        return [self.number(form) for _ in range(self.number("H"))]

    def text(self) -> str:
        return decoded(self.take(self._data.find(b"\0", self._at) + 1 - self._at or -1)[:-1])

    def value(self) -> bytes | None:
        size = self.number("i")
        return None if size == -1 else self.take(size)

    def end(self) -> None:
        if self._at != len(self._data):
            raise _malformed()


class Wire:
    """One client's socket. What is sent is held until `flush`, or until it is much."""

    def __init__(self, link: socket.socket) -> None:
        self.link, self._held = link, bytearray()

    def secure(self, tls: ssl.SSLContext) -> None:
        # Nothing is read ahead, so no byte from before the handshake can pass for one after it.
        try:
            self.link = tls.wrap_socket(self.link, server_side=True)
        except OSError:
            raise Gone from None

    def receive(self, limit: int = MAX_MESSAGE) -> tuple[bytes, Fields]:
        head = self._read(5)
        return head[:1], self._body(head[1:], limit)

    def opening(self) -> Fields:
        """A connection's first message, which has no letter for its kind."""
        return self._body(self._read(4), MAX_BEFORE_LOGIN)

    def send(self, kind: bytes, *parts: bytes) -> None:
        body = b"".join(parts)
        self.write(kind + struct.pack("!i", len(body) + 4) + body)

    def send_error(self, error: Exception, *, is_fatal: bool) -> None:
        severity = "FATAL" if is_fatal else "ERROR"
        fields = {"S": severity, "V": severity, "C": code_of(error), "M": described(error).message}
        if isinstance(error, StalePlan):
            fields["R"] = "RevalidateCachedQuery"
        self.send(b"E", *(text(key + value) for key, value in fields.items()), b"\0")
        self.flush()

    def write(self, data: Any) -> None:
        self._held += data
        if len(self._held) >= _HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, bytearray()
        try:
            self.link.settimeout(_STALLED_SECONDS)
            self.link.sendall(held)
            self.link.settimeout(None)
        except OSError:
            raise Gone from None

    def _body(self, length: bytes, limit: int) -> Fields:
        size = int.from_bytes(length) - 4
        if not 0 <= size <= limit:
            raise Fatal(
                Code.PROTOCOL_VIOLATION,
                f"A message's length is {size:,} bytes, and the limit is {limit:,}. Send less, "
                "and use a client of PostgreSQL.",
            )
        return Fields(self._read(size))

    def _read(self, size: int) -> bytes:
        data = bytearray()
        try:
            while len(data) < size and (more := self.link.recv(min(size - len(data), 2**18))):
                data += more
        except OSError:
            raise Gone from None
        if len(data) < size:
            raise Gone
        return bytes(data)


def text(value: str) -> bytes:
    return value.replace("\0", "\\0").encode() + b"\0"


def decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Refusal(Code.BAD_ENCODING, "The text is not UTF-8. Send UTF-8.") from None


def _malformed() -> Refusal:
    message = "A message does not have the fields of its kind. Use a client of PostgreSQL."
    return Refusal(Code.PROTOCOL_VIOLATION, message)
