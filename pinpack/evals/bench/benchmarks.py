"""The benchmarks: what each gives to Pinpack and to its peer, and what it is held to."""

import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

from pinpack.core.errors import InvalidInput, install_advice
from pinpack.evals.bench import ours, peers
from pinpack.evals.bench.cached_stores import EXACT_LIMIT, Builder, ProgressBars
from pinpack.evals.bench.child import PYTHON, WARM_UP, BenchFailed, Timing, in_child, run, seconds_of
from pinpack.evals.bench.corpus import AGENT, BUDGET_TOKENS, GROUP, SHORT, BenchData
from pinpack.evals.bench.generator import generated_set
from pinpack.evals.bench.inputs import LAST_WORD, write_documents, write_repository
from pinpack.evals.bench.report import RATE, Figure, Results, faster, hardware, slower, versions
from pinpack.evals.datasets.files import at
from pinpack.evals.loading import load_sets

_SIZES = (20_000, 100_000)
_SCALE_SIZES = (1_000_000,)
_LEAST_CHUNKS = 100
_LARGE_CHUNKS = 100_000
_MOST_PEAK_MB = 1000
_MOST_WRITES = 1000
_MOST_EMBEDDED_CHUNKS = 500
_MOST_REPOSITORY_FILES = 2000
_FILES_PER_COMMIT = 4
_DISK_BLOCK_BYTES = 512
_ALWAYS_EXACT = {EXACT_LIMIT: str(10**12)}
_INGESTED_CHUNKS = 5000
_SLOW_QUERIES = 100
_STARTS = 7


class Bench:
    """One run. The smallest size also sets how much is written, embedded and ingested."""

    def __init__(
        self,
        data: BenchData,
        builder: Builder,
        scratch: Path,
        sizes: Sequence[int],
        queries: int,
        tell: Callable[[str], None],
    ) -> None:
        self.notes: list[str] = []
        self._data = data
        self._builder = builder
        self._scratch = scratch
        self._given_sizes = sorted(set(sizes))
        self._sizes = self._given_sizes or _SIZES
        self._size = self._sizes[0]
        self._query_count = queries
        self._tell = tell
        self._packs: dict[int, Timing] = {}

    def stack(self) -> Iterator[Figure]:
        queries = self._queries[: WARM_UP + _SLOW_QUERIES]
        installed = self._has("rank_bm25", "qdrant_client", "sentence_transformers")
        timing = in_child(partial(ours.packs, self._store(self._size), queries)).timing
        theirs = None
        if installed:
            stack = in_child(partial(peers.usual_stack, self._builder.rows(self._size), queries))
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
                lance = in_child(partial(peers.lancedb_hybrid, self._builder.lancedb(size), self._queries))
                their_p50, their_p95 = lance.p50_ms, lance.p95_ms
                self._note(f"LanceDB, {size:,} chunks: {lance.mean_size:.0f} hits a query, {lance.peak_mb:,.0f} MB.")
            least = 1.5 if size >= _LARGE_CHUNKS else 1
            yield faster(f"Pack p50, {size:,} chunks", "ms", timing.p50_ms, peer, their_p50, least=least)
            yield faster(f"Pack p95, {size:,} chunks", "ms", timing.p95_ms, peer, their_p95, least=least)
            if size >= _LARGE_CHUNKS:
                target = f"< {_MOST_PEAK_MB:,} MB"
                met = timing.peak_mb < _MOST_PEAK_MB
                yield Figure(f"Peak memory, {size:,} chunks", "MB", timing.peak_mb, target=target, met=met)

    def busy(self) -> Iterator[Figure]:
        idle = self._idle_packs(self._size)
        copy = shutil.copytree(self._store(self._size), self._scratch / "busy")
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

    def start(self) -> Iterator[Figure]:
        installed = self._has("sentence_transformers")
        options = ["--budget", str(BUDGET_TOKENS), "--as", AGENT, "--group", GROUP]
        pack_command = [*ours.PINPACK, "pack", *options, "--store", str(self._store(self._size))]
        import_command = [*PYTHON, "-c", "import sentence_transformers"]
        pack_seconds = []
        import_seconds = []
        # The two commands take turns, since a shared machine's speed drifts.
        for query in self._queries[: 1 + min(_STARTS, self._query_count)]:
            pack_seconds.append(seconds_of(partial(run, [*pack_command, "--", query])))
            if installed:
                import_seconds.append(seconds_of(partial(run, import_command)))
        # The first round doesn't count, because it brings the files into the page cache.
        own = statistics.median(pack_seconds[1:])
        theirs = statistics.median(import_seconds[1:]) if installed else None
        yield faster("`pinpack pack` from a cold start", "s", own, "`import sentence_transformers`", theirs, least=5)

    def scale(self) -> Iterator[Figure]:
        for size in self._given_sizes or _SCALE_SIZES:
            store = self._builder.store(size, SHORT)
            queries = self._data.questions(size, self._query_count)
            self._note_synthetic(size, f"variations of at most {SHORT.most_words} words")
            packs = in_child(partial(ours.packs, store, queries))
            at_size = f"{size:,} chunks, {'exact' if packs.exact else 'approximate'}"
            disk_bytes = _DISK_BLOCK_BYTES * sum(path.stat().st_blocks for path in store.rglob("*"))
            yield Figure(f"Pack p50, {at_size}", "ms", packs.timing.p50_ms)
            yield Figure(f"Pack p95, {at_size}", "ms", packs.timing.p95_ms)
            yield Figure(f"Peak memory, {at_size}", "MB", packs.timing.peak_mb)
            yield Figure(f"Disk, {at_size}", "MB", disk_bytes / 1e6)
            yield Figure(f"Open and first pack, {at_size}", "s", packs.open_seconds)
            if not packs.exact:
                yield from _against_exact_search(store, queries, packs, at_size)

    @cached_property
    def _queries(self) -> list[str]:
        return self._data.questions(self._size, self._query_count)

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
        self._note_synthetic(size, "variations")
        return self._builder.store(size)

    def _idle_packs(self, size: int) -> Timing:
        if size not in self._packs:
            timing = in_child(partial(ours.packs, self._store(size), self._queries)).timing
            self._packs[size] = timing
            self._note(f"Packs, {size:,} chunks: {timing.calls:,} queries, {timing.mean_size:,.0f} tokens on average.")
        return self._packs[size]

    def _has(self, *modules: str) -> bool:
        """Whether a peer's packages are installed. They aren't imported here, since only child processes use them."""
        missing = [module for module in modules if find_spec(module) is None]
        for module in missing:
            note = f"{module} is not installed, so it was left out. {install_advice('bench')}"
            if note not in self.notes:
                self.notes.append(note)
                self._tell(note)  # The user hears of it now, and not only after the long work.
        return not missing

    def _note_synthetic(self, size: int, texts: str) -> None:
        real = len(self._data.texts(size))
        if real < size:
            self._note(f"Of {size:,} chunks, all but {real:,} are synthetic: {texts}, with perturbed vectors.")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


_USUAL = (
    Bench.stack,
    Bench.lancedb,
    Bench.busy,
    Bench.write,
    Bench.embedding,
    Bench.ingest,
    Bench.repository,
    Bench.start,
)
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (*_USUAL, Bench.scale)}


def _against_exact_search(store: Path, queries: Sequence[str], packs: ours.Packs, at_size: str) -> Iterator[Figure]:
    """What approximate search gains in time, and what it loses in results."""
    search = partial(ours.searches, store, queries)
    found = in_child(search)
    exact_packs = in_child(partial(ours.packs, store, queries), **_ALWAYS_EXACT)
    if not exact_packs.exact:
        raise BenchFailed(f"Packs stay approximate under a high {EXACT_LIMIT}. Report this as a bug.")
    exact_found = in_child(search, **_ALWAYS_EXACT)
    yield faster(f"Pack p50, {at_size}", "ms", packs.timing.p50_ms, "Exact search", exact_packs.timing.p50_ms)
    yield Figure(f"Records of the exact pack, {at_size}", "%", overlap(packs.cited, exact_packs.cited))
    yield Figure(f"Of the exact top 10, {at_size}", "%", overlap(found, exact_found))


def overlap(found: Sequence[set[str]], exact: Sequence[set[str]]) -> float:
    """The percentage of all the exact results that were found."""
    return 100 * sum(len(a & b) for a, b in zip(found, exact, strict=True)) / sum(map(len, exact))


def run_benchmarks(
    sets_path: Path | None,
    only: Sequence[str],
    sizes: Sequence[int],
    queries: int,
    cache: Path,
    progress: ProgressBars,
    tell: Callable[[str], None],
) -> Results:
    for name in only:
        if name not in BENCHMARKS:
            raise InvalidInput(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    if sizes and min(sizes) < _LEAST_CHUNKS:
        raise InvalidInput(f"{min(sizes)} chunks are too few to measure. Give at least {_LEAST_CHUNKS}.")
    start = time.monotonic()
    names = only or [benchmark.__name__ for benchmark in _USUAL]
    figures = {}
    sets = load_sets(sets_path) if sets_path else [generated_set()]
    with at(cache):
        folder = cache.expanduser().absolute() / "bench"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # The system's temporary folder won't do: it may be in memory, where a sync costs nothing.
        scratch = tempfile.TemporaryDirectory(prefix="scratch-", dir=folder)
    with scratch:
        data = BenchData(sets, folder)
        builder = Builder(data, folder, progress)
        bench = Bench(data, builder, Path(scratch.name), sizes, queries, tell)
        for name in dict.fromkeys(names):
            tell(f"Measuring: {name}")
            figures[name] = list(BENCHMARKS[name](bench))
    origin = f"Text and questions: {', '.join(question_set.name for question_set in sets)}."
    return Results(figures, [origin, *bench.notes], hardware(), versions(), time.monotonic() - start)
