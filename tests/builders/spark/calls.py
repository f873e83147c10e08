"""Calls of every admitted function on the edge values, made from its declared signatures."""

import itertools
import random

from lakana.builders.spark.translation.functions import SCALARS
from lakana.builders.spark.translation.functions.aggregates import AGGREGATES

_NUMBERS = ["i", "n", "m", "x", "f", "y", "w"]
_ARGUMENTS = {
    "text": ["s", "c", "v"],
    "boolean": ["b"],
    "blob": ["o"],
    "date": ["d"],
    "interval": ["(to_months(k) + to_days(j) + to_hours(k))", "INTERVAL 1 MONTH", "(t - z)"],
    "int": ["k", "j"],
    "integer": ["i", "n"],
    "decimal": ["m", "w"],
    "exact": ["i", "m", "n", "w"],
    "float": ["x", "f"],
    "double": ["x", "m", "k", "f"],
    "number": _NUMBERS,
    "time": ["t", "d", "z"],
    "timestamp": ["t", "d"],
    "timestamptz": ["z"],
    "list": ["l", "u", "q", "g", "e"],
    "map": ["h"],
    "struct": ["p"],
    "printed": ["s", "c", "i", "m", "b", "d", "t", "z", "r"],
    "same": [*_NUMBERS, "s", "c", "d", "t"],
    "any": ["j", "c", "l", "x", "u", "p", "d", "m"],
}
_UNITS = ["millisecond", "microsecond", "second", "minute", "hour", "day", "week"]
_MONTHS = ["month", "quarter", "year"]
_ZONES = ["'Europe/Berlin'", "'America/New_York'", "'Australia/Lord_Howe'", "'UTC'"]
_PATTERNS = ["'[a-z]+'", r"'(\w+)@(\w+)'", "'(?i)(S|B).'", r"'(\pL)\b'", "'(😀|,)'"]
_FORMATS = ["'%Y-%m-%d'", "'%d/%m/%Y %H:%M'", "'%Y%m%d'"]
_WIDTHS = [f"INTERVAL '{width}'" for width in ("7 days", "15 minutes", "5 months", "1 year")]


def _quoted(words):
    return [f"'{word}'" for word in words]


# For parameters that must be constants, or that take only some values: by name, then by place.
_GIVEN = {
    "round round_even": {1: ["0", "2", "-1", "1", "30"]},
    "date_part datepart": {0: _quoted([*_UNITS[:-1], "year", "month", "epoch"])},
    "date_trunc datetrunc date_diff datediff": {0: _quoted(_UNITS + _MONTHS)},
    "date_sub datesub": {0: _quoted(_UNITS)},
    "time_bucket": {0: _WIDTHS},
    "timezone": {0: _ZONES},
    "make_date make_timestamp": {0: ["(2020 + j)"]},
    "strftime": {
        1: ["'%Y %y %m %-m %d %-d %H %-H %I %-I %M %S %f %g %p %j %a %A %b %B %w %u %V %G %%'"]
    },
    "map_from_entries": {0: ["e"]},
    "strptime try_strptime": {0: ["v"], 1: _FORMATS},
    "like_escape not_like_escape ilike_escape not_ilike_escape": {
        1: [r"'%\%\_'", "'A%$%%'", r"'a\b%'"],
        2: [r"'\'", "'$'"],
    },
    "regexp_matches regexp_full_match string_split_regex str_split_regex regexp_split_to_array": {
        1: [*_PATTERNS[:3], "'.+'"]
    },
    "regexp_extract regexp_extract_all": {1: _PATTERNS[1:], 2: ["0", "1"], 3: ["'i'"]},
    "regexp_replace": {1: _PATTERNS[1:], 2: [r"'<\1$1\\\0>'", "''"], 3: ["'g'"]},
    "struct_extract": {1: ["'a'", "'B c'"]},
    "list_sort array_sort": {1: ["'desc'", "'ASC'"], 2: ["'nulls first'"]},
    "list_sum list_avg": {0: ["l", "q"]},
    "array_to_string": {0: ["l", "u"], 1: ["', '"]},
    "string_agg group_concat listagg": {1: ["', '"]},
    "arg_min argmin min_by arg_max argmax max_by arg_min_null arg_max_null": {1: ["id", "[k, id]"]},
    "covar_pop covar_samp corr": {0: ["k", "m"], 1: ["j", "m"]},
    "median": {0: ["m", "k", "x"]},
    "quantile_cont": {0: ["k", "f"], 1: ["0", "0.3", "1"]},
    "quantile quantile_disc": {
        0: ["k", "x", "c", "d"],
        1: ["0", "0.3", "0.5", "0.7", "1"],
    },
    "range generate_series": {2: ["INTERVAL 400000 DAY", "INTERVAL '-999999 days -1 hour'", "j"]},
    "concat": {0: ["s", "l"], 1: ["c", "l", "m"], 2: ["l", "d"], 3: ["l", "b"]},
}
_GIVEN = {name: places for names, places in _GIVEN.items() for name in names.split()}
_IN_ORDER = "list array_agg string_agg group_concat listagg first last arbitrary any_value"
_IN_NO_ORDER = ("list_distinct", "array_distinct")
_OF_THE_CLOCK = (
    "now get_current_timestamp transaction_timestamp current_localtimestamp today current_date"
)


def scalar(binds, most, seed):
    """Up to `most` calls of each signature of each function, of those that DuckDB `binds`."""
    for name, call in _calls(SCALARS, binds, most, seed):
        if name in _OF_THE_CLOCK.split():
            yield f"{call} BETWEEN DATE '2020-01-01' AND DATE '2999-01-01'"
        elif name == "row":  # whose fields have no names
            yield f"{call} = {call}"
        elif name in _IN_NO_ORDER:
            yield f"list_sort({call})"
        else:
            yield call


def aggregate(binds, most, seed):
    for name, call in _calls(AGGREGATES, binds, most, seed):
        yield f"{call[:-1]} ORDER BY id)" if name in _IN_ORDER.split() else call


def _calls(functions, binds, most, seed):
    seen = set()
    for name, signatures in functions.items():
        for signature in signatures:
            # Another name for the same rule is called once.
            count = 1 if id(signature) in seen else most
            seen.add(id(signature))
            calls = _of(name, signature)
            random.Random(f"{seed} {name}").shuffle(calls)
            found = list(itertools.islice(filter(binds, calls), count))
            assert found, (name, signature.parameters)
            yield from ((name, call) for call in found)


def _of(name, signature):
    calls, least = [], len(signature.parameters)
    for count in range(least, least + 1 + 2 * ("*" in "".join(signature.parameters))):
        parameters = enumerate(signature.for_count(count))
        choices = [_GIVEN.get(name, {}).get(n) or _ARGUMENTS[each] for n, each in parameters]
        calls += (f'"{name}"({", ".join(given)})' for given in itertools.product(*choices))
    return calls
