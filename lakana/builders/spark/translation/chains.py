"""Long chains of operators, as in `a + b + c`, which would overflow the stack of Spark's driver.

Each operator is within the cast to its type, so a chain begins with as many casts as it has links.
It is cut into pieces, and a lambda hands the value of each to the next. That is done to the
finished text, since a GROUP BY finds its keys by theirs.
"""

import re

_PIECE = 40
_LINK = "CAST("
_PARTS = re.compile(rf"'[^']*'|`[^`]*`|((?:{re.escape(_LINK)}){{{2 * _PIECE},}})|[()]")


def shallow(sql: str) -> str:
    after: list[str] = []  # what follows the end of each bracket that is open

    def changed(part: re.Match[str]) -> str:
        if part[0] == ")":
            return ")" + after.pop()
        if not part[1]:
            after.extend([""] * (part[0] == "("))
            return part[0]
        pieces, rest = divmod(part[1].count(_LINK) - 1, _PIECE)
        piece = [""] * (_PIECE - 1) + [f"), so_far -> {_LINK * _PIECE}so_far"]
        after.extend([")[0]", *piece * pieces, *[""] * rest])
        return f"{'transform(' * pieces}array({_LINK * (rest + 1)}"

    return _PARTS.sub(changed, sql)
