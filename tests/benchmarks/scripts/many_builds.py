"""Builds the working folder's project many times, in one process.

Three quarters of a small build go to folding its history and reading that back. So only the last
builds are whole ones, and the others leave their rows in the log until a fold is due.
"""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import lakana
from lakana.history import deployments, fold
from lakana.history.runs import RunOptions
from lakana.runs import foreground, requests, turns

builds, whole = map(int, sys.argv[1:])
client = lakana.Client(str(Path.cwd() / ".lakana"))
client.projects.deploy("dev", Path.cwd(), working_tree=True)
when_due = SimpleNamespace(try_fold=lambda *given: fold.fold_if_due(*given[:3]))
with mock.patch.object(turns, "fold", when_due):
    for _ in range(builds - whole):
        scope = client._connection.scope("dev")
        deployment = deployments.current(scope.environment, scope.state, None)
        foreground.execute(scope, requests.building(scope, deployment, (), RunOptions()), None)
for _ in range(min(builds, whole)):
    client.runs.start("dev")
