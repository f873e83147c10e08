"""Talking to an outside catalog through pyiceberg. No error that leaves here holds a credential."""

import io
import os
import re
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any, NoReturn, TypeVar

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io import FileIO, InputFile, InputStream

from lakana import storage
from lakana.access import secrets
from lakana.access.scope import Scope
from lakana.engines.threads import start_thread
from lakana.errors import AuthenticationError, LakanaError, Unavailable, ValidationError
from lakana.external import locations
from lakana.external.iceberg_folders import BadTable
from lakana.project.manifest import OutsideCatalog
from lakana.tables import metadata
from lakana.tables.metadata import Metadata

T = TypeVar("T")
_PATIENCE_SECONDS = 60
ABSENT = (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError)
_REFUSED = (exceptions.UnauthorizedError, exceptions.ForbiddenError, exceptions.OAuthError)


class Gone(storage.Missing):
    """The metadata file that a catalog's entry points to."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.location = location


class Connection:
    def __init__(self, scope: Scope, name: str, described: OutsideCatalog) -> None:
        self.name = name
        secret = described.secret
        self._hidden = secrets.reveal(scope.environment, scope.state, secret) if secret else {}
        properties = {"py-io-impl": f"{__name__}.ReadOnlyIO"}
        if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
            properties["client.region"] = region
        self._properties = properties | described.properties | self._hidden
        self._catalog: Catalog | None = None

    def load(self, identifier: tuple[str, ...]) -> Metadata:
        name = ".".join((self.name, *identifier))
        table = self.ask(f"read {name}", lambda catalog: catalog.load_table(identifier))
        return metadata.decode(name, table.metadata.model_dump_json().encode())

    def ask(self, purpose: str, request: Callable[[Catalog], T]) -> T:
        """On a thread that can be given up, since pyiceberg waits for ever."""

        def work() -> T:
            self._catalog = self._catalog or load_catalog(self.name, **self._properties)
            return request(self._catalog)

        outcome = start_thread(work)
        if not wait([outcome], _PATIENCE_SECONDS).done:
            raise self._explained(purpose, TimeoutError(f"no answer in {_PATIENCE_SECONDS} s"))
        if error := outcome.exception():
            raise error if isinstance(error, LakanaError) else self._explained(purpose, error)
        return outcome.result()

    def _explained(self, purpose: str, error: BaseException) -> LakanaError:
        said = self._scrubbed(f"{type(error).__name__}: {error}").partition("\n")[0][:300]
        failed = f"The catalog {self.name} could not {purpose} ({said})."
        if isinstance(error, ABSENT):
            return BadTable(f"{failed} Correct the name, which must be spelled as it is there.")
        if isinstance(error, _REFUSED):
            return AuthenticationError(f"{failed} Check its secret and what that may do.")
        if isinstance(error, exceptions.NotInstalledError | ImportError):
            return ValidationError(f"{failed} Install the package that its type needs.")
        if type(error) is ValueError or type(error).__module__ == exceptions.__name__:
            kind = Unavailable if isinstance(error, exceptions.RESTError) else ValidationError
            return kind(f"{failed} Check it under `catalogs:` in lakana.yaml.")
        return Unavailable(f"{failed} Check that it is up and its address right, then try again.")

    def _scrubbed(self, text: str) -> str:
        """A driver may quote a part of a value, such as the password in an address."""
        values = set(self._hidden.values())
        parts = {part for v in values for part in re.split(r"[\s:/@?&=;]", v) if len(part) > 3}
        for hidden in sorted(filter(None, values | parts), key=len, reverse=True):
            text = text.replace(hidden, "***")
        return text


class ReadOnlyIO(FileIO):
    """pyiceberg reads metadata with Lakana's own storage credentials, and can change no file."""

    def new_input(self, location: str) -> InputFile:
        return _File(location)

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError(f"Lakana does not write {location}")

    def delete(self, location: Any) -> NoReturn:
        raise PermissionError(f"Lakana does not delete {location}")


class _File(InputFile):
    def _content(self) -> bytes | None:
        path = locations.supported("A catalog's table", storage.local(self.location))
        return storage.at(path).get(path)

    def __len__(self) -> int:
        return len(self._content() or b"")

    def exists(self) -> bool:
        return self._content() is not None

    def open(self, seekable: bool = True) -> InputStream:
        if (content := self._content()) is None:
            raise Gone(self.location)
        return io.BytesIO(content)
