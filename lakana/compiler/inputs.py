"""`inputs` of lakana.yaml: the tables that a project only reads, and their checks."""

from lakana import names
from lakana.compiler import options
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import Input
from lakana.project.problems import Report
from lakana.records import Record

_KEYS = {
    key: options.asset_readers(None)[key] for key in ("description", "owner", "columns", "checks")
}


class DeclaredInput(Record, frozen=True):
    table: Input
    line: int
    checks: dict[str, Node]


@values.shaped(values.mapping_of(values.object_of(_KEYS)))
def read_inputs(section: Node, report: Report) -> tuple[DeclaredInput, ...]:
    found: dict[str, DeclaredInput] = {}
    for key, node in values.entries(section).items():
        if not (name := report.attempt(values.table_name, Node(key, node.line, "An input"))):
            continue
        keys = values.fields(node, _KEYS, report)
        checks, columns = keys.pop("checks", {}), keys.pop("columns", None)
        if columns:
            keys |= {"columns": columns.docs, "column_types": columns.types}
        declared = DeclaredInput(Input(name, **keys), node.line, checks)
        if (first := found.setdefault(names.key(name), declared)) is not declared:
            report.add(node.line, f"{name} is also on line {first.line}. Keep one.")
    return tuple(found.values())
