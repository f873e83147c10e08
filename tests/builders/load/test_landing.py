"""Load assets: each file's rows are in the table once."""

import os
import random
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.proxy import Rule

ASSET = "assets/raw/orders.yaml"
FORGETTING = ("--keep-days", 0, "--keep-last", 1, "--older-than-hours", 0)


@pytest.fixture
def landing(project):
    """Writes the asset. Keys of `load` are given as `load={...}`."""

    def declare(load=None, **keys):
        settings = {"load": {"from": "landing/**/*.csv", **(load or {})}, **keys}
        return project.config(sources=["landing"]).file(ASSET, yaml.safe_dump(settings))

    return declare


def task(project, *flags, status="succeeded"):
    (only,) = project.build(*flags).tasks
    assert only.status == status, only.error_message
    return only


def rows(project, columns="id, _file[9:]"):
    return project.rows(f"SELECT {columns} FROM raw.orders ORDER BY ALL")


def files(project):
    return project.rows("SELECT path[9:], status, row_count FROM system.loaded_files ORDER BY 1")


def snapshot(project):
    return project.rows("SELECT snapshot_id FROM system.tables WHERE table_name = 'raw.orders'")


def test_each_run_adds_the_files_that_it_has_not_loaded(landing, outside_rows):
    project = landing({"date_format": "%d/%m/%Y"})
    assert "No file matches 'landing/**/*.csv'" in task(project, status="failed").error_message
    project.file("landing/shop=7/m.csv", "id,day,price,note\n1,01/02/2026,5,\n")
    project.file("landing/.m.csv", "junk").file("landing/~$m.csv", "junk")
    task(project)
    first = snapshot(project)

    project.file("landing/shop=7/m.csv", "id,day,price,note\n1,01/02/2026,5,\n")
    assert task(project).rows_written == 0
    assert snapshot(project) == first

    project.remove("landing/shop=7/m.csv").file("landing/a.csv", "ID;price;note;new\n2;5,25;3;x\n")
    os.utime(project.path / "landing/a.csv", (0, 0))
    assert task(project).rows_written == 1
    assert rows(project, "id, day::TEXT, price::TEXT, note, shop, new, _file") == [
        (1, "2026-02-01", "5.00", None, 7, None, "landing/shop=7/m.csv"),
        (2, None, "5.25", 3, None, "x", "landing/a.csv"),
    ]
    assert files(project) == [("a.csv", "loaded", 1), ("shop=7/m.csv", "loaded", 1)]
    assert task(project).rows_written == 0
    task(project, "--full-refresh")
    assert rows(project) == [(2, "a.csv")]


def test_a_changed_file_is_replaced_refused_or_ignored(landing):
    project = landing().file("landing/a.csv", "id\n1\n2\n").file("landing/b.csv", "id\n3\n")
    task(project)
    before = os.stat(project.path / "landing/a.csv")
    project.file("landing/a.csv", "id\n1\n4\n")
    os.utime(project.path / "landing/a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))

    refused = task(landing({"on_changed": "refuse"}), status="failed")
    assert "changed since: landing/a.csv" in refused.error_message
    task(landing({"on_changed": "ignore"}))
    assert rows(project, "id") == [(1,), (2,), (3,)]
    replaced = task(landing())
    assert (replaced.rows_written, replaced.rows_deleted) == (2, 2)
    assert rows(project) == [(1, "a.csv"), (3, "b.csv"), (4, "a.csv")]


def test_a_renamed_file_is_not_loaded_twice_and_a_copy_warns(landing):
    project = landing({"from": "landing"}).file("landing/a.csv", "id\n1\n")
    task(project)
    (project.path / "landing/a.csv").rename(project.path / "landing/b.csv")
    assert "landing/a.csv as landing/b.csv" in task(project).warnings[0]
    assert (rows(project), files(project)) == ([(1, "b.csv")], [("b.csv", "loaded", 1)])
    assert "same bytes" in task(project.file("landing/c.csv", "id\n1\n")).warnings[0]
    assert rows(project) == [(1, "b.csv"), (1, "c.csv")]


def test_a_row_of_totals_is_a_warning(landing):
    project = landing().file("landing/a.csv", "shop,n\na,1\nb,2\nTotal,3\n")
    assert "look like totals" in task(project).warnings[0]


def test_a_full_disk_is_no_reason_to_skip_a_file(landing, monkeypatch):
    project = landing({"on_bad_file": "skip"}, retries=0).file("landing/a.csv", "id\n1\n")
    project.file("landing/b.csv", "id\r\n2\n")
    with monkeypatch.context() as full:
        opened = Path.open
        full.setattr(
            Path,
            "open",
            lambda path, mode="r", *more, **named: opened(
                Path("/dev/full") if mode == "ab" else path, mode, *more, **named
            ),
        )
        assert "Free some space" in task(project, status="failed").error_message
    task(project)
    assert rows(project) == [(1, "a.csv"), (2, "b.csv")]


BAD = {
    "half.csv": ("id,name\n5,x\n6", "landing/half.csv:3: '6' has 1 values"),
    "quote.csv": ('id,name\n7,"open', "landing/quote.csv:2: a quoted value"),
    "empty.csv": ("", "landing/empty.csv: the file is empty"),
    "type.csv": ("id,name\nseven,x\n", "landing/type.csv:2: 'seven' in column 'id' does not fit"),
    "own.csv": ("id,_file\n8,x\n", "landing/own.csv: The column '_file'"),
}


def test_a_bad_file_publishes_nothing_or_is_skipped_until_it_changes(landing):
    project = landing().file("landing/a.csv", "id,name\n1,x\n")
    task(project)
    project.file("landing/b.csv", "id,name\n2,y\n")
    for name, (content, message) in BAD.items():
        project.file(f"landing/{name}", content)
        assert message in task(project, status="failed").error_message
        project.remove(f"landing/{name}")
    assert files(project) == [("a.csv", "loaded", 1)]

    for name, (content, _) in BAD.items():
        project.file(f"landing/{name}", content)
    (warning,) = task(landing({"on_bad_file": "skip"})).warnings
    assert all(name in warning for name in BAD)
    assert "seven" not in warning
    assert {path for path, status, _ in files(project) if status == "skipped"} == set(BAD)
    before = snapshot(project)
    assert task(project).warnings
    assert snapshot(project) == before

    task(project.file("landing/half.csv", "id,name\n5,x\n6,y\n").file("landing/a.csv", 'id\n"'))
    assert rows(project) == [(1, "a.csv"), (2, "b.csv"), (5, "half.csv"), (6, "half.csv")]
    task(project.file("landing/a.csv", "id\n9\n"))
    assert rows(project, "id") == [(2,), (5,), (6,), (9,)]


def test_a_mended_file_gives_exactly_its_rows(landing):
    project = landing().file("landing/a.csv", "id,name\n1,x\n")
    task(project)
    for name, (content, _) in BAD.items():
        project.file(f"landing/{name}", content)
    task(project, status="failed")
    for number, name in enumerate(BAD, 2):
        project.file(f"landing/{name}", f"id,name\n{number},x\n")
    (loop := project.path / "landing/loop.csv").symlink_to("loop.csv")
    assert "loop.csv cannot be read" in task(project, status="failed").error_message
    loop.unlink()
    task(project)
    assert rows(project) == list(enumerate(["a.csv", *BAD], 1))


@pytest.fixture
def meanwhile(monkeypatch):
    """By a file's name, what someone else does to it between the listing and the reading."""
    acts, copy = {}, shutil.copyfile

    def late(source, target):
        acts.pop(Path(source).name, id)(Path(source))
        return copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", late)
    return acts


def test_a_file_that_vanishes_or_grows_while_it_is_read_is_left_to_the_next_run(landing, meanwhile):
    project = landing().file("landing/a.csv", "id\n1\n").file("landing/b.csv", "id\n2\n")
    project.file("landing/c.csv", "id\n3")
    meanwhile |= {"b.csv": Path.unlink, "c.csv": lambda path: path.write_text("id\n30\n")}
    assert "next run: landing/b.csv, landing/c.csv" in task(project).warnings[0]
    assert (rows(project), files(project)) == ([(1, "a.csv")], [("a.csv", "loaded", 1)])

    meanwhile["a.csv"] = Path.unlink
    task(project.file("landing/b.csv", "id\n2\n").file("landing/a.csv", "id\n9\n"))
    assert rows(project) == [(1, "a.csv"), (2, "b.csv"), (30, "c.csv")]


def test_a_state_is_not_taken_from_some_of_its_files(landing, meanwhile):
    project = landing(materialize="incremental", unique_key=["id"], delete_missing=True, retries=0)
    task(project.file("landing/1.csv", "id,n\n1,1\n2,1\n3,1\n"))
    project.file("landing/2a.csv", "id,n\n1,2\n").file("landing/2b.csv", "id,n\n")
    meanwhile["2b.csv"] = lambda path: path.write_text("id,n\n2,2\n")
    assert "written: landing/2b.csv" in task(project, status="failed").error_message
    task(project)
    assert rows(project, "id, n") == [(1, 2), (2, 2)]


def test_a_run_writes_only_its_own_part_of_the_record(landing, cli, lake, monkeypatch, tmp_path):
    monkeypatch.setattr("lakana.tables.loaded_files._SMALLEST_LAYER", 1)
    project, folder = landing(), landing().path / "landing"
    for batch in (range(25), range(25, 30)):
        for n in batch:
            project.file(f"landing/{n}.csv", f"id\n{n}\n")
        task(project)
    task(project.file("landing/30.csv", "id\n30\n"))
    sizes = [path.stat().st_size for path in sorted(Path(lake).rglob("*.state"))]
    assert sizes[0] > 3 * sizes[1] > 4 * sizes[2]

    cli("table", "maintain", "--all", *FORGETTING).expect(0)
    assert task(project).rows_written == 0
    (folder / "0.csv").rename(folder / "zero.csv")
    task(project)
    cli("lake", "copy", tmp_path / "copy").expect(0)
    shutil.rmtree(lake)
    monkeypatch.setenv("LAKANA_LAKE", str(tmp_path / "copy"))
    assert task(project.file("landing/0.csv", "id\n31\n")).rows_written == 1
    assert rows(project) == [(0, "zero.csv"), *((n, f"{n % 31}.csv") for n in range(1, 32))]
    assert len(files(project)) == 32


def test_a_failed_check_a_restore_and_a_clone_keep_rows_and_record_together(landing, cli):
    project = landing(checks={"one": {"unique": ["id"]}}).file("landing/a.csv", "id\n1\n")
    task(project)
    ((first,),) = snapshot(project)
    task(project.file("landing/b.csv", "id\n1\n2\n"), status="failed")
    assert files(project) == [("a.csv", "loaded", 1)]
    task(project.file("landing/b.csv", "id\n2\n"), "--atomic")
    cli("table", "restore", "raw.orders", "--snapshot", str(first)).expect(0)
    assert task(project).rows_written == 1
    cli("env", "create", "copy", "--from", "dev").expect(0)
    assert task(project.file("landing/c.csv", "id\n3\n"), "--env", "copy").rows_written == 1
    assert rows(project, "id") == [(1,), (2,)]


def test_new_files_merge_by_key_and_no_file_deletes_nothing(landing):
    project = landing(materialize="incremental", unique_key=["id"], latest_by="_file")
    task(
        project.file("landing/1.csv", "id,n\n1,1\n2,1\n").file("landing/2.csv", "id,n\n2,2\n3,2\n")
    )
    task(project.file("landing/1.csv", "id,n\n2,9\n4,1\n").file("landing/3.csv", "id,n\n3,3.5\n"))
    assert rows(project, "id, n::DOUBLE") == [(2, 2), (3, 3.5), (4, 1)]
    task(landing(materialize="incremental", unique_key=["id"], delete_missing=True))
    assert len(rows(project)) == 3


def test_each_export_is_a_state_of_a_history(landing):
    project = landing(materialize="history", unique_key=["id"])
    task(project.file("landing/1.csv", "id,n\n1,a\n2,a\n"))
    task(project.file("landing/2.csv", "id,n\n1,a\n2,b\n"))
    (project.path / "landing/1.csv").rename(project.path / "landing/0.csv")
    task(project)
    task(project)
    current = [(1, "a", True), (2, "a", False), (2, "b", True)]
    assert rows(project, "id, n, valid_to IS NULL") == current


def test_files_land_in_a_bucket(project, s3_lake, s3, proxy):
    def put(key, text):
        s3.boto.put_object(Bucket=s3.name, Key=f"in/{key}", Body=text.encode())

    project.config(sources=[f"{s3.url}/in"]).file(ASSET, f"load: {{from: {s3.url}/in/*.jsonl}}")
    put("a.jsonl", '{"id": 1}')
    put("b.jsonl", '{"id": 2}')
    put("deeper/c.jsonl", '{"id": 9}')

    def vanish(exchange):
        s3.boto.delete_object(Bucket=s3.name, Key="in/b.jsonl")
        exchange.forward()

    proxy.rules.append(Rule("GET", "/in/b.jsonl", vanish, after=0, times=1))
    assert f"next run: {s3.url}/in/b.jsonl" in task(project).warnings[0]
    put("b.jsonl", '{"id": 2}')
    put("a.jsonl", '{"id": 3}')
    task(project)
    assert rows(project, "id, _file") == [(2, f"{s3.url}/in/b.jsonl"), (3, f"{s3.url}/in/a.jsonl")]


def test_any_series_of_changes_gives_each_files_last_rows(landing, cli, monkeypatch):
    monkeypatch.setattr("lakana.builders.load.reading._FILES_IN_A_QUERY", 2)
    monkeypatch.setattr("lakana.tables.loaded_files._SMALLEST_LAYER", 1)
    monkeypatch.setattr("lakana.tables.loaded_files._STEP", 1)
    project, chance, expected = landing(partition_by=["part"]), random.Random(1), {}
    for step in range(5):
        for name in chance.sample(["a", "b", "it's", "[c]", "d/e", "é"], 3):
            if (project.path / f"landing/{name}.csv").exists() and chance.random() < 0.3:
                project.remove(f"landing/{name}.csv")
                continue
            expected[name] = [chance.randrange(10**6) for _ in range(chance.randrange(4))]
            lines = "".join(f"{n},{n % 2}\n" for n in expected[name])
            project.file(f"landing/{name}.csv", f"id,part\n{lines}")
        task(project)
        if step == 2:
            cli("table", "maintain", "--all", *FORGETTING).expect(0)
        assert rows(project) == sorted((n, f"{k}.csv") for k, ids in expected.items() for n in ids)


def test_wrong_settings_are_refused_at_deploy(project):
    cases = {
        "load: {from: elsewhere/*.csv}": "1: 'elsewhere/*.csv' is not under the project's sources",
        "load:\n  form: landing/*": "2: 'form' is not a key of load. Did you mean",
        "load:": "1: the file has no load",
        "load: {from: landing/*, on_changed: no}": "1: on_changed is 'no'. Use replace,",
        "load: {from: landing/*}\nincremental_key: id": "2: A load asset knows its new rows",
        "models: []": "1: An asset's file ends in .sql",
    }
    for number, content in enumerate(cases):
        project.file(f"assets/raw/t{number}.yaml", content)
    message = project.config(sources=["landing"]).error("deploy").message
    for number, expected in enumerate(cases.values()):
        assert f"assets/raw/t{number}.yaml:{expected}" in message
