"""The library's built-in checks, on CSV files as people save them."""

from pathlib import Path

import polars as pl
import pytest

from lakana.tollkeeper import ExpressionCheck, NullCheck, RowCountCheck, SqlCheck, UniqueCheck

LONG = "a,b\n" + "".join(f"{n},\n" for n in range(1, 30_001))
"""Longer than the sample from which readers guess types."""


def judge(text, check):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return check.run("t.csv")


def sql(condition):
    return SqlCheck("c", condition)


def expression(polars_expr):
    return ExpressionCheck("c", polars_expr)


CASES = {
    "nulls": ("a,b\n,1\nx,2\n,3\n", NullCheck("a"), "2 nulls in 'a'"),
    "null as an empty line": ("a\n1\n\n2\n", NullCheck("a"), "1 nulls in 'a'"),
    "empty text is no null": ('a,b\n"",1\nx,2\n', NullCheck("a"), "0 nulls in 'a'"),
    "quoted empty number": ('a,b\n"",1\n"1",2\n', NullCheck("a"), "1 nulls in 'a'"),
    "rows": ('a,b\n1,"x\ny"\n\n2,z', RowCountCheck(3), "2 rows, minimum 3"),
    "groups": ("a,b\n1,\n1,\n1,\n1,x\n", UniqueCheck(["a", "b"]), "1 duplicate groups"),
    "leading zeros": ("a\n7\n007\n", UniqueCheck(["a"]), "0 duplicate groups on ['a']"),
    "equal numbers": ("a\n1.5\n1.50\n", UniqueCheck(["a"]), "1 duplicate groups"),
    "long ids": (f"a\n{2**70}\n{2**70 + 1}\n", UniqueCheck(["a"]), "0 duplicate groups"),
    "long ids, a fraction": (f"a\n{2**53}\n{2**53 + 1}\n0.5\n", UniqueCheck("a"), "0 duplicate"),
    "sql lets null pass": ("a,b\n1,x\n,x\n-1,x\n", sql("a > 0 -- ok"), "1 rows violate 'c'"),
    "polars lets null pass": ("a,b\n1,x\n,x\n-1,x\n", expression(pl.col("a") > 0), "1 rows"),
    "the table is data": ("a\n1\n2\n9\n", sql("a < (SELECT avg(a) FROM data)"), "1 rows"),
    "window": ("a\n1\n1\n2\n", sql("count(*) OVER (PARTITION BY a) = 1"), "2 rows"),
    "sql on all columns": ("a,b\n1,\n,\n1,1\n", sql("COLUMNS(*) IS NOT NULL"), "2 rows"),
    "polars on all": ("a,b\n1,\n,\n1,1\n", expression(pl.all().is_not_null()), "2 rows"),
    "sql dates": ("a\n2024-01-31\n", sql("a + 1 = DATE '2024-02-01'"), "0 rows"),
    "polars dates": ("a\n2024-01-31\n", expression(pl.col("a").str.ends_with("31")), "0 rows"),
    "booleans": ("a\ntrue\nFALSE\n", expression(pl.col("a")), "1 rows"),
    "no rows": ("a,b\n", sql("a > 0 AND b LIKE 'x%'"), "0 rows"),
    "no rows for polars": ("a,b\n", expression(pl.col("a") > 0), "0 rows"),
    "no text for polars": ("a,b\n,1\n", expression(pl.col("a").str.contains("@")), "0 rows"),
    "odd names": ('"net ""amt""",order\n-1,1\n', sql('"net ""amt""" > "order"'), "1 rows"),
    "excel": ("\ufeffa;b\r\n;1\r\n", NullCheck("a"), "1 nulls"),
    "spaces": ("a, b\n1, 2\n1, -2\n", sql("b > 0"), "1 rows"),
    "mixed line endings": ("a,b\r\n1,2\n3,4\r\n5,6\n", RowCountCheck(1), "3 rows"),
    "a sep line": ("sep=;\na;b\n;1\n", NullCheck("a"), "1 nulls"),
    "a comma in a name": ("a;b, c\n;1\n1;2\n", NullCheck("a"), "1 nulls"),
    "text after spaces": ("a, b\n1, x\n", sql("b = 'x'"), "0 rows"),
    "exact decimals": ("a,b\n0.1,0.2\n", sql("a + b = 0.3"), "0 rows"),
    "floats for polars": ("a\n0.25\n", expression(pl.col("a").is_not_nan()), "0 rows"),
    "no comments": ("a,b\n#1,2\n", RowCountCheck(1), "1 rows"),
    "late fraction": (LONG + "0.4,\n", sql("a > 0"), "0 rows"),
    "late fraction, polars": (LONG + "-0.4,\n", expression(pl.col("a") >= 0), "1 rows"),
    "late fraction, unique": (LONG + "1.4,\n", UniqueCheck(["a"]), "0 duplicate"),
    "late text": (LONG + "A-1,\n", NullCheck("a"), "0 nulls"),
    "late first value": (LONG + "1,-3\n", sql("b > 0"), "1 rows"),
    "late leading zero": (LONG + "007,\n", UniqueCheck(["a"]), "0 duplicate"),
    "late zero after fractions": (
        "a\n0.5\n" + LONG[4:].replace(",", "") + "07",
        UniqueCheck("a"),
        "0 dup",
    ),
    "late time": ("a\n" + "2024-01-01\n" * 3000 + "2024-01-01 10:00", sql("hour(a) = 0"), "1 rows"),
    "late text after dates": ("a\n" + "2024-01-01\n" * 3000 + "soon", NullCheck("a"), "0 nulls"),
    "late after quoted empties": ("a\n" + '""\n' * 3000 + '"-3"', sql("a > 0"), "1 rows"),
    "late quotes": (LONG + '1,"x,y"\n', sql("b = 'x,y'"), "0 rows"),
}


@pytest.mark.parametrize(("text", "check", "details"), CASES.values(), ids=CASES)
def test_a_check_counts_what_is_in_the_file(text, check, details):
    result = judge(text, check)
    assert result.details.startswith(details)
    if not isinstance(check, RowCountCheck):
        assert result.passed == details.startswith("0 ")


UNRUNNABLE = {
    "unknown column": ("amount\n1\n", NullCheck("amont"), "Did you mean amount?"),
    "text among numbers": (LONG + "n/a,\n", sql("a > 0"), "'a' is text, because it holds 'n/a'"),
    "the same for polars": (LONG + "n/a,\n", expression(pl.col("a") > 0), "holds 'n/a'"),
    "extra field": ("a,b\n1,2\n1,2,3\n", RowCountCheck(1), "t.csv:3: "),
    "cut off": ("a,b\n1,2\n1", NullCheck("a"), "t.csv:3: "),
    "open quote": ('a,b\n1,2\n1,"x\n2,y\n', RowCountCheck(1), "t.csv:3: "),
    "empty file": ("", RowCountCheck(0), "the file is empty"),
    "not utf-8": (b"a\n\xe9\n", NullCheck("a"), "utf-8"),
    "utf-16": ("a\n1\n".encode("utf-16"), RowCountCheck(1), "utf-16"),
    "repeated name": ("a,a\n1,\n", NullCheck("a"), "2 columns are named 'a'"),
    "no condition": ("a\n1\n", expression(pl.col("a") + 1), "true or false"),
    "day first": ("a\n13/02/2025\n", sql("a < '2024-03-01'"), "holds '13/02/2025'"),
    "bad sql": ("a\n1\n", sql("a >"), "syntax error"),
}


@pytest.mark.parametrize(("text", "check", "cause"), UNRUNNABLE.values(), ids=UNRUNNABLE)
def test_a_check_that_cannot_run_fails_with_the_cause(text, check, cause):
    result = judge(text, check)
    assert not result.passed
    assert result.details.startswith("could not run: ")
    assert cause in result.details
