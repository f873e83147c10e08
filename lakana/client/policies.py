"""`client.policies`: row filters and column masks."""

from lakana import names
from lakana.access import choices, policies, principals
from lakana.access.records import POLICIES, PolicyEntry
from lakana.access.scope import Scope
from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.results.access import Action, Policy

_FILTERS, _MASKS = IN_ENVIRONMENT + "/row-filters", IN_ENVIRONMENT + "/column-masks"


class Policies(Resource):
    @operation("GET", _FILTERS)
    def list_filters(self, environment: str | None, table: str | None = None) -> list[Policy]:
        """The row filters that the caller manages or is under."""
        return [policy for policy in self._list(environment, table) if policy.column is None]

    @operation("POST", _FILTERS)
    def create_filter(
        self,
        environment: str | None,
        table: str,
        expression: str,
        *,
        principal: str | None = None,
        group: str | None = None,
    ) -> Policy:
        """Show the principal or group only the rows for which the expression is true."""
        return self._create(environment, table, None, expression, principal, group)

    @operation("DELETE", _FILTERS + "/{id}")
    def revoke_filter(self, environment: str | None, id: str) -> Policy:
        """End a row filter."""
        return self._revoke(environment, id, is_mask=False)

    @operation("GET", _MASKS)
    def list_masks(self, environment: str | None, table: str | None = None) -> list[Policy]:
        """The column masks that the caller manages or is under."""
        return [policy for policy in self._list(environment, table) if policy.column is not None]

    @operation("POST", _MASKS)
    def create_mask(
        self,
        environment: str | None,
        table: str,
        column: str,
        expression: str,
        *,
        principal: str | None = None,
        group: str | None = None,
    ) -> Policy:
        """Show the principal or group the expression in place of the column's values."""
        return self._create(environment, table, column, expression, principal, group)

    @operation("DELETE", _MASKS + "/{id}")
    def revoke_mask(self, environment: str | None, id: str) -> Policy:
        """End a column mask."""
        return self._revoke(environment, id, is_mask=True)

    def _list(self, environment: str | None, table: str | None) -> list[Policy]:
        scope = self._connection.scope(environment)
        if not scope.rights.giving(Action.ADMIN):
            scope.rights.require(Action.READ_ENVIRONMENT)
        return [
            policies.described(policy, scope.environment.name, scope.rights)
            for policy in sorted(scope.state.all(POLICIES), key=lambda policy: policy.created_at)
            if policies.is_visible(scope.rights, policy)
            and (table is None or names.key(table) == names.key(policy.table))
        ]

    def _create(
        self,
        environment: str | None,
        table: str,
        column: str | None,
        expression: str,
        principal: str | None,
        group: str | None,
    ) -> Policy:
        from lakana.query import policy_validation

        scope = self._connection.scope(environment)
        entry = scope.table(table, Action.ADMIN)
        subject = principals.subject(scope.environment.lake.log.state, principal, group)
        policy = policy_validation.validated(scope, entry, subject, column, expression)
        made = scope.environment.log.commit(lambda t: policies.create(t, scope.caller.name, policy))
        return _changed(scope, made)

    def _revoke(self, environment: str | None, id: str, *, is_mask: bool) -> Policy:
        scope = self._connection.scope(environment)
        found = {p.id: p for p in scope.state.all(POLICIES) if (p.column is not None) == is_mask}
        what = "column-mask" if is_mask else "row-filter"
        listing = f"{what} list{scope.environment.flag}"
        policy = choices.by_id(found, what.replace("-", " "), id, listing)
        scope.rights.require(Action.ADMIN, policy.table)
        scope.environment.log.commit(lambda t: policies.revoke(t, scope.caller.name, policy))
        return _changed(scope, policy)


def _changed(scope: Scope, policy: PolicyEntry) -> Policy:
    """A table under a policy is not mirrored."""
    from lakana.external import mirroring

    mirroring.catch_up(scope)
    return policies.described(policy, scope.environment.name, scope.rights)
