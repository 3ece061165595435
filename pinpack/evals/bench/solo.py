"""The benchmarks with one caller: packs on records of all kinds, writes, embedding and ingest."""

import random
import shutil
import statistics
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from pinpack.core.errors import InvalidInput
from pinpack.evals.bench import ours, peers
from pinpack.evals.bench.child import WARM_UP, BenchFailed, Timing, in_child
from pinpack.evals.bench.corpus import BenchData, Workspace
from pinpack.evals.bench.inputs import LAST_WORD, write_documents, write_repository
from pinpack.evals.bench.report import RATE, Figure, faster, peak_memory, slower
from pinpack.evals.bench.session import Session

_SIZES = (20_000, 100_000)
_LARGE_CHUNKS = 100_000
_MOST_PEAK_MB = 1000
_MOST_WRITES = 1000
_MOST_EMBEDDED_CHUNKS = 500
_MOST_REPOSITORY_FILES = 2000
_FILES_PER_COMMIT = 4
_INGESTED_CHUNKS = 5000
_SLOW_QUERIES = 100


class SoloBenchmarks:
    """The smallest size also sets how much is written, embedded and ingested."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._data = BenchData(session.sets)
        self._builder = session.builder
        self._scratch = session.scratch
        self._note = session.note
        self._has = session.has
        self._sizes = session.sizes or _SIZES
        self._size = self._sizes[0]
        self._packs: dict[int, Timing] = {}

    def stack(self) -> Iterator[Figure]:
        queries = self._queries[: WARM_UP + _SLOW_QUERIES]
        installed = self._has("rank_bm25", "qdrant_client", "sentence_transformers")
        timing = in_child(partial(ours.packs, self._store(self._size), queries))
        theirs = None
        if installed:
            stack = in_child(partial(peers.usual_stack, self._builder.rows(self._workspace(self._size)), queries))
            theirs = stack.p50_ms
            self._note(f"The usual stack: {stack.calls} queries, filled to {stack.mean_size:,.0f} tokens on average.")
        peer = "rank-bm25 + qdrant-client + sentence-transformers"
        yield faster(f"Pack p50, {self._size:,} chunks", "ms", timing.p50_ms, peer, theirs, least=25)

    def lancedb(self) -> Iterator[Figure]:
        installed = self._has("lancedb")
        peer = "LanceDB hybrid search"
        for size in self._sizes:
            timing = self._idle_packs(size)
            their_p50 = their_p95 = None
            if installed:
                table = self._builder.lancedb(self._workspace(size))
                lance = in_child(partial(peers.lancedb_hybrid, table, self._queries))
                their_p50, their_p95 = lance.p50_ms, lance.p95_ms
                self._note(f"LanceDB, {size:,} chunks: {lance.mean_size:.0f} hits a query, {lance.peak_mb:,.0f} MB.")
            least = 1.5 if size >= _LARGE_CHUNKS else 1
            yield faster(f"Pack p50, {size:,} chunks", "ms", timing.p50_ms, peer, their_p50, least=least)
            yield faster(f"Pack p95, {size:,} chunks", "ms", timing.p95_ms, peer, their_p95, least=least)
            if size >= _LARGE_CHUNKS:
                yield peak_memory(f"{size:,} chunks", timing.peak_mb, _MOST_PEAK_MB)

    def busy(self) -> Iterator[Figure]:
        idle = self._idle_packs(self._size)
        with self._session.copy_of(self._store(self._size)) as copy:
            busy = in_child(partial(ours.packs_during_ingest, copy, self._queries, self._documents))
        self._note(f"During the ingest: {busy.calls:,} packs, with a p50 of {busy.p50_ms:.1f} ms.")
        yield slower("Pack p95 while an ingest embeds", "ms", busy.p95_ms, "The same store, idle", idle.p95_ms, most=3)

    def write(self) -> Iterator[Figure]:
        texts = self._sample(min(_MOST_WRITES, self._size // 4))
        timing = in_child(partial(ours.writes, self._scratch / "writes", texts))
        bare = in_child(partial(peers.sqlite_inserts, self._scratch / "bare.sqlite", texts))
        self._note(f"Writes: {timing.calls:,}, with a p95 of {timing.p95_ms:.2f} ms against {bare.p95_ms:.2f} ms.")
        yield slower("One durable write, p50", "ms", timing.p50_ms, "A synced SQLite insert", bare.p50_ms, most=4)

    def embedding(self) -> Iterator[Figure]:
        own, theirs = self._embedding_rates
        yield faster("Embedding", RATE, own, "sentence-transformers", theirs, least=2)

    def ingest(self) -> Iterator[Figure]:
        own_embedding, their_embedding = self._embedding_rates
        warm_up = write_documents(self._scratch / "few-documents", self._data.real(WARM_UP))
        done = in_child(partial(ours.ingest, self._scratch / "ingest", self._documents, warm_up, find=LAST_WORD))
        self._note(f"Ingest: {done.changed_records:,} Markdown files, {done.chunks:,} chunks.")
        work = "Ingest until BM25 finds it"
        rate = done.chunks / done.seconds
        yield faster(work, RATE, rate, "Embedding by sentence-transformers", their_embedding, least=30)
        yield faster(work, RATE, rate, "Embedding by Pinpack", own_embedding)

    def repository(self) -> Iterator[Figure]:
        if not shutil.which("git"):
            self._note("The repository was left out, since git is not installed.")
            return
        files = min(_MOST_REPOSITORY_FILES, self._size // 10)
        commits = files // _FILES_PER_COMMIT
        texts = self._data.texts(self._size)
        path = write_repository(self._scratch / "project", files, commits, texts)
        warm_up = write_repository(self._scratch / "small-project", files=2, commits=1, texts=texts)
        ingest = partial(ours.ingest, self._scratch / "repository", path, warm_up, wait=True)
        first = in_child(ingest)
        second = in_child(ingest)
        if second.changed_records:
            raise BenchFailed(f"The second ingest changed {second.changed_records:,} records. Report this as a bug.")
        self._note(f"Repository: {files:,} files, {commits:,} commits, {first.chunks:,} chunks.")
        work = "Second ingest of a repository"
        second_ms = 1000 * second.seconds
        yield faster(work, "ms", second_ms, "The first, without vectors", 1000 * first.seconds, least=50)
        yield faster(work, "ms", second_ms, "The first, with vectors", 1000 * first.embedded_seconds)

    @cached_property
    def _queries(self) -> list[str]:
        return self._data.questions(self._size, self._session.queries)

    @cached_property
    def _documents(self) -> Path:
        return write_documents(self._scratch / "documents", self._data.real(min(self._size, _INGESTED_CHUNKS)))

    @cached_property
    def _embedding_rates(self) -> tuple[float, float | None]:
        """Chunks a second, by Pinpack and by sentence-transformers."""
        installed = self._has("sentence_transformers")
        texts = self._sample(min(_MOST_EMBEDDED_CHUNKS, self._size // 10))
        mean_chars = statistics.mean(map(len, texts))
        self._note(f"Embedding: {len(texts) - WARM_UP:,} chunks of {mean_chars:,.0f} characters on average.")
        own = in_child(partial(ours.embedding_rate, texts))
        theirs = in_child(partial(peers.embedding_rate, texts)) if installed else None
        return own, theirs

    def _sample(self, count: int) -> list[str]:
        """Distinct chunks, of those that are also ingested, so that the two rates compare."""
        texts = list(dict.fromkeys(self._data.texts(min(self._size, _INGESTED_CHUNKS))))
        if len(texts) <= WARM_UP:
            raise InvalidInput(f"The sets have too few chunks: {WARM_UP} go on warming up. Name larger sets.")
        return random.Random(0).sample(texts, min(WARM_UP + count, len(texts)))

    def _store(self, size: int) -> Path:
        return self._builder.store(self._workspace(size))

    def _workspace(self, size: int) -> Workspace:
        real = len(self._data.texts(size))
        if real < size:
            self._note(f"Of {size:,} chunks, all but {real:,} are synthetic: variations, with perturbed vectors.")
        return Workspace(self._data, size)

    def _idle_packs(self, size: int) -> Timing:
        if size not in self._packs:
            timing = in_child(partial(ours.packs, self._store(size), self._queries))
            self._packs[size] = timing
            self._note(f"Packs, {size:,} chunks: {timing.calls:,} queries, {timing.mean_size:,.0f} tokens on average.")
        return self._packs[size]
