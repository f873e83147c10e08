"""Five million rows from PostgreSQL, against its driver writing Parquet, and against dlt."""

import json
import shutil
import sys

from tests.benchmarks import scratch
from tests.benchmarks.contenders import duckdb_checksums, lakana_checksums
from tests.benchmarks.harness import LAKANA, Contender, ask, saved, write
from tests.support.databases import Postgres

_TABLE = """CREATE TABLE orders AS SELECT n::bigint AS id, (n * 31 % 100000)::int AS customer,
    (n % 99991 / 100.0)::numeric(12,2) AS amount, md5(n::text) AS reference,
    timestamptz '2026-01-01 00:00+00' + n * interval '1 second' AS at FROM generate_series(1, {}) n;
    VACUUM orders"""
_DRIVER = """import sys, adbc_driver_postgresql.dbapi as driver, pyarrow.parquet as parquet
with driver.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    cursor.execute("SELECT * FROM orders")
    rows = cursor.fetch_record_batch()
    with parquet.ParquetWriter("orders.parquet", rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write_batch(batch)
"""
_DLT = """import os, sys, dlt
from dlt.sources.sql_database import sql_table
url = sys.argv[1].replace("postgresql:", "postgresql+psycopg2:")
files = dlt.destinations.filesystem(os.path.abspath("out/files"))
pipeline = dlt.pipeline("bench", "out/state", destination=files, dataset_name="raw")
pipeline.run(sql_table(url, "orders", backend="connectorx"), loader_file_format="parquet")
"""


def _holds(pattern):
    columns = "id::BIGINT id, customer::INT customer, amount::DECIMAL(12,2) amount, reference, "
    source = f"""(SELECT {columns} "at"::TIMESTAMPTZ "at" FROM '{pattern}')"""
    return lambda _: duckdb_checksums({"raw.orders": source})


def measure(bench):
    count, env = bench.size(5_000_000, small=100_000), {"LAKANA_SECRET_KEY": "bench"}
    ours, bare, other = map(bench.folder, ("lakana", "driver", "dlt"))
    with Postgres() as server:
        server.sql(_TABLE.format(count))
        asset = "database: {secret: db, table: orders}"
        write(ours, {"lakana.yaml": "repo: bench", "assets/raw/orders.yaml": asset})
        secret = json.dumps({"url": (url := server.url())})
        ask(ours, "secret", "create", "db", "--values-stdin", env=env, stdin=secret)
        contenders = [
            Contender(
                *("lakana", [LAKANA, "build"], ours, saved(ours / ".lakana")),
                *(lambda _: lakana_checksums(ours, ["raw.orders"]), env),
            ),
            Contender(
                *("the driver", [sys.executable, "-c", _DRIVER, url], bare),
                results=_holds(bare / "orders.parquet"),
            ),
        ]
        if bench.peers:
            dlt = Contender(
                *(
                    "dlt with ConnectorX",
                    [scratch.program("dlt", "python"), "-c", _DLT, url],
                    other,
                ),
                lambda: shutil.rmtree(other / "out", ignore_errors=True),
                _holds(other / "out/files/raw/orders/*.parquet"),
                {"RUNTIME__DLTHUB_TELEMETRY": "false"},
            )
            contenders.append(dlt)
        lakana, driver, *peers = bench.race(*contenders)
    what = f"{count:,} rows from PostgreSQL"
    bench.within(what, lakana, driver, 1.5)
    bench.faster(what, lakana, peers, 1)
    peak = lakana.peak_bytes / 2**20
    bench.note("its memory", f"{peak:.0f} MiB", target="under 512 MiB", met=peak < 512)
