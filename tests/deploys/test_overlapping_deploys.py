"""Two deploys of the same files make the same version."""

import errno
import os
from pathlib import Path

import pytest

import lakana
from lakana.errors import Unavailable
from lakana.tables import cache


def test_the_one_that_fails_does_not_spoil_the_other(project, lake, client, monkeypatch):
    project.asset("s.t", "SELECT 1 AS id").deploy()
    project.asset("s.t", "SELECT 2 AS id")

    def overtaken(descriptor, fsync=os.fsync):
        if len(list(Path(lake).glob("environments/*/projects/versions/*"))) == 1:
            return fsync(descriptor)
        monkeypatch.setattr(os, "fsync", fsync)
        lakana.Client().projects.deploy(None)
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", overtaken)
    with pytest.raises(Unavailable):
        client.projects.deploy(None)
    cache._files.clear()
    assert project.run().status == "succeeded"
    assert project.rows("FROM s.t") == [(2,)]
