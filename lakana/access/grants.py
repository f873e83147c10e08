"""Changes to grants, as parts of a commit to the log that holds them, and who may make them."""

from msgspec.structs import asdict, replace

from lakana import clock, names
from lakana.access.records import GRANTS, GrantEntry, Subject
from lakana.access.rights import NAMING_NO_TABLE, stands
from lakana.errors import ValidationError
from lakana.history import events
from lakana.history.events import Event
from lakana.lake.state import State, Transaction
from lakana.results.access import Action, Grant, Role
from lakana.tables import entries
from lakana.tables.entries import TABLES


def create(
    transaction: Transaction,
    by: str,
    subject: Subject,
    *,
    role: Role | None = None,
    action: Action | None = None,
    namespace: str | None = None,
    table: str | None = None,
) -> GrantEntry:
    """The new grant, or the same one if it stands already, so that one revoke ends it.

    Whoever calls has checked the rights of `by`.
    """
    if (role is None) == (action is None):
        raise ValidationError("Say what to grant: a role or an action, and not both.")
    if action in NAMING_NO_TABLE and (namespace or table):
        raise ValidationError(
            f"{action} is not done to a table, so on {namespace or table} it would give nothing. "
            "Grant it on the whole environment."
        )
    grant = GrantEntry(clock.new_id(), subject, clock.now(), role, action)
    if namespace is not None:
        _check_namespace(namespace)
        grant = replace(grant, namespace=namespace)
    if table is not None:
        if not (entry := entries.lookup(transaction.state, table)):
            known = (entry.name for entry in transaction.state.all(TABLES))
            raise names.unknown("table", table, known, "Grant on its namespace instead.")
        grant = replace(grant, table=entry.name, table_id=entry.id)
    for other in existing(transaction.state):
        if _meaning(other) == _meaning(grant):
            return other
    transaction.put(GRANTS, grant.id, grant)
    _audit(transaction, Event.GRANT_CREATED, by, grant)
    return grant


def revoke(transaction: Transaction, by: str, grant: GrantEntry) -> None:
    if transaction.state.get(GRANTS, grant.id):
        transaction.delete(GRANTS, grant.id)
        _audit(transaction, Event.GRANT_REVOKED, by, grant)


def existing(state: State) -> list[GrantEntry]:
    found = (grant for grant in state.all(GRANTS) if stands(state, grant))
    return sorted(found, key=lambda grant: grant.created_at)


def described(grant: GrantEntry, environment: str | None) -> Grant:
    return Grant(
        grant.id,
        grant.subject.principal,
        grant.subject.group,
        grant.role,
        grant.action,
        environment,
        grant.namespace,
        grant.table,
        grant.created_at,
    )


def _meaning(grant: GrantEntry) -> tuple[object, ...]:
    namespace = names.key(grant.namespace or "")
    return (grant.subject, grant.role, grant.action, namespace, grant.table_id)


def _check_namespace(namespace: str) -> None:
    if names.is_system(namespace + "."):
        raise ValidationError(
            "system.* takes no grants: its rows follow the grants on the tables that they are "
            "about. Grant on those, or grant READ_AUDIT_LOG."
        )
    if "*" in namespace.split("."):
        raise ValidationError(
            f"A namespace takes no wildcard, as in {namespace[:300]!r}. Give only its name: a "
            "grant covers all that is beneath it."
        )
    for part in namespace.split("."):
        if fault := names.part_fault(part):
            raise ValidationError(f"A part of the namespace {namespace[:300]!r} {fault}. Fix it.")


def _audit(transaction: Transaction, event: Event, by: str, grant: GrantEntry) -> None:
    details = {"id": grant.id, "role": grant.role, "action": grant.action}
    details |= {"namespace": grant.namespace, "table": grant.table, **asdict(grant.subject)}
    resource = grant.subject.principal or grant.subject.group or ""
    events.audit(transaction, event, by, resource, **{k: v for k, v in details.items() if v})
