"""What dbt works out on each run, and the compiled SQL holds one value of."""

import re
from collections.abc import Callable, Mapping

from lakana.dbt import template
from lakana.dbt.manifest import Node
from lakana.dbt.translation import is_volatile

_CHANGING = re.compile(
    r"\b(run_started_at|invocation_id|modules\.datetime|env_var|run_query|load_result"
    r"|target\.(?:name|schema|database|dbname|user|profile_name)|get_column_values"
    r"|get_single_value|get_query_results_as_dict|get_relations_by_(?:pattern|prefix)"
    r"|get_(?:filtered_)?columns_in_relation|adapter\.get_relation|load_relation"
    r"|dbt_utils\.(?:star|union_relations|unpivot|nullcheck_table))\b"
)
# What dbt_utils.star leaves in a compile, beside a plain `*`, if its table is not there.
_NO_COLUMNS = "/* No columns were returned."


def at_compile(node: Node, macros: Mapping[str, Node]) -> list[str]:
    """Sentences on it, from the node's own Jinja and that of the macros that it calls."""
    own = _called(node, macros, lambda macro: macro.package_name == node.package_name)
    raw = template.without_comments(" ".join([node.raw_code, *(m.macro_sql for m in own)]))
    tags, compiled = re.findall(template.TAG, raw, flags=re.DOTALL), node.compiled_code or ""
    found = []
    if changing := sorted(set(_CHANGING.findall(" ".join(tags)))):
        found.append(
            f"What it takes from {', '.join(changing)} stays as it was when dbt compiled it. "
            "Write that in SQL, if it should change."
        )
    if _NO_COLUMNS in compiled:
        found.append(
            "dbt_utils.star found no columns, and gave `*`, which leaves none out. "
            "Run `dbt build` and `dbt compile`, and import again."
        )
    if "generated_number" in compiled and (node.depends_on.nodes or is_volatile(compiled)):
        called = {macro.name for macro in _called(node, macros, lambda _: True)}
        if "get_intervals_between" in called:
            found.append(
                "Its date spine has as many rows as when dbt compiled it, and will not grow. "
                "If its start or end can move, write it with generate_series."
            )
    is_batched = node.config.get("incremental_strategy") == "microbatch"
    if not is_batched and template.NARROWED.search(compiled) and "(select * from" not in raw:
        found.append(
            "It reads only part of an input, as under --empty or --sample. "
            "Run a plain `dbt compile`, and import again."
        )
    return found


def _called(node: Node, macros: Mapping[str, Node], wanted: Callable[[Node], bool]) -> list[Node]:
    called, found = list(node.depends_on.macros), []
    for name in called:
        if name in macros and wanted(macros[name]):
            found.append(macros[name])
            called += set(macros[name].depends_on.macros) - set(called)
    return found
