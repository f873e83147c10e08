"""Window functions, and aggregates over a window."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lakana.builders.spark.translation import casts, comparing, kinds, values
from lakana.builders.spark.translation.comparing import Order
from lakana.builders.spark.translation.functions import aggregates, times
from lakana.builders.spark.translation.functions.aggregates import Call
from lakana.builders.spark.translation.kinds import EXACT, NUMBERS, TIMES
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value, typed

_RANKS = ("row_number", "rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist", "ntile")
_IN_FRAME = ("first_value", "last_value", "nth_value", "first", "last")
WINDOWS = (*_RANKS, "lag", "lead", *_IN_FRAME)


class Edge(NamedTuple):
    """One end of a frame."""

    kind: str
    distance: Value | None = None


class Window(NamedTuple):
    partitions: Sequence[Value]
    orders: Sequence[Order]
    start: Edge
    end: Edge
    ignores_nulls: bool = False


def windowed(call: Call, window: Window) -> Value:
    if call.name not in WINDOWS:
        if call.name not in aggregates.AGGREGATES or window.ignores_nulls:
            raise Refused()
        over = _over(window, has_frame=True)
        return aggregates.aggregated(replace(call, over=over, is_in_order=bool(window.orders)))
    if call.filter or call.orders or call.is_distinct:
        raise Refused()
    given, name = list(call.arguments), call.name.replace("rank_dense", "dense_rank")
    if not window.orders and name not in ("first_value", "last_value"):
        raise Refused("without an ORDER BY")
    kind = values.kind_of(f"{name}({values.slots(len(given))}) OVER ()", given)
    listed = [value.sql for value in given]
    if count := given[:1] if name == "ntile" else given[1:2]:
        if (number := count[0].known("CAST({} AS BIGINT)")) < 1 and (
            window.ignores_nulls or name not in ("lag", "lead")
        ):
            raise Refused("without a count of at least 1")
        listed[name != "ntile"] = str(number)
    if len(given) == 3:
        listed[2] = casts.cast(given[2], kind).sql
    nulls, over = " IGNORE NULLS" * window.ignores_nulls, _over(window, name in _IN_FRAME)
    return typed(f"{name}({', '.join(listed)}){nulls}{over}", kind)


def _over(window: Window, has_frame: bool) -> str:
    clauses, frame = [], ""
    if has_frame:
        window, frame = _frame(window)
    if window.partitions:
        clauses.append(f"PARTITION BY {', '.join(map(comparing.key, window.partitions))}")
    if window.orders:
        clauses.append(f"ORDER BY {', '.join(map(str, window.orders))}")
    return f" OVER ({' '.join([*clauses, frame])})"


def _frame(window: Window) -> tuple[Window, str]:
    """The frame, and the window with the order that Spark measures its range in."""
    edges = (window.start, window.end)
    units = {edge.kind.rpartition("_")[2] for edge in edges} - {"PRECEDING", "FOLLOWING"}
    if "GROUPS" in units or len(units) > 1:
        raise Refused("with a frame of GROUPS")
    distances = [edge.distance for edge in edges if edge.distance]
    if units == {"RANGE"} and not window.orders:  # every row is a peer
        return window, ""
    if units == {"RANGE"} and distances:
        key, spelled = _measured(window.orders[0].value, distances)
        window = window._replace(orders=[window.orders[0]._replace(value=key)])
    else:
        spelled = [str(distance.known("CAST({} AS INTEGER)")) for distance in distances]
    if any(distance.startswith("-") for distance in spelled):
        raise Refused("with a negative distance")
    start, end = (
        f"{spelled.pop(0)} {edge.kind.split('_')[1]}"
        if edge.distance
        else " ".join(edge.kind.split("_")[:2])
        for edge in edges
    )
    return window, f"{units.pop() if units else 'ROWS'} BETWEEN {start} AND {end}"


def _measured(key: Value, distances: Sequence[Value]) -> tuple[Value, list[str]]:
    if key.family in TIMES and all(distance.family == "interval" for distance in distances):
        count = typed(times.micros(key.sql), kinds.named("BIGINT"))
        return count, [f"{times.length(distance)}L" for distance in distances]
    if key.family == "date" and all(distance.family == "integer" for distance in distances):
        key = Value(f"(unix_date({key}))", kinds.named("INTEGER"))
    if not all(value.family in NUMBERS for value in (key, *distances)):
        raise Refused(f"with a range of {key.kind.name}")
    if all(value.family in EXACT for value in (key, *distances)):
        scale = max(value.kind.scale for value in (key, *distances))
        return casts.to(key, f"DECIMAL(38,{scale})"), [f"{d.known()}BD" for d in distances]
    key, *distances = casts.alike([key, *distances])
    return key, [f"{distance.known()}{key.kind.name[0]}" for distance in distances]
