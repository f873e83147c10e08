"""What a Python asset prints, as its task's log: bounded, with secrets hidden, and kept current."""

import json
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote, quote_plus

from lakana import names
from lakana.attempts import Attempt
from lakana.errors import LakanaError, Unavailable
from lakana.lake.state import Transaction

_FIRST_LINES, _LAST_LINES, _LINE_CHARS = 2000, 200, 2000
# A line is cut only after its secrets are hidden, so this much of it must hold any secret whole.
_LINE_BYTES = 2**19
_SHORT_SECRET = 4
_COMMIT_SECONDS = 1.0


class TaskLog:
    def __init__(self, attempt: Attempt, secrets: Iterable[str]) -> None:
        self._attempt = attempt
        forms = sorted({form for secret in secrets for form in _forms(secret)}, key=len)
        patterns = [
            rf"(?<!\w){re.escape(form)}(?!\w)" if len(form) < _SHORT_SECRET else re.escape(form)
            for form in reversed(forms)
        ]
        self._secrets = re.compile("|".join(patterns)) if patterns else None
        attempt.shown = self._shown  # a check's error may quote a row that holds a secret
        self._unended, self._count = b"", 0
        self._last: deque[bytes] = deque(maxlen=_LAST_LINES)
        self._committed_at = time.monotonic()

    @contextmanager
    def hiding_in_errors(self) -> Iterator[None]:
        try:
            yield
        except LakanaError as error:
            error.args = (self._shown(str(error)),)
            raise

    def _shown(self, text: str) -> str:
        text = self._secrets.sub("***", text) if self._secrets else text
        text = text if len(text) <= _LINE_CHARS else text[:_LINE_CHARS] + " [cut]"
        return text.encode(errors="replace").decode()

    def write(self, data: bytes) -> None:
        *ended, unended = (self._unended + data).split(b"\n")
        self._unended = unended[:_LINE_BYTES]
        lines = list(filter(None, ended))
        room = max(0, _FIRST_LINES - self._count)
        self._log(lines[:room])
        self._last.extend(lines[room:])
        self._count += len(lines)

    def close(self) -> None:
        self.write(b"\n")
        if (left_out := self._count - _FIRST_LINES - _LAST_LINES) > 0:
            self._attempt.log(f"[{names.counted(left_out, 'line')} left out]")
        self._log(self._last)

    def commit_if_due(self) -> None:
        """For whoever follows the log. The task's last commit takes the lines that are left."""
        attempt = self._attempt
        if not attempt.lines or time.monotonic() - self._committed_at < _COMMIT_SECONDS:
            return

        def record(transaction: Transaction) -> None:
            attempt.execution.claim.require(transaction.state)
            attempt.record_log(transaction, None)

        with suppress(Unavailable):
            attempt.scope.environment.log.commit(record)
            attempt.lines_recorded += len(attempt.lines)
            attempt.lines.clear()
        self._committed_at = time.monotonic()

    def _log(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            redrawn = line.rstrip(b"\r").rpartition(b"\r")[2]  # a progress bar's last state
            self._attempt.log(redrawn.decode(errors="replace"))


def _forms(secret: str) -> set[str]:
    """As it is, line by line, and as Python, JSON and addresses quote it."""
    quoted = (repr(secret)[1:-1], repr(secret.encode())[2:-1], json.dumps(secret)[1:-1])
    in_addresses = (quote(secret), quote(secret, safe=""), quote_plus(secret))
    return {form.strip() for form in (*secret.splitlines(), *quoted, *in_addresses)} - {""}
