"""`make test-faults`. Each finished episode goes into a ledger, so a second call goes on."""

import argparse
import contextlib
import itertools
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.faults import episode
from tests.faults.actors import Broken
from tests.faults.strikes import ODDS
from tests.support import s3_server, seaweed

_FAULTS_AN_EPISODE = 250
_SHARES = {"folder": 0.5, "seaweedfs": 0.5}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000, help="how many must strike in all")
    parser.add_argument("--on", choices=_SHARES, help="only this storage, with all the faults")
    parser.add_argument("--seed", type=int, default=1, help="of the first episode")
    parser.add_argument("--ledger", type=Path, help="a file of the episodes that are done")
    parser.add_argument("--weed", default="weed", help="SeaweedFS's program")
    given = parser.parse_args()

    for name in [name for name in os.environ if name.startswith(("LAKANA_", "AWS_"))]:
        del os.environ[name]
    os.environ.update(s3_server.CREDENTIALS)
    broken = 0
    for storage, share in ({given.on: 1} if given.on else _SHARES).items():
        counts, failures = _on(storage, share * given.faults, given)
        print(f"\nOn {storage}: {_faults(counts):,} faults, and {failures} episodes failed.")
        print(*(f"  {count:6,} {what}" for what, count in sorted(counts.items())), sep="\n")
        broken += failures
    sys.exit(bool(broken))


def _on(storage, goal, given):
    lines = given.ledger.read_text().splitlines() if given.ledger and given.ledger.exists() else []
    done = {e["seed"]: e["counts"] for e in map(json.loads, lines) if e["storage"] == storage}
    counts, failures = sum(map(Counter, done.values()), Counter()), 0
    seeds = (seed for seed in itertools.count(given.seed) if seed not in done)
    with _bucket(storage, given.weed) as bucket:
        while (left := goal - _faults(counts) - failures * _FAULTS_AN_EPISODE) > 0:
            seed = next(seeds)
            home = bucket and f"{bucket.url}/{seed}"
            try:
                found = episode.play(f"{storage} {seed}", min(left, _FAULTS_AN_EPISODE), home)
            except Broken as error:
                failures += 1
                again = (
                    f"--on {storage} --seed {seed} --faults {_FAULTS_AN_EPISODE} --ledger /dev/null"
                )
                print(f"{error}\nTo play it again: make test-faults ARGS='{again}'", flush=True)
                continue
            counts += found
            print(f"{storage}, seed {seed}: {_faults(counts):,} faults so far", flush=True)
            if given.ledger:
                with given.ledger.open("a") as ledger:
                    print(
                        json.dumps({"storage": storage, "seed": seed, "counts": found}), file=ledger
                    )
    return counts, failures


@contextlib.contextmanager
def _bucket(storage, program):
    if storage == "folder":
        yield None
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        seaweed.running(program, Path(folder, "seaweed")) as bucket,
    ):
        os.environ["AWS_ENDPOINT_URL"] = bucket.endpoint
        yield bucket


def _faults(counts):
    return sum(counts[kind] for kind in ODDS)


if __name__ == "__main__":
    main()
