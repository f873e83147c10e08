"""One POST to a webhook. The address is a secret, so no result or error holds a part of it."""

import base64
import hashlib
import hmac
import http.client
import ipaddress
import os
import socket
import ssl
from collections.abc import Iterable, Mapping
from contextlib import closing
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

from lakana import clock
from lakana.engines.threads import start_thread
from lakana.errors import Unavailable, ValidationError
from lakana.version import __version__

SECONDS = 25
"""The longest that a POST takes in all."""
_QUIET_SECONDS = 10
_PORTS = {"http": 80, "https": 443}
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_IPV4_COMPATIBLE = ipaddress.IPv6Network("::/96")


def may_reach(host: str, addresses: Iterable[str], allowed: Iterable[str]) -> bool:
    """Whether a webhook may go to a host that has these addresses."""
    return _bare(host) in map(_bare, allowed) or all(map(_is_public, addresses))


def post(values: Mapping[str, str], body: bytes, allowed: Iterable[str]) -> str:
    """Send the body to a secret's `url`, and say what came back. Raises unless it was accepted."""
    url = _parsed(values.get("url", ""))
    headers = {"Content-Type": "application/json", "User-Agent": f"lakana/{__version__}"}
    if key := values.get("signing_key"):
        timestamp = str(int(clock.now().timestamp()))
        digest = hmac.new(key.encode(), f"{timestamp}.".encode() + body, hashlib.sha256)
        headers["X-Lakana-Timestamp"] = timestamp
        headers["X-Lakana-Signature"] = f"sha256={digest.hexdigest()}"
    if key := values.get("api_key"):
        headers["Authorization"] = f"Bearer {key.strip()}"
    if url.username:
        login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    try:
        status = start_thread(lambda: _exchange(url, headers, body, allowed)).result(SECONDS)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unavailable(_cause(error)) from None
    if not 200 <= status < 300:
        redirect = ", a redirect, which is not followed" if 300 <= status < 400 else ""
        raise Unavailable(f"HTTP {status}{redirect}")
    return f"HTTP {status}"


def _exchange(
    url: SplitResult, headers: dict[str, str], body: bytes, allowed: Iterable[str]
) -> int:
    host, port = url.hostname or "", url.port or _PORTS[url.scheme]
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [str(address[0]) for *_, address in found]
    if not may_reach(host, addresses, allowed):
        raise ValidationError(
            "Refused: the host has a private, loopback or link-local address. If that is meant, "
            "add it to LAKANA_WEBHOOK__ALLOW_HOSTS."
        )
    # Given its socket, http.client neither looks the name up again nor uses a proxy.
    with closing(http.client.HTTPConnection(host, port)) as connection:
        connection.default_port = _PORTS[url.scheme]
        connection.sock = _connected(addresses, port)
        if url.scheme == "https":
            context = ssl.create_default_context()
            connection.sock = context.wrap_socket(connection.sock, server_hostname=host)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        connection.request("POST", quote(target, safe="%/:=&?~+!$,;'@()*[]"), body, headers)
        with connection.getresponse() as response:
            return response.status


def _connected(addresses: list[str], port: int) -> socket.socket:
    try:
        return socket.create_connection((addresses[0], port), _QUIET_SECONDS)
    except OSError:
        if len(addresses) == 1:
            raise
        return _connected(addresses[1:], port)


def _parsed(text: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        if url.scheme in _PORTS and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise ValidationError(
        "The secret has no `url` that begins with https:// or http://. "
        "Store one with `lakana secret rotate`."
    )


def _cause(error: Exception) -> str:
    """In our own words, since a library's may quote the host."""
    match error:
        case TimeoutError():
            return "The receiver did not answer in time."
        case socket.gaierror() | UnicodeError():
            return "The host's name was not found."
        case ssl.SSLCertVerificationError():
            return "The receiver's certificate is not trusted, or is for another host."
        case ssl.SSLError():
            return "The TLS handshake failed."
        case OSError(errno=int(number)):
            return f"{os.strerror(number)}."
    return "The receiver gave no HTTP answer."


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address.is_site_local:
            return False
        if address in _NAT64 or address in _IPV4_COMPATIBLE:
            address = ipaddress.IPv4Address(address.packed[-4:])
        else:
            address = address.ipv4_mapped or address.sixtofour or address
    return address.is_global and not address.is_multicast


def _bare(host: str) -> str:
    return host.strip("[]").rstrip(".").lower()
