"""What a function gives, as frames: its dicts are gathered into batches, and typed by Arrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from lakana.engines import frames
from lakana.errors import ValidationError

_BATCH_ROWS = 10_000


def is_dlt(value: object) -> bool:
    """Whether it is a resource or a source, which gives its items when it is iterated."""
    return any(kind.__name__ in ("DltResource", "DltSource") for kind in type(value).__mro__)


def are_columns(value: Mapping[Any, Any]) -> bool:
    """Whether a dict that is returned alone might be meant as columns, not as one row."""
    return bool(value) and all(isinstance(each, list) for each in value.values())


class Gathering:
    """Iterates over results as frames. What is neither a frame nor a row passes as it is."""

    def __init__(self, results: Iterable[object]) -> None:
        self._results, self.has_dicts = results, False

    def __iter__(self) -> Iterator[object]:
        rows: list[Mapping[Any, Any]] = []
        for item in _flattened(self._results):
            if is_row := isinstance(item, Mapping):
                self.has_dicts = True
                rows.append(item)
            if rows and (not is_row or len(rows) == _BATCH_ROWS):
                yield _table(rows)
                rows = []
            if not is_row:
                yield item
        if rows:
            yield _table(rows)


def _flattened(results: Iterable[Any]) -> Iterator[Any]:
    for result in results:
        if isinstance(result, Mapping):
            # A copy at every depth, as the function may fill the same dicts and lists again.
            yield {key: _plain(value) for key, value in result.items()}
        elif isinstance(result, list) or is_dlt(result):
            yield from _flattened(result)
        else:
            yield result


def _table(rows: Sequence[Mapping[Any, Any]]) -> pa.Table:
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        if not isinstance(key, str):
            raise ValidationError("A row has a key that is not text. Keys are its columns' names.")
        values = [row.get(key) for row in rows]
        try:
            columns[key] = pa.array(values)
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise ValidationError(
                f"The values of {key!r} have no one type that holds them all ({error}). "
                "Convert them, as with str() or json.dumps()."
            ) from None
        frames.require_one_kind(pa.field(key, columns[key].type), values)
    if not columns:
        raise ValidationError("Its dicts are empty. A table needs at least one column.")
    return pa.table(columns)


def _plain(value: object) -> object:
    """A struct needs a field, so a dict with no key is NULL."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()} or None
    return list(map(_plain, value)) if isinstance(value, list) else value
