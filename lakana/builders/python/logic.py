"""A hash of what a Python asset's code does, whatever its layout, comments and docstrings."""

import ast
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress

from lakana.project import text
from lakana.project.manifest import Asset

_ROOTS = ("", "src/")


def logic_hash(asset: Asset, read: Callable[[str], bytes | None]) -> str:
    """Of its inputs, its file without `@asset(...)`, and the project's modules that it imports."""
    assert asset.function
    code, waiting, seen = [], [asset.path], {asset.path}
    for path in waiting:
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            module = ast.parse(read(path) or b"")
            _strip(module, asset.function.name if path == asset.path else None)
            code.append(ast.unparse(module))
            imported = sorted(set(_imported(module, path)) - seen)
            waiting += imported
            seen.update(imported)
    return text.fingerprint(sorted(asset.function.inputs.items()), sorted(filter(None, code)))[:32]


def _strip(module: ast.Module, function: str | None) -> None:
    for node in ast.walk(module):
        is_documented = isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef)
        if is_documented and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
        if isinstance(node, ast.FunctionDef) and node.name == function:
            node.decorator_list = [each for each in node.decorator_list if not _has_settings(each)]


def _has_settings(decorator: ast.expr) -> bool:
    name = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
    keywords = decorator.keywords if isinstance(decorator, ast.Call) else ()
    return name.rpartition(".")[2] == "asset" or any(k.arg == "materialize" for k in keywords)


def _imported(module: ast.Module, path: str) -> Iterator[str]:
    """The paths that its imports would have, if they are the project's own."""
    for node in ast.walk(module):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        base: list[str] = []
        if isinstance(node, ast.ImportFrom):
            base = path.split("/")[: -node.level] if node.level else []
            base += node.module.split(".") if node.module else []
        for alias in node.names:
            parts = [*base, *alias.name.split(".")]
            for stem in ("/".join(parts[: end + 1]) for end in range(len(parts))):
                yield from (root + stem + end for root in _ROOTS for end in (".py", "/__init__.py"))
