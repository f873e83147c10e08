"""All that programs may rely on, a line each. Run this module to record it."""

import enum
import importlib
import inspect
from pathlib import Path

import msgspec
from typer.core import TyperArgument

import lakana
import system_tables
from lakana import settings
from lakana.client import every_contract, resource_class
from lakana.client.contract import PREFIX
from tests.generated_docs import contexts

RECORDED = Path(__file__).with_name("surface.txt")
MODULES = ("lakana", "lakana.errors", "lakana.results", "lakana.catalog", "lakana.tollkeeper")


def lines():
    return sorted({*_commands(), *_python(), *_routes(), *_columns(), *_settings()})


def _commands():
    for context in contexts():
        yield f"command {context.command_path}"
        parameters = context.command.params
        arguments = [each for each in parameters if isinstance(each, TyperArgument)]
        for index, argument in enumerate(arguments):
            yield f"command {context.command_path} argument {index} {argument.name}"
        for option in (each for each in parameters if each not in arguments):
            yield from (f"command {context.command_path} {flag}" for flag in option.opts)


def _python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from _object(f"{module.__name__}.{name}", getattr(module, name))
    for attribute in lakana.Client.__annotations__:
        if not attribute.startswith("_"):
            yield from _members(f"lakana.Client.{attribute}", resource_class(attribute))


def _object(name, value):
    yield f"python {name}"
    if inspect.isfunction(value):
        for index, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
            if parameter.name != "self":
                yield f"python {name} parameter {place} {parameter.name}"
    elif isinstance(value, enum.EnumType):
        yield from (f"python {name} value {member.value}" for member in value)
    elif inspect.isclass(value):
        if issubclass(value, msgspec.Struct):
            yield from (f"python {name} field {field}" for field in value.__struct_fields__)
        elif _is_ours(value.__init__):
            yield from _object(name, value.__init__)
        yield from _members(name, value)


def _members(name, kind):
    for member, value in inspect.getmembers(kind):
        if not member.startswith("_") and _is_ours(getattr(value, "fget", value)):
            yield from _object(f"{name}.{member}", value)


def _is_ours(value):
    return inspect.isfunction(value) and value.__module__.startswith("lakana")


def _routes():
    for _, contract in every_contract():
        route = f"route {contract.operation.method} {PREFIX}{contract.operation.path}"
        yield route
        yield from (f"{route} {field}" for field in contract.arguments.__struct_fields__)


def _columns():
    for name, folder in system_tables.folders().items():
        for index, column in enumerate(system_tables.definition(name).columns, start=1):
            field_id = f" {index}" if folder == "tables" else ""
            yield f"column system.{name} {column.name} {column.type}{field_id}"


def _settings():
    return (f"setting {settings.variable(field)}" for field in settings.Settings.__struct_fields__)


if __name__ == "__main__":
    standing = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    RECORDED.write_text("\n".join(sorted({*standing, *lines()})) + "\n")
