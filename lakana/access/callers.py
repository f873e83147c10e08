"""Who is calling."""

import getpass
import hashlib
import os
from datetime import datetime

from lakana import clock, names
from lakana.access.records import GRANTS, PRINCIPALS, TOKENS, GrantEntry, PrincipalEntry, Subject
from lakana.errors import AuthenticationError
from lakana.lake.state import State
from lakana.records import Record, Stored


class Actor(Stored, frozen=True):
    """Whom a run acts as. Their rights are looked up each time that they are needed."""

    name: str
    holds_storage: bool = False
    """Called with the storage credentials and no token, so that nothing can be kept from them."""


class Caller(Record, frozen=True):
    actor: Actor
    groups: tuple[str, ...] = ()
    lake_grants: tuple[GrantEntry, ...] = ()
    since: datetime | None = None
    """When the principal was made."""

    @property
    def name(self) -> str:
        return self.actor.name

    def is_(self, subject: Subject) -> bool:
        if self.actor.holds_storage:
            return False
        return subject.principal == self.name or subject.group in self.groups


def token_key(token: str) -> str:
    """Tokens are long and random, so a plain hash cannot be reversed by guessing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def authenticate(lake: State, token: str | None) -> Caller:
    if token is None:
        name = _system_user()
        # History must not take this user and a principal of the same name for one another.
        is_taken = lake.get(PRINCIPALS, names.key(name))
        return Caller(Actor(f"os:{name}" if is_taken else name, holds_storage=True))
    if not token:
        raise AuthenticationError(
            "The token is empty. Set LAKANA_TOKEN to one from `lakana token issue`."
        )
    entry = lake.get(TOKENS, token_key(token))
    if entry is None or entry.revoked_at:
        raise AuthenticationError(
            "The token is unknown or revoked. Check LAKANA_TOKEN, or ask an admin for a new one."
        )
    if entry.expires_at and entry.expires_at <= clock.now():
        raise AuthenticationError(
            f"The token expired at {entry.expires_at:%Y-%m-%d %H:%M} UTC. Ask an admin for another."
        )
    return resolve(lake, Actor(entry.principal))


def resolve(lake: State, actor: Actor) -> Caller:
    if actor.holds_storage:
        return Caller(actor)
    principal = lake.get(PRINCIPALS, names.key(actor.name))
    if principal is None or not principal.active:
        raise AuthenticationError(f"The principal {actor.name} is deactivated. Ask an admin.")
    return caller_for(lake, principal)


def caller_for(lake: State, principal: PrincipalEntry) -> Caller:
    actor = Actor(principal.name)
    caller = Caller(actor, principal.groups)
    grants = tuple(grant for grant in lake.all(GRANTS) if caller.is_(grant.subject))
    return Caller(actor, principal.groups, grants, principal.created_at)


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return f"uid-{os.getuid()}"
