"""A Python model of dbt-duckdb as a Python asset, which calls the model's own code."""

import ast
import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lakana.dbt.drafts import CannotCarry
from lakana.dbt.manifest import Node

CONTEXT = "dbt_context.py"
"""The module that the new project gets a copy of."""
_REWRITE = "Rewrite it as a Python asset."


def context_file() -> bytes:
    return Path(__file__).with_name(CONTEXT).read_bytes()


def require_convertible(node: Node, parents: Mapping[str, Node], dialect: str) -> None:
    code = node.raw_code
    if dialect != "duckdb":
        raise CannotCarry(f"Its Python is written for the data frames of {dialect}. {_REWRITE}")
    if any(parent.is_ephemeral for parent in parents.values()):
        raise CannotCarry(f"It reads an ephemeral model. {_REWRITE}")
    if len({(parent.source_name, parent.name) for parent in parents.values()}) < len(parents):
        raise CannotCarry(f"It reads two models of one name. {_REWRITE}")
    if re.search(r"\bsession\.(table|view)\(", code) or (
        "dbt.this" in code and "dbt.is_incremental" not in code
    ):
        raise CannotCarry(f"It reads dbt's database through its session. {_REWRITE}")
    try:
        tree = ast.parse(code)
    except SyntaxError as error:
        raise CannotCarry(f"Line {error.lineno} is not Python: {error.msg}. Mend it.") from error
    modules = {a.name for each in tree.body if isinstance(each, ast.Import) for a in each.names}
    modules |= {
        each.module for each in tree.body if isinstance(each, ast.ImportFrom) if each.module
    }
    packages = {name.partition(".")[0] for name in modules}
    if missing := sorted(name for name in packages if not importlib.util.find_spec(name)):
        raise CannotCarry(f"It needs {', '.join(missing)}. Install that, and import again.")


def python_file(node: Node, parents: Mapping[str, Node], settings: dict[str, Any]) -> bytes:
    """`parents` are the nodes that it reads, by their tables."""
    inputs, tables = {}, []
    for table, parent in parents.items():
        parameter = re.sub(r"\W|^(?=\d)", "_", table, flags=re.ASCII)
        while parameter in inputs:
            parameter += "_"
        inputs[parameter] = table
        name = f"{parent.source_name}.{parent.name}" if parent.source_name else parent.name
        tables.append(f"{name!r}: {parameter}")
    known = (node.config.get("meta") or {}) | node.config
    asked = re.findall(r"""config\.(?:meta_)?get\(\s*["'](\w+)""", node.raw_code)
    config = {key: known.get(key) for key in asked}
    given = {"inputs": inputs} | settings
    keys = "".join(f"    {key}={value!r},\n" for key, value in given.items() if value)
    return (
        f"{node.raw_code.strip()}\n\n\nimport dbt_context\nimport lakana\n\n\n"
        f"@lakana.asset(\n{keys})\ndef build_model({', '.join(inputs)}):\n"
        f"    return dbt_context.call(model, {{{', '.join(tables)}}}, {config!r})\n"
    ).encode()
