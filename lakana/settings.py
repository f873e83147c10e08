"""The operator's settings: `LAKANA_GROUP__NAME` variables, each a field `group__name` here."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args

from lakana import durations, names
from lakana.errors import ValidationError
from lakana.records import Record

_PREFIX = "LAKANA_"


def _whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", text) or not low <= int(text) <= high:
            raise ValueError(f"is not a whole number from {low:,} to {high:,}")
        return int(text)

    return parse


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *([KMGT])(i?)B", text, re.IGNORECASE)
    if not match or float(match[1]) == 0:
        raise ValueError("is not a size. Write it like 512MB or 2GiB")
    base: int = 1024 if match[3] else 1000
    return int(float(match[1]) * base ** (1 + "KMGT".index(match[2].upper())))


def _list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


class Settings(Record, frozen=True):
    """Each annotation holds the variable's parser and its line in the reference."""

    query_limits__memory: Annotated[
        int | None, _size, "Memory for queries, past which they spill. Unset: 80% of the machine's."
    ] = None
    query_limits__timeout_seconds: Annotated[
        float, durations.above_zero, "The longest that a query, a build or a check may take."
    ] = 900
    query_limits__kill_grace_seconds: Annotated[
        float, durations.parse, "How long an interrupted query gets before it is abandoned."
    ] = 10
    query_limits__max_statement_chars: Annotated[
        int, _whole(1, 10_000_000), "The longest query, in characters."
    ] = 100_000
    python__memory: Annotated[
        int | None, _size, "Memory for a Python asset's processes. Unset: the same as for queries."
    ] = None
    run__max_retries: Annotated[
        int, _whole(0, 10_000), "The most retries an asset may ask for."
    ] = 5
    run__parallelism: Annotated[
        int | None, _whole(1, 256), "Tasks at a time. Unset: two more than the cores; 16 on S3."
    ] = None
    run__lease_seconds: Annotated[
        float,
        durations.above_zero,
        "How long a silent worker keeps its run before another takes it over.",
    ] = 60
    run__maintenance_timeout: Annotated[
        float, durations.above_zero, "When maintenance stops, to go on at the next call."
    ] = 3600
    run__sweep_interval: Annotated[
        float, durations.above_zero, "How often a worker drops read counts past their retention."
    ] = 3600
    table_reads__keep_days: Annotated[
        int, _whole(1, 3650), "Days of read counts to keep, today included."
    ] = 90
    table_reads__default_days: Annotated[
        int, _whole(1, 3650), "The window of readers in `table health`."
    ] = 30
    task_logs__keep_days: Annotated[
        int, _whole(1, 36_500), "Days for which task logs, and errors that quote data, are kept."
    ] = 90
    copy__allow: Annotated[
        tuple[str, ...], _list, "Folders and S3 prefixes to which a token may copy the lake."
    ] = ()
    view_audit__window_minutes: Annotated[
        int, _whole(0, 525_600), "How long one `ACTIVITY_VIEWED` event covers a person and table."
    ] = 60
    sources__allow: Annotated[
        tuple[str, ...],
        _list,
        "Folders and S3 prefixes that others than a lake-wide admin may read.",
    ] = ()
    webhook__allow_hosts: Annotated[
        tuple[str, ...], _list, "Webhook hosts that may have a private or loopback address."
    ] = ()
    spark__remote: Annotated[
        str | None, str, "The Spark Connect address. Unset: a local session."
    ] = None
    server__max_body: Annotated[int, _size, "The largest request that the server takes."] = 2**28


def variable(field: str) -> str:
    return _PREFIX + field.upper()


def load() -> Settings:
    fields = {variable(field): field for field in Settings.__struct_fields__}
    values: dict[str, Any] = {}
    for name, text in os.environ.items():
        if not name.startswith(_PREFIX) or "__" not in name or not text.strip():
            continue
        if name not in fields:
            raise ValidationError(
                f"{name} is not a setting.{names.suggestion(name, fields)} Correct or unset it."
            )
        parse = get_args(Settings.__annotations__[fields[name]])[1]
        try:
            values[fields[name]] = parse(text.strip())
        except ValueError as error:
            raise ValidationError(f"{name} is {text!r}, which {error}.") from None
    kept = values.get("table_reads__keep_days", Settings().table_reads__keep_days)
    window = min(kept, Settings().table_reads__default_days)
    if values.setdefault("table_reads__default_days", window) > kept:
        raise ValidationError(
            f"LAKANA_TABLE_READS__DEFAULT_DAYS is above the {kept} days of "
            "LAKANA_TABLE_READS__KEEP_DAYS. Lower the first or raise the second."
        )
    return Settings(**values)
