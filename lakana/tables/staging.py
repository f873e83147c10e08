"""How staged files and maintenance keep out of each other's way, whatever the clocks say.

Every file's name begins with its stage, a time and a random id, though a metadata file's has its
number first. Maintenance commits a cutoff, then deletes only unreferenced files whose stage is
before it and is held by nobody.

A write whose stage is before the cutoff and is not held may have lost files, so it cannot commit.
Both sides compare the same two numbers. For another engine's file, the storage's time of it stands
in for the stage.
"""

import re

from lakana import clock
from lakana.errors import Conflict
from lakana.lake.state import Keyspace, State
from lakana.records import Stored


class Pin(Stored, frozen=True, array_like=True):
    table_id: str
    snapshot_id: int | None


class Hold(Stored, frozen=True):
    """A run's claim, under the run's id, on its staged files and on what it reads."""

    stage: str
    pins: tuple[Pin, ...] = ()
    """These snapshots stay, with every later one of their tables, even if a table is deleted."""
    for_clone: bool = False
    """It is under the id of an environment being cloned, which needs every file of these tables."""


HOLDS = Keyspace("hold", Hold)
CUTOFF = Keyspace("cutoff", int)


class CommitConflict(Conflict):
    """What a write started from has changed, so it must be made again."""


def new_stage(state: State) -> str:
    millis = max(clock.millis(clock.now()), state.get(CUTOFF) or 0)
    return f"{millis:013}-{clock.new_id()}"


def stage_of(location: str) -> str | None:
    """The stage in the name of the file or of a folder above it. None for another engine's file."""
    match = re.search(r"(?:^|/)(?:[0-9]{5,9}-)?([0-9]{13}-[0-9a-f]{16})[-/]", location)
    return match[1] if match else None


def stage_time(stage: str) -> int:
    return int(stage.partition("-")[0])


def require_intact(state: State, stage: str) -> None:
    if stage_time(stage) < (state.get(CUTOFF) or 0) and not any(
        hold.stage == stage for hold in state.all(HOLDS)
    ):
        raise CommitConflict("Maintenance may have removed this write's staged files. Try again.")
