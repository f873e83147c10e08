"""Values cross the SQL port unchanged, in text and in binary, as psycopg reads and writes them."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

AWKWARD = ["", "NULL", None, 'a "b" \\ {c}, d', " é\n"]
BOTH_WAYS = [
    *(None, True, False, -32768, 2**31 - 1, -(2**63), 0.1, 1e22, float("-inf")),
    *(Decimal("-0.050"), Decimal("10000.0001"), Decimal("0.00"), Decimal("9" * 38)),
    *("it's $1 ? ; --", "", "é😀", b"\0\xff\\x", b"", UUID(int=2**127 + 5)),
    *(
        date(1, 1, 1),
        date(2026, 1, 31),
        time(23, 59, 59, 999999),
        datetime(1969, 12, 31, 1, 2, 3, 4),
    ),
    *(datetime(2026, 1, 31, 8, tzinfo=UTC), timedelta(days=-3, seconds=90_000, microseconds=7)),
    *([1, None, 3], [Decimal("1.50"), None], [date(2026, 1, 31)], [b"\\"], [True, None]),
]
RESULTS = {
    "127::TINYINT": ("int2", 127),
    "4294967295::UINTEGER": ("int8", 2**32 - 1),
    "18446744073709551615::UBIGINT": ("numeric", 2**64 - 1),
    f"{-(2**127) + 1}::HUGEINT": ("numeric", -(2**127) + 1),
    f"{2**128 - 1}::UHUGEINT": ("numeric", 2**128 - 1),
    "-0.5::DECIMAL(3, 3)": ("numeric", Decimal("-0.500")),
    "1.5::FLOAT": ("float4", 1.5),
    "INTERVAL '2 months 1 day 00:00:01.5'": ("interval", timedelta(61, 1.5)),
    "'b'::ENUM('a', 'b')": ("text", "b"),
    "TIMESTAMP_NS '2026-01-31 08:00:00.123456789'": ("text", "2026-01-31 08:00:00.123456789"),
    "TIMESTAMP_MS '2026-01-31 08:00:00.5'": ("timestamp", datetime(2026, 1, 31, 8, 0, 0, 500000)),
    "{'a': [1], 'b': MAP {'k': 'v'}}": ("json", {"a": [1], "b": {"k": "v"}}),
    "[[1], []]": ("json", [[1], []]),
    "'{\"a\": 1}'::JSON": ("json", {"a": 1}),
    "[]::INT[]": ("int4", []),
    "[1, 2]::INT[2]": ("int4", [1, 2]),
}
NULLS = "BOOL INT DOUBLE DECIMAL(5,2) TEXT BLOB UUID DATE TIME TIMESTAMPTZ INTERVAL JSON INT[]"
forms = pytest.mark.parametrize("binary", [False, True])


@forms
def test_a_parameter_comes_back_as_it_was_sent(db, binary):
    mark = "%b" if binary else "%t"
    sql = f"SELECT {', '.join([mark] * len(BOTH_WAYS))}, {mark}::TEXT[]"
    found = db.execute(sql, [*BOTH_WAYS, AWKWARD], binary=binary).fetchone()
    assert found == (*BOTH_WAYS, AWKWARD)
    assert list(map(str, found[9:13])) == list(map(str, BOTH_WAYS[9:13]))


@forms
def test_each_type_is_sent_as_one_that_holds_all_its_values(db, binary):
    cursor = db.execute(f"SELECT {', '.join(RESULTS)}", binary=binary)
    kinds = [db.adapters.types[column.type_code].name for column in cursor.description]
    assert list(zip(kinds, cursor.fetchone(), strict=True)) == list(RESULTS.values())
    assert (cursor.description[5].precision, cursor.description[5].scale) == (3, 3)
    nulls = [f"NULL::{kind}" for kind in NULLS.split()]
    assert set(db.execute(f"SELECT {', '.join(nulls)}", binary=binary).fetchone()) == {None}


@forms
def test_any_decimal_keeps_its_digits(db, binary):
    chance = random.Random(1)
    for precision, scale in (
        (38, 0),
        (38, 3),
        (38, 38),
        (18, 0),
        (18, 1),
        (18, 18),
        (9, 4),
        (2, 2),
    ):
        digits = (
            "".join(chance.choices("0001234", k=chance.randint(1, precision))) for _ in range(50)
        )
        numbers = [Decimal(f"{chance.choice('+-')}{each}E-{scale}") for each in digits]
        sql = f"SELECT unnest(%{'b' if binary else 't'}::DECIMAL({precision}, {scale})[])"
        assert [n for (n,) in db.execute(sql, [numbers], binary=binary)] == numbers


def test_a_decimals_binary_form_has_no_zero_at_either_end(db):
    values = "[0, -10000, 0.5, 10000.0001]"
    for kind in ("DECIMAL(18, 5)", "DECIMAL(38, 5)"):
        result = db.execute(f"SELECT unnest({values})::{kind}", binary=True).pgresult
        assert [result.get_value(row, 0).hex(" ", 2) for row in range(4)] == [
            "0000 0000 0000 0005",
            "0001 0001 4000 0005 0001",
            "0001 ffff 0000 0005 1388",
            "0003 0001 0000 0005 0001 0000 0001",
        ]


def test_an_untyped_time_with_a_zone_is_read_as_postgresql_reads_it(db):
    sql = (
        "SELECT DATE '2026-01-01' = %s, TIMESTAMP '2026-01-01' = %s, '2026-01-01'::TIMESTAMPTZ = %s"
    )
    given = ["2026-01-01 +02", "2026-01-01 00:00:00+02", "2026-01-01 02:00:00+02"]
    assert db.execute(sql, given).fetchone() == (True, True, True)


def test_an_untyped_value_is_never_rounded_to_its_columns_type(db):
    sql = "SELECT count(*) FROM raw.orders WHERE current_user = 'admin' AND id > %s AND day >= %s"
    cursor = db.execute(sql, ["1.6", "2026-01-02 00:00:01+02"])
    assert (cursor.description[0].name, cursor.fetchone()) == ("count", (4,))
    for kind, value in (("INT", "5.6"), ("INT[]", "{1,5.6}")):
        with pytest.raises(psycopg.DataError, match="no value of the type integer"):
            db.execute(f"SELECT %s::{kind}", [value])
    lists = db.execute("SELECT %s::DECIMAL(3, 1)[], %s::TEXT[]", ["{1.5}", "[a, b]"]).fetchone()
    assert lists == ([Decimal("1.5")], ["a", "b"])


def test_values_that_python_lacks_have_postgresqls_text(db):
    values = (
        "'infinity'::DATE, '-infinity'::TIMESTAMPTZ, '0044-03-15 (BC)'::TIMESTAMPTZ, 'nan'::REAL"
    )
    result = db.execute(f"SELECT {values}").pgresult
    found = [result.get_value(0, n) for n in range(4)]
    assert found == [b"infinity", b"-infinity", b"0044-03-15 00:00:00+00 BC", b"NaN"]


def test_values_that_a_driver_writes_into_the_text_mean_the_same(db):
    sql = r"SELECT '\x00ff'::bytea, '{1,2}'::int[], 'b c' = ANY('{a,\"b c\"}')".replace('\\"', '"')
    assert db.execute(sql).fetchone() == (b"\0\xff", [1, 2], True)
    times = (
        "day >= TO_DATE('2026-01-05', 'YYYY-MM-DD') AND "
        "day < TO_TIMESTAMP('2026-01-05 00:00:00.000001', 'YYYY-MM-DD HH24:MI:SS.US')"
    )
    assert db.execute(f"SELECT id FROM raw.orders WHERE {times}").fetchall() == [(4,)]
    found = db.execute("SELECT id FROM raw.orders WHERE item = ANY(%s)", [["item 2", "x"]])
    assert found.fetchall() == [(2,)]
