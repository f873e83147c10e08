"""Tables in a Lakana lake, published in one commit with the results of their checks."""

import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakana.tollkeeper.backends.base import Backend
from lakana.tollkeeper.checks.base import CheckResult
from lakana.tollkeeper.errors import BadArgument, NothingStaged

if TYPE_CHECKING:
    from lakana.client import Client
    from lakana.client.staging import StagedTable

_Row = tuple[str, bool, int | None]


class LakeBackend(Backend):
    """Once written, a version's ref is a local folder of its Parquet files, to be read only."""

    def __init__(self, client: "Client", environment: str) -> None:
        self._client = client
        self._environment = environment
        self._staged: dict[str, StagedTable] = {}
        self._results: dict[str, list[_Row]] = {}

    def create_version(self, table: str) -> str:
        return str(Path(tempfile.gettempdir(), f"lakana-{uuid.uuid4().hex}.parquet"))

    def write_version(self, table: str, version_ref: str, data: Any) -> None:
        from lakana.client.staging import stage_table

        self._clear_version(version_ref)
        if callable(data):
            data(version_ref)
            if not Path(version_ref).exists():
                raise _nothing_staged(table)
            data = _parquet_at(version_ref)
        staged = stage_table(self._client, self._environment, table, data)
        self._release(version_ref)
        self._staged[version_ref] = staged
        Path(version_ref).mkdir(mode=0o700)
        for number, file in enumerate(staged.files):
            Path(version_ref, f"{number:06}.parquet").symlink_to(Path(file).absolute())

    def seal_version(self, table: str, version_ref: str) -> None:
        if version_ref not in self._staged:
            raise _nothing_staged(table)

    def record_results(self, table: str, version_ref: str, results: Sequence[CheckResult]) -> None:
        self._results[version_ref] = _rows(results)

    def publish_version(self, table: str, version_ref: str) -> None:
        self.seal_version(table, version_ref)
        self._staged[version_ref].publish(self._results.pop(version_ref, []))
        self._release(version_ref)

    def rollback_version(self, table: str, version_ref: str) -> None:
        rows = self._results.get(version_ref, [])
        if not all(passed for _, passed, _ in rows) and (staged := self._release(version_ref)):
            staged.withhold(rows)
        self._clear_version(version_ref)

    def _clear_version(self, version_ref: str) -> None:
        self._results.pop(version_ref, None)
        if staged := self._release(version_ref):
            staged.discard()

    def _release(self, version_ref: str) -> "StagedTable | None":
        shutil.rmtree(version_ref, ignore_errors=True)
        Path(version_ref).unlink(missing_ok=True)
        return self._staged.pop(version_ref, None)


def _parquet_at(version_ref: str) -> Any:
    import pyarrow.dataset

    try:
        return pyarrow.dataset.dataset(version_ref).scanner().to_reader()
    except pyarrow.ArrowInvalid as error:
        raise BadArgument(
            "The function given to .write() wrote something other than Parquet. "
            "Pass the frame itself, as in .write(frame)."
        ) from error


def _nothing_staged(table: str) -> NothingStaged:
    return NothingStaged(f"Nothing is staged for {table!r}. Call .write(frame) first.")


def _rows(results: Sequence[CheckResult]) -> list[_Row]:
    """History tells checks apart by name, so a second `NullCheck` is `NullCheck_2`."""
    seen: Counter[str] = Counter()
    rows = []
    for result in results:
        name = result.check_name
        seen[name] += 1
        name += f"_{seen[name]}" if seen[name] > 1 else ""
        rows.append((name, bool(result.passed), result.failing_rows))
    return rows
