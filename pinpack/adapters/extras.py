"""What an adapter says when its framework is not installed."""

from contextlib import AbstractContextManager

from pinpack.core.errors import PinpackError, require_extra


class MissingExtra(PinpackError, ImportError):
    """An adapter was imported without its framework."""


def from_extra(extra: str) -> AbstractContextManager[None]:
    """Turn a failed import inside the block into a `MissingExtra` that says how to install `extra`."""
    return require_extra(extra, "This adapter", MissingExtra)
