"""What is built once and kept: a store of each size, and the same chunks for the peers."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from pinpack.backends.folder import open_folder
from pinpack.core.access import OWNER
from pinpack.core.hashing import digest
from pinpack.core.records import searched_text
from pinpack.core.settings import Settings
from pinpack.evals.bench import peers
from pinpack.evals.bench.child import in_child
from pinpack.evals.bench.corpus import LIKE_THE_REAL, BenchData, Embedded, Shape
from pinpack.evals.datasets.files import at
from pinpack.ingest.sync.report import Progress
from pinpack.ledger.db.migrations import MIGRATIONS
from pinpack.ledger.index_feed import keep_vectors, last_point
from pinpack.retrieval.embedders import DEFAULT_MODEL

log = logging.getLogger("pinpack")

EXACT_LIMIT = "PINPACK_EXACT_LIMIT"
# Raise this number when the variations, or what the peers are given, change.
_FORMAT = 1
_BATCH_RECORDS = 1000

ProgressBars = Callable[[str], AbstractContextManager[Progress]]


class Builder:
    """Returns the folder of a store or of a peer's table, and builds it if the cache lacks it."""

    def __init__(self, data: BenchData, folder: Path, progress: ProgressBars) -> None:
        self._data = data
        self._folder = folder
        self._progress = progress

    def store(self, chunks: int, shape: Shape = LIKE_THE_REAL) -> Path:
        def build(folder: Path) -> None:
            records = self._embedded(chunks, shape)
            with self._progress(f"Storing and indexing {chunks:,} chunks") as progress:
                _fill_store(folder, records, lambda done: progress(min(done, chunks), chunks))

        exact_limit = Settings.from_environment().exact_limit or None
        return self._cached("store", chunks, (shape, MIGRATIONS, exact_limit), build)

    def rows(self, chunks: int) -> Path:
        def build(folder: Path) -> None:
            records = list(self._embedded(chunks, LIKE_THE_REAL))
            rows = []
            for record in records:
                (group,) = record.entry.draft.readers or ()
                for chunk in record.entry.chunks:
                    rows.append(peers.Row(searched_text(chunk.context, chunk.text), chunk.tokens, group))
            peers.save_rows(folder, rows, [record.vectors for record in records])

        return self._cached("rows", chunks, (), build)

    def lancedb(self, chunks: int) -> Path:
        def build(folder: Path) -> None:
            in_child(partial(peers.build_lancedb, self.rows(chunks), folder))

        return self._cached("lancedb", chunks, version("lancedb"), build)

    def _embedded(self, chunks: int, shape: Shape) -> Iterable[Embedded]:
        with self._progress("Embedding the real chunks") as progress:
            vectors = self._data.vectors(chunks, progress)
        return self._data.embedded(chunks, shape, vectors)

    def _cached(self, name: str, chunks: int, depends_on: object, build: Callable[[Path], None]) -> Path:
        """A folder gets its name only when it is whole, so an interrupted build is never measured."""
        contents = digest(_FORMAT, DEFAULT_MODEL, repr(depends_on), *map(repr, self._data.real(chunks)))
        folder = self._folder / f"{name}-{chunks}-{contents.hex()}"
        if not folder.exists():
            draft = folder.with_suffix(f".{os.getpid()}")
            try:
                with at(folder):
                    draft.mkdir()
                    build(draft)
                    if not folder.exists():  # Another run may have been quicker.
                        draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
                if draft.exists():
                    log.warning("The unused store in %s can't be removed. Delete it.", draft)
        return folder


def _fill_store(folder: Path, records: Iterable[Embedded], progress: Callable[[int], None]) -> None:
    """Write to the ledger directly, because no public call takes vectors that were made elsewhere."""
    waiting = iter(records)
    done = 0
    with closing(open_folder(folder, None, None, None, Settings.from_environment(), create=True)) as backend:
        ledger = backend.ledger
        while batch := list(islice(waiting, _BATCH_RECORDS)):
            # The vectors go in before their records, or the embedder would start on those.
            keep_vectors(ledger, ledger.state(), _vectors_by_digest(batch), 0)
            ledger.append(OWNER, [record.entry for record in batch])
            with ledger.database.read_transaction() as transaction:
                last = last_point(transaction)
            keep_vectors(ledger, ledger.state(), {}, last)
            backend.retriever.catch_up()
            done += sum(len(record.vectors) for record in batch)
            progress(done)
        backend.retriever.wait()


def _vectors_by_digest(records: Iterable[Embedded]) -> dict[bytes, bytes]:
    vectors = {}
    for record in records:
        for chunk, vector in zip(record.entry.chunks, record.vectors, strict=True):
            vectors[digest(chunk.context, chunk.text)] = vector.astype("<f4").tobytes()
    return vectors
