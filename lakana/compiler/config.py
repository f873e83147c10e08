"""lakana.yaml, for one environment. The sections of the others are validated all the same."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from lakana import names
from lakana.compiler import options
from lakana.compiler.inputs import DeclaredInput, read_inputs
from lakana.compiler.jobs import read_jobs
from lakana.compiler.variables import Variable, read_variables
from lakana.project import document, locate, values
from lakana.project.document import Node
from lakana.project.manifest import Job, OnFailure, OutsideCatalog
from lakana.project.problems import Fault, Report
from lakana.project.sources import source
from lakana.records import Record
from lakana.settings import Settings

_REQUIRABLE = ("description", "owner", "tags", "columns")


class Config(Record, frozen=True):
    repository: str = ""
    sources: tuple[str, ...] | None = None
    """None if they could not be read, so that no path is blamed for that."""
    defaults: dict[str, Any] = {}
    required_fields: tuple[str, ...] = ()
    column_docs: bool = False
    properties: dict[str, str] = {}
    on_failure: OnFailure | None = None
    jobs: tuple[Job, ...] = ()
    catalogs: dict[str, OutsideCatalog] = {}
    mirror: str | None = None
    namespaces: dict[str, dict[str, Any]] = {}
    """By namespace, the defaults of its assets."""
    variables: dict[str, Variable] = {}
    inputs: tuple[DeclaredInput, ...] = ()
    guard: bool = False
    openlineage: str | None = None
    seeds: tuple[DeclaredInput, ...] = ()


def read_config(
    data: bytes, environment: str, assets: Sequence[str], settings: Settings, report: Report
) -> Config:
    root = locate.load(data, report)
    overlays = report.attempt(locate.overlays, root)
    if overlays is None:
        return _resolve(root, assets, settings, report)
    _resolve(root, assets, None, report, complete=False)
    for name, overlay in overlays.items():
        report.attempt(locate.environment_name, name, overlay.line)
        _check_overlay(name, overlay, root, report)
        _resolve(document.merged(root, overlay), assets, None, report, complete=False)
    return _resolve(locate.for_environment(root, environment), assets, settings, report)


def _check_overlay(name: str, overlay: Node, root: Node, report: Report) -> None:
    if nested := overlay.get("environments"):
        report.add(nested.line, "Environments do not nest. Move these to the top level.")
    known, changed = (_job_nodes(section) for section in (root, overlay))
    for job in changed.keys() - known.keys():
        report.add(
            changed[job].line,
            f"The environment {name} may change a job, but not add {job!r}."
            f"{names.suggestion(job, known)} Define it under the top-level jobs.",
        )


def _job_nodes(section: Node) -> dict[str, Node]:
    jobs = section.get("jobs")
    return jobs.value if jobs and isinstance(jobs.value, dict) else {}


def readers(
    assets: Sequence[str], caps: Settings | None, report: Report
) -> dict[str, values.Reader]:
    """By key of lakana.yaml, its reader."""
    asset_readers, section = options.asset_readers(caps), partial(values.section, report=report)
    defaults = section({key: asset_readers[key] for key in options.DEFAULT_KEYS})
    return {
        "repo": locate.repository,
        "lake": values.name,
        "sources": values.list_of(source),
        "defaults": defaults,
        "namespaces": _by_namespace(defaults, assets, report),
        "vars": partial(read_variables, report=report),
        "inputs": partial(read_inputs, report=report),
        "seeds": partial(read_inputs, report=report),
        "requirements": section(
            {"fields": values.list_of(values.choice(_REQUIRABLE)), "column_docs": values.flag}
        ),
        "properties": _properties,
        "checks": section({"on_failure": _default_on_failure, "guard": values.flag}),
        "jobs": partial(read_jobs, assets=assets, report=report),
        "catalogs": partial(read_catalogs, report=report),
        "mirror": values.name,
        "lineage": section({"openlineage": values.secret_name}),
        "environments": values.itself,
    }


def _by_namespace(defaults: values.Reader, assets: Sequence[str], report: Report) -> values.Reader:
    @values.shaped(values.mapping_of(values.shape_of(defaults)))
    def read(section: Node) -> dict[str, dict[str, Any]]:
        for name, node in values.entries(section).items():
            if not any(names.is_under(asset, name) for asset in assets):
                hint = names.suggestion(name, map(names.namespace, assets))
                report.add(node.line, f"No asset is in {name!r}.{hint} Correct or remove it.")
        return {name: defaults(node) for name, node in values.entries(section).items()}

    return read


def _resolve(
    root: Node, assets: Sequence[str], caps: Settings | None, report: Report, complete: bool = True
) -> Config:
    found = values.fields(root, readers(assets, caps, report), report)
    catalogs, mirror = found.get("catalogs", {}), found.get("mirror")
    if mirror:
        mirror = next((name for name in catalogs if names.key(name) == names.key(mirror)), None)
    if complete and "mirror" in found and not mirror:
        report.add(
            root.line_of("mirror"),
            f"mirror is {found['mirror']!r}, which is not a catalog."
            f"{names.suggestion(found['mirror'], catalogs)} Add it under catalogs.",
        )
    if complete and not root.get("repo"):
        report.add(1, "The project has no name. Add a line like `repo: shop`.")
    requirements = found.get("requirements", {})
    return Config(
        repository=found.get("repo", ""),
        sources=found.get("sources") if root.get("sources") else (),
        defaults=found.get("defaults", {}),
        required_fields=requirements.get("fields", ()),
        column_docs=requirements.get("column_docs", False),
        properties=found.get("properties", {}),
        on_failure=found.get("checks", {}).get("on_failure"),
        guard=found.get("checks", {}).get("guard", False),
        jobs=found.get("jobs", ()),
        catalogs=catalogs,
        mirror=mirror,
        openlineage=found.get("lineage", {}).get("openlineage"),
        namespaces=found.get("namespaces", {}),
        variables=found.get("vars", {}),
        inputs=found.get("inputs", ()),
        seeds=found.get("seeds", ()),
    )


@values.shaped(values.mapping_of(values.TEXT))
def _properties(node: Node) -> dict[str, str]:
    # An empty one is refused: it is most likely `channel: #shop`, which YAML takes as a comment.
    return {key: values.literal(entry) for key, entry in values.entries(node).items()}


@values.shaped({"enum": ["block", "warn"]})
def _default_on_failure(node: Node) -> OnFailure:
    if node.value in (OnFailure.KEEP, OnFailure.QUARANTINE):
        raise values.wrong(node, f"Use block or warn: {node.value} is chosen check by check.")
    return values.choice((OnFailure.BLOCK, OnFailure.WARN))(node)


_CREDENTIAL_KEY = re.compile(
    r"(?:credentials?|token|password|secret|authorization|cookie|connection-string"
    r"|(?:access|account|api|private|secret)[-_]?key(?:[-_]id)?)$",
    re.IGNORECASE,
)
_CREDENTIAL_IN_URL = re.compile(
    r"://[^/:@]*:[^@/]*@|[?&;](?:password|pwd|\w*token|\w*secret|sig|api_?key)=", re.IGNORECASE
)


@values.shaped(values.mapping_of(values.mapping_of(values.TEXT)))
def read_catalogs(section: Node, report: Report) -> dict[str, OutsideCatalog]:
    found: dict[str, OutsideCatalog] = {}
    for name, node in values.entries(section).items():
        if names.part_fault(name) or names.key(name) in (names.SYSTEM, *map(names.key, found)):
            report.add(
                node.line,
                f"{name!r} cannot name a catalog. Use a name of its own, with no dot, other "
                "than system.",
            )
        properties = {
            key: report.attempt(_property, key, entry) or ""
            for key, entry in (report.attempt(values.entries, node) or {}).items()
            if entry.value is not None
        }
        secret = properties.pop("secret", None)
        if not node.value:
            report.add(node.line, f"The catalog {name} is empty. Give its type and uri.")
        found[name] = OutsideCatalog(properties, secret)
    return found


def _property(key: str, node: Node) -> str:
    if key == "secret":
        return values.secret_name(node)
    value = values.literal(node)
    if _CREDENTIAL_KEY.search(key) or _CREDENTIAL_IN_URL.search(value):
        raise Fault(
            node.line,
            f"{key} holds a credential, which every deploy would store. Move it to a secret "
            "(`lakana secret create NAME --values-stdin`) and write `secret: NAME` here.",
        )
    return value
