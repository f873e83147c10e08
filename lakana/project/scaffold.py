"""A new project that builds at once."""

import os
import re
import unicodedata
from pathlib import Path

from lakana import names
from lakana.errors import Conflict, ValidationError
from lakana.project.layout import CONFIG

_CONFIG = """\
repo: {repository}

# The checks of a table run on every write to it, by hand and from other engines too.
checks:
  guard: true

defaults:
  # SQL tables are refreshed from what changed in their inputs. `lakana table explain` says how.
  refresh: auto
  # A table's past states stay for 30 days, and its last 10 however old they are.
  retention: {{keep_days: 30, keep_last: 10}}

# Without this, the lake is the folder .lakana/ beside this file.
# lake: s3://bucket/lake

# The folders and S3 prefixes that assets may read files from.
# sources: [landing/]
"""
_SAMPLE_CONFIG = """
# A query names one as $min_orders. To set it for one build: --var min_orders=2
vars:
  min_orders: 1
"""
_GITIGNORE = ".lakana/\n.env\n.venv/\n__pycache__/\n"
_SAMPLE = {
    "assets/raw/orders.sql": """\
/* lakana
description: One row for each order.
*/
SELECT *
FROM (
    VALUES
        (1, 'north', 25.00),
        (2, 'north', 17.50),
        (3, 'south', 40.00)
) AS orders (id, region, amount)
""",
    "assets/reports/revenue.sql": """\
/* lakana
description: Orders and revenue by region.
*/
SELECT region, count(*) AS orders, total(amount) AS revenue
FROM raw.orders
GROUP BY region
HAVING count(*) >= $min_orders
""",
    "macros/total.sql": """\
-- A sum that is 0, not NULL, where no amount is known.
CREATE MACRO total(amount) AS coalesce(sum(amount), 0);
""",
    "unit_tests/reports/revenue/adds_up_each_region.yaml": """\
# `lakana test` builds the asset from these rows alone.
given:
  raw.orders:
    - {region: north, amount: 1}
    - {region: north, amount: 2}
    - {region: south}
expect:
  - {region: north, orders: 2, revenue: 3}
  - {region: south, orders: 1, revenue: 0}
""",
    "checks/reports/revenue/is_positive.sql": """\
-- A check returns the wrong rows. If there are any, the table is not published.
SELECT *
FROM reports.revenue
WHERE revenue <= 0
""",
}


def init(directory: Path, *, repository: str | None, sample: bool) -> list[str]:
    """The files written, relative to `directory`. Only a .gitignore is ever changed."""
    repository = _name_for(directory) if repository is None else repository
    names.check_label("a project", repository)
    if os.path.lexists(directory / CONFIG):
        raise Conflict(f"{directory / CONFIG} exists already. Use that project, or another folder.")
    is_plain = re.fullmatch(r"[A-Za-z][\w-]*", repository) and repository.lower() != "null"
    config = _CONFIG.format(repository=repository if is_plain else f'"{repository}"')
    config += _SAMPLE_CONFIG if sample else ""
    # lakana.yaml comes last, so that an init that failed halfway can be run again.
    files = {".gitignore": _GITIGNORE, **(_SAMPLE if sample else {}), CONFIG: config}
    written = [path for path in files if not os.path.lexists(directory / path)]
    try:
        changed = _ignore_the_lake(directory / ".gitignore")
        for path in written:
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            with open(directory / path, "x", encoding="utf-8", newline="\n") as file:
                file.write(files[path])
    except OSError as error:
        raise ValidationError(
            f"{error.filename} cannot be written ({error.strerror}). Choose another folder."
        ) from None
    return sorted(written + changed)


def _ignore_the_lake(path: Path) -> list[str]:
    if not path.is_file() or re.search(rb"(?m)^/?\.lakana/?\s*$", rules := path.read_bytes()):
        return []
    with path.open("ab") as file:
        file.write(b".lakana/\n" if rules.endswith(b"\n") else b"\n.lakana/\n")
    return [path.name]


def _name_for(directory: Path) -> str:
    plain = unicodedata.normalize("NFKD", directory.resolve().name).encode("ascii", "ignore")
    return re.sub(r"[^\w-]+", "-", plain.decode()).strip("-")[:64] or "project"
