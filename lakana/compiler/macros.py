"""A project's macros and variables, and its queries with both written out."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lakana import names
from lakana.compiler.variables import Variable
from lakana.project import graph, layout, text
from lakana.project.problems import Fault, Problem, Report
from lakana.sql import constants, functions, inlining, parameters, quoting
from lakana.sql.inlining import Text
from lakana.sql.macros import Macro, read_macros
from lakana.sql.parse import QueryRefused, parse_many, statement
from lakana.sql.query import Query
from lakana.sql.tokens import Tokens
from lakana.sql.tree import tree
from lakana.tables.grid import ANY_WINDOW

_OF_LAKANA = functions.OF_POLICIES | functions.CLOCK_WORDS | {"check_rows", "unnest", "unlist"}


class Expander:
    """Gives SQL that names no macro and no variable."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        variables: Mapping[str, Variable],
        max_chars: int,
        problems: list[Problem],
    ) -> None:
        self.variables, self._max_chars, self._problems = variables, max_chars, problems
        self.used: set[str] = set()
        """The variables that it has met."""
        self._macros: dict[str, list[tuple[Macro, Text]]] = {}
        self._places: dict[str, tuple[str, int]] = {}
        self._broken: set[str] = set()
        self._done: dict[tuple[str, int], str] = {}
        for path, data in files.items():
            if layout.defines_macros(path, data):
                with self._reporting(path):
                    self._read(path, text.decode(data))
        self._mention = re.compile("|".join(map(re.escape, self._places)), re.IGNORECASE)
        if self._places:
            self._judge()

    def query(self, sql: str, line: int, has_window: bool = False) -> str:
        return self._expand(sql, line, is_query=True, has_window=has_window)

    def expression(self, sql: str, line: int) -> str:
        return self._expand(sql, line, is_query=False, has_window=False)

    def value_of(self, name: str, line: int, has_window: bool) -> Variable | None:
        """What `$name` stands for. None for one that a window gives."""
        if name in self.variables and has_window and name in ANY_WINDOW.parameters:
            raise Fault(line, f"${name} is both a variable and the window's. Rename the variable.")
        if name not in self.variables and name not in ANY_WINDOW.parameters:
            raise Fault(
                line,
                f"The parameter ${name} has no value.{names.suggestion(name, self.variables)} "
                "Add it under vars in lakana.yaml.",
            )
        self.used.add(name)
        return self.variables.get(name)

    def _expand(self, sql: str, line: int, *, is_query: bool, has_window: bool) -> str:
        try:
            if self._places and self._mention.search(sql) and len(sql) <= self._max_chars:
                if (sql, line) not in self._done:
                    self._done[sql, line] = self._inlined(_text(sql, line, is_query))
                sql = self._done[sql, line]
            return self._filled(sql, line, has_window) if "$" in sql else sql
        except QueryRefused as refusal:
            raise Fault(refusal.line, str(refusal)) from None

    def _inlined(self, found: Text, given: Mapping[str, str] | None = None) -> str:
        for index, name in found.called():
            if name in self._broken:
                place = "{}:{}".format(*self._places[name])
                raise found.tokens.refusal(index, f"The macro {name} has a problem. See {place}.")
        return inlining.inlined(found, self._macros, self._max_chars, given)

    def _filled(self, sql: str, line: int, has_window: bool) -> str:
        query, edits = Query(sql, line), []
        for each in parameters.found_in(Tokens(sql, line)):
            if variable := self.value_of(each.name, query.line_of(each.span.start), has_window):
                is_list = variable.sql.startswith("[")  # `IN ([1, 2])` would mean one item
                edits.append((each.span, variable.sql if is_list else f"({variable.sql})"))
        return query.spliced(edits)

    def _read(self, path: str, source: str) -> None:
        for overloads in read_macros(source):
            name, line = overloads[0].name, overloads[0].line
            if first := self._places.get(name):
                message = "The macro {} is also defined at {}:{}. Rename or remove one."
                self._problems.append(Problem(path, line, message.format(name, *first)))
                continue
            self._places[name] = path, line
            with self._reporting(path, name):
                self._macros[name] = [
                    (each, Text(each.body, each.body_line, is_query=each.is_table))
                    for each in overloads
                ]

    def _judge(self) -> None:
        """Each macro is judged whether or not it is called, and after those that it calls."""
        listed = f"function_name IN (SELECT unnest({quoting.texts(self._macros)}::VARCHAR[]))"
        rows = constants.evaluate(f"SELECT function_name FROM duckdb_functions() WHERE {listed}")
        taken = {name for (name,) in rows} | _OF_LAKANA
        for name in [name for name in self._macros if name in taken or _is_syntax(name)]:
            path, line = self._places.pop(name)
            message = f"{name} is a built-in function, which a macro may not replace. Rename it."
            self._problems.append(Problem(path, line, message))
            del self._macros[name]
        calls = {
            name: [n for _, body in overloads for _, n in body.called() if n in self._macros]
            for name, overloads in self._macros.items()
        }
        order, cycles = graph.ordered(calls)
        for cycle in cycles:
            loop = " -> ".join([*cycle, cycle[0]])
            message = f"The macro {cycle[0]} calls itself: {loop}. Remove one of these calls."
            self._problems.append(Problem(*self._places[cycle[0]], message))
            self._broken.update(cycle)
        for name in order:
            for macro, body in () if name in self._broken else self._macros[name]:
                with self._reporting(self._places[name][0], name):
                    self._in_the_sandbox(macro, body)

    def _in_the_sandbox(self, macro: Macro, body: Text) -> None:
        # Text, since a parameter may stand for a path.
        sql = self._inlined(body, {each.name: "('?')" for each in macro.parameters})
        sql = self._filled(sql, macro.body_line, has_window=False)
        if not macro.is_table:
            sql = f"SELECT {quoting.subquery(sql)}"
        (query,) = parse_many([(sql, macro.body_line)], max_chars=self._max_chars)
        if isinstance(query, QueryRefused):
            raise query

    @contextmanager
    def _reporting(self, path: str, macro: str | None = None) -> Iterator[None]:
        try:
            yield
        except (Fault, QueryRefused) as fault:
            Report(path, self._problems).add(fault.line, str(fault))
            self._broken |= {macro} if macro else set()


def _text(sql: str, line: int, is_query: bool) -> Text:
    return Text(statement(Tokens(sql, line)).text if is_query else sql, line, is_query=is_query)


def _is_syntax(name: str) -> bool:
    """Whether the parser makes something else of a call, as it does of coalesce and ifnull."""
    try:
        root = tree(Tokens(f"SELECT {name if name.isidentifier() else 'f'}(1, 2)"))
    except QueryRefused:
        return True
    return name.isidentifier() and root["select_list"][0].get("function_name") != name
