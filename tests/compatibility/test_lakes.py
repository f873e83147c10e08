"""A lake that any release wrote opens whole, and can be worked in."""

import pytest

import lakana
from lakana.lake.lake import FORMAT
from tests.compatibility import lakes
from tests.support.outside import outside_rows


def as_then(now, then):
    """What is shown now, less the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now.get(key, "missing"), value) for key, value in then.items()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_saved_lake_shows_what_it_showed_and_goes_on(number, s3, cli, monkeypatch, tmp_path):
    for name, value in lakes.VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("LAKANA_LAKE", f"s3://{lakes.bucket(number)}/lake")
    token, then = lakes.restore(number, s3.boto)
    for row in then["notifications"]:
        if row["attempts"] == 0:  # Its release wrongly said "retrying" before the first try.
            row["state"] = "pending"
    assert as_then(lakes.seen(token), then) == then
    assert [row["note"] for row in then["as the analyst"]] == ["hidden", "hidden"]

    client = lakana.Client()
    (queued,) = client.runs.list("dev", status="queued")
    cli("worker", "--once").expect(0)
    assert client.runs.get("dev", queued.id).status == "succeeded"
    client.artifacts.download("dev", "ml.model", tmp_path / "model")
    assert (tmp_path / "model/model.txt").read_text() == "5 14"

    client.tables.write_query("dev", "raw.orders", "SELECT 10 AS id, 3 AS amount", mode="append")
    assert client.runs.start("dev", select=["s.merged"]).status == "succeeded"
    client.maintenance.run("dev", keep_days=0, keep_last=1, older_than_hours=0)
    assert len(outside_rows(client.tables.get("dev", "s.merged").metadata_location)) == 5
    assert client.sql("FROM s.merged", "clone").num_rows == 3
