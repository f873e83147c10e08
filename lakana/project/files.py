"""Reading a project's files, from a git commit or from the disk."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from lakana import names
from lakana.errors import NotFound, ValidationError
from lakana.project import git, layout, locate, values
from lakana.project.layout import CONFIG
from lakana.project.problems import Fault, Problem, Report
from lakana.records import Record

_LINK = "This is a symbolic link. Put the file or folder itself here."
_PRIVATE = re.compile(
    r"(?:^|/)(?:\.git|\.hg|\.lakana|\.venv|\.tox|\.\w+_cache|node_modules|\.envrc"
    r"|\.env\.[^/]*|[^/]*\.env)(?:/|$)",
    re.IGNORECASE,
)
_VIRTUALENV = "pyvenv.cfg"

Listing = dict[str, int | str]
"""From a path to its file's size, or to why it cannot be part of a project."""


class ProjectFiles(Record, frozen=True):
    files: dict[str, bytes]
    commit_sha: str | None = None
    working_tree: bool = True
    problems: tuple[Problem, ...] = ()
    warnings: tuple[str, ...] = ()
    vars: dict[str, str] = {}
    """Values in place of those of lakana.yaml, as `--var` takes them."""

    def digest(self) -> str:
        whole = hashlib.sha256()
        for path, data in sorted(self.files.items()):
            whole.update(f"{path!a} {len(data)}\n".encode())
            whole.update(data)
        for given in sorted(self.vars.items()):
            whole.update(ascii(given).encode())
        return whole.hexdigest()


def read_project(
    root: Path, *, ref: str | None = None, working_tree: bool = False, lake: str | None = None
) -> ProjectFiles:
    """`lake` is where the lake lies, so that one inside the project's folder is left out."""
    if ref is not None and working_tree:
        raise ValidationError("--ref reads a commit and --working-tree the disk. Give one of them.")
    if not working_tree and git.is_inside(root):
        return _from_git(root, ref, lake)
    if ref is not None:
        raise ValidationError(f"{root} is not in a git repository. Leave out --ref.")
    return _from_disk(root, lake)


def _from_git(root: Path, ref: str | None, lake: str | None) -> ProjectFiles:
    commit, changed = git.head(root) if ref is None else (git.resolve(root, ref), [])
    tree = git.tree(root, commit)
    if CONFIG not in tree:
        raise NotFound(f"{CONFIG} is not in the commit {commit[:12]}. {git.COMMIT_FIRST}")
    faults = {git.LINK: _LINK, git.SUBMODULE: "This is a git submodule. Put its files here."}
    problems = layout.misplaced(tree)

    def read(wanted: Callable[[str], bool]) -> dict[str, bytes]:
        listing: Listing = {
            path: faults.get(blob.mode, blob.size)
            for path, blob in tree.items()
            if wanted(path) and not layout.is_litter(path)
        }
        paths = _admit(listing, problems)
        return dict(zip(paths, git.contents(root, [tree[path] for path in paths]), strict=True))

    wanted: Callable[[str], bool] = layout.is_definition
    files = read(wanted)
    if layout.has_python_asset(files):
        virtualenvs = [path.rpartition("/")[0] for path in tree if path.endswith("/" + _VIRTUALENV)]
        wanted = _shipped(root, files.get(CONFIG, b""), lake, virtualenvs)
        files |= read(lambda path: wanted(path) and not layout.is_definition(path))
    changed = [path for path in changed if wanted(path) and not layout.is_litter(path)]
    return ProjectFiles(files, commit, False, tuple(problems), _uncommitted(changed))


def _uncommitted(paths: Sequence[str]) -> tuple[str, ...]:
    if not paths:
        return ()
    shown = ", ".join(map(layout.printable, paths[:3])) + (", ..." if len(paths) > 3 else "")
    return (
        f"This deploy leaves out uncommitted changes to {names.counted(len(paths), 'file')} "
        f"({shown}). Commit them and deploy again.",
    )


def _from_disk(root: Path, lake: str | None) -> ProjectFiles:
    if not os.path.lexists(root / CONFIG):
        raise NotFound(f"There is no {CONFIG} in {root}. Start a project with `lakana init`.")
    problems = layout.misplaced(_walk(root, layout.is_near_miss))

    def read(wanted: Callable[[str], bool]) -> dict[str, bytes]:
        found = {}
        for path in _admit(_walk(root, wanted), problems):
            try:
                found[path] = (root / path).read_bytes()
            except OSError as error:
                problems.append(Problem(path, 1, _unreadable(error)))
        return found

    files = read(layout.is_definition)
    if layout.has_python_asset(files):
        shipped = _shipped(root, files.get(CONFIG, b""), lake, ())
        ignored = git.ignored(root) if git.is_inside(root) else set()
        files |= read(
            lambda path: shipped(path) and not layout.is_definition(path) and path not in ignored
        )
    return ProjectFiles(files, None, True, tuple(problems))


def _walk(root: Path, wanted: Callable[[str], bool]) -> Listing:
    listing: Listing = {}
    folders = [""]
    while folders and len(listing) <= layout.MAX_FILES:
        folder = folders.pop()
        try:
            with os.scandir(root / folder) as scan:
                entries = {folder + entry.name: entry for entry in scan}
            is_virtualenv = folder + _VIRTUALENV in entries or folder + "conda-meta" in entries
            if folder and is_virtualenv and not layout.is_definition(folder):
                continue
            for path, entry in entries.items():
                is_folder = entry.is_dir(follow_symlinks=False)
                is_wanted = wanted(path) or (is_folder and layout.holds_some_definitions(path))
                if not is_wanted or layout.is_litter(path + "/" if is_folder else path):
                    continue
                if is_folder:
                    folders.append(path + "/")
                elif entry.is_symlink():
                    listing[path] = _LINK
                elif entry.is_file():
                    listing[path] = entry.stat().st_size
                elif layout.is_definition(path):
                    listing[path] = "This is not an ordinary file. Remove it."
        except OSError as error:
            listing[folder or "."] = _unreadable(error)
    return listing


def _unreadable(error: OSError) -> str:
    return f"It cannot be read ({error.strerror}). Mend its permissions, or move it."


def _admit(listing: Listing, problems: list[Problem]) -> list[str]:
    """The paths to read. Sizes are judged first, so that nothing too large is ever read."""
    sizes = {}
    for path, size in sorted(listing.items()):
        if isinstance(size, str):
            problems.append(Problem(layout.printable(path), 1, size))
        elif fault := layout.path_fault(path) or layout.size_fault(path, size):
            problems.append(Problem(layout.printable(path), 1, fault))
        else:
            sizes[path] = size
    if fault := layout.total_fault(sizes):
        problems.append(Problem(CONFIG, 1, fault))
        return [CONFIG] if CONFIG in sizes else []
    return list(sizes)


def _shipped(
    root: Path, config: bytes, lake: str | None, virtualenvs: Iterable[str]
) -> Callable[[str], bool]:
    """Tells the files that Python assets may need from data, secrets and installed packages."""
    places = [*_data_places(config), *([lake] if lake else [])]
    inside = [
        os.path.relpath(os.path.realpath(root / os.path.expanduser(place)), root.resolve())
        for place in places
        if "://" not in place
    ]
    # A source that is a link resolves elsewhere, and is left out under its own name.
    inside += map(os.path.normpath, places)
    prefixes = tuple(Path(place).as_posix() + "/" for place in (*inside, *virtualenvs))
    return lambda path: not (_PRIVATE.search(path) or (path + "/").startswith(prefixes))


def _data_places(data: bytes) -> list[str]:
    """The lakes and sources of every environment."""
    try:
        config = locate.load(data, Report(CONFIG, []))
        return [
            values.name(item)
            for section in (config, *locate.overlays(config).values())
            for node in (section.get("lake"), section.get("sources"))
            if node
            for item in values.items(node)
        ]
    except Fault:
        # Compiling reports it.
        return []
