"""`$name` in a project's query."""

from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from lakana.sql import constants
from lakana.sql.parameters import constant
from lakana.sql.parse import parse_many, with_values


def parsed(text):
    return parse_many([(text, 1)], max_chars=1000)[0]


def test_a_name_in_a_string_a_comment_or_a_quoted_name_is_left_alone():
    query = parsed("""SELECT 'é $a', $$ $a $$, $A AS "$a", 1-$a AS b$a -- $a""")
    assert [each.name for each in query.parameters] == ["a", "a"]
    assert constants.evaluate(with_values(query, {"a": -2}).text) == [("é $a", " $a ", -2, 3)]


@pytest.mark.parametrize(
    "value",
    [True, -3, 0.1, Decimal("1.50"), "it's", date(2026, 1, 2), datetime(2026, 1, 2, tzinfo=UTC)],
)
def test_a_value_keeps_its_type_and_is_a_filter_for_the_scan(value):
    ((found,),) = constants.evaluate(with_values(parsed("SELECT $a"), {"a": value}).text)
    assert (found, type(found)) == (value, type(value))
    (use,) = with_values(parsed("FROM s.t WHERE c >= $a"), {"a": value}).tables
    assert constants.evaluate(f"SELECT {use.filters[0].values[0]} = {constant(value)}") == [(True,)]


def test_a_moment_compares_as_itself_and_leaves_a_timestamp_column_unconverted():
    noon = {"a": datetime(2026, 1, 2, 13, tzinfo=ZoneInfo("Europe/Berlin"))}
    tests = "ts >= $a AND $a <= ts, ts < $a, ts < $a AT TIME ZONE 'Europe/Berlin'"
    for kind in ("TIMESTAMP", "TIMESTAMPTZ"):
        query = parsed(f"SELECT {tests} FROM (SELECT {kind} '2026-01-02 12:00' AS ts)")
        assert constants.evaluate(with_values(query, noon).text) == [(True, False, True)]
    assert "TIMESTAMPTZ" not in with_values(parsed("FROM s.t WHERE ts < $a"), noon).text
