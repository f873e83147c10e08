"""What a path in a project means, and how large its file may be."""

import re
import unicodedata
from collections.abc import Iterable

from lakana import names
from lakana.project.problems import Fault, Problem

CONFIG = "lakana.yaml"
ASSETS, CHECKS, MACROS, UNIT_TESTS = "assets", "checks", "macros", "unit_tests"
MIB = 2**20
MAX_CODE_BYTES = MIB
MAX_DATA_BYTES = 64 * MIB
MAX_PROJECT_BYTES = 160 * MIB
MAX_FILES = 120_000
MAX_ASSETS = 2_000
MAX_CHECKS_ON_A_TABLE = 1_000

_LITTER = re.compile(
    r"(?:^|/)(?:__pycache__/|__MACOSX/|\.ipynb_checkpoints/|\._|\.#|~\$|\.~lock"
    r"|(?:\.DS_Store|Thumbs\.db|desktop\.ini|#[^/]*#|Icon\r)$)"
    r"|(?:~|\.(?:sw[a-p]|pyc|bak|orig|rej|tmp)|:Zone\.Identifier)$",
    re.IGNORECASE,
)
_NOTES = re.compile(r"/\.|\.(?:md|rst)$|/(?:readme|license|notes)(?:\.txt)?$", re.IGNORECASE)
_MACRO = re.compile(
    rb"\bcreate(?:\s++|or|replace|temporary|temp|/\*.{0,200}?\*/|--.{0,200}\n){1,12}+"
    rb"(?:macro\b|function\s(?![^;]{0,500}?\)\s*+returns\s))",
    re.IGNORECASE,
)
_TEST_KEY = re.compile(rb"""^(?:\xef\xbb\xbf|\{\s*)?["']?(?:given|expect|checks)["']? *:""", re.M)
_NEAR_MISS = re.compile(r"(?!(?:assets|checks)(?:/|$))(?i:(asset|check)s?)(?:/|$)")


def suffix(path: str) -> str:
    return path.rpartition(".")[2].lower()


def is_definition(path: str) -> bool:
    """Whether it is, or lies in, one of the places that define the project."""
    top = path.partition("/")[0]
    return top in (CONFIG, ASSETS, CHECKS) or is_macro(path) or is_unit_test(path)


def is_unit_test(path: str) -> bool:
    return path.startswith(UNIT_TESTS + "/") and suffix(path) in ("yaml", "yml")


def unit_test_name(path: str) -> str:
    """`TABLE/NAME`."""
    _, *table, name = unicodedata.normalize("NFC", path.rpartition(".")[0]).split("/")
    return f"{'.'.join(table)}/{name}"


def is_macro(path: str) -> bool:
    return path.startswith(MACROS + "/") and suffix(path) == "sql"


def defines_macros(path: str, data: bytes) -> bool:
    """Whether it creates one, unlike dbt's templates or a database's functions in that folder."""
    # Without its zeros, so that a file in UTF-16 is refused and not passed over.
    found = _MACRO.findall(data.replace(b"\0", b"")) if is_macro(path) else []
    return any(each.lower().endswith(b"macro") or b"{%" not in data for each in found)


def has_test_keys(path: str, data: bytes) -> bool:
    """Whether it reads like a unit test, and not like another tool's YAML in that folder."""
    return is_unit_test(path) and bool(_TEST_KEY.search(data))


def is_shared(path: str, data: bytes) -> bool:
    """Whether it defines nothing, so that only a Python asset can have a use for it."""
    if holds_some_definitions(path):
        return not (defines_macros(path, data) or has_test_keys(path, data))
    return not is_definition(path)


def holds_some_definitions(folder: str) -> bool:
    """Whether it is, or lies in, a folder whose other files are not Lakana's."""
    return folder.partition("/")[0] in (MACROS, UNIT_TESTS)


def is_litter(path: str) -> bool:
    return bool(_LITTER.search(path) or (is_definition(path) and _NOTES.search(path)))


def is_near_miss(path: str) -> bool:
    """Whether it is, or lies in, a folder like `check/` or `Assets/`."""
    return bool(_NEAR_MISS.match(path))


def misplaced(paths: Iterable[str]) -> list[Problem]:
    """One problem for each such folder with SQL in it, which would otherwise guard nothing."""
    found = {}
    for path in sorted(paths, reverse=True):
        if (match := _NEAR_MISS.match(path)) and suffix(path) == "sql":
            message = f"Lakana reads {match[1].lower()}s/, not {match[0]}. Rename the folder."
            found[match[0]] = Problem(printable(path), 1, message)
    return list(found.values())


def is_asset(path: str) -> bool:
    return path.startswith(ASSETS + "/")


def has_python_asset(paths: Iterable[str]) -> bool:
    return any(is_asset(path) and suffix(path) == "py" for path in paths)


def printable(path: str) -> str:
    return path if path.isprintable() else repr(path)[1:-1]


def path_fault(path: str) -> str | None:
    """Why a worker could not unpack this path safely on any system, if it could not."""
    if any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
        return "The path does not lie plainly inside the project. Rename the file."
    if re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]|^[A-Za-z]:", path):
        return "The path has a backslash, a control character or is not UTF-8. Rename the file."
    return None


def size_fault(path: str, size: int) -> str | None:
    is_code = path == CONFIG or suffix(path) in ("sql", "py") or is_unit_test(path)
    limit = MAX_CODE_BYTES if is_code else MAX_DATA_BYTES
    if size <= limit:
        return None
    next_step = "Split it." if is_code else "Move it to a folder listed under sources."
    return f"The file has {size:,} bytes, and the limit is {limit // MIB} MiB. {next_step}"


def total_fault(sizes: dict[str, int]) -> str | None:
    if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_PROJECT_BYTES:
        return (
            f"The project is over the limit of {MAX_PROJECT_BYTES // MIB} MiB in {MAX_FILES:,} "
            f"files; its largest is {max(sizes, key=sizes.__getitem__)}. Move data to a folder "
            "listed under sources, or have git ignore it."
        )
    return None


def clashes(paths: Iterable[str]) -> dict[str, Problem]:
    """The files whose path some file systems cannot tell from an earlier one's, by path."""
    spellings: dict[str, tuple[str, bool]] = {}
    found = {}
    for path in sorted(paths):
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            mine = ("/".join(parts[:depth]), depth == len(parts))
            if (first := spellings.setdefault(names.key(mine[0]), mine)) != mine:
                cause = f"{mine[0]} and {first[0]} are one path where case and Unicode form"
                found[path] = Problem(path, 1, f"{cause} are ignored. Rename one.")
                break
    return found


def asset_name(path: str) -> str:
    if path.endswith("/__init__.py"):
        raise Fault(1, "Folders under assets/ are namespaces, not Python packages. Remove it.")
    parts = _parts(path)
    if len(parts) < 2:
        raise Fault(1, "The asset has no namespace. Move it into a folder, like assets/raw/.")
    name = ".".join(parts)
    if names.is_system(name):
        raise Fault(1, "Only Lakana writes the namespace system. Rename the folder.")
    if names.key(name).endswith(names.QUARANTINE_SUFFIX):
        raise Fault(1, f"Names that end in {names.QUARANTINE_SUFFIX} are reserved. Rename it.")
    return name


def check_name(path: str) -> tuple[str, str]:
    """The table, and the check's own name."""
    if suffix(path) != "sql":
        raise Fault(1, "A check's file ends in .sql. Rename it, or move it out of checks/.")
    *table, name = _parts(path)
    if len(table) < 2:
        raise Fault(
            1, "The path names no table. Move the check to checks/NAMESPACE/TABLE/NAME.sql."
        )
    return ".".join(table), name


def _parts(path: str) -> list[str]:
    parts = unicodedata.normalize("NFC", path.rpartition(".")[0]).split("/")[1:]
    for part in parts:
        if fault := names.part_fault(part):
            raise Fault(1, f"The name {part!r} {fault}. Rename the file or folder.")
    return parts
