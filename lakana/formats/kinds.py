"""The kinds of value that text can spell, each as a SQL test of the trimmed text `v`."""

import re
from enum import StrEnum, auto

from lakana.formats.options import LoadOptions
from lakana.sql.quoting import text, texts


class Kind(StrEnum):
    BLANK = auto()
    INTEGER = auto()
    PLUS = auto()
    """`+44`: a number only beside other numbers."""
    DECIMAL = auto()
    GROUPED = auto()
    """`1,234.5`, `1,234,567`"""
    POINT_THREE = auto()
    """`1.234`"""
    COMMA_THREE = auto()
    """`1,234`"""
    COMMA = auto()
    """`1,5`, `1.234,5`"""
    EXPONENT = auto()
    FLOAT_LOOKALIKE = auto()
    """`12E3`, `Nan`: a number only beside other numbers."""
    BOOLEAN = auto()
    UUID = auto()
    DATE = auto()
    TIMESTAMP = auto()
    ZONED = auto()
    TOO_FINE = auto()
    TIME = auto()
    GIVEN = auto()
    """A date in the format that the user gave."""
    GIVEN_DIGITS = auto()
    """The same, but also an integer."""
    NAMED = auto()
    """A date that can be read only one way: `5 Jan 2024`, `2024/01/05`."""
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    SAME_EITHER_WAY = auto()
    SHORT_YEAR = auto()
    TEXT = auto()


_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DATES = {
    Kind.DAY_FIRST: ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    Kind.MONTH_FIRST: ("%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"),
    Kind.NAMED: (
        *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d-%b-%Y"),
        *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    ),
}
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ZONE = r"(Z| UTC| ?[+-]\d\d(:?\d\d)?)"
_WHOLE = r"(0|[1-9]\d*)"
_LEAD = r"-?[1-9]\d{0,2}"
_YEAR_LAST = r"\d\d?[/.-]\d\d?[/.-]\d{4}( .*)?"
_SHORT_YEAR = r"(\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d)( \d\d?:.*)?"


def matches(pattern: str, value: str = "v") -> str:
    return f"regexp_full_match({value}, {text(pattern)})"


def spelled_date(kind: Kind, options: LoadOptions, value: str = "v") -> str:
    given = options.date_format or ""
    dates = _DATES.get(kind) or tuple(dict.fromkeys([given, given.replace("%y", "%Y")]))
    timed = any(re.search("%-?[HITcX]", date) for date in dates)
    formats = [date + time for time in (("",) if timed else _TIMES) for date in dates]
    return f"try_strptime({value}, {texts(formats)})"


def zoned(value: str) -> str:
    """DuckDB wants seconds before an offset, and no space."""
    whole = rf"regexp_replace({value}, '^(.{{16}}) ?([Z+-])', '\1:00\2')"
    tight = f"replace(replace({whole}, ' +', '+'), ' -', '-')"
    return f"coalesce(TRY_CAST({value} AS TIMESTAMPTZ), TRY_CAST({tight} AS TIMESTAMPTZ))"


def plain_number(value: str, decimal: str | None) -> str:
    if decimal == ",":
        return f"replace(replace({value}, '.', ''), ',', '.')"
    return f"replace({value}, ',', '')"


def number_tests(decimal: str | None) -> dict[Kind, str]:
    point, group = (",", r"\.") if decimal == "," else (r"\.", ",")
    fraction = rf"[+-]?{_WHOLE}?{point}\d+"
    unsettled = {
        Kind.POINT_THREE: rf"{_LEAD}\.\d{{3}}",
        Kind.COMMA_THREE: rf"{_LEAD},\d{{3}}",
        Kind.COMMA: rf"-?{_WHOLE},\d+|{_LEAD}((\.\d{{3}})+,\d+|(\.\d{{3}}){{2}})",
    }
    patterns = {
        Kind.INTEGER: f"-?{_WHOLE}",
        **({} if decimal else unsettled),
        Kind.DECIMAL: fraction,
        Kind.GROUPED: rf"{_LEAD}({group}\d{{3}})+({point}\d+)?",
        Kind.PLUS: r"\+(0|[1-9]\d{0,6})",
        Kind.FLOAT_LOOKALIKE: rf"(?i){_WHOLE}e\d\d?|nan|[+-]?inf(inity)?",
        Kind.EXPONENT: rf"([+-]?{_WHOLE}|{fraction})[eE]([+-]?\d\d?|[+-][0-2]\d\d)",
    }
    return {kind: matches(pattern) for kind, pattern in patterns.items()}


def all_tests(options: LoadOptions) -> dict[Kind, str]:
    """In order: a value is of the first kind whose test it passes."""

    def spells(kind: Kind) -> str:
        return f"year({spelled_date(kind, options)}) >= 1000"

    day, month = spells(Kind.DAY_FIRST), spells(Kind.MONTH_FIRST)
    same = f"{spelled_date(Kind.DAY_FIRST, options)} = {spelled_date(Kind.MONTH_FIRST, options)}"
    given, guessed = {}, {}
    if options.date_format:
        digits = matches(r"[1-9]\d{5,17}")
        given = {
            Kind.GIVEN_DIGITS: f"{digits} AND {spells(Kind.GIVEN)}",
            Kind.GIVEN: f"NOT {matches(_WHOLE)} AND {spells(Kind.GIVEN)}",
        }
        guessed = {Kind.SHORT_YEAR: matches(_SHORT_YEAR)}
    else:
        guessed = {
            Kind.SHORT_YEAR: matches(_SHORT_YEAR),
            Kind.EITHER_FIRST: f"if({matches(_YEAR_LAST)}, NOT {same}, false)",
            Kind.DAY_FIRST: f"if({matches(_YEAR_LAST)}, {day} AND ({month}) IS NULL, false)",
            Kind.MONTH_FIRST: f"if({matches(_YEAR_LAST)}, {month} AND ({day}) IS NULL, false)",
            Kind.SAME_EITHER_WAY: f"if({matches(_YEAR_LAST)}, {same} AND {day}, false)",
        }
    named = r"(\d{4}[/.-]\d\d?[/.-]\d\d?|(\d\d?[ -]\pL+[ -]|\pL+ \d\d?, )\d{4})( .*)?"
    stamp = "TRY_CAST(v AS TIMESTAMP) IS NOT NULL"
    return {
        Kind.BLANK: f"v IN {texts(['', *options.null])}",
        **given,
        **number_tests(options.decimal),
        Kind.DATE: f"if({matches(_DAY)}, TRY_CAST(v AS DATE) IS NOT NULL, false)",
        Kind.TIMESTAMP: f"if({matches(f'{_DAY}[T ]{_CLOCK}')}, {stamp}, false)",
        Kind.ZONED: f"if({matches(f'{_DAY}[T ]{_CLOCK}{_ZONE}')}, {zoned('v')} IS NOT NULL, false)",
        Kind.TOO_FINE: matches(rf"({_DAY}[T ])?\d\d:\d\d:\d\d\.\d{{7,}}{_ZONE}?"),
        Kind.TIME: matches(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6}0*)?"),
        Kind.BOOLEAN: "lower(v) IN ('true', 'false')",
        Kind.UUID: matches(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
        **guessed,
        Kind.NAMED: f"if({matches(named)}, {spells(Kind.NAMED)}, false)",
    }
