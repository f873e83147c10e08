"""The server's pages for people: the front page, refusals, and the API's reference."""

import html
import os
import re
import subprocess

import httpx

from tests.support.serving import token_for

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def test_a_browser_gets_pages_where_a_program_gets_json(server):
    server.client.environments.create("secret")
    token = token_for(server.client, "ana", "VIEWER", environment="dev")
    with httpx.Client(base_url=server.url, headers=BROWSER, auth=("", token)) as ana:
        assert re.findall('href="report/(.*?)"', ana.get("/").text) == ["dev"]
        for answer, status in (
            (ana.get("/", auth=None), 401),
            (ana.get("/report/secret"), 403),
            (ana.get("/nothing"), 404),
            (ana.post("/docs"), 405),
            (ana.get("/report/<img>", auth=("", server.token)), 404),
        ):
            assert answer.status_code == status
            assert answer.headers["Content-Type"].startswith("text/html")
            assert f"<h1>{answer.reason_phrase}</h1>" in answer.text
            assert "<img" not in answer.text
        assert ana.get("/", auth=None).headers["WWW-Authenticate"].startswith("Basic")
        java = ana.get("/nothing", headers={"Accept": "text/html, image/gif, */*; q=.2"})
        assert java.json()["error"]["type"] == "NotFound"

    reference = server.http.get("/docs").text
    targets = set(re.findall('href="#(.*?)"', reference))
    assert {"tables", "types"} <= targets <= set(re.findall('id="(.*?)"', reference))
    examples = [html.unescape(each) for each in re.findall("(?s)<pre>(.*?)</pre>", reference)]
    assert len(examples) > reference.count("<details>")
    query = next(each for each in examples if '/ENVIRONMENT/query"' in each)
    query = query.replace("ENVIRONMENT", "dev").replace("QUERY", "SELECT 42 AS answer")
    variables = os.environ | {"LAKANA_URL": server.url, "LAKANA_TOKEN": server.token}
    for example in (examples[0], query):
        assert b'{"answer":42}' in subprocess.check_output(["sh", "-c", example], env=variables)
