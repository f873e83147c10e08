"""Durations as people write them: `45`, `90s`, `5m`, `1h30m`, `7d`."""

import re

YEAR = 365 * 86400
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,6})?"
_PATTERN = re.compile("".join(f"(?:({_NUMBER}){unit})?" for unit in _UNITS))


def parse(text: str) -> float:
    """The seconds that `text` stands for. The ValueError reads on from "NAME is TEXT, which"."""
    text = text.strip()
    match = _PATTERN.fullmatch(text + "s" if re.fullmatch(_NUMBER, text) else text)
    if not text or not match:
        raise ValueError("is not a duration. Write it like 45, 90s, 5m or 1h30m")
    seconds = sum(
        float(amount or 0) * size
        for amount, size in zip(match.groups(), _UNITS.values(), strict=True)
    )
    if seconds > YEAR:
        raise ValueError("is more than a year. Use a shorter duration")
    return seconds


def above_zero(text: str) -> float:
    if (seconds := parse(text)) == 0:
        raise ValueError("is no time at all. Use a duration above zero")
    return seconds


def describe(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1 if seconds >= 1 else 2):g}s"
    left, parts = round(seconds), []
    for unit, size in _UNITS.items():
        amount, left = divmod(left, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts[:2])
