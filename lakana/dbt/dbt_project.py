"""The folder of a dbt project: where its manifest is, and whether that still describes it."""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import yaml

from lakana.dbt import manifest
from lakana.dbt.manifest import Manifest
from lakana.errors import NotFound, ValidationError
from lakana.records import Record

_YAML = (".yml", ".yaml")
_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
}


class _Hash(Record, frozen=True):
    checksum: str = ""


class _ParsedFile(Record, frozen=True):
    checksum: _Hash = _Hash()


class _StateCheck(Record, frozen=True):
    project_hashes: dict[str, _Hash] = {}


class _Parsed(Record, frozen=True):
    """Of `partial_parse.msgpack`, which has the checksums that the manifest lacks."""

    files: dict[str, _ParsedFile] = {}
    state_check: _StateCheck = _StateCheck()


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
    changes = chain(_changes(project, settings, found), _later_edits(project, settings, path))
    if change := next(changes, None):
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
    everything = (*found.nodes.values(), *found.sources.values(), *found.macros.values())
    own = [each for each in everything if each.package_name == name]
    named = {each.original_file_path for each in own}
    named |= {each.patch_path.rpartition("://")[2] for each in own if each.patch_path}
    for path in (project / each for each in sorted(named)):
        if path.suffix in (".sql", ".py", *_YAML) and not path.is_file():
            yield f"{path} is gone"
    for each in own:
        path = project / each.original_file_path
        if path.suffix not in (".sql", ".py") or not path.is_file():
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


def _later_edits(project: Path, settings: dict[str, Any], manifest_path: Path) -> Iterator[str]:
    """Those that the manifest cannot show: of YAML, and new tests, seeds and snapshots.

    A file must be newer than the manifest too, since dbt's checksums may be of another parse.
    """
    try:
        content = manifest_path.with_name("partial_parse.msgpack").read_bytes()
        parsed = msgspec.msgpack.decode(content, type=_Parsed)
    except (OSError, msgspec.DecodeError):
        return
    name, compiled_at = settings["name"], manifest_path.stat().st_mtime
    if not (of_project := parsed.state_check.project_hashes.get(name)):
        return
    known = {project / "dbt_project.yml": of_project} | {
        project / key.partition("://")[2]: file.checksum
        for key, file in parsed.files.items()
        if key.startswith(f"{name}://")
    }
    paths = [project / "dbt_project.yml"]
    for key, usual in _FOLDERS.items():
        suffixes = (*_YAML, ".csv" if usual == "seeds" else ".sql")
        for folder in settings.get(key) or [usual]:
            found = (project / str(folder)).rglob("[!.#~]*")
            paths += sorted(path for path in found if path.suffix in suffixes)
    for path in paths:
        if not path.is_file() or path.stat().st_mtime <= compiled_at:
            continue
        if path not in known:
            has_content = re.search(rb"(?m)^\s*[^-#\s]", path.read_bytes())
            if has_content and not (project / ".dbtignore").exists():
                yield f"{path} is new"
        elif path.suffix in _YAML and known[path].checksum not in _checksums(path):
            yield f"{path} has changed"


def _checksums(path: Path) -> set[str]:
    """Each that some version of dbt takes of a file."""
    text = path.read_bytes().decode(errors="replace")
    forms = (text.replace("\r\n", "\n"), text.strip(), " ".join(text.split()))
    return {hashlib.sha256(form.encode()).hexdigest() for form in forms}


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\ufeff]+", "", text)
