"""The threads that calls run on. Each kind of call has its own, so that none queues behind another kind."""

from collections.abc import Callable
from typing import TypeVar

import anyio

from pinpack.backends.operations import Arguments, Operation
from pinpack.core.errors import StoreError

T = TypeVar("T")

THREADS = {
    "reading": 40,
    # Searches take turns on the GIL, so more threads would only slow the other lanes down.
    "searching": 8,
    # These may wait for the write lock.
    "changing": 40,
    "upkeep": 16,
    "waiting": 200,
}
MOST_QUEUED = 256
RETRY_SECONDS = 1


class Overloaded(StoreError):
    """A call was turned away before it began, so it is safe to make again."""


class Lane:
    """Use it on the event loop's thread only."""

    def __init__(self, threads: int) -> None:
        self._threads = anyio.CapacityLimiter(threads)
        self._calls = 0

    @property
    def is_busy(self) -> bool:
        return self._calls >= self._threads.total_tokens

    async def run(self, work: Callable[[], T]) -> T:
        if self._calls >= self._threads.total_tokens + MOST_QUEUED:
            raise Overloaded("The server has too many calls of this kind under way. Try again in a moment.")
        self._calls += 1
        try:
            return await anyio.to_thread.run_sync(work, limiter=self._threads)
        finally:
            self._calls -= 1


class Lanes:
    def __init__(self) -> None:
        self._lanes = {name: Lane(threads) for name, threads in THREADS.items()}
        self.reading = self._lanes["reading"]

    def of(self, operation: Operation, arguments: Arguments) -> Lane:
        if operation.waits:
            return self._lanes["waiting"]
        if operation.slow:
            return self._lanes["upkeep"]
        if operation.searches(arguments):
            return self._lanes["searching"]
        return self.reading if operation.role == "read" else self._lanes["changing"]
