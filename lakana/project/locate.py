"""Finding a project, and the two settings of lakana.yaml that every command needs."""

import os
from pathlib import Path

from lakana import names
from lakana.errors import ValidationError
from lakana.project import document, layout, text, values
from lakana.project.document import Node
from lakana.project.layout import CONFIG
from lakana.project.problems import Fault, Problem, Report
from lakana.records import Record

_DECIDE_THE_LAKE = ("lake", "environments")
"""Other misspelt keys can wait for a deploy. These would send a command to the wrong lake."""
_LOOKS_LIKE_ONE = "requirements"


class Header(Record, frozen=True):
    repository: str | None
    lake: str | None
    """A URL or an absolute path."""


def find_root(start: Path) -> Path | None:
    start = start.absolute()
    return next((at for at in (start, *start.parents) if os.path.lexists(at / CONFIG)), None)


def read_header(root: Path, environment: str) -> Header:
    problems: list[Problem] = []
    report = Report(str(root / CONFIG), problems)
    found = report.attempt(_header_fields, root, environment, report)
    if found is None or problems:
        raise ValidationError("\n".join(map(str, sorted(set(problems)))))
    lake = found.get("lake")
    if lake and "://" not in lake:
        lake = os.path.abspath(root / os.path.expanduser(lake))
    return Header(found.get("repo"), lake)


def _header_fields(root: Path, environment: str, report: Report) -> dict[str, str]:
    try:
        if fault := layout.size_fault(CONFIG, (root / CONFIG).stat().st_size):
            raise Fault(1, fault)
        data = (root / CONFIG).read_bytes()
    except OSError as error:
        raise Fault(1, f"It cannot be read ({error.strerror}). Mend the file.") from None
    config = for_environment(load(data, report), environment)
    found: dict[str, str] = {}
    for key, entry in values.entries(config).items():
        if key in ("repo", "lake") and entry.value is not None:
            found[key] = (repository if key == "repo" else values.name)(entry)
        elif key in (*_DECIDE_THE_LAKE, _LOOKS_LIKE_ONE):
            continue
        elif hint := names.suggestion(key, _DECIDE_THE_LAKE):
            raise Fault(entry.line, f"{key!r} is not a key of {CONFIG}.{hint} Correct it.")
    return found


def load(data: bytes, report: Report) -> Node:
    config = document.load(text.decode(data), CONFIG, report)
    values.entries(config)
    return config


def overlays(config: Node) -> dict[str, Node]:
    section = config.get("environments")
    found = values.entries(section) if section else {}
    return {name: overlay for name, overlay in found.items() if values.entries(overlay)}


def for_environment(config: Node, environment: str) -> Node:
    for name, overlay in overlays(config).items():
        if names.key(name) == names.key(environment):
            config = document.merged(config, overlay)
    return config


def repository(node: Node) -> str:
    return _label("a project", values.name(node), node.line)


def environment_name(name: str, line: int) -> str:
    return _label("an environment", name, line)


def _label(what: str, name: str, line: int) -> str:
    try:
        names.check_label(what, name)
    except ValidationError as error:
        raise Fault(line, str(error)) from None
    return name
