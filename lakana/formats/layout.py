"""Where a delimited file's header is and what separates its cells, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from os import SEEK_END

from lakana.errors import ValidationError
from lakana.formats.files import BLOCK, File
from lakana.formats.options import LoadOptions
from lakana.records import Record

LONGEST_ROW = 16 << 20
TOO_LONG = f"a row is over {LONGEST_ROW >> 20} MiB. Close any open quote, or save it as Parquet."
OPEN_QUOTE = (
    'a quoted value does not end at a delimiter. Close it, and write a " inside it as "". '
    "If the file's quotes are plain text, load it with --quote none."
)
_DELIMITERS = ",;\t|"
_HEAD_ROWS = 50
_SKIP = "Give the number of lines above the header with --skip"


class Layout(Record, frozen=True):
    file: File
    delimiter: str
    quote: str
    """Empty if no character quotes."""
    skip: int
    header: tuple[str, ...]
    first_row: tuple[str, ...]
    all_quoted: bool
    """Where everything is quoted, `""` cannot be told from a missing value."""
    spaced: bool
    """Whether a space follows each delimiter, as in a file typed by hand."""
    is_plain: bool
    """Whether DuckDB is likely to follow the file as it is."""
    may_have_blanks: bool
    """Whether an even copy must be searched for lines of spaces, which takes a third longer."""
    is_closed: bool
    """Whether the file is short and all its quotes close, so that it may share a scan."""
    is_even: bool = False
    parallel: bool = True
    """Off only once the quotes are known to close: on one thread DuckDB lets an open one pass."""


def records(
    lines: Iterable[str], delimiter: str, quote: str, skip: int, strict: File | None = None
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its first line.

    A quote out of place is a refusal of the file that is given as `strict`.
    """
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    rest, line = islice(lines, skip, None), skip + 1
    reader = csv.reader(
        rest,
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=bool(strict),
    )
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [cell.strip() for cell in cells]
            line = skip + reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise strict.refusal(TOO_LONG if "limit" in str(error) else OPEN_QUOTE, line) from None


def layout_of(file: File, options: LoadOptions, usual: str) -> Layout:
    """`usual` is the delimiter that the file's format suggests."""
    _refuse_long_lines(file)
    with file.text() as stream:
        lines = stream.readlines(1 << 16)
        lines += islice(stream, max(0, (options.skip or 0) + 2 - len(lines)))
        is_short = not stream.read(1)
    skip, delimiter = options.skip or 0, options.delimiter
    quote = "" if options.quote == "none" else options.quote or '"'
    if lines and (declared := re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0])):
        skip, delimiter = max(skip, 1), delimiter or declared[1]
    heads = {
        each: list(islice(records(lines, each, quote, skip), _HEAD_ROWS))
        for each in delimiter or dict.fromkeys(usual + _DELIMITERS)
    }
    if not all(heads.values()):
        raise file.refusal("the file is empty. It needs a header line at least.")
    delimiter = delimiter or _delimiter(file, heads, usual, options)
    (line, header), *rows = heads[delimiter]
    if "\0" in "".join(header):
        raise file.not_encoded(line)
    if options.skip is None:
        _refuse_titles(file, heads[delimiter])
    quoted = delimiter.join(quote + name + quote for name in header) if quote else None
    all_quoted = lines[line - 1].strip() == quoted and not re.search(r"[,;\t]", "".join(header))
    if any(len(cells) > len(header) and not cells[-1] for _, cells in rows):
        header += [""] * (min(len(cells) for _, cells in rows) - len(header))
    top = lines[line - 1]
    spaced = 0 < top.count(delimiter) == top.count(delimiter + " ")
    # DuckDB loses its way in titles, in a header of several lines, and in one after a BOM.
    is_plain = line == 1 and top.count(quote or "\0") % 2 == 0 and delimiter not in header[0]
    # It would also stop at an uneven end, after all the work of getting there.
    ends_blank = bool(re.search(rb"[\r\n][ \t]+([\r\n]|\Z)", tail := file.tail()))
    is_plain &= not ends_blank and (b"\r\n" in tail) == top.endswith("\r\n")
    return Layout(
        file,
        delimiter,
        quote,
        line - 1,
        tuple(header),
        tuple(rows[0][1]) if rows else (),
        all_quoted,
        spaced,
        is_plain,
        # DuckDB refuses a line of spaces, unless it can take it for a row.
        may_have_blanks=ends_blank or len(header) == 1 or delimiter.isspace(),
        is_closed=is_short and _closes(file, lines[line - 1 :], delimiter, quote),
    )


def _closes(file: File, lines: Sequence[str], delimiter: str, quote: str) -> bool:
    try:
        if quote and quote in "".join(lines):
            list(records(lines, delimiter, quote, 0, file))
    except ValidationError:
        return False
    return True


def _refuse_long_lines(file: File) -> None:
    """DuckDB can drop, without a word, a line that fills one of its buffers."""
    with file.text("latin-1") as stream:
        for start in range(0, stream.seek(0, SEEK_END), BLOCK):
            stream.seek(start)
            if len(stream.readline(LONGEST_ROW)) == LONGEST_ROW:
                raise file.refusal(TOO_LONG, file.line_at(start))


def _delimiter(
    file: File, heads: dict[str, list[tuple[int, list[str]]]], usual: str, options: LoadOptions
) -> str:
    def fit(delimiter: str) -> tuple[bool, float]:
        widths = [len(cells) for _, cells in heads[delimiter]]
        common, rows = Counter(widths).most_common(1)[0]
        if widths[0] > 1:
            return widths.count(widths[0]) * 2 > len(widths), widths.count(widths[0]) / len(widths)
        return False, (rows / len(widths) if common > 1 and options.skip is None else 0)

    best = max(map(fit, heads))
    tied = [each for each in heads if fit(each) == best]
    if not best[1]:
        return usual
    if len(tied) > 1 and best[0]:
        widest = max(tied, key=lambda each: len(heads[each][0][1]))
        if "\t" in tied:
            return "\t"
        if sum(len(heads[each][0][1]) == len(heads[widest][0][1]) for each in tied) > 1:
            raise file.refusal(
                f"both {tied[0]!r} and {tied[1]!r} could separate the columns. "
                "Say which with --delimiter.",
                heads[widest][0][0],
            )
        return widest
    return tied[0]


def _refuse_titles(file: File, head: list[tuple[int, list[str]]]) -> None:
    """A title has far fewer cells than the rows below it."""
    filled = [sum(map(bool, cells)) for _, cells in head]
    line, first = head[0]
    indexed = len(first) == 2 and not first[0]
    one_column = sum(len(cells) == 1 for _, cells in head) * 2 > len(head) and len(first) == 1
    if indexed or one_column:
        return
    if max(filled) > 1 and (filled[0] == 1 or filled[0] * 2 < max(filled)):
        below = next(n for (n, _), count in zip(head, filled, strict=True) if count == max(filled))
        raise file.refusal(
            f"{max(first, key=len)[:60]!r} looks like a title, not a header. {_SKIP} {below - 1}. "
            "If it is the header, give --skip 0, and --delimiter if need be.",
            line,
        )
