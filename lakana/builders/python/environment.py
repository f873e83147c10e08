"""Which Python runs an asset: the worker's, or that of the project's own uv environment."""

import hashlib
import importlib.util
import json
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from lakana.builders.python.processes import Supervisor
from lakana.errors import Unavailable, ValidationError

_START = Path(__file__).with_name("start.py")
_OWN = ("lakana", "system_tables")
_LIBRARIES = ("pyarrow", "duckdb", "_duckdb", "msgspec", "yaml", "fastavro", "cachetools", "pytz")
_DECIDING = ("uv.lock", "pyproject.toml", ".python-version", "uv.toml")
_SYNC = ("sync", "--frozen", "--no-dev", "--no-editable", "--compile-bytecode", "--no-progress")
# The worker lends its own Lakana. What an index has under that name may be anyone's.
_LEFT_OUT = ("--no-install-project", "--no-install-package", "lakana")


def prepared(
    supervisor: Supervisor, project: Path, hashes: Mapping[str, str], variables: Mapping[str, str]
) -> tuple[list[str | Path], dict[str, str]]:
    """The command that starts an asset's process, and the variables that it needs."""
    if "uv.lock" not in hashes:
        return _command(sys.executable, ()), dict(variables)
    home = _cache() / _identity(project, hashes)
    python, ready = home / "bin" / "python", home / "lakana-ready"
    own = {k: v for k, v in variables.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    if not (ready.exists() and python.exists()):
        _sync(supervisor, project, home, own)
        ready.touch()
    path = _first_on_path(python, variables)
    return _command(python, _LIBRARIES), own | {"VIRTUAL_ENV": str(home), "PATH": path}


def _command(python: str | Path, libraries: tuple[str, ...]) -> list[str | Path]:
    homes = {"own": _homes(_OWN), "libraries": _homes(libraries)}
    return [python, "-P", _START, json.dumps({**homes, "tag": sys.implementation.cache_tag})]


def _homes(modules: tuple[str, ...]) -> dict[str, str]:
    specs = filter(None, map(importlib.util.find_spec, modules))
    return {
        spec.name: str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])
        for spec in specs
        if spec.origin
    }


def _sync(supervisor: Supervisor, project: Path, home: Path, variables: Mapping[str, str]) -> None:
    if not (uv := shutil.which("uv", path=_places_of_uv())):
        raise ValidationError(
            "The project has a uv.lock, and the worker has no `uv` on its PATH, beside its "
            "Python or in ~/.local/bin. "
            "Install uv, or remove uv.lock to use the worker's own Python."
        )
    if not (project / "pyproject.toml").exists():
        raise ValidationError("The project has a uv.lock but no pyproject.toml. Commit both.")
    # With the worker's Python first, uv takes that one unless the project asks for another.
    path = _first_on_path(Path(sys.executable), variables)
    own = {"UV_PYTHON_PREFERENCE": "system", **variables, "PATH": path}
    own["UV_PROJECT_ENVIRONMENT"] = str(home)
    if (ended := supervisor.run([uv, *_SYNC, *_LEFT_OUT], project, own)).status:
        raise Unavailable(
            f"uv could not install the project's uv.lock: it {ended}. "
            "What it said is in the task's log."
        )


def _places_of_uv() -> str:
    """cron's PATH is bare, so the folders in which pip and uv's installers put it follow."""
    own = (os.path.expanduser(folder) for folder in ("~/.local/bin", "~/.cargo/bin"))
    places = (sysconfig.get_path("scripts"), *own, "/usr/local/bin", "/opt/homebrew/bin")
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *places])


def _identity(project: Path, hashes: Mapping[str, str]) -> str:
    """A package that is built from the project's own folders may change with any file."""
    local = rb'source = \{ (?:editable|directory|path) = "(?!\."|\.\./|/)'
    builds = re.search(local, (project / "uv.lock").read_bytes())
    deciding = sorted(item for item in hashes.items() if builds or item[0] in _DECIDING)
    return hashlib.sha256(json.dumps([sys.version, deciding]).encode()).hexdigest()[:24]


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lakana", "python")


def _first_on_path(program: Path, variables: Mapping[str, str]) -> str:
    return os.pathsep.join([str(program.parent), variables.get("PATH", os.defpath)])
