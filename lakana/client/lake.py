"""`client.lake`: copying the whole lake, and verifying it."""

import os

from msgspec.structs import replace

from lakana import settings, storage
from lakana.client.operation import Resource, operation
from lakana.errors import PermissionDenied
from lakana.lake import lake as lakes
from lakana.results.access import Action
from lakana.results.maintenance import LakeCopy, Verification


class Lake(Resource):
    def copy(self, destination: str | os.PathLike[str], *, verify: bool = False) -> LakeCopy:
        """Make a whole, independent lake at an empty folder or prefix, or update an earlier copy.

        Through a server, the destination is the server's, and under `LAKANA_COPY__ALLOW`.
        """
        return self._copy(os.fspath(destination), verify=verify)

    @operation("POST", "/lake/copy")
    def _copy(self, destination: str, *, verify: bool = False) -> LakeCopy:
        """Make a whole, independent lake at an empty place, or update an earlier copy."""
        from lakana.backup import copying, verifying

        source, rights = self._connection.lake_wide(may_be_moved=True)
        rights.require(Action.ADMIN)
        if not source.exists:
            raise source.missing()
        allowed = self._connection.settings.copy__allow
        if not rights.caller.actor.holds_storage and not any(
            "\0" not in destination and storage.is_inside(destination, each) for each in allowed
        ):
            raise PermissionDenied(
                f"With a token, the copy must lie under {settings.variable('copy__allow')}. "
                "Ask the operator to list one, or use the storage's credentials and no token."
            )
        made = copying.copy(source, lakes.Lake(destination))
        return replace(made, verification=verifying.verify(made.destination)) if verify else made

    @operation("POST", "/lake/adopt")
    def adopt(self) -> LakeCopy:
        """Make a lake that was moved or copied by other means a lake of its own, where it lies."""
        from lakana.backup import copying

        lake, rights = self._connection.lake_wide(may_be_moved=True)
        rights.require(Action.ADMIN)
        return copying.adopt(lake)

    @operation("GET", "/lake/verification")
    def verify(self) -> Verification:
        """Read every file that the lake needs, and name each that is missing or damaged."""
        from lakana.backup import verifying

        if self._connection.has_token:  # with none, even a lake whose log cannot be opened is read
            self._connection.lake_wide(may_be_moved=True)[1].require(Action.ADMIN)
        return verifying.verify(self._connection.location(None))
