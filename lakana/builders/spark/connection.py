"""The process's one Spark session, and a task's use of it: interruptible, with Lakana's errors."""

import atexit
import logging
import os
import re
import shutil
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lakana import clock
from lakana.engines.failures import EngineError
from lakana.engines.threads import start_thread
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError, Unavailable, ValidationError

_CONNECT_SECONDS = 5
_SQL_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.analyzer.maxIterations": "2000",  # each CTE of a chain takes a few
    # A subquery is wrong only where it meets a lambda's parameter, which both dialects refuse.
    "spark.sql.analyzer.allowSubqueryExpressionsInLambdasOrHigherOrderFunctions": "true",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.fieldId.read.enabled": "true",
    "spark.sql.parquet.fieldId.write.enabled": "true",
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
_LOCAL_SETTINGS = {
    "spark.app.name": "lakana",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
}
_sessions: dict[str | None, Any] = {}
_lock = threading.Lock()


class Job:
    """What one task does on Spark. Its views are its own, and go when it ends."""

    def __init__(self, spark: Any) -> None:
        self.spark = spark
        self.views: list[str] = []

    def view(self, frame: Any, name: str | None = None) -> str:
        self.views.append(name := name or f"lakana_{clock.new_id()}")
        frame.createTempView(name)
        return name


@contextmanager
def job(remote: str | None, watchdog: Watchdog) -> Iterator[Job]:
    spark, tag = _session(remote), f"lakana-{clock.new_id()}"
    running = Job(spark)
    if remote:
        add, cancel, remove = spark.addTag, spark.interruptTag, spark.removeTag
    else:  # a local session's own tags can be interrupted only by the thread that added them
        context = spark.sparkContext
        add, cancel, remove = context.addJobTag, context.cancelJobsWithTag, context.removeJobTag
    add(tag)
    try:
        # On a thread, as the watcher must not wait for a cluster that has stopped answering.
        with watchdog.interruptible(lambda: start_thread(lambda: cancel(tag))):
            yield running
    except LakanaError:
        raise
    except Exception as error:
        watchdog.check()
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise
        explained = _explained(error)
        if isinstance(explained, Unavailable):
            running.views.clear()
            if remote:
                _sessions.pop(remote, None)
        raise explained from None
    finally:
        with suppress(Exception):
            remove(tag)
            for view in running.views:
                spark.catalog.dropTempView(view)


def _session(remote: str | None) -> Any:
    with _lock:
        if remote not in _sessions:
            warnings.filterwarnings("ignore", "PySpark .* pandas")  # no frame passes through it
            try:
                spark = _connected(remote) if remote else _local()
            except ImportError:
                raise ValidationError(
                    "engine: spark needs pyspark. Install Lakana with its `spark` extra."
                ) from None
            # pyspark would print each failed query, with any value that it quotes.
            for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
                logging.getLogger(name).disabled = True
            _sessions[remote] = spark
        return _sessions[remote]


def _local() -> Any:
    from pyspark.sql import SparkSession

    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise ValidationError(
            "A local Spark session needs Java 17 or later. Install it, or set LAKANA_SPARK__REMOTE."
        )
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    # Spark recurses over a long sum or chain of CTEs. A size of the user's comes later, and wins.
    os.environ["SPARK_SUBMIT_OPTS"] = f"-Xss16m {os.environ.get('SPARK_SUBMIT_OPTS', '')}"
    warehouse = tempfile.mkdtemp(prefix="lakana-spark-")
    atexit.register(shutil.rmtree, warehouse, ignore_errors=True)
    settings = {**_LOCAL_SETTINGS, **_SQL_SETTINGS, "spark.sql.warehouse.dir": warehouse}
    try:
        return _without_faulty_rule(SparkSession.builder.config(map={**settings}).getOrCreate())
    except Exception as error:
        raise ValidationError(
            f"Spark did not start ({_first_line(error)}). Check Java and PYSPARK_SUBMIT_ARGS."
        ) from None


def _connected(remote: str) -> Any:
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession

    try:
        address = DefaultChannelBuilder(remote)
    except ValueError:
        raise ValidationError(
            "LAKANA_SPARK__REMOTE is not an address. Write it like sc://host:15002."
        ) from None
    try:
        with address.toChannel() as channel:  # pyspark itself would try for ten minutes
            grpc.channel_ready_future(channel).result(_CONNECT_SECONDS)
        os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"  # how pyspark.sql.functions knows
        spark = SparkSession(address)
        # Left to pyspark, it closes once gRPC's threads have ended, and may wait for them for ever.
        atexit.register(spark.client.close)
        for name, value in _SQL_SETTINGS.items():
            spark.conf.set(name, value)
        return _without_faulty_rule(spark)
    except Exception as error:
        # The rest of the address may hold a token.
        is_silent = isinstance(error, grpc.FutureTimeoutError)
        cause = f"no answer in {_CONNECT_SECONDS} s" if is_silent else type(error).__name__
        raise Unavailable(
            f"Spark at {address.endpoint} cannot be reached ({cause}). "
            "Check the cluster and LAKANA_SPARK__REMOTE, then try again."
        ) from None


def _without_faulty_rule(spark: Any) -> Any:
    """This rule fails on a correlated subquery that is selected from a UNION or a ROLLUP."""
    setting = "spark.sql.optimizer.excludedRules"
    rule = "org.apache.spark.sql.catalyst.optimizer.PushProjectionThroughUnion"
    spark.conf.set(setting, ",".join(filter(None, (spark.conf.get(setting, ""), rule))))
    return spark


def _explained(error: Exception) -> LakanaError:
    text, said = str(error), _first_line(error)
    if "S3AFileSystem not found" in text or "No FileSystem for scheme" in text:
        return ValidationError(
            "This Spark cannot reach S3. Give it the hadoop-aws package and credentials."
        )
    lost = "RETRIES_EXCEEDED|StatusCode.UNAVAILABLE|INVALID_HANDLE|ExecutorLostFailure|FetchFailed"
    if found := re.search(lost, text):
        return Unavailable(f"Spark was lost ({found[0]}). Check the cluster, then try again.")
    if "StackOverflowError" in text or "FAILED_TO_PARSE_TOO_COMPLEX" in text:
        return EngineError(
            "The query is too deep for Spark. Split it, or give Spark's driver a larger -Xss."
        )
    if "DIVIDE_BY_ZERO" in said:  # its own advice is in Spark's SQL
        return EngineError("Division by zero. Divide by nullif(x, 0) to get NULL instead.")
    if "PATH_NOT_FOUND" in text or "FILE_NOT_EXIST" in text:
        return EngineError(f"Spark: {said} Its driver and executors must see the lake's paths.")
    if type(error).__name__ in ("AnalysisException", "ParseException"):
        return EngineError(f"Spark: {said}")
    return EngineError(f"Spark: {said}", "Spark failed. Its text may quote the data.")


def _first_line(error: Exception) -> str:
    """The innermost cause that Spark has a name for, without its plan and its stack."""
    named = re.findall(r"\[[A-Z_.]{8,}\] .*", str(error))
    line = named[-1] if named else " ".join(str(error).splitlines()[:2])
    return re.sub(r" SQLSTATE: \w+.*", "", line)[:500]
