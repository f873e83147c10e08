"""`strftime` and `strptime`, code by code. Their formats must be constants."""

import re
from functools import partial

from lakana.builders.spark.translation import casts
from lakana.builders.spark.translation.functions.signatures import Rules
from lakana.builders.spark.translation.functions.times import PARTS
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value, failure, text

_LETTERS = (
    "Y=yyyy y=yy m=MM -m=M d=dd -d=d H=HH -H=H I=hh -I=h M=mm S=ss f=SSSSSS g=SSS p=a j=DDD "
    "a=EEE A=EEEE b=MMM B=MMMM"
)
_PRINTED = {
    **{
        code: f"date_format({{0}}, '{letters}')"
        for code, letters in (pair.split("=") for pair in _LETTERS.split())
    },
    "w": f"string({PARTS['dayofweek']})",
    "u": f"string({PARTS['isodow']})",
    "V": f"lpad(string({PARTS['week']}), 2, '0')",
    "G": f"lpad(string({PARTS['isoyear']}), 4, '0')",
    "%": "'%'",
}
# The most digits of each, and its value if the format lacks it.
_READ = {"Y": (4, 1900), "m": (2, 1), "d": (2, 1), "H": (2, 0), "M": (2, 0), "S": (2, 0)}


def _pieces(form: Value) -> list[tuple[str, str]]:
    """Pairs of a code and a plain text, of which one is empty."""
    return re.findall(r"%(-?.)|([^%]+)", form.known(), re.DOTALL)


def _printed(result: Kind, value: Value, form: Value) -> str:
    pieces = _pieces(form)
    if unknown := [code for code, _ in pieces if code and code not in _PRINTED]:
        raise Refused(f"with %{unknown[0]}")
    parts = (_PRINTED[code] if code else text(plain) for code, plain in pieces)
    return casts.in_known_years(f"concat(left(string({{0}}), 0), {', '.join(parts) or text('')})")


def _read(is_try: bool, result: Kind, value: Value, form: Value) -> str:
    pattern, codes = "", []
    for code, plain in _pieces(form):
        if code and (code not in _READ or code in codes):
            raise Refused(f"with %{code}")
        codes += [code] * bool(code)
        words = (re.escape(word) for word in re.split(r"[ \t-\r]+", plain))
        pattern += f"([0-9]{{1,{_READ[code][0]}}}+)" if code else r"\s++".join(words)
    whole = casts.whole_text(rf"\s*+{pattern}\s*")
    parts = [
        f"int(regexp_extract({{0}}, {whole}, {codes.index(code) + 1}))" if code in codes else str(n)
        for code, (_, n) in _READ.items()
    ]
    made = f"if({parts[-1]} < 60, try_make_timestamp_ntz({', '.join(parts)}), NULL)"
    unfit = failure("A text does not fit the format of strptime.")
    # DuckDB reads a few words as times, whatever the format is.
    is_word = f"{{0}} RLIKE {casts.whole_text(r'(?i) *-?(infinity|epoch) *')}"
    fails = is_word if is_try else "{0} IS NOT NULL"
    return f"coalesce(if({{0}} RLIKE {whole}, {made}, NULL), if({fails}, {unfit}, NULL))"


RULES: Rules = {
    "strftime(time, text)": _printed,
    "strptime(text, text)": partial(_read, False),
    "try_strptime(text, text)": partial(_read, True),
}
