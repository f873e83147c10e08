"""Importing a dbt project of 1,000 models and 3,000 tests, against a first `dbt compile` of it."""

import json
import shutil

from tests.benchmarks import scratch
from tests.benchmarks.harness import LAKANA, Contender, write
from tests.benchmarks.peers import DBT_PROFILES, DBT_PROJECT

_COLUMNS = [
    {"name": "id", "data_tests": ["not_null", "unique"]},
    {"name": "amount", "data_tests": ["not_null"]},
]


def _project(bench, count):
    """Chains of ten models."""
    files = {"dbt_project.yml": DBT_PROJECT, "profiles.yml": DBT_PROFILES}
    for n in range(count):
        source = f"{{{{ ref('m{n - 1}') }}}}" if n % 10 else "(SELECT 1 AS id, 1 AS amount)"
        files[f"models/m{n}.sql"] = f"SELECT id, amount + {n} AS amount FROM {source}"
        described = {"models": [{"name": f"m{n}", "columns": _COLUMNS}]}
        files[f"models/m{n}.yml"] = json.dumps(described)
    write(folder := bench.folder("dbt"), files)
    return folder


def measure(bench):
    if not bench.peers:
        return  # Only dbt can make the manifest.
    count = bench.size(1000, small=20)
    folder, into = _project(bench, count), bench.root / "imported"

    def compiled(_output):
        nodes = json.loads((folder / "target/manifest.json").read_text())["nodes"].values()
        kinds = [node["resource_type"] for node in nodes if node.get("compiled_code")]
        return {"models": kinds.count("model"), "tests": kinds.count("test")}

    def imported(output):
        found = json.loads(output)
        if found["deploy"]["outcome"] != "passed" or found["not_carried_over"]:
            return {"problems": [*found["deploy"]["problems"], *found["not_carried_over"]][:3]}
        return {"models": len(found["assets"]), "tests": len(found["checks"])}

    def without(path):
        return lambda: shutil.rmtree(path, ignore_errors=True)

    compiling = [scratch.program("dbt", "dbt"), "compile", "--quiet", "--profiles-dir", "."]
    importing = [LAKANA, "import", "dbt", folder, "--into", into, "--output", "json"]
    theirs, ours = bench.race(
        Contender("dbt compile", compiling, folder, without(folder / "target"), compiled),
        Contender("Lakana", importing, bench.root, without(into), imported),
        rounds=1,
        expected={"models": count, "tests": 3 * count},
    )
    bench.faster(f"importing {count:,} models with {3 * count:,} tests", ours, [theirs], 1)
