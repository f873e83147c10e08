"""`lakana serve` as a real process. It is forked with its imports done, so it starts at once."""

import itertools
import json
import multiprocessing
import os
import sys
import tempfile

import httpx

import lakana

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "tests.support.preloaded"])


class Caller(lakana.Client):
    def __init__(self, token, **where):
        super().__init__(token=token, **where)
        self.token, self.url, self._where = token, where.get("url"), where

    def as_(self, token):
        """A client on the same route, with another token."""
        return Caller(token, **self._where)


class Server:
    """It has the variables of this moment. `client` and `http` act with `token`."""

    def __init__(self, lake, token, log, *flags):
        self.token, self.log = token, log
        ours, theirs = _FORKS.Pipe(duplex=False)
        self.process = _FORKS.Process(
            target=_serve, args=(lake, dict(os.environ), theirs, log, flags)
        )
        self.process.start()
        theirs.close()
        with ours, open(ours.fileno(), closefd=False) as output:
            said = "".join(itertools.takewhile(lambda line: line != "}\n", output))
        assert '"url"' in said, said + log.read_text()
        self.url, self.sql_url = map(json.loads(said + "}").get, ("url", "sql_url"))
        self.client = Caller(token, url=self.url)
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)

    def close(self):
        self.http.close()
        self.process.kill()
        self.process.join()
        print(self.log.read_text(), file=sys.stderr, end="")


def token_for(client, name, role=None, **scope):
    """A new principal's token. The role is lake-wide unless `scope` narrows it."""
    client.principals.create(name)
    if role:
        client.grants.create(principal=name, role=role, **scope)
    return client.tokens.issue(name, "test").token


def _serve(lake, variables, output, log, flags):
    from lakana.cli import main

    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = variables.get("TMPDIR")
    sys.stdout = open(output.fileno(), "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(log, "w", buffering=1)  # noqa: SIM115
    main(["serve", "--port", "0", "--lake", lake, "--output", "json", *flags])
