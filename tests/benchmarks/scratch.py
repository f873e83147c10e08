"""What is kept between runs: the peers' environments and the TPC-H data."""

import fcntl
import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SCRATCH = REPOSITORY / ".scratch" / "bench"
TPCH_TABLES = ("lineitem", "orders", "customer", "nation")

# dbt-core 1.12 and later download a binary at install.
_REQUIREMENTS = {
    "dbt": ("dbt-core<1.12", "dbt-duckdb", "duckdb"),
    "sqlmesh": ("sqlmesh", "duckdb"),
    "pyiceberg": (f"pyiceberg=={importlib.metadata.version('pyiceberg')}", "pyarrow", "sqlalchemy"),
    "dlt": ("dlt", "sqlalchemy", "connectorx", "psycopg2-binary", "pyarrow", "pandas"),
    "tpchgen": ("tpchgen-cli",),
    "typer": ("typer",),
}
_used = set()


def _cached(name, recipe, make):
    """The marker is written last, so a folder that was left half made is made again."""
    folder, marker = SCRATCH / name, SCRATCH / name / ".made"
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with open(SCRATCH / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists() or marker.read_text() != recipe:
            print(f"making {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            marker.write_text(recipe)
    return folder


def program(environment, name):
    """The path of a program in a scratch environment, which is installed on first use."""
    requirements = _REQUIREMENTS[environment]

    def install(folder):
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "-p", sys.executable, folder], check=True)
        command = [*uv, "pip", "install", "--compile-bytecode", "-p", folder, *requirements]
        subprocess.run(command, check=True)

    _used.add(environment)
    return _cached(environment, " ".join(requirements), install) / "bin" / name


def tpch(scale):
    """A folder with one Parquet file for each of `TPCH_TABLES`."""
    arguments = ["parquet", "--quiet", "-s", str(scale), "--tables", ",".join(TPCH_TABLES)]

    def generate(folder):
        subprocess.run([program("tpchgen", "tpchgen-cli"), *arguments, "-o", folder], check=True)

    return _cached(f"tpch-{scale}", " ".join(arguments), generate)


def versions():
    """One line for each environment that this run used."""
    for environment in sorted(_used):
        path = [str(site) for site in (SCRATCH / environment).glob("lib/*/site-packages")]
        found = {d.name.lower(): d.version for d in importlib.metadata.distributions(path=path)}
        names = [line.split("<")[0].split("=")[0] for line in _REQUIREMENTS[environment]]
        yield ", ".join(f"{name} {found[name]}" for name in names)
