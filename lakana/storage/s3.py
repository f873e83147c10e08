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
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import boto3
from boto3.s3.transfer import TransferConfig, create_transfer_manager
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from lakana.errors import ValidationError
from lakana.storage import folder as local
from lakana.storage import s3_errors
from lakana.storage.store import Listed, Missing, Version

T = TypeVar("T")

MULTIPART_BYTES = 32 * 2**20
_CONNECTIONS, _UPLOADS = 64, 16
_DELETE_BATCH = 1000
_TRIES = 4
_lock = threading.Lock()


class S3Store:
    def __init__(self) -> None:
        tries = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": _TRIES}
        config = Config(
            connect_timeout=10,  # It also bounds each pause in sending a body.
            read_timeout=30,
            max_pool_connections=_CONNECTIONS,
            retries={"mode": "standard", **tries},
            tcp_keepalive=True,
        )
        try:
            with s3_errors.explained("use", "S3"):
                # Other AWS tools read AWS_REGION, and boto3 does not.
                self._session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
                self._client = self._session.client("s3", config=config)
        except ValueError:
            raise ValidationError(
                "The S3 endpoint is not an address. Set AWS_ENDPOINT_URL like https://host:port."
            ) from None
        self._endpoint = re.sub("//.*@", "//", self._client.meta.endpoint_url)
        self._client.meta.events.register("before-sign.s3.PutObject", _send_body_at_once)

    def get(self, location: str) -> bytes | None:
        with suppress(Missing):
            return self._fetch(location, lambda body: body.read())
        return None

    def get_range(self, location: str, start: int, stop: int, tag: str | None = None) -> bytes:
        condition = {"IfMatch": tag} if tag else {}
        span = f"bytes={start}-{stop - 1}"
        return self._fetch(location, lambda body: body.read(), Range=span, **condition)

    def version(self, location: str) -> Version:
        with self._explained("read", location):
            try:
                found = self._client.head_object(**_address(location))
            except ClientError:
                # The answer to a HEAD has no body to name the cause.
                found = self._client.get_object(**_address(location))
                found["Body"].close()
        return Version(found["ContentLength"], found["LastModified"], found["ETag"])

    def create(self, location: str, data: bytes) -> bool:
        with self._explained("write", location):
            for attempt in itertools.count(1):
                try:
                    self._client.put_object(**_address(location), Body=data, IfNoneMatch="*")
                    break
                except ClientError as error:
                    if s3_errors.status_of(error) == 412:
                        return False
                    # 409: another write of this key was under way, and may yet fail.
                    if s3_errors.status_of(error) != 409 or attempt == _TRIES:
                        raise
                time.sleep(random.uniform(0, 0.05 * attempt**2))
        return True

    def replace(self, location: str, data: bytes) -> None:
        self._upload(location, data)

    def put(self, files: Mapping[str, bytes | Path]) -> None:
        with ThreadPoolExecutor(_UPLOADS) as pool:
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
        start = {"StartAfter": _address(after)["Key"]} if after else {}
        listing = self._client.get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=bucket, Prefix=key, **start)
        with self._explained("list", prefix):
            for page in pages:
                for item in page.get("Contents", ()):
                    # Consoles show a folder by leaving an empty key that ends in a slash.
                    if not item["Key"].endswith("/"):
                        modified_at = item["LastModified"].astimezone(UTC)
                        yield Listed(f"s3://{bucket}/{item['Key']}", item["Size"], modified_at)

    def delete(self, locations: Iterable[str]) -> None:
        for bucket, group in itertools.groupby(map(_address, locations), lambda a: a["Bucket"]):
            keys = (address["Key"] for address in group)
            while batch := tuple(itertools.islice(keys, _DELETE_BATCH)):
                self._delete_batch(bucket, batch)

    def iceberg_properties(self) -> dict[str, str]:
        with self._explained("use", "S3"):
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
        attempt = 0
        with self._explained("read", location):
            while True:
                attempt += 1
                body = self._client.get_object(**_address(location), **request)["Body"]
                try:
                    with closing(body):
                        return take(body)
                except BotoCoreError:
                    # boto3 retries a request, but not a body that breaks off.
                    if attempt == _TRIES:
                        raise

    def _upload(self, location: str, content: bytes | Path) -> None:
        address = _address(location)
        if isinstance(content, bytes):
            with self._explained("write", location):
                self._client.put_object(**address, Body=content)
            return
        parts = TransferConfig(
            multipart_threshold=MULTIPART_BYTES,
            multipart_chunksize=MULTIPART_BYTES // 2,
            preferred_transfer_client="classic",
        )
        with local.explained(str(content)), self._explained("write", location):
            if content.stat().st_size < MULTIPART_BYTES:
                with open(content, "rb") as file:
                    self._client.put_object(**address, Body=file)
                return
            with create_transfer_manager(self._client, parts) as manager:
                manager.upload(str(content), address["Bucket"], address["Key"]).result()

    def _delete_batch(self, bucket: str, keys: tuple[str, ...]) -> None:
        request = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        with self._explained("delete", f"s3://{bucket}/{keys[0]}"):
            answer = self._client.delete_objects(Bucket=bucket, Delete=request)
        # The request succeeds even where some of its keys were not deleted.
        for error in answer.get("Errors", ()):
            if error["Code"] != "NoSuchKey":
                raise s3_errors.answer("delete", f"s3://{bucket}/{error['Key']}", error["Code"])

    def _explained(self, action: str, location: str) -> AbstractContextManager[None]:
        return s3_errors.explained(action, location, self._endpoint)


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
