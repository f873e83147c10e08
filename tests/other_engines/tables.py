"""One lake with every kind of table that Lakana writes, and the queries to try on each."""

from dataclasses import dataclass, field

import pyarrow as pa

ROUNDS = 3
MERGE = {"materialize": "incremental", "unique_key": ["id"], "evolve_schema": True}
APPEND = {"materialize": "incremental", "incremental_key": "id", "evolve_schema": True}
PLAIN = {
    "flag": "range % 2 = 0",
    "small": "(range * 7 - 20)::INTEGER",
    "big": "range * 3000000000 - 9000000000",
    "single": "(range / 4)::FLOAT",
    "real": "['0.1', 'nan', 'inf', '-1e300'][range % 4 + 1]::DOUBLE",
    "cents": "(range * 1.25 - 3)::DECIMAL(9, 2)",
    "money": "(range * 1000000.0001 - 3)::DECIMAL(18, 4)",
    "huge": "range::HUGEINT * 10000000000000000000000000 - 5",
    "day": "DATE '1969-12-01' + (range * 20)::INTEGER",
    "moment": "TIMESTAMP '1969-12-31 21:30:00.000001' + INTERVAL (range * range * 50) HOUR",
    "instant": "TIMESTAMPTZ '2025-12-31 23:30:00+02' + INTERVAL (range * 70) MINUTE",
    "text": "['', 'é😀ü and more', 'a/b=c', 'it''s'][range % 4 + 1]",
    "bytes": "unhex('00ff' || repeat('7f', range))",
    "uid": "md5(range::VARCHAR)::UUID",
}
NESTED = {
    "numbers": "[range, NULL]",
    "record": "{'a': range, 'b': {'c': 'x' || range}}",
    "records": "[{'k': range}]",
    "pairs": "MAP {'k' || range: range / 2}",
}


@dataclass(frozen=True)
class Case:
    """An asset's query and keys in each round of building. The last of each goes on."""

    queries: list[str]
    keys: list[dict] = field(default_factory=lambda: [{}])
    filters: tuple[str, ...] = ("id = 2",)


def rows(*names, start=0, stop=8, **more):
    """Rows with these columns. In the one with the id 5 they are all NULL."""
    wanted = {name: (PLAIN | NESTED)[name] for name in names} | more
    columns = (f'CASE WHEN range <> 5 THEN {sql} END AS "{name}"' for name, sql in wanted.items())
    return f"SELECT range AS id, {', '.join(columns)} FROM range({start}, {stop})"


def growing(*columns):
    """Each round's columns, with new rows."""
    return [rows(start=n * 4, stop=n * 4 + 4, **each) for n, each in enumerate(columns)]


def partitioned(by, *filters):
    queries = [rows(*(name for name in PLAIN if name in by), stop=stop) for stop in (4, 8)]
    return Case(queries, [APPEND | {"partition_by": [by]}], filters)


def promoted(old, new, **keys):
    columns = ({"n": f"range::{kind}"} for kind in (old, new))
    return Case(growing(*columns), [APPEND | keys], ("n = 2", "n > 5"))


_AB, _A = {"a": "range % 2", "b": "'x' || range % 3"}, {"a": "range % 2"}
_BY_BOTH, _BY_A = {"partition_by": ["b", "a"]}, {"partition_by": ["a"]}
CASES = {
    "plain_types": Case([rows(*PLAIN)], filters=("small < 0", "cents > 0", "text = 'a/b=c'")),
    "nested_types": Case([rows(*NESTED, stop=5)]),
    "null_nested": Case([rows(*NESTED)]),
    "time_of_day": Case([rows(at="TIME '01:02:03.000004' + INTERVAL (range) HOUR")]),
    "odd_names": Case([rows(**{"a b": "1", "ü-x": "2"})], [{"partition_by": ["a b"]}]),
    "empty": Case([rows("text"), rows("text", stop=0)]),
    "by_flag": partitioned("flag", "flag = true"),
    "by_small": partitioned("small", "small = -6", "small IS NULL"),
    "by_big": partitioned("big", "big >= 0"),
    "by_cents": partitioned("cents", "cents < 0"),
    "by_text": partitioned("text", "text = 'a/b=c'", "text = ''"),
    "by_date": partitioned("day", "day = CAST('1970-01-30' AS DATE)"),
    "by_moment": partitioned("moment", "moment > CAST('1970-01-02 00:00:00' AS TIMESTAMP)"),
    "by_instant": partitioned("instant", "instant IS NOT NULL"),
    "by_year": partitioned("year(day)", "day < CAST('1970-01-01' AS DATE)"),
    "by_month": partitioned("month(day)", "day = CAST('1970-01-10' AS DATE)"),
    "by_day": partitioned("day(moment)", "moment > CAST('1970-01-03 00:00:00' AS TIMESTAMP)"),
    "by_hour": partitioned("hour(instant)", "instant IS NULL"),
    "bucket_small": partitioned("bucket(16, small)", "small = -13", "small IN (1, 22)"),
    "bucket_big": partitioned("bucket(16, big)", "big = 9000000000"),
    "bucket_cents": partitioned("bucket(16, cents)", "cents = -1.75"),
    "bucket_text": partitioned("bucket(16, text)", "text = 'é😀ü and more'"),
    "bucket_date": partitioned("bucket(16, day)", "day = CAST('1970-01-30' AS DATE)"),
    "bucket_uuid": partitioned("bucket(16, uid)"),
    "bucket_bytes": partitioned("bucket(16, bytes)"),
    "truncate_small": partitioned("truncate(10, small)", "small = -13", "small > 7"),
    "truncate_cents": partitioned("truncate(200, cents)", "cents = 0.75", "cents < 0"),
    "truncate_text": partitioned("truncate(2, text)", "text = 'é😀ü and more'"),
    "truncate_bytes": partitioned("truncate(3, bytes)"),
    "sorted": Case([rows("text", "small")], [{"sort_by": ["text", "small desc"]}]),
    "column_added": Case(growing(_A, _AB), [APPEND], ("b = 'x1'", "b IS NULL")),
    "column_dropped": Case(growing(_AB, _A), [APPEND]),
    "column_back": Case(growing(_AB, _A, _AB), [APPEND], ("b = 'x1'",)),
    "column_retyped": Case(growing({"n": "range"}, {"n": "'x' || range"})),
    "columns_reordered": Case(growing(_AB, dict(reversed(_AB.items())))),
    "field_added": Case(
        [rows(r="{'a': 1}", stop=3), rows(r="{'a': 2, 'b': 'x'}", stop=5)], [APPEND]
    ),
    "int_to_long": promoted("INTEGER", "BIGINT"),
    "float_to_double": promoted("FLOAT", "DOUBLE"),
    "wider_decimal": promoted("DECIMAL(9, 2)", "DECIMAL(18, 2)"),
    "widest_decimal": promoted("DECIMAL(18, 2)", "DECIMAL(30, 2)"),
    "partition_to_long": promoted("INTEGER", "BIGINT", partition_by=["n"]),
    "repartitioned": Case(
        growing(_AB, _AB, _AB), [APPEND, APPEND | _BY_A, APPEND | _BY_BOTH], ("a = 1", "b = 'x1'")
    ),
    "partition_dropped": Case(growing(_AB, _A), [APPEND | _BY_BOTH, APPEND | _BY_A], ("a = 1",)),
    "partition_back": Case(
        growing(_AB, _A, _AB), [APPEND | _BY_BOTH, APPEND, APPEND | _BY_BOTH], ("b = 'x1'",)
    ),
    "partition_replaced": Case(growing(_AB, _AB, _A), [_BY_BOTH, _BY_BOTH, _BY_A], ("a = 1",)),
    "replaced": Case(growing(_AB, _AB), [_BY_A, _BY_BOTH]),
    "merged": Case(
        [rows(**_A, v="0"), rows(**_A, v="(range = 2)::INT", stop=10), rows(a="1", v="2", stop=1)],
        [MERGE | _BY_A],
        ("a = 1",),
    ),
}
BY_HAND = ("restored", "compacted", "cloned")


def build(project, number):
    """One round."""
    for name, case in CASES.items():
        query, keys = (each[min(number, len(each) - 1)] for each in (case.queries, case.keys))
        project.asset(f"s.{name}", query, **keys)
    run = project.build()
    assert run.status == "succeeded", [task for task in run.tasks if task.status == "failed"]


def write_by_hand(client):
    """The environment `clone` has all the tables too, and one more row in `s.cloned`."""
    for name in BY_HAND:
        for number in range(10):
            client.tables.append(None, f"s.{name}", pa.table({"id": [number]}))
    client.tables.replace(None, "s.restored", pa.table({"other": ["x"]}))
    client.tables.restore(
        None, "s.restored", client.tables.history(None, "s.restored")[3].snapshot_id
    )
    assert client.maintenance.run(None, "s.compacted", keep_days=0, keep_last=1).files_compacted
    client.environments.create("clone", source="dev")
    client.tables.append("clone", "s.cloned", pa.table({"id": [10]}))
