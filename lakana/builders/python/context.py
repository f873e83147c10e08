"""A Python asset's `run` parameter, and how it gets to the asset's process and back."""

import json
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from lakana.errors import ValidationError

PARAMETER = "run"
MAX_STATE_BYTES = 64 * 2**10
_FROM_TEXT: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
    "bytes": bytes.fromhex,
}


@dataclass
class RunContext:
    """What an asset's function gets as its parameter `run`. A test can make one of its own."""

    since: Any = None
    """The increment's mark less its lookback. None on a first build or a full refresh."""
    start: datetime | None = None
    end: datetime | None = None
    """The window, in its zone. The end is not included."""
    is_full_refresh: bool = False
    state: dict[str, Any] = field(default_factory=dict)
    """JSON that is stored if the table is published, and is given to the next run."""


def as_json(run: RunContext) -> dict[str, Any]:
    kind, since = type(run.since).__name__, run.since
    if kind in _FROM_TEXT:
        since = since.hex() if isinstance(since, bytes) else str(since)
    window = [[str(each), str(each.tzinfo)] for each in (run.start, run.end) if each]
    return {**vars(run), "since": [kind, since], "start": window[:1], "end": window[1:]}


def from_json(given: dict[str, Any]) -> RunContext:
    kind, since = given["since"]
    run = RunContext(
        _FROM_TEXT[kind](since) if kind in _FROM_TEXT else since,
        is_full_refresh=given["is_full_refresh"],
        state=given["state"],
    )
    for key in ("start", "end"):
        for text, zone in given[key]:
            setattr(run, key, datetime.fromisoformat(text).astimezone(ZoneInfo(zone)))
    return run


def state_text(run: RunContext) -> str:
    try:
        text = json.dumps({**run.state}, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise ValidationError(
            f"run.state is not a dict of JSON values ({error}). Store a time as its isoformat()."
        ) from None
    if len(text) > MAX_STATE_BYTES:
        raise ValidationError(
            f"run.state has {len(text):,} bytes, and the limit is {MAX_STATE_BYTES:,}. "
            "Keep a cursor there, and rows in a table."
        )
    return text
