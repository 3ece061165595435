"""What is built once and kept: a store of each size, and the same chunks for the peers."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np

import pinpack
from pinpack.backends.folder import open_folder
from pinpack.core.access import OWNER
from pinpack.core.hashing import digest
from pinpack.core.records import Entry, searched_text
from pinpack.core.settings import Settings
from pinpack.evals.bench import peers
from pinpack.evals.bench.child import in_child
from pinpack.evals.bench.corpus import Embedded, texts_of
from pinpack.evals.datasets.files import at
from pinpack.evals.disk_cache import vectors_of
from pinpack.evals.stores import ProgressBars
from pinpack.ledger.db.migrations import MIGRATIONS
from pinpack.ledger.index_feed import keep_vectors, last_point
from pinpack.retrieval.embedders import DEFAULT_MODEL, Vector

log = logging.getLogger("pinpack")

EXACT_LIMIT = "PINPACK_EXACT_LIMIT"
# Raise this number when the copies, or what the peers are given, change.
_FORMAT = 2
_BATCH_RECORDS = 2000
_BLOCK_CHUNKS = 250
_ZEROS = bytes(1 << 16)


class Contents(Protocol):
    """What a store holds: real records, and synthetic copies of them up to its size."""

    @property
    def size(self) -> int:
        """About how many chunks there are in all."""

    def real(self) -> list[Entry]: ...

    def embedded(self, entries: Sequence[Entry], vectors: Vector) -> Iterator[Embedded]:
        """All the records, given the real ones and the vectors of their chunks."""


class Builder:
    """Returns the folder of a store or of a peer's table, and builds it if the cache lacks it."""

    def __init__(self, folder: Path, progress: ProgressBars) -> None:
        self._folder = folder
        self._progress = progress
        self._fingerprints: list[tuple[Contents, bytes]] = []
        self._up_to_date: set[Path] = set()

    def store(self, contents: Contents) -> Path:
        """A store that opens with nothing to catch up on. Whoever writes to it must take a copy."""
        exact_limit = Settings.from_environment().exact_limit or None
        schemas = [MIGRATIONS[: count + 1] for count in range(len(MIGRATIONS))]
        *earlier, folder = [self._path("store", contents, (schema, exact_limit)) for schema in schemas]

        def build(draft: Path) -> None:
            # To migrate a store of an earlier schema is much quicker than to write every record again.
            older = next(filter(Path.exists, reversed(earlier)), None)
            if older:
                copy_folder(older, draft)
                return
            records = self._embedded(contents)
            size = contents.size
            with self._progress(f"Storing and indexing {size:,} chunks") as progress:
                _fill_store(draft, records, lambda done: progress(min(done, size), size))

        _build_if_missing(folder, build)
        if folder not in self._up_to_date:
            in_child(partial(_bring_up_to_date, folder))
            self._up_to_date.add(folder)
        return folder

    def rows(self, contents: Contents) -> Path:
        def build(draft: Path) -> None:
            rows = []
            vectors = []
            for record in self._embedded(contents):
                (group,) = record.entry.draft.readers or ()
                for chunk in record.entry.chunks:
                    rows.append(peers.Row(searched_text(chunk.context, chunk.text), chunk.tokens, group))
                vectors.append(record.vectors)
            peers.save_rows(draft, rows, vectors)

        return _build_if_missing(self._path("rows", contents, ()), build)

    def lancedb(self, contents: Contents) -> Path:
        def build(draft: Path) -> None:
            in_child(partial(peers.build_lancedb, self.rows(contents), draft))

        return _build_if_missing(self._path("lancedb", contents, version("lancedb")), build)

    def _embedded(self, contents: Contents) -> Iterator[Embedded]:
        """The vectors of the real chunks are cached in blocks, which the sizes share."""
        entries = contents.real()
        texts = texts_of(entries)
        blocks = []
        with self._progress("Embedding the real chunks") as progress:
            for start in range(0, len(texts), _BLOCK_CHUNKS):
                block = texts[start : start + _BLOCK_CHUNKS]
                name = digest(*block).hex()
                blocks.append(vectors_of(block, DEFAULT_MODEL, self._folder, name, lambda done, total: None))
                progress(start + len(block), len(texts))
        return contents.embedded(entries, np.concatenate(blocks))

    def _path(self, name: str, contents: Contents, depends_on: object) -> Path:
        version_name = digest(_FORMAT, DEFAULT_MODEL, repr(depends_on), self._fingerprint(contents).hex()).hex()
        return self._folder / f"{name}-{contents.size}-{version_name}"

    def _fingerprint(self, contents: Contents) -> bytes:
        """A hash of the real records and their chunks. It is remembered, since cutting them takes seconds."""
        for known, fingerprint in self._fingerprints:
            if known == contents:
                return fingerprint
        fingerprint = digest(*map(repr, contents.real()))
        self._fingerprints.append((contents, fingerprint))
        return fingerprint


def copy_folder(source: Path, target: Path) -> Path:
    """The copy is on the disk when this returns, so that writing it out slows no measurement."""
    shutil.copytree(source, target, copy_function=_copy_file, dirs_exist_ok=True)
    return target


def _copy_file(source: str, target: str) -> None:
    """Zeros become holes, as they are in the index's files. Sockets are left out."""
    if not os.path.isfile(source):
        return
    with open(source, "rb") as original, open(target, "wb") as copy:
        while block := original.read(len(_ZEROS)):
            if block == _ZEROS:
                copy.seek(len(block), os.SEEK_CUR)
            else:
                copy.write(block)
        copy.truncate()
        os.fsync(copy.fileno())
    shutil.copystat(source, target)


def _build_if_missing(folder: Path, build: Callable[[Path], None]) -> Path:
    """A folder gets its name only when it is whole, so an interrupted build is never measured."""
    if folder.exists():
        return folder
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


def _bring_up_to_date(folder: Path) -> None:
    """Migrate the store and rebuild its index if this release needs that, so that no measurement pays for it."""
    with pinpack.open(folder, create=False) as store:
        store.wait()
        store.search("warming up")


def _fill_store(folder: Path, records: Iterable[Embedded], progress: Callable[[int], None]) -> None:
    """Write to the ledger directly, because no public call takes vectors that were made elsewhere."""
    waiting = iter(records)
    done = 0
    with closing(open_folder(folder, None, None, None, Settings.from_environment(), create=True).default) as backend:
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
