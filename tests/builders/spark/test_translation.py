"""Whatever the translation admits gives DuckDB's values on Spark, at the edges too."""

import pytest

from lakana.sql import quoting
from tests.builders.spark import calls, cases
from tests.builders.spark.generated import Generator

pytestmark = [pytest.mark.spark, pytest.mark.timeout(1800)]
# The first seed is for every change. The second goes further, on other rows.
seeded = pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])


def all_agree(engines, differences):
    print(dict(engines.counts), differences, engines.refusals, engines.failures, sep="\n")
    assert (differences, engines.refusals, engines.failures) == ({}, {}, {})


def none_differs(engines, differences, least):
    """Of what is generated, some is refused, and on some Spark may fail."""
    assert differences == {}
    assert engines.counts["expressions"] + engines.counts["queries"] >= least
    print(dict(engines.counts), len(engines.refusals), "refused", engines.failures)


@seeded
def test_every_function(engines, seed):
    given = calls.scalar(engines.binds, 4 if seed else 1, seed)
    all_agree(engines, engines.expressions(given))


@seeded
def test_every_aggregate(engines, seed):
    given = [*calls.aggregate(engines.binds, 3 if seed else 1, seed), *cases.AGGREGATES]
    groups = {"FROM t GROUP BY j": "j"}
    if seed:  # groups of one row, and a total of none
        given = [each for each in given if each not in cases.AGGREGATES]
        groups |= {"FROM t GROUP BY id": "id", "FROM t WHERE id < 0": "0"}
    for rest, key in groups.items():
        all_agree(engines, engines.expressions(given, rest, key))


def test_operators_and_windows(engines):
    rest = "FROM t WINDOW w AS (PARTITION BY j ORDER BY id)"
    found = engines.expressions(cases.EXPRESSIONS) | engines.expressions(cases.WINDOWS, rest)
    all_agree(engines, found)


@pytest.mark.slow
def test_every_cast_and_every_form_of_query(engines):
    all_agree(engines, engines.expressions(cases.CASTS) | engines.queries(cases.QUERIES))


def test_a_long_chain_keeps_its_order_and_its_overflows(engines):
    all_agree(engines, engines.queries(cases.CHAINS))
    there_and_back = cases.chain("+ 0", 100, "i") + " + abs(j) + 1 - 1 - abs(j)" + " + 0" * 50
    assert engines.that_fail([there_and_back]) == {}
    assert engines.counts["errors"] == 1


def cast_of(texts, kind):
    cast = f"TRY_CAST(v AS {kind})"
    shown = f"epoch_us({cast})" if kind.startswith(("DATE", "TIME")) else cast
    return f"SELECT v, {shown} FROM unnest({quoting.texts(texts)}) AS texts(v)"


def test_an_unusual_text_is_read_alike_or_fails(engines):
    all_agree(engines, engines.queries(cast_of(texts, kind) for kind, texts in cases.TEXTS.items()))
    others = [cast_of([text], kind) for text, kind in cases.OTHER_TEXTS]
    assert engines.queries(others) == {}
    assert [sql for sql in others if "usual form" not in engines.failures.get(sql, "")] == []


@pytest.mark.slow
def test_spark_fails_where_duckdb_does(engines):
    given = [*calls.scalar(engines.binds, 1, 0), *cases.CASTS]
    assert engines.that_fail(given) == {}
    assert engines.counts["errors"] > 30


@seeded
def test_generated_expressions_and_patterns(engines, seed):
    generator, count = Generator(engines, seed), 60 if seed else 25
    given = generator.expressions(count) + generator.matches(count)
    none_differs(engines, engines.expressions(given), count)


@seeded
def test_generated_queries(engines, seed):
    generator, count = Generator(engines, seed), 15 if seed else 4
    given = [generator.query() for _ in range(count)]
    none_differs(engines, engines.queries(given), count * 0.8)


@pytest.mark.slow
def test_every_letter_changes_its_case_alike(engines):
    letters = "SELECT chr(if(n < 55296, n, n + 2048)::INT) AS c FROM range(129024) r(n)"
    # But for those that have had a case only since Unicode 16, which DuckDB does not know.
    newer = "[\u019b\u0264\u1c89\u1c8a\ua7cb-\ua7dc\U00010d50-\U00010d85\U00016ea0-\U00016ed3]"
    changed = f"(upper(c) <> c OR lower(c) <> c) AND c !~ '{newer}'"
    sql = f"SELECT c, upper(c), lower(c) FROM ({letters}) WHERE {changed}"
    all_agree(engines, engines.queries([sql]))
