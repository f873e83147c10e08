"""The SQL port: against REST and a local PostgreSQL, with many clients, and under a policy."""

import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import psycopg

from lakana import Client
from tests.benchmarks.harness import LAKANA, MIB, Invalid, environment
from tests.support.databases import Postgres
from tests.support.serving import token_for

_CLIENTS = 32
# Both databases take this.
_ROWS = """
SELECT n AS id, (n % 10007 * 0.01)::DECIMAL(9, 2) AS amount,
    DATE '2026-01-01' + (n % 365)::INT AS day,
    TIMESTAMP '2026-01-01' + n * INTERVAL '1 second' AS seen, md5(n::TEXT) AS note
FROM generate_series({}::BIGINT, {}::BIGINT) AS numbers(n)
"""


@contextmanager
def _serving(lake):
    command = [LAKANA, "serve", "--port", "0", "--sql-port", "0", "--lake", lake]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = (word for line in server.stdout for word in line.split() if "://" in word)
            yield next(addresses), next(addresses), psutil.Process(server.pid)
        finally:
            server.kill()


def _connect(url, token):
    return psycopg.connect(url, password=token, autocommit=True)


def _compare(bench, what, ours, name, other, rounds, times=None, result=lambda found: found):
    """They take turns. The first round warms both, and shows that their results are the same."""
    if result(ours()) != result(other()):
        raise Invalid(f"{what}: {name} gives another result")
    samples = [], []
    for _ in range(rounds):
        for ask, own in zip((ours, other), samples, strict=True):
            began = time.perf_counter()
            ask()
            own.append(time.perf_counter() - began)
            time.sleep(0.05)  # What a server does after its answer is not the next one's time.
    mine, theirs = map(statistics.median, samples)
    goal = {"target": f"within {times}x", "met": mine <= times * theirs} if times else {}
    against, ratio = f"{name}: {theirs * 1000:,.0f} ms", f"{mine / theirs:.2f}x"
    bench.note(what, f"{mine * 1000:,.0f} ms", against=against, ratio=ratio, **goal)


def _against_postgres(bench, db, rows):
    with Postgres() as server, psycopg.connect(server.url(), autocommit=True) as theirs:
        theirs.execute(f"CREATE SCHEMA raw; CREATE TABLE raw.some_rows AS {_ROWS.format(1, rows)}")
        theirs.execute("VACUUM ANALYZE")
        sql = "SELECT * FROM raw.some_rows"
        for form, binary in (("text", False), ("binary", True)):
            # The time is until libpq has every row. Making Python's objects would hide the gap.
            _compare(
                bench,
                f"{rows:,} rows in {form}",
                lambda binary=binary: db.execute(sql, binary=binary),
                "PostgreSQL",
                lambda binary=binary: theirs.execute(sql, binary=binary),
                bench.repeat,
                times=3,
                result=lambda cursor: (cursor.rowcount, sum(map(hash, cursor))),
            )


def _crowd(bench, url, token, admin):
    seconds = bench.size(10, small=2)
    end = time.monotonic() + seconds

    def ask(_):
        answered = 0
        with _connect(url, token) as db:
            while time.monotonic() < end:
                if db.execute("SELECT count(*) FROM raw.busy").fetchone() != (1000,):
                    raise Invalid("the server miscounted raw.busy")
                answered += 1
        return answered

    with ThreadPoolExecutor(_CLIENTS) as pool:
        answered = sum(pool.map(ask, range(_CLIENTS)))
    reads = "SELECT sum(read_count) FROM system.table_reads WHERE table_name = 'raw.busy'"
    counted = int(admin.sql(reads, "dev")[0][0].as_py())
    bench.note(
        f"{_CLIENTS} connections for {seconds} s",
        f"{answered:,} queries, {counted:,} reads counted",
        target="no error, no lost read",
        met=counted == answered,
    )


def _peak(lake, token, rows):
    """A new server's highest resident memory while it sends that many rows."""
    with _serving(lake) as (_, url, server), _connect(url, token) as db:
        peak = received = 0
        db.pgconn.send_query(f"FROM raw.all_rows WHERE id <= {rows}".encode())
        db.pgconn.set_chunked_rows_mode(50_000)
        db.pgconn.flush()
        while (chunk := db.pgconn.get_result()) is not None:
            peak, received = max(peak, server.memory_info().rss), received + chunk.ntuples
    if received != rows:
        raise Invalid(f"the server sent {received:,} of {rows:,} rows")
    return peak


def measure(bench):
    lake, rows = os.fspath(bench.folder("lake")), bench.size(1_000_000, small=100_000)
    admin = Client(lake)
    for table, size in {"small": 1000, "busy": 1000, "some_rows": rows}.items():
        admin.tables.write_query("dev", f"raw.{table}", _ROWS.format(1, size))
    for part in range(10):
        query = _ROWS.format(part * rows + 1, (part + 1) * rows)
        admin.tables.write_query("dev", "raw.all_rows", query, mode="append" if part else "create")
    token, limited = token_for(admin, "reader", "ADMIN"), token_for(admin, "ana", "ANALYST")
    admin.policies.create_filter("dev", "raw.all_rows", "amount < 50", principal="ana")
    with _serving(lake) as (rest, url, _), _connect(url, token) as db:
        client, small = Client(url=rest, token=token), "SELECT count(*) FROM raw.small"
        _compare(
            bench,
            "a small query",
            lambda: db.execute(small).fetchone()[0],
            "REST",
            lambda: client.sql(small, "dev")[0][0].as_py(),
            20 * bench.repeat,
            times=1.5,
        )
        _against_postgres(bench, db, rows)
        _crowd(bench, url, token, admin)
        with _connect(url, limited) as governed:
            sql = "SELECT sum(amount) FROM raw.all_rows WHERE id < 5000"
            _compare(
                bench,
                f"a sum of 5,000 of {10 * rows:,} rows under a row filter",
                lambda: governed.execute(sql).fetchone(),
                "with no policy",
                lambda: db.execute(f"{sql} AND amount < 50").fetchone(),
                5 * bench.repeat,
            )
    half, whole = _peak(lake, token, 5 * rows), _peak(lake, token, 10 * rows)
    bench.note(
        f"the server's memory while sending {10 * rows:,} rows",
        f"{whole / MIB:,.0f} MiB",
        against=f"half as many: {half / MIB:,.0f} MiB",
        ratio=f"{whole / half:.2f}x",
        target="within 1.2x",
        met=whole <= 1.2 * half,
    )
