"""What a write leaves in its table's folder."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("layout", [{}, {"partition_by": ["part"]}])
def test_a_write_that_fails_or_has_no_rows_leaves_no_data_file(project, lake, layout):
    late = "if(i = 399999, error('late'), i)"
    project.asset(
        "s.fails", f"SELECT {late} AS id, i % 2 AS part FROM range(400000) r(i)", **layout
    )
    run = project.asset("s.empty", "SELECT 1 AS id, 1 AS part WHERE false", **layout).build()
    assert [run.task(name).status for name in ("s.fails", "s.empty")] == ["failed", "succeeded"]
    folders = list(Path(lake).glob("environments/*/tables/*/data"))
    assert [list(folder.iterdir()) for folder in folders] == [[], []]
