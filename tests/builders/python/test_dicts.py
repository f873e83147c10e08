"""Functions that give dicts, batches that differ, and dlt resources."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.python_assets import python, succeeded


def test_dicts_and_differing_batches_make_one_table(project):
    body = """
        row = {"id": 1, "who": {"name": "a"}, "tags": [], "later": None, "gone": True}
        if run.since:
            yield {"id": 5, "later": 7}
            return
        yield row
        row["id"], row["who"]["name"] = 2, "b"
        row["tags"].append("y")
        yield [row, {"id": 3, "who": {}, "n": 1}]
        yield pa.table({"id": [4], "n": [0.5], "who": [{"age": 9}], "tags": [["x"]]})
    """
    python(project, "s.t", body, "run", materialize="incremental", incremental_key="id")
    succeeded(project.build())
    succeeded(project.build())
    assert project.rows(
        "SELECT id, who.name, who.age, tags, later, gone, n FROM s.t ORDER BY 1"
    ) == [
        (1, "a", None, [], None, True, None),
        (2, "b", None, ["y"], None, True, None),
        (3, None, None, None, None, None, 1),
        (4, None, 9, ["x"], None, None, 0.5),
        (5, None, None, None, 7, None, None),
    ]


def test_nested_values_take_their_types_when_they_first_come(project):
    pages = [
        [{"id": 1, "who": {"name": "a, 'b': NULL", "age": None}, "lines": [], "tags": [None]}],
        [{"id": 2, "who": {"name": "NULL", "age": 9}, "lines": [{"n": 1, "off": None}]}],
        [{"id": 3, "who": {"age": None}, "lines": [{"n": 2.5, "off": 0.5}], "tags": [7]}],
    ]
    body = f"""
        run.state["page"] = run.state.get("page", -1) + 1
        return {pages!r}[run.state["page"]]
    """
    python(project, "s.t", body, "run", materialize="incremental", unique_key="id")
    for _ in pages:
        succeeded(project.build())
    assert project.rows("SELECT who.name, who.age, lines, tags FROM s.t ORDER BY id") == [
        ("a, 'b': NULL", None, [], [None]),
        ("NULL", 9, [{"n": 1, "off": None}], None),
        (None, None, [{"n": 2.5, "off": 0.5}], [7]),
    ]


def test_whole_numbers_join_floats_unless_one_would_change(project):
    cases = {"down": (5.5, 10), "old_big": (2**53 + 1, 0.5), "new_big": (0.5, 2**53 + 1)}
    for name, (first, then) in cases.items():
        body = f'return [{{"id": 2, "v": {then}}} if run.since else {{"id": 1, "v": {first}}}]'
        python(project, f"s.{name}", body, "run", materialize="incremental", incremental_key="id")
    succeeded(project.build())
    assert project.build().status == "failed"
    assert {name: project.rows(f"SELECT v FROM s.{name} ORDER BY id") for name in cases} == {
        "down": [(5.5,), (10,)],
        "old_big": [(2**53 + 1,)],
        "new_big": [(0.5,)],
    }


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        page = int(self.path.rpartition("=")[2])
        self.send_response(200)
        if page < 3:
            self.send_header("Link", f'</items?page={page + 1}>; rel="next"')
        self.end_headers()
        self.wfile.write(json.dumps([{"id": page, "lines": [{"sku": "a"}]}]).encode())


def test_a_dlt_resource_reads_a_paged_api(project, monkeypatch):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    with HTTPServer(("127.0.0.1", 0), Pages) as api:
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        client = {"base_url": f"http://127.0.0.1:{api.server_port}", "paginator": "header_link"}
        items = {"name": "items", "endpoint": {"path": "items", "params": {"page": 1}}}
        body = f"return rest_api_source({ {'client': client, 'resources': [items]} }).items"
        head = "from dlt.sources.rest_api import rest_api_source  # with pandas"
        run = python(project, "s.t", body, head=head).build()
        api.shutdown()
    succeeded(run)
    assert project.rows("FROM s.t ORDER BY id") == [(n, [{"sku": "a"}]) for n in (1, 2, 3)]
