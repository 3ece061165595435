"""Readers run in a child process, so that one which crashes, hangs or eats all memory fails only its file.

This guards against accidents. It is no security boundary: the child has the rights of its parent.

The parent sends a reader's position and a file. The child sends the file's parts, and then None or an exception.
Between the parts it may send `_PROGRESS`, which restarts its time.
"""

import atexit
import logging
import os
import pickle
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe

from pinpack.core.child_process import python_command
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile, Unreadable, Unsupported, reason_of

_IDLE_SECONDS = 120
_PROGRESS = "progress"

log = logging.getLogger("pinpack")


class _Child:
    def __init__(self) -> None:
        self.pipe, childs_end = Pipe()
        with childs_end:
            self._process = subprocess.Popen(
                python_command("pinpack.ingest.formats.registry", "serve_readers", childs_end.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[childs_end.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        self._parent_pid = os.getpid()
        self._timer: threading.Timer | None = None

    def is_usable(self) -> bool:
        """After a fork, the child still belongs to the process that started it."""
        return self._parent_pid == os.getpid() and self._process.poll() is None

    def keep_idle(self) -> None:
        """Keep the child for a while, since starting one takes longer than reading most files."""
        if self._timer is None or not self._timer.is_alive():
            self._timer = threading.Timer(_IDLE_SECONDS, _end_idle_children)
            self._timer.daemon = True
            self._timer.start()
        _IDLE.append(self)

    def end(self) -> None:
        self.pipe.close()
        if self._parent_pid == os.getpid():
            self._process.kill()
            self._process.wait()


_IDLE: list[_Child] = []
_parents_pipe: Connection | None = None
"""It is set only in a child."""


def show_progress() -> None:
    """Restart the reader's time limit. Call it before each slow step, such as a page, if their number is limited."""
    if _parents_pipe is not None:
        _parents_pipe.send(_PROGRESS)


def _pop_idle_children() -> Iterator[_Child]:
    """Threads share the list without a lock, so only `pop` can tell that it is empty."""
    while True:
        try:
            child = _IDLE.pop()
        except IndexError:
            return
        yield child


@atexit.register
def _end_idle_children() -> None:
    for child in _pop_idle_children():
        child.end()


def _idle_or_new_child() -> _Child:
    for child in _pop_idle_children():
        if child.is_usable():
            return child
        child.end()
    return _Child()


def read_in_child(reader_position: int, file: SourceFile) -> Iterator[Part]:
    """Read the file with the reader at this position in `all_readers()`."""
    child = _idle_or_new_child()
    has_finished = False
    # A child that reads an attachment has a child of its own, whose time must run out first.
    timeout_seconds = limits.PARSE_SECONDS * (1 - file.depth / (2 * limits.MAX_NESTING))
    try:
        child.pipe.send((reader_position, file))
        while child.pipe.poll(timeout_seconds):
            answer = child.pipe.recv()
            if answer is None:
                has_finished = True
                return
            if isinstance(answer, Unreadable | Unsupported):
                has_finished = True
                raise answer
            if answer == _PROGRESS:
                show_progress()
            else:
                yield answer
        raise Unreadable(f"its parser was still at work after {timeout_seconds:.0f} s, which is the limit")
    except (EOFError, OSError, pickle.PickleError) as error:
        raise Unreadable("its parser crashed; the file may be damaged, or need more memory than the limit") from error
    finally:
        if has_finished:
            child.keep_idle()
        else:
            child.end()


def serve(descriptor: int, all_readers: Callable[[], Sequence[Reader]]) -> None:
    """The child's main loop."""
    global _parents_pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends the child.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        resource.setrlimit(resource.RLIMIT_AS, (limits.PARSE_MEMORY_BYTES, limits.PARSE_MEMORY_BYTES))
    except (ValueError, OSError) as error:  # macOS has no such limit.
        log.debug("The parser's memory can't be limited: %s", error)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()

    with Connection(descriptor) as pipe:
        _parents_pipe = pipe
        while True:
            try:
                reader_position, file = pipe.recv()
            except EOFError:
                return  # The parent has closed its end.
            try:
                for part in all_readers()[reader_position].read(file):
                    pipe.send(part)
                pipe.send(None)
            except Unsupported as error:
                pipe.send(Unsupported(str(error)))
            except Exception as error:
                pipe.send(Unreadable(reason_of(error)))


def _exit_with_parent(parent_pid: int) -> None:
    """A reader that hangs never sees the pipe close, so a thread watches for the parent's end."""
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(1)
