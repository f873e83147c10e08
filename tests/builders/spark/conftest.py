"""Two Sparks for the whole suite: this process's own session, and a cluster behind Connect."""

import os
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

SMALL = [
    *("--driver-memory", "700m", "--conf", "spark.sql.shuffle.partitions=2"),
    *("--driver-java-options", "-XX:TieredStopAtLevel=1"),
]


@pytest.fixture
def on_spark(project, monkeypatch):
    """A project whose assets run on a local session."""
    import pyspark.sql.types  # noqa: F401 (fail here, and plainly, without the extra)

    arguments = ["--master", "local[2]", *SMALL, "pyspark-shell"]
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", " ".join(arguments))
    return project.config(defaults={"engine": "spark", "retries": 0})


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The address of a Spark Connect server whose two executors are processes of their own."""
    import pyspark

    home, folder = Path(pyspark.__file__).parent, tmp_path_factory.mktemp("cluster")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.executor.memory": "512m",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
    }
    command = [
        *(home / "bin/spark-submit", "--master", "local-cluster[2,1,512]", *SMALL),
        *(part for name, value in settings.items() for part in ("--conf", f"{name}={value}")),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
    ]
    env = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}
    with (
        open(folder / "log", "wb") as log,
        psutil.Popen(
            command, cwd=folder, env=os.environ | env, stdout=log, stderr=subprocess.STDOUT
        ) as server,
    ):
        try:
            while not _listens(port):
                assert server.poll() is None, (folder / "log").read_text()[-3000:]
                time.sleep(0.5)
            yield f"sc://127.0.0.1:{port}"
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
