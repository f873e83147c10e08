"""The checks that the deployed projects have for a table."""

from lakana import names
from lakana.access.scope import Scope
from lakana.history.deployments import DEPLOYMENTS, load_version


def has_checks(scope: Scope, table: str) -> bool:
    return any(
        names.key(check.table) == names.key(table)
        for deployment in scope.state.all(DEPLOYMENTS)
        for check in load_version(scope.environment, deployment.version_id).manifest.checks
    )
