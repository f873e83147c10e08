"""A project with a uv.lock runs its assets in an environment of its own."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.python_assets import logged, python, succeeded

UV = shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))


def wheel(folder, name, code):
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", code)
        info = f"{name}-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")


@pytest.mark.skipif(not UV, reason="needs uv")
def test_the_locked_packages_are_installed_once_and_lakana_never(project, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("PATH", os.path.dirname(UV), prepend=os.pathsep)
    (wheels := tmp_path / "wheels").mkdir()
    wheel(wheels, "rates", "RATE = 7")
    wheel(wheels, "lakana", "raise SystemExit('a namesake')")
    project.file(
        "pyproject.toml",
        '[project]\nname = "shop"\nversion = "1"\ndependencies = ["rates", "lakana"]\n'
        f'[tool.uv]\nno-index = true\nfind-links = ["{wheels}"]\n',
    )
    subprocess.run([UV, "lock", "--quiet", "--python", sys.executable], check=True)
    body = """
        assert importlib.util.find_spec("pytest") is None
        return lakana.Client().sql(f"SELECT {rates.RATE} AS rate")
    """
    python(project, "s.t", body, head="import importlib.util, rates")
    assert any("rates==1.0" in line for line in logged(succeeded(project.build())))
    assert project.rows("FROM s.t") == [(7,)]
    installed = tmp_path.glob(".cache/lakana/**/site-packages/*.dist-info")
    assert [package.name for package in installed] == ["rates-1.0.dist-info"]
    assert len(logged(succeeded(project.run()))) == 1

    run = project.file("uv.lock", "not a lock").build()
    assert "uv could not install" in run.task("s.t").error_message
    assert any("uv.lock" in line for line in logged(run)[:-1])


def test_uv_is_found_under_a_bare_path_and_a_missing_one_is_named(project, monkeypatch, tmp_path):
    python(project, "s.t", "pass").file("uv.lock", "").file("pyproject.toml", "").deploy()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert "uv could not install" in project.run().task("s.t").error_message
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert "no `uv` on its PATH" in project.run().task("s.t").error_message
