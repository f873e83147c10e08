"""How little of a table under a policy will do for one statement: which files, rows and columns.

A file's bounds count its hidden rows too. So a condition of the caller's skips files only if it is
also applied to each row, and the copy is then the same whichever files were skipped.
"""

import re
from collections.abc import Sequence

from lakana import names
from lakana.access.records import PolicyEntry
from lakana.records import Record
from lakana.sql import columns, quoting
from lakana.sql.query import Comparison, Query
from lakana.tables import pruning
from lakana.tables.scan import Scan

_MAY_RAISE = re.compile(r"\b(error|assert_true)\b", re.IGNORECASE)


class Need(Record, frozen=True):
    columns: frozenset[str] | None = None
    """Keys, or None for all."""
    condition: str | None = None
    """Over columns that have no mask. No value makes it fail."""

    def has(self, column: str) -> bool:
        return self.columns is None or names.key(column) in self.columns


def columns_of(queries: Sequence[Query | None]) -> frozenset[str] | None:
    """What these queries read between them. None stands for a reader of every column."""
    found = frozenset[str]()
    for query in set(queries):
        if query is None or (mentioned := columns.mentioned(query)) is None:
            return None
        found |= mentioned
    return found


def narrowed(
    scan: Scan, policies: Sequence[PolicyEntry], uses: Sequence[Sequence[Comparison]]
) -> tuple[Scan, str | None]:
    """The files that the policies and any one use leave, and the condition that rows must meet."""
    masked = {names.key(policy.column) for policy in policies if policy.column}
    own = [each for p in policies if not p.column for each in columns.comparisons(p.expression)]
    # The policies will run inside TRY, which takes nothing volatile.
    if any(policy.volatile or _MAY_RAISE.search(policy.expression) for policy in policies):
        uses = [()]
    tests = [
        {
            each: sql
            for each in use
            if names.key(each.column) not in masked and (sql := pruning.condition(scan, each))
        }
        for use in uses
    ]
    if not all(tests):
        return pruning.prune(scan, [own]), None
    either = " OR ".join(" AND ".join(test.values()) for test in tests)
    return pruning.prune(scan, [[*own, *test] for test in tests]), quoting.subquery(either)
