"""`client.tokens`: the secrets with which principals call. The lake keeps only their hashes."""

import secrets
from datetime import timedelta

from msgspec.structs import asdict, replace

from lakana import clock, durations
from lakana.access import callers, choices, principals
from lakana.access.records import TOKENS, TokenEntry
from lakana.access.rights import Rights
from lakana.client.operation import Resource, operation
from lakana.errors import Conflict, ValidationError
from lakana.history import events
from lakana.history.events import Event
from lakana.lake.state import Transaction
from lakana.results.access import Action, IssuedToken, Token

Listed = list[Token]
_LONGEST_NAME = 128
_PREFIX = "lakana_"


class Tokens(Resource):
    @operation("GET", "/tokens")
    def list(self, principal: str | None = None) -> Listed:
        """Every token for a lake-wide admin, or one principal's. Anyone else gets their own."""
        lake, rights = self._connection.lake_wide()
        state = lake.log.state
        if principal is not None:
            rights.require_self_or_admin(principal)
            principal = principals.find(state, principal).name
        elif not rights.is_lake_admin:
            principal = rights.caller.name
        found = sorted(state.all(TOKENS), key=lambda entry: entry.created_at)
        return [Token(**asdict(entry)) for entry in found if principal in (None, entry.principal)]

    @operation("POST", "/tokens")
    def issue(self, principal: str, name: str, *, expires: str | None = None) -> IssuedToken:
        """A new token for the principal. `name` says what it is for. It is shown only now.

        `expires` is a duration, such as `30d`. With none, it lasts until it is revoked.
        """
        lake, rights = self._connection.lake_wide()
        rights.require(Action.ADMIN)
        if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise ValidationError(
                f"A token's name is 1 to {_LONGEST_NAME} printable characters. Say what it is "
                "for, such as laptop."
            )
        end = None if expires is None else clock.now() + _lifetime(expires)
        secret = f"{_PREFIX}{secrets.token_hex(32)}"

        def decide(transaction: Transaction) -> TokenEntry:
            owner = principals.find(transaction.state, principal)
            if not owner.active:
                raise Conflict(f"{owner.name} is deactivated. Make a new principal.")
            entry = TokenEntry(clock.new_id(), owner.name, name, clock.now(), expires_at=end)
            transaction.put(TOKENS, callers.token_key(secret), entry)
            _audit(transaction, Event.TOKEN_ISSUED, rights, entry)
            return entry

        return IssuedToken(**asdict(lake.log.commit(decide)), token=secret)

    @operation("DELETE", "/tokens/{id}")
    def revoke(self, id: str) -> Token:
        """End a token from the next request on. Anyone may revoke their own."""
        lake, rights = self._connection.lake_wide()
        listing = f"token list{lake.flag}"
        if _PREFIX in id:  # which the message for an unknown id would quote
            raise ValidationError(f"That is a token itself. Give its id, from `lakana {listing}`.")

        def decide(transaction: Transaction) -> TokenEntry:
            found = {entry.id: (key, entry) for key, entry in transaction.state.items(TOKENS)}
            key, entry = choices.by_id(found, "token", id, listing)
            rights.require_self_or_admin(entry.principal)
            if entry.revoked_at is None:
                entry = replace(entry, revoked_at=clock.now())
                transaction.put(TOKENS, key, entry)
                _audit(transaction, Event.TOKEN_REVOKED, rights, entry)
            return entry

        return Token(**asdict(lake.log.commit(decide)))


def _lifetime(text: str) -> timedelta:
    try:
        return timedelta(seconds=durations.above_zero(text))
    except ValueError as error:
        raise ValidationError(f"--expires is {text[:80]!r}, which {error}.") from None


def _audit(transaction: Transaction, event: Event, rights: Rights, entry: TokenEntry) -> None:
    by = rights.caller.name
    events.audit(transaction, event, by, entry.principal, id=entry.id, name=entry.name)
