"""Write-audit-publish as a library: sessions, backends and the documented examples."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from lakana.errors import LakanaError
from lakana.tollkeeper import (
    AuditFailedError,
    Backend,
    CsvBackend,
    ExpressionCheck,
    LakeBackend,
    NullCheck,
    RowCountCheck,
    SqlCheck,
    Tollkeeper,
    UniqueCheck,
)
from lakana.tollkeeper.checks.base import BaseCheck, CheckResult

GOOD, BAD = b"id,v\r\n1,a\r\n", b"id,v\n,a\n"
PUBLISHED, DELIVERED = Path("prod/orders.csv"), Path("staging/orders.csv")


def content(data):
    return lambda ref: Path(ref).write_bytes(data)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def keeper():
    return Tollkeeper(CsvBackend("staging", Path("prod")))


def test_a_passing_audit_publishes_the_same_bytes_and_leaves_nothing_else(keeper):
    session = keeper.table("orders").write(content(GOOD)).audit([NullCheck("id")])
    assert not PUBLISHED.exists()
    session.publish()
    assert files() == {"prod/orders.csv": GOOD}
    assert session.report.passed == [CheckResult("NullCheck", True, "0 nulls in 'id'")]


def test_stop_runs_every_check_then_notifies_then_rolls_back(keeper):
    PUBLISHED.write_bytes(GOOD)
    heard = []
    session = keeper.table("orders").write(content(BAD))
    with pytest.raises(AuditFailedError, match="1 nulls in 'id'") as caught:
        session.audit(
            [NullCheck("id"), NullCheck("v"), RowCountCheck(2)],
            on_notify=lambda table, ref, failed: heard.append((table, Path(ref).exists(), failed)),
        )
    error = caught.value
    assert (error.table, error.version_ref) == ("orders", session.ref)
    assert [result.check_name for result in error.failed_checks] == ["NullCheck", "RowCountCheck"]
    assert heard == [("orders", True, error.failed)]
    assert files() == {"prod/orders.csv": GOOD}
    with pytest.raises(RuntimeError, match="rolled back"):
        session.publish()


def test_continue_publishes_and_passed_is_false_though_not_empty(keeper):
    session = keeper.table("orders").write(content(BAD))
    session.audit([NullCheck("id")], on_failure="continue").audit([NullCheck("v")]).publish()
    assert PUBLISHED.read_bytes() == BAD
    assert (len(session.report.passed), bool(session.report.passed)) == (1, False)
    assert keeper.table("orders").write(content(GOOD)).audit([]).report.passed


def explode(*_):
    raise ZeroDivisionError


class Exploding(BaseCheck):
    def run(self, version_ref, *, conn=None):
        explode()


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (lambda s: s.write(explode), ZeroDivisionError),
        (lambda s: s.audit([Exploding()]), ZeroDivisionError),
        (lambda s: s.audit([NullCheck("id")], on_notify=explode), ZeroDivisionError),
        (lambda s: s.audit([], on_failure="Stop"), ValueError),
        (lambda s: s.audit([NullCheck]), ValueError),
        (lambda s: s.write(pl.DataFrame({"id": [1]})), ValueError),
    ],
)
def test_a_step_that_raises_rolls_back(keeper, step, error):
    with pytest.raises(error):
        step(keeper.table("orders").write(content(BAD)))
    assert files() == {}


def test_leaving_a_block_unpublished_rolls_back(keeper):
    with keeper.table("orders") as session:
        Path(session.ref).write_bytes(GOOD)
        session.audit([NullCheck("id")])
    assert files() == {}


def test_a_forgotten_session_leaves_no_staged_copy(keeper):
    session = keeper.table("orders").write(content(BAD)).audit([NullCheck("id")], "continue")
    assert list(files().values()) == [BAD]
    del session
    assert not files()


def test_a_program_that_ends_without_publishing_leaves_nothing_in_the_lake(tmp_path):
    program = """if True:
        import pyarrow, lakana
        from lakana.tollkeeper import LakeBackend, Tollkeeper
        keeper = Tollkeeper(LakeBackend(lakana.Client("lake"), "dev"))
        session = keeper.table("raw.orders").write(pyarrow.table({"id": [1]})).audit([])"""
    (tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert not [*tmp_path.rglob("*.parquet"), *tmp_path.glob("temporary/*")]


def test_what_was_not_audited_is_not_published(keeper):
    session = keeper.table("orders").write(content(GOOD))
    with pytest.raises(RuntimeError, match="before an audit"):
        session.publish()
    with pytest.raises(RuntimeError, match="before an audit"):
        session.audit([]).write(content(BAD)).publish()
    Path(session.audit([]).ref).write_bytes(GOOD)
    with pytest.raises(RuntimeError, match="changed after its audit"):
        session.publish()
    assert files() == {}


def test_sessions_on_one_table_do_not_share_a_file(keeper):
    good = keeper.table("orders").write(content(GOOD)).audit([])
    keeper.table("orders").write(content(BAD)).rollback()
    good.publish()
    assert files() == {"prod/orders.csv": GOOD}


def test_a_delivered_file_outlives_a_rollback_and_is_consumed_by_a_publish(keeper):
    with pytest.raises(FileNotFoundError, match=re.escape(str(DELIVERED))):
        keeper.table("orders").audit([])
    DELIVERED.write_bytes(BAD)
    with pytest.raises(AuditFailedError):
        keeper.table("orders").audit([NullCheck("id")])
    with pytest.raises(FileNotFoundError, match="left no file"):
        keeper.table("orders").write(lambda ref: None)
    assert files() == {"staging/orders.csv": BAD}
    keeper.table("orders").audit([NullCheck("v")]).publish()
    assert files() == {"prod/orders.csv": BAD}


def test_a_delivery_that_arrives_after_the_audit_waits_for_the_next(keeper):
    DELIVERED.write_bytes(GOOD)
    session = keeper.table("orders").audit([NullCheck("id")])
    DELIVERED.write_bytes(BAD)
    session.publish()
    assert files() == {"prod/orders.csv": GOOD, "staging/orders.csv": BAD}


@pytest.mark.parametrize("name", ["../up", "/root", "a\\b", "..", "", "a\0", "\ud800", "x" * 300])
def test_a_table_name_stays_inside_the_folders(keeper, name):
    with pytest.raises(LakanaError, match="cannot be a table's name"):
        keeper.table(name)


@pytest.mark.parametrize("name", ["sales.orders", "o'rders [1]*", "größe=1"])
def test_an_odd_table_name_is_just_a_name(keeper, name):
    keeper.table(name).write(content(GOOD)).audit([RowCountCheck(1)]).publish()
    assert files() == {f"prod/{name}.csv": GOOD}


def test_a_custom_check_gets_the_connection_and_its_class_name(keeper):
    class Echo(BaseCheck):
        def run(self, version_ref, *, conn=None):
            return CheckResult(self.name, True, conn)

    class Lenient(NullCheck):
        name = "lenient"

        def run(self, version_ref, *, conn=None):
            return CheckResult(self.name, True, super().run(version_ref).details)

    session = keeper.table("orders").write(content(BAD)).audit([Echo(), Lenient("id")], conn="c")
    assert session.report.results == [
        CheckResult("Echo", True, "c"),
        CheckResult("lenient", True, "1 nulls in 'id'"),
    ]


def test_a_custom_backend_needs_three_methods():
    class Parquet(Backend):
        def create_version(self, table):
            return f"{table}.new.parquet"

        def publish_version(self, table, version_ref):
            os.replace(version_ref, f"{table}.parquet")

        def rollback_version(self, table, version_ref):
            os.remove(version_ref)

    frame = pl.DataFrame({"id": [1, 2]})
    Tollkeeper(Parquet()).table("t").write(frame.write_parquet).audit([UniqueCheck("id")]).publish()
    assert pl.read_parquet("t.parquet").equals(frame)


def test_only_an_expression_check_needs_polars():
    script = """
import sys
sys.modules["polars"] = None
from lakana.tollkeeper import *
open("t.csv", "w").write("id\\n1\\n")
checks = [NullCheck("id"), RowCountCheck(1), UniqueCheck(["id"]), SqlCheck("s", "id > 0")]
Tollkeeper(CsvBackend(".", "prod")).table("t").audit(checks).publish()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("prod/t.csv").read_text() == "id\n1\n"


def test_a_lake_publishes_the_rows_with_their_results(s3_lake, client, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    keeper = Tollkeeper(LakeBackend(client, "dev"))
    checks = [
        NullCheck("id"),
        NullCheck("v"),
        RowCountCheck(2),
        UniqueCheck(["id"]),
        ExpressionCheck("positive", pl.col("v") > 0),
        SqlCheck("small", "v < 10"),
    ]
    good = pa.table({"id": [1, 2], "v": [1, 2]})
    keeper.table("raw.t").write(good).audit(checks).publish()
    with pytest.raises(AuditFailedError):
        keeper.table("raw.t").write(pl.DataFrame({"id": [1, 1], "v": [None, 20]})).audit(checks)
    with keeper.table("raw.t") as abandoned:
        abandoned.write(pl.DataFrame({"id": [7]}).write_parquet).audit([RowCountCheck(1)])
    assert client.sql("FROM raw.t ORDER BY id").to_pydict() == good.to_pydict()
    history = client.sql("FROM system.check_results").to_pylist()
    assert len(history) == 12
    failed = {
        row["check_name"]: row["failing_rows"] for row in history if row["outcome"] == "failed"
    }
    assert failed == {"NullCheck_2": 1, "UniqueCheck": 1, "small": 1}
    assert list((tmp_path / "temp").glob("*.parquet")) == []


def test_a_lake_audits_an_empty_frame_but_not_a_missing_one(client):
    keeper = Tollkeeper(LakeBackend(client, "dev"))
    with pytest.raises(LakanaError, match=r"\.write\(frame\)"):
        keeper.table("raw.t").audit([])
    with pytest.raises(LakanaError, match="other than Parquet"):
        keeper.table("raw.t").write(pl.DataFrame({"id": [1]}).write_csv)
    session = keeper.table("raw.t").write(pa.table({"id": pa.array([], pa.int64())}))
    session.audit([NullCheck("id"), RowCountCheck(1)], on_failure="continue").publish()
    assert [result.details for result in session.report.failed] == ["0 rows, minimum 1"]
    assert client.sql("FROM raw.t").num_rows == 0
