"""One index for all the processes of a store.

A shard opens in one process only. The process that gets the lock on `index.lock` is the holder: it opens the index,
and answers the other processes over a socket. When the holder ends, the kernel frees the lock and the next caller
takes over. Every call can safely be repeated.
"""

import fcntl
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Raw, msgpack

from pinpack.core.errors import PinpackError, StoreError, error_from, store_closed
from pinpack.core.settings import Settings
from pinpack.core.waiting import Wait, require_wanted
from pinpack.ledger.index_feed import last_point
from pinpack.ledger.ledger import Ledger, read_state
from pinpack.retrieval.errors import RetrieverClosed
from pinpack.retrieval.index.lookout import Lookout
from pinpack.retrieval.ipc.holder_link import GUEST_CALL, LOCK_FILE, PING, HolderLink
from pinpack.retrieval.ipc.unix_socket import Listener
from pinpack.retrieval.query import Query, Recall

if TYPE_CHECKING:
    from pinpack.retrieval.index.protocol import Index, Tenancy
    from pinpack.retrieval.retriever import Retriever


class _Signature(NamedTuple):
    argument_types: Any
    result_type: Any


# These are the methods of `Retriever` that may be called across the socket. A request is the pair (name, arguments).
# A reply is (None, result), or (the name of an error's class, its message).
_CALLS = {
    "recall": _Signature(tuple[Query], Recall),
    "embedded_point": _Signature(tuple[int], int),
    "catch_up": _Signature(tuple[()], None),
    "refresh": _Signature(tuple[int], None),
    "check": _Signature(tuple[int], tuple[int | None, int, str | None]),
    "rebuild": _Signature(tuple[()], None),
}
_WATCH_SECONDS = 0.3
_SPACE_LOOK_SECONDS = 1.0
_INDEX_FOLDER = "index"
# While the index changes hands, a call looks for a holder at this interval, and for this long.
_HANDOVER_POLL_SECONDS = 0.01
_HANDOVER_SECONDS = 60

log = logging.getLogger("pinpack")


class SharedRetriever:
    def __init__(
        self, ledger: Ledger, folder: Path, qdrant_url: str | None, settings: Settings, tenancy: "Tenancy | None" = None
    ) -> None:
        self._ledger = ledger
        self._settings = settings
        self.qdrant_url = qdrant_url
        self._tenancy = tenancy
        self._lookout = Lookout(_SPACE_LOOK_SECONDS if tenancy else 0)
        self._folder = folder
        self._lock_file = folder / LOCK_FILE
        self.answer_guest: Callable[[bytes], bytes | None] = lambda request: None
        self.answered_calls = 0
        self._reset()
        self._start_watching()
        _INSTANCES.add(self)

    def _reset(self) -> None:
        """Set all that belongs to one process. A forked child starts from here too."""
        self._holding_lock = threading.Lock()  # It is held while this process takes the index, or gives it up.
        self._closed = threading.Event()
        self._lock_fd: int | None = None
        self._retriever: Retriever | None = None
        self._listener: Listener | None = None
        self._watcher: threading.Thread | None = None
        self._holder = HolderLink(self._folder)

    def recall(self, query: Query) -> Recall:
        recall: Recall = self._call("recall", query)
        return recall

    def catch_up(self) -> None:
        self._call("catch_up")

    def refresh(self, generation: int) -> None:
        self._call("refresh", generation)

    def refresh_stored_index(self) -> None:
        """Rebuild this machine's index if there is one, and another machine has erased something since it was built."""
        from pinpack.retrieval.index.edge_files import EdgeFiles

        built_at = EdgeFiles(self._folder / _INDEX_FOLDER).generation()
        generation = self._ledger.state().generation
        if built_at is not None and built_at < generation:
            self.refresh(generation)

    def delete_tenant(self, tenancy: "Tenancy") -> None:
        """Delete a space's points from the Qdrant server, if there is one."""
        if self.qdrant_url:
            from pinpack.retrieval.index.server_collections import delete_tenant
            from pinpack.retrieval.index.server_connection import Server

            with closing(Server(self.qdrant_url, self._settings.qdrant)) as server:
                delete_tenant(server, tenancy)

    def note_call(self) -> None:
        """A call of the store may have left something to embed."""
        self._lookout.wake()

    def take_index(self) -> bool:
        """Hold the index and bring it up to date, unless another process has it."""
        if self._try_to_hold() is None:
            return False
        self.catch_up()
        return True

    def fault(self) -> str | None:
        """Compare every point of the index with the ledger, and say how they differ, if they do."""
        after: int | None = 0
        wrong_points = 0
        fault: str | None = None
        while after is not None:
            after, wrong_in_batch, fault = self._call("check", after)
            wrong_points += wrong_in_batch
        if wrong_points:
            return f"it lacks {wrong_points:,} of the ledger's points, or has them with other contents"
        return fault

    def rebuild(self) -> None:
        self._call("rebuild")

    def wait(self, progress: Callable[[int, int], None] | None = None) -> None:
        """Return when all that is written so far has its vectors. `progress` gets the points done and their total."""
        first, wanted = self._embedded_and_last_point()
        reached = first
        while reached < wanted:
            require_wanted()
            if progress:
                progress(reached - first, wanted - first)
            reached = self._call("embedded_point", wanted)
            _, last = self._embedded_and_last_point()
            wanted = min(wanted, last)  # An erasure may have taken the last points away.
        if progress and first < wanted:
            progress(wanted - first, wanted - first)

    def close(self) -> None:
        self._closed.set()
        if self._watcher and self._watcher is not threading.current_thread():
            self._watcher.join()
        with self._holding_lock:
            self._stop_holding()
            self._holder.close()

    def _stop_holding(self) -> None:
        if self._listener:
            self._listener.close()
        if self._retriever:
            self._retriever.close()
        if self._lock_fd is not None:
            os.close(self._lock_fd)
        self._listener = self._retriever = self._lock_fd = None

    def _embedded_and_last_point(self) -> tuple[int, int]:
        with self._ledger.database.read_transaction() as transaction:
            return read_state(transaction).embedded_point, last_point(transaction)

    def _start_watching(self) -> None:
        self._watcher = threading.Thread(target=self._watch, name="pinpack-watch", daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        """Take the index when there is something to embed and nobody holds it.

        The first look comes after a pause, so that a process which only writes and ends never opens the index.
        """
        while not self._closed.wait(_WATCH_SECONDS) and not self._retriever:
            if not self._lookout.take_turn():
                continue
            try:
                embedded, last = self._embedded_and_last_point()
                if embedded < last:
                    self._try_to_hold()
            except PinpackError as error:
                # The next call meets the same error, and has a caller to tell.
                log.debug("The index was not taken for embedding: %s", error)

    def _try_to_hold(self) -> "Retriever | None":
        """Return this process's retriever, taking the index if it is free. Return None if another process holds it."""
        with self._holding_lock:
            if self._closed.is_set():
                raise store_closed()
            try:
                if not self._retriever and self._take_lock():
                    self._start_holding()
            except OSError as error:
                self._stop_holding()  # Otherwise the others would wait for a holder that can't answer.
                raise StoreError(
                    f"The index in {self._folder} can't be opened: {error}. Check its free space and permissions."
                ) from error
            return self._retriever

    def _take_lock(self) -> bool:
        if self._lock_fd is None:
            self._lock_fd = os.open(self._lock_file, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _start_holding(self) -> None:
        from pinpack.retrieval.retriever import Retriever

        assert self._lock_fd is not None
        self._listener = Listener(self._folder, self._answer)
        # The lock file tells the others where the socket is.
        os.pwrite(self._lock_fd, os.fsencode(self._listener.path) + b"\n", 0)
        self._lookout.wake()
        self._retriever = Retriever(self._ledger, self._new_index(), self._settings, self._lookout)

    def _new_index(self) -> "Index":
        if self.qdrant_url:
            from pinpack.retrieval.index.server import QdrantIndex

            return QdrantIndex(self.qdrant_url, self._folder / "qdrant", self._settings, self._tenancy)
        from pinpack.retrieval.index.edge import EdgeIndex

        return EdgeIndex(self._folder / _INDEX_FOLDER, self._settings)

    def _call(self, name: str, *arguments: object) -> Any:
        """Call a method of the holder's retriever, whether the holder is this process or another."""
        if self._watcher is None:  # A forked child has no watcher until its first call.
            self._start_watching()
        wait = Wait(self._holder.watch, endless=True)
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while time.monotonic() < deadline:
            retriever = self._retriever or self._try_to_hold()
            if retriever:
                try:
                    return getattr(retriever, name)(*arguments)
                except RetrieverClosed:
                    log.debug("The retriever was closed during a call.")
            else:
                try:
                    return self._ask_holder(name, arguments, wait)
                except OSError as error:
                    log.debug("The index's holder has gone, or is not listening yet: %r", error)
                wait.check()
            time.sleep(_HANDOVER_POLL_SECONDS)
        raise StoreError(f"The process that holds the index in {self._folder} can't be reached. Restart it.")

    def _ask_holder(self, name: str, arguments: tuple[object, ...], wait: Wait) -> Any:
        reply = self._holder.ask(msgpack.encode((name, arguments)), wait)
        error_name, result = msgpack.decode(reply, type=tuple[str | None, Raw])
        if error_name:
            raise error_from(error_name, msgpack.decode(result))
        return msgpack.decode(result, type=_CALLS[name].result_type)

    def _answer(self, request: bytes) -> bytes | None:
        """The holder's reply to another process. None hangs up, which makes that process look for a holder again."""
        if request == PING:
            return PING
        self.answered_calls += 1
        if request.startswith(GUEST_CALL):
            return self.answer_guest(request.removeprefix(GUEST_CALL))
        retriever = self._retriever
        if retriever is None:
            return None
        try:
            name, encoded_arguments = msgpack.decode(request, type=tuple[str, Raw])
            arguments = msgpack.decode(encoded_arguments, type=_CALLS[name].argument_types)
            result = getattr(retriever, name)(*arguments)
            return msgpack.encode((None, result))
        except RetrieverClosed:
            return None
        except PinpackError as error:
            return msgpack.encode((type(error).__name__, str(error)))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust code is no Exception.
            advice = "If it runs another release of Pinpack, restart it"
            return msgpack.encode(("StoreError", f"The process that holds the index failed: {error!r}. {advice}."))

    def _leave_to_parent(self) -> None:
        """Drop what a forked child has inherited. From then on the child is one more process of the store."""
        if self._closed.is_set():
            return
        if self._lock_fd is not None:
            os.close(self._lock_fd)
        if self._listener:
            self._listener.abandon()
        self._holder.close()
        if self._retriever:
            import ctypes

            # An inherited shard hangs when it is used, and flushes when it is freed. So it is never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._retriever))
        self._reset()


_INSTANCES: "weakref.WeakSet[SharedRetriever]" = weakref.WeakSet()


def _after_fork() -> None:
    for shared in list(_INSTANCES):
        shared._leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
