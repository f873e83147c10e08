"""What a Python asset's file imports."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from lakana.errors import ValidationError

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Settings(TypedDict, total=False):
    inputs: Mapping[str, str]
    secrets: str | Sequence[str]
    output: Literal["table", "artifact"]
    description: str
    owner: str
    tags: str | Sequence[str]
    columns: Mapping[str, str | Mapping[str, str]]
    materialize: Literal["table", "incremental", "history"]
    incremental_key: str
    unique_key: str | Sequence[str]
    lookback: str | float
    window: Mapping[str, Any]
    latest_by: str
    delete_when: str
    delete_missing: bool
    replace_by: str | Sequence[str]
    updated_at: str
    track: str | Sequence[str]
    on_missing: Literal["close", "keep"]
    on_change: Literal["warn", "refuse", "rebuild", "keep"]
    renamed: Mapping[str, str]
    evolve_schema: bool
    partition_by: str | Sequence[str]
    sort_by: str | Sequence[str]
    retention: Mapping[str, int]
    retries: int
    retry_delay: str | float
    timeout: str | float
    checks: Mapping[str, Mapping[str, Any]]


@overload
def asset(function: _Function, /) -> _Function: ...
@overload
def asset(**settings: Unpack[_Settings]) -> Callable[[_Function], _Function]: ...
def asset(function: Any = None, /, **settings: Any) -> Any:
    """Marks a file's asset. A deploy reads the arguments from the text, so they are literals.

    The function is returned as it is, and a test can call it.
    """
    return function or (lambda marked: marked)


def output_dir() -> Path:
    """The folder, empty at first, in which an artifact's function writes its files."""
    if folder := os.environ.get("LAKANA_OUTPUT_DIR"):
        return Path(folder)
    raise ValidationError(
        "output_dir() is for a running asset. In a test, set LAKANA_OUTPUT_DIR to a folder."
    )
