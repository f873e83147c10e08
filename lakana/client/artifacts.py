"""`client.artifacts`: the files that Python assets made."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.errors import ValidationError
from lakana.inspect import artifacts as reading
from lakana.results.tables import Artifact, Downloaded
from lakana.tables import artifacts

if TYPE_CHECKING:
    import pyarrow as pa

Listing = list[Artifact]
_ARTIFACT = IN_ENVIRONMENT + "/artifacts/{artifact}"


class Artifacts(Resource):
    @operation("GET", IN_ENVIRONMENT + "/artifacts")
    def list(self, environment: str | None, name: str | None = None) -> Listing:
        """The latest version of each artifact or, given a name, all its versions, latest first."""
        return reading.listed(self._connection.scope(environment), name)

    def download(
        self,
        environment: str | None,
        name: str,
        folder: str | os.PathLike[str],
        *,
        version: int | None = None,
    ) -> Downloaded:
        """Write a version's files into the folder, in place of any with the same names."""
        if os.path.isfile(folder):
            raise ValidationError(f"{folder} is a file. Name a folder to download into.")
        found = self._get(environment, name, version)
        pieces = (
            (path.as_py(), data.as_py())
            for batch in self._content(environment, name, found.version)
            for path, data in zip(*batch.columns, strict=True)
        )
        files = artifacts.save(pieces, Path(folder))
        return Downloaded(**asdict(found), folder=os.path.abspath(folder), files=tuple(files))

    @operation("GET", _ARTIFACT)
    def _get(self, environment: str | None, artifact: str, version: int | None = None) -> Artifact:
        """One version of an artifact, by default the latest."""
        scope = self._connection.scope(environment)
        return reading.described(scope.table(artifact), reading.numbered(scope, artifact, version))

    @operation("GET", _ARTIFACT + "/content")
    def _content(
        self, environment: str | None, artifact: str, version: int | None = None
    ) -> "pa.RecordBatchReader":
        """A version's files, as rows of `path` and `data`. A large file takes several rows."""
        import pyarrow as pa

        found = reading.numbered(self._connection.scope(environment), artifact, version)
        schema = pa.schema([("path", pa.string()), ("data", pa.binary())])

        def batches() -> Iterator[pa.RecordBatch]:
            for path, data in artifacts.chunks(found):
                yield pa.record_batch([[path], [data]], schema=schema)

        return pa.RecordBatchReader.from_batches(schema, batches())
