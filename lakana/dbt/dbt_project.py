"""The folder of a dbt project: where its manifest is, and whether that still describes it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lakana.dbt import manifest
from lakana.dbt.manifest import Manifest
from lakana.errors import NotFound, ValidationError


def compiled(project: Path, given: Path | None) -> Manifest:
    """The project's manifest, unless it is missing, another project's or older than the code."""
    if not project.is_dir():
        raise NotFound(f"{project} is not a folder. Name the one that holds dbt_project.yml.")
    settings, next_step = _settings(project), f"Run `dbt compile` in {project}, then import again."
    target = os.environ.get("DBT_TARGET_PATH") or str(settings.get("target-path") or "target")
    path = given or project / target / "manifest.json"
    if not path.is_file():
        raise NotFound(f"There is no {path}. {next_step} If it is elsewhere, give --manifest.")
    found = manifest.read(path, next_step)
    name, theirs = str(settings.get("name") or ""), found.metadata.project_name
    if not name or "{{" in name:
        return found
    if theirs and theirs != name:
        raise ValidationError(f"{path} is of the project {theirs}, not of {name}. {next_step}")
    if change := next(_changes(project, settings, found), None):
        raise ValidationError(f"{path} is stale: {change}. {next_step}")
    return found


def _settings(project: Path) -> dict[str, Any]:
    path = project / "dbt_project.yml"
    try:
        found = yaml.safe_load(path.read_bytes()) if path.exists() else {}
    except (yaml.YAMLError, OSError) as error:
        cause = " ".join(str(error).split())
        raise ValidationError(f"Cannot read {path}: {cause}. Mend it.") from error
    return found if isinstance(found, dict) else {}


def _changes(project: Path, settings: dict[str, Any], found: Manifest) -> Iterator[str]:
    """By content, since a checkout or a copy changes the times of files."""
    name = settings["name"]
    for each in (*found.nodes.values(), *found.macros.values()):
        path = project / each.original_file_path
        if each.package_name != name or path.suffix not in (".sql", ".py"):
            continue
        if not path.is_file():
            yield f"{path} is gone"
            continue
        code, text = _squeezed(each.code), _squeezed(path.read_text("utf-8", errors="replace"))
        # A file may hold several macros or snapshots.
        if code not in text or (each.resource_type in ("model", "test") and code != text):
            yield f"{path} has changed"
    known = {Path(node.original_file_path) for node in found.nodes.values()}
    known |= {Path(n.original_file_path) for same in (found.disabled or {}).values() for n in same}
    folders = () if (project / ".dbtignore").exists() else settings.get("model-paths") or ["models"]
    for folder in folders:
        for path in sorted((project / str(folder)).rglob("[!.#~]*.sql")):
            if Path(os.path.relpath(path, project)) not in known and path.read_bytes().strip():
                yield f"{path} is new"


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\ufeff]+", "", text)
