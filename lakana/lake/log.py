"""A commit log: numbered, immutable entries. To commit is to create the next one.

A commit is a function from the latest state to changes. If another writer takes the number
first, the function runs again on the newer state, so whatever it checks is its precondition.
"""

import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from lakana import clock, storage
from lakana.errors import LakanaError, Unavailable, ValidationError
from lakana.lake.state import Checkpoint, Entry, State, Transaction
from lakana.storage import patience

T = TypeVar("T")
Decision = Callable[[Transaction], T]

_WRITE_TRIES = 4
_RACE_SECONDS, _PROBE_SECONDS = 120, 3600
# Opening costs one request for the head and one for each entry after it. A short-lived process
# rewrites the head when it lags by a few entries; a busy one does so only now and then.
_HEAD_LAG, _HEAD_LAG_WHEN_BUSY, _BUSY_SECONDS = 3, 100, 2.0
_UNKNOWN = "The change may or may not have been made."


class CommitUnknown(Unavailable):
    """The entry may or may not have been written."""


class Log:
    def __init__(
        self, folder: str, store: storage.Store, guard: Callable[[], None] = lambda: None
    ) -> None:
        """`guard` raises if this log must not be written."""
        self.folder, self._store, self._guard = folder, store, guard
        self._state: State | None = None
        self._head_position, self._head_written_at = 0, -_BUSY_SECONDS
        self._head_saved, self._probe_due_at = 0, float("-inf")
        self._state_lock, self._commit_lock = threading.Lock(), threading.Lock()
        self._waiting: list[tuple[Decision[Any], Future[Any]]] = []

    @property
    def state(self) -> State:
        """The state as last seen, which may be behind."""
        return self._state or self.refresh()

    def refresh(self) -> State:
        """The state with every commit that was acknowledged before this call."""
        is_opening = self._state is None
        state = self._caught_up(self._state or self._read_head())
        # A lost entry looks like the log's end, and a commit in its place would fork the lake.
        if is_opening and self._read_entry(state.position + 2):
            gap, state = state.position + 1, self._caught_up(state)
            if state.position < gap:
                raise storage.Missing(self.entry_location(gap))
        return self._advance(state)

    def commit(self, decide: Decision[T]) -> T:
        """Commit what `decide` changes and return its result. If it raises, nothing changes.

        `decide` may run many times, and on another thread: it does no I/O and keeps no state.
        Decisions that wait at the same time share one entry, each seeing those before it.
        """
        self._guard()
        outcome = self.defer(decide)
        try:
            self._flush(outcome)
        except BaseException:
            # Interrupted while it waited its turn, it must not ride with a later commit.
            with self._state_lock:
                self._waiting = [item for item in self._waiting if item[1] is not outcome]
            raise
        return outcome.result()

    def defer(self, decide: Decision[T]) -> Future[T]:
        """Let `decide` ride with this process's next commit or `flush`."""
        outcome: Future[T] = Future()
        with self._state_lock:
            self._waiting.append((decide, outcome))
        return outcome

    def flush(self) -> None:
        self._guard()
        self._flush(None)

    def write_head(self) -> None:
        """Save the state for the next opener. The head is a cache: any past state is valid."""
        state = self.state
        if state.position == self._head_saved:
            return
        self._head_position, self._head_written_at = state.position, time.monotonic()
        with suppress(LakanaError):
            self._store.replace(f"{self.folder}/head.json", msgspec.json.encode(state.checkpoint()))
            self._head_saved = state.position

    def verified(self) -> State:
        """The latest state, once a listing shows that no entry lies beyond a missing one."""
        known = self.entry_location(self.refresh().position)
        listed = self._store.list(f"{self.folder}/entries", known)
        last = max((f.location for f in listed if f.location.endswith(".json")), default="")
        state = self.refresh() if last else self.state
        if last > self.entry_location(state.position):
            raise storage.Missing(self.entry_location(state.position + 1))
        return state

    def last_witnessed(self) -> int:
        """The highest entry of which there is a sign besides its own file."""
        last = self._store.get(f"{self.folder}/last") or b""
        return max(self._read_head().position, int(last) if last.isdigit() else 0)

    def replayed(self) -> State:
        """The state as one who has no head would read it."""
        return self._caught_up(State())

    def write_checkpoint(self, state: State) -> None:
        """Whoever meets an emptied entry goes on from the newest checkpoint."""
        self._guard()
        data = msgspec.json.encode(state.checkpoint())
        self._store.replace(self.checkpoint_location(state.position), data)

    def empty(self, number: int) -> None:
        """Leave only the entry's id. A checkpoint must cover it."""
        self._guard()
        if (old := self._read_entry(number)) and not old.emptied:
            marker = msgspec.json.encode(Entry(old.id, emptied=True))
            self._store.replace(self.entry_location(number), marker)

    def entry_location(self, number: int) -> str:
        return f"{self.folder}/entries/{number:012}.json"

    def checkpoint_location(self, position: int) -> str:
        return f"{self.folder}/checkpoints/{position:012}.json"

    def _caught_up(self, state: State) -> State:
        while entry := self._read_entry(state.position + 1):
            state = self._apply(state, entry)
        return state

    def _flush(self, awaited: Future[Any] | None) -> None:
        with self._commit_lock:
            if awaited and awaited.done():
                return
            with self._state_lock:
                group, self._waiting = self._waiting, []
            if not group:
                return
            try:
                outcomes = self._commit_group([decide for decide, _ in group])
            except Exception as error:
                outcomes = [(None, error)] * len(group)
            except BaseException:
                # The interrupt is this thread's alone, and the others must not wait for ever.
                for _, future in group:
                    future.set_exception(CommitUnknown(f"A commit was interrupted. {_UNKNOWN}"))
                raise
            for (_, future), (result, failure) in zip(group, outcomes, strict=True):
                if failure:
                    future.set_exception(failure)
                else:
                    future.set_result(result)
            lag = self._state.position - self._head_position if self._state else 0
            busy = time.monotonic() - self._head_written_at < _BUSY_SECONDS
            stale = lag >= (_HEAD_LAG_WHEN_BUSY if busy else _HEAD_LAG)
            if stale:
                self._head_position += lag
        if stale:
            self.write_head()

    def _commit_group(
        self, decisions: list[Decision[Any]]
    ) -> list[tuple[Any, BaseException | None]]:
        is_fresh = self._state is None
        state, started, losses = self.state, time.monotonic(), 0
        while time.monotonic() - started < _RACE_SECONDS:
            whole, outcomes = _decide(state, decisions)
            if whole.is_empty():
                # No write will prove that these answers came from the latest state.
                latest = state if is_fresh else self.refresh()
                if latest.position == state.position:
                    return outcomes
                state, is_fresh = latest, True
                continue
            self._guard()  # a lost race may have brought news of a later format
            self._require_conditional_writes()
            entry = whole.entry(clock.new_id())
            winner = self._write_entry(state.position + 1, entry)
            if winner.id == entry.id:
                self._advance(state.after(entry, state.position + 1))
                self._witness(state.position + 1)
                return outcomes
            self._advance(self._apply(state, winner))
            time.sleep(random.uniform(0, min(0.2, 0.002 * losses**2)))
            state, is_fresh, losses = self.refresh(), True, losses + 1
        raise Unavailable(f"Other writers kept {self.folder} too busy to commit. Try again.")

    def _witness(self, number: int) -> None:
        """In a folder this costs nothing, as it is not synced. On S3 only the head is a witness."""
        if not storage.is_remote(self.folder):
            with suppress(OSError):
                descriptor = os.open(f"{self.folder}/last", os.O_WRONLY | os.O_CREAT, 0o666)
                with open(descriptor, "wb", buffering=0) as file:
                    file.write(b"%012d" % number)

    def _require_conditional_writes(self) -> None:
        """Each process asks, as it may reach the store by another way than the lake's maker did."""
        if not storage.is_remote(self.folder) or time.monotonic() < self._probe_due_at:
            return
        probe = f"{self.folder}/probe"
        if self._store.create(probe, b"") and self._store.create(probe, b""):
            self._store.delete([probe])
            raise ValidationError(
                f"The storage at {self.folder} ignores If-None-Match, so two writers could undo "
                "each other's commits. Use a store with conditional writes, and no proxy that "
                "drops the header."
            )
        self._probe_due_at = time.monotonic() + _PROBE_SECONDS

    def _write_entry(self, number: int, entry: Entry) -> Entry:
        """Try to take the number, and return the entry that has it.

        An emptied entry keeps its id, so that a writer that slept through it still knows its own.
        """
        data, began = msgspec.json.encode(entry), time.monotonic()
        fault: LakanaError | None = None
        for attempt in range(_WRITE_TRIES):
            if attempt:
                time.sleep(0.05 * attempt**2)
            try:
                if self._store.create(self.entry_location(number), data):
                    return entry
            except LakanaError as error:
                has_failed = not isinstance(error, Unavailable) or type(error) is storage.DiskFull
                if has_failed and attempt == 0:  # else this try or an earlier one may have landed
                    raise
                fault = error
            try:
                if winner := self._read_entry(number):
                    return winner
            except LakanaError as error:
                fault = error
            if patience.is_hurried() or time.monotonic() - began > patience.RETRY_SECONDS:
                break
        raise CommitUnknown(f"{fault or 'The storage gave no answer.'} {_UNKNOWN}")

    def _read_entry(self, number: int) -> Entry | None:
        location = self.entry_location(number)
        data = self._store.get(location)
        return None if data is None else _decode(location, data, Entry)

    def _read_head(self) -> State:
        if data := self._store.get(f"{self.folder}/head.json"):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                state = State.restored(msgspec.json.decode(data, type=Checkpoint))
                self._head_position = state.position
                return state
        return State()

    def _apply(self, state: State, entry: Entry) -> State:
        if not entry.emptied:
            return state.after(entry, state.position + 1)
        # A listing can race with the writing of a newer checkpoint and the deletion of this one.
        for _ in range(_WRITE_TRIES):
            listed = (file.location for file in self._store.list(f"{self.folder}/checkpoints"))
            newest = max((name for name in listed if name.endswith(".json")), default="")
            if newest > self.checkpoint_location(state.position) and (
                data := self._store.get(newest)
            ):
                return State.restored(_decode(newest, data, Checkpoint))
        raise storage.Missing(f"{self.folder}/checkpoints/*.json")

    def _advance(self, state: State) -> State:
        with self._state_lock:
            if self._state is None or state.position > self._state.position:
                self._state = state
            return self._state


def _decide(
    state: State, decisions: list[Decision[Any]]
) -> tuple[Transaction, list[tuple[Any, BaseException | None]]]:
    whole, seen = Transaction(state), state
    outcomes: list[tuple[Any, BaseException | None]] = []
    for index, decide in enumerate(decisions, start=1):
        transaction = Transaction(seen)
        try:
            outcomes.append((decide(transaction), None))
        except Exception as error:
            outcomes.append((None, error))
            continue
        whole.absorb(transaction)
        if index < len(decisions) and not transaction.is_empty():
            seen = seen.after(transaction.entry(), state.position + 1)
    return whole, outcomes


def _decode(location: str, data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LakanaError(
            f"The log file {location} is damaged ({error}). Restore it from a backup."
        ) from error
