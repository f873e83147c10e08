"""What a browser opens: the front page, the API's reference, the report, and any refusal."""

import itertools
import json
import shlex
from collections.abc import Iterable, Iterator
from html import escape
from http import HTTPStatus
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lakana.client.connection import Connection
from lakana.client.contract import ARGUMENTS, Media
from lakana.client.environments import Environments
from lakana.client.reports import Reports
from lakana.server.exchange import Exchange
from lakana.server.openapi import Schema

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
details { border-top: 1px solid #8884; padding: .4rem 0 }
summary { cursor: pointer; font-family: ui-monospace, monospace; font-size: .9rem }
summary b { display: inline-block; width: 4rem }
td { padding: 0 1.5rem 0 0; vertical-align: top }
pre { padding: .6rem; background: #8882; font-size: .85rem; white-space: pre-wrap }
nav ul { columns: 9rem; padding: 0; list-style: none }
</style>
"""
_HTML = "text/html; charset=utf-8"
_INTRODUCTION = """
<p>Send <code>Authorization: Bearer TOKEN</code>. An error is a <a href="#Failure">Failure</a>.
Tools can read all this from <a href="openapi.json">openapi.json</a>.</p>
<p>The examples use <code>$LAKANA_URL</code> for this server's address and
<code>$LAKANA_TOKEN</code> for a token. Put your own values in place of the words in capitals.</p>
<pre>curl -H "Authorization: Bearer $LAKANA_TOKEN" "$LAKANA_URL/api/v1/environments/dev/query" \\
  -d '{"query": "SELECT 42 AS answer"}'</pre>
"""


def send(exchange: Exchange, html: str) -> None:
    exchange.begin(_HTML, headers=_HEADERS)
    exchange.write(html.encode())


def home(exchange: Exchange, connection: Connection) -> None:
    reports = "".join(
        f'<li><a href="report/{quote(each.name, safe="")}">{escape(each.name)}</a>'
        for each in Environments(connection).list()
    )
    listed = f"<ul>{reports}</ul>" if reports else "<p>You may read no environment.</p>"
    body = (
        f"<h2>Reports</h2><p>What is failing, and the catalog of tables.</p>{listed}"
        '<h2>For programs</h2><p>The <a href="docs">REST API</a> has every operation.</p>'
    )
    send(exchange, _page("Lakana", body))


def with_readable_refusals(app: ASGIApp) -> ASGIApp:
    """A browser gets each error as a page, with the same status. Any other client gets JSON."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        refusal: Message = {}

        async def as_page(message: Message) -> None:
            if message.get("status", 0) >= 400:
                refusal.update(message)
            elif refusal:
                error = json.loads(message["body"])["error"]
                body = f'<p>{escape(error["message"])}</p><p><a href="/">The front page</a></p>'
                page = _page(HTTPStatus(refusal["status"]).phrase, body).encode()
                headers = {**_HEADERS, "Content-Type": _HTML, "Content-Length": str(len(page))}
                MutableHeaders(scope=refusal).update(headers)
                await send(refusal)
                await send({**message, "body": page})
            else:
                await send(message)

        # Not text/html, which Java's own HTTP client asks for by default.
        is_browser = "application/xhtml+xml" in Headers(scope=scope).get("accept", "")
        await app(scope, receive, as_page if is_browser else send)

    return serve


def _page(title: str, body: str) -> str:
    return f"{_HEAD}<title>{escape(title)}</title><h1>{escape(title)}</h1>\n{body}"


def report(exchange: Exchange, connection: Connection) -> None:
    send(exchange, Reports(connection).html(exchange.request.path_params["environment"]))


def reference(document: Schema) -> str:
    found = sorted(
        (operation["tags"][0], path, method, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    )
    tags = [*dict.fromkeys(each[0] for each in found), "types"]
    contents = "".join(f'<li><a href="#{escape(tag)}">{escape(tag.title())}</a>' for tag in tags)
    parts = [_INTRODUCTION, f'<nav aria-label="Contents"><ul>{contents}</ul></nav>']
    for tag, group in itertools.groupby(found, key=lambda each: each[0]):
        parts.append(f'<h2 id="{escape(tag)}">{escape(tag.title())}</h2>')
        parts += (_operation(*each[1:]) for each in group)
    parts.append('<h2 id="types">Types</h2>')
    for name, schema in sorted(document["components"]["schemas"].items()):
        body = _table(_fields(schema)) if "properties" in schema else f"<p>{_type(schema)}</p>"
        parts.append(f'<h3 id="{escape(name)}">{escape(name)}</h3>{body}')
    return _page("Lakana REST API", "\n".join(parts))


def _operation(path: str, method: str, operation: Schema) -> str:
    rows = [
        (each["name"], _type(each["schema"]), _note(each["in"], each["required"]))
        for each in operation["parameters"]
    ]
    for media, body in operation.get("requestBody", {}).get("content", {}).items():
        rows += list(_fields(body["schema"], media)) or [("body", "bytes", media)]
    answers = operation["responses"]["200"]["content"].items()
    gives = ", or ".join(f"{_type(each['schema'])} as {media}" for media, each in answers)
    return (
        f"<details><summary><b>{method.upper()}</b>{escape(path)}</summary>"
        f"<p>{escape(operation['description'])}</p>{_table(rows)}<p>Gives {gives}.</p>"
        f"<pre>{escape(_example(path, method, operation))}</pre></details>"
    )


def _example(path: str, method: str, operation: Schema) -> str:
    """A curl command with what the operation requires, and nothing else."""
    needed = [each for each in operation["parameters"] if each["required"]]
    path = path.format_map({each["name"]: each["name"].upper() for each in needed})
    query = "&".join(f"{e['name']}={e['name'].upper()}" for e in needed if e["in"] == "query")
    lines = [
        f'curl -X {method.upper()} -H "Authorization: Bearer $LAKANA_TOKEN"',
        f'"$LAKANA_URL{path}{query and "?"}{query}"',
    ]
    for media, body in operation.get("requestBody", {}).get("content", {}).items():
        sample = _sample("body", body["schema"])
        if media == Media.JSON:
            lines.append(f"-d {shlex.quote(json.dumps(sample))}")
        elif isinstance(sample, dict):
            arguments = f"{ARGUMENTS}={json.dumps(sample.pop(ARGUMENTS))}"
            lines += [*(f"-F {name}=@FILE" for name in sample), f"-F {shlex.quote(arguments)}"]
        else:
            lines.append(f"-H 'Content-Type: {media}' --data-binary @FILE")
    return " \\\n  ".join(lines)


def _sample(name: str, schema: Schema) -> object:
    if "anyOf" in schema:
        return _sample(name, schema["anyOf"][0])
    if "properties" in schema:
        return {key: _sample(key, schema["properties"][key]) for key in schema["required"]}
    if schema.get("items"):
        return [_sample(name, schema["items"])]
    plain = {"integer": 1, "number": 1, "boolean": False, "object": {}}
    return plain.get(schema.get("type", ""), name.upper())


def _fields(schema: Schema, place: str = "") -> Iterator[tuple[str, str, str]]:
    for name, kind in schema.get("properties", {}).items():
        yield name, _type(kind), _note(place, name in schema["required"])


def _note(place: str, is_required: bool) -> str:
    return ", ".join(filter(None, [place, "" if is_required else "optional"]))


def _table(rows: Iterable[tuple[str, str, str]]) -> str:
    lines = (
        f"<tr><td><code>{escape(name)}</code><td>{kind}<td>{escape(note)}"
        for name, kind, note in rows
    )
    return f"<table>{''.join(lines)}</table>"


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"<code>{escape(str(value))}</code>" for value in schema["enum"])
    if schema.get("items"):
        return f"a list of {_type(schema['items'])}"
    if "properties" in schema:
        return _table(_fields(schema))
    return escape(str(schema.get("format") or schema.get("type", "anything")))
