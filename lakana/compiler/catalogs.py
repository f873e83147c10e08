"""The outside catalogs of lakana.yaml, whose credentials belong in secrets."""

import re

from lakana import names
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import OutsideCatalog
from lakana.project.problems import Fault, Report

_CREDENTIAL_KEY = re.compile(
    r"(?:credentials?|token|password|secret|authorization|cookie|connection-string"
    r"|(?:access|account|api|private|secret)[-_]?key(?:[-_]id)?)$",
    re.IGNORECASE,
)
_CREDENTIAL_IN_URL = re.compile(
    r"://[^/:@]*:[^@/]*@|[?&;](?:password|pwd|\w*token|\w*secret|sig|api_?key)=", re.IGNORECASE
)


def read_catalogs(section: Node, report: Report) -> dict[str, OutsideCatalog]:
    found: dict[str, OutsideCatalog] = {}
    for name, node in values.entries(section).items():
        if names.part_fault(name) or names.key(name) in (names.SYSTEM, *map(names.key, found)):
            report.add(
                node.line,
                f"{name!r} cannot name a catalog. Use a name of its own, with no dot, other "
                "than system.",
            )
        properties = {
            key: report.attempt(_property, key, entry) or ""
            for key, entry in (report.attempt(values.entries, node) or {}).items()
            if entry.value is not None
        }
        secret = properties.pop("secret", None)
        if not node.value:
            report.add(node.line, f"The catalog {name} is empty. Give its type and uri.")
        found[name] = OutsideCatalog(properties, secret)
    return found


def _property(key: str, node: Node) -> str:
    if key == "secret":
        return values.secret_name(node)
    value = values.literal(node)
    if _CREDENTIAL_KEY.search(key) or _CREDENTIAL_IN_URL.search(value):
        raise Fault(
            node.line,
            f"{key} holds a credential, which every deploy would store. Move it to a secret "
            "(`lakana secret create NAME --values-stdin`) and write `secret: NAME` here.",
        )
    return value
