"""What each table is: its columns and their sources, its SQL, its checks and its windows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from lakana import names
from lakana.access.scope import Scope
from lakana.checks.measurements import is_measured
from lakana.errors import Unavailable
from lakana.history import deployments
from lakana.inspect import lineage, windows
from lakana.project.manifest import Asset, Check, Input
from lakana.query.information_schema import sql_type
from lakana.records import Record
from lakana.results import tables as described
from lakana.results.access import Action
from lakana.sql.query import Query
from lakana.storage import patience
from lakana.tables import entries
from lakana.tables import windows as stored_windows

_LONGEST_SQL, _LONGEST_CHECK, _READS_AT_ONCE = 20_000, 2_000, 16
_PLAIN_TYPE = re.compile(r"\b[a-z]\w*(?:\(\d+,\d+\)|\[\d+\])?(?=, |>|$)")
_INNERMOST = re.compile(r"(list|struct|map)<([^<>]*)>")


class Column(Record, frozen=True, array_like=True):
    name: str
    type: str
    description: str | None
    sources: list[tuple[str, str]]
    """The tables and columns that it is computed from."""


class DeclaredCheck(Record, frozen=True, omit_defaults=True):
    on_failure: str
    description: str | None = None
    sql: str | None = None
    is_measured: bool = False
    is_anomaly: bool = False


class Definition(Record, frozen=True, omit_defaults=True):
    columns: list[Column] = []
    checks: dict[str, DeclaredCheck] = {}
    owner: str | None = None
    description: str | None = None
    path: str | None = None
    language: str | None = None
    materialize: str | None = None
    sql: str | None = None
    windows: described.TableWindows | None = None
    is_traced: bool = False
    """Whether its columns could be followed to those of its inputs."""
    is_restricted: bool = False
    """Whether the caller may not read one of its inputs, or has a policy on it or on one."""


def definitions(scope: Scope, tables: Sequence[str]) -> dict[str, Definition]:
    """By name, for tables that the caller may read."""
    assets: dict[str, Asset] = {}
    inputs: dict[str, Input] = {}
    checks: dict[str, list[Check]] = defaultdict(list)
    for deployment in scope.state.all(deployments.DEPLOYMENTS):
        project = deployments.load_version(scope.environment, deployment.version_id).manifest
        assets |= {names.key(asset.name): asset for asset in project.assets}
        inputs |= {names.key(each.name): each for each in project.inputs}
        for check in project.checks:
            checks[names.key(check.table)].append(check)
    with patience.pool(_READS_AT_ONCE) as pool:
        stored = list(pool.map(lambda name: _stored(scope, name), tables))
    traced: Mapping[str, Mapping[str, set[tuple[str, str]]]] = {}
    with suppress(Unavailable):  # an outside source that is down is when the report is needed
        spelled = ([column.name for column in columns] for columns, _ in stored)
        by_key = dict(zip(map(names.key, tables), spelled, strict=True))
        traced = lineage.column_sources(scope, tables, by_key)

    def define(
        name: str, columns: Sequence[described.Column], built: described.TableWindows | None
    ) -> Definition:
        key, entry = names.key(name), entries.lookup(scope.state, name)
        asset, documented = assets.get(key), assets.get(key) or inputs.get(key)
        query = asset.query if asset else entry.view.query if entry and entry.view else None
        read = asset.inputs if asset else [use.name for use in query.tables] if query else []
        docs = {names.key(c): text for c, text in documented.columns.items()} if documented else {}
        sources = {names.key(column): found for column, found in traced.get(name, {}).items()}
        return Definition(
            [
                Column(
                    column.name,
                    _with_parts(column.type),
                    docs.get(names.key(column.name)) or column.description,
                    sorted(
                        s for s in sources.get(names.key(column.name), ()) if _reads(scope, s[0])
                    ),
                )
                for column in columns
            ],
            {
                check.name: DeclaredCheck(
                    check.on_failure,
                    check.description,
                    _sql(scope, name, check.query, _LONGEST_CHECK),
                    is_measured(check),
                    bool(check.anomaly),
                )
                for check in checks[key]
            },
            owner=documented.owner if documented else None,
            description=documented.description if documented else None,
            path=asset.path if asset else None,
            language=asset.language if asset else None,
            materialize=asset.materialize if asset else "view" if query else None,
            sql=_sql(scope, name, query, _LONGEST_SQL),
            windows=built,
            is_traced=bool(sources),
            is_restricted=not _sees_whole(scope, [name, *read]),
        )

    return {name: define(name, *found) for name, found in zip(tables, stored, strict=True)}


def _stored(
    scope: Scope, name: str
) -> tuple[Sequence[described.Column], described.TableWindows | None]:
    entry = entries.lookup(scope.state, name)
    if entry is None:
        return (), None
    has_windows = stored_windows.record_in(stored_windows.published_state(entry))
    return entry.columns(), windows.of_table(scope, name) if has_windows else None


def _with_parts(described: str) -> str:
    """SQL's name for a type, with the parts of a struct or a map."""
    kind = _PLAIN_TYPE.sub(lambda plain: sql_type(plain[0]), described).replace(": ", " ")
    while inner := _INNERMOST.search(kind):
        named = f"{inner[2]}[]" if inner[1] == "list" else f"{inner[1].upper()}({inner[2]})"
        kind = kind.replace(inner[0], named)
    return kind


def _reads(scope: Scope, table: str) -> bool:
    return scope.rights.allows(Action.READ_TABLE, table)


def _sees_whole(scope: Scope, tables: Iterable[str]) -> bool:
    beneath = (key for table in tables for key in scope.beneath(table))
    return all(_reads(scope, key) and not scope.rights.policies_on(key) for key in beneath)


def _sql(scope: Scope, table: str, query: Query | None, longest: int) -> str | None:
    if query is None or not scope.may_see_sql(table, (use.name for use in query.tables)):
        return None
    text = query.text.strip()
    return text if len(text) <= longest else f"{text[:longest]}\n-- The rest is left out."
