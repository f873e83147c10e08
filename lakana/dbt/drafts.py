"""The files of the new project while they are put together, and their text."""

import math
from typing import Any

import yaml

from lakana.records import Record


class CannotCarry(Exception):
    """Why one dbt node has no place in the new project. The import goes on without it."""


class AssetDraft(Record, frozen=True):
    body: str | bytes
    """A query, or the content of another kind of file."""
    settings: dict[str, Any] = {}
    losses: tuple[str, ...] = ()
    """What of the node the asset does not do, and why."""
    suffix: str = "sql"


class Verbatim(Record, frozen=True):
    """A variable's value, which YAML must neither round nor take for another kind."""

    text: str
    is_text: bool


class CheckDraft(Record, frozen=True):
    query: str
    settings: dict[str, Any]
    declared: dict[str, Any] | None = None
    """The same check as front matter, where there is one with the same meaning."""
    losses: tuple[str, ...] = ()


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if "*/" in data or "/*" in data or "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_flat = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_flat)

    def represent_verbatim(self, data: Verbatim) -> yaml.ScalarNode:
        if data.is_text:
            return self.represent_scalar("tag:yaml.org,2002:str", data.text, '"')
        tag = self.resolve(yaml.ScalarNode, data.text, (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar(tag, data.text)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Verbatim, _Dumper.represent_verbatim)
_Dumper.add_representer(list, _Dumper.represent_list)


def as_yaml(settings: dict[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def sql_file(settings: dict[str, Any], query: str) -> bytes:
    given = {key: value for key, value in settings.items() if value}
    # Inside double quotes, an escape keeps the text from closing or nesting the comment.
    front = as_yaml(given).replace("*/", r"*\x2F").replace("/*", r"\x2F*")
    return ((f"/* lakana\n{front}*/\n" if given else "") + query.strip() + "\n").encode()
