"""What a query leaves behind when it is killed, or given up."""

import pytest

from tests.support.waiting import until

ENDLESS = "SELECT sum(hash(i) % 2) AS n FROM range(1000000000000) r(i)"


def test_the_next_process_removes_a_killed_ones_folder_and_no_other(
    cli, lake, tmp_path, monkeypatch
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    (temporary / "lakana-someone").mkdir()
    victim = cli.spawn("sql", ENDLESS)
    (scratch,) = until(lambda: list(temporary.glob("*/shared")))
    assert cli.spawn("sql", "SELECT 1").wait() == 0
    assert scratch.exists()
    victim.kill(), victim.wait()
    assert cli.spawn("sql", "SELECT 1").wait() == 0
    assert [path.name for path in temporary.iterdir()] == ["lakana-someone"]


@pytest.mark.parametrize("more", [[], ["--into", "s.t"]])
def test_a_query_that_ignores_its_interrupt_ends_as_a_timeout(cli, lake, monkeypatch, more):
    monkeypatch.setenv("LAKANA_QUERY_LIMITS__KILL_GRACE_SECONDS", "0.05")
    query = "SELECT levenshtein(repeat('x', 1000000), repeat('y', 1000000)) AS n"  # takes an hour
    process = cli.spawn("sql", query, "--timeout", "0.3s", *more)
    assert process.wait(timeout=60) == 1
    assert "time limit" in process.stderr.read()
