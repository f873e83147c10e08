"""Two Sparks for the whole suite: this process's own session, and a cluster behind Connect."""

import shlex

import pytest

from lakana.builders.spark import connection
from lakana.engines.watchdog import Watchdog
from tests.builders.spark import cluster as standalone
from tests.builders.spark import comparison, edges

_LOCAL = [
    *("--master", "local[2]", "--driver-memory", "1g"),
    *("--driver-java-options", standalone.CHEAP_JVM, "--conf", "spark.sql.shuffle.partitions=2"),
]


@pytest.fixture
def local_session(monkeypatch):
    import pyspark.sql.types  # noqa: F401 (fail here, and plainly, without the extra)

    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", shlex.join([*_LOCAL, "pyspark-shell"]))
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)


@pytest.fixture
def on_spark(project, local_session):
    """A project whose assets run on a local session."""
    return project.config(defaults={"engine": "spark", "retries": 0})


@pytest.fixture
def seed():
    return 0


@pytest.fixture
def engines(local_session, seed, tmp_path):
    with connection.job(None, Watchdog(1)) as job:
        yield comparison.Engines(job.spark, edges.table(120, seed), tmp_path)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_endpoint):
    with standalone.running(tmp_path_factory.mktemp("cluster"), s3_endpoint) as running:
        yield running
