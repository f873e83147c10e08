"""A connection's settings, which SET changes and SHOW gives.

One that would change an answer and cannot be honoured is refused, and never passed over.
"""

import re

from lakana import durations
from lakana.server.postgres.refusals import Code, Refusal

VERSION = "15.0"
_FIXED = {
    "server_version": (VERSION, ""),
    "server_encoding": ("UTF8", ""),
    "client_encoding": ("UTF8", "utf-?8|unicode"),
    "DateStyle": ("ISO, MDY", "iso(, ?[mdy]{3})?"),
    "IntervalStyle": ("postgres", "postgres"),
    "TimeZone": ("UTC", r"(etc/)?(utc|gmt)|local|\+?0+(:00)?"),
    "integer_datetimes": ("on", ""),
    "standard_conforming_strings": ("on", "on|true"),
    "is_superuser": ("off", ""),
    "server_version_num": ("150000", ""),
    "max_identifier_length": ("255", ""),
    "max_index_keys": ("32", ""),
    "lc_collate": ("C", ""),
    "bytea_output": ("hex", "hex"),
    "default_table_access_method": ("heap", ""),
    "transaction_isolation": ("read committed", "read (un)?committed"),
    "default_transaction_isolation": ("read committed", "read (un)?committed"),
    "transaction_read_only": ("on", ".*"),
    "default_transaction_read_only": ("on", ".*"),
}
"""Each with its value, and the pattern of the others that mean the same or do no harm."""
_FREE = {
    "application_name": "",
    "search_path": "public",
    "statement_timeout": "0",
    "extra_float_digits": "1",
    "client_min_messages": "notice",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "jit": "off",
}
REPORTED = (*list(_FIXED)[:9], "application_name")
"""A client is told these as it connects."""
_SPELLED = {name.lower(): name for name in (*_FIXED, *_FREE)}


class Preferences:
    def __init__(self) -> None:
        self._own: dict[str, str] = {}
        self._at_login: dict[str, str] = {}
        self._local: dict[str, str] = {}

    def all(self) -> dict[str, str]:
        fixed = {name: value for name, (value, _) in _FIXED.items()}
        return fixed | _FREE | self._at_login | self._own | self._local

    def shown(self, name: str) -> tuple[str, str]:
        """The setting's name as PostgreSQL spells it, and its value."""
        return _known(name), self.all()[_known(name)]

    def log_in(self, given: dict[str, str]) -> None:
        """Drivers send their machine's time zone and the like unasked, and are told ours."""
        options = re.findall(r"(?:-c ?|--)([\w-]+)=((?:\\.|\S)*)", given.get("options", ""))
        for name, value in given.items():
            if name in _FREE:
                self.set(name, value)
        for name, value in options:
            self.set(name.replace("-", "_"), re.sub(r"\\(.)", r"\1", value))
        self._at_login, self._own = self._own, {}

    def set(self, name: str, value: str | None, *, is_local: bool = False) -> None:
        """None stands for the value that it had at login."""
        name = _known(name)
        if name in _FIXED:
            own, same = _FIXED[name]
            if value is not None and not re.fullmatch(same, value, re.IGNORECASE):
                message = f"{name} is always {own} here. Leave the setting as it is."
                raise Refusal(Code.NOT_SUPPORTED, message)
            return
        value = (_FREE | self._at_login)[name] if value is None else value
        if name == "statement_timeout":
            _seconds(value)
        self._local.pop(name, None)
        (self._local if is_local else self._own)[name] = value

    def end_transaction(self) -> None:
        self._local.clear()

    def reset(self) -> None:
        self._own, self._local = {}, {}

    @property
    def search_path(self) -> list[str]:
        """Empty while it is PostgreSQL's default, which names no namespace of a usual lake."""
        parts = re.findall(r'"((?:[^"]|"")+)"|([^,\s]+)', self.all()["search_path"])
        path = [quoted.replace('""', '"') or bare for quoted, bare in parts]
        return [] if {"$user", "public"}.issuperset(path) else path

    @property
    def timeout(self) -> float | None:
        return _seconds(self.all()["statement_timeout"]) or None


def _known(name: str) -> str:
    if name.lower() not in _SPELLED:
        raise Refusal(Code.NO_SETTING, f"There is no setting {name[:80]!r}. See SHOW ALL.")
    return _SPELLED[name.lower()]


def _seconds(value: str) -> float:
    if found := re.fullmatch(r"([0-9]{1,12}) ?(?:ms)?", value):
        return int(found[1]) / 1000
    try:
        return durations.parse(value.replace(" ", "").replace("min", "m"))
    except ValueError as error:
        raise Refusal(Code.BAD_VALUE, f"statement_timeout {value[:80]!r} {error}.") from None
