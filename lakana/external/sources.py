"""The files that an asset may read: those under its project's `sources:`, never the lake's."""

import glob
import os
import re
from collections.abc import Sequence

from lakana import storage
from lakana.access.scope import Scope
from lakana.errors import PermissionDenied, ValidationError


class NoCheckout(ValidationError):
    """A relative source, on a machine that does not have the project's folder."""


def resolve(scope: Scope, sources: Sequence[str], path: str) -> tuple[str, str]:
    """The absolute path or glob, and the folder that DuckDB must reach to read it."""
    if not sources:
        raise ValidationError(
            f"A query cannot read the file {path!r}. Load it with `lakana table replace`, or "
            "read it in an asset and list its folder under `sources:` in lakana.yaml."
        )
    pattern = _absolute(scope, path, escaped=True)
    fixed = re.split(r"[*?[]", path, maxsplit=1)[0].rpartition("/")
    folder = _absolute(scope, fixed[0] + fixed[1] or ".")
    roots = folders(scope, sources)
    if storage.is_remote(pattern):
        wild_folders = "**" in path or "/" in path[len(fixed[0]) + 1 :]
        lake = scope.environment.lake.root
        touched = [folder, lake] if wild_folders and storage.is_inside(lake, folder) else [folder]
    else:
        # DuckDB reads a pattern that matches nothing as a file's own name.
        matches = glob.iglob(pattern, recursive=True, include_hidden=True)
        touched = [folder, _absolute(scope, path), *matches]
    for location in touched:
        if not any(storage.is_inside(location, root) for root in roots):
            raise ValidationError(
                f"{path!r} leads to {location}, outside `sources:`. List its folder there."
            )
        require_readable(scope, location)
    return pattern, folder


def require_readable(scope: Scope, location: str) -> None:
    """Whoever executes the read has wider access than the caller, so the operator sets bounds."""
    if storage.is_inside(location, scope.environment.lake.root):
        raise ValidationError(f"{location} is inside the lake. Read its tables by name instead.")
    allowed = scope.settings.sources__allow
    if not scope.rights.is_lake_admin and not any(storage.is_inside(location, a) for a in allowed):
        raise PermissionDenied(
            f"{location} is not under LAKANA_SOURCES__ALLOW, and {scope.caller.name} is not a "
            "lake-wide admin. Ask the operator to allow it."
        )


def folders(scope: Scope, sources: Sequence[str]) -> list[str]:
    """Those of the sources that this machine can find."""
    return [_absolute(scope, s) for s in sources if scope.checkout or not _is_relative(s)]


def _is_relative(path: str) -> bool:
    return not storage.is_remote(path) and not os.path.isabs(path)


def _absolute(scope: Scope, path: str, *, escaped: bool = False) -> str:
    if not _is_relative(path):
        return path if storage.is_remote(path) else os.path.normpath(path)
    if scope.checkout is None:
        raise NoCheckout(
            f"{path!r} is relative to the project's folder, which this worker does not have. "
            "Run in that folder, or move the source to S3 or an absolute path."
        )
    root = str(scope.checkout.folder)
    return os.path.normpath(os.path.join(glob.escape(root) if escaped else root, path))
