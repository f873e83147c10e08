"""Calling operations on a server. Nothing here knows any one of them."""

import functools
import logging
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from lakana import clock
from lakana.client.connection import Operation
from lakana.client.contract import (
    ARGUMENTS,
    MESSAGES,
    PREFIX,
    Contract,
    Failure,
    Media,
    Message,
    Rows,
    contract_of,
)
from lakana.client.operation import Resource
from lakana.errors import AuthenticationError, TooLarge, Unavailable, ValidationError

# The server holds an operation to its own time limit.
_TIMEOUT = httpx.Timeout(None, connect=10)
_LONGEST_ADDRESS = 8000
_trusted = functools.cache(httpx.create_ssl_context)


class Remote:
    def __init__(self, url: str, token: str | None, default_environment: str) -> None:
        self._url, self._environment = _checked(url), default_environment
        self._token = token and token.strip()
        limits = httpx.Limits(max_connections=None)
        self._http = httpx.Client(timeout=_TIMEOUT, limits=limits, verify=_trusted())
        weakref.finalize(self, self._http.close)

    def call(self, operation: Operation, resource: Resource, *args: Any, **kwargs: Any) -> Any:
        contract = contract_of(operation)
        bound = contract.signature.bind(resource, *args, **kwargs)
        bound.apply_defaults()
        with ExitStack() as files, self._reaching():
            response = self._http.send(self._request(contract, bound.arguments, files), stream=True)
        _tell(msgspec.json.decode(response.headers.get(MESSAGES, "[]"), type=list[Message]))
        chunks = self._chunks(response)
        if not response.is_success:
            raise self._decode(response, chunks, Failure).error.exception()
        if contract.result is Rows:
            from lakana.client import streams

            return streams.read(chunks, _tell)
        if contract.result is bytes:
            return b"".join(chunks)
        if contract.result is Path:
            with (path := resource._connection.scratch / clock.new_id()).open("wb") as file:
                file.writelines(chunks)
            return path
        return self._decode(response, chunks, contract.result)

    def _request(
        self, contract: Contract, given: dict[str, Any], files: ExitStack
    ) -> httpx.Request:
        if "environment" in contract.in_path:
            given["environment"] = given["environment"] or self._environment
        values = {name: given[name] for name in contract.arguments.__struct_fields__}
        try:
            segments = {name: _segment(value) for name, value in contract.to_route(given).items()}
            text = msgspec.json.encode(values, enc_hook=os.fspath)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValidationError(
                f"An argument of {contract.name} cannot be sent: {error}"
            ) from None
        address = self._url + PREFIX + contract.operation.path.format_map(segments)
        if contract.uses_query:
            present = {k: v for k, v in msgspec.json.decode(text).items() if v is not None}
            address += f"?{httpx.QueryParams(present)}" if present else ""
        if len(address) > _LONGEST_ADDRESS:
            raise TooLarge(
                f"The arguments of {contract.name} take over {_LONGEST_ADDRESS:,} characters. "
                "Shorten them."
            )
        headers = {
            "Authorization": self._authorization(),
            "Accept": Media.ARROW if contract.result is Rows else "*/*",
        }
        request = functools.partial(self._http.build_request, contract.operation.method, address)
        upload = given[contract.upload] if contract.upload else ()
        if contract.body is Media.FORM:
            paths = [upload] if isinstance(upload, Path) else upload
            parts: Any = [(contract.upload, files.enter_context(p.open("rb"))) for p in paths]
            return request(headers=headers, files=[(ARGUMENTS, (None, text)), *parts])
        if contract.body is None:
            return request(headers=headers)
        headers["Content-Type"] = contract.body
        if contract.body is Media.JSON:
            return request(headers=headers, content=text)
        from lakana.client import streams

        return request(headers=headers, content=streams.encoded(upload))

    def _authorization(self) -> str:
        if not self._token:
            raise AuthenticationError(
                f"The server {self._url} needs a token. Set LAKANA_TOKEN to one that an admin "
                "made with `lakana token issue`."
            )
        if not re.fullmatch(r"[!-~]{1,1000}", self._token):
            raise AuthenticationError("LAKANA_TOKEN does not have a token's form. Copy it again.")
        return f"Bearer {self._token}"

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        with closing(response), self._reaching():
            yield from response.iter_bytes()

    def _decode(self, response: httpx.Response, chunks: Iterator[bytes], kind: Any) -> Any:
        try:
            return msgspec.json.decode(b"".join(chunks), type=kind)
        except ValueError:
            raise Unavailable(
                f"{self._url} answered {response.status_code} {response.reason_phrase}, and not "
                "as Lakana does. Check --url or LAKANA_URL, and any proxy on the way."
            ) from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(
                f"Cannot reach the server {self._url}: {error}. Check --url or LAKANA_URL, and "
                "that `lakana serve` is running."
            ) from None
        except httpx.HTTPError as error:
            raise Unavailable(
                f"The connection to {self._url} broke: {str(error).rstrip('.')}. If you asked "
                "for a change, see whether it was made before you try again."
            ) from None


def _checked(url: str) -> str:
    try:
        found = httpx.URL(url)
        is_plain = found.host and not (found.userinfo or found.query or found.fragment)
        if is_plain and found.scheme in ("http", "https") and (found.port or 0) < 2**16:
            return str(found).rstrip("/")
    except (httpx.InvalidURL, ValueError):
        pass
    # The address is not quoted, since it may hold a password.
    raise ValidationError(
        "--url or LAKANA_URL is not a server's address. Write it like http://127.0.0.1:8765, "
        "and put the token in LAKANA_TOKEN."
    )


def _segment(value: object) -> str:
    if not isinstance(value, str | int):
        raise TypeError(f"{value!r} is not a name.")
    text = quote(str(value), safe="")
    return text.replace(".", "%2E") if text in (".", "..") else text


def _tell(messages: Sequence[Message]) -> None:
    for message in messages:
        logging.getLogger("lakana").log(message.level, "%s", message.text)
