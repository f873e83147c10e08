"""The catalog's namespaces: those that hold a table, and those made by name."""

from pyiceberg import exceptions as iceberg
from pyiceberg.catalog import PropertiesUpdateSummary
from pyiceberg.typedef import EMPTY_DICT, Identifier, Properties

from lakana import names
from lakana.access.rights import everything_in
from lakana.access.scope import Scope
from lakana.catalog.connected import ConnectedCatalog, Name, dotted
from lakana.errors import ValidationError
from lakana.history import events
from lakana.history.events import Event
from lakana.inspect import namespaces
from lakana.lake.state import Transaction
from lakana.results.access import Action
from lakana.tables.namespaces import NAMESPACES, NamespaceEntry


class NamespaceCatalog(ConnectedCatalog):
    def list_namespaces(self, namespace: Name = ()) -> list[Identifier]:
        if parent := names.key(dotted(namespace)):
            self.load_namespace_properties(namespace)
        found = self._namespaces().items()
        return sorted(tuple(n.name.split(".")) for k, n in found if names.namespace(k) == parent)

    def load_namespace_properties(self, namespace: Name) -> Properties:
        if found := self._namespaces().get(names.key(dotted(namespace))):
            return dict(found.properties)
        raise iceberg.NoSuchNamespaceError(f"There is no namespace {dotted(namespace)!r}.")

    def create_namespace(self, namespace: Name, properties: Properties = EMPTY_DICT) -> None:
        if self.namespace_exists(namespace):
            raise iceberg.NamespaceAlreadyExistsError(f"{dotted(namespace)} exists.")
        self._set_namespace(namespace, properties, Event.NAMESPACE_CREATED)

    def drop_namespace(self, namespace: Name) -> None:
        name = dotted(namespace)
        if self.list_namespaces(name) or any(names.is_under(n, name) for n in self._names()):
            raise iceberg.NamespaceNotEmptyError(f"{name} is not empty.")
        self._set_namespace(namespace, {}, Event.NAMESPACE_DELETED)

    def update_namespace_properties(
        self, namespace: Name, removals: set[str] | None = None, updates: Properties = EMPTY_DICT
    ) -> PropertiesUpdateSummary:
        before = self.load_namespace_properties(namespace)
        summary, after = self._get_updated_props_and_update_summary(before, removals, updates)
        self._set_namespace(namespace, after, Event.NAMESPACE_CHANGED)
        return summary

    def _namespaces(self) -> dict[str, NamespaceEntry]:
        def list_namespaces(scope: Scope) -> dict[str, NamespaceEntry]:
            return namespaces.visible(scope, tables)

        tables = self._names()
        return self._reading(list_namespaces)

    def _set_namespace(self, namespace: Name, properties: Properties, event: Event) -> None:
        name = dotted(namespace)
        _check_namespace(name)
        texts = {key: str(value) for key, value in properties.items()}

        def change_namespace(scope: Scope) -> None:
            def decide(transaction: Transaction) -> None:
                scope.at(transaction.state).rights.require(Action.CREATE_TABLE, everything_in(name))
                if event is Event.NAMESPACE_DELETED:
                    transaction.delete(NAMESPACES, names.key(name))
                else:
                    transaction.put(NAMESPACES, names.key(name), NamespaceEntry(name, texts))
                # Not the values, which may be secrets.
                events.audit(transaction, event, scope.caller.name, name, properties=sorted(texts))

            scope.environment.log.commit(decide)

        self._writing(change_namespace)


def _check_namespace(name: str) -> None:
    if names.is_system(everything_in(name)):
        raise ValidationError(f"Only Lakana changes the namespace {name!r}. Use another name.")
    for part in name.split("."):
        if fault := names.part_fault(part):
            raise ValidationError(f"A part of the namespace {name!r} {fault}. Change the name.")
