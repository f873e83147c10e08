"""The functions of dates, timestamps and intervals. Both engines work in UTC."""

import zoneinfo
from collections.abc import Container
from functools import partial

from lakana.builders.spark.translation import casts
from lakana.builders.spark.translation.functions.signatures import Rules, strict
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value, slots, text

_DAY = 86_400_000_000
_MICROS = {"microsecond": 1, "millisecond": 1000, "second": 10**6, "minute": 60 * 10**6}
_MICROS |= {"hour": 3600 * 10**6, "day": _DAY, "week": 7 * _DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_ALIASES = {
    "year": "years y yr yrs",
    "month": "months mon mons",
    "day": "days d dayofmonth",
    "week": "weeks w weekofyear",
    "hour": "hours h hr hrs",
    "minute": "minutes m min mins",
    "second": "seconds s sec secs",
    "millisecond": "milliseconds ms",
    "microsecond": "microseconds us",
    "quarter": "quarters",
    "decade": "decades",
    "dayofweek": "dow weekday",
    "dayofyear": "doy",
}
# Of an interval, in DuckDB's SQL.
_MONTH_COUNT = "year({0}) * 12 + month({0})"
_LENGTH = "((day({0}) * 24 + hour({0})) * 60 + minute({0})) * 60000000 + microsecond({0})"
_UNITS = {alias: unit for unit, aliases in _ALIASES.items() for alias in aliases.split()}


def micros(time: str) -> str:
    return f"unix_micros(timestamp({time}))"


def _moment(count: str) -> str:
    return f"CAST(timestamp_micros({count}) AS TIMESTAMP_NTZ)"


def _interval(months: str = "0", days: str = "0", count: str = "0") -> str:
    return f"struct({months}, {days}, {count})"


def _floored(count: str, step: int) -> str:
    return f"(({count} - pmod({count}, {step}L)) DIV {step}L)"


_SINCE_1970, _MONTH = micros("{0}"), "(year({0}) * 12 + month({0}) - 1)"
_APART = f"({_SINCE_1970} - {micros('{1}')})"
_ISO_YEAR = "extract(YEAROFWEEK FROM {0})"
PARTS = {
    **{
        unit: f"{unit}({{0}})"
        for unit in ["year", "quarter", "month", "day", "dayofyear", "hour", "minute", "second"]
    },
    "millisecond": f"pmod({_SINCE_1970}, 60000000) DIV 1000",
    "microsecond": f"pmod({_SINCE_1970}, 60000000)",
    "week": "weekofyear({0})",
    "dayofweek": "(dayofweek({0}) - 1)",
    "isodow": "(weekday({0}) + 1)",
    "isoyear": _ISO_YEAR,
    "yearweek": f"{_ISO_YEAR} * 100 + if({_ISO_YEAR} > 0, 1, -1) * weekofyear({{0}})",
    "decade": "year({0}) DIV 10",
    "century": "if(year({0}) > 0, (year({0}) + 99) DIV 100, year({0}) DIV 100 - 1)",
    "epoch": f"{_SINCE_1970} / 1E6",
}
_SECONDS = (
    "({0}.months DIV 12 * 31557600L + {0}.months % 12 * 2592000L + {0}.days * 86400L) "
    "+ {0}.micros / 1E6"
)
_INTERVAL_PARTS = {
    "year": "{0}.months DIV 12",
    "month": "{0}.months % 12",
    "day": "{0}.days",
    "hour": "{0}.micros DIV 3600000000",
    "minute": "{0}.micros DIV 60000000 % 60",
    "second": "{0}.micros DIV 1000000 % 60",
    "millisecond": "{0}.micros DIV 1000 % 60000",
    "microsecond": "{0}.micros % 60000000",
    "epoch": _SECONDS,
}


def _unit(given: Value, known: Container[str]) -> str:
    name: str = given.known().lower()
    if (unit := _UNITS.get(name, name)) not in known:
        raise Refused(f"with the unit {name!r}")
    return unit


def _part(parts: dict[str, str], result: Kind, unit: Value, value: Value) -> str:
    return parts[_unit(unit, parts)].format("{1}")


def _truncated(result: Kind, unit: Value, value: Value) -> str:
    name = _unit(unit, [*_MICROS, "month", "quarter", "year"])
    return f"date_trunc('{name}', {{1}})"


def _boundaries_between(result: Kind, unit: Value, start: Value, end: Value) -> str:
    name = _unit(unit, [*_MICROS, "month", "quarter", "year"])
    if name == "week":
        return "datediff({2}, {1}) DIV 7"
    count = (
        _floored(_MONTH, _MONTHS[name]) if name in _MONTHS else _floored(_SINCE_1970, _MICROS[name])
    )
    return f"{count.format('{2}')} - {count.format('{1}')}"


def _whole_units_between(result: Kind, unit: Value, start: Value, end: Value) -> str:
    return f"({micros('{2}')} - {micros('{1}')}) DIV {_MICROS[_unit(unit, _MICROS)]}L"


def _shifted(sign: str, time: str, by: str, result: Kind, *_: Value) -> str:
    """The months come first. For a time with a zone, the hours do if any part moves it back."""
    early = "0L"
    if result.family == "timestamptz":
        goes_back = " OR ".join(f"{sign}{by}.{part} < 0" for part in ("months", "days", "micros"))
        early = f"if({goes_back}, {by}.micros, 0L)"
        time = _moment(f"{micros(time)} {sign} {early}")
    later = micros(f"{time} {sign} make_ym_interval(0, {by}.months)")
    return _moment(f"{later} {sign} ({by}.days * {_DAY}L + {by}.micros - {early})")


def _difference(days: str) -> str:
    return strict(_interval("0", days, f"{_APART} - ({days}) * {_DAY}L"), 2)


def _zoned_difference(result: Kind, *_: Value) -> str:
    """Before 1970, DuckDB counts the days up to the millisecond that follows the later time."""
    early, late = (f"{end}({_SINCE_1970}, {micros('{1}')})" for end in ("least", "greatest"))
    is_rounded = f"{late} < 0 AND {late} % 1000 <> 0"
    length = f"{late} - {early} + if({is_rounded}, pmod({early}, 1000) - {late} % 1000, 0)"
    return _difference(f"if({_APART} < 0, -1, 1) * (({length}) DIV {_DAY})")


def _by_part(template: str, count: int) -> str:
    return strict(
        _interval(*(template.replace("PART", p) for p in ("months", "days", "micros"))), count
    )


def _bucket(result: Kind, width: Value, value: Value) -> str:
    """Buckets of months begin in January 2000, and the others on the Monday after."""
    months, rest = width.known(_MONTH_COUNT), width.known(_LENGTH)
    if bool(months) == bool(rest) or months + rest < 0:
        raise Refused("with this width")
    if months:
        since = f"({_MONTH.format('{1}')} - 24000)"
        return f"add_months(DATE '2000-01-01', {since} - pmod({since}, {months}))"
    count = micros("{1}")
    return _moment(f"{count} - pmod({count} - {10959 * _DAY}L, {rest}L)")


def length(interval: Value) -> int:
    """The microseconds of a constant interval. Months have no one length."""
    if interval.known(_MONTH_COUNT):
        raise Refused("with an interval of months")
    return int(interval.known(_LENGTH))


def _zone(given: Value) -> str:
    zone = given.known()
    if zone != "UTC" and ("/" not in zone or zone not in zoneinfo.available_timezones()):
        raise Refused("without a zone like Europe/Berlin")
    return text(zone)


def _to_local(result: Kind, zone: Value, value: Value) -> str:
    return f"from_utc_timestamp({{1}}, {_zone(zone)})"


def _from_local(result: Kind, zone: Value, value: Value) -> str:
    return casts.in_zone("timestamp({1})", _zone(zone))


RULES: Rules = {
    "+ add date_add(date, int)": "date_from_unix_date(unix_date({0}) + {1})",
    "+ add(int, date)": "date_from_unix_date(unix_date({1}) + {0})",
    "- subtract(date, int)": "date_from_unix_date(unix_date({0}) - {1})",
    "- subtract(date, date)": "datediff({0}, {1})",
    "-(timestamptz, time)": _zoned_difference,
    "-(time, timestamptz)": _zoned_difference,
    "- subtract(time, time)": _difference(f"{_APART} DIV {_DAY}"),
    "+ add date_add(time, interval)": partial(_shifted, "+", "{0}", "{1}"),
    "+ add(interval, time)": partial(_shifted, "+", "{1}", "{0}"),
    "- subtract(time, interval)": partial(_shifted, "-", "{0}", "{1}"),
    "+ add(interval, interval)": _by_part("{0}.PART + {1}.PART", 2),
    "- subtract(interval, interval)": _by_part("{0}.PART - {1}.PART", 2),
    "-(interval)": _by_part("-{0}.PART", 1),
    "* multiply(interval, int)": _by_part("{0}.PART * {1}", 2),
    "* multiply(int, interval)": _by_part("{1}.PART * {0}", 2),
    **{
        f"to_{unit}s(int)": strict(_interval(months=f"{{0}} * {_MONTHS[unit]}"), 1)
        for unit in ("month", "quarter", "year", "decade")
    },
    "to_days(int)": strict(_interval(days="{0}"), 1),
    "to_weeks(int)": strict(_interval(days="{0} * 7"), 1),
    **{
        f"to_{unit}s(int)": strict(_interval(count=f"{{0}} * {_MICROS[unit]}"), 1)
        for unit in ("microsecond", "minute", "hour")
    },
    **{
        f"to_{unit}s(double)": strict(_interval(count=f"rint({{0}} * {_MICROS[unit]})"), 1)
        for unit in ("millisecond", "second")
    },
    **{f"{unit}(time)": template for unit, template in PARTS.items()},
    **{f"{unit}(interval)": template for unit, template in _INTERVAL_PARTS.items()},
    "dayofmonth(time)": PARTS["day"],
    "weekday(time)": PARTS["dayofweek"],
    "weekofyear(time)": PARTS["week"],
    "date_part datepart(text, time)": partial(_part, PARTS),
    "date_part datepart(text, interval)": partial(_part, _INTERVAL_PARTS),
    "date_trunc datetrunc(text, time)": _truncated,
    "date_diff datediff(text, time, time)": _boundaries_between,
    "date_sub datesub(text, timestamp, timestamp)": _whole_units_between,
    "time_bucket(interval, time)": _bucket,
    "last_day(time)": "last_day({0})",
    "days_in_month(time)": "day(last_day({0}))",
    "dayname(time)": "date_format({0}, 'EEEE')",
    "monthname(time)": "date_format({0}, 'MMMM')",
    "epoch_us(time)": _SINCE_1970,
    "epoch_ms(time)": f"round({_SINCE_1970} * 0.001)",
    "epoch_ms make_timestamp_ms(int)": "timestamp_millis({0})",
    "make_timestamp(int)": "timestamp_micros({0})",
    "to_timestamp(double)": "timestamp_micros(bigint(rint({0} * 1E6)))",
    "make_date(int, int, int)": "make_date({0}, {1}, {2})",
    "make_timestamp(int, int, int, int, int, int)": f"make_timestamp_ntz({slots(6)})",
    "timezone(text, timestamptz)": _to_local,
    "timezone(text, timestamp)": _from_local,
    "isfinite(time)": "if({0} IS NULL, NULL, true)",
    "now get_current_timestamp transaction_timestamp()": "current_timestamp()",
    "current_localtimestamp()": "current_timestamp()",
    "today current_date()": "current_date()",
}
