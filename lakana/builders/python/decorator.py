"""A Python asset's file. It is parsed, never imported, so a deploy runs none of its code."""

import ast
import sys
import warnings

from lakana.project.document import MAX_DEPTH, Node
from lakana.project.problems import Fault, Report
from lakana.records import Record


class Decorated(Record, frozen=True):
    name: str
    arguments: Node
    """Those of `@asset`, in the shape of front matter."""
    parameters: dict[str, bool]
    """Those that can be given by name, and whether each must be."""
    takes_any: bool
    code: str
    """The file without `@asset(...)`, whose settings are fingerprinted one by one."""


def read_decorated(text: str, report: Report) -> Decorated:
    module = _parse(text)
    spellings = _spellings(module)
    marked = [
        (node, decorator)
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        for decorator in node.decorator_list
        if _dotted(decorator.func if isinstance(decorator, ast.Call) else decorator) in spellings
    ]
    if not marked:
        raise Fault(1, "No function has @asset. Add it, or move a helper module out of assets/.")
    if len(marked) > 1:
        raise Fault(marked[1][1].lineno, "A file has one @asset. Move this one to its own file.")
    function, decorator = marked[0]
    if not isinstance(function, ast.FunctionDef) or function not in module.body:
        raise Fault(function.lineno, "@asset goes on a plain `def` at the top level. Make it one.")
    signature = function.args
    if signature.posonlyargs:
        report.add(function.lineno, "Inputs are given by name. Remove the / from the parameters.")
    required = len(signature.args) - len(signature.defaults)
    parameters = {one.arg: index < required for index, one in enumerate(signature.args)}
    for one, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        parameters[one.arg] = default is None
    arguments = Node(_arguments(decorator, report), decorator.lineno, "@asset")
    lines = text.split("\n")
    del lines[decorator.lineno - 1 : decorator.end_lineno]
    code = "\n".join(lines).strip()
    return Decorated(function.name, arguments, parameters, signature.kwarg is not None, code)


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", dont_inherit=True)  # the parser lets a stray `return` by
            return ast.parse(text)
    except SyntaxError as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        raise Fault(
            error.lineno or 1, f"This is not valid {python} ({error.msg}). Mend it."
        ) from None
    except (RecursionError, MemoryError):
        raise Fault(1, "The Python nests too deeply to be read. Simplify it.") from None


def _spellings(module: ast.Module) -> set[str]:
    found = {"asset", "lakana.asset"}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            found |= {f"{one.asname}.asset" for one in node.names if one.name == "lakana"}
        elif isinstance(node, ast.ImportFrom) and node.module == "lakana":
            found |= {one.asname or one.name for one in node.names if one.name == "asset"}
    return found


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _arguments(decorator: ast.expr, report: Report) -> dict[str, Node]:
    if not isinstance(decorator, ast.Call):
        return {}
    if decorator.args or any(keyword.arg is None for keyword in decorator.keywords):
        raise Fault(decorator.lineno, "Write each argument of @asset by name, like inputs={...}.")
    found: dict[str, Node] = {}
    faults = []
    for keyword in decorator.keywords:
        try:
            found[str(keyword.arg)] = _literal(keyword.value, str(keyword.arg), 0)
        except Fault as fault:
            faults.append(fault)
    for earlier in faults[:-1]:
        report.add(earlier.line, earlier.message)
    if faults:
        raise faults[-1]
    return found


def _literal(node: ast.expr, label: str, depth: int) -> Node:
    match node:
        case _ if depth > MAX_DEPTH:
            raise Fault(node.lineno, f"{label} nests over {MAX_DEPTH} levels deep. Flatten it.")
        case ast.Constant(value=None):
            return Node(None, node.lineno, label)
        case ast.Constant(value=str(text)) if text == text.encode(errors="replace").decode():
            return Node(text, node.lineno, label, quoted=True)
        case ast.Constant(value=bool(flag)):
            return Node(str(flag).lower(), node.lineno, label)
        case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e40:
            return Node(str(number), node.lineno, label)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            return Node(f"-{_literal(node.operand, label, depth).value}", node.lineno, label)
        case ast.List() | ast.Tuple() | ast.Set():
            return Node([_literal(one, label, depth + 1) for one in node.elts], node.lineno, label)
        case ast.Dict():
            entries: dict[str, Node] = {}
            for key, value in zip(node.keys, node.values, strict=True):
                name = _literal(key, label, depth + 1).value if key else None
                if not isinstance(name, str) or name in entries:
                    raise Fault(value.lineno, f"Write each key of {label} once, as a string.")
                entries[name] = _literal(value, name, depth + 1)
            return Node(entries, node.lineno, label)
    raise Fault(
        node.lineno,
        f"{label} is not a plain literal. A deploy never runs this file, so write the value out.",
    )
