"""A unit test for each asset of W1, and `try` after editing the last asset of one chain."""

import json
from dataclasses import replace

import yaml

from tests.benchmarks import scratch
from tests.benchmarks.contenders import lakana, project, require_status
from tests.benchmarks.harness import LAKANA, Contender, Invalid, ask, run, saved, write
from tests.benchmarks.peers import dbt
from tests.benchmarks.pipelines import Asset, Pipeline
from tests.benchmarks.w1_small_assets import workload


def _cases(bench):
    """By asset: its input, the given rows and the expected ones. Each chain reads one seed."""
    assets, cases = [Asset("bench.seed", "SELECT 1 AS id, 1 AS amount, 'a' AS label")], {}
    for number in range(len(workload(bench).assets)):
        source, name = assets[-1 if number % 10 else 0].name, f"bench.t{number}"
        assets.append(Asset(name, f"SELECT id, amount + {number} AS amount, label FROM {source}"))
        given = [{"id": n, "amount": 10 * n, "label": f"row {n}"} for n in range(3)]
        cases[name] = source, given, [row | {"amount": row["amount"] + number} for row in given]
    return Pipeline(tuple(assets)), cases


def prepare(bench):
    pipeline, cases = _cases(bench)
    folder = project(bench.folder("unit"), pipeline)
    for name, (source, given, expected) in cases.items():
        test = yaml.safe_dump({"given": {source: given}, "expect": expected})
        write(folder, {f"unit_tests/{name.replace('.', '/')}/adds.yaml": test})

    def results(output):
        return {"passed": sum(each["outcome"] == "passed" for each in json.loads(output))}

    return Contender("Lakana", [LAKANA, "test", "--output", "json"], folder, saved(folder), results)


def _dbt_tests(bench):
    pipeline, cases = _cases(bench)
    build = dbt(bench, pipeline)
    tests = [
        {
            "name": f"adds_{name[6:]}",
            "model": name[6:],
            "given": [{"input": f"ref('{source[6:]}')", "rows": given}],
            "expect": {"rows": expected},
        }
        for name, (source, given, expected) in cases.items()
    ]
    write(build.folder, {"models/tests.yml": json.dumps({"unit_tests": tests})})
    # dbt takes the types from tables that exist. This also leaves it a parsed project.
    program = scratch.program("dbt", "dbt")
    run([program, "run", "--empty", "--profiles-dir", "."], build.folder)

    def results(_output):
        nodes = json.loads((build.folder / "target/run_results.json").read_text())["results"]
        return {"passed": sum(node["status"] == "pass" for node in nodes)}

    command = [program, "test", "--profiles-dir", "."]
    return Contender("dbt test", command, build.folder, saved(build.folder), results)


def _try(bench):
    pipeline = workload(bench)
    folder, last = project(bench.folder("try"), pipeline), pipeline.assets[-1]
    ask(folder, "build")
    write(folder, {f"assets/{last.name.replace('.', '/')}.sql": last.sql + " WHERE id >= 10"})

    def results(output):
        tables = json.loads(output)["tables"]
        found = [(t["table"], t["change"], t["rows_before"], t["rows_after"]) for t in tables]
        if found != [(last.name, "breaking", 1000, 990)]:
            raise Invalid(f"the try found {found}")
        return {}

    command = [LAKANA, "try", "--against", "dev", "--output", "json"]
    return Contender("Lakana", command, folder, saved(folder), results)


def measure(bench):
    count = len(workload(bench).assets)
    peers = [_dbt_tests(bench)] if bench.peers else []
    ours, *others = bench.race(prepare(bench), *peers, expected={"passed": count})
    if others:
        bench.faster(f"{count} unit tests", ours, others, 5)
    else:
        bench.note(f"{count} unit tests", ours)
    build = lakana(bench, workload(bench), "a full build")
    build = replace(build, results=lambda output: require_status(output, "succeeded") and {})
    full, tried = bench.race(build, _try(bench))
    bench.within("try after editing one last asset", tried, full, 0.5)
