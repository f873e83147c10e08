"""Small commands on a lake with 1,000 past runs, against a lake with one."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from pyiceberg.table import StaticTable

from tests.benchmarks.contenders import lakana
from tests.benchmarks.harness import LAKANA, ask, require_equal, run, saved
from tests.benchmarks.pipelines import chains

_SYSTEM_TABLES = ("runs", "tasks", "check_results", "table_reads", "audit_events")
_COMMANDS = {
    ("sql", "SELECT 1"): r"\n1\n\(1 row\)",
    ("runs", "list"): r"[0-9a-f]{8} +bench +succeeded",
}
_PAST_RUNS = """\
import sys
from pathlib import Path

import lakana

client = lakana.Client(str(Path.cwd() / ".lakana"))
client.projects.deploy("dev", Path.cwd(), working_tree=True)
for _ in range(int(sys.argv[1])):
    client.runs.start("dev")
"""


def _after(bench, runs, name):
    build = lakana(bench, chains(1, length=1), name)
    run([sys.executable, "-c", _PAST_RUNS, str(runs)], build.folder)
    count = "SELECT count(*) AS runs FROM system.runs WHERE status = 'succeeded'"
    require_equal(name, ask(build.folder, "sql", count)[0], {"runs": runs})
    return replace(build, reset=saved(build.folder))


def _sizes(folder, name):
    table = ask(folder, "table", "get", name)
    if not (location := table["metadata_location"]):
        return "nothing folded"
    snapshots = StaticTable.from_metadata(location).snapshots()
    return (
        f"{table['row_count'] or 0:,} rows, {len(snapshots)} snapshots, "
        f"{table['file_count'] or 0} data files of {(table['size_bytes'] or 0) / 1024:,.0f} KiB, "
        f"metadata file {Path(location).stat().st_size / 1024:,.0f} KiB"
    )


def prepare(bench):
    return _after(bench, bench.size(1000, small=20), "lakana")


def measure(bench):
    old, new = prepare(bench), _after(bench, 1, "new lake")
    rounds = 3 * bench.repeat
    bench.within("build one asset", *bench.race(old, new, rounds=rounds), 1.2)
    for arguments, shows in _COMMANDS.items():

        def results(output, shows=shows):
            return {"is right": bool(re.search(shows, output))}

        pair = [replace(lake, command=[LAKANA, *arguments], results=results) for lake in (old, new)]
        timings = bench.race(*pair, rounds=rounds, expected={"is right": True})
        bench.within(" ".join(arguments), *timings, 1.2)
    for name in _SYSTEM_TABLES:
        bench.note(f"system.{name}", _sizes(old.folder, f"system.{name}"))
    sizes = [file.stat().st_size for file in (old.folder / ".lakana").rglob("*") if file.is_file()]
    bench.note("the whole lake", f"{len(sizes):,} files of {sum(sizes) / 1024:,.0f} KiB")
