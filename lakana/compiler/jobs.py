"""The jobs of lakana.yaml."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lakana import names
from lakana.errors import ValidationError
from lakana.project import cron, graph, values
from lakana.project.document import Node
from lakana.project.layout import CONFIG
from lakana.project.manifest import Job, Manifest, Notify, Schedule
from lakana.project.problems import Fault, Problem, Report

_BY_SETTING = re.compile(r"\+?(?:tag|owner):")
_FLAGS = ("upstream", "downstream", "maintain", "atomic", "skip_unchanged")


@values.shaped(values.one_or_list(values.TEXT))
def _selection(node: Node, assets: Sequence[str], report: Report) -> tuple[str, ...]:
    globs = {values.name(item): item.line for item in values.items(node)}
    if not globs:
        raise values.wrong(node, 'Name at least one asset, or "*" for all.')
    for glob, line in globs.items():
        forms = (glob, glob.removeprefix("+").removesuffix("+"))
        if not _BY_SETTING.match(glob) and not any(graph.matching(f, assets) for f in forms):
            report.add(line, _no_match(glob, assets))
    return tuple(globs)


def _valid(validate: Callable[[str], object]) -> values.Reader:
    @values.shaped(values.TEXT)
    def read(node: Node) -> str:
        text = values.literal(node).strip()
        try:
            validate(text)
        except ValidationError as error:
            raise Fault(node.line, str(error)) from None
        return text

    return read


_SCHEDULE = {"cron": _valid(cron.parse), "timezone": _valid(cron.zone)}


@values.shaped(values.object_of(_SCHEDULE))
def _schedule(node: Node, report: Report) -> Schedule | None:
    if not isinstance(node.value, dict):
        raise values.wrong(node, 'Write it like {cron: "0 6 * * *", timezone: UTC}.')
    found = values.fields(node, _SCHEDULE, report)
    values.require(node, "cron")
    return Schedule(**found | {"cron": cron.stored(found["cron"])}) if "cron" in found else None


_NOTIFY = {"webhook": values.secret_name, "format": values.choice(("json", "slack", "teams"))}


@values.shaped(values.object_of(_NOTIFY))
def _notify(node: Node, report: Report) -> Notify | None:
    if not isinstance(node.value, dict):
        raise Fault(node.line, "notify must name a secret. Write it like {webhook: alerts}.")
    found = values.fields(node, _NOTIFY, report)
    values.require(node, "webhook")
    return Notify(**found) if "webhook" in found else None


_WHEN = {"changed": values.list_of(values.table_name)}


@values.shaped(values.object_of(_WHEN))
def _when(node: Node, report: Report) -> tuple[str, ...] | None:
    if not (changed := node.get("changed")) or not changed.value:
        raise values.wrong(node, "Write it like {changed: [raw.orders]}.")
    return values.fields(node, _WHEN, report).get("changed")


def _readers(assets: Sequence[str], report: Report) -> dict[str, values.Reader]:
    return {
        "select": partial(_selection, assets=assets, report=report),
        "exclude": partial(_selection, assets=assets, report=report),
        "schedule": partial(_schedule, report=report),
        "when": partial(_when, report=report),
        "notify": partial(_notify, report=report),
        "expect_within": values.positive_duration,
        "heartbeat": values.secret_name,
        **dict.fromkeys(_FLAGS, values.flag),
    }


@values.shaped(values.mapping_of(values.object_of(_readers((), Report("", [])))))
def read_jobs(section: Node, assets: Sequence[str], report: Report) -> tuple[Job, ...]:
    jobs: dict[str, Job] = {}
    for name, node in values.entries(section).items():
        job = report.attempt(_job, name, node, assets, report)
        if job and (first := jobs.setdefault(names.key(name), job)) is not job:
            report.add(node.line, f"{name} and {first.name} differ only in case. Rename one.")
    return tuple(jobs.values())


def _job(name: str, node: Node, assets: Sequence[str], report: Report) -> Job | None:
    if not 0 < len(name.strip()) <= names.MAX_LENGTH or any(
        character in "./\\" or unicodedata.category(character) == "Cc" for character in name
    ):
        report.add(node.line, f"{name[:80]!r} cannot name a job. Use a name with no dot or slash.")
    values.entries(node)
    found = values.fields(node, _readers(assets, report), report)
    values.require(node, "select")
    if "expect_within" in found and not (node.get("schedule") and node.get("notify")):
        report.add(
            node.line_of("expect_within"),
            "expect_within needs a schedule and notify. Give the job both or, where an "
            "environment takes one away, set expect_within to null too.",
        )
    found["when_changed"] = found.pop("when", ())
    return Job(name, **found) if "select" in found else None


def unmatched(manifest: Manifest, config: bytes) -> Iterator[Problem]:
    """The selectors by tag or owner that match nothing, which only the assets can show."""
    for job in () if manifest.broken else manifest.jobs:
        for selector in filter(_BY_SETTING.match, (*job.select, *job.exclude)):
            if not graph.selected_by(manifest, selector):
                line = config.count(b"\n", 0, max(config.find(selector.encode()), 0)) + 1
                yield Problem(CONFIG, line, _no_match(selector, graph.known_selectors(manifest)))


def _no_match(selector: str, known: Sequence[str]) -> str:
    return (
        f"{selector!r} matches no asset.{names.suggestion(selector, known)} Correct or remove it."
    )
