"""Partitions and sort orders: each row lies where pyiceberg's own transforms would put it."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.transforms import BucketTransform, TruncateTransform

from lakana.catalog import LakanaCatalog
from lakana.sql import quoting
from tests.support.outside import outside_table
from tests.support.project import tuples

START = datetime(1970, 1, 1)
VALUES = {
    "small": (pa.int32(), lambda r: r.randint(-(2**31) + 99, 2**31 - 1)),
    "big": (pa.int64(), lambda r: r.randint(-(2**62), 2**63 - 1) >> r.randrange(64)),
    "money": (
        pa.decimal128(38, 2),
        lambda r: Decimal(
            f"{r.choice([-1, 1]) * 2 ** r.randrange(7, 120, 8) + r.randint(-1, 1)}e-2"
        ),
    ),
    "text": (pa.string(), lambda r: "".join(r.choices("aé😀'/e\u0301", k=r.randrange(9)))),
    "bytes": (pa.binary(), lambda r: r.randbytes(r.randrange(9))),
    "day": (pa.date32(), lambda r: date.fromordinal(r.randint(1, 10**6))),
    "clock": (pa.time64("us"), lambda r: time(r.randrange(24), 1, 2, r.randrange(10**6))),
    "moment": (pa.timestamp("us"), lambda r: START + timedelta(r.uniform(-999, 999))),
    "instant": (
        pa.timestamp("us", "UTC"),
        lambda r: START.replace(tzinfo=UTC) + timedelta(r.uniform(-999, 999)),
    ),
    "uid": (pa.string(), lambda r: str(UUID(int=r.getrandbits(128)))),
}
TRANSFORMS = [
    *(f"bucket(1000003, {name})" for name in VALUES),
    *(f"truncate(3, {name})" for name in ("small", "big", "money", "text", "bytes")),
    *("year(day)", "month(instant)", "hour(moment)"),
]


def test_each_row_is_in_the_partition_that_the_spec_gives_it_and_is_found_there(project, client):
    chance = random.Random(1)
    columns = {
        name: pa.array([None, *(make(chance) for _ in range(24))], kind)
        for name, (kind, make) in VALUES.items()
    }
    client.tables.replace(None, "raw.t", pa.table({"id": range(25), **columns}))
    project.asset("s.t", "SELECT * REPLACE (uid::UUID AS uid) FROM raw.t", partition_by=TRANSFORMS)
    assert project.build().status == "succeeded"
    table = outside_table(client.tables.get(None, "s.t").metadata_location)
    tasks = list(table.scan().plan_files())
    assert len(tasks) == 25
    for task in tasks:
        (row,) = pq.read_table(task.file.file_path.removeprefix("file://")).to_pylist()
        for index, field in enumerate(table.spec().fields):
            source = table.schema().find_field(field.source_id)
            if (value := row[source.name]) is not None and source.name != "uid":
                value = from_bytes(source.field_type, to_bytes(source.field_type, value))
            if isinstance(value, Decimal) and isinstance(field.transform, TruncateTransform):
                unscaled = int(str(value).replace(".", ""))  # pyiceberg rounds to 28 digits
                expected = Decimal(f"{unscaled - unscaled % 3}e-2")
            else:
                expected = field.transform.transform(source.field_type)(value)
            assert task.file.partition[index] == expected, (field, value)
    (texts,) = tuples(client.sql("SELECT COLUMNS(* EXCLUDE id)::VARCHAR FROM s.t WHERE id = 7"))
    tests = [
        f"{name} {operator} {quoting.text(text)}"
        for name, text in zip(VALUES, texts, strict=True)
        for operator in ("=", "<", ">=")
    ]
    counts = ", ".join(f"count(*) FILTER ({test})" for test in tests)
    (expected,) = tuples(client.sql(f"SELECT {counts} FROM s.t"))
    for test, count in zip(tests, expected, strict=True):
        assert client.sql(f"SELECT id FROM s.t WHERE {test}").num_rows == count, test


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("partition_by: [bucket(id)]", "bucket(N, column)"),
        ("partition_by: [bucket(0, id)]", "N is 1 or more"),
        ("partition_by: truncate(2, real)", "cannot take the truncate of 'real'"),
        ("sort_by: [idd desc]", "sort_by names 'idd'"),
        ("sort_by: [list]", "sort_by cannot take 'list'"),
        ("sort_by: [id]\nmaterialize: view", "Only tables have sort_by"),
    ],
)
def test_a_layout_that_cannot_be_written_is_refused_at_its_line(project, keys, message):
    sql = "SELECT 1 AS id, 0.5::DOUBLE AS real, [1] AS list"
    said = project.file("assets/s/t.sql", f"/* lakana\n{keys}\n*/\n{sql}").error("deploy").message
    assert "assets/s/t.sql:2" in said
    assert message in said


def test_buckets_and_a_sort_order_outlast_every_kind_of_write(project, client, lake):
    def layout():
        table = outside_table(client.tables.get(None, "s.t").metadata_location)
        for task in table.scan().plan_files():
            ids = pq.read_table(task.file.file_path.removeprefix("file://"))["id"].to_pylist()
            assert not table.sort_order().fields or ids == sorted(ids, reverse=True)
            assert task.file.sort_order_id == (table.sort_order().order_id or None)
        return [field.transform for field in table.spec().fields], str(table.sort_order())

    def build(keys):
        sql = "SELECT range * 7 % 20 AS id FROM range(20)"
        project.file("assets/s/t.sql", f"/* lakana\n{keys}\n*/\n{sql}").build("--skip-unchanged")
        return layout()

    expected = build("partition_by: [bucket(2, id)]\nsort_by: [id DESC]")
    assert expected == ([BucketTransform(2)], "[\n  1 DESC NULLS LAST\n]")
    for write in (client.tables.replace, client.tables.append):
        write(None, "s.t", pa.table({"id": [5, 40, 21, 30, 2, 77]}))
        assert layout() == expected
    assert client.maintenance.run(None, "s.t").files_compacted == 4
    assert layout() == expected
    assert build("partition_by: bucket(2, id)") == expected
    assert build("sort_by: []") == ([], "[]")
    assert LakanaCatalog("lake").load_table("s.t").scan().count() == 20
