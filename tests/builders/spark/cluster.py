"""A standalone Spark on loopback: a master, two workers, and a Connect server as the driver."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.ports import free_ports
from tests.support.s3_server import CREDENTIALS
from tests.support.waiting import until

CHEAP_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=240m"
TOOLS = Path(__file__).parents[3] / ".venv/spark"
_JARS = ("hadoop-aws-3.3.1.jar", "aws-java-sdk-bundle-1.11.901.jar")
_CONNECT = "org.apache.spark.sql.connect.service.SparkConnectServer"


@dataclass(frozen=True)
class Cluster:
    address: str
    log: Path
    """The driver's."""
    servers: list

    def processes(self):
        return [each for server in self.servers for each in (server, *server.children(True))]

    def executors(self):
        children = (child for worker in self.servers[1:3] for child in worker.children())
        return [child for child in children if child.name() == "java"]


@contextlib.contextmanager
def running(folder, s3_endpoint):
    import pyspark

    home, (master_port, connect_port) = Path(pyspark.__file__).parent, free_ports(2)
    master, servers = f"spark://127.0.0.1:{master_port}", []
    # Spark has no setting that turns the pages of a master or a worker off.
    local = ["--host", "127.0.0.1", "--webui-port", "0"]
    variables = {
        "PATH": os.environ["PATH"],
        "JAVA_HOME": os.environ.get("JAVA_HOME", ""),
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_DAEMON_MEMORY": "700m",
        "SPARK_DAEMON_JAVA_OPTS": f"{CHEAP_JVM} -Dspark.master.rest.enabled=false "
        "-Dspark.ui.killEnabled=false",
        **CREDENTIALS,
    }

    def start(name, ready, program, *arguments):
        with open(log := folder / f"{name}.log", "wb") as output:
            options = {"cwd": folder, "env": variables, "stdout": output, "stderr": output}
            command = [home / "bin" / program, *map(str, arguments)]
            servers.append(psutil.Popen(command, stdin=subprocess.DEVNULL, **options))
        until(lambda: ready in log.read_text() or servers[-1].poll() is not None, 600)
        assert ready in log.read_text(), log.read_text()[-3000:]
        return log

    try:
        deploy = "org.apache.spark.deploy"
        start(
            "master",
            "ALIVE",
            "spark-class",
            f"{deploy}.master.Master",
            *local,
            "--port",
            master_port,
        )
        for name in ("first", "second"):
            size = ["--cores", 1, "--memory", "700m", "--work-dir", folder / name]
            start(
                name,
                "registered with",
                "spark-class",
                f"{deploy}.worker.Worker",
                *local,
                *size,
                master,
            )
        settings = _settings(connect_port, s3_endpoint).items()
        given = [part for name, value in settings for part in ("--conf", f"spark.{name}={value}")]
        arguments = ["--master", master, *given, "--class", _CONNECT, "spark-internal"]
        log = start("driver", "Connect server started", "spark-submit", *arguments)
        yield Cluster(f"sc://127.0.0.1:{connect_port}", log, servers)
    finally:
        for server in servers:
            with contextlib.suppress(psutil.NoSuchProcess):
                server.suspend()  # or a worker would start another executor
                for process in (*server.children(recursive=True), server):
                    process.kill()
            server.wait()


def _settings(port, s3_endpoint):
    jars = [TOOLS / "sagemaker_pyspark/jars" / name for name in _JARS]
    assert all(jar.exists() for jar in jars), "Run make test-spark-long, which installs them."
    s3 = {
        "endpoint": s3_endpoint,
        "endpoint.region": CREDENTIALS["AWS_DEFAULT_REGION"],
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": CREDENTIALS["AWS_ACCESS_KEY_ID"],
        "secret.key": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
        # This hadoop-aws is older than Spark's Hadoop, whose defaults have units that it lacks.
        "threads.keepalivetime": 60,
        "connection.establish.timeout": 30_000,
        "connection.timeout": 200_000,
        "multipart.purge.age": 86_400,
    }
    return {
        "connect.grpc.binding.address": "127.0.0.1",
        "connect.grpc.binding.port": port,
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "sql.shuffle.partitions": 2,
        **{f"{side}.memory": "700m" for side in ("driver", "executor")},
        **{f"{side}.extraJavaOptions": CHEAP_JVM for side in ("driver", "executor")},
        **{
            f"{side}.extraClassPath": os.pathsep.join(map(str, jars))
            for side in ("driver", "executor")
        },
        **{f"hadoop.fs.s3a.{name}": value for name, value in s3.items()},
    }
