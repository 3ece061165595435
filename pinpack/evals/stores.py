"""From a set to open stores, ready to be asked."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pinpack
from pinpack.core.errors import InvalidInput, StoreError
from pinpack.evals.datasets.types import TREE_SOURCE, Corpus, Question, QuestionSet, Tree
from pinpack.evals.disk_cache import default_cache, repository_folder, store_folder
from pinpack.evals.history.clones import Clone
from pinpack.ingest.sync.report import Progress
from pinpack.retrieval.embedders.names import DEFAULT_MODEL, full_name
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig
from pinpack.store.operation import ranked_by

log = logging.getLogger("pinpack")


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
    progress: Callable[[str], AbstractContextManager[Progress]] = _no_progress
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
    return _loaded_tree(corpus.tree, corpus.name, setup) if corpus.tree else _loaded_records(corpus, setup)


@contextmanager
def _loaded_tree(tree: Tree, name: str, setup: Setup) -> Iterator[Loaded]:
    """One store moves from tree to tree. Ingest retires the files and commits that a tree lacks, and keeps vectors."""
    with repository_folder(setup.cache, tree, full_name(setup.model or DEFAULT_MODEL)) as folder:
        clone = Clone(folder / "tree", tree)
        clone.check_out(tree.commit)
        with setup.open(folder / "store", create=True) as store:
            with setup.progress(f"Ingesting {name}") as progress:
                _ingest(store, clone.folder, progress)
            with setup.progress(f"Embedding {name}") as progress:
                store.wait(progress=progress)
            yield Loaded(ranked_by(store, setup.ranking), store.status().model, folder.name)


def _ingest(store: pinpack.Store, folder: Path, progress: Progress) -> None:
    """What ingest can't read stays in the store as it was, perhaps from a later tree. So such a file is taken away."""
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
def _loaded_records(corpus: Corpus, setup: Setup) -> Iterator[Loaded]:
    location: str | Path
    if corpus.records is not None:
        location = store_folder(setup.cache, corpus.records, full_name(setup.model or DEFAULT_MODEL))
    elif setup.store is not None:
        location = setup.store
    else:
        raise InvalidInput(f"{corpus.name} holds questions and no records. Name the store to ask, with --store.")
    with setup.open(location, create=corpus.records is not None) as store:
        if corpus.records is None and setup.space is not None:
            store = store.space(setup.space, create=False)
        if corpus.records is not None and not store.records(limit=1):
            # Two runs may find the same store empty, and the idempotency keys keep them from filling it twice.
            store.write_many({**record, "idempotency_key": record["key"]} for record in corpus.records)
        with setup.progress(f"Embedding {corpus.name}") as progress:
            store.wait(progress=progress)
        status = store.status()
        if corpus.records is not None:
            asked = store
            identity = Path(location).name
        else:
            asked = store if setup.caller is None else store.acting_as(setup.caller, setup.groups)
            identity = repr((status.location, status.space, setup.caller, sorted(setup.groups)))
        yield Loaded(ranked_by(asked, setup.ranking), status.model, identity)


def all_records(store: pinpack.Store) -> list[pinpack.Record]:
    records: list[pinpack.Record] = []
    page = store.records(after_seq=0)
    while page:
        records += page
        page = store.records(after_seq=page[-1].seq)
    return records
