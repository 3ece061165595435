"""From a set to open stores, ready to be asked."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pinpack
from pinpack.core.errors import InvalidInput, StoreError
from pinpack.evals.datasets.types import TREE_SOURCE, Corpus, Fields, Question, QuestionSet, Tree
from pinpack.evals.disk_cache import default_cache, repository_folder, store_folder
from pinpack.evals.history.clones import Clone
from pinpack.ingest.sync.report import Progress
from pinpack.retrieval.embedders.names import DEFAULT_MODEL, full_name
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig
from pinpack.store.operation import ranked_by

log = logging.getLogger("pinpack")


ProgressBars = Callable[[str], AbstractContextManager[Progress]]
"""Opens a progress bar with the given label."""


def _no_progress(label: str) -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


@dataclass(frozen=True, slots=True)
class Setup:
    """How stores are opened, and where they are kept."""

    cache: Path = field(default_factory=default_cache)
    model: str | None = None
    reranker: str | None = None
    store: str | None = None
    """The user's own store, for questions that come without records. It is asked as `caller`, or else as its owner."""
    caller: str | None = None
    groups: tuple[str, ...] = ()
    progress: ProgressBars = _no_progress
    ranking: RankingConfig = DEFAULT_RANKING
    space: str | None = None
    """The space of the user's own store."""

    def open(self, location: str | Path, *, create: bool) -> pinpack.Store:
        return pinpack.open(location, model=self.model, reranker=self.reranker, create=create)


@dataclass(frozen=True, slots=True)
class Loaded:
    """An open store whose records are all embedded."""

    store: pinpack.Store
    model: str
    identity: str
    """Tells apart the stores, and the callers who see different parts of one."""


def stores_of(question_set: QuestionSet, setup: Setup) -> Iterator[tuple[pinpack.Store, list[Question]]]:
    """Each corpus's store, fully embedded, with its questions. A store is closed when the next is asked for."""
    for corpus in question_set.corpora:
        with loaded(corpus, setup) as ready:
            yield ready.store, corpus.questions


def loaded(corpus: Corpus, setup: Setup) -> AbstractContextManager[Loaded]:
    if corpus.tree:
        return _loaded_tree(corpus.tree, corpus.name, setup)
    if corpus.records is not None:
        return _loaded_records(corpus.records, corpus.name, setup)
    return _loaded_own_store(corpus.name, setup)


@contextmanager
def _loaded_tree(tree: Tree, name: str, setup: Setup) -> Iterator[Loaded]:
    """One store moves from tree to tree. Ingest retires the files and commits that a tree lacks, and keeps vectors."""
    with repository_folder(setup.cache, tree, full_name(setup.model or DEFAULT_MODEL)) as folder:
        clone = Clone(folder / "tree", tree)
        clone.check_out(tree.commit)
        with setup.open(folder / "store", create=True) as store:
            with setup.progress(f"Ingesting {name}") as progress:
                _ingest(store, clone.folder, progress)
            _embed(store, name, setup)
            yield Loaded(ranked_by(store, setup.ranking), store.status().model, folder.name)


def _ingest(store: pinpack.Store, folder: Path, progress: Progress) -> None:
    """A file that ingest can't read would keep its stored version, perhaps from a later tree. So it is deleted."""
    report = store.ingest(folder, source=TREE_SOURCE, progress=progress)
    unreadable = [Path(path) for path, _ in report.failed if os.path.isfile(path) and folder in Path(path).parents]
    for path, reason in report.failed:
        if Path(path) in (folder, folder / ".git"):
            raise StoreError(f"The history in {folder} can't be ingested: {reason}. Check it with `git fsck`.")
        log.debug("%s is not ingested: %s", path, reason)
    for file in unreadable:
        file.unlink(missing_ok=True)
    if unreadable:
        store.ingest(folder, source=TREE_SOURCE)


@contextmanager
def _loaded_records(records: Sequence[Fields], name: str, setup: Setup) -> Iterator[Loaded]:
    """The cached store of a data set's records. It is filled when it is first used."""
    folder = store_folder(setup.cache, records, full_name(setup.model or DEFAULT_MODEL))
    with setup.open(folder, create=True) as store:
        if not store.records(limit=1):
            # Two runs may find the same store empty, and the idempotency keys keep them from filling it twice.
            store.write_many({**record, "idempotency_key": record["key"]} for record in records)
        _embed(store, name, setup)
        yield Loaded(ranked_by(store, setup.ranking), store.status().model, folder.name)


@contextmanager
def _loaded_own_store(name: str, setup: Setup) -> Iterator[Loaded]:
    """The user's own store, as the caller that `setup` names sees it."""
    if setup.store is None:
        raise InvalidInput(f"{name} holds questions and no records. Name the store to ask, with --store.")
    with setup.open(setup.store, create=False) as whole:
        store = whole if setup.space is None else whole.space(setup.space, create=False)
        _embed(store, name, setup)
        status = store.status()
        asked = store if setup.caller is None else store.acting_as(setup.caller, setup.groups)
        identity = repr((status.location, status.space, setup.caller, sorted(setup.groups)))
        yield Loaded(ranked_by(asked, setup.ranking), status.model, identity)


def _embed(store: pinpack.Store, name: str, setup: Setup) -> None:
    with setup.progress(f"Embedding {name}") as progress:
        store.wait(progress=progress)


def all_records(store: pinpack.Store) -> list[pinpack.Record]:
    records: list[pinpack.Record] = []
    page = store.records(after_seq=0)
    while page:
        records += page
        page = store.records(after_seq=page[-1].seq)
    return records
