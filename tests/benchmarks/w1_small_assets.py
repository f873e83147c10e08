"""200 assets of 1,000 rows, with two checks each."""

from tests.benchmarks.contenders import floor, lakana
from tests.benchmarks.peers import peers
from tests.benchmarks.pipelines import chains


def workload(bench):
    return chains(bench.size(20, small=2))


def prepare(bench):
    return lakana(bench, workload(bench))


def measure(bench):
    pipeline = workload(bench)
    bare, ours, *others = bench.race(
        floor(bench, pipeline), prepare(bench), *peers(bench, pipeline)
    )
    what = f"build {len(pipeline.assets)} small assets"
    bench.within(what, ours, bare, 2)
    bench.faster(what, ours, others, 6)
