"""Decides a column's type from the kinds of value found in it. No rule may lose a digit."""

import re
import shlex

from msgspec.structs import replace

from lakana.errors import ValidationError
from lakana.formats.kinds import Kind, plain_number, spelled_date, zoned
from lakana.formats.options import LoadOptions
from lakana.formats.survey import INTEGERS, Column, Found, scale, whole_digits
from lakana.records import Record

_INTEGERS = {Kind.INTEGER, Kind.GIVEN_DIGITS}
_LOOKALIKES = {Kind.PLUS, Kind.FLOAT_LOOKALIKE}
_FLOATS = {Kind.EXPONENT, Kind.FLOAT_LOOKALIKE}
_SEPARATED = {Kind.DECIMAL, Kind.GROUPED, Kind.POINT_THREE, Kind.COMMA_THREE, Kind.COMMA}
_NUMBERS = _INTEGERS | _LOOKALIKES | _FLOATS | _SEPARATED
ISO_DATES = {Kind.DATE, Kind.TIMESTAMP, Kind.ZONED, Kind.TOO_FINE}
_ORDERS = {Kind.DAY_FIRST, Kind.MONTH_FIRST}
_SPELLED = {Kind.GIVEN, Kind.NAMED} | _ORDERS
_UNORDERED = {Kind.EITHER_FIRST, Kind.SAME_EITHER_WAY, Kind.SHORT_YEAR, Kind.GIVEN_DIGITS}
_DATES = ISO_DATES | _SPELLED | _UNORDERED
_MISSING = re.compile(r"(?i)#?n/?a|nan|\\n|null|none|nil|missing|[-?.]+")
_AMOUNT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£]|-?\d{1,3}([\s']\d{3})+[.,]\d+")
_ADDRESS = re.compile(r"\d{1,3}(\.[0-2]\d\d){3}")
_DOUBLES = ("DOUBLE", "FLOAT")
_FLOAT_SCALE = 10
"""From this many decimals on, values that a double prints back unchanged came from doubles."""


class Typed(Record, frozen=True):
    sql: str
    hint: str | None = None
    type: str = "VARCHAR"


class Refusal(Record, frozen=True):
    value: str
    reason: str

    def error(self, place: str, column: str) -> ValidationError:
        return ValidationError(f"{place}: {self.value[:60]!r} in column {column!r} {self.reason}")


def decide(
    column: Column, value: str, found: Found, options: LoadOptions, *, commas: bool = False
) -> Typed | Refusal:
    """`commas` says that the file is of a sort in which `1.234` may have a decimal comma."""
    if column.is_declared and column.existing == "FLOAT":
        wide = decide(replace(column, existing="DOUBLE"), value, found, options, commas=commas)
        return Typed(_cast(wide.sql, "FLOAT"), None, "FLOAT") if isinstance(wide, Typed) else wide
    typed = _decide(column, value, found, options, commas)
    if isinstance(typed, Typed) and column.is_declared and typed.type != column.existing:
        odd = max(found.values(), key=lambda seen: (seen.scale, seen.timed, seen.whole))
        return _stays_text(column, value, odd.example, f"needs {typed.type}")
    return typed


def _decide(
    column: Column, value: str, found: Found, options: LoadOptions, commas: bool
) -> Typed | Refusal:
    kinds = found.keys()
    if column.existing == "VARCHAR":
        return Typed(value)
    if not kinds:
        type_ = column.existing
        return Typed(f"NULL::{type_}", type=type_) if type_ else Typed(value)
    if kinds <= _DATES and (kinds - _INTEGERS or column.existing not in INTEGERS):
        return _date(column, value, found, options)
    if kinds <= _NUMBERS and (kinds - _LOOKALIKES or column.existing):
        return _number(column, value, found, options, commas)
    if (
        kinds == {Kind.BOOLEAN}
        or kinds == {Kind.TIME}
        or kinds == {(column.existing or "").lower()}
    ):
        type_ = next(iter(kinds)).upper()
        return Typed(_cast(_trimmed(value, found), type_), type=type_)
    return _mixed(column, value, found)


def _number(
    column: Column, value: str, found: Found, options: LoadOptions, commas: bool
) -> Typed | Refusal:
    kinds = found.keys()
    doubtful = [Kind.COMMA]
    if not kinds & {Kind.DECIMAL, Kind.GROUPED}:
        doubtful += [Kind.COMMA_THREE, Kind.POINT_THREE] if commas else [Kind.COMMA_THREE]
    for kind in doubtful:
        if kind in found:
            return Refusal(
                found[kind].example,
                "reads one way with a decimal comma and another with a decimal point. "
                f"Say which with --decimal , or --decimal . or keep it with {_as_text(column)}",
            )
    whole, digits = whole_digits(column, found), scale(found)
    doubles = all(seen.fits_double for seen in found.values())
    doubles |= column.is_declared and column.existing == "DOUBLE"
    room = column.decimal
    widens = bool(digits and column.existing in INTEGERS)
    if widens and kinds & _FLOATS:
        return _stays_text(column, value, _finest(found), "is not a whole number")
    if kinds & _FLOATS:
        type_ = "DOUBLE" if doubles else None
    elif room and whole <= room[0] and digits <= room[1]:
        type_ = column.existing
    elif doubles and not widens and (column.existing in _DOUBLES or digits >= _FLOAT_SCALE):
        type_ = "DOUBLE"
    elif not digits and all(seen.fits_bigint for seen in found.values()):
        narrow = column.existing == "INTEGER" and all(seen.fits_integer for seen in found.values())
        type_ = "INTEGER" if narrow else "BIGINT"
    else:
        digits = max(digits, room[1] if room else 0)
        width = 18 if whole + digits <= 18 else 38
        type_ = f"DECIMAL({width},{digits})" if whole + digits <= width else None
    if type_ is None:
        longest = max(found.values(), key=lambda seen: (not seen.fits_double, seen.whole))
        return _stays_text(column, value, longest.example, "has more digits than a number holds")
    value = _trimmed(value, found)
    if options.decimal == "," or kinds & {Kind.GROUPED, Kind.COMMA_THREE}:
        value = plain_number(value, options.decimal)
    hint = f"{_finest(found)!r} makes its whole numbers decimals." if widens else None
    hint = hint or (None if type_ == "DOUBLE" else _doubt(column, found))
    return Typed(_cast(value, type_), hint and f"Column {column.name!r}: {hint}", type_)


def _doubt(column: Column, found: Found) -> str | None:
    """Why these numbers may have been meant otherwise."""
    if found.keys() == {Kind.POINT_THREE, Kind.INTEGER}:
        return (
            f"{found[Kind.POINT_THREE].example!r} was read as a decimal. "
            "If the point marks thousands, load with --decimal ,"
        )
    if column.existing:
        return None
    advice = f"load with {_as_text(column)}"
    if (grouped := found.get(Kind.GROUPED)) and _ADDRESS.fullmatch(grouped.example):
        return f"{grouped.example!r} was read as a number. If it is an address, {advice}"
    fractions = [found[kind] for kind in (Kind.DECIMAL, Kind.POINT_THREE) if kind in found]
    # Amounts have all the same number of decimals, or else none that end in 0.
    for example in filter(None, (seen.zero_ended for seen in fractions)):
        if len(re.split("[.,]", example)[-1]) > min(seen.least_scale for seen in fractions):
            return f"{example!r} was read as a number. If it is a version, {advice}"
    return None


def _finest(found: Found) -> str:
    return max(found.values(), key=lambda seen: seen.scale).example


def _as_text(column: Column) -> str:
    return f"--type {shlex.quote(column.name + '=VARCHAR')}"


def _date(column: Column, value: str, found: Found, options: LoadOptions) -> Typed | Refusal:
    kinds = found.keys()
    if Kind.TOO_FINE in kinds:
        return _stays_text(
            column, value, found[Kind.TOO_FINE].example, "is finer than microseconds"
        )
    if Kind.SHORT_YEAR in kinds and options.date_format:
        example, given = found[Kind.SHORT_YEAR].example, options.date_format
        if "%Y" not in given:
            return _stays_text(column, value, example, f"does not fit --date-format {given}")
        both = shlex.quote(given.replace("%Y", "%y"))
        why = f"has a two-digit year; --date-format {both} reads those and whole ones"
        return _stays_text(column, value, example, why)
    if Kind.SHORT_YEAR in kinds or (Kind.EITHER_FIRST in kinds and not kinds & _ORDERS):
        example = (found.get(Kind.SHORT_YEAR) or found[Kind.EITHER_FIRST]).example
        mark, year = re.sub(r"\d", "", example)[0], "%y" if Kind.SHORT_YEAR in kinds else "%Y"
        orders = [("%d", "%m", year), ("%m", "%d", year), *[(year, "%m", "%d")] * (year == "%y")]
        flags = " or ".join(f"--date-format {mark.join(order)}" for order in orders)
        return Refusal(
            example,
            f"does not show the order of its day, month and year. Say which with {flags}, or "
            f"keep it with {_as_text(column)}",
        )
    if kinds >= _ORDERS:
        return Refusal(
            found[Kind.MONTH_FIRST].example,
            f"has the month first, but {found[Kind.DAY_FIRST].example!r} has the day first. "
            f"Correct the file, or keep the column as text with {_as_text(column)}",
        )
    offsets = Kind.ZONED in kinds or (Kind.GIVEN in kinds and "%z" in (options.date_format or ""))
    if offsets or column.existing == "TIMESTAMP WITH TIME ZONE":
        type_ = "TIMESTAMP WITH TIME ZONE"
    elif column.existing == "TIMESTAMP" or any(seen.timed for seen in found.values()):
        type_ = "TIMESTAMP"
    else:
        type_ = "TIMESTAMP" if re.search("%-?[HI]", options.date_format or "") else "DATE"
        type_ = type_ if kinds & {Kind.GIVEN, Kind.GIVEN_DIGITS} else "DATE"
    spellings = set(kinds & _SPELLED)
    if Kind.GIVEN_DIGITS in kinds:
        spellings.add(Kind.GIVEN)
    if Kind.SAME_EITHER_WAY in kinds and not kinds & _ORDERS:
        spellings.add(Kind.DAY_FIRST)
    trimmed = _trimmed(value, found)
    # Each reading takes only its own values: DuckDB would also read 05-01-2024 as the year 5.
    readings = [
        f"CASE WHEN year({date}) >= 1000 THEN {date}::{type_} END"
        for date in (spelled_date(kind, options, trimmed) for kind in sorted(spellings))
    ]
    if kinds & ISO_DATES:
        readings.append(zoned(trimmed) if offsets else _cast(trimmed, type_))
    hint = None
    if Kind.ZONED in kinds and len(kinds) > 1:
        hint = f"Column {column.name!r}: times with no offset were taken as UTC."
    if Kind.GIVEN in kinds and "%y" in (options.date_format or ""):
        hint = f"Column {column.name!r}: two-digit years were taken to lie in 1969 to 2068."
    return Typed(f"coalesce({', '.join(readings)})", hint, type_)


def _mixed(column: Column, value: str, found: Found) -> Typed | Refusal:
    if column.existing and not re.match(
        "BIGINT|INTEGER|D|FLOAT|TIME|BOOLEAN|UUID", column.existing
    ):
        return Typed(value)
    odd = found.get(Kind.TEXT) or min(found.values(), key=lambda seen: seen.count)
    typed = sum(seen.count for seen in found.values()) - odd.count
    if _MISSING.fullmatch(odd.example) and (typed or column.existing):
        marker = f"'{odd.example}'" if re.search(r"[#\\?]", odd.example) else odd.example
        advice = f"may mean a missing value; if so, load with --null {marker}"
        return _stays_text(column, value, odd.example, advice)
    if column.existing or (typed >= odd.count and not re.fullmatch(r"0\d+", odd.example)):
        return _stays_text(column, value, odd.example, "is unlike the other values")
    if _AMOUNT.fullmatch(odd.example):
        return _stays_text(column, value, odd.example, "is not a plain number")
    return Typed(value)


def _stays_text(column: Column, value: str, example: str, why: str) -> Typed | Refusal:
    if column.is_declared:
        reason = f"does not fit {column.existing}: it {why}. Correct the file, or change --type."
        return Refusal(example, reason)
    if column.existing:
        return Refusal(
            example,
            f"does not fit the table's {column.existing} column: it {why}. "
            "Correct the file, or replace the table.",
        )
    return Typed(value, f"Column {column.name!r} stays text: {example[:60]!r} {why}.")


def _trimmed(value: str, found: Found) -> str:
    return f"trim({value})" if any(seen.padded for seen in found.values()) else value


def _cast(value: str, type_: str) -> str:
    """Only blanks can fail. DuckDB's `type_pushdown` must be off, or it makes the cast strict."""
    return f"TRY_CAST({value} AS {type_})"
