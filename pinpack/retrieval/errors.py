"""The two exceptions that steer retrieval. Both are handled inside it, and never reach a user."""

from collections.abc import Iterator
from contextlib import contextmanager

from pinpack.core.errors import PinpackError, StoreError

# These are caused by a wrong call or by the state of the process, which a new index wouldn't mend.
_NO_FAULT_OF_THE_INDEX = (ArithmeticError, AttributeError, IndexError, KeyError, MemoryError, NameError, TypeError)


class RetrieverClosed(Exception):
    """The retriever was closed during a call. Another process can answer the call."""


class IndexFailed(Exception):
    """The index can't be trusted any more, and must be rebuilt from the ledger."""


def build_error(failure: IndexFailed) -> StoreError:
    """What the user is told when even a new index fails."""
    # Rust words a refused read or write as "(os error 28)".
    if isinstance(failure.__cause__, OSError) or "(os error " in str(failure):
        remedy = "Check the free space and the permissions of the store, and run `pinpack doctor`"
    else:
        remedy = "Run `pinpack doctor`, and report this as a bug if it finds no cause"
    return StoreError(f"The index can't be built: {failure}. {remedy}.")


@contextmanager
def index_call() -> Iterator[None]:
    """Blame the index for an unexpected exception in the block.

    A rebuild can take minutes, so the block should hold nothing but work on the index. A `PinpackError`, such as that
    for a full disk or an outage, leaves the index whole and passes through. So does an exception that shows a bug.
    """
    try:
        yield
    except (PinpackError, IndexFailed, KeyboardInterrupt, SystemExit, *_NO_FAULT_OF_THE_INDEX):
        raise
    except BaseException as error:  # A panic in Qdrant's Rust code is no Exception.
        raise IndexFailed(f"{type(error).__name__}: {error}") from error
