"""By every way in, in a seeded order, a write lands just when its rows would pass the checks."""

import contextlib
import random

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import BadRequestError

from lakana.catalog import LakanaCatalog
from lakana.errors import CheckFailed
from lakana.tollkeeper import LakeBackend, Tollkeeper
from tests.support import serving

CHECKS = {"positive": {"expect": "n > 0"}, "key": {"unique": ["n"]}}


def frame(*values):
    return pa.table({"n": pa.array(values, pa.int32())})


def is_sound(rows):
    return all(n > 0 for n in rows) and len(set(rows)) == len(rows)


def ways(client, remote, cli, catalogs):
    """By name: a write of the value n, and what it makes of the rows."""

    def by_cli(*arguments):
        result = cli("--output", "json", *arguments).expect(0, 1)
        if result.code:
            assert result.json().error.type == "CheckFailed"
            raise CheckFailed

    def by_file(n):
        with open("rows.csv", "w") as file:
            file.write(f"n\n{n}\n")
        by_cli("table", "append", "s.t", "rows.csv", "--type", "n=INT")

    def by_renaming(n):
        client.tables.rename(None, "s.t", "x.t")
        before = client.tables.get(None, "x.t").snapshot_id
        client.tables.append(None, "x.t", frame(n))
        try:
            client.tables.rename(None, "x.t", "s.t")
        except CheckFailed:
            client.tables.restore(None, "x.t", before)
            client.maintenance.run(None, keep_days=0, keep_last=1)
            client.tables.rename(None, "x.t", "s.t")
            raise

    def in_two_steps(table, n):
        with table.transaction() as transaction:
            transaction.append(frame(-7))
            transaction.overwrite(frame(n))

    def on_a_branch(table, n):
        main = table.current_snapshot().snapshot_id
        table.manage_snapshots().create_branch(main, "audit").commit()
        table.append(frame(n), branch="audit")
        table.manage_snapshots().set_current_snapshot(ref_name="audit").commit()

    def added(rows, n):
        return [*rows, n]

    def alone(_, n):
        return [n]

    library = Tollkeeper(LakeBackend(client, "dev"))
    found = {
        "into": (
            lambda n: by_cli("sql", f"SELECT {n} n", "--into", "s.t", "--mode", "append"),
            added,
        ),
        "file": (by_file, added),
        "sdk": (lambda n: client.tables.replace(None, "s.t", frame(n)), alone),
        "api": (lambda n: remote.tables.append(None, "s.t", frame(n)), added),
        "update": (
            lambda n: remote.tables.execute(
                None, f"UPDATE s.t SET n = {n} WHERE n = (SELECT max(n) FROM s.t)"
            ),
            lambda rows, n: [*sorted(rows)[:-1], n],
        ),
        "library": (lambda n: library.table("s.t").write(frame(n)).audit([]).publish(), alone),
        "rename": (by_renaming, added),
    }
    for name, catalog in catalogs.items():
        for kind, write, model in (
            ("append", lambda table, n: table.append(frame(n)), added),
            ("steps", in_two_steps, alone),
            ("branch", on_a_branch, added),
        ):
            found[f"{name} {kind}"] = (
                lambda n, c=catalog, w=write: w(c.load_table("s.t"), n),
                model,
            )
    return found


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 20))]
)
def test_no_row_that_fails_a_guarded_check_becomes_readable(
    seed, project, client, cli, lake, admin_token, tmp_path
):
    project.config(checks={"guard": True}).asset("s.t", "SELECT 1 AS n", checks=CHECKS).build()
    server = serving.Server(lake, admin_token, tmp_path / "server.log", "--writable")
    with contextlib.closing(server):
        rest = RestCatalog("rest", uri=f"{server.url}/iceberg", warehouse="dev", token=admin_token)
        catalogs = {"rest": rest, "pyiceberg": LakanaCatalog("direct", warehouse=lake)}
        every, chance, rows = ways(client, server.client, cli, catalogs), random.Random(seed), [1]
        steps = [(name, is_bad) for name in every for is_bad in (True, False)]
        seen = set()
        for number, (name, is_bad) in enumerate(chance.sample(steps, len(steps)), start=2):
            write, model = every[name]
            n = chance.choice([-number, -number, *rows[:1]]) if is_bad else number
            if is_sound(model(rows, n)):
                write(n)
                rows = model(rows, n)
            else:
                with pytest.raises((CheckFailed, BadRequestError)):
                    write(n)
            table = rest.load_table("s.t")
            assert sorted(table.scan().to_arrow()["n"].to_pylist()) == sorted(rows), name
            for past in {snapshot.snapshot_id for snapshot in table.snapshots()} - seen:
                assert is_sound(table.scan(snapshot_id=past).to_arrow()["n"].to_pylist()), name
                seen.add(past)
