"""What a `Store` needs of the place where its calls are carried out."""

from collections.abc import Iterable
from typing import Any, Protocol

from pinpack.backends.operations import Call
from pinpack.backends.spaces import SpaceBackend
from pinpack.core.access import Trust


class Backend(Protocol):
    """`SpaceBackend` and `HttpBackend` implement this."""

    @property
    def location(self) -> str:
        """The store's folder, or its URL without secrets."""

    @property
    def space_name(self) -> str:
        """The space that was asked for. A server may hold an API key to another."""

    @property
    def is_local(self) -> bool:
        """Whether `local` is available. Ingest asks, because it reads files in this process in either case."""

    @property
    def local(self) -> SpaceBackend:
        """The way to the store's own parts. Raises `InvalidInput` if a server has them."""

    def call(self, call: Call) -> Any:
        """Carry out one operation, if the caller's role and limits allow it, and return its result."""

    def in_space(self, name: str) -> "Backend":
        """The backend for a handle on that space. Raises `NotFound`."""

    def acting_as(self, name: str, groups: Iterable[str]) -> "Backend":
        """The backend for a handle that acts as this caller."""

    def trusted_at_most(self, trust: Trust) -> "Backend":
        """The backend for a handle whose trust was lowered."""

    def close(self) -> None:
        """Release the store's files and connections."""

    def close_soon(self) -> None:
        """Like `close`, but safe for the garbage collector to call on any thread."""
