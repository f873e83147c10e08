"""What a user may say about a file that the file cannot say itself."""

from lakana.records import Record


class LoadOptions(Record, frozen=True):
    format: str | None = None
    """`csv`, `tsv`, `json`, `jsonl`, `parquet` or `xlsx`. By default the file's suffix says."""
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    skip: int | None = None
    """The number of lines above the header."""
    null: tuple[str, ...] = ()
    quote: str | None = None
    """What encloses a value that has the delimiter in it: one character, or `none`."""
    types: dict[str, str] = {}
    """The DuckDB type that a column must have, by its name."""
    sheet: str | None = None
