"""The jobs of lakana.yaml."""

import unicodedata
from collections.abc import Callable, Sequence

from lakana import names
from lakana.errors import ValidationError
from lakana.project import cron, graph, values
from lakana.project.document import Node
from lakana.project.manifest import Job, Notify, Schedule
from lakana.project.problems import Fault, Report

_FLAGS = ("upstream", "downstream", "maintain", "atomic", "skip_unchanged")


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
    readers: dict[str, values.Reader] = {
        "select": lambda entry: _selection(entry, assets, report),
        "schedule": lambda entry: _schedule(entry, report),
        "notify": lambda entry: _notify(entry, report),
        **dict.fromkeys(_FLAGS, values.flag),
    }
    found = values.fields(node, readers, report)
    values.require(node, "select")
    return Job(name, **found) if "select" in found else None


def _selection(node: Node, assets: Sequence[str], report: Report) -> tuple[str, ...]:
    globs = {values.name(item): item.line for item in values.items(node)}
    if not globs:
        raise values.wrong(node, 'Name at least one asset, or "*" for all.')
    for glob, line in globs.items():
        if not graph.matching(glob, assets):
            hint = names.suggestion(glob, assets)
            report.add(line, f"{glob!r} matches no asset.{hint} Correct or remove it.")
    return tuple(globs)


def _schedule(node: Node, report: Report) -> Schedule | None:
    if not isinstance(node.value, dict):
        raise values.wrong(node, 'Write it like {cron: "0 6 * * *", timezone: UTC}.')
    readers = {"cron": _valid(cron.parse), "timezone": _valid(cron.zone)}
    found = values.fields(node, readers, report)
    values.require(node, "cron")
    return Schedule(**found | {"cron": cron.stored(found["cron"])}) if "cron" in found else None


def _valid(validate: Callable[[str], object]) -> values.Reader:
    def read(node: Node) -> str:
        text = values.literal(node).strip()
        try:
            validate(text)
        except ValidationError as error:
            raise Fault(node.line, str(error)) from None
        return text

    return read


def _notify(node: Node, report: Report) -> Notify | None:
    if not isinstance(node.value, dict):
        raise Fault(node.line, "notify must name a secret. Write it like {webhook: alerts}.")
    readers = {"webhook": values.secret_name, "format": values.choice(("json", "slack", "teams"))}
    found = values.fields(node, readers, report)
    values.require(node, "webhook")
    return Notify(**found) if "webhook" in found else None
