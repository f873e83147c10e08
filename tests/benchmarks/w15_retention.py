"""The size of a lake after many builds of one small table, with a retention and without."""

import sys
from dataclasses import replace

from tests.benchmarks.contenders import lakana
from tests.benchmarks.harness import MIB, SCRIPTS, ask, require_equal, run, saved
from tests.benchmarks.pipelines import chains

_RETENTION = "\ndefaults:\n  retention: {keep_days: 0, keep_last: 10}\n"
_TABLE = "bench.c0_s0"


def _after(bench, builds, name, config=""):
    build = lakana(bench, chains(1, length=1), name)
    with open(build.folder / "lakana.yaml", "a") as file:
        file.write(config)
    whole = bench.size(300, small=10)
    run([sys.executable, SCRIPTS / "many_builds.py", str(builds), str(whole)], build.folder)
    count = "SELECT count(*) AS runs FROM system.runs WHERE status = 'succeeded'"
    require_equal(name, ask(build.folder, "sql", count)[0], {"runs": builds})
    require_equal(
        name, {"problems": ask(build.folder, "lake", "verify")["problems"]}, {"problems": []}
    )
    return build


def _note_size(bench, what, build):
    files = [file.stat() for file in (build.folder / ".lakana").rglob("*") if file.is_file()]
    size, blocks = sum(f.st_size for f in files) / MIB, sum(f.st_blocks for f in files) * 512 / MIB
    kept = len(ask(build.folder, "table", "history", _TABLE))
    said = (
        f"{size:.1f} MiB in {len(files):,} files ({blocks:.0f} MiB of blocks), {kept:,} snapshots"
    )
    bench.note(what, said, target="under 50 MiB", met=size < 50)


def measure(bench):
    many, few = bench.size(10_000, small=120), bench.size(1000, small=80)
    _note_size(bench, f"{few:,} builds with no retention", _after(bench, few, "no retention"))
    last, tenth = _after(bench, many, "lakana", _RETENTION), _after(bench, 9, "tenth", _RETENTION)
    _note_size(bench, f"{many:,} builds with a retention", last)
    pair = (replace(build, reset=saved(build.folder)) for build in (last, tenth))
    bench.within("the last build", *bench.race(*pair, rounds=3 * bench.repeat), 1.2)
