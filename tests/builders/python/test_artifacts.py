"""Artifacts: numbered versions of the files that a Python asset made."""

import pytest

from lakana.errors import LakanaError, NotFound, PermissionDenied, ValidationError
from lakana.tables import artifacts
from tests.support.python_assets import python, succeeded

ONE_FILE = "path = out / 'model.bin'\npath.write_text({!r})\nreturn path"
FOLDER = """
(out / "é [1]").mkdir()
(out / "é [1]" / "big").write_bytes(bytes(range(256)) * 20000)
(out / "empty").touch()
return out
"""
CONTENTS = {"empty": b"", "é [1]/big": bytes(range(256)) * 20000}


def artifact(project, name, body):
    return python(project, name, body, head="out = lakana.output_dir()", output="artifact")


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_each_run_stores_a_version_and_a_reader_gets_its_path(project, s3_lake, cli, tmp_path):
    body = "return pa.table({'weight': [int(model.read_text())]})"
    python(project, "ml.scores", body, "model", inputs={"model": "ml.model"})
    succeeded(artifact(project, "ml.model", ONE_FILE.format("1")).build())
    succeeded(artifact(project, "ml.model", ONE_FILE.format("22")).build("--atomic"))
    assert artifact(project, "ml.model", "(out / 'half').touch()\n1 / 0").build().status == "failed"

    assert project.rows("FROM ml.scores") == [(22,)]
    assert cli.json("table", "get", "ml.model").kind == "ARTIFACT"
    assert [(a.name, a.version) for a in cli.json("artifact", "list")] == [("ml.model", 2)]
    versions = cli.json("artifact", "list", "ml.model")
    assert [(a.version, a.size_bytes) for a in versions] == [(2, 2), (1, 1)]
    assert "ml.model" in cli("artifact", "list").expect(0).stdout
    for flags, text in ((["--version", "1"], b"1"), ([], b"22")):
        cli("artifact", "download", "ml.model", tmp_path / "got", *flags).expect(0)
        assert contents(tmp_path / "got") == {"model.bin": text}


def test_a_folder_is_downloaded_whole_by_those_who_may(project, any_client, tmp_path):
    succeeded(artifact(project, "ml.report", FOLDER).asset("ml.t", "SELECT 1 AS id").build())
    got = any_client.artifacts.download(None, "ml.report", tmp_path / "got")
    assert (got.version, sorted(got.files)) == (1, sorted(CONTENTS))
    assert contents(tmp_path / "got") == CONTENTS

    any_client.principals.create("visitor")
    visitor = any_client.as_(any_client.tokens.issue("visitor", "laptop").token)
    (linked := tmp_path / "linked").mkdir()
    (linked / "é [1]").symlink_to(tmp_path / "shop")
    for who, name, version, error, message in (
        (any_client, "ml.report", 2, NotFound, "no version 2"),
        (any_client, "ml.reprot", None, NotFound, "ml.report"),
        (any_client, "ml.t", None, ValidationError, "not an artifact"),
        (any_client, "ml.report", None, ValidationError, "symbolic link"),
        (visitor, "ml.report", None, PermissionDenied, "READ_TABLE"),
    ):
        with pytest.raises(error, match=message):
            who.artifacts.download(None, name, linked, version=version)
    with pytest.raises(ValidationError, match="is a file"):
        any_client.artifacts.download(None, "ml.report", "lakana.yaml")
    assert [file.name for file in linked.iterdir()] == ["é [1]"]
    assert not (tmp_path / "shop" / "big").exists()


def test_a_version_that_was_changed_in_storage_is_not_written(project, client, tmp_path):
    succeeded(artifact(project, "ml.model", ONE_FILE.format("1")).build())
    data, index = sorted(tmp_path.glob("lake/**/artifacts/*/*"))
    index.write_text(index.read_text().replace("model.bin", "../model.bin"))
    with pytest.raises(ValidationError, match="outside"):
        client.artifacts.download(None, "ml.model", tmp_path / "got")
    data.write_text("2")
    with pytest.raises(LakanaError, match="damaged"):
        client.artifacts.download(None, "ml.model", tmp_path / "got")
    assert not contents(tmp_path / "got") and not (tmp_path / "model.bin").exists()


def test_what_is_not_files_under_the_output_folder_is_refused(project, client):
    cases = {
        "none": ("pass", "an artifact's returns a path"),
        "outside": ("return out / '..' / 'project'", "outside lakana.output_dir()"),
        "absent": ("return 'model.bin'", "output_dir()/model.bin, and there is no file"),
        "link": ("(out / 'l').symlink_to(__file__)\nreturn out", "is a symbolic link"),
    }
    for name, (body, _) in cases.items():
        artifact(project, f"ml.{name}", body)
    run = project.build()
    for name, (_, message) in cases.items():
        assert message in run.task(f"ml.{name}").error_message
    assert client.artifacts.list(None) == []


def test_a_long_history_is_found_whole(tmp_path):
    (file := tmp_path / "model").touch()
    home, latest = tmp_path / "artifacts", None
    for _ in range(105):
        given = {"run_id": "run", "is_one_file": True, "previous": latest}
        latest = artifacts.store(str(home), "stage", {"model": file}, **given)
    assert [version.number for version in artifacts.versions(latest, 1)] == list(range(105, 0, -1))
    assert sorted(artifacts.locations(latest, 1)) == sorted(map(str, home.glob("*/*")))
