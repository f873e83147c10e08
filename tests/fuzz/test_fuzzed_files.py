"""Files that people load, and those of a lake that something has damaged."""

import gzip
import io
import json
import shutil
import zipfile
from pathlib import Path

import fastavro
import openpyxl
import pyarrow as pa
import pytest

import lakana
from lakana import settings
from lakana.engines.duck import Engine
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError
from lakana.formats.load import plan_load
from lakana.formats.options import LoadOptions
from lakana.tables import cache
from tests.support.fuzzing import fuzz, only_refusals

TEXTS = {
    "a.csv": b'id,day,name,price\n1,2026-01-02,"a, ""b""",1.50\r\n2,2026-01-03 04:05,"c\nd",\n',
    "b.csv": b"sep=;\nA title\n\nid;day;price\n1;13.01.2026;1.234,5\n2;14.01.2026;7%\nTotal;;\n",
    "c.jsonl": b'{"id": 1, "l": [1, {"k": 2.50}], "at": "2026-01-02"}\n{"id": 2, "s": {"a": null}}',
    "d.json": b'[{"id": 1, "s": {"a": [1]}}, {"id": 12345678901234567890, "t": "\\u00e9"}]',
}


@pytest.fixture(scope="module")
def load():
    with Engine(settings.Settings()) as engine, engine.session(Watchdog(0)) as session:

        def load(name, data):
            (path := engine.scratch / name).write_bytes(data)
            session.use(Plan(""))
            with session.guarded():
                plan = plan_load(session.connection, [str(path)], LoadOptions(), engine.scratch)
            return session.value(f"SELECT count(COLUMNS(*)) FROM ({plan.sql})")

        yield load


@pytest.mark.parametrize("name", TEXTS)
@fuzz(8)
def test_a_text_file(load, name, chance):
    data = chance.spoiled(TEXTS[name])
    if chance.random() < 0.1:
        data = chance.flipped(data.decode(errors="replace").encode("utf-16"))
    if chance.random() < 0.1:
        name, data = f"{name}.gz", chance.flipped(gzip.compress(data, mtime=0))
    with only_refusals(data):
        load(name, data)


@pytest.fixture(scope="module")
def workbook_parts():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["id", "name"], [1.5, "a"], [True, "=1+1"]):
        book.active.append(row)
    book.active["A2"].number_format = "yyyy-mm-dd"
    book.save(saved)
    with zipfile.ZipFile(saved) as whole:
        return {name: whole.read(name) for name in whole.namelist() if "theme" not in name}


@fuzz(10)
def test_a_workbook(load, workbook_parts, chance):
    name, saved = chance.choice([*workbook_parts, *["xl/worksheets/sheet1.xml"] * 9]), io.BytesIO()
    parts = workbook_parts | {name: chance.spoiled(workbook_parts[name])}
    with zipfile.ZipFile(saved, "w") as whole:
        for each, data in parts.items():
            whole.writestr(zipfile.ZipInfo(each), data, zipfile.ZIP_DEFLATED)
    with only_refusals((name, parts[name])):
        load(
            "a.xlsx",
            chance.flipped(saved.getvalue()) if chance.random() < 0.2 else saved.getvalue(),
        )


@pytest.fixture(scope="module")
def sound_lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    (folder / "assets/s").mkdir(parents=True)
    (folder / "lakana.yaml").write_text("repo: shop")
    front = "/* lakana\npartition_by: [day(d)]\nchecks: {one: {unique: [id]}}\n*/"
    (folder / "assets/s/t.sql").write_text(f"{front} SELECT *, DATE '2026-01-02' AS d FROM raw.t")
    client = lakana.Client(folder / ".lakana")
    client.tables.append(None, "raw.t", pa.table({"id": [1, 2], "l": [[{"k": 1.5}], None]}))
    client.projects.deploy(None, folder)
    assert client.runs.start(None, repository="shop").status == "succeeded"
    shutil.copytree(folder / ".lakana", folder / "sound")
    return folder / ".lakana", Path(client.tables.get(None, "s.t").metadata_location).parent


def restored(lake, path):
    shutil.rmtree(lake)
    shutil.copytree(lake.with_name("sound"), lake)
    cache._files.clear()
    return path


def spoiled_avro(chance, data):
    """With no compression, a changed byte reaches the decoder."""
    reader, plain = fastavro.reader(io.BytesIO(data)), io.BytesIO()
    fastavro.writer(plain, reader.writer_schema, list(reader), sync_marker=bytes(16))
    return chance.choice((chance.flipped, chance.spoiled))(chance.choice((data, plain.getvalue())))


@pytest.mark.parametrize(
    "pattern",
    ["*.metadata.json", "*.avro", "**/head.json", "**/entries/*.json", "**/versions/*.json"],
)
@fuzz(5)
def test_a_file_of_the_lake(sound_lake, pattern, chance):
    """It is only read, since a spoiled path could lead a write anywhere."""
    lake, metadata = sound_lake
    folder = restored(lake, lake if "/" in pattern else metadata)
    path = chance.choice(sorted(folder.glob(pattern)))
    for head in lake.glob("**/head.json") if "entries" in pattern else ():
        head.unlink()
    data = path.read_bytes()
    path.write_bytes(
        data := spoiled_avro(chance, data) if "avro" in pattern else chance.spoiled_json(data)
    )
    client = lakana.Client(lake)
    for read in (
        lambda: client.sql("FROM s.t WHERE id > 0 AND d > '2026-01-01'"),
        lambda: client.tables.get(None, "s.t"),
        lambda: client.projects.version(None, repository="shop"),
        client.lake.verify,
    ):
        with only_refusals((path.name, data)):
            read()


def cut_after_the_header(data):
    return data[: data.index(data[-16:]) + 16]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.avro", cut_after_the_header),
        (
            "*.json",
            lambda data: data.replace(b'"current-snapshot-id":', b'"current-snapshot-id":-'),
        ),
        ("*.json", lambda data: data.replace(b'"schema-id":', b'"schema-id":7', 1)),
    ],
)
def test_damage_that_still_decodes_is_no_empty_table(sound_lake, pattern, damage):
    lake, metadata = sound_lake
    paths = list(restored(lake, metadata).glob(pattern))
    assert paths
    for path in paths:
        restored(lake, path).write_bytes(damage(path.read_bytes()))
        with pytest.raises(LakanaError, match="is damaged"):
            lakana.Client(lake).sql("FROM s.t")


def test_a_head_that_is_far_ahead_is_verified_in_bounds(sound_lake):
    head = restored(sound_lake[0], sound_lake[0]) / "log/head.json"
    head.write_text(json.dumps({"position": 2**63, "records": {}, "tail": [], "folded_through": 0}))
    assert len(lakana.Client(sound_lake[0]).lake.verify().problems) == 1000
