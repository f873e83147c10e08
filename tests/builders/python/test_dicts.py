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
        row["id"] = 2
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
        (2, "a", None, [], None, True, None),
        (3, None, None, None, None, None, 1),
        (4, None, 9, ["x"], None, None, 0.5),
        (5, None, None, None, 7, None, None),
    ]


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
