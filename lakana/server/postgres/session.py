"""A connection after its login: simple and extended queries, portals and transactions."""

import struct
import threading
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from lakana.engines.watchdog import ABANDONED, Stopped
from lakana.errors import TooLarge
from lakana.server.postgres import answers, arguments, commands, rows, types, wire
from lakana.server.postgres.answers import Answer, Sql
from lakana.server.postgres.commands import Command, Verb
from lakana.server.postgres.preferences import Preferences
from lakana.server.postgres.refusals import Code, Fatal, Refusal, StalePlan, ends_the_connection
from lakana.server.postgres.wire import Fields, Gone, Wire
from lakana.sql import binding, databases
from lakana.sql.tokens import Tokens

T = TypeVar("T")
MAX_STATEMENTS, MAX_PORTALS = 1000, 16
_CASTS = {n: k for k in types.ALL for n in (k.duckdb.lower(), k.name)} | {"int": types.INT4}
_ENDINGS = (Verb.COMMIT, Verb.ROLLBACK, Verb.ROLLBACK_TO, Verb.EMPTY)


class Status(Enum):
    IDLE = b"I"
    IN_TRANSACTION = b"T"
    FAILED = b"E"


class Statement(Struct):
    command: Command
    oids: Sequence[int] = ()
    described: Sequence[int] | None = None
    """The types that the client was told, and by which it will read the rows."""


class Portal(Struct):
    command: Command
    forms: Sequence[int] = ()
    described: Sequence[int] | None = None
    answer: Answer | None = None


class Session:
    def __init__(
        self,
        link: Wire,
        sql: Sql,
        preferences: Preferences,
        check: Callable[[], None],
        longest: int,
    ) -> None:
        """`check` raises once the token is revoked. `longest` is the limit for a statement."""
        self._wire, self._sql, self._preferences = link, sql, preferences
        self._check, self._longest = check, longest
        self._statements: dict[str, Statement] = {}
        self._portals: dict[str, Portal] = {}
        self._status = Status.IDLE
        self.is_busy = False
        self.cancelled = threading.Event()

    def run(self) -> None:
        """Until the client leaves. An error that ends the connection is raised."""
        handlers = {
            b"Q": self._query,
            b"P": self._parse,
            b"B": self._bind,
            b"D": self._describe,
            b"E": self._execute,
            b"C": self._close,
            b"S": Fields.end,
            b"H": Fields.end,
        }
        ABANDONED.set(self.cancelled)
        is_skipping = False
        try:
            self._ready()
            while (message := self._wire.receive())[0] != b"X":
                kind, fields = message
                if kind not in handlers:
                    said = f"Messages of the kind {kind!r} are not taken. Send a query."
                    raise Fatal(Code.PROTOCOL_VIOLATION, said)
                if not self.is_busy:
                    self.cancelled.clear()
                    self.is_busy = True
                # After an error, the rest of an extended query is passed over.
                if is_skipping and kind != b"S":
                    continue
                is_skipping = not self._attempt(handlers[kind], fields) and kind not in b"QS"
                if kind in b"QS":
                    self._ready()
                elif kind == b"H":
                    self._wire.flush()
        finally:
            self._drop(list(self._portals))

    def _attempt(self, handler: Callable[[Fields], None], fields: Fields) -> bool:
        try:
            handler(fields)
        except Gone:
            raise
        except Exception as error:
            if isinstance(error, Stopped):
                self._check()
            if ends_the_connection(error):
                raise
            self._wire.send_error(error, is_fatal=False)
            if self._status is Status.IN_TRANSACTION:
                self._status = Status.FAILED
            return False
        return True

    def _ready(self) -> None:
        if self._status is Status.IDLE:
            self._end_transaction()
        self._wire.send(b"Z", self._status.value)
        self.is_busy = False
        self._wire.flush()
        databases.open_ahead()

    def _query(self, fields: Fields) -> None:
        text = fields.text()
        fields.end()
        for command in self._split(text):
            portal = self._open("", Portal(command))
            if (answer := self._answer(portal)) is not None:
                self._send_description(answer, ())
            self._run(portal, None)

    def _parse(self, fields: Fields) -> None:
        name, text, declared = fields.text(), fields.text(), fields.numbers("I")
        fields.end()
        command, *more = self._split(text)
        if more:
            raise Refusal(Code.SYNTAX, "There is more than one statement. Prepare each by itself.")
        if name and name in self._statements:
            raise Refusal(Code.DUPLICATE_STATEMENT, f"{name[:80]!r} is prepared. Close it first.")
        _require_room(self._statements, name, MAX_STATEMENTS, "prepared statements")
        self._statements[name] = Statement(command, _parameter_types(command.text, declared))
        self._wire.send(b"1")

    def _bind(self, fields: Fields) -> None:
        name, statement, given = fields.text(), self._statement(fields.text()), fields.numbers("h")
        values, wanted = [fields.value() for _ in range(fields.number("H"))], fields.numbers("h")
        fields.end()
        if len(values) != len(statement.oids):
            said = f"The statement takes {len(statement.oids)} parameters. Give each a value."
            raise Refusal(Code.PROTOCOL_VIOLATION, said)
        if sum(len(value or b"") for value in values) > 4 * self._longest:
            raise self._too_long()
        command = self._filled(statement, values, answers.forms(given, len(values)))
        self._open(name, Portal(command, wanted, statement.described))
        self._wire.send(b"2")

    def _describe(self, fields: Fields) -> None:
        kind, name = fields.take(1), fields.text()
        fields.end()
        if kind != b"S":
            portal = self._portal(name)
            return self._send_description(self._answer(portal), portal.forms)
        statement = self._statement(name)
        count = len(statement.oids)
        command = self._filled(statement, [None] * count, [False] * count)
        if command.verb is Verb.SELECT:
            answer = self._sql.audited(Sql.query, command.text, None)
        else:
            answer = self._answer(Portal(command))
        statement.described = answer and [sent.oid for _, sent in answer.columns]
        oids = (oid or types.TEXT.oid for oid in statement.oids)
        self._wire.send(b"t", struct.pack(f"!H{count}I", count, *oids))
        return self._send_description(answer, ())

    def _execute(self, fields: Fields) -> None:
        portal, most = self._portal(fields.text()), fields.number("i")
        fields.end()
        self._run(portal, most if most > 0 else None)

    def _close(self, fields: Fields) -> None:
        kind, name = fields.take(1), fields.text()
        fields.end()
        if kind == b"S":
            self._statements.pop(name, None)
        else:
            self._drop([name])
        self._wire.send(b"3")

    def _answer(self, portal: Portal) -> Answer | None:
        """What gives the portal's rows, if it has any. A query begins here."""
        command = portal.command
        if self._status is Status.FAILED and command.verb not in _ENDINGS:
            said = "A statement of this transaction has failed. End it with ROLLBACK."
            raise Refusal(Code.FAILED_TRANSACTION, said)
        if command.verb is Verb.FETCH:
            if any(portal.forms):
                raise Refusal(Code.NOT_SUPPORTED, "A cursor gives text. Fetch in the text format.")
            return self._portal(command.name or "").answer
        if portal.answer is None and command.verb is Verb.SELECT:
            answer = self._sql.audited(Sql.query, command.text, portal.forms)
            if portal.described not in (None, [sent.oid for _, sent in answer.columns]):
                answer.close()
                raise StalePlan
            portal.answer = answer
        elif portal.answer is None and command.verb is Verb.SHOW:
            if command.name is None:
                shown = list(self._preferences.all().items())
                portal.answer = answers.of_texts(["name", "setting"], shown)
            else:
                name, value = self._preferences.shown(command.name)
                portal.answer = answers.of_texts([name], [[value]])
        return portal.answer

    def _run(self, portal: Portal, most: int | None) -> None:
        command, is_begun = portal.command, portal.answer is not None
        if is_begun or command.verb is not Verb.SELECT:
            self._check()
        if (answer := self._answer(portal)) is None:
            return self._obey(command)
        is_fetch, count = command.verb is Verb.FETCH, 0
        if is_fetch:
            most = None if command.text == "all" else int(command.text)
        try:
            for batch in answer.take(most):
                self._wire.write(rows.messages(batch))
                count += len(batch)
        except Exception:  # What is left of it must not pass for the end of its rows.
            self._drop([name for name, each in self._portals.items() if each.answer is answer])
            raise
        if count == most and not is_fetch:
            return self._wire.send(b"s")
        tag = command.verb if command.verb is Verb.SHOW else f"{command.verb} {count}"
        return self._wire.send(b"C", wire.text(tag))

    def _obey(self, command: Command) -> None:
        """A statement that gives no rows."""
        name, tag = command.name, command.verb
        match command.verb:
            case Verb.EMPTY:
                return self._wire.send(b"I")
            case Verb.BEGIN:
                self._status = Status.IN_TRANSACTION
            case Verb.ROLLBACK_TO:
                tag = Verb.ROLLBACK
                if self._status is Status.FAILED:
                    self._status = Status.IN_TRANSACTION
            case Verb.COMMIT | Verb.ROLLBACK:
                tag = Verb.ROLLBACK if self._status is Status.FAILED else tag
                self._status = Status.IDLE
                self._end_transaction()
            case Verb.SET | Verb.RESET if name:
                self._preferences.set(name, command.value, is_local=command.is_local)
            case Verb.RESET:
                self._preferences.reset()
            case Verb.DISCARD:
                self._preferences.reset()
                self._statements.clear()
                self._drop(list(self._portals))
            case Verb.DEALLOCATE:
                for each in [name] if name else list(self._statements):
                    self._statements.pop(each, None)
            case Verb.CLOSE:
                self._drop([name] if name else list(self._portals))
            case Verb.DECLARE:
                cursor = Portal(replace(command, verb=Verb.SELECT))
                self._answer(cursor)
                self._open(name or "", cursor)
        return self._wire.send(b"C", wire.text(tag))

    def _send_description(self, answer: Answer | None, given: Sequence[int]) -> None:
        if answer is None:
            return self._wire.send(b"n")
        binary = answers.forms(given, len(answer.columns))
        return self._wire.send(b"T", rows.description(answer.columns, binary))

    def _split(self, text: str) -> list[Command]:
        if len(text) > self._longest:
            raise self._too_long()
        return commands.split(text)

    def _too_long(self) -> TooLarge:
        return TooLarge(
            f"The SQL, with its parameters, is over {self._longest:,} characters. Shorten it, or "
            "raise LAKANA_QUERY_LIMITS__MAX_STATEMENT_CHARS."
        )

    def _filled(
        self, statement: Statement, values: Sequence[bytes | None], binary: Sequence[bool]
    ) -> Command:
        if not values:
            return statement.command
        given = enumerate(map(arguments.constant, statement.oids, values, binary), start=1)
        constants = [(str(number), sql) for number, sql in given]
        return replace(statement.command, text=binding.filled(statement.command.text, constants))

    def _statement(self, name: str) -> Statement:
        if name not in self._statements:
            raise Refusal(Code.NO_STATEMENT, f"No statement {name[:80]!r} is prepared. Parse it.")
        return self._statements[name]

    def _portal(self, name: str) -> Portal:
        if name not in self._portals:
            raise Refusal(Code.NO_CURSOR, f"No cursor {name[:80]!r} is open. Run its query again.")
        return self._portals[name]

    def _open(self, name: str, portal: Portal) -> Portal:
        if name and name in self._portals:
            raise Refusal(Code.DUPLICATE_CURSOR, f"{name[:80]!r} is open. Close it first.")
        _require_room(self._portals, name, MAX_PORTALS, "open cursors")
        self._drop([name])
        self._portals[name] = portal
        return portal

    def _drop(self, names: Sequence[str]) -> None:
        for name in names:
            if (portal := self._portals.pop(name, None)) and portal.answer:
                portal.answer.close()

    def _end_transaction(self) -> None:
        self._preferences.end_transaction()
        self._drop([name for name, each in self._portals.items() if not each.command.is_held])


def _require_room(held: dict[str, T], name: str, most: int, what: str) -> None:
    if len(name) > 255:
        raise TooLarge("A name is over 255 characters long. Shorten it.")
    if name and len(held.keys() - {""}) >= most:
        raise TooLarge(f"A connection may have {most:,} {what}. Close some.")


def _parameter_types(text: str, declared: Sequence[int]) -> list[int]:
    """The type that the client gave for each, else the one that the SQL casts it to, else 0."""
    tokens, oids = Tokens(text), dict(enumerate(declared, start=1))
    places = binding.places(tokens)
    after = {end: index + 1 for index, end in enumerate(tokens.ends)}
    for place in places:
        if not (place.name.isdecimal() and len(place.name) < 6 and 0 < int(place.name) < 2**16):
            raise Refusal(Code.SYNTAX, f"${place.name[:80]} has no number. Write $1, $2 and so on.")
        at = after[place.span.end]
        implied = _cast_to(tokens, at + 1) if tokens.word(at) == "::" else 0
        if tokens.word(at - 3) in ("limit", "offset"):
            implied = types.INT8.oid
        oids[int(place.name)] = oids.get(int(place.name)) or implied
    return [oids.get(number, 0) for number in range(1, max(oids, default=0) + 1)]


def _cast_to(tokens: Tokens, at: int) -> int:
    """The type that is named from this token on, or 0."""
    kind = _CASTS.get(tokens.word(at))
    end = tokens.closing(at + 1) + 1 if tokens.word(at + 1) == "(" else at + 1
    if not kind or tokens.word(end) == "with":
        return 0
    if tokens.word(end) != "[":
        return kind.oid
    return kind.array_oid if tokens.word(end + 1) == "]" and tokens.word(end + 2) != "[" else 0
