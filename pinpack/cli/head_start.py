"""Opening the index on a second core, for a command that makes one pack.

Loading the tokenizer takes as long as loading the index and the model, and neither lets go of the GIL. So a child
process opens the index meanwhile, and answers its parent as any process that holds the index would.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

import pinpack
from pinpack.cli.app import opened
from pinpack.core.tokens import count_tokens

log = logging.getLogger("pinpack")


class _Child(NamedTuple):
    pid: int
    pipe: int
    """The child ends when this pipe closes, which also happens if the parent is killed."""


@contextmanager
def head_start(location: str, space: str | None) -> Iterator[None]:
    """Enter this before the store is opened. If the child fails, the parent opens the index itself."""
    child = _start_child(location, space)
    if child is None:
        yield
        return
    try:
        count_tokens("")  # Loads the tokenizer.
        yield
    finally:
        _stop_child(child)


def _start_child(location: str, space: str | None) -> _Child | None:
    # On other systems than Linux, system libraries don't survive a fork.
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) == 1 or not os.path.isdir(location):
        return None
    try:
        read_end, write_end = os.pipe()
        pid = os.fork()
    except OSError as error:
        log.debug("No child process could be started to open the index: %s", error)
        return None
    if pid == 0:
        _run_child(location, space, read_end, write_end)
    os.close(read_end)
    return _Child(pid, write_end)


def _run_child(location: str, space: str | None, read_end: int, write_end: int) -> NoReturn:
    try:
        os.close(write_end)
        with opened(location, space=space) as store, store._opened() as backend:
            if backend.retriever.take_index():
                store.check_model()
            os.read(read_end, 1)  # Returns when the parent closes the pipe.
    except pinpack.PinpackError as error:
        # The parent meets the same error and reports it, so a warning would tell the user twice.
        log.debug("The child process could not open the index: %s", error)
    except Exception as error:
        log.warning("The child process that opens the index failed: %s: %s", type(error).__name__, error)
    finally:
        os._exit(0)  # The child must never return into its parent's code.


def _stop_child(child: _Child) -> None:
    os.close(child.pipe)
    try:
        os.waitpid(child.pid, 0)
    except ChildProcessError:
        log.debug("The child process that opened the index has been reaped already.")
