"""Writes that the disk refuses part of the way. A cap on a file's size, and a small disk."""

import resource
import subprocess
import sys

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


@pytest.fixture
def on_small_disk(tmp_path):
    """Runs a script in which the folder `disk` holds 8 MiB, and gives its output."""
    (tmp_path / "disk").mkdir()

    def run(script):
        opening = f"""set -e; mount -t tmpfs -o size=8m disk disk
            lakana() {{ {sys.executable} -m lakana "$@"; }}
            fill() {{ cat /dev/zero >> disk/other 2> /dev/null || true; }}
        """
        command = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", opening + script]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    if run("").returncode:
        pytest.skip("It needs Linux's user namespaces, to mount a disk of its own.")
    return run


def test_deleting_and_maintaining_make_room_on_a_full_disk(on_small_disk):
    done = on_small_disk("""
        export LAKANA_LAKE="$PWD/disk/lake" TMPDIR="$PWD/disk"
        lakana sql "SELECT hash(range) AS n FROM range(300000)" --into s.big
        for _ in 1 2; do
            lakana sql "SELECT hash(range) AS n FROM range(20000)" --into s.kept --mode append
        done
        fill; lakana sql "SELECT 1 AS id" --into s.new || echo refused
        fill; lakana table delete s.big --yes
        fill; lakana table maintain --all --older-than-hours 0
        lakana sql "SELECT 'rows ' || count(*) AS n FROM s.kept" --into s.new
        lakana sql "FROM s.new" --format csv
        wc -c disk/lake/log/reserve
    """)
    said = " ".join(done.stdout.split())
    assert done.returncode == 0, said
    assert "Free some space, then try again. refused" in said
    assert "rows 40000 1048576" in said


def test_a_full_temporary_folder_is_not_taken_for_lack_of_memory(on_small_disk, lake):
    done = on_small_disk("""
        export TMPDIR="$PWD/disk" LAKANA_QUERY_LIMITS__MEMORY=64MB
        lakana sql "SELECT md5(range::TEXT) AS h FROM range(5000000) ORDER BY h" --format csv
    """)
    assert "has no room for what the query spills" in " ".join(done.stdout.split())
