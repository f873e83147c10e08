"""The keys of an asset's front matter, and how each value is read."""

import re
from functools import partial

from lakana import durations
from lakana.builders.builder import Output
from lakana.checks.compiling import DECLARATION
from lakana.compiler.columns import read_columns
from lakana.materializations.registry import MATERIALIZATIONS
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import RETENTION_RANGES, Engine, Retention
from lakana.project.problems import Fault
from lakana.settings import Settings, variable

MAX_RETRIES = 10_000
DEFAULT_KEYS = (
    *("description", "owner", "tags", "materialize", "evolve_schema"),
    *("retries", "retry_delay", "timeout", "engine", "dialect", "refresh", "retention"),
)
_TRANSFORMS = ("identity", "year", "month", "day", "hour")
_SIZED_TRANSFORMS = ("bucket", "truncate")


def asset_readers(caps: Settings | None) -> dict[str, values.Reader]:
    """By key, its reader. `caps` is None for an environment other than the one being deployed."""
    return {
        "description": values.prose,
        "owner": values.literal,
        "tags": values.list_of(values.name),
        "columns": read_columns,
        "materialize": values.choice(materializations(Output.ROWS | Output.QUERY)),
        **{key: read for each in MATERIALIZATIONS for key, read in each.keys.items()},
        "evolve_schema": values.flag,
        "partition_by": _partitions,
        "sort_by": values.list_of(_sort_key),
        "retries": partial(_retries, caps=caps),
        "retry_delay": values.duration,
        "timeout": partial(_timeout, caps=caps),
        "engine": values.choice(Engine),
        "dialect": values.choice(Engine),
        "retention": _retention,
        "checks": _checks,
    }


@values.shaped(values.mapping_of(values.object_of(DECLARATION)))
def _checks(node: Node) -> dict[str, Node]:
    return values.entries(node)


@values.shaped(values.object_of(dict.fromkeys(RETENTION_RANGES, values.whole)))
def _retention(node: Node) -> Retention:
    if not isinstance(node.value, dict) or not node.value:
        raise values.wrong(node, "Write it like {keep_days: 30, keep_last: 10}.")
    for key, entry in node.value.items():
        if key not in RETENTION_RANGES:
            use = values.either(RETENTION_RANGES)
            raise Fault(entry.line, f"{key!r} is not a key of retention. Use {use}.")
        low, high = RETENTION_RANGES[key]
        if not low <= values.whole(entry) <= high:
            raise values.wrong(entry, f"Give a number from {low} to {high:,}.")
    return Retention(**{key: values.whole(entry) for key, entry in node.value.items()})


def materializations(given: Output) -> list[str]:
    """The values of `materialize` for a builder that gives this. An artifact has `output`."""
    chosen = (each.name for each in MATERIALIZATIONS if each.takes in given & ~Output.FILES)
    return list(dict.fromkeys(chosen))


@values.shaped(values.one_or_list(values.TEXT))
def _partitions(node: Node) -> tuple[tuple[str, str], ...]:
    items: list[Node] = []
    is_one = isinstance(node.value, str) and re.fullmatch(r"\w+ *\([^(]*\)", node.value)
    for item in [node] if is_one else values.items(node):
        # In brackets, YAML parts `bucket(16, id)` at its comma.
        if items and re.fullmatch(r"\w+ *\([^)]*", values.name(items[-1])):
            start = items.pop()
            item = Node(f"{start.value}, {values.name(item)}", start.line, start.label)
        items.append(item)
    return tuple(dict.fromkeys(map(_partition, items)))


def _partition(node: Node) -> tuple[str, str]:
    text = values.name(node).strip()
    if "(" not in text or re.fullmatch('"[^"]+"', text):
        return "identity", _unquoted(text)
    name, _, column = (part.strip() for part in text.removesuffix(")").partition("("))
    sized = re.fullmatch(r"([1-9][0-9]{0,8}) *, *(.+)", column)
    if text.endswith(")") and name.lower() in _SIZED_TRANSFORMS and sized:
        return f"{name.lower()}[{sized[1]}]", _unquoted(sized[2])
    if text.endswith(")") and name.lower() in _TRANSFORMS and column:
        return name.lower(), _unquoted(column)
    forms = [f"{each}(column)" for each in _TRANSFORMS[1:]]
    forms += [f"{each}(N, column)" for each in _SIZED_TRANSFORMS]
    raise values.wrong(node, f"Use a column, {values.either(forms)}, where N is 1 or more.")


@values.shaped(values.TEXT)
def _sort_key(node: Node) -> tuple[str, str]:
    match = re.fullmatch(r"(?is)(.*?)(?: +(asc|desc))?", values.name(node).strip())
    assert match
    return _unquoted(match[1]), (match[2] or "asc").lower()


def _unquoted(column: str) -> str:
    return column[1:-1].replace('""', '"') if re.fullmatch('".+"', column) else column


@values.shaped(values.shape_of(values.whole))
def _retries(node: Node, caps: Settings | None) -> int:
    retries = values.whole(node)
    if retries > MAX_RETRIES:
        raise values.wrong(node, f"Retries stop at {MAX_RETRIES:,}: use fewer.")
    if caps and retries > caps.run__max_retries:
        raise _above_cap(node, "run__max_retries", str(caps.run__max_retries))
    return retries


@values.shaped(values.TEXT)
def _timeout(node: Node, caps: Settings | None) -> float:
    seconds = values.positive_duration(node)
    if caps and seconds > (cap := caps.query_limits__timeout_seconds):
        raise _above_cap(node, "query_limits__timeout_seconds", durations.describe(cap))
    return seconds


def _above_cap(node: Node, field: str, cap: str) -> Fault:
    return values.wrong(node, f"Use at most {cap}, or have the operator raise {variable(field)}.")
