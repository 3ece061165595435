"""Pinpack's side of the measurements with one caller, through its public calls. Each runs in a child process."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pinpack
from pinpack.evals.bench.child import PYTHON, WARM_UP, BenchFailed, Timing, seconds_of, summary, time_each, timed
from pinpack.evals.bench.corpus import AGENT, BUDGET_TOKENS, GROUP
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder

PINPACK = (*PYTHON, "-m", "pinpack")
_POLL_SECONDS = 0.005


@dataclass(frozen=True, slots=True)
class Ingested:
    chunks: int
    changed_records: int
    seconds: float
    embedded_seconds: float


def packs(location: Path, queries: Sequence[str]) -> Timing:
    with pinpack.open(location, create=False) as store:
        agent = store.acting_as(AGENT, [GROUP])
        return time_each(lambda query: size_of(whole_pack(agent, query)), queries)


def whole_pack(caller: pinpack.Store, query: str) -> pinpack.Pack:
    made = caller.pack(query, budget=BUDGET_TOKENS)
    if made.degraded:
        raise BenchFailed("A pack was made without vectors. Check the model with `pinpack pack`")
    return made


def size_of(pack: pinpack.Pack) -> int:
    return pack.tokens if pack.items else 0


def long_and_short_packs(
    location: Path, long_queries: Sequence[str], short_queries: Sequence[str]
) -> tuple[Timing, Timing]:
    """The two kinds take turns, since a shared machine's speed drifts."""
    with pinpack.open(location, create=False) as store:
        agent = store.acting_as(AGENT, [GROUP])

        def pack(query: str) -> int:
            return size_of(whole_pack(agent, query))

        long_samples = []
        short_samples = []
        for long_query, short_query in zip(long_queries, short_queries, strict=True):
            long_samples.append(timed(pack, long_query))
            short_samples.append(timed(pack, short_query))
        return summary(long_samples[WARM_UP:]), summary(short_samples[WARM_UP:])


def packs_during_ingest(location: Path, queries: Sequence[str], files: Path) -> Timing:
    """Only packs that were made while some of the ingest still waited for its vectors count."""
    with pinpack.open(location, create=False) as store:
        agent = store.acting_as(AGENT, [GROUP])
        backlogs = []

        def pack(query: str) -> int:
            made = agent.pack(query, budget=BUDGET_TOKENS)
            backlogs.append(made.head_seq - made.covered_seq)
            return size_of(made)

        for query in queries[:WARM_UP]:
            pack(query)
        head_seq = store.position().head_seq
        command = [*PINPACK, "ingest", str(files), "--store", str(location)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as ingest:
            try:
                while ingest.poll() is None and store.position().head_seq == head_seq:
                    time.sleep(_POLL_SECONDS)
                samples = [timed(pack, query) for query in queries[WARM_UP:]]
                if ingest.poll():
                    raise BenchFailed(f"`pinpack ingest` ended with status {ingest.returncode}")
            finally:
                ingest.terminate()
        return summary([sample for sample, backlog in zip(samples, backlogs[WARM_UP:], strict=True) if backlog])


def writes(location: Path, texts: Sequence[str]) -> Timing:
    with pinpack.open(location) as store:
        agent = store.acting_as(AGENT, [GROUP])
        return time_each(lambda text: agent.write(text, run="bench").version, texts)


def embedding_rate(texts: Sequence[str]) -> float:
    embedder = load_embedder(DEFAULT_MODEL)
    embedder.embed_documents(texts[:WARM_UP])
    return len(texts[WARM_UP:]) / seconds_of(lambda: embedder.embed_documents(texts[WARM_UP:]))


def ingest(location: Path, path: Path, warm_up: Path, *, find: str | None = None, wait: bool = False) -> Ingested:
    """Timed until `ingest` returns, or until a search has found the word `find`."""
    with tempfile.TemporaryDirectory(dir=location.parent) as folder, pinpack.open(folder) as other:
        other.ingest(warm_up)
        other.search("warming up")
    with pinpack.open(location) as store:
        start = time.perf_counter()
        report = store.ingest(path)
        if report.failed:
            raise BenchFailed(f"The ingest failed on {report.failed[0].path}: {report.failed[0].reason}")
        if find and not any(find in item.text for item in store.search(find)):
            raise BenchFailed("A search didn't find the last file of the ingest")
        seconds = time.perf_counter() - start
        if wait:
            store.wait()
        embedded_seconds = time.perf_counter() - start
        changed_records = report.added + report.updated + report.removed
        return Ingested(store.status().chunks, changed_records, seconds, embedded_seconds)
