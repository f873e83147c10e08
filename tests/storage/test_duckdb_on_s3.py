"""DuckDB reads S3 through the registered filesystem."""

import glob
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from lakana.errors import NotFound, Unavailable
from lakana.storage import Missing, Refused
from lakana.storage.filesystem import SMALL_BYTES, ObjectFilesystem, fault_in


@pytest.fixture
def upload(s3, tmp_path):
    def parquet(key, query):
        duckdb.connect().execute(f"COPY ({query}) TO 'made.parquet' (ROW_GROUP_SIZE 10000)")
        data = (tmp_path / "made.parquet").read_bytes()
        return {s3.put(key, data): len(data)}

    return parquet


def sandbox(sizes, folders=()):
    filesystem = ObjectFilesystem()
    filesystem.know(sizes)
    database = duckdb.connect(config={"threads": 8, "autoinstall_known_extensions": False})
    database.register_filesystem(filesystem)
    database.execute(f"""
        SET allowed_paths = {[*sizes, *map(glob.escape, sizes)]};
        SET allowed_directories = {list(folders)};
        SET enable_external_access = false;
        SET lock_configuration = true
    """)
    return database


def scan(sizes):
    return f"read_parquet({[glob.escape(path) for path in sizes]}, hive_partitioning = false)"


def test_a_small_known_file_costs_one_request_however_often_it_is_read(proxy, upload):
    sizes = {}
    for number, name in enumerate(["x1", "x[1]", "a b*", "größe%20?"]):
        sizes |= upload(f"t/{name}.parquet", f"SELECT {number} AS n")
    database = sandbox(sizes)
    for _ in range(2):
        assert database.sql(f"FROM {scan(sizes)}").fetchall() == [(0,), (1,), (2,), (3,)]
    assert proxy.count() == proxy.count("GET") == 4


def test_many_threads_read_parts_of_a_large_file(proxy, upload):
    query = "SELECT range AS n, md5(range::TEXT) AS h, hash(range) AS k FROM range(200000)"
    sizes = upload("large.parquet", query)
    assert min(sizes.values()) > SMALL_BYTES
    summary = "SELECT sum(n), bit_xor(hash(n, h, k)) FROM "
    expected = duckdb.connect().sql(f"{summary}({query})").fetchall()
    databases = [sandbox(sizes).cursor() for _ in range(3)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor() as pool:
            found = list(pool.map(lambda d: d.sql(summary + scan(sizes)).fetchall(), databases))
    finally:
        sys.setswitchinterval(interval)
    assert found == [expected] * 3
    assert proxy.count("HEAD") == 0


def test_threads_that_share_a_handle_each_read_where_they_sought(s3):
    file = ObjectFilesystem().open(s3.put("f", b"0123456789"))
    with ThreadPoolExecutor(1) as other:
        file.seek(2)
        other.submit(file.seek, 7).result()
        assert (file.read(2), other.submit(file.read, 2).result()) == (b"23", b"78")
        file.seek(0)
        assert (other.submit(file.read, 2).result(), file.read(2)) == (b"01", b"23")


def test_sources_are_found_by_pattern_and_read_anew_when_they_change(s3):
    for key, number in [("in/a.csv", 1), ("in/b.csv", 2), ("in/deep/c.csv", 4), ("in/d.txt", 8)]:
        s3.put(key, f"n\n{number}\n".encode())
    database = sandbox({}, [f"{s3.url}/in/"])

    def total(pattern):
        return database.sql(f"SELECT sum(n) FROM read_csv('{s3.url}/in/{pattern}')").fetchall()[0][
            0
        ]

    assert [total(p) for p in ("a.csv", "*.csv", "**/*.csv", "[bd].*")] == [1, 3, 7, 10]
    s3.put("in/a.csv", b"n\n5\n")
    assert total("*.csv") == 7


def test_a_large_source_is_read_whole_and_in_order(s3):
    location = s3.put("in/a.csv", b"n\n" + b"".join(b"%d\n" % n for n in range(1_500_000)))
    found = sandbox({}, [f"{s3.url}/in/"]).sql(f"SELECT sum(n) FROM read_csv('{location}')")
    assert found.fetchall() == [(sum(range(1_500_000)),)]


def test_the_sandbox_holds_and_nothing_can_be_written(s3, proxy, upload):
    sizes, other = upload("t/a.parquet", "SELECT 1"), upload("t/b.parquet", "SELECT 2")
    database = sandbox(sizes, [f"{s3.url}/in/"])
    for path in [*other, f"{s3.url}/t/*", f"{s3.url}/in/../t/b.parquet"]:
        with pytest.raises(duckdb.PermissionException):
            database.sql(f"FROM read_parquet('{path}')").fetchall()
    assert proxy.count() == 0
    for path in [*sizes, f"{s3.url}/in/new.parquet"]:
        with pytest.raises(duckdb.Error):
            database.execute(f"COPY (SELECT 3) TO '{path}'")
    assert proxy.count("PUT|POST|DELETE") == 0


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [(503, "SlowDown", Unavailable), (403, "AccessDenied", Refused), (404, "NoSuchKey", Missing)],
)
def test_a_storage_fault_is_recognised_in_duckdbs_error(
    s3, proxy, upload, status, code, kind, known
):
    sizes = upload("t/a.parquet", "SELECT 1")
    database = sandbox(sizes if known else {}, [f"{s3.url}/t/"])
    proxy.fail(status=status, code=code)
    with pytest.raises(duckdb.Error) as raised:
        database.sql(f"FROM {scan(sizes)}").fetchall()
    fault = fault_in(str(raised.value))
    assert type(fault) is (NotFound if kind is Missing and not known else kind)
    assert "t/a.parquet" in str(fault)
    proxy.reset()
    assert database.sql(f"FROM {scan(sizes)}").fetchall() == [(1,)]


def test_a_querys_own_error_is_no_storage_fault():
    assert fault_in("Invalid Input Error: storage fault 0123456789abcdef: busy") is None


def test_a_query_that_waits_for_s3_can_be_interrupted(proxy, upload):
    sizes = upload("a.parquet", "FROM range(1000)")
    database, waiting, interrupted = sandbox(sizes), threading.Event(), threading.Event()

    def hold(exchange):
        waiting.set()
        interrupted.wait()
        exchange.forward()

    proxy.on("GET", "", hold, times=1)
    with ThreadPoolExecutor() as pool:
        query = pool.submit(lambda: database.execute(f"FROM {scan(sizes)}").fetchall())
        waiting.wait(30)
        database.interrupt()
        interrupted.set()
        with pytest.raises(duckdb.InterruptException):
            query.result()
    assert database.sql(f"SELECT count(*) FROM {scan(sizes)}").fetchall() == [(1000,)]
