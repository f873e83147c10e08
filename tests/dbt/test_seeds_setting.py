"""`seeds` of lakana.yaml, which an import writes for the data files of a project."""

from pathlib import Path

from tests.support.project import tuples


def test_a_csv_file_is_read_with_its_declared_types(cli, client):
    Path("assets/raw").mkdir(parents=True)
    Path("assets/raw/s.csv").write_text("v\n1.10\n")
    config = "repo: shop\nseeds:\n  raw.%s: {description: Ours., columns: {v: {type: %s}}}\n"
    for kind, value in (("TEXT", "1.10"), ("DOUBLE", 1.1)):
        Path("lakana.yaml").write_text(config % ("s", kind))
        cli.json("build", "--skip-unchanged")
        assert tuples(client.sql("FROM raw.s")) == [(value,)]
    assert cli.json("table", "get", "raw.s").description == "Ours."
    Path("lakana.yaml").write_text(config % ("other", "TEXT"))
    assert "lakana.yaml:3: raw.other is under seeds" in cli.error("build").message
