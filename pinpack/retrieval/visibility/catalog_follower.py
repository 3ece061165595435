"""Keeping a catalog and its views in step with the ledger."""

from pathlib import Path

from pinpack.ledger.history import Bookmark, Head
from pinpack.ledger.index_feed import read_growth, read_growth_at
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.catalog_file import load_catalog, save_catalog
from pinpack.retrieval.visibility.view_cache import ViewCache

_BATCH_RECORDS = 50_000
# This many records are read from the ledger in a twentieth of a second, so fewer are not worth a new file.
_LEAST_UNSAVED_RECORDS = 5000


class CatalogFollower:
    """A follower is not thread-safe."""

    def __init__(self, file: Path | None) -> None:
        """`file` is where the catalog is saved, if anywhere."""
        self.catalog = Catalog()
        self.views = ViewCache(self.catalog)
        self._file = file
        self._may_load = True
        self._saved_records = 0
        self._store_id = ""
        self._bookmark: Bookmark | None = None

    def catch_up(self, head: Head) -> None:
        state = head.state
        if self._may_load and self._file:
            self._load(self._file, state.id)
        bookmark = self._bookmark if self._store_id == state.id else None
        revisions = head.revisions_since(bookmark, "the catalog") if bookmark else None
        if revisions is None:
            self._start_from(Catalog(), state.id, None)
        elif revisions.seqs:
            known_seqs = sorted(seq for seq in revisions.seqs if seq <= self.catalog.head_seq)
            remaining = read_growth_at(head.transaction, known_seqs)
            self._bookmark = None  # An error leaves the catalog half changed. It is then read anew.
            self.views.revise(self.catalog.revise(known_seqs, remaining, revisions.points))
        while self.catalog.head_seq < state.head_seq:
            upto_seq = min(self.catalog.head_seq + _BATCH_RECORDS, state.head_seq)
            growth = read_growth(head.transaction, self.catalog.head_seq, upto_seq)
            self._bookmark = None
            self.catalog.extend(growth, upto_seq)
        self._bookmark = head.bookmark

    def discard(self) -> None:
        self._may_load = False
        self._bookmark = None

    def save(self) -> None:
        """A catalog that has followed an erasure still has the erased names, so it is never saved."""
        is_due = self.catalog.records.size - self._saved_records >= _LEAST_UNSAVED_RECORDS
        if self._file and self._bookmark and is_due and not self.catalog.was_revised:
            save_catalog(self._file, self.catalog, self._store_id, self._bookmark)
            self._saved_records = self.catalog.records.size

    def _load(self, file: Path, store_id: str) -> None:
        self._may_load = False
        loaded = load_catalog(file, store_id)
        if loaded:
            catalog, bookmark = loaded
            self._start_from(catalog, store_id, bookmark)

    def _start_from(self, catalog: Catalog, store_id: str, bookmark: Bookmark | None) -> None:
        self.catalog = catalog
        self.views = ViewCache(catalog)
        self._saved_records = catalog.records.size
        self._store_id = store_id
        self._bookmark = bookmark
