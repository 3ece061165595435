"""The chunks, vectors and questions that every system is given."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest
from pinpack.core.records import Chunk, Entry, searched_text
from pinpack.core.tokens import count_tokens
from pinpack.core.validation import draft_from
from pinpack.evals.bench.child import WARM_UP
from pinpack.evals.datasets.types import Fields, QuestionSet
from pinpack.evals.disk_cache import vectors_of
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ingest.prepare.mentions import links_of
from pinpack.ingest.sync.report import Progress
from pinpack.retrieval.embedders import DEFAULT_MODEL, Vector

AGENT = "bench-agent"
GROUP = "platform"
_OTHER_GROUP = "finance"  # Every second thread is for this group, so that the agent's reads are filtered.
BUDGET_TOKENS = 2000
_BLOCK_CHUNKS = 250
_SWAPPED_SHARE = 0.25
# The noise's length. A variation's cosine with its original is then about 0.86, as a paraphrase's is.
_NOISE = 0.6


class Shape(NamedTuple):
    """The size of synthetic records: the least chunks in a record, and the most words in a chunk."""

    least_chunks: int
    most_words: int | None


LIKE_THE_REAL = Shape(least_chunks=1, most_words=None)
SHORT = Shape(least_chunks=8, most_words=24)


@dataclass(frozen=True, slots=True)
class Embedded:
    entry: Entry
    vectors: Vector


class BenchData:
    """The records of all sets, as one workspace in a seeded order. A smaller size is the start of a larger one."""

    def __init__(self, sets: Sequence[QuestionSet], cache: Path) -> None:
        self._cache = cache
        self._evidence: dict[str, set[str]] = {}  # By the question's text.
        threads: dict[str, list[Fields]] = defaultdict(list)
        for question_set in sets:
            for corpus in question_set.corpora:
                prefix = f"{question_set.name}/{corpus.name}/"
                for record in corpus.records or ():
                    names = {field: prefix + record[field] for field in ("key", "thread") if record.get(field)}
                    thread = names.get("thread", names["key"])
                    threads[thread].append({**record, **names})
                for question in corpus.questions:
                    self._evidence[question.text] = {prefix + key for key in question.evidence}
        if not threads:
            raise InvalidInput("That file holds questions and no records. Name a data set, or leave the path out.")
        shuffled = random.Random(0).sample(list(threads.values()), len(threads))
        self._unchunked = _with_readers(shuffled)
        self._entries: list[Entry] = []

    def real(self, chunks: int) -> list[Entry]:
        """Whole records, until there are that many chunks or no more records."""
        record_count = 0
        chunk_count = 0
        while chunk_count < chunks:
            if record_count == len(self._entries):
                record = next(self._unchunked, None)
                if record is None:
                    break
                self._entries.append(chunk_draft(draft_from(record)))
            chunk_count += len(self._entries[record_count].chunks)
            record_count += 1
        return self._entries[:record_count]

    def texts(self, chunks: int) -> list[str]:
        return [searched_text(chunk.context, chunk.text) for entry in self.real(chunks) for chunk in entry.chunks]

    def questions(self, chunks: int, wanted: int) -> list[str]:
        """`wanted` questions and the warm-up's. Those that the agent can answer come first, so that packs fill."""
        if len(self._evidence) <= WARM_UP:
            raise InvalidInput(f"The sets have too few questions: {WARM_UP} go on warming up. Name larger sets.")
        readable = {entry.draft.key for entry in self.real(chunks) if entry.draft.readers == (GROUP,)}
        texts = random.Random(0).sample(list(self._evidence), len(self._evidence))
        texts.sort(key=lambda text: readable.isdisjoint(self._evidence[text]))
        return texts[: WARM_UP + wanted]

    def vectors(self, chunks: int, progress: Progress) -> Vector:
        """The vectors of the real chunks. They are cached in blocks, which the sizes share."""
        texts = self.texts(chunks)
        blocks = []
        for start in range(0, len(texts), _BLOCK_CHUNKS):
            block = texts[start : start + _BLOCK_CHUNKS]
            blocks.append(vectors_of(block, DEFAULT_MODEL, self._cache, digest(*block).hex(), lambda done, of: None))
            progress(start + len(block), len(texts))
        return np.concatenate(blocks)

    def embedded(self, chunks: int, shape: Shape, vectors: Vector) -> Iterator[Embedded]:
        """The real records, and then as many variations of them as it takes."""
        entries = self.real(chunks)
        ends = np.cumsum([len(entry.chunks) for entry in entries])
        real = list(map(Embedded, entries, np.split(vectors, ends[:-1])))
        chunks_left = chunks
        for record in chain(real, _variations(real, shape)):
            yield record
            chunks_left -= len(record.entry.chunks)
            if chunks_left <= 0:
                return


def _with_readers(threads: Sequence[Sequence[Fields]]) -> Iterator[Fields]:
    for number, thread in enumerate(threads):
        group = _OTHER_GROUP if number % 2 else GROUP
        for record in thread:
            yield {**record, "readers": [group]}


def _variations(real: Sequence[Embedded], shape: Shape) -> Iterator[Embedded]:
    """Endless copies of the real records, with some words swapped and with noise in their vectors."""
    rng = np.random.default_rng(0)
    # The list keeps repeated words, so that swaps keep the words' frequencies.
    words = [word for record in real for word in record.entry.draft.text.split()]
    chunks: list[Chunk] = []
    vectors: list[Vector] = []
    for lap in count(1):
        for record in real:
            chunks += [_varied(chunk, words, shape, rng) for chunk in record.entry.chunks]
            vectors.append(record.vectors)
            if len(chunks) < shape.least_chunks:
                continue
            yield Embedded(_varied_entry(record.entry, chunks, lap), _with_noise(np.concatenate(vectors), rng))
            chunks = []
            vectors = []


def _varied_entry(original: Entry, chunks: Sequence[Chunk], lap: int) -> Entry:
    draft = original.draft
    text = "".join(chunk.text for chunk in chunks)
    thread = f"{draft.thread}~{lap}" if draft.thread else None
    draft = replace(draft, text=text, key=f"{draft.key}~{lap}", thread=thread)
    return Entry(replace(draft, links=links_of(draft, chunks)), tuple(chunks))


def _with_noise(vectors: Vector, rng: np.random.Generator) -> Vector:
    """Changes `vectors` in place, and leaves each row with a length of 1."""
    vectors += rng.standard_normal(vectors.shape, np.float32) * (_NOISE / vectors.shape[1] ** 0.5)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def _varied(chunk: Chunk, words: Sequence[str], shape: Shape, rng: np.random.Generator) -> Chunk:
    own_words = chunk.text.split()[: shape.most_words]
    swaps = 1 + int(len(own_words) * _SWAPPED_SHARE)
    for position_draw, word_draw in rng.random((swaps, 2)).tolist():
        position = int(position_draw * len(own_words))
        # Assigning to a slice works for a chunk without words too.
        own_words[position : position + 1] = [words[int(word_draw * len(words))]]
    text = " ".join(own_words) + "\n\n"
    return replace(chunk, text=text, tokens=count_tokens(text))
