"""Lakana works once installed, away from its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import Project

ROOT = Path(__file__).parents[2]
SHIPPED = ("lakana", "system_tables", "pyproject.toml", "README.md", "LICENSE", ".gitignore")
OFFLINE = ("--offline", "--no-cache", "--no-build-isolation", "--python", sys.executable)


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.docs
def test_init_and_build_work_from_an_installed_copy(tmp_path, origin):
    source, site = tmp_path / "source", tmp_path / "site"
    repository = Project(source, None).remove("lakana.yaml")
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    if origin == "wheel":
        subprocess.check_call([*uv, "build", "--wheel", *OFFLINE, source])
        (package,) = (source / "dist").glob("*.whl")
    else:
        repository.commit()
        package = f"lakana @ git+{source.as_uri()}"
    subprocess.check_call([*uv, "pip", "install", "--no-deps", "--target", site, *OFFLINE, package])
    shutil.rmtree(source)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *command], env=environment, text=True)

    found = run("-c", "import lakana, system_tables as s; print(lakana.__file__, s.__file__)")
    assert found.count(str(site)) == 2
    for command in (["init"], ["build"], ["report"]):
        run(site / "bin/lakana", *command)
    assert "42.50" in run(site / "bin/lakana", "sql", "FROM reports.revenue")
    assert (site / "lakana/py.typed").exists()
