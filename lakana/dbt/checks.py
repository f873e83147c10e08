"""A dbt test as a check that fails on the same data."""

import re
from typing import Any

from lakana.dbt.drafts import CannotCarry, CheckDraft
from lakana.dbt.manifest import BUILT_IN_TESTS, GenericTest, Node
from lakana.dbt.relations import Relations, column_sql
from lakana.dbt.translation import column_named, stored_type, to_duckdb
from lakana.sql import quoting

_COUNT = "count(*)"


def check(
    node: Node, table: str | None, other: str | None, relations: Relations, dialect: str
) -> tuple[CheckDraft, set[str]]:
    """The check, and the tables that it names.

    `table` is the tested table and `other` the one it refers to, where they are tables.
    """
    test, declared = node.test_metadata, None
    is_built_in = test and _is_built_in(node, test) and (other or test.name != "relationships")
    if test and table and is_built_in and _counts_rows(node):
        column = str(test.kwargs.get("column_name") or node.column_name)
        where = node.config.get("where")
        rows = relations.sql(table)
        rows = f"(SELECT * FROM {rows} WHERE {where}\n) AS tested" if where else rows
        query = _generic(test, column, rows, relations.sql(other) if other else "")
        declared = None if where else _declared(test, column, other, dialect)
        read = {table, other or table}
    elif node.compiled_code is None:
        raise CannotCarry("It has no compiled SQL. Run `dbt compile`, then import again.")
    elif test and table and (condition := _of_a_column(test, node.compiled_code, dialect)):
        query = f"SELECT *\nFROM {relations.sql(table)}\nWHERE NOT ({condition})"
        return _judged(node, query, {"expect": condition}), {table}
    else:
        query, read = relations.rewritten(node.compiled_code)
    return _judged(node, to_duckdb(query, dialect), declared), read


def _of_a_column(test: GenericTest, compiled: str, dialect: str) -> str | None:
    """A condition for the tests of dbt_expectations that dbt answers while it compiles."""
    name = column_named(str(test.kwargs.get("column_name")), dialect)
    if not name or test.namespace != "dbt_expectations":
        return None
    if test.name == "expect_column_to_exist" and not test.kwargs.get("column_index"):
        return f"typeof({column_sql(name)}) IS NOT NULL"
    if not (listed := re.search(r"relation_column_type not in \('(.*)'\)", compiled)):
        return None
    kinds = {kind for each in listed[1].split("', '") if (kind := stored_type(each, dialect))}
    allowed = ", ".join(map(quoting.text, sorted(kinds)))
    return f"split_part(typeof({column_sql(name)}), '(', 1) IN ({allowed})" if kinds else None


def _is_built_in(node: Node, test: GenericTest) -> bool:
    """Whether it is one of dbt's four, not overridden, and with no Jinja left to render."""
    own = [macro for macro in node.depends_on.macros if macro.endswith(f".test_{test.name}")]
    rendered = [value for key, value in test.kwargs.items() if key not in ("model", "to")]
    return (
        test.name in BUILT_IN_TESTS
        and test.namespace in (None, "dbt")
        and all(macro.startswith("macro.dbt.") for macro in own)
        and not re.search(r"\{[{%]|\b(env_)?var\(", str(rendered))
        and {"accepted_values": "values", "relationships": "field"}.get(test.name, "")
        in {"", *test.kwargs}
        and isinstance(test.kwargs.get("values", []), list)
    )


def _generic(test: GenericTest, column: str, rows: str, other: str) -> str:
    if test.name == "not_null":
        return f"SELECT *\nFROM {rows}\nWHERE {column} IS NULL"
    if test.name == "relationships":
        return (
            f"SELECT child.from_field\nFROM (SELECT {column} AS from_field FROM {rows}) AS child\n"
            f"LEFT JOIN (SELECT {test.kwargs['field']} AS to_field FROM {other}) AS parent\n"
            "    ON child.from_field = parent.to_field\n"
            "WHERE child.from_field IS NOT NULL AND parent.to_field IS NULL"
        )
    grouped = f"SELECT {column}, count(*) AS n_records\nFROM {rows}\nWHERE {column}"
    if test.name == "unique":
        return f"{grouped} IS NOT NULL\nGROUP BY {column}\nHAVING count(*) > 1"
    values = map(str, test.kwargs["values"])
    listed = ", ".join(map(quoting.text, _texts(test)) if _is_quoted(test) else values)
    return f"{grouped} NOT IN ({listed})\nGROUP BY {column}"


def _is_quoted(test: GenericTest) -> bool:
    return bool(test.kwargs.get("quote", True))


def _texts(test: GenericTest) -> list[str]:
    """dbt puts quotes around a value and escapes nothing, so its users double their own."""
    return [str(value).replace("''", "'") for value in test.kwargs["values"]]


def _declared(
    test: GenericTest, column: str, other: str | None, dialect: str
) -> dict[str, Any] | None:
    """There is none for `unique`: the declared one takes repeated NULLs as a repeated key."""
    if (name := column_named(column, dialect)) is None:
        return None
    if test.name == "not_null":
        return {"not_null": [name]}
    if test.name == "accepted_values" and _is_quoted(test):
        return {"accepted_values": {"column": name, "values": _texts(test)}}
    if test.name == "relationships" and (key := column_named(test.kwargs["field"], dialect)):
        return {"references": {"column": name, "table": other, "key": key}}
    return None


def _counts_rows(node: Node) -> bool:
    return str(node.config.get("fail_calc") or _COUNT).replace(" ", "").lower() == _COUNT


def _judged(node: Node, query: str, declared: dict[str, Any] | None) -> CheckDraft:
    """The check with the test's severity and thresholds."""
    error_if, warn_if = (str(node.config.get(key) or "!= 0") for key in ("error_if", "warn_if"))
    error_if = warn_if if node.only_warns else error_if
    settings: dict[str, Any] = {"description": node.description}
    settings["on_failure"] = "warn" if node.only_warns else None
    allowed, unnoticed = _allowed(error_if), _allowed(warn_if)
    rows = f"FROM (\n{query.strip()}\n) AS failures"
    if allowed is None or unnoticed is None or not _counts_rows(node):
        measure = node.config.get("fail_calc") or _COUNT
        query = f"FROM (SELECT {measure} AS measured {rows})\nWHERE measured {error_if}"
        loss = f"warn_if: {warn_if} has no equal. The check has only its error_if."
        return CheckDraft(query, settings, losses=(loss,) if warn_if != error_if else ())
    if unnoticed := min(allowed, unnoticed):
        query = f"SELECT * {rows}\nQUALIFY count(*) OVER () > {unnoticed}"
    if allowed and not node.only_warns:
        settings["tolerate"] = allowed
    # A declared check may count rows where dbt counts values, which matters to a threshold.
    return CheckDraft(query, settings, None if allowed else declared)


def _allowed(condition: str) -> int | None:
    """How many rows may fail before the condition holds."""
    found = re.fullmatch(r"(?:!=|<>)0|>(\d+)|>=([1-9]\d*)", condition.replace(" ", ""))
    return found and (int(found[2]) - 1 if found[2] else int(found[1] or 0))
