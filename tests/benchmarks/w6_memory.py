"""W2 at scale 10, under a memory limit of 2 GiB."""

from tests.benchmarks.contenders import floor, lakana
from tests.benchmarks.pipelines import tpch

_LIMIT = "2GiB"


def _scale(bench):
    return bench.size(10, small=0.05)


def prepare(bench):
    return lakana(bench, tpch(_scale(bench)), env={"LAKANA_QUERY_LIMITS__MEMORY": _LIMIT})


def measure(bench):
    limited = floor(bench, tpch(_scale(bench)), config={"memory_limit": _LIMIT})
    bare, ours = bench.race(limited, prepare(bench), rounds=1)
    bench.note(
        f"build on TPC-H scale {_scale(bench)} in {_LIMIT}, once",
        ours,
        against=f"floor: {bare}",
        ratio=f"{ours.seconds / bare.seconds:.2f}x",
        target="within 1.1x, and under 3 GiB",
        met=ours.seconds <= 1.1 * bare.seconds and ours.peak_bytes < 3 * 2**30,
    )
