"""However a Python asset ends, it fails alone, says why, and leaves nothing behind."""

import tempfile
import time

import psutil
import pytest

from tests.support.python_assets import logged, python, succeeded

ONE = "pa.table({'id': [1]})"
BIG = "pa.table({'id': [2**53 + 1]})"
ENDINGS = {
    "raises": (f"yield {ONE}\n1 / 0", "assets/s/raises.py:6: ZeroDivisionError: division by", 2),
    "exits": ("sys.exit(0)", "assets/s/exits.py:5: It called sys.exit(0)", 2),
    "vanishes": ("os._exit(0)", "exited with status 0 before it gave a result", 2),
    "crashes": ("import ctypes; ctypes.string_at(0)", "was ended by SIGSEGV", 2),
    "dict": ("return {'id': [1, 2]}", "If those are columns, return pyarrow.table", 1),
    "inexact": (f"yield {BIG}\nyield pa.table({{'id': [0.5]}})", "column 'id' is int64 in one", 1),
    "column": (f"yield from {ONE}", "is one column, not a table", 1),
    "nothing": ("pass", "returned None and wrote nothing", 1),
    "yields_text": ("yield 'x'", "yielded a value of the type str", 1),
    "yields_nothing": ("yield from ()", "columns are unknown", 1),
    "untyped": ("return pa.table({'id': [None]})", "with the frame's schema or dtype", 1),
    "lacks": ("import not_installed", "'not_installed'. Install it beside Lakana", 1),
    "mixed": ("return [{'id': 1}, {'id': 'a'}]", "values of 'id' have no one type", 1),
    "types": (f"yield {ONE}\nyield pa.table({{'id': ['a']}})", "batches differ in their types", 1),
}
# One child stays in the process group, and one leaves it as a daemon does.
FAMILY = """
import subprocess, tempfile
tempfile.mkstemp()
sleep = [sys.executable, "-Sc", "import time; time.sleep(100)"]
children = [subprocess.Popen(sleep, start_new_session=leaves) for leaves in (False, True)]
print("pids", os.getpid(), os.getppid(), *(child.pid for child in children))
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


def alive(lines):
    (pids,) = (line.split()[1:] for line in lines if line.startswith("pids"))
    states = {process.pid: process.info["status"] for process in psutil.process_iter(["status"])}
    return [pid for pid in pids if states.get(int(pid), "zombie") != "zombie"]


def eventually(condition):
    while not (value := condition()):  # pytest's timeout bounds it
        time.sleep(0.1)
    return value


def test_each_ending_has_its_message_and_only_some_are_retried(project, client, temporary):
    for name, (body, _, _) in ENDINGS.items():
        python(project, f"s.{name}", body, retries=1, retry_delay=0)
    run = project.asset("s.fine", "SELECT 1 AS id").build()
    for name, (_, message, attempts) in ENDINGS.items():
        task = run.task(f"s.{name}")
        assert message in task.error_message
        assert (task.status, task.attempt) == ("failed", attempts), name
    assert '  File "assets/s/raises.py", line 6, in build' in logged(run, "s.raises")
    assert any("crashes.py" in line and "line 5" in line for line in logged(run, "s.crashes"))
    assert [table.name for table in client.tables.list(None)] == ["s.fine"]
    assert not list(temporary.iterdir())


def test_a_hang_ends_at_the_timeout(project):
    body = "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(100)"
    run = python(project, "s.t", body, timeout=1).build()
    assert "time limit of 1s has passed" in run.task("s.t").error_message


@pytest.mark.parametrize("setting", ["LAKANA_PYTHON__MEMORY", "LAKANA_QUERY_LIMITS__MEMORY"])
def test_runaway_memory_is_stopped(project, monkeypatch, temporary, setting):
    monkeypatch.setenv(setting, "200MiB")
    run = python(project, "s.t", FAMILY + "held = b'x' * 2**28\ntime.sleep(100)").build()
    assert "memory limit of 200 MiB" in run.task("s.t").error_message
    assert not alive(logged(run)) and not list(temporary.iterdir())


def test_a_success_leaves_no_process_or_thread_either(project, temporary):
    body = FAMILY + "import threading\nthreading.Thread(target=time.sleep, args=[100]).start()\n"
    run = succeeded(python(project, "s.t", f"{body}return {ONE}").build())
    assert not alive(logged(run)) and not list(temporary.iterdir())


def test_an_input_that_fails_halfway_fails_the_task_even_if_that_is_caught(project):
    late = "SELECT if(range < 500000, 1, error('late')) AS id FROM range(600000)"
    project.asset("s.source", late, materialize="view")
    body = f"try:\n    yield from rows\nexcept Exception:\n    yield {ONE}"
    python(project, "s.t", body, "rows: pa.RecordBatchReader", inputs={"rows": "s.source"})
    assert "late" in project.build().task("s.t").error_message


@pytest.mark.parametrize("ending", ["kill", pytest.param("cancel", marks=pytest.mark.slow)])
def test_prints_show_while_it_runs_and_it_ends_with_its_run_or_worker(
    project, cli, client, temporary, ending
):
    python(project, "s.t", FAMILY + "time.sleep(100)").deploy()
    worker = cli.spawn("run")
    (run,) = eventually(lambda: client.runs.list(None))
    lines = eventually(lambda: logged(run))
    assert len(alive(lines)) == 4
    worker.kill() if ending == "kill" else client.runs.cancel(None, run.id)
    worker.wait()
    eventually(lambda: not alive(lines))
    # A killed run's empty lock file stays, to tell the next run that it died.
    eventually(lambda: {path.suffix for path in temporary.iterdir()} <= {".lock"})
