"""Waiting for what another process holds. A wait goes on while the holder works, and ends if it has stalled.

A waiter tries again and again, and calls `Wait.check` between its tries. docs/architecture.md has the times.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from pinpack.core.errors import StoreError
from pinpack.core.processes import Process

log = logging.getLogger("pinpack")

# A call gives up on a holder that has made no progress for this long.
_PATIENCE_SECONDS = 10
# After this long without progress a prompt call gives up, and any other logs a warning.
_SHORT_PATIENCE_SECONDS = 2
# A prompt call gives up as early as this if the holder is known to be suspended.
_SUSPENDED_PATIENCE_SECONDS = 0.2
# A call gives up on a lock after this long, however busy its holder is.
_LONGEST_WAIT_SECONDS = 600
_LOOK_SECONDS = 0.1
# A holder works if it uses this share of a core, or this much CPU time. The polling of an idle store takes less.
_WORKING_CPU_SHARE = 0.03
_WORKING_CPU_SECONDS = 0.3

_is_prompt = ContextVar("is_prompt", default=False)
_unwanted: ContextVar[threading.Event | None] = ContextVar("unwanted", default=None)


class Stalled(StoreError):
    """A wait inside `promptly` has given up. Whoever opens that block handles this, so it never reaches a user."""


class Abandoned(StoreError):
    """A wait inside `abandoned_on` has ended early. Whoever opens that block handles this."""


@contextmanager
def promptly() -> Iterator[None]:
    """Give up early on a stalled holder, with `Stalled`. This is for work that a pack can do without."""
    token = _is_prompt.set(True)
    try:
        yield
    finally:
        _is_prompt.reset(token)


def is_prompt() -> bool:
    """Whether this runs inside `promptly`."""
    return _is_prompt.get()


@contextmanager
def abandoned_on(unwanted: threading.Event | None) -> Iterator[None]:
    """End the waits in the block with `Abandoned` once the event is set. With None, they are not abandoned."""
    token = _unwanted.set(unwanted)
    try:
        yield
    finally:
        _unwanted.reset(token)


def require_wanted() -> None:
    """Call this before waiting any longer."""
    unwanted = _unwanted.get()
    if unwanted and unwanted.is_set():
        raise Abandoned("The call was given up, since nobody waits for its answer.")


class _Holder(NamedTuple):
    """A holder as it was when it last made progress. `process` is None if the system doesn't name it."""

    process: Process | None
    idle_since: float

    @property
    def is_suspended(self) -> bool:
        return self.process is not None and self.process.is_suspended

    def has_worked(self, process: Process | None, now: float) -> bool:
        if self.process is None or process is None:
            return False
        enough_seconds = min(_WORKING_CPU_SHARE * (now - self.idle_since), _WORKING_CPU_SECONDS)
        used_seconds = process.cpu_seconds - self.process.cpu_seconds
        return used_seconds > enough_seconds or process.is_suspended != self.is_suspended


class _Sighting(NamedTuple):
    time: float
    progress: object
    holders: Mapping[int | None, _Holder]
    """By pid."""


_NO_SIGHTING = _Sighting(-math.inf, None, {})


class Watch:
    """What is known of the holders of one thing. Calls share it, so that only the first of them waits out a stall.

    It needs no lock, since each look replaces one value.
    """

    def __init__(
        self,
        thing: str,
        holders: Callable[[], Sequence[Process]],
        progress: Callable[[], object] | None = None,
    ) -> None:
        """`progress` gives a value that changes as the holder works. The use of CPU time counts as work too.

        Without `progress`, a holder may have good reason to be idle, and a patient call waits unless it is suspended.
        """
        self.thing = thing
        self._holders = holders
        self._progress = progress
        self._last = _NO_SIGHTING

    def reset(self) -> None:
        """Call this on getting the thing, or an answer from its holder."""
        self._last = _NO_SIGHTING

    def look(self, *, unless_since: float = math.inf) -> None:
        last = self._last
        if last.time >= unless_since:
            return
        progress = self._progress() if self._progress else None
        processes: dict[int | None, Process | None] = {process.pid: process for process in self._holders()}
        now = time.monotonic()
        earlier = last.holders if progress == last.progress else {}
        holders = {}
        for pid, process in (processes or {None: None}).items():
            is_idle = pid in earlier and not earlier[pid].has_worked(process, now)
            holders[pid] = earlier[pid] if is_idle else _Holder(process, now)
        self._last = _Sighting(now, progress, holders)

    def idle_holder(self, seconds: Callable[[_Holder], float]) -> _Holder | None:
        """A holder that, at the last look, had been idle for as many seconds as the function gives for it."""
        last = self._last
        for holder in last.holders.values():
            if last.time - holder.idle_since >= seconds(holder):
                return holder
        return None

    def patience_seconds(self, holder: _Holder) -> float:
        if _is_prompt.get():
            return _SUSPENDED_PATIENCE_SECONDS if holder.is_suspended else _SHORT_PATIENCE_SECONDS
        return _PATIENCE_SECONDS if self._progress or holder.is_suspended else math.inf

    def describe(self, holder: _Holder | None) -> str:
        """Say who holds the thing, and what to do about it."""
        process = holder.process if holder else None
        if process is None:
            return f"Another process holds {self.thing}. If it is suspended, resume it or end it."
        if process.is_suspended:
            return (
                f"Process {process.pid} holds {self.thing}, and is suspended. "
                f"Resume it (kill -CONT {process.pid}) or end it."
            )
        who = f"This process ({process.pid})" if process.pid == os.getpid() else f"Process {process.pid}"
        return f"{who} holds {self.thing}, and doesn't let go. Let it finish, or end it."


class Wait:
    """One call's wait. An `endless` one goes on for as long as the holder works."""

    def __init__(self, watch: Watch, *, endless: bool = False) -> None:
        self.watch = watch
        self._started = time.monotonic()
        self._longest_seconds = math.inf if endless else _LONGEST_WAIT_SECONDS
        self._has_warned = False

    def check(self) -> None:
        """Return if waiting is still worthwhile. Otherwise raise a `StoreError` that names the holder."""
        watch = self.watch
        now = time.monotonic()
        waited_seconds = now - self._started
        # Most waits are over in a moment, and a look costs more than that.
        may_be_brief = waited_seconds < _LOOK_SECONDS
        if may_be_brief and not (_is_prompt.get() and self._stalled_holder()):
            return
        require_wanted()
        # A stall that is remembered is looked at afresh, since the holder may have resumed.
        watch.look(unless_since=math.inf if self._stalled_holder() else now - _LOOK_SECONDS)

        stalled = self._stalled_holder()
        if stalled or waited_seconds > self._longest_seconds:
            error_type = Stalled if _is_prompt.get() else StoreError
            raise error_type(watch.describe(stalled or watch.idle_holder(lambda _: 0)))
        idle = watch.idle_holder(lambda _: _SHORT_PATIENCE_SECONDS)
        if idle and not self._has_warned:
            self._has_warned = True
            log.warning("Waiting. %s", watch.describe(idle))

    def _stalled_holder(self) -> _Holder | None:
        return self.watch.idle_holder(self.watch.patience_seconds)
