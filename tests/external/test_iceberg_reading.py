"""Other writers' Iceberg tables, read by the spec's rules for projection and for deletes."""

import itertools
import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from lakana.errors import LakanaError
from tests.support.handmade import Handmade, column
from tests.support.project import tuples

ID = column(1, "id", "long")
UID = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
MOMENT = datetime(1969, 12, 31, 23, 59, 58, 1)


@pytest.fixture
def made(tmp_path):
    folders = (tmp_path / f"t{number}" for number in itertools.count())
    return lambda *arguments, **options: Handmade(next(folders), *arguments, **options)


@pytest.fixture
def read(client):
    def read(table, sql="FROM {} ORDER BY id"):
        name = f"x.{table.folder.name}"
        if not list(table.folder.glob("metadata/*.json")):
            table.commit()
        if all(each.name != name for each in client.tables.list(None)):
            client.tables.create_external(None, name, location=str(table.folder), format="iceberg")
        return tuples(client.sql(sql.format(name)))

    client.tables.replace(None, "x.other", pa.table({"n": [1]}))
    return read


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


# An Iceberg type, its Avro type, a value, and that value in the spec's JSON.
TYPES = [
    ("boolean", "boolean", False, False),
    ("long", "long", -(2**63), -(2**63)),
    ("float", "float", 0.5, 0.5),
    ("decimal(9, 8)", logical("bytes", "decimal", precision=9, scale=8), Decimal("-1e-8"), "-1E-8"),
    ("date", logical("int", "date"), date(11, 3, 5), "0011-03-05"),
    ("time", logical("long", "time-micros"), time(1, 2, 3, 4), "01:02:03.000004"),
    ("timestamp", logical("long", "timestamp-micros"), MOMENT, MOMENT.isoformat()),
    ("timestamptz", logical("long", "timestamp-micros"), MOMENT.replace(tzinfo=UTC), f"{MOMENT}Z"),
    ("string", "string", "it's NULL", "it's NULL"),
    ("uuid", {"type": "fixed", "name": "u", "size": 16}, UID, UID),
    ("binary", "bytes", b"\0'\xff\\", "0027ff5c"),
]


@pytest.mark.parametrize(("kind", "avro", "value", "default"), TYPES, ids=[t[0] for t in TYPES])
def test_an_absent_column_has_its_partitions_value_else_its_default(
    made, read, kind, avro, value, default
):
    table = made([ID, column(2, "c", kind, initial_default=default)], (2, avro))
    stored = bytes.fromhex(UID.replace("-", "")) if kind == "uuid" else value
    table.rows({1: [1]}, partition=[MOMENT.replace(tzinfo=UTC) if kind == "timestamp" else stored])
    table.rows({1: [2]}, partition=[None])
    table.rows({1: [3]})
    assert read(table) == [(1, value), (2, None), (3, value)]


def test_a_default_is_not_for_a_null_that_was_written_and_reaches_into_structs(made, read):
    point = [column(4, "x", "int", initial_default=7), column(5, "y", "string")]
    texts = {"type": "list", "element-id": 7, "element": "string"}
    pairs = {"type": "map", "key-id": 9, "key": "string", "value-id": 10, "value": "int"}
    table = made(
        [
            ID,
            column(2, "n", "long", initial_default=5),
            column(3, "point", {"type": "struct", "fields": point}, initial_default={}),
            column(6, "texts", texts, initial_default=["a, b", None, "NULL"]),
            column(8, "pairs", pairs, initial_default={"keys": ["k="], "values": [1]}),
        ]
    )
    only_y = pa.struct([pa.field("y", pa.string(), metadata={"PARQUET:field_id": "5"})])
    table.rows({1: [1]})
    table.rows({1: [2], 2: pa.array([None], pa.int64()), 3: pa.array([{"y": "b"}], only_y)})
    rest = (["a, b", None, "NULL"], [("k=", 1)])
    assert read(table) == [(1, 5, {"x": 7, "y": None}, *rest), (2, None, {"x": 7, "y": "b"}, *rest)]


def test_a_field_of_a_struct_can_be_a_partition_and_a_key_of_deletes(made, read):
    fields = [column(3, "region", "string"), column(4, "key", "long")]
    table = made([ID, column(2, "r", {"type": "struct", "fields": fields})], (3, "string"))
    only_key = pa.struct([pa.field("key", pa.int64(), metadata={"PARQUET:field_id": "4"})])
    for ids, region in (([1, 2], "eu"), ([3, 4], "us")):
        table.rows({1: ids, 2: pa.array([{"key": 8}, {"key": 9}], only_key)}, partition=[region])
    table.equality_deletes({2: pa.array([{"key": 9}], only_key)}, 2, ["us"], by=[4])
    left = [(1, "eu", 8), (2, "eu", 9), (3, "us", 8)]
    assert read(table, "SELECT id, r.* FROM {} ORDER BY id") == left


def test_files_without_ids_are_read_by_nested_names_with_partitions_and_deletes(made, read):
    element = {"type": "struct", "fields": [column(5, "renamed", "long")]}
    items = column(3, "items", {"type": "list", "element-id": 4, "element": element})
    inner = {"field-id": 4, "names": ["element"], "fields": [{"field-id": 5, "names": ["n"]}]}
    mapping = [
        {"field-id": 1, "names": ["id", "key"]},
        {"field-id": 3, "names": ["old"], "fields": [inner]},
    ]
    table = made(
        [ID, column(2, "part", "string"), items, column(6, "unmapped", "long")],
        (2, "string"),
        properties={"schema.name-mapping.default": json.dumps(mapping)},
    )
    first = table.rows({"old": [[{"n": 1}], []], "id": [1, 2], "unmapped": [9, 9]}, partition=["a"])
    table.rows({"key": [3]}, partition=["b"])
    table.rows({1: [4], 6: [6]})
    table.position_deletes(first, [1], 2, ["a"])
    assert read(table) == [
        (1, "a", [{"renamed": 1}], None),
        (3, "b", None, None),
        (4, None, None, 6),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_deletes_leaves_the_rows_that_a_model_does(made, read, seed):
    chance, ids = random.Random(seed), itertools.count()
    fields = [ID, column(2, "part", "long"), column(3, "a", "long"), column(4, "dropped", "long")]
    schemas = [{"type": "struct", "schema-id": n, "fields": fields[: 4 - n]} for n in (0, 1)]
    table = made(fields, (2, "long"), schemas=schemas, current_schema_id=1)
    files, gone, partitions = {}, set(), [(), (0,), (1,), (None,)]

    def some(count):
        return pa.array([chance.choice([None, 0, 1, 2]) for _ in range(count)], pa.int64())

    for _ in range(7):
        sequence, partition = chance.randint(1, 4), chance.choice(partitions)
        held = {1: pa.array(itertools.islice(ids, 8)), 3: some(8), 4: some(8)}
        part = partition[0] if partition else None
        rows = [{2: part} | {k: v[n].as_py() for k, v in held.items()} for n in range(8)]
        files[table.rows(held, sequence, partition)] = sequence, partition, rows
    for path, (written, partition, rows) in files.items():
        delete = chance.choice([None, table.position_deletes, table.deletion_vector])
        sequence = chance.randint(written, 4)
        if delete:
            delete(path, positions := chance.sample(range(8), 2), sequence, partition)
            gone |= {rows[position][1] for position in positions}
    for _ in range(5):
        sequence, scope = chance.randint(1, 5), chance.choice(partitions)
        keys, by = {3: some(1), 4: some(1)}, chance.choice([[3], [4], [3, 4]])
        table.equality_deletes(keys, sequence, scope, by)
        for written, partition, rows in files.values():
            if written < sequence and scope in ((), partition):
                gone |= {r[1] for r in rows if all(r[k] == keys[k][0].as_py() for k in by)}
    left = [(r[1], r[2], r[3]) for *_, rows in files.values() for r in rows if r[1] not in gone]
    assert read(table) == left
    assert read(table, "FROM {} WHERE part = 1 ORDER BY id") == [row for row in left if row[1] == 1]


def test_a_damaged_deletion_vector_is_named(made, read):
    table = made([ID])
    table.deletion_vector(table.rows({1: [1, 2]}), [0], 2)
    (puffin,) = table.folder.glob("*.puffin")
    puffin.write_bytes(puffin.read_bytes()[:-5] + bytes(5 * [1]))
    with pytest.raises(LakanaError, match=f"{puffin.name} is damaged"):
        read(table)


@pytest.mark.parametrize("kind", ["variant", "timestamp_ns", "geometry(srid:3857)", "unknown"])
def test_a_type_of_format_3_fails_only_the_queries_of_its_column(made, read, kind):
    table = made([ID, column(2, "new", kind)])
    table.rows({1: [1], 2: [b"x"]})
    assert read(table, "SELECT id FROM {}") == [(1,)]
    with pytest.raises(LakanaError, match=f"'new' has the Iceberg type {kind[:7]}"):
        read(table)


def test_columns_that_differ_only_in_case_are_named(made, read):
    table = made([ID, column(2, "ID", "long")])
    table.rows({1: [1]})
    with pytest.raises(LakanaError, match=r"'id' and 'ID' .* differ only in case"):
        read(table)


def test_paths_relative_to_where_the_writer_ran_are_followed(made, read):
    table = made([ID], location="./warehouse/t")
    table.rows({1: [1]})
    assert read(table) == [(1,)]


@pytest.mark.parametrize(
    ("older", "newer", "hint", "is_known"),
    [
        ("v9", "v10", "9", True),
        ("1798509994122-56eeeacdc4cda9ae-14fea04a1dc92732", "00001-a", None, True),
        ("12345678-1234-1234-1234-123456789abc", "v1", None, True),
        ("00001-a", "final", "final", True),
        ("00001-a", "final", None, False),
    ],
)
def test_a_folder_gives_its_newest_state_or_says_that_it_cannot_tell(
    made, read, older, newer, hint, is_known
):
    table = made([ID])
    table.rows({1: [1]})
    table.commit(older, current_snapshot_id=None)
    table.commit(newer, last_sequence_number=1)
    if hint:
        (table.folder / "metadata/version-hint.text").write_text(hint)
    if is_known:
        assert read(table) == [(1,)]
    else:
        with pytest.raises(LakanaError, match="which was committed"):
            read(table)
