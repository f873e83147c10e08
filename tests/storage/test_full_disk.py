"""Writes that the disk refuses part of the way. A cap on a file's size stands for a full disk."""

import resource

import pytest


@pytest.mark.parametrize("room", [100, 1500, 3000])
def test_a_refused_write_is_named_and_loses_nothing(project, cli, room):
    project.config(defaults={"retries": 0}).asset("s.t", "SELECT 1 AS id").build()
    project.asset("s.t", "SELECT range::INT AS id FROM range(100000)")

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    for words in (["sql", "FROM range(100000)", "--into", "s.t", "--mode", "replace"], ["build"]):
        process = cli.spawn(*words, preexec_fn=cap)
        said = " ".join(" ".join(process.communicate()).split())
        assert process.returncode == 1, said
        assert "File too large. Check the disk" in said
        assert project.rows("FROM s.t") == [(1,)]

    assert project.build().status == "succeeded"
    assert project.rows("SELECT count(*) FROM s.t") == [(100000,)]
    assert project.rows("FROM system.runs WHERE status = 'running'") == []
