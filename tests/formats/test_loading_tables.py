"""Files and frames on their way into tables: by hand, in assets and as external tables."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakana.errors import LakanaError, ValidationError
from tests.support.project import tuples

DAY, NOON = date(2026, 1, 1), datetime(2026, 1, 1, 12)
NANOS = pa.array([1], pa.timestamp("ns"))


def write(files, **options):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), name, **options)
        else:
            Path(name).write_text(content)
    return list(files)


def append(client, files, **options):
    return client.tables.load(None, "s.t", write(files), mode="append", **options)


def rows(client):
    return tuples(client.sql("FROM s.t ORDER BY ALL"))


@pytest.mark.parametrize(
    "first",
    [{"a.csv": "k,v\n1,\n"}, {"a.json": '{"k":1,"v":null}'}, {"a.pq": {"k": [1], "v": [None]}}],
)
def test_a_column_with_no_value_takes_the_type_of_its_first(client, first):
    append(client, first)
    append(client, {"b.csv": "k\n2\n"})
    append(client, {"c.csv": "k,v\n3,7\n"})
    assert rows(client) == [(1, None), (2, None), (3, 7)]
    with pytest.raises(ValidationError, match="'x' in column 'v'"):
        append(client, {"d.csv": "k,v\n4,x\n"})


def test_a_frame_may_have_a_column_of_nothing_but_null(client):
    client.tables.append(None, "s.t", pa.table({"k": [1], "v": [None]}))
    client.tables.append(None, "s.t", pa.table({"k": [2], "v": [DAY]}))
    assert rows(client) == [(1, None), (2, DAY)]


def test_an_empty_column_that_was_meant_as_text_stays_text(client):
    append(client, {"a.csv": "k,v\n1,\n"}, types={"v": "VARCHAR"})
    append(client, {"b.csv": "k,v\n2,7\n"})
    assert rows(client) == [(1, None), (2, "7")]


def test_whole_numbers_widen_exactly(client):
    append(client, {"a.csv": f"v\n20\n{2**63 - 1}\n"})
    assert "'19.90' makes its whole numbers" in append(client, {"b.csv": "v\n19.90\n"}).warnings[0]
    assert rows(client) == [(Decimal("19.90"),), (20,), (2**63 - 1,)]


def test_a_late_row_of_a_long_file_decides_too(client):
    written = append(client, {"a.csv": "k,v\n" + "a,1\n" * 5000 + "b,1.5\n,\nTotal,1\n"})
    assert len(written.warnings) == 2
    assert tuples(client.sql("SELECT count(*), max(v) FROM s.t")) == [(5002, Decimal("1.5"))]
    with pytest.raises(ValidationError, match=r"b\.csv:5002: "):
        append(client, {"b.csv": "k,v\n" + "a,1\n" * 5000 + "b,1,2\n"})


def test_types_and_quotes_are_given_alike_through_a_server(any_client):
    files = {"day=2026-01-01/a.tsv": 'v\tw\n1.10\t"x\n'}
    append(any_client, files, types={"v": "VARCHAR"}, quote="none")
    assert rows(any_client) == [("1.10", '"x', DAY)]


def test_types_and_quotes_are_flags(cli, client):
    write({"a.tsv": 'v=w\tw\n1.10\t"x\n'})
    cli.json("table", "replace", "s.t", "a.tsv", "--type", "v=w=text", "--quote", "none")
    assert rows(client) == [("1.10", '"x')]


@pytest.mark.parametrize(
    "values",
    [[DAY, NOON], [[DAY], [NOON]], [{"d": DAY}, {"d": NOON}], [NOON, NOON.astimezone(UTC)]],
)
def test_a_pandas_column_may_not_mix_kinds_of_moment(client, values):
    with pytest.raises(ValidationError, match="'v' mixes dates"):
        client.tables.replace(None, "s.t", pd.DataFrame({"v": pd.Series(values, dtype=object)}))


def test_pandas_periods_in_parquet_are_refused(client):
    pd.DataFrame({"v": pd.period_range("2026-01", periods=1, freq="M")}).to_parquet("a.parquet")
    with pytest.raises(ValidationError, match=r"a\.parquet: The column 'v' holds pandas periods"):
        client.tables.load(None, "s.t", ["a.parquet"])


def external(client, format="parquet"):
    client.tables.create_external(None, "s.t", location=str(Path("d").absolute()), format=format)


@pytest.mark.parametrize(
    ("folder", "expected"), [("d/region=x", [("y",)]), ("d/k=a%20b/Region=x", [("y", "a b")])]
)
def test_an_external_file_s_column_outranks_its_folder(client, folder, expected):
    write({f"{folder}/a.parquet": {"region": ["y"]}})
    external(client)
    assert rows(client) == expected


def test_an_external_csv_folder_has_its_partitions_and_takes_later_types(client):
    write({"d/day=2026-01-01/a.csv": "price,v\n20,\n"})
    external(client, "csv")
    write({"d/day=2026-01-01/b.csv": "price,v\n19.90,7\n"})
    assert rows(client) == [(Decimal("19.90"), 7, DAY), (20, None, DAY)]


def test_an_external_column_that_would_change_fails_only_its_readers(client):
    wide = pa.array([Decimal(1)], pa.decimal256(50, 2))
    columns = {"k": [1], "wide": wide, "long": [timedelta(1)], "fine": NANOS, "at": [NOON]}
    write({"d/a.parquet": columns}, use_deprecated_int96_timestamps=True)
    write({"d/b.parquet": {"k": [2], "at": [NOON]}})
    external(client)
    assert tuples(client.sql('SELECT k, "at" FROM s.t ORDER BY k')) == [(1, NOON), (2, NOON)]
    for column in ("wide", "long", "fine"):
        with pytest.raises(LakanaError, match=f"The column '{column}' "):
            client.sql(f"SELECT {column} FROM s.t")


def test_a_file_function_in_an_asset_changes_no_value(project, client):
    write(
        {
            "in/late.csv": "v,d\n" + "1,2026-01-01\n" * 30_000 + "1.6,2026-01-01 12:00:00\n",
            "in/late.json": '{"v":[1]}\n' * 30_000 + '{"v":[1.6]}\n',
            "in/a.parquet": {"v": [1]},
            "in/b.parquet": {"v": [1.6]},
            "in/long.pq": {"v": [1.6], "long": [timedelta(1)]},
            "in/region=x/same.csv": "region,v\nx,1.6\n",
            "in/region=x/other.csv": "region,v\ny,1.6\n",
            "lakana.yaml": "repo: p\nsources: [in]\n",
        }
    )
    sound = {
        "csv": "SELECT v FROM read_csv('in/late.csv', header=true -- so\n) WHERE hour(d) = 12",
        "json": "SELECT max(v[1]) FROM read_json(['in/late.json'])",
        "parquet": "SELECT max(t.v) FROM read_parquet('in/*.parquet') AS t",
        "unused": "SELECT v FROM read_parquet('in/long.pq')",
        "same": "SELECT v FROM read_csv('in/*/same.csv')",
    }
    refused = {
        "sampled": ("FROM read_csv('in/late.csv', sample_size = 10)", "Remove sample_size"),
        "used": ("FROM read_parquet('in/long.pq')", "'long' holds durations"),
        "other": ("FROM read_csv('in/*/other.csv')", "'region' that differs"),
    }
    for name, sql in (sound | {name: sql for name, (sql, _) in refused.items()}).items():
        project.asset(f"s.{name}", sql)
    errors = {task.asset: task.error_message for task in project.build().tasks}
    for name in sound:
        assert tuples(client.sql(f"FROM s.{name}")) == [(1.6,)], name
    for name, (_, cause) in refused.items():
        assert cause in errors[f"s.{name}"]


def test_a_diff_sees_the_same_values_in_other_types(client):
    def replace(values):
        sql = f"FROM (SELECT {values}) t(k, a, b, c, d)"
        return client.tables.write_query(None, "s.t", sql, mode="replace").snapshot_id

    first = replace("1, 20, [{'x': 3}], 0.00001, 4")
    replace("1.0, 20.00, [{'x': 3.0}], 0.00001::DOUBLE, 4.5")
    diff = client.tables.diff(None, "s.t", snapshot_id=first, key=["k"])
    assert len(diff.schema_changes) == 5
    assert [column.column for column in diff.changed_columns] == ["d"]
