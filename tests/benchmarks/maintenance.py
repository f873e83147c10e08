"""Memory of maintaining 100,000 files, and a clone of 2,000 tables against a clone of one."""

import json
import shutil
import uuid

from msgspec.structs import replace

from lakana import Client, storage
from lakana.history.events import Event
from lakana.tables import entries
from lakana.tables.change import Change
from lakana.write import manual_writes
from lakana.write.updates import RowsUpdate
from tests.benchmarks.harness import LAKANA, MIB, Contender, saved


def _lake(bench, name):
    folder = bench.folder(name)
    client = Client(folder / "lake")
    client.tables.write_query(None, "s.t", "SELECT 1 AS id, 'a' AS kind, 2.5 AS amount")
    return folder, client._connection.scope(None)


def _contender(name, folder, *arguments, **options):
    command = [LAKANA, "--lake", "lake", "--output", "json", *arguments]
    return Contender(name, command, folder, saved(folder), **options)


def _many_files(bench, count):
    folder, scope = _lake(bench, "files")

    def stage(_, target):
        (first,) = target.existing.files
        copies = tuple(replace(first, path=f"{first.path}.{n}") for n in range(count - 1))
        for copy in copies:
            shutil.copyfile(storage.local(first.path), storage.local(copy.path))
        return RowsUpdate(
            target, Change(target.metadata.schema(), target.metadata.spec(0), copies)
        ), ()

    manual_writes.apply(scope, "s.t", stage, Event.TABLE_WRITTEN)
    flags = ("--keep-days=0", "--keep-last=1", "--older-than-hours=0")

    def results(output):
        run = json.loads(output)
        return {"compacted": run["files_compacted"], "deleted": run["files_deleted"] >= count}

    return _contender("maintain", folder, "table", "maintain", "s.t", *flags, results=results)


def _many_tables(bench, count):
    """Cloning reads no table's files, so these tables may all point at the same."""
    folder, scope = _lake(bench, f"tables-{count}")

    def decide(transaction):
        for name in (f"s.t{number}" for number in range(count - 1)):
            entry = replace(scope.table("s.t"), name=name, id=str(uuid.uuid4()))
            transaction.put(entries.TABLES, name, entry)

    scope.environment.log.commit(decide)

    def results(_output):
        client = Client(folder / "lake", environment="copy")
        return {
            "missing": count - len(client.tables.list(None)),
            **client.sql("FROM s.t").to_pydict(),
        }

    cloning = ("env", "create", "copy", "--from", "dev")
    return _contender(f"a clone of {count:,}", folder, *cloning, results=results)


def measure(bench):
    files, tables = bench.size(100_000, small=1000), bench.size(2000, small=20)
    expected = {"compacted": files, "deleted": True}
    (ours,) = bench.race(_many_files(bench, files), rounds=1, expected=expected)
    met = ours.peak_bytes < 500 * MIB
    bench.note(f"maintain {files:,} files, once", ours, target="peak under 500 MiB", met=met)
    whole = {"missing": 0, "id": [1], "kind": ["a"], "amount": [2.5]}
    many, one = bench.race(_many_tables(bench, tables), _many_tables(bench, 1), expected=whole)
    bench.within(f"clone {tables:,} tables", many, one, 2)
