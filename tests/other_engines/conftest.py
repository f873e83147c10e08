"""The lake that the engines read, built once, and the way to ask an engine."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import lakana
from tests.other_engines import tables
from tests.support import serving
from tests.support.command_line import CommandLine
from tests.support.project import Project

PYTHON = Path(__file__).parents[2] / ".venv/engines/bin/python"


@dataclass(frozen=True)
class Bench:
    folder: Path
    client: lakana.Client
    server: serving.Server

    def ask(self, engine, queries):
        """Start the engine for these queries. Gives each one's Parquet file, by its key."""
        folder = self.folder / f"{engine}-{len(list(self.folder.iterdir()))}"
        folder.mkdir()
        files = {key: folder / f"{number}.parquet" for number, key in enumerate(queries)}
        rest = {"uri": f"{self.server.url}/iceberg", "token": self.server.token}
        job = {
            "options": {"warehouse": str(self.folder / "theirs"), "rest": rest},
            "queries": [query | {"out": str(files[key])} for key, query in queries.items()],
        }
        (folder / "job.json").write_text(json.dumps(job))
        variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "TZ": "UTC"}
        variables |= {"SPARK_LOCAL_IP": "127.0.0.1", "LANG": "C.UTF-8"}
        command = [PYTHON, Path(__file__).with_name("readers.py"), engine, folder / "job.json"]
        subprocess.run(command, cwd=self.folder, env=variables, check=True)
        return files


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    with pytest.MonkeyPatch.context() as patch, contextlib.closing(CommandLine()) as cli:
        for name in [name for name in os.environ if name.startswith("LAKANA_")]:
            patch.delenv(name)
        patch.setenv("HOME", str(folder))
        patch.setenv("LAKANA_LAKE", lake := str(folder / "lake"))
        client, project = lakana.Client(lake), Project(folder / "shop", cli)
        for number in range(tables.ROUNDS):
            tables.build(project, number)
        tables.write_by_hand(client)
        token = serving.token_for(client, "admin", "ADMIN")
        server = serving.Server(lake, token, folder / "server.log")
    with contextlib.closing(server):
        yield Bench(folder, client, server)
