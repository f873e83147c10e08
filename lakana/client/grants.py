"""`client.grants`: who may do what, and why.

Here no environment means lake-wide, never the client's own.
"""

import logging
from collections.abc import Iterator

from lakana import names
from lakana.access import callers, choices, grants, policies, principals
from lakana.access.records import GrantEntry
from lakana.access.rights import Rights, everything_in
from lakana.access.scope import Scope
from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.errors import ValidationError
from lakana.lake.lake import ENVIRONMENTS
from lakana.lake.log import Log
from lakana.records import Record
from lakana.results.access import Action, Explanation, Grant, Role

Listed = list[Grant]


class _Held(Record, frozen=True):
    """A grant, where it is kept, and the caller's rights there."""

    grant: GrantEntry
    environment: str | None
    log: Log
    rights: Rights


class Grants(Resource):
    @operation("GET", "/grants")
    def list(self, environment: str | None = None) -> Listed:
        """The lake-wide grants and those of the environment, or of all if none is named.

        The caller gets those that they hold and those that they could revoke.
        """
        return [
            grants.described(held.grant, held.environment)
            for held in self._held(environment)
            if held.rights.caller.is_(held.grant.subject)
            or held.rights.allows(Action.ADMIN, _reach(held.grant.namespace, held.grant.table))
        ]

    @operation("POST", "/grants")
    def create(
        self,
        environment: str | None = None,
        *,
        principal: str | None = None,
        group: str | None = None,
        role: str | None = None,
        action: str | None = None,
        namespace: str | None = None,
        table: str | None = None,
    ) -> Grant:
        """Give a principal or a group a role or an action. It needs ADMIN over all that it covers.

        It is lake-wide unless `environment` is given, which `namespace` or `table` may narrow.
        """
        given_role = None if role is None else choices.member(Role, "a role", role)
        given_action = None if action is None else choices.member(Action, "an action", action)
        _check_scope(environment, namespace, table)
        lake, rights = self._connection.lake_wide()
        log, place = lake.log, None
        if environment is not None:
            scope = self._connection.scope(environment)
            lake, log, rights = scope.environment.lake, scope.environment.log, scope.rights
            place = scope.environment.name
            if table is not None:
                scope.table(table, Action.ADMIN)
        rights.require(Action.ADMIN, _reach(namespace, table))
        subject = principals.subject(lake.log.state, principal, group)
        made = log.commit(
            lambda transaction: grants.create(
                transaction,
                rights.caller.name,
                subject,
                role=given_role,
                action=given_action,
                namespace=namespace,
                table=table,
            )
        )
        if namespace:
            _warn_of_a_slip(scope, namespace)
        return grants.described(made, place)

    @operation("DELETE", "/grants/{id}")
    def revoke(self, id: str) -> Grant:
        """End a grant from the next request on, wherever it is."""
        found = {held.grant.id: held for held in self._held(None)}
        held = choices.by_id(found, "grant", id, f"grant list{self._connection.lake().flag}")
        held.rights.require(Action.ADMIN, _reach(held.grant.namespace, held.grant.table))
        held.log.commit(lambda t: grants.revoke(t, held.rights.caller.name, held.grant))
        return grants.described(held.grant, held.environment)

    @operation("GET", IN_ENVIRONMENT + "/access/{principal}")
    def explain(
        self, environment: str | None, principal: str, *, table: str | None = None
    ) -> Explanation:
        """The grants and policies that apply to a principal, on the table if one is named.

        For a view, they include those on the tables under it. It is for admins, and for the
        principal itself.
        """
        scope = self._connection.scope(environment)
        scope.rights.require_self_or_admin(principal, table)
        lake, place = scope.environment.lake.log.state, scope.environment.name
        entry = principals.find(lake, principal)
        rights = Rights(callers.caller_for(lake, entry), scope.state)
        if table is not None and scope.rights.allows(Action.ADMIN, table):
            table = scope.table(table, Action.ADMIN).name
        read = [] if table is None else _read_for(scope, rights, table)
        applying = [
            grants.described(grant, where)
            for state, where in ((lake, None), (scope.state, place))
            for grant in grants.existing(state)
            if grant in rights.grants and (not read or any(rights.covers(grant, t) for t in read))
        ]
        restrictions = [
            policies.described(policy, place, scope.rights)
            for policy in rights.policies
            if policies.is_visible(scope.rights, policy)
            and (not read or any(policy in rights.policies_on(t) for t in read))
        ]
        return Explanation(
            entry.name,
            entry.active,
            entry.groups,
            place,
            table,
            tuple(action for action in Action if entry.active and rights.allows(action, table)),
            tuple(applying),
            tuple(policy for policy in restrictions if policy.column is None),
            tuple(policy for policy in restrictions if policy.column is not None),
        )

    def _held(self, environment: str | None) -> Iterator[_Held]:
        lake, rights = self._connection.lake_wide()
        state = lake.log.state
        yield from (_Held(grant, None, lake.log, rights) for grant in grants.existing(state))
        found = [lake.entry(state, environment)] if environment else state.all(ENVIRONMENTS)
        for entry in sorted(found, key=lambda entry: names.key(entry.name)):
            log = lake.open(entry).log
            there = Rights(rights.caller, log.refresh(), f"the environment {entry.name}")
            yield from (_Held(g, entry.name, log, there) for g in grants.existing(there.state))


def _read_for(scope: Scope, explained: Rights, table: str) -> list[str]:
    """The table, and those under it of which the caller may know. It warns of one that is shut."""
    is_own = explained.caller.name == scope.caller.name
    needed = Action.READ_TABLE if is_own else Action.ADMIN
    if not scope.rights.allows(needed, table):
        return [table]
    under = [e.name for e in scope.beneath(table).values() if e and e.name != table]
    known = [name for name in under if scope.rights.allows(needed, name)]
    shut = sorted(name for name in known if not explained.allows(Action.READ_TABLE, name))
    if shut:
        logging.getLogger("lakana").warning(
            "%s cannot query %s without READ_TABLE on %s, which it reads.",
            explained.caller.name,
            table,
            ", ".join(shut),
        )
    return [table, *known]


def _warn_of_a_slip(scope: Scope, namespace: str) -> None:
    """A namespace may get its tables later, so one with none is no error."""
    tables = [entry.name for entry in scope.readable_tables()]
    is_empty = not any(names.is_under(table, namespace) for table in tables)
    if is_empty and (near := names.suggestion(namespace, map(names.namespace, tables))):
        logging.getLogger("lakana").warning("%s has no table yet.%s", namespace, near)


def _reach(namespace: str | None, table: str | None) -> str | None:
    return table if namespace is None else everything_in(namespace)


def _check_scope(environment: str | None, namespace: str | None, table: str | None) -> None:
    """An empty name, as from an unset variable, must not widen a grant."""
    if "" in (environment, namespace, table):
        raise ValidationError("The environment, namespace or table has an empty name. Fill it in.")
    if namespace and table:
        raise ValidationError("A grant is on a namespace or on a table. Give only one of them.")
    if (namespace or table) and not environment:
        raise ValidationError(
            f"{namespace or table} is in an environment. Name that too, such as --env dev."
        )
