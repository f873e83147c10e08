"""Database assets, against real SQLite, PostgreSQL and MariaDB."""

import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from lakana.errors import PermissionDenied
from tests.support import serving
from tests.support.databases import PASSWORD, cutting

ID = "0190f1c2-7a3b-4c5d-8e9f-0123456789ab"
AT = datetime(2026, 1, 2, 3, 4, 5, 123456)
WHOLE = {
    "postgresql": [
        (
            "numeric(30,4)",
            "12345678901234567890.1234",
            "decimal(30,4)",
            Decimal("12345678901234567890.1234"),
        ),
        ("numeric", "0.000012340", "decimal(18,9)", Decimal("0.00001234")),
        ("money", "1.5", "decimal(18,2)", Decimal("1.50")),
        ("timestamptz", f"'{AT}+02'", "timestamptz", AT.replace(hour=1, tzinfo=UTC)),
        ("timestamp", f"'{AT}'", "timestamp", AT),
        ("date", "'2026-01-02'", "date", AT.date()),
        ("time", "'03:04'", "time", time(3, 4)),
        ("uuid", f"'{ID}'", "uuid", ID),
        ("jsonb", """'{"a": 1.10}'""", "string", '{"a": 1.10}'),
        ("int[]", "'{1,NULL}'", "list<int>", [1, None]),
        ("numeric[]", "'{1.5}'", "list<decimal(18,1)>", [Decimal("1.5")]),
        ("uuid[]", f"'{{{ID}}}'", "list<uuid>", [ID]),
        ("date[]", "'{2026-01-02}'", "list<date>", [AT.date()]),
        ("text[]", "'{}'", "list<string>", []),
        ("bytea", r"'\x00ff'", "binary", b"\0\xff"),
        ("real", "1.5", "float", 1.5),
        ("bool", "true", "boolean", True),
    ],
    "mysql": [
        (
            "decimal(30,4)",
            "12345678901234567890.1234",
            "decimal(30,4)",
            Decimal("12345678901234567890.1234"),
        ),
        ("decimal(65,2)", "1.5", "decimal(18,2)", Decimal("1.50")),
        ("bigint unsigned", str(2**64 - 1), "decimal(20,0)", Decimal(2**64 - 1)),
        ("timestamp(6) NULL", f"'{AT}'", "timestamptz", AT.replace(hour=1, tzinfo=UTC)),
        ("datetime(6)", f"'{AT}'", "timestamp", AT),
        ("time", "'03:04'", "time", time(3, 4)),
        ("uuid", f"'{ID}'", "uuid", ID),
        ("json", """'{"a": 1.10}'""", "string", '{"a": 1.10}'),
        ("blob", "X'00ff'", "binary", b"\0\xff"),
        ("float", "16777216", "float", 16777216),
        ("bit(3)", "5", "long", 5),
        ("varchar(9) COLLATE utf8mb4_bin", "'é🙂%s'", "string", "é🙂%s"),
    ],
    "sqlite": [
        ("DECIMAL(10,2)", "19.99", "decimal(18,2)", Decimal("19.99")),
        ("INTEGER", str(2**63 - 1), "long", 2**63 - 1),
        ("REAL", "0.30000000000000004", "double", 0.1 + 0.2),
        ("DATETIME", "'2026-01-02T05:04:05.123456+02:00'", "timestamp", AT),
        ("DATE", "'2026-01-02'", "date", date(2026, 1, 2)),
        ("BOOLEAN", "1", "boolean", True),
        ("TEXT", "'007'", "string", "007"),
        ("BLOB", "X'00ff'", "binary", b"\0\xff"),
        ("", "7", "long", 7),
    ],
}
REFUSED = {
    "postgresql": [
        ("numeric(5,2)", "'NaN'"),
        ("numeric", "1e40"),
        ("int[]", "'{{1,2},{3,4}}'"),
        ("timestamptz", "'infinity'"),
        ("date", "'-infinity'"),
        ("interval", "'1 month'"),
    ],
    "mysql": [("time", "'100:00'"), ("date", "'0000-00-00'"), ("point", "point(1, 2)")],
    "sqlite": [("INTEGER", "'seven'"), ("INTEGER", "1.5"), ("DATE", "'2026-01-02 03:00'")],
}


def declare(project, name="t", source=None, **keys):
    settings = {
        "database": {"secret": "shop-db", **(source or {"table": "t"})},
        "retries": 0,
        **keys,
    }
    return project.file(f"assets/raw/{name}.yaml", yaml.safe_dump(settings))


def task(project, *flags, status="succeeded"):
    (only,) = project.build(*flags).tasks
    assert only.status == status, only.error_message
    return only


def test_values_arrive_whole(project, database, client):
    cases = WHOLE[database.scheme]
    columns = ", ".join(f"c{n} {case[0]}" for n, case in enumerate(cases))
    database.sql(
        f"CREATE TABLE t (id int, {columns}); INSERT INTO t (id) VALUES (1);"
        f"INSERT INTO t VALUES (2, {', '.join(case[1] for case in cases)})"
    )
    task(declare(project))
    types = project.rows(
        "SELECT type FROM system.columns WHERE table_name = 'raw.t' ORDER BY position"
    )
    assert [kind.replace(" ", "") for (kind,) in types[1:]] == [case[2] for case in cases]
    expected = [(1, *[None] * len(cases)), (2, *(case[3] for case in cases))]
    assert project.rows("FROM raw.t ORDER BY id") == expected


def test_a_value_that_would_change_is_refused_by_its_column(project, database):
    for n, (kind, value) in enumerate(REFUSED[database.scheme]):
        database.sql(f"CREATE TABLE bad{n} (odd {kind}); INSERT INTO bad{n} VALUES ({value})")
        declare(project, f"bad{n}", {"table": f"bad{n}"})
    declare(project, "missing", {"table": "nowhere"})
    *odd, missing = sorted(project.build().tasks, key=lambda each: each.asset)
    for each in odd:
        assert "The column 'odd' holds" in (each.error_message or each.asset)
    assert "Reading from shop-db: The database refused the query" in missing.error_message


def test_increments_and_windows_are_filtered_in_the_database(project, database):
    """The old row could not arrive, so it must not be sent."""
    stamp = "timestamp" if database.scheme == "postgresql" else "datetime"
    database.sql(
        f"CREATE TABLE t (id int, at {stamp}, code varchar(9), day date, n decimal(50,3));"
        "INSERT INTO t VALUES (1, '2026-01-02 10:00:00', 'B', '2026-01-02', 1)"
    )
    increment = {"materialize": "incremental"}
    declare(project, "merged", **increment, unique_key=["id"], incremental_key="AT", lookback="1h")
    declare(
        project,
        "by_id",
        {"query": "SELECT id, n FROM t -- all\n;"},
        **increment,
        incremental_key="id",
    )
    declare(project, "by_code", **increment, incremental_key="code")
    for column in ("at", "day"):
        window = {"column": column, "every": "day", "start": "2026-01-02"}
        declare(project, f"{column}s", **increment, window=window)
    assert project.build("--as-of", "2026-01-03").status == "succeeded"
    database.sql(
        "INSERT INTO t VALUES (0, '2026-01-01 10:00:00', 'A', '2026-01-01', 1e45),"
        "(2, '2026-01-02 09:30:00', 'a', '2026-01-02', 2),"
        "(3, '2026-01-03T00:00:00', 'b''\\\\', '2026-01-03', 3)"
    )
    run = project.build("--as-of", "2026-01-04")
    assert [each.error_message for each in run.tasks] == [None] * 5
    expected = {
        "merged": [1, 2, 3],
        "by_id": [1, 2, 3],
        "by_code": [1, 2, 3],
        "ats": [1, 3],
        "days": [1, 3],
    }
    for name, ids in expected.items():
        assert project.rows(f"SELECT list(id ORDER BY id) FROM raw.{name}") == [(ids,)], name


def test_a_number_may_gain_decimals_but_a_column_may_not_change_its_type(project, database):
    kind = "decimal(9,1)" if database.scheme == "mysql" else "numeric"
    database.sql(f"CREATE TABLE t (id int, n {kind}); INSERT INTO t VALUES (1, 1.5), (2, 2)")
    task(declare(project, materialize="incremental", unique_key=["id"]))
    database.sql("DROP TABLE t; CREATE TABLE t (id int, n text); INSERT INTO t VALUES (2, 'x')")
    assert "The column 'n' is decimal" in task(project, status="failed").error_message
    database.sql(
        "DROP TABLE t; CREATE TABLE t (id int, n decimal(9,3)); INSERT INTO t VALUES (2, 2.125)"
    )
    task(project)
    assert project.rows("SELECT id, n::DOUBLE FROM raw.t ORDER BY id") == [(1, 1.5), (2, 2.125)]


def test_a_wrong_url_is_named_and_its_password_is_shown_nowhere(project, database, client, lake):
    database.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    declare(project, retries=2)
    cases = {"oracle://u:hunter2@db/x": "needs a url like", "sqlite:///gone.db": "names no file"}
    if database.scheme != "sqlite":
        cases[database.url("hunter2")] = "Reading from shop-db: The database refused the login"
        cases[database.url("hunter2").replace("hunter2", "hunter2@/x")] = "write @ as %40"
    for url, message in cases.items():
        client.secrets.rotate(None, "shop-db", {"url": url})
        assert message in task(project, status="failed").error_message
    client.secrets.rotate(None, "shop-db", {"url": database.url()})
    assert task(project).rows_written == 1
    stored = b"".join(path.read_bytes() for path in Path(lake).rglob("*") if path.is_file())
    assert b"hunter2" not in stored
    assert PASSWORD.encode() not in stored


@pytest.mark.parametrize("database", ["postgresql", "mysql"], indirect=True)
@pytest.mark.databases
def test_a_connection_lost_halfway_is_a_retry(project, database, client):
    series = (
        "generate_series(1, 400000) seq" if database.scheme == "postgresql" else "seq_1_to_400000"
    )
    database.sql(f"CREATE TABLE t AS SELECT seq AS id, repeat('x', 30) AS pad FROM {series}")
    for act in (lambda: None, lambda: (database.kill(), database.start())):
        with cutting(database.port, 9_000_000, act) as port:
            url = database.url().replace(str(database.port), str(port))
            client.secrets.rotate(None, "shop-db", {"url": url})
            assert task(declare(project, retries=1, retry_delay="0s")).attempt == 2
        assert project.rows("SELECT count(*), count(DISTINCT id) FROM raw.t") == [(400000, 400000)]
    logs = project.rows("SELECT message FROM system.task_logs")
    assert sum("shop-db: The database cannot be reached" in line for (line,) in logs) == 2


@pytest.mark.parametrize("database", ["postgresql", "mysql"], indirect=True)
@pytest.mark.databases
def test_a_query_cannot_write_and_stops_at_its_timeout(project, database):
    is_postgres = database.scheme == "postgresql"
    database.sql("CREATE SEQUENCE counter")
    writing = "SELECT nextval('counter') AS n" if is_postgres else "SELECT nextval(counter) AS n"
    declare(project, "a", {"query": writing})
    sleeping = "SELECT 1 AS n FROM pg_sleep(60)" if is_postgres else "SELECT sleep(60) AS n"
    declare(project, "b", {"query": sleeping}, timeout="1s")
    wrote, slept = sorted(project.build().tasks, key=lambda each: each.asset)
    assert "read only" in wrote.error_message.lower().replace("-", " ")
    assert "time limit" in slept.error_message


def test_a_deploy_needs_the_right_to_deploy_code_and_a_run_the_driver(project, client, monkeypatch):
    declare(project)
    token = serving.token_for(client, "ana", "DATA_ENGINEER")
    assert "There is no secret 'shop-db'" in " ".join(project.deploy().warnings)
    with pytest.raises(PermissionDenied, match="DEPLOY_CODE"):
        serving.Caller(token).projects.deploy("dev", working_tree=True)

    client.secrets.create(None, "shop-db", {"url": "sqlite:///shop.db"})
    monkeypatch.delitem(sys.modules, "lakana.builders.database.sqlite", raising=False)
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite", None)
    assert "pip install 'lakana[sqlite]'" in task(project, status="failed").error_message
