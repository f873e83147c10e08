"""Each kind of expression in DuckDB's parse tree, but for subqueries and windows."""

from collections.abc import Callable
from dataclasses import replace

from lakana.builders.spark.translation import casts, comparing, functions, kinds, values
from lakana.builders.spark.translation.comparing import Order, condition
from lakana.builders.spark.translation.functions import aggregates, nested, windows
from lakana.builders.spark.translation.grouping import names_in, own_names
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused, placed, require_only
from lakana.builders.spark.translation.scopes import Scope, Steps
from lakana.builders.spark.translation.subqueries import subquery
from lakana.builders.spark.translation.values import Value, truth, typed
from lakana.sql import quoting
from lakana.sql.tokens import fold
from lakana.sql.tree import Node

_CLOCKS = {
    "current_date": "today",
    "current_timestamp": "now",
    "localtimestamp": "current_localtimestamp",
}
_TRANSFORMS = ("list_transform", "array_transform", "list_apply", "array_apply", "apply")
_FILTERS = ("list_filter", "array_filter", "filter")
_CALL = "function_name arguments is_operator order_bys schema"


def translated(node: Node, scope: Scope, *, any_order: bool = False) -> Value:
    """With `any_order`, it is a list whose order does not matter."""
    with placed(node):
        if node["class"] == "FUNCTION":
            value = _call(node, scope, any_order)
        elif node["class"] in CLASSES:
            value = CLASSES[node["class"]](node, scope)
        else:
            raise Refused()
    return scope.rolled_up.get(value.sql, value)


def filtering(node: Node, scope: Scope) -> Value:
    """A condition on rows, where NULL is as good as false. That lets Spark join on an IN."""
    if node["type"] == "CONJUNCTION_AND":
        return truth(" AND ".join(filtering(part, scope).sql for part in node["children"]))
    is_negated = node["type"] == "OPERATOR_NOT"
    if (inner := node["children"][0] if is_negated else node)["class"] != "SUBQUERY":
        return condition(translated(node, scope))
    with placed(inner):
        value = condition(subquery(inner, scope, translated, is_filter=True))
    return truth(f"NOT {value}") if is_negated else value


def order_of(node: Node, value: Value) -> Order:
    return Order(value, node["type"] == "DESCENDING", node["null_order"] == "NULLS FIRST")


def _all(nodes: list[Node], scope: Scope) -> list[Value]:
    return [translated(node, scope) for node in nodes]


def _orders(nodes: list[Node], scope: Scope) -> list[Order]:
    return [order_of(node, translated(node["expression"], scope)) for node in nodes]


def _constant(node: Node, scope: Scope) -> Value:
    return casts.constant(_literal(node["literal"]), is_literal=True)


def _literal(literal: Node) -> str:
    written: str = literal.get("text", "")
    match literal["kind"]:
        case "STRING":
            return quoting.text(written)
        case "NULL_LITERAL":
            return "NULL"
        case "INTEGER" | "NUMERIC" | "BOOLEAN":
            return written
    raise Refused()


def _column(node: Node, scope: Scope) -> Value:
    path = node["column_names"]
    if not (found := scope.find(path, has_dot=len(path) > 1 or "has_dot" in node)):
        if clock := _CLOCKS.get(fold(path[0])):
            return functions.called(clock, [])
        raise Refused()
    value, rest = found
    for name in rest:
        value = _part(value, casts.constant(quoting.text(name)))
    return replace(value, is_literal=False)


def _part(whole: Value, key: Value) -> Value:
    name = {"map": "map_extract_value", "struct": "struct_extract"}.get(
        whole.family, "array_extract"
    )
    return functions.called(name, [whole, key])


def _type_name(node: Node) -> str:
    """The type as it may be written."""
    require_only(node, "type_name children")
    name = node["type_name"]
    parts = [
        (quoting.identifier(part["alias"]) + " " if part.get("alias") else "")
        + (_type_name(part) if part["class"] == "TYPE" else _literal(part["literal"]))
        for part in node.get("children", ())
    ]
    if name.lower() == "list":
        return f"{parts[0]}[]"
    name = name if name.isascii() and name.replace(" ", "").isalnum() else quoting.identifier(name)
    return f"{name}({', '.join(parts)})" if parts else name


def _cast(node: Node, scope: Scope) -> Value:
    require_only(node, "child type_expr try_cast")
    kind = kinds.named(_type_name(node["type_expr"]))
    if "UBIGINT" in kind.name:
        raise Refused("of the type UBIGINT")
    return casts.cast(translated(node["child"], scope), kind, is_try=node.get("try_cast", False))


def _comparison(node: Node, scope: Scope) -> Value:
    left, right = _all([node["left"], node["right"]], scope)
    return comparing.comparison(left, comparing.OPERATORS[node["type"]], right)


def _between(node: Node, scope: Scope) -> Value:
    parts = _all([node["input"], node["lower"], node["upper"]], scope)
    test = "{0} >= {1} AND {0} <= {2}"
    return truth(test.format(*comparing.comparable(parts)), values.folded(test, parts))


def _conjunction(node: Node, scope: Scope) -> Value:
    word, parts = node["type"].removeprefix("CONJUNCTION_"), _all(node["children"], scope)
    return _tested(values.slots(len(parts)).replace(",", f" {word}"), list(map(condition, parts)))


def _tested(template: str, given: list[Value]) -> Value:
    """A test that is spelled alike on both engines."""
    return truth(template.format(*given), values.folded(template, given))


def _case(node: Node, scope: Scope) -> Value:
    require_only(node, "case_checks else_expr")
    tests = _all([check["when_expr"] for check in node["case_checks"]], scope)
    results = [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    return _chosen(tests, _all(results, scope))


def _chosen(tests: list[Value], results: list[Value]) -> Value:
    places = (f"WHEN {{{n}}} THEN {{{len(tests) + n}}}" for n in range(len(tests)))
    written = f"CASE {' '.join(places)} ELSE {{{2 * len(tests)}}} END"
    constant = values.folded(written, [*tests, *results])
    otherwise, *results = casts.alike([results[-1], *results[:-1]])  # DuckDB begins with ELSE
    cases = (f"WHEN {condition(t)} THEN {r}" for t, r in zip(tests, results, strict=True))
    return Value(f"(CASE {' '.join(cases)} ELSE {otherwise} END)", otherwise.kind, constant)


def _operator(node: Node, scope: Scope) -> Value:
    given = _all(node.get("children", []), scope)
    match node["type"]:
        case "OPERATOR_NOT":
            return _tested("NOT {0}", [condition(given[0])])
        case "OPERATOR_IS_NULL" | "OPERATOR_IS_NOT_NULL" as test:
            return _tested(f"{{0}} {test.removeprefix('OPERATOR_').replace('_', ' ')}", given)
        case "COMPARE_IN" | "COMPARE_NOT_IN" as test:
            template = values.slots(len(given)).replace(", ", f"{' NOT' * ('NOT' in test)} IN (", 1)
            sql = template.format(*comparing.comparable(given))
            return truth(f"{sql})", values.folded(f"{template})", given))
        case "OPERATOR_COALESCE":
            return casts.first_present(given)
        case "ARRAY_EXTRACT" | "STRUCT_EXTRACT":
            return _part(*given)
        case "ARRAY_CONSTRUCTOR":
            return functions.called("list_value", given)
        case "ARRAY_SLICE" if len(given) == 3:  # an end that is left out is an empty list
            ends = zip(given[1:], map(casts.constant, ("1", "-1")), strict=True)
            return functions.called(
                "array_slice", [given[0], *(end if v.family == "list" else v for v, end in ends)]
            )
        case "GROUPING_FUNCTION":
            column = scope.around.translation.column(kinds.named("BIGINT"))
            return _steps(scope).groupings.setdefault(tuple(map(str, given)), column)
    raise Refused()


def _steps(scope: Scope) -> Steps:
    if not scope.steps or scope.parameters:
        raise Refused("at this place")
    return scope.steps


def _hoisted(step: dict[str, Value], sql: str, kind: Kind, scope: Scope) -> Value:
    return step.setdefault(sql, scope.around.translation.column(kind))


def name_and_arguments(node: Node) -> tuple[str, list[Node]]:
    """`x.f(y)` is `f(x, y)`."""
    *receiver, name = node["qualified_name"]["path"]
    given = [argument["expression"] for argument in node.get("arguments", ())]
    if receiver and receiver != ["main"]:
        given.insert(0, {"class": "COLUMN_REF", "column_names": receiver, "has_dot": True})
    return fold(name), given


def is_known(name: str) -> bool:
    special = (*_TRANSFORMS, *_FILTERS, "if", "nullif", "unnest", "struct_pack", "struct_insert")
    tables = (functions.SCALARS, aggregates.AGGREGATES, windows.WINDOWS, special)
    return any(name in table for table in tables)


def _call(node: Node, scope: Scope, any_order: bool) -> Value:
    name, nodes = name_and_arguments(node)
    labels = [argument.get("name", "") for argument in node.get("arguments", ())]
    if any(labels) and name not in ("struct_pack", "struct_insert"):
        raise Refused("with an argument by name")
    if name in aggregates.AGGREGATES:
        return _aggregate(node, scope, any_order)
    require_only(node, f"{_CALL} catalog")
    if name in (*_TRANSFORMS, *_FILTERS):
        return _over_elements(name in _FILTERS, nodes, scope)
    if name in nested.NO_ORDER and not any_order:
        raise Refused("whose list is in no order, outside list_sort")
    # A chain of operators recurses here, where a comprehension would cost it a third of its length.
    given = [translated(nodes[0], scope, any_order=name in nested.ANY_ORDER)] if nodes else []
    given += _all(nodes[1:], scope)
    match name, given:
        case "if", [test, *results]:
            return _chosen([test], results)
        case "nullif", [value, other]:
            return _chosen(
                [comparing.comparison(value, "=", other)], [casts.constant("NULL"), value]
            )
        case "unnest", [items] if items.family == "list":
            return _hoisted(_steps(scope).unnested, items.sql, items.kind.element, scope)
        case "struct_pack" | "struct_insert", _:
            return _struct(name, nodes, labels, given)
    return functions.called(name, given)


def _struct(name: str, nodes: list[Node], labels: list[str], given: list[Value]) -> Value:
    kept = []
    if name == "struct_insert":
        (first, *given), nodes, labels = given, nodes[1:], labels[-len(given) + 1 :]
        kept = [(part, first.field(index)) for index, (part, _) in enumerate(first.kind.parts)]
    for label, node, value in zip(labels, nodes, given, strict=True):
        kept.append((label or node.get("column_names", [""])[-1], value))
    listed = ", ".join(f"{quoting.identifier(part)} {value.kind.name}" for part, value in kept)
    kind = kinds.named(f"STRUCT({listed})")
    return typed(values.struct(kind, [value for _, value in kept]), kind)


def _over_elements(is_filter: bool, nodes: list[Node], scope: Scope) -> Value:
    items, function = translated(nodes[0], scope), nodes[1]
    if items.family != "list" or function["class"] != "LAMBDA":
        raise Refused(f"on {items.kind.name}")
    heads = (
        name_and_arguments(function["lhs"])[1]
        if "arguments" in function["lhs"]
        else [function["lhs"]]
    )
    item = f"item{scope.lambdas}"
    meanings = Value(item, items.kind.element), typed(f"{item}_at + 1", kinds.named("BIGINT"))
    own = {fold(h["column_names"][0]): meaning for h, meaning in zip(heads, meanings, strict=False)}
    inner = replace(scope, parameters={**scope.parameters, **own}, lambdas=scope.lambdas + 1)
    body = translated(function["expr"], inner)
    if is_filter:
        return typed(f"filter({items}, ({item}, {item}_at) -> {condition(body)})", items.kind)
    kind = kinds.named(f"{body.kind.name}[]")
    return typed(f"transform({items}, ({item}, {item}_at) -> {body})", kind)


def _aggregate(node: Node, scope: Scope, any_order: bool) -> Value:
    require_only(node, f"{_CALL} filter distinct")
    # Its arguments are of the rows, where no alias and no key stands in for anything.
    scope = replace(scope, preferred=lambda _: None, rolled_up={})
    call = _over_rows(node, node.get("filter"), node["order_bys"].get("orders", []), scope)
    is_in_order = any_order and call.name in ("list", "array_agg")
    value = aggregates.aggregated(replace(call, is_in_order=is_in_order))
    # An aggregate of the outer query's columns alone is one of that query.
    named, outer = names_in(value), scope.around.outer
    if outer and named & own_names(outer.source) and not named & own_names(scope.source):
        scope = outer
    return _hoisted(_steps(scope).aggregates, value.sql, value.kind, scope)


def _over_rows(node: Node, kept: Node | None, orders: list[Node], scope: Scope) -> aggregates.Call:
    name, nodes = name_and_arguments(node)
    given, test = _all(nodes, scope), condition(translated(kept, scope)) if kept else None
    return aggregates.Call(name, given, node.get("distinct", False), test, _orders(orders, scope))


def _window(node: Node, scope: Scope) -> Value:
    require_only(
        node,
        "function_name arguments partitions orders start end start_expr end_expr filter_expr "
        "exclude_clause ignore_nulls has_ignore_nulls distinct arg_orders",
    )
    if node["exclude_clause"] != "NO_OTHER":
        raise Refused("with EXCLUDE")
    call = _over_rows(node, node.get("filter_expr"), node.get("arg_orders", []), scope)
    start, end = (
        windows.Edge(node[side], (far := node.get(f"{side}_expr")) and translated(far, scope))
        for side in ("start", "end")
    )
    partitions, orders = (
        _all(node.get("partitions", []), scope),
        _orders(node.get("orders", []), scope),
    )
    window = windows.Window(partitions, orders, start, end, node.get("ignore_nulls", False))
    value = windows.windowed(call, window)
    return _hoisted(_steps(scope).windows, value.sql, value.kind, scope)


CLASSES: dict[str, Callable[[Node, Scope], Value]] = {
    "CONSTANT": _constant,
    "COLUMN_REF": _column,
    "CAST": _cast,
    "COMPARISON": _comparison,
    "BETWEEN": _between,
    "CONJUNCTION": _conjunction,
    "CASE": _case,
    "OPERATOR": _operator,
    "WINDOW": _window,
    "SUBQUERY": lambda node, scope: subquery(node, scope, translated),
}
