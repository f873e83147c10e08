"""`client.environments`: making, protecting and deleting environments."""

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.rights import Rights
from lakana.client.operation import Resource, operation
from lakana.errors import Conflict
from lakana.history import events
from lakana.history.events import Event
from lakana.history.runs import RUNS
from lakana.lake.lake import ENVIRONMENTS, EnvironmentEntry, Lake
from lakana.lake.state import Transaction
from lakana.results.access import Action
from lakana.results.deploys import Environment

Listed = list[Environment]


class Environments(Resource):
    @operation("GET", "/environments")
    def list(self) -> Listed:
        """The environments that the caller may see."""
        lake, rights = self._connection.lake_wide()

        def is_visible(entry: EnvironmentEntry) -> bool:
            return rights.allows(Action.READ_ENVIRONMENT) or Rights(
                rights.caller, lake.open(entry).log.refresh()
            ).allows(Action.READ_ENVIRONMENT)

        found = sorted(lake.log.state.all(ENVIRONMENTS), key=lambda entry: names.key(entry.name))
        return [_described(lake, entry) for entry in found if is_visible(entry)]

    @operation("POST", "/environments")
    def create(self, name: str, *, source: str | None = None) -> Environment:
        """Make an environment: empty, or with the published tables of `source` and no copy made."""
        names.check_label("an environment", name)
        existed = self._connection.lake().exists
        lake, rights = self._connection.lake_wide(create=source is None)
        rights.require(Action.ADMIN)
        if not existed and (made_with_it := lake.log.state.get(ENVIRONMENTS, names.key(name))):
            return _described(lake, made_with_it)
        source = None if source is None else lake.environment(source).name
        entry = EnvironmentEntry(name, clock.new_id(), clock.now(), cloned_from=source)

        def register(transaction: Transaction) -> None:
            if transaction.state.get(ENVIRONMENTS, names.key(name)):
                raise Conflict(f"The environment {name} exists. Use another name.")
            transaction.put(ENVIRONMENTS, names.key(name), entry)
            events.audit(
                transaction, Event.ENVIRONMENT_CREATED, rights.caller.name, name, source=source
            )

        if source is None:
            lake.log.commit(register)
        else:
            from lakana.maintenance import cloning

            origin = self._connection.scope(source)
            origin.rights.require(Action.ADMIN)
            cloning.clone(origin, entry, register)
        return _described(lake, entry)

    @operation("DELETE", "/environments/{name}")
    def delete(self, name: str) -> Environment:
        """Delete the environment with all its tables. Maintenance removes the files."""
        from lakana.maintenance import cloning

        scope = self._connection.scope(name)
        if scope.environment.entry.tried_by != scope.caller.name:
            scope.rights.require(Action.ADMIN)
        lake = scope.environment.lake
        if active := scope.state.all(RUNS):
            raise Conflict(
                f"{name} has the active run {active[0].id}. First `lakana runs cancel "
                f"{active[0].id}{scope.environment.flag}`."
            )

        def decide(transaction: Transaction) -> EnvironmentEntry:
            entry = lake.entry(transaction.state, name)
            if entry.protected:
                command = f"lakana env unprotect {name}{lake.flag}"
                raise Conflict(f"{name} is protected. First `{command}`.")
            cloning.retire(transaction, entry, scope.caller.name)
            return entry

        return _described(lake, lake.log.commit(decide))

    @operation("POST", "/environments/{name}/protect")
    def protect(self, name: str) -> Environment:
        """From now on it takes only commits, never a working tree, and cannot be deleted."""
        return self._set_protection(name, Event.ENVIRONMENT_PROTECTED)

    @operation("POST", "/environments/{name}/unprotect")
    def unprotect(self, name: str) -> Environment:
        """Lift the protection."""
        return self._set_protection(name, Event.ENVIRONMENT_UNPROTECTED)

    def _set_protection(self, name: str, event: Event) -> Environment:
        scope = self._connection.scope(name, create=True)
        scope.rights.require(Action.ADMIN)
        lake = scope.environment.lake

        def decide(transaction: Transaction) -> EnvironmentEntry:
            entry = lake.entry(transaction.state, name)
            entry = replace(entry, protected=event is Event.ENVIRONMENT_PROTECTED)
            transaction.put(ENVIRONMENTS, names.key(name), entry)
            events.audit(transaction, event, scope.caller.name, entry.name)
            return entry

        return _described(lake, lake.log.commit(decide))


def _described(lake: Lake, entry: EnvironmentEntry) -> Environment:
    location = lake.folder_of(entry.id)
    return Environment(
        entry.name, entry.id, entry.protected, entry.cloned_from, location, entry.created_at
    )
