"""`AsyncStore`: every call of a `Store`, on a worker thread.

Type checkers and editors read `aio.pyi` in place of this file. `make docs` makes it from `Store`'s signatures.
"""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from threading import Event
from typing import Any, Self

from pinpack.ingest.sync.report import Report
from pinpack.store import Store
from pinpack.store import open as open_store


class AsyncStore:
    """Has each method of `Store`, to be awaited. A call that is cancelled still runs to its end."""

    def __init__(self, store: Store) -> None:
        self.sync = store

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        if name.startswith("_") or name == "sync":
            raise AttributeError(name)
        method = getattr(self.sync, name)

        @functools.wraps(method)
        async def call(*args: Any, **kwargs: Any) -> Any:
            return await _in_thread(method, *args, **kwargs)

        return call

    def __dir__(self) -> list[str]:
        return ["sync", *(name for name in dir(self.sync) if not name.startswith("_"))]

    @property
    def location(self) -> str:
        """The store's folder, or its URL."""
        return self.sync.location

    def acting_as(self, name: str, groups: Iterable[str] = ()) -> "AsyncStore":
        """The same store, limited to what that caller may do."""
        return AsyncStore(self.sync.acting_as(name, groups))

    async def space(self, name: str, *, create: bool = True) -> "AsyncStore":
        """A handle on one space of the store, which is made if it isn't there."""
        return AsyncStore(await _in_thread(self.sync.space, name, create=create))

    async def watch(self, *paths: Any, stop: Event | None = None, **options: Any) -> AsyncIterator[Report]:
        """Ingest now and after every change, until `stop` is set or the loop is left."""
        stop = stop or Event()
        reports = self.sync.watch(*paths, stop=stop, **options)
        try:
            while report := await _in_thread(next, reports, None):
                yield report
        finally:
            stop.set()

    async def keep_in_sync(
        self, *names: str, stop: Event | None = None, **options: Any
    ) -> AsyncIterator[tuple[str, Report]]:
        """Sync each source now and then at its interval, until `stop` is set or the loop is left."""
        stop = stop or Event()
        runs = await _in_thread(self.sync.keep_in_sync, *names, stop=stop, **options)
        try:
            while run := await _in_thread(next, runs, None):
                yield run
        finally:
            stop.set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def open_async(*args: Any, **kwargs: Any) -> AsyncStore:
    """`pinpack.open`, for async code."""
    return AsyncStore(await _in_thread(open_store, *args, **kwargs))


async def _in_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    import asyncio  # Imported late, since it would slow every start of `pinpack`.

    return await asyncio.to_thread(function, *args, **kwargs)
