"""A dbt seed as a CSV asset with the types and values that dbt gives it."""

import csv
import shutil
import tempfile
from pathlib import Path

import duckdb
from sqlglot import exp

from lakana.dbt.drafts import AssetDraft, CannotCarry
from lakana.dbt.manifest import Node
from lakana.dbt.relations import column_sql
from lakana.dbt.translation import stored_type
from lakana.errors import NotFound, ValidationError
from lakana.formats.load import plan_load
from lakana.formats.options import LoadOptions
from lakana.sql import quoting

_WHOLE = r"[+-]?\d+(\.0*)?"
_DATE = r"\d{4}-\d\d?-\d\d?"
# In the order of dbt's own tests. A column that mixes the two forms of timestamp is text.
_NUMBERS = (
    ("INTEGER", _WHOLE),
    ("BIGINT", _WHOLE),
    ("DECIMAL(38,0)", _WHOLE),
    ("DOUBLE", r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"),
)
_OTHERS = (
    ("DATE", _DATE),
    ("TIMESTAMP", rf"{_DATE} \d\d?:\d\d:\d\d"),
    ("TIMESTAMP", rf"{_DATE}T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?"),
    ("BOOLEAN", "true|false"),
)


def seed(node: Node, project: Path, dialect: str) -> AssetDraft:
    path = _locate(node, project)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("SET TimeZone = 'UTC'")
        try:
            _load(db, node, path, dialect)
            with tempfile.TemporaryDirectory() as folder:
                return _as_asset(db, path, Path(folder))
        except (duckdb.Error, csv.Error, UnicodeError) as error:
            reason = str(error).partition("\n")[0]
            raise CannotCarry(f"{path} cannot be loaded ({reason}). Mend the file.") from error


def _locate(node: Node, project: Path) -> Path:
    roots = [project, project / "dbt_packages" / (node.package_name or "")]
    # A package's seed may have the same path as one of the project's own.
    for root in reversed(roots):
        if (root / node.original_file_path).is_file():
            return root / node.original_file_path
    raise NotFound(
        f"The seed {node.name} needs {project / node.original_file_path}, which is missing. "
        "Restore it, or run `dbt deps` and `dbt compile`, then import again."
    )


def _load(db: duckdb.DuckDBPyConnection, node: Node, path: Path, dialect: str) -> None:
    delimiter = node.config.get("delimiter") or ","
    with path.open(encoding="utf-8-sig", newline="") as file:
        header = next(csv.reader(file, delimiter=delimiter), [])
    texts = ", ".join(f"c{n}: 'VARCHAR'" for n in range(len(header)))
    # dbt-duckdb has DuckDB copy the file, which guesses its quotes and keeps its blanks.
    is_copied = dialect == "duckdb" and node.config.get("fast", True)
    quotes = "" if is_copied else """, quote = '"', escape = '"', auto_detect = false"""
    db.execute(
        f"CREATE TABLE texts AS FROM read_csv({quoting.files([str(path)])}, header = true, "
        f"columns = {{{texts}}}, delim = {quoting.text(delimiter)}{quotes}, "
        "hive_partitioning = false)"
    )
    declared = node.config.get("column_types") or {}
    columns = []
    for place, name in enumerate(header):
        value = f"CASE WHEN lower(trim(c{place})) NOT IN ('', 'null') THEN c{place} END"
        number = f"replace(trim({value}, ' $€£%'), ',', '')"
        if name in declared:
            kind = exp.DataType.build(declared[name], dialect=dialect).sql("duckdb")
            kind = "INTEGER" if stored_type(kind, "duckdb") == "INTEGER" else kind
        elif numeric := _first_fit(db, number, _NUMBERS):
            kind, value = numeric, number
        else:
            kind = _first_fit(db, value, _OTHERS) or "VARCHAR"
        if is_copied and kind == "VARCHAR":
            value = f"CASE WHEN c{place} NOT IN ('', 'null', 'NULL', 'Null') THEN c{place} END"
        columns.append(f"CAST({value} AS {kind}) AS {column_sql(name.strip())}")
    db.execute(f"CREATE TABLE seed AS SELECT {', '.join(columns)} FROM texts")


def _first_fit(
    db: duckdb.DuckDBPyConnection, value: str, kinds: tuple[tuple[str, str], ...]
) -> str | None:
    fits = ", ".join(
        f"bool_and(regexp_full_match(trim(v), '{pattern}', 'i') "
        f"AND TRY_CAST(v AS {kind}) IS NOT NULL) IS NOT FALSE"
        for kind, pattern in kinds
    )
    [verdicts] = db.execute(
        f"SELECT {fits} FROM (SELECT {value} AS v FROM texts) WHERE v IS NOT NULL"
    ).fetchall()
    return next((kind for (kind, _), fit in zip(kinds, verdicts, strict=True) if fit), None)


def _as_asset(db: duckdb.DuckDBPyConnection, path: Path, folder: Path) -> AssetDraft:
    """The first that Lakana reads as dbt does: the file itself, a tidied copy, or Parquet."""
    table, copy = db.table("seed"), folder / "seed.csv"
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    settings = {"columns": {name: {"type": kind} for name, kind in types.items()}}
    shutil.copyfile(path, copy)
    if _reads_alike(db, copy, types):
        return AssetDraft(copy.read_bytes(), settings, suffix="csv")
    db.execute(f"COPY seed TO {quoting.text(str(copy))}")
    if _reads_alike(db, copy, types):
        return AssetDraft(copy.read_bytes(), settings, suffix="csv")
    db.execute(f"COPY seed TO {quoting.text(str(copy))} (FORMAT parquet, COMPRESSION zstd)")
    loss = "It is now Parquet: Lakana would read other values than dbt from the CSV file."
    return AssetDraft(copy.read_bytes(), losses=(loss,), suffix="parquet")


def _reads_alike(db: duckdb.DuckDBPyConnection, file: Path, types: dict[str, str]) -> bool:
    try:
        load = plan_load(db, [str(file)], LoadOptions(types=types), file.parent)
        db.execute(f"CREATE OR REPLACE TABLE loaded AS {load.sql}")
    except (ValidationError, duckdb.Error):
        return False
    loaded = db.table("loaded")
    if dict(zip(loaded.columns, map(str, loaded.types), strict=True)) != types:
        return False
    odd = "(FROM seed EXCEPT ALL FROM loaded) UNION ALL (FROM loaded EXCEPT ALL FROM seed) LIMIT 1"
    return not db.execute(odd).fetchall()
