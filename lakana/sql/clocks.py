"""SQL with a fixed time in place of each function that reads the clock."""

from datetime import UTC, datetime

from lakana.sql import macros, parameters
from lakana.sql.query import Query
from lakana.sql.tokens import Tokens

_WORDS = {
    "current_timestamp": "{}",
    "current_date": "{}::DATE",
    "current_time": "{}::TIMETZ",
    "localtimestamp": "{}::TIMESTAMP",
    "localtime": "{}::TIMESTAMP::TIME",
}
_CALLS = _WORDS | {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "{}"),
    "today": "{}::DATE",
    "get_current_time": "{}::TIMETZ",
    "current_localtimestamp": "{}::TIMESTAMP",
    "current_localtime": "{}::TIMESTAMP::TIME",
}


def frozen(sql: str, now: datetime) -> str:
    tokens, time, edits = Tokens(sql), parameters.constant(now.astimezone(UTC)), []
    for index, word in enumerate(tokens.words):
        if tokens.word(index - 1) in (".", "as"):
            continue
        is_call = tokens.word(index + 1) == "("
        last = tokens.closing(index + 1) if is_call and word in (*_CALLS, "ago", "age") else index
        if word in _WORDS or (word in _CALLS and is_call):
            edits.append((tokens.span(index, last), f"({_CALLS[word].format(time)})"))
        elif word == "ago" and is_call:
            edits += [(tokens.span(index, index), f"({time} - "), (tokens.span(last, last), "))")]
        elif word == "age" and is_call and len(list(macros.split(tokens, index + 2))) == 1:
            edits.append((tokens.span(index + 1, index + 1), f"({time}::DATE::TIMESTAMP, "))
    return Query(sql).spliced(edits)
