"""Whether a path that a query reads lies under the project's sources, going by its text alone."""

import posixpath
import re
from collections.abc import Iterable

from lakana import storage
from lakana.project import values
from lakana.project.document import Node

_GLOB = re.compile(r"[*?\[]")


def source(node: Node) -> str:
    text = values.name(node)
    if "://" in text and not storage.names_a_bucket(text):
        raise values.wrong(node, f"Use a folder, or a prefix like {storage.address_forms()}.")
    if "*" in text or "?" in text:
        raise values.wrong(node, "Name the folder itself, and put the pattern in the query.")
    return text


def covers(sources: Iterable[str], path: str) -> bool:
    scheme, parts = _split(path)
    # On S3 `..` is part of a key, and after a glob it climbs from wherever the glob led.
    wild = _GLOB.search(path)
    if ".." in re.split(r"[/\\]", path if scheme else path[wild.start() :] if wild else ""):
        return False
    for listed in sources:
        listed_scheme, prefix = _split(listed)
        rest = parts[len(prefix) :]
        if (scheme, parts[: len(prefix)]) == (listed_scheme, prefix) and not _leaves(prefix, rest):
            return True
    return False


def _leaves(prefix: list[str], rest: list[str]) -> bool:
    return ".." in rest or (not prefix and rest[:1] in (["/"], ["~"]))


def _split(location: str) -> tuple[str, list[str]]:
    scheme, _, path = location.partition("://") if "://" in location else ("", "", location)
    parts = posixpath.normpath(path if scheme else path.replace("\\", "/")).split("/")
    return scheme, ["/"] * path.startswith("/") + [part for part in parts if part not in ("", ".")]
