"""The page: HTML that reads without scripts, and SVG charts over the same facts."""

import base64
import functools
import hashlib
from collections import Counter
from datetime import UTC, datetime, timedelta
from importlib import resources

import jinja2
import msgspec

from lakana import clock, durations, names
from lakana.access.scope import Scope
from lakana.report import facts, troubles

_SCRIPTS = ("charts.js", "graph.js", "tables.js", "search.js", "panel.js", "start.js")


def html(scope: Scope) -> str:
    found, now = facts.gather(scope), clock.now()
    script = "\n".join(map(_source, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_hash(script.encode())}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    flags = troubles.flags(scope.environment)
    commands = troubles.commands(found, scope.environment)
    charted = {"tables": found.tables, "runs": found.runs, "slowest": found.slowest}
    data = msgspec.json.encode({**charted, "flags": flags, "commands": commands}).decode()
    return _template().render(
        environment=scope.environment.name,
        viewer=scope.caller.name,
        sees_all=scope.rights.sees_everything,
        now=now,
        facts=found,
        troubles=troubles.of(found.tables),
        commands=commands,
        failed_runs=[run for run in found.runs if run.stands_failed],
        flags=flags,
        counts=Counter(table.health.value for table in found.tables),
        today=Counter(r.status.value for r in found.runs if now - r.began_at < timedelta(days=1)),
        recent=facts.RECENT,
        policy=policy,
        style=_source("style.css"),
        script=script,
        # With no `<` in it, no name can end the element that holds it.
        data=data.replace("<", "\\u003c"),
    )


def _hash(code: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code).digest()).decode()}'"


def _source(name: str) -> str:
    return (resources.files("lakana.report") / "page" / name).read_text(encoding="utf-8")


@functools.cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters.update(
        ago=_ago,
        counted=names.counted,
        duration=durations.describe,
        number="{:,}".format,
        roughly=_roughly,
        time=lambda moment: f"{moment.astimezone(UTC):%a %d %b %Y, %H:%M} UTC",
    )
    return pages.from_string(_source("report.html"))


def _ago(moment: datetime) -> str:
    seconds = (clock.now() - moment).total_seconds()
    return f"{_roughly(seconds)} ago" if seconds >= 60 else "just now"


def _roughly(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 0.98 * size:
            return names.counted(round(seconds / size), unit)
    return durations.describe(seconds)
