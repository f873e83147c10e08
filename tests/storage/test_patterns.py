"""Patterns match what `glob` matches, but a folder that cannot be read is never an empty one."""

import errno
import glob
import os

import pytest

from lakana.storage import patterns


@pytest.mark.parametrize(
    "pattern",
    [
        "**",
        "**/*.csv",
        "*/b.csv",
        "d/**/[bc].*",
        "[[]x]/*",
        ".*",
        "a.csv",
        "a.csv/*",
        "no/*",
        "*/e/*",
    ],
)
def test_the_files_are_those_of_glob(tmp_path, pattern):
    for name in ("a.csv", ".h.csv", "d/b.csv", "d/e/c.csv", "d/e/c.txt", ".g/b.csv", "[x]/b.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("d")
    ours, theirs = patterns.matching(f"{tmp_path}/", pattern), glob.glob(pattern, recursive=True)
    assert sorted(filter(os.path.isfile, ours)) == sorted(filter(os.path.isfile, theirs))


def test_a_folder_that_cannot_be_read_fails_the_read(project, client, monkeypatch):
    project.config(sources=["in"]).file("assets/raw/files.yaml", "load: {from: in}")
    project.file("in/a/1.csv", "n\n1\n").file("in/b/2.csv", "n\n2\n").build()
    everything = f"{project.path}/in/*/*.csv"
    client.tables.create_external(None, "raw.outside", location=everything, format="csv")

    def closed(path, scandir=os.scandir):
        """Root can read any folder, so its mode will not do."""
        if str(path).rstrip("/").endswith("/in/b"):
            raise OSError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", closed)
    task = project.run("--full-refresh").task("raw.files")
    assert "in/b/: Permission denied" in task.error_message
    assert project.rows("SELECT n FROM raw.files ORDER BY n") == [(1,), (2,)]
    assert "Permission denied" in project.error("sql", "FROM raw.outside").message
