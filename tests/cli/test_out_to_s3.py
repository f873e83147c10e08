"""`--out s3://...`."""

from lakana import storage


def test_rows_are_uploaded_whole_or_not_at_all(lake, s3, cli):
    out = f"{s3.url}/exports/rows.csv"
    written = cli.json("sql", "SELECT 1 AS id", "--out", out)
    cli.error("sql", "SELECT error('no') AS id", "--out", out)
    assert (written.path, written.rows_written, storage.read(out)) == (out, 1, b"id\n1\n")
    assert "names no object" in cli.error("sql", "SELECT 1", "--out", s3.url, code=2).message
