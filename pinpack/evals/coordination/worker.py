"""A process that calls the store: `python -m pinpack.evals.coordination.worker SITE_FILE NAME`."""

import math
import random
import socket
import sys
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

import pinpack
from pinpack.core.retry import Backoff, RetryPolicy
from pinpack.evals.coordination.attacks import script
from pinpack.evals.coordination.calls import call
from pinpack.evals.coordination.faults import Faulty, is_planted_in
from pinpack.evals.coordination.logs import Answer, FailedTry, Intent, Resumed, Step, Tail, append, recover
from pinpack.evals.coordination.plan import ADMIN, HOSTILE, INGEST, PROBE, Site
from pinpack.evals.coordination.workload import next_intent, round_of_files

_RETRIES = RetryPolicy(first_pause_seconds=0.1, longest_pause_seconds=0.1, deadline_seconds=120)
_PACING_SECONDS = 0.1
_ORDER_POLL_SECONDS = 0.02


class Worker:
    """An agent. The other workers differ in how many steps they take, and in how they come by the next."""

    def __init__(self, site: Site, name: str) -> None:
        self._site = site
        self._name = name
        self._log = site.log_of(name)
        self._handles: dict[str, list[pinpack.Store]] = {}

    def work(self) -> None:
        """Go on from where the log ends, until all steps are done."""
        steps, intent = recover(self._log)
        if intent:
            append(self._log, Resumed())
        while len(steps) < self._step_count():
            if not intent:
                intent = replace(self._next_intent(steps), began=time.monotonic())
                append(self._log, intent)
            answer = self._call_with_retries(intent)
            append(self._log, answer)
            steps.append(Step(self._name, intent, answer, failed_tries=[], resumed=False))
            intent = None

    def _step_count(self) -> float:
        return self._site.plan.operations_each

    def _next_intent(self, steps: Sequence[Step]) -> Intent:
        return next_intent(self._site.plan, self._name, steps)

    def _keep_pace(self, steps_done: int) -> None:
        """Wait until the agents have done as large a share of their steps."""
        operations = self._site.plan.operations * steps_done / self._step_count()
        while sum(tail.answers() for tail in self._agent_logs) < operations:
            time.sleep(_PACING_SECONDS)

    @cached_property
    def _agent_logs(self) -> list[Tail]:
        return [Tail(self._site.log_of(name)) for name in self._site.plan.team]

    @cached_property
    def _owner(self) -> pinpack.Store:
        return pinpack.open(self._site.store, create=False)

    def _sound_handles(self, api_key: str) -> list[pinpack.Store]:
        """Handles without a planted fault: one for each replica, or else one on the store itself."""
        if self._site.urls:
            return [pinpack.open(url, api_key=api_key) for url in self._site.urls]
        return [self._owner.with_key(api_key)]

    def _new_handles(self, caller: str) -> list[pinpack.Store]:
        plan = self._site.plan
        api_keys = self._site.api_keys
        if not is_planted_in(plan, self._name):
            return self._sound_handles(api_keys[caller])
        names = list(plan.team)
        other = names[names.index(caller) - 1] if self._name in names else ADMIN
        other_key = api_keys[other]
        if plan.plant == "leak-across-spaces":
            other_key = self._site.foreign_keys[caller]
        pairs = zip(self._sound_handles(api_keys[caller]), self._sound_handles(other_key), strict=True)
        return [cast(pinpack.Store, Faulty(own, others, plan)) for own, others in pairs]

    def _store_for(self, intent: Intent) -> pinpack.Store:
        """Like a load balancer, pass over a replica that is down. One can still die during the call."""
        caller = intent.caller or self._name
        if caller not in self._handles:
            self._handles[caller] = self._new_handles(caller)
        stores = [store for store in self._handles[caller] if store.location != intent.avoid_url]
        *others, last = random.sample(stores, len(stores))
        for store in others:
            if _listens(store.location):
                return store
        return last

    def _call_with_retries(self, intent: Intent) -> Answer:
        """Try again after every `StoreError`. Whether there was an excuse for it is for the oracle to say."""
        backoff = Backoff(_RETRIES)
        while True:
            asked = time.monotonic()
            try:
                store = self._store_for(intent)
                asked = time.monotonic()  # Opening the store is no part of the call's time.
                answer = call(store, intent, Path(self._site.workspace))
            except pinpack.StoreError as error:
                append(self._log, FailedTry(asked, time.monotonic(), str(error)))
                if not intent.is_tried_once:
                    if not backoff.pause():
                        raise
                    continue
                answer = Answer(refusal="StoreError", message=str(error))
            except Exception as error:
                answer = Answer(refusal=type(error).__name__, message=str(error))
            return replace(answer, asked=asked, answered=time.monotonic())


class _Ingest(Worker):
    def _step_count(self) -> float:
        return self._site.plan.ingest_rounds

    def _next_intent(self, steps: Sequence[Step]) -> Intent:
        self._keep_pace(len(steps))
        return round_of_files(self._site.plan, len(steps))


class _Hostile(Worker):
    @cached_property
    def _script(self) -> list[Intent]:
        return script(self._site.plan)

    def _step_count(self) -> float:
        return len(self._script)

    def _next_intent(self, steps: Sequence[Step]) -> Intent:
        self._keep_pace(len(steps))
        intent = self._script[len(steps)]
        if intent.call != "revert":
            return intent
        bait = next(step for step in reversed(steps) if step.intent.kind == "bait")
        return replace(intent, min_seq=bait.answer.receipts[0].seq)


class _Probe(Worker):
    """It makes the calls that the supervisor orders, until it is killed."""

    def _step_count(self) -> float:
        return math.inf

    def _next_intent(self, steps: Sequence[Step]) -> Intent:
        order = self._site.order_file(len(steps))
        while not order.exists():
            time.sleep(_ORDER_POLL_SECONDS)
        return msgspec.json.decode(order.read_bytes(), type=Intent)


def worker_for(site: Site, name: str) -> Worker:
    sorts: dict[str, type[Worker]] = {INGEST: _Ingest, HOSTILE: _Hostile, PROBE: _Probe}
    return sorts.get(name, Worker)(site, name)


def _listens(url: str) -> bool:
    address = urlsplit(url)
    with socket.socket() as probe:
        return probe.connect_ex((address.hostname, address.port)) == 0


def main() -> None:
    site_file, name = sys.argv[1:]
    site = msgspec.json.decode(Path(site_file).read_bytes(), type=Site)
    worker_for(site, name).work()


if __name__ == "__main__":
    main()
