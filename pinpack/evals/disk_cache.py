"""What is kept between runs, by content and model: the stores of the corpora, and the baselines' vectors."""

import fcntl
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pinpack.core.errors import StoreError
from pinpack.core.hashing import digest
from pinpack.core.validation import draft_from
from pinpack.evals.datasets.files import at
from pinpack.evals.datasets.types import Fields, Tree
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ingest.sync.report import Progress
from pinpack.ledger.db.migrations import MIGRATIONS
from pinpack.retrieval.embedders import Vector, load_embedder

log = logging.getLogger("pinpack")

_BATCH_TEXTS = 256


def default_cache() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual) / "pinpack" / "evals"


def store_folder(cache: Path, records: Sequence[Fields], model: str) -> Path:
    """The folder's name covers the chunks and the schema too, so that an old store can't hide a change to either."""
    contents = []
    for record in records:
        chunks = chunk_draft(draft_from(record)).chunks
        contents.append(digest(sorted(record.items()), repr(chunks)))
    return _private_folder(cache / "stores") / digest(model, MIGRATIONS, *contents).hex()


@contextmanager
def repository_folder(cache: Path, tree: Tree, model: str) -> Iterator[Path]:
    """The folder for a repository's clone and store. It is locked, since a second run would move them to its tree."""
    name = digest(model, os.fsencode(tree.objects).hex()).hex()
    folder = _private_folder(_private_folder(cache / "repositories") / name).resolve()
    with at(folder):
        lock = (folder / "lock").open("w")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StoreError(f"Another evaluation is using {folder}. Wait for it, or name another --cache.") from error
        try:
            yield folder
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough while a forked child has the file.


def vectors_of(texts: Sequence[str], model: str, cache: Path, name: str, progress: Progress) -> Vector:
    """One row a text. `name` tells corpora apart; when one changes, only its new texts are embedded."""
    path = _private_folder(cache / "vectors") / f"{digest(model, name).hex()}.npy"
    kept = _load(path)
    digests = [digest(text) for text in texts]
    wanted = dict(zip(digests, texts, strict=True))
    missing = [content for content in wanted if content not in kept]
    try:
        for start in range(0, len(missing), _BATCH_TEXTS):
            batch = missing[start : start + _BATCH_TEXTS]
            vectors = load_embedder(model).embed_documents([wanted[content] for content in batch])
            kept.update(zip(batch, vectors, strict=True))
            progress(start + len(batch), len(missing))
    finally:
        # An interrupted run saves its work too. Vectors of texts that have gone, perhaps by erasure, are not kept.
        if missing or len(kept) > len(wanted):
            _save(path, [(content, kept[content]) for content in wanted if content in kept])
    return np.stack([kept[content] for content in digests])


def _load(path: Path) -> dict[bytes, Vector]:
    try:
        return {row["digest"].tobytes(): row["vector"] for row in np.load(path)}
    except (OSError, ValueError, EOFError) as error:
        log.debug("The vectors in %s are missing or damaged, and are made again: %s", path, error)
        return {}


def _save(path: Path, rows: list[tuple[bytes, Vector]]) -> None:
    dimensions = len(rows[0][1]) if rows else 0
    table = np.array(rows, [("digest", "V16"), ("vector", "<f4", (dimensions,))])
    with at(path):
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.save(file, table)
        os.replace(file.name, path)


def _private_folder(folder: Path) -> Path:
    with at(folder):
        folder = folder.expanduser()
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder
