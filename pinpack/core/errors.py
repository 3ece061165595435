"""Every error that Pinpack raises on purpose. A message names the cause and the remedy."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

_MOST_NAMES_IN_ERROR = 10


class PinpackError(Exception):
    """The base of all Pinpack errors."""


class InvalidInput(PinpackError, ValueError):
    """An argument or a file can't be used as it is. Nothing was changed."""


class NotFound(PinpackError, LookupError):
    """No such key, path or store, or none that the caller may read."""


class Forbidden(PinpackError):
    """The caller may not do this."""


class Unauthorized(PinpackError):
    """The server needs an API key, or doesn't know this one."""


class LimitExceeded(PinpackError):
    """A caller or a run has reached the hard limit named `limit`. `retry_after` is in seconds, if waiting helps."""

    def __init__(self, message: str, limit: str = "", retry_after: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.retry_after = retry_after


class VersionConflict(PinpackError):
    """The key is not at the version that `expect_version` named."""


class BudgetTooSmall(PinpackError):
    """The pins don't fit. `needed` is the smallest budget that holds them, in tokens."""

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


class SnapshotGone(PinpackError):
    """The store can no longer show what it showed at that snapshot."""


class ModelError(PinpackError):
    """The embedding model can't be loaded or run, or is not the one that the store uses."""


class StoreError(PinpackError):
    """The store is closed, or its files can't be read or written."""


def unknown_key(key: str) -> NotFound:
    return NotFound(f"There is no record with the key {key!r} that you may read. Find keys with search.")


def some_of(names: Sequence[str]) -> str:
    """The first few names, for a message, and how many more there are."""
    listed = ", ".join(names[:_MOST_NAMES_IN_ERROR])
    more = len(names) - _MOST_NAMES_IN_ERROR
    return f"{listed} and {more:,} more" if more > 0 else listed


def store_closed() -> StoreError:
    return StoreError("The store is closed. Open it again with pinpack.open().")


def install_advice(extra: str) -> str:
    return f'Install it with: pip install "/path/to/clone[{extra}]"'


@contextmanager
def require_extra(extra: str, purpose: str, error_type: type[PinpackError]) -> Iterator[None]:
    """Turn a failed import inside the block into an `error_type` that gives the command which installs `extra`."""
    try:
        yield
    except ImportError as error:
        raise error_type(f"{purpose} can't do without {error.name or extra}. {install_advice(extra)}") from error


def details_of(error: PinpackError) -> dict[str, Any]:
    """The attributes of an error, such as `needed`, for sending it to another process."""
    return {name: value for name, value in vars(error).items() if value is not None and not name.startswith("_")}


def error_from(name: str, message: str, details: Mapping[str, Any] | None = None) -> PinpackError:
    """Rebuild an error that was raised in another process, from the name of its class and its `details_of`."""
    error_types = {error_type.__name__: error_type for error_type in PinpackError.__subclasses__()}
    error = error_types.get(name, PinpackError)(message)
    for field, value in (details or {}).items():
        if field in vars(error):
            setattr(error, field, value)
    return error
