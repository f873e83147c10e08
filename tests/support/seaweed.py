"""A SeaweedFS S3 server on loopback, for a second opinion beside moto's."""

import contextlib
import json
import subprocess

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.ports import free_ports
from tests.support.s3_server import CREDENTIALS, Bucket
from tests.support.waiting import until

_PARTS = ("master", "volume", "filer", "s3")


@contextlib.contextmanager
def running(program, folder):
    """Gives an empty bucket."""
    folder.mkdir()
    key = {
        "accessKey": CREDENTIALS["AWS_ACCESS_KEY_ID"],
        "secretKey": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
    }
    identity = {"name": "test", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"-{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [
        *(program, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *("-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    bucket = Bucket(f"http://127.0.0.1:{ports['-s3.port']}", "faults")
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as process,
    ):
        try:
            until(lambda: _is_ready(bucket))
            yield bucket
        finally:
            process.kill()


def _is_ready(bucket):
    client = boto3.client("s3", endpoint_url=bucket.endpoint)
    with contextlib.suppress(BotoCoreError, ClientError):
        if not client.list_buckets().get("Buckets"):
            client.create_bucket(Bucket=bucket.name)
        return client.put_object(Bucket=bucket.name, Key="ready", Body=b"ready" * 1000)
    return False
