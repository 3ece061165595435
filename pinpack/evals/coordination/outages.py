"""Suspending a process, and cutting the connection to PostgreSQL.

An outage lasts until the calls that it tests have ended, or have plainly hung. So it is short if the store is sound,
and a call that hangs can't pass just because the outage ended.
"""

import time
from collections.abc import Callable, Sequence
from random import Random
from typing import get_args

import msgspec

from pinpack.evals.coordination.events import Cut, CutStyle, Events, Lock, Suspension
from pinpack.evals.coordination.logs import Intent
from pinpack.evals.coordination.plan import Site
from pinpack.evals.coordination.processes import POLL_SECONDS, Child, Replica, WorkerProcess, with_pid
from pinpack.evals.coordination.proxy import Proxy
from pinpack.evals.coordination.workload import probing_pack, probing_write

HolderOf = Callable[[Lock], int | None]
"""Gives the id of the process that holds a lock."""

_LOCKS: tuple[Lock, ...] = get_args(Lock)
_TARGETS = (*_LOCKS, None)
_CATCH_SECONDS = 3
"""How long the holder of a write lock is looked for. Many transactions last less than a millisecond."""
_CATCH_POLL_SECONDS = 0.0002
_STYLES: tuple[CutStyle, ...] = ("reset", "silent")
_BRIEF_CUT_SECONDS = 0.5
# To wait until a blocked call gives up stalls all agents for many seconds. So only one turn in so many does that.
_LONG_TURN_EVERY = 10
_FIRST_LONG_TURN = 1
_PAST_DEADLINE_SECONDS = 2
"""How long an outage outlasts a call's deadline, so that a call which hangs is seen to pass it."""


def _is_long(turn: int) -> bool:
    return turn % _LONG_TURN_EVERY == _FIRST_LONG_TURN


def _wait_until(condition: Callable[[], bool], deadline_seconds: float) -> None:
    give_up = time.monotonic() + deadline_seconds + _PAST_DEADLINE_SECONDS
    while not condition() and time.monotonic() < give_up:
        time.sleep(POLL_SECONDS)


class Suspender:
    def __init__(self, site: Site, probe: WorkerProcess, holder_of: HolderOf, events: Events) -> None:
        self._site = site
        self._probe = probe
        self._holder_of = holder_of
        self._events = events
        self._random = Random(f"{site.plan.seed}/suspensions")
        self._orders = 0
        self._rehearsed_pid = 0

    def is_idle(self) -> bool:
        return self._probe.log.answers() == self._orders

    def get_ready(self) -> bool:
        """A new probe first makes a pack while nothing is suspended, so that its start is not taken for a hang."""
        if self._rehearsed_pid != self._probe.process.pid:
            self._rehearsed_pid = self._probe.process.pid
            self._order(probing_pack(self._random, head_seq=0, with_query=False))
        return self.is_idle()

    def suspend_one(self, candidates: Sequence[Child], head_seq: int) -> None:
        """Stop a process, if possible while it holds the lock whose turn it is, and have the probe call the store."""
        turn, place = divmod(len(self._events.suspensions), len(_TARGETS))
        began, victim = self._stop_holder(_TARGETS[place], candidates)
        locks = tuple(lock for lock in _LOCKS if self._holder_of(lock) == victim.process.pid)
        avoid_url = victim.url if isinstance(victim, Replica) else None
        deadlines = self._site.plan.deadlines
        try:
            # A holder that is awake may be rebuilding the index, and a query has good reason to wait for that.
            pack = probing_pack(self._random, head_seq, with_query="index" in locks)
            self._probe_with(pack, avoid_url, deadlines.pins)
            if self.is_idle() and ("ledger" not in locks or _is_long(turn)):
                self._probe_with(probing_write(self._random), avoid_url, deadlines.write)
        finally:
            victim.resume()
        self._events.suspensions.append(Suspension(began, time.monotonic(), victim.name, victim.process.pid, locks))

    def _stop_holder(self, lock: Lock | None, candidates: Sequence[Child]) -> tuple[float, Child]:
        """Stop the lock's holder, or a random process if none is caught with it. Return when, and which process."""
        # The index stays with its holder, so one look finds it.
        give_up = time.monotonic() + (0 if lock == "index" else _CATCH_SECONDS)
        while lock:
            began = time.monotonic()
            holder = with_pid(self._holder_of(lock), candidates)
            if holder:
                holder.suspend()
                if self._holder_of(lock) == holder.process.pid:
                    return began, holder
                holder.resume()
            if began > give_up:
                break
            time.sleep(_CATCH_POLL_SECONDS)
        began = time.monotonic()
        victim = self._random.choice(candidates)
        victim.suspend()
        return began, victim

    def _probe_with(self, intent: Intent, avoid_url: str | None, deadline_seconds: float) -> None:
        self._order(msgspec.structs.replace(intent, avoid_url=avoid_url))
        _wait_until(self.is_idle, deadline_seconds)

    def _order(self, intent: Intent) -> None:
        order = self._site.order_file(self._orders)
        draft = order.with_suffix(".draft")  # The probe must never read half an order.
        draft.write_bytes(msgspec.json.encode(intent))
        draft.rename(order)
        self._orders += 1


def cut_once(proxy: Proxy, workers: Sequence[WorkerProcess], events: Events, deadline_seconds: float) -> None:
    """A long cut lasts until the call of every worker has failed."""
    turn, place = divmod(len(events.cuts), len(_STYLES))
    failures_before = {worker: worker.log.failed_tries() for worker in workers}

    def all_have_failed() -> bool:
        calling = [worker for worker in workers if worker.log.is_mid_call()]
        return all(worker.log.failed_tries() > failures_before[worker] for worker in calling)

    began = time.monotonic()
    with proxy.cut(_STYLES[place]):
        time.sleep(_BRIEF_CUT_SECONDS)
        if _is_long(turn):
            _wait_until(all_have_failed, deadline_seconds)
    events.cuts.append(Cut(began, time.monotonic(), _STYLES[place]))
