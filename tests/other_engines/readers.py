"""Other engines, run by the Python of their own environment: `readers.py ENGINE JOB.json`.

A job has `options` and `queries`. In a query `{table}` stands for the table at `location`. Each
result goes to the Parquet file `out`, and a failure to a text file beside it.
"""

import glob
import importlib
import json
import shutil
import sys
from pathlib import Path


def spark(options):
    """It reads through Lakana's REST catalog, and writes in a Hadoop catalog named `theirs`."""
    import snowpark_connect_deps_iceberg as packaged
    from pyspark.sql import SparkSession

    (jar,) = Path(packaged.__path__[0]).glob("jars/iceberg-spark-runtime-3.5_2.12-*.jar")
    catalogs = {"theirs": {"type": "hadoop", "warehouse": options["warehouse"]}}
    for environment in ("dev", "clone"):
        catalogs[environment] = {"type": "rest", "warehouse": environment, **options["rest"]}
    settings = {
        "spark.driver.extraClassPath": str(jar),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    }
    for name, properties in catalogs.items():
        settings[f"spark.sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
        settings |= {f"spark.sql.catalog.{name}.{k}": value for k, value in properties.items()}
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")

    def run(query, out):
        table = query.get("name", "")
        if query.get("snapshot"):
            table += f" VERSION AS OF {query['snapshot']}"
        result = session.sql(query["sql"].replace("{table}", table))
        if not result.columns:
            return Path(out).touch()
        result.coalesce(1).write.parquet(out + ".d")
        return shutil.move(*glob.glob(out + ".d/*.parquet"), out)

    return run


def duckdb(_):
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "httpfs", "iceberg"):
        package = importlib.import_module(f"duckdb_extension_{name}")
        (extension,) = Path(package.__path__[0]).rglob("*.duckdb_extension")
        connection.execute(f"LOAD '{extension}'; SET TimeZone = 'UTC'")

    def run(query, out):
        at = f", snapshot_from_id = {query['snapshot']}" if query.get("snapshot") else ""
        sql = query["sql"].replace("{table}", f"iceberg_scan('{query['location']}'{at})")
        connection.execute(f"COPY ({sql}) TO '{out}'")

    return run


def clickhouse(_):
    from chdb.session import Session

    session = Session(f":memory:?user_files_path={Path.cwd()}")
    session.query("SET session_timezone = 'UTC', output_format_parquet_string_as_string = 0")

    def run(query, out):
        folder, _, file = query["location"].rpartition("/metadata/")
        table = f"icebergLocal('{folder}/', SETTINGS iceberg_metadata_file_path='metadata/{file}')"
        at = f" SETTINGS iceberg_snapshot_id = {query['snapshot']}" if query.get("snapshot") else ""
        result = session.query(query["sql"].replace("{table}", table) + at, "Parquet")
        Path(out).write_bytes(result.bytes())

    return run


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[2]).read_text())
    run = {"spark": spark, "duckdb": duckdb, "clickhouse": clickhouse}[sys.argv[1]](job["options"])
    for query in job["queries"]:
        try:
            run(query, query["out"])
        except Exception as error:
            Path(query["out"] + ".error").write_text(str(error))
