"""S3 as a store. The endpoint, region and credentials come from boto3's usual chain."""

import functools
import itertools
import os
import random
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import boto3
from boto3.s3.transfer import TransferConfig, create_transfer_manager
from botocore.config import Config
from botocore.exceptions import ClientError, NoCredentialsError, ReadTimeoutError

from lakana.errors import AuthenticationError, LakanaError, Unavailable, ValidationError
from lakana.storage import folder as local
from lakana.storage import patience, s3_errors
from lakana.storage.store import Listed, Missing, Refused, Version

T = TypeVar("T")

MULTIPART_BYTES = 32 * 2**20
_CONNECTIONS, _UPLOADS = 64, 16
_DELETE_BATCH = 1000
_PART_TRIES = 10
_lock = threading.Lock()


class S3Store:
    def __init__(self) -> None:
        given = os.environ.get("AWS_MAX_ATTEMPTS", "")
        self._tries = max(int(given), 1) if given.isdecimal() else None
        self._has_answered = False
        self._retries = patience.Retries(self._tries, lambda: self._has_answered)
        try:
            with s3_errors.explained("use", "S3"):
                self._session = _session()
                self._client = _client(self._session)
        except ValueError:
            raise ValidationError(
                "The S3 endpoint is not an address. Set AWS_ENDPOINT_URL like https://host:port."
            ) from None
        self._endpoint = re.sub("//.*@", "//", self._client.meta.endpoint_url)
        self._parts_client: Any = None
        self._lock = threading.Lock()

    def get(self, location: str) -> bytes | None:
        with suppress(Missing):
            return self._fetch(location, lambda body: body.read())
        return None

    def get_range(self, location: str, start: int, stop: int, tag: str | None = None) -> bytes:
        condition = {"IfMatch": tag} if tag else {}
        span = f"bytes={start}-{stop - 1}"
        return self._fetch(location, lambda body: body.read(), Range=span, **condition)

    def version(self, location: str) -> Version:
        def look(client: Any) -> Version:
            try:
                found = client.head_object(**_address(location))
            except ClientError:
                # The answer to a HEAD has no body to name the cause.
                found = client.get_object(**_address(location))
                found["Body"].close()
            return Version(found["ContentLength"], found["LastModified"], found["ETag"])

        return self._ask("read", location, look)

    def create(self, location: str, data: bytes) -> bool:
        may_have_landed = False

        def put(client: Any) -> bool:
            nonlocal may_have_landed
            for conflicts_left in reversed(range(4)):
                before, may_have_landed = may_have_landed, True
                try:
                    client.put_object(**_address(location), Body=data, IfNoneMatch="*")
                    break
                except NoCredentialsError:
                    may_have_landed = before
                    raise
                except ClientError as error:
                    if (status := s3_errors.status_of(error)) == 412:
                        return False
                    may_have_landed = before or not s3_errors.is_refusal(error)
                    # 409: another write of this key was under way, and may yet fail.
                    if status != 409 or not conflicts_left:
                        raise
                time.sleep(random.uniform(0, 0.2 / conflicts_left))
            return True

        try:
            return self._ask("write", location, put)
        except LakanaError as error:
            if may_have_landed:
                raise Unavailable(str(error)) from None
            raise

    def replace(self, location: str, data: bytes) -> None:
        self._upload(location, data)

    def put(self, files: Mapping[str, bytes | Path]) -> None:
        with patience.pool(_UPLOADS) as pool:
            # The first failure cancels the uploads that have not begun.
            for _ in pool.map(self._upload, files.keys(), files.values()):
                pass

    def download(self, location: str, target: Path) -> None:
        def save(body: BinaryIO) -> None:
            with open(target, "wb") as file:
                shutil.copyfileobj(body, file, 2**20)

        with local.explained(str(target)):
            self._fetch(location, save)

    def list(self, folder: str, after: str = "") -> Iterator[Listed]:
        return self.starting_with(folder.rstrip("/") + "/", after)

    def modified_at(self, location: str) -> datetime:
        return self.version(location).modified_at

    def prune(self, folder: str) -> None:
        """S3 has no folders."""

    def starting_with(self, prefix: str, after: str = "") -> Iterator[Listed]:
        bucket, key = _address(prefix).values()
        request = {"Bucket": bucket, "Prefix": key}
        request |= {"StartAfter": _address(after)["Key"]} if after else {}
        while True:
            page = self._ask("list", prefix, lambda client: client.list_objects_v2(**request))
            for item in page.get("Contents", ()):
                # Consoles show a folder by leaving an empty key that ends in a slash.
                if not item["Key"].endswith("/"):
                    modified_at = item["LastModified"].astimezone(UTC)
                    location = f"s3://{bucket}/{item['Key']}"
                    yield Listed(location, item["Size"], modified_at, item.get("ETag"))
            if not page["IsTruncated"]:
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, locations: Iterable[str]) -> None:
        for bucket, group in itertools.groupby(map(_address, locations), lambda a: a["Bucket"]):
            keys = (address["Key"] for address in group)
            while batch := tuple(itertools.islice(keys, _DELETE_BATCH)):
                self._delete_batch(bucket, batch)

    def iceberg_properties(self) -> dict[str, str]:
        with s3_errors.explained("use", "S3"):
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            current = credentials.get_frozen_credentials()
        region, endpoint = self._client.meta.region_name, self._client.meta.endpoint_url
        on_aws = re.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint)
        properties = {
            "s3.endpoint": None if on_aws else endpoint,
            "s3.region": "us-east-1" if region in (None, "aws-global") else region,
            "s3.access-key-id": current.access_key,
            "s3.secret-access-key": current.secret_key,
            "s3.session-token": current.token,
        }
        return {name: value for name, value in properties.items() if value}

    def _fetch(self, location: str, take: Callable[[BinaryIO], T], **request: str) -> T:
        def fetch(client: Any) -> T:
            with closing(client.get_object(**_address(location), **request)["Body"]) as body:
                return take(body)

        return self._ask("read", location, fetch)

    def _upload(self, location: str, content: bytes | Path) -> None:
        address = _address(location)

        def upload(client: Any) -> None:
            if isinstance(content, bytes):
                client.put_object(**address, Body=content)
            elif content.stat().st_size < MULTIPART_BYTES:
                with open(content, "rb") as file:
                    client.put_object(**address, Body=file)
            else:
                self._upload_in_parts(content, *address.values())

        with local.explained(location if isinstance(content, bytes) else str(content)):
            self._ask("write", location, upload)

    def _upload_in_parts(self, file: Path, bucket: str, key: str) -> None:
        parts = TransferConfig(
            multipart_threshold=MULTIPART_BYTES,
            multipart_chunksize=MULTIPART_BYTES // 2,
            preferred_transfer_client="classic",
        )
        with self._lock:  # boto3 tries a part again, so one fault does not cost the whole file.
            client = self._parts_client or _client(self._session, self._tries or _PART_TRIES)
            self._parts_client = client
        with create_transfer_manager(client, parts) as manager:
            manager.upload(str(file), bucket, key).result()

    def _delete_batch(self, bucket: str, keys: tuple[str, ...]) -> None:
        def delete(client: Any) -> None:
            request = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            # The request succeeds even where some of its keys were not deleted.
            for error in client.delete_objects(Bucket=bucket, Delete=request).get("Errors", ()):
                if error["Code"] != "NoSuchKey":
                    raise s3_errors.answer("delete", f"s3://{bucket}/{error['Key']}", error["Code"])

        self._ask("delete", f"s3://{bucket}/{keys[0]}", delete)

    def _ask(self, action: str, location: str, request: Callable[[Any], T]) -> T:
        """Make the request with a client, as often as it takes or as there is time for."""

        def send(client: Any) -> T:
            with s3_errors.explained(action, location, self._endpoint):
                try:
                    result = request(client)
                except ClientError as error:
                    self._has_answered |= not s3_errors.is_foreign(error)
                    raise
            self._has_answered = True
            return result

        def attempt() -> T:
            try:
                return send(client := self._client)
            except AuthenticationError as error:
                if isinstance(error, Refused) or not self._renew(client):
                    raise
            return send(self._client)

        return self._retries.run(action, location, attempt)

    def _renew(self, refused: Any) -> bool:
        """Whether there are other credentials now. boto3 reads those in a file only once."""
        with self._lock, suppress(LakanaError), s3_errors.explained("use", "S3"):
            if self._client is refused:
                session = _session()
                if _keys(session) not in (None, _keys(self._session)):
                    self._session, self._parts_client = session, None
                    self._client = _client(session)
        return self._client is not refused


def _session() -> Any:
    # Other AWS tools read AWS_REGION, and boto3 does not.
    return boto3.Session(region_name=os.environ.get("AWS_REGION") or None)


def _keys(session: Any) -> object:
    with suppress(LakanaError), s3_errors.explained("use", "S3"):
        return (found := session.get_credentials()) and found.get_frozen_credentials()
    return None


def _client(session: Any, tries: int = 1) -> Any:
    config = Config(
        connect_timeout=10,  # It also bounds each pause in sending a body.
        read_timeout=30,
        max_pool_connections=_CONNECTIONS,
        retries={"mode": "standard", "total_max_attempts": tries},
        tcp_keepalive=True,
    )
    client = session.client("s3", config=config)
    client.meta.events.register("before-sign.s3.PutObject", _send_body_at_once)
    client.meta.events.register_first("needs-retry.s3", _give_up_on_silence)
    client.meta.events.register("after-call.s3", s3_errors.require_own_answer)
    return client


def store() -> S3Store:
    """The process's one client, made anew when the variables that shape it change."""
    variables = [item for item in os.environ.items() if item[0].startswith("AWS_")]
    with _lock:
        return _store_for(os.getpid(), frozenset(variables))


@functools.lru_cache(maxsize=1)
def _store_for(process: int, variables: frozenset[tuple[str, str]]) -> S3Store:
    return S3Store()


def _address(location: str) -> dict[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _send_body_at_once(request: Any, **_: object) -> None:
    # Waiting for "100 Continue" would add a round trip to every write.
    del request.headers["Expect"]


def _give_up_on_silence(attempts: int, caught_exception: Exception | None, **_: object) -> None:
    # A part's many tries are for faults that come at once.
    if isinstance(caught_exception, ReadTimeoutError) and attempts > 1:
        raise caught_exception
