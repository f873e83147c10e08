"""A project file's text, and fingerprints that do not depend on how the file was saved."""

import hashlib
import io

import msgspec

from lakana.project.problems import Fault


def decode(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Fault(line, "The file is not UTF-8 text. Save it again as UTF-8.") from None


def content_hash(path: str, data: bytes) -> str:
    if not path.lower().endswith(".parquet"):
        data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return hashlib.sha256(data).hexdigest()


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]
