"""What an actor does with its client. Arguments and results are plain data, to cross a pipe."""

import contextlib
import threading

import pyarrow as pa

from lakana.client import working
from lakana.errors import Conflict
from tests.support.project import tuples


def append(client, table, columns, rows):
    frame = pa.table(dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True)))
    client.tables.append(None, table, frame)


def execute(client, statement):
    client.tables.execute(None, statement)


def deploy(client):
    client.projects.deploy(None)


def keep_secret(client):
    client.secrets.create(None, "db", {"url": "sqlite:///shop.db"})


def run(client, options):
    return _tasks(client.runs.start(None, **options))


def queue_and_work(client, options):
    queued = client.runs.start(None, **options, wait=False)
    work(client)
    return _tasks(client.runs.get(None, queued.id))


def work(client):
    working.serve(client._connection, None, once=True, stop=threading.Event())


def cancel(client, runs):
    for run_id in runs:
        with contextlib.suppress(Conflict):
            client.runs.cancel(None, run_id)


def erase(client, runs, table, where):
    cancel(client, runs)
    client.tables.erase(None, table, where, downstream=True)


def maintain(client, table, options):
    return client.maintenance.run(None, table, **options).errors


def copy(client, destination):
    client.lake.copy(destination)


def query(client, tables):
    return {table: tuples(client.sql(f"FROM {table}")) for table in tables}


def history(client):
    """The id of each run on record, and each task that is there more than once."""
    twice = "SELECT run_id, asset FROM system.tasks GROUP BY ALL HAVING count(*) > 1"
    return client.sql("SELECT run_id FROM system.runs")[0].to_pylist(), tuples(client.sql(twice))


def verify(client):
    return [str(problem) for problem in client.lake.verify().problems]


def _tasks(run):
    return {task.asset: (str(task.status), task.error_message) for task in run.tasks}
