"""Ten new files beside 10,000 loaded ones, against ten beside one, in a folder and on S3."""

import itertools
import os
import time

from tests.benchmarks.harness import LAKANA, Contender, Invalid, ask, write
from tests.support import s3_server
from tests.support.proxy import Proxy

_NEW, _ROWS = 10, 20


def _contender(bench, name, loaded, source, put, env=None):
    """Each round lands ten more files, since a lake on S3 cannot be put back."""
    folder, numbers = bench.folder(name), itertools.count()
    asset = f"load: {{from: '{source}/*.csv'}}"
    write(folder, {"lakana.yaml": f"repo: b\nsources: ['{source}']", "assets/raw/t.yaml": asset})

    def land(count):
        for n in itertools.islice(numbers, count):
            rows = "".join(f"{n * _ROWS + i},2026-01-02,{i}.50\n" for i in range(_ROWS))
            put(folder, f"{n:06}.csv", f"id,day,amount\n{rows}")

    def results(_):
        sql = "SELECT count(*) = count(DISTINCT id) AND count(*) = max(id) + 1 AS ok, "
        sql += "(FROM system.tasks SELECT arg_max(rows_written, started_at)) AS new FROM raw.t"
        return ask(folder, "sql", sql, env=env)[0]

    land(loaded)
    ask(folder, "build", env=env)
    return Contender(name, [LAKANA, "build"], folder, lambda: land(_NEW), results, env or {})


def _race(bench, what, many, few, listing):
    ours, other = bench.race(many, few, expected={"ok": True, "new": _NEW * _ROWS})
    began = time.perf_counter()
    listing()
    seconds = time.perf_counter() - began
    bench.note(
        what,
        ours,
        against=f"beside one: {other}; a listing: {seconds:.2f} s",
        ratio=f"{(ours.seconds - seconds) / other.seconds:.2f}x",
        target="within 2x, plus one listing",
        met=ours.seconds <= 2 * other.seconds + seconds,
    )


def measure(bench):
    loaded = bench.size(10_000, small=300)

    def save(folder, name, text):
        write(folder, {f"landing/{name}": text})

    many, few = (_contender(bench, f"folder-{n}", n, "landing", save) for n in (loaded, 1))
    what = f"{_NEW} new files beside {loaded:,}"
    _race(bench, what, many, few, lambda: [e.stat() for e in os.scandir(many.folder / "landing")])

    with s3_server.running() as endpoint, Proxy(endpoint) as proxy:
        os.environ.update(s3_server.CREDENTIALS)
        bucket = s3_server.new_bucket(endpoint)

        def upload(folder, name, text):
            bucket.boto.put_object(Bucket=bucket.name, Key=f"{folder.name}/{name}", Body=text)

        def on_s3(count):
            env = {**s3_server.CREDENTIALS, "AWS_ENDPOINT_URL": proxy.url}
            env["LAKANA_LAKE"] = f"{bucket.url}/lake-{count}"
            return _contender(bench, f"s3-{count}", count, f"{bucket.url}/s3-{count}", upload, env)

        many, few = on_s3(loaded), on_s3(1)
        pages = bucket.boto.get_paginator("list_objects_v2")
        listing = pages.paginate(Bucket=bucket.name, Prefix=f"s3-{loaded}/")
        proxy.requests.clear()
        _race(
            bench, "the same, with the files and the lake on S3", many, few, lambda: list(listing)
        )
        opened = {path for _, path in proxy.requests if path.endswith(".csv")}
        if len(opened) != 2 * _NEW * bench.repeat:
            raise Invalid(f"{len(opened)} files were opened, and only the new ones should be")
