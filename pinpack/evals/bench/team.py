"""The benchmarks on a team's chat, in a store that is being written to: what each measures, and its target."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from pinpack.evals.bench import ours, peers, turns
from pinpack.evals.bench.cached_stores import EXACT_LIMIT
from pinpack.evals.bench.chat import LONG_QUERY_WORDS, MEMBERS, Chat, Turn
from pinpack.evals.bench.child import WARM_UP, BenchFailed, Timing, in_child
from pinpack.evals.bench.corpus import BenchData, Workspace
from pinpack.evals.bench.report import Figure, faster, peak_memory, slower
from pinpack.evals.bench.session import Session
from pinpack.evals.datasets.types import QuestionSet

_SIZES = (20_000, 200_000)
_SCALE_SIZES = (1_000_000,)
_MOST_PEAK_MB = 2500
_DISK_BLOCK_BYTES = 512
_ALWAYS_EXACT = {EXACT_LIMIT: str(10**12)}
_STARTS = 7
_MOST_LONG_QUERIES = 25
_LEAST_LONG_WORDS = 300
_SHORT_WORDS = 12
_AFTER_WRITE = "Pack after a write"


class TeamBenchmarks:
    """The smallest size is compared with LanceDB, and the larger ones with the smallest."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sizes = session.sizes or _SIZES
        self._smallest = self._sizes[0]
        # Every member has had a turn before the timing starts, unless the run is shorter than that.
        self._warm_up = min(len(MEMBERS), session.queries)
        self._chats: dict[int, Chat] = {}
        self._packs: dict[tuple[int, bool], turns.Packs] = {}

    def team(self) -> Iterator[Figure]:
        yield from self._against_lancedb(self._smallest)
        base_ms = self._timing(self._smallest, writes=True).p50_ms
        yield self._against_idle(self._smallest, most=None)
        for size in self._sizes[1:]:
            own_ms = self._timing(size, writes=True).p50_ms
            work = f"{_AFTER_WRITE}, p50, {size:,} records"
            yield slower(work, "ms", own_ms, f"The same at {self._smallest:,}", base_ms, most=3)
            yield self._against_idle(size, most=1.25)

    def upkeep(self) -> Iterator[Figure]:
        for size in self._sizes:
            idle_ms = self._timing(size, writes=False).p50_ms
            with self._session.copy_of(self._store(size)) as copy:
                jobs = in_child(partial(turns.turns_during_upkeep, copy, self._chat(size), self._warm_up))
            for name, job in jobs.items():
                self._session.note(
                    f"`{name}`, {size:,} records: {job.seconds:,.1f} s. Meanwhile {job.packs:,} packs were made, "
                    f"{job.degraded_packs:,} of them without vectors. The longest took {job.longest_pack_ms:,.0f} ms, "
                    f"and the longest write {job.longest_write_ms:,.0f} ms."
                )
                work = f"Longest pack or write during `{name}`, {size:,} records"
                longest_ms = max(job.longest_pack_ms, job.longest_write_ms)
                figure = slower(work, "ms", longest_ms, "An idle pack, p50", idle_ms, most=10)
                # A pack that is quick because it did without the index doesn't meet the target.
                yield replace(figure, met=False) if job.degraded_packs else figure

    def start(self) -> Iterator[Figure]:
        installed = self._session.has("sentence_transformers")
        # The first round doesn't count, because it brings the files into the page cache.
        rounds = 1 + min(_STARTS, self._session.queries)
        cold_seconds: dict[int, list[float]] = {size: [] for size in self._sizes}
        import_seconds = []
        with ExitStack() as stack:
            copies = {size: stack.enter_context(self._session.copy_of(self._store(size))) for size in self._sizes}
            # The commands take turns, since a shared machine's speed drifts.
            for number in range(rounds):
                for size, copy in copies.items():
                    cold_seconds[size].append(turns.pack_command_seconds(copy, self._turns(size, rounds)[number]))
                if installed:
                    import_seconds.append(turns.import_seconds("sentence_transformers"))
            beside = self._turns(self._smallest, 1 + 2 * rounds)
            pack_seconds, hook_seconds = in_child(partial(turns.commands_beside_holder, copies[self._smallest], beside))

        cold = {size: statistics.median(seconds[1:]) for size, seconds in cold_seconds.items()}
        base = cold[self._smallest]
        theirs = statistics.median(import_seconds[1:]) if installed else None
        work = "`pinpack pack` from a cold start"
        yield faster(f"{work}, {self._smallest:,} records", "s", base, "`import sentence_transformers`", theirs, 5)
        for size in self._sizes[1:]:
            yield slower(f"{work}, {size:,} records", "s", cold[size], f"The same at {self._smallest:,}", base, 1.5)
        for command, seconds in (("pack", pack_seconds), ("hook", hook_seconds)):
            work = f"`pinpack {command}` beside a holder, {self._smallest:,} records"
            yield slower(work, "s", statistics.median(seconds[1:]), "A cold start", base, most=0.25)

    def long(self) -> Iterator[Figure]:
        """Long queries on the chat, and also on the records of the set that they come from, if there is one."""
        wanted = WARM_UP + min(_MOST_LONG_QUERIES, self._session.queries)
        question_set = max(self._session.sets, key=lambda candidate: len(_long_questions(candidate)))
        long_queries = _long_questions(question_set)[:wanted]
        has_real_queries = len(long_queries) > WARM_UP
        if not has_real_queries:
            long_queries = self._chat(self._smallest).long_queries(wanted)
        origin = question_set.name if has_real_queries else "the chat's messages, run together"
        words = statistics.median(len(query.split()) for query in long_queries[WARM_UP:])
        self._session.note(f"Long queries: {len(long_queries) - WARM_UP}, of {words:.0f} words, from {origin}.")

        short_queries = [turn.question for turn in self._turns(self._smallest, len(long_queries))]
        store = self._store(self._smallest)
        yield self._long_against_short(f"{self._smallest:,} records", store, long_queries, short_queries)
        if has_real_queries and any(corpus.records for corpus in question_set.corpora):
            data = BenchData([question_set])
            chunks = min(self._smallest, len(data.texts(self._smallest)))
            store = self._session.builder.store(Workspace(data, chunks))
            short_queries = [_middle_words(query) for query in long_queries]
            yield self._long_against_short(f"{chunks:,} chunks of {origin}", store, long_queries, short_queries)

    def scale(self) -> Iterator[Figure]:
        for size in self._session.sizes or _SCALE_SIZES:
            idle = self._measured(size, writes=False)
            busy = self._timing(size, writes=True)
            store = self._store(size)
            at_size = f"{size:,} records, {'exact' if idle.exact else 'approximate'}"
            disk_bytes = _DISK_BLOCK_BYTES * sum(path.stat().st_blocks for path in store.rglob("*"))
            peak_mb = max(idle.timing.peak_mb, busy.peak_mb)
            yield self._against_idle(size, most=1.25)
            yield Figure(f"{_AFTER_WRITE}, p95, {at_size}", "ms", busy.p95_ms)
            yield peak_memory(at_size, peak_mb, _MOST_PEAK_MB)
            yield Figure(f"Disk, {at_size}", "MB", disk_bytes / 1e6)
            yield Figure(f"Open and first pack, {at_size}", "s", idle.open_seconds)
            if not idle.exact:
                yield from self._against_exact_search(size, idle, at_size)

    def _against_lancedb(self, size: int) -> Iterator[Figure]:
        installed = self._session.has("lancedb")
        own = self._timing(size, writes=True)
        for writes, state, most in ((True, "after the same writes", 0.75), (False, "idle", None)):
            theirs = self._lancedb(size, writes=writes) if installed else None
            peer = f"LanceDB hybrid search, {state}"
            their_p50, their_p95 = (theirs.p50_ms, theirs.p95_ms) if theirs else (None, None)
            yield slower(f"{_AFTER_WRITE}, p50, {size:,} records", "ms", own.p50_ms, peer, their_p50, most)
            yield slower(f"{_AFTER_WRITE}, p95, {size:,} records", "ms", own.p95_ms, peer, their_p95, most)

    def _lancedb(self, size: int, *, writes: bool) -> Timing:
        with self._session.copy_of(self._session.builder.lancedb(self._chat(size))) as copy:
            timing = in_child(partial(peers.lancedb_turns, copy, self._turns(size), self._warm_up, writes=writes))
        self._session.note(f"LanceDB, {size:,} records: {timing.mean_size:.0f} hits a query.")
        return timing

    def _against_idle(self, size: int, most: float | None) -> Figure:
        busy_ms = self._timing(size, writes=True).p50_ms
        idle_ms = self._timing(size, writes=False).p50_ms
        return slower(f"{_AFTER_WRITE}, p50, {size:,} records", "ms", busy_ms, "The same store, idle", idle_ms, most)

    def _against_exact_search(self, size: int, packs: turns.Packs, at_size: str) -> Iterator[Figure]:
        """What approximate search gains in time, and what it loses in results."""
        asked = self._turns(size)
        with self._session.copy_of(self._store(size)) as copy:
            search = partial(turns.searches, copy, asked)
            found = in_child(search)
            exact = in_child(partial(turns.take_turns, copy, asked, self._warm_up, writes=False), **_ALWAYS_EXACT)
            if not exact.exact:
                raise BenchFailed(f"Packs stay approximate under a high {EXACT_LIMIT}. Report this as a bug.")
            exact_found = in_child(search, **_ALWAYS_EXACT)
        yield faster(f"Idle pack, p50, {at_size}", "ms", packs.timing.p50_ms, "Exact search", exact.timing.p50_ms)
        yield Figure(f"Records of the exact pack, {at_size}", "%", overlap(packs.cited, exact.cited))
        yield Figure(f"Of the exact top 10, {at_size}", "%", overlap(found, exact_found))

    def _long_against_short(
        self, where: str, store: Path, long_queries: Sequence[str], short_queries: Sequence[str]
    ) -> Figure:
        long, short = in_child(partial(ours.long_and_short_packs, store, long_queries, short_queries))
        return slower(f"Pack for a long query, p50, {where}", "ms", long.p50_ms, "A short query", short.p50_ms, most=3)

    def _timing(self, size: int, *, writes: bool) -> Timing:
        return self._measured(size, writes=writes).timing

    def _measured(self, size: int, *, writes: bool) -> turns.Packs:
        """The idle packs and those after writes are measured together, so that the machine has little time to drift."""
        if (size, writes) not in self._packs:
            with self._session.copy_of(self._store(size)) as copy:
                take_turns = partial(turns.take_turns, copy, self._turns(size), self._warm_up)
                self._packs[size, False] = in_child(partial(take_turns, writes=False))
                self._packs[size, True] = in_child(partial(take_turns, writes=True))
            timing = self._packs[size, True].timing
            self._session.note(
                f"Turns, {size:,} records: {timing.calls:,} packs of {timing.mean_size:,.0f} tokens on average, with "
                f"a p95 of {timing.p95_ms:,.1f} ms, in {timing.peak_mb:,.0f} MB."
            )
        return self._packs[size, writes]

    def _turns(self, size: int, wanted: int | None = None) -> list[Turn]:
        return list(islice(self._chat(size).turns(), wanted or self._warm_up + self._session.queries))

    def _store(self, size: int) -> Path:
        return self._session.builder.store(self._chat(size))

    def _chat(self, size: int) -> Chat:
        if size not in self._chats:
            chat = self._chats[size] = Chat.of(self._session.sets, size)
            if chat.real_messages < size:
                self._session.note(
                    f"Of {size:,} messages, all but {chat.real_messages:,} are synthetic: variations, with perturbed "
                    "vectors."
                )
        return self._chats[size]


def overlap(found: Sequence[set[str]], exact: Sequence[set[str]]) -> float:
    """The percentage of all the exact results that were found."""
    return 100 * sum(len(a & b) for a, b in zip(found, exact, strict=True)) / sum(map(len, exact))


def _long_questions(question_set: QuestionSet) -> list[str]:
    """The set's long questions. Those nearest to the wanted length come first."""
    texts = [question.text for question in question_set.questions if len(question.text.split()) >= _LEAST_LONG_WORDS]
    return sorted(dict.fromkeys(texts), key=lambda text: abs(len(text.split()) - LONG_QUERY_WORDS))


def _middle_words(query: str) -> str:
    """A short query on the same subject. The start won't do, since a set's long questions often begin alike."""
    words = query.split()
    middle = len(words) // 2
    return " ".join(words[middle : middle + _SHORT_WORDS])
