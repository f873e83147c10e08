"""Input that is large in one direction costs no more than its size."""

import subprocess
import sys

import pytest

from tests.support.project import tuples

pytestmark = pytest.mark.slow

_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "lakana", *sys.argv[1:]], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def test_a_file_of_5000_columns_is_loaded(client, tmp_path):
    numbers = range(5000)
    header, row = ",".join(f"c{n}" for n in numbers), ",".join(map(str, numbers))
    (tmp_path / "wide.csv").write_text(f"{header}\n{row}\n")
    client.tables.load(None, "raw.wide", [tmp_path / "wide.csv"])
    assert tuples(client.sql("SELECT c0, c4999 FROM raw.wide")) == [(0, 4999)]


def test_ten_million_failing_rows_are_counted_in_little_memory(project):
    project.asset("s.t", "SELECT range AS id, range % 7 AS kind FROM range(10000000)")
    project.check("s.t/none", "FROM s.t WHERE id >= 0")
    mebibytes = int(subprocess.check_output([sys.executable, "-c", _PEAK, "build"]))
    assert project.rows("SELECT failing_rows FROM system.check_results") == [(10_000_000,)]
    assert mebibytes < 335
