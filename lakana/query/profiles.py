"""EXPLAIN ANALYZE, less the files' paths, which tell how the lake and its machine are laid out."""

import json
from collections.abc import Iterator
from typing import Any

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.sql import quoting
from lakana.sql.parse import Analysis

_PATHS = "Filename(s)"
_WRAPPERS = ("RESULT_COLLECTOR", "EXPLAIN_ANALYZE")


def analyzed(session: Session, plan: Plan, asked: Analysis) -> Plan:
    """Runs the query. The result has the one row that DuckDB's own would have."""
    sql = session.use(plan.selecting(f"EXPLAIN (ANALYZE, FORMAT json) {asked.query}"))
    ((key, document),) = session.rows(sql)
    profile = json.loads(
        document, object_hook=lambda node: {k: v for k, v in node.items() if k != _PATHS}
    )
    if asked.as_json:
        text = json.dumps(profile, indent=2, ensure_ascii=False)
    else:
        seconds = profile.get("query", {}).get("total_time", 0)
        text = "\n".join([f"Total Time: {seconds:.4f}s", *_lines(profile.get("operator", []), "")])
    return Plan(f"SELECT {quoting.text(key)} AS explain_key, {quoting.text(text)} AS explain_value")


def _lines(operators: list[dict[str, Any]], indent: str) -> Iterator[str]:
    for operator in operators:
        is_shown = operator["name"] not in _WRAPPERS
        if is_shown:
            rows = names.counted(operator.get("intermediate_rows", 0), "row")
            yield f"{indent}> {operator['name']} ({rows}, {operator.get('timing', 0):.4f}s)"
            for label, value in operator.get("extra_info", {}).items():
                yield f"{indent}  {label}: {', '.join(value) if isinstance(value, list) else value}"
        yield from _lines(operator.get("children", []), indent + "  " * is_shown)
