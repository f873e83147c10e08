"""`table create-external`: others' files and Iceberg tables, read where they lie."""

import gzip
import json
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from lakana import errors
from tests.support import serving
from tests.support.project import tuples

PEOPLE = pa.table({"id": [1, 2, 3], "name": ["a", "b", "c"]})


@pytest.fixture
def theirs(tmp_path):
    """Makes an Iceberg table as another team would."""
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=f"file://{tmp_path}/w")
    catalog.create_namespace("n")
    return lambda **properties: catalog.create_table("n.t", PEOPLE.schema, properties=properties)


@pytest.fixture
def read(client):
    def register_and_read(location, format, sql="FROM x.t ORDER BY ALL"):
        client.tables.create_external(None, "x.t", location=str(location), format=format)
        return tuples(client.sql(sql))

    return register_and_read


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), name)
        else:
            Path(name).write_bytes(content)


def delete_position(table, position, content=DataFileContent.POSITION_DELETES):
    (task,) = table.scan().plan_files()
    path = table.location().removeprefix("file://") + "/data/deletes.parquet"
    write({path: {"file_path": [task.file.file_path], "pos": [position]}})
    deletes = DataFile.from_args(
        content=content,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=Path(path).stat().st_size,
    )
    deletes.spec_id = 0
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)


@pytest.mark.parametrize(
    ("format", "location", "files", "rows"),
    [
        ("csv", "d/a.csv", {"d/a.csv": b"zip,n\n007,9007199254740993\n"}, [("007", 2**53 + 1)]),
        ("csv", "d", {"d/a.csv": b"n\n0.10\n", "d/_SUCCESS": b""}, [(Decimal("0.10"),)]),
        ("csv", "d/*.gz", {"d/a.gz": gzip.compress(b"n\n1\n"), "d/b.csv": b"n\n2\n"}, [(1,)]),
        ("csv", "d", {"d/a.txt": b"n,m\n1,2\n", "d/b.TAB": b"n\tm\n3\t4\n"}, [(1, 2), (3, 4)]),
        ("json", "d", {"d/a.jsonl": b'{"n": 1}\n', "d/e/b.json": b'[{"n": 2}]'}, [(1,), (2,)]),
        ("parquet", "d/a[1].parquet", {"d/a[1].parquet": {"n": [1]}}, [(1,)]),
        ("parquet", "d", {"d/a.parquet": {"n": [1]}, "d/b": {"m": [2]}}, [(1, None), (None, 2)]),
        ("parquet", "d", {"d/zip=007/a.parquet": {"n": [1]}}, [(1, "007")]),
        (
            "parquet",
            "d",
            {
                "d/a": {"n": pa.array([1], pa.int32()), "p": [{"x": []}], "s": [None]},
                "d/b": {"N": [2**53 + 1], "p": [{"x": [2], "y": 3}], "s": ["b"]},
            },
            [(1, {"x": [], "y": None}, None), (2**53 + 1, {"x": [2], "y": 3}, "b")],
        ),
    ],
)
def test_files_are_read_in_place(cli, client, format, location, files, rows):
    write(files)
    made = cli.json("table", "create-external", "x.t", "--location", location, "--format", format)
    assert made.kind == "EXTERNAL"
    assert tuples(client.sql("FROM x.t ORDER BY ALL")) == rows


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("location", ["d/", "d/a.{}", "d/*.{}"])
def test_files_on_s3(s3, read, format, location):
    write({"a.csv": b"n\n1\n", "a.parquet": {"n": [1]}})
    s3.put(f"d/a.{format}", Path(f"a.{format}").read_bytes())
    assert read(f"{s3.url}/{location.format(format)}", format) == [(1,)]


def test_new_files_are_built_and_checked_and_none_is_ever_changed(project, cli, read):
    write({"d/a.csv": b"n\n1\n"})
    read(project.path / "d", "csv")
    project.asset("s.t", "SELECT sum(n) AS n FROM x.t").check("x.t/small", "FROM x.t WHERE n > 5")
    project.build()
    write({"d/b.csv": b"n\n2\n"})
    project.build("--skip-unchanged")
    write({"d/c.csv": b"n\n9\n"})
    assert project.build().status == "failed"
    assert project.rows("FROM s.t") == [(3,)]
    assert "never changes" in cli.error("table", "append", "x.t", "d/a.csv").message
    cli("table", "delete", "x.t", "--yes").expect(0)
    assert len(list(Path("d").iterdir())) == 3


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_iceberg_folder_follows_its_writes_and_a_metadata_file_does_not(
    theirs, client, read, version
):
    table = theirs(**{"format-version": version})
    table.append(PEOPLE[:1])
    client.tables.create_external(
        None, "x.then", location=table.metadata_location, format="iceberg"
    )
    assert read(table.location(), "iceberg") == [(1, "a")]
    table.append(PEOPLE[1:2])
    with table.update_schema() as change:
        change.rename_column("name", "label")
    assert tuples(client.sql("SELECT label FROM x.t ORDER BY id")) == [("a",), ("b",)]
    assert tuples(client.sql("SELECT name FROM x.then")) == [("a",)]


def test_position_deletes_hold_in_a_table_that_was_moved(theirs, read, tmp_path):
    table = theirs()
    table.append(PEOPLE)
    delete_position(table, 1)
    shutil.move(table.location().removeprefix("file://"), "moved")
    assert read(tmp_path / "moved", "iceberg") == [(1, "a"), (3, "c")]


def test_imported_files_are_read_by_the_name_mapping(theirs, read, tmp_path):
    table = theirs()
    table.append(PEOPLE[:1])
    write({"old.parquet": {"name": ["z"], "id": [9]}})
    table.add_files([str(tmp_path / "old.parquet")])
    with table.update_schema() as change:
        change.rename_column("name", "label")
    assert read(table.location(), "iceberg", "SELECT label FROM x.t ORDER BY id") == [
        ("a",),
        ("z",),
    ]


def test_the_oldest_form_of_version_1_is_read(theirs, read, tmp_path):
    table = theirs(**{"format-version": "1"})
    table.append(PEOPLE[:1])
    document = json.loads(table.metadata.model_dump_json())
    for key in ("schemas", "current-schema-id", "partition-specs", "refs"):
        del document[key]
    write({"old.metadata.json": json.dumps(document).encode()})
    assert read(tmp_path / "old.metadata.json", "iceberg") == [(1, "a")]


def test_equality_deletes_that_name_no_column_are_refused(theirs, read):
    table = theirs()
    table.append(PEOPLE)
    delete_position(table, 1, DataFileContent.EQUALITY_DELETES)
    with pytest.raises(errors.ValidationError, match="has equality deletes"):
        read(table.location(), "iceberg")


@pytest.mark.parametrize(
    ("format", "location", "files", "message"),
    [
        ("csv", "nowhere", {}, "there is no csv file"),
        ("csv", "gs://bucket/d", {}, "absolute path or s3://"),
        ("csv", "lake/d", {"lake/d/a.csv": b"n\n1\n"}, "inside the lake"),
        ("csv", "*/d/*.csv", {"lake/d/a.csv": b"n\n1\n"}, "inside the lake"),
        ("parquet", "d", {"d/a.parquet": b"n\n1\n"}, "cannot be read as Parquet"),
        ("parquet", "d", {"d/a": {"n": [2**53 + 1]}, "d/b": {"n": [0.5]}}, "'n' is BIGINT in"),
        ("parquet", "d", {"d/a": {"n": [{"k": True}]}, "d/b": {"n": [{"k": 7}]}}, "BOOLEAN) in"),
        ("parquet", "d", {"d/a": {"n": [{"k": 1}]}, "d/b": {"n": [[1]]}}, "other files make it"),
        ("parquet", "d", {"d/a": {"n": [1]}, "d/k=1/b": {"n": [2]}}, "each layout by a glob"),
        ("parquet", "d", {"d/a.parquet": {"n": [1]}, "d/_delta_log/0.json": b""}, "Delta table"),
        ("iceberg", "d", {"d/a.parquet": {"n": [1]}}, "no Iceberg table"),
        ("iceberg", "d", {"d/metadata/v1.metadata.json": b'{"format-version": 3}'}, "version 3"),
        ("iceberg", "d", {"d/metadata/v1.metadata.json": b"{"}, "is damaged"),
        ("iceberg", "d", {f"d/metadata/1-{n}.metadata.json": b"" for n in "ab"}, "which was comm"),
    ],
)
def test_a_bad_location_is_named_and_registers_nothing(lake, cli, format, location, files, message):
    write(files)
    arguments = ("x.t", "--location", location, "--format", format)
    assert message in cli.error("table", "create-external", *arguments).message
    assert not Path(lake, "log").exists()


def test_a_link_added_later_does_not_lead_into_the_lake(client, lake, read, tmp_path):
    client.tables.replace(None, "hr.people", PEOPLE)
    write({"d/a.parquet": {"id": [7]}})
    assert read(tmp_path / "d", "parquet") == [(7,)]
    Path("d/b.parquet").symlink_to(next(Path(lake).rglob("*.parquet")))
    with pytest.raises(errors.ValidationError, match="inside the lake"):
        client.sql("FROM x.t")


def test_others_than_an_admin_register_only_what_the_operator_allows(client, tmp_path, monkeypatch):
    write({"open/a.csv": b"n\n1\n", "closed/a.csv": b"n\n2\n"})
    monkeypatch.setenv("LAKANA_SOURCES__ALLOW", str(tmp_path / "open"))
    engineer = serving.Caller(serving.token_for(client, "engineer", "DATA_ENGINEER"))
    with pytest.raises(errors.PermissionDenied, match="LAKANA_SOURCES__ALLOW"):
        engineer.tables.create_external(None, "x.t", location=f"{tmp_path}/closed", format="csv")
    engineer.tables.create_external(None, "x.t", location=f"{tmp_path}/open", format="csv")
    client.tables.create_external(None, "x.u", location=f"{tmp_path}/closed", format="csv")
    assert tuples(engineer.sql("FROM x.t, x.u")) == [(1, 2)]
