"""A workspace of all the sets' records, and the synthetic copies that fill a store beyond the real ones."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from pinpack.core.errors import InvalidInput
from pinpack.core.records import Chunk, Entry, searched_text
from pinpack.core.tokens import count_tokens
from pinpack.core.validation import draft_from
from pinpack.evals.bench.child import WARM_UP
from pinpack.evals.datasets.types import Fields, QuestionSet
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ingest.prepare.mentions import links_of
from pinpack.retrieval.embedders import Vector

AGENT = "bench-agent"
GROUP = "platform"
OTHER_GROUP = "finance"  # Every second thread is for this group, so that the agent's reads are filtered.
BUDGET_TOKENS = 2000
_SWAPPED_SHARE = 0.25
# The noise's length. A variation's cosine with its original is then about 0.86, as a paraphrase's is.
_NOISE = 0.6


@dataclass(frozen=True, slots=True)
class Embedded:
    entry: Entry
    vectors: Vector


class BenchData:
    """The records of all sets, as one workspace in a seeded order. A smaller size is the start of a larger one."""

    def __init__(self, sets: Sequence[QuestionSet]) -> None:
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
        return texts_of(self.real(chunks))

    def questions(self, chunks: int, wanted: int) -> list[str]:
        """`wanted` questions and the warm-up's. Those that the agent can answer come first, so that packs fill."""
        if len(self._evidence) <= WARM_UP:
            raise InvalidInput(f"The sets have too few questions: {WARM_UP} go on warming up. Name larger sets.")
        readable = {entry.draft.key for entry in self.real(chunks) if entry.draft.readers == (GROUP,)}
        texts = random.Random(0).sample(list(self._evidence), len(self._evidence))
        texts.sort(key=lambda text: readable.isdisjoint(self._evidence[text]))
        return texts[: WARM_UP + wanted]


@dataclass(frozen=True, slots=True)
class Workspace:
    """The start of `data`, as a store of `size` chunks."""

    data: BenchData
    size: int

    def real(self) -> list[Entry]:
        return self.data.real(self.size)

    def embedded(self, entries: Sequence[Entry], vectors: Vector) -> Iterator[Embedded]:
        """The real records, and then as many copies of them as it takes."""
        real = paired(entries, vectors)
        variations = Variations(real)
        copies = (variations.copy(record, lap) for lap in count(1) for record in real)
        chunks_left = self.size
        for record in chain(real, copies):
            yield record
            chunks_left -= len(record.entry.chunks)
            if chunks_left <= 0:
                return


class Variations:
    """Makes copies of real records, with some words swapped and with noise in their vectors."""

    def __init__(self, real: Sequence[Embedded]) -> None:
        self._rng = np.random.default_rng(0)
        # The list keeps repeated words, so that swaps keep the words' frequencies.
        self._words = [word for record in real for word in record.entry.draft.text.split()]

    def copy(self, record: Embedded, number: int) -> Embedded:
        """Copies with one `number` share a thread if their originals do."""
        chunks = tuple(map(self._varied, record.entry.chunks))
        draft = record.entry.draft
        text = "".join(chunk.text for chunk in chunks)
        thread = f"{draft.thread}~{number}" if draft.thread else None
        draft = replace(draft, text=text, key=f"{draft.key}~{number}", thread=thread)
        entry = Entry(replace(draft, links=links_of(draft, chunks)), chunks)
        return Embedded(entry, self._with_noise(record.vectors))

    def _varied(self, chunk: Chunk) -> Chunk:
        words = chunk.text.split()
        swaps = 1 + int(len(words) * _SWAPPED_SHARE)
        for position_draw, word_draw in self._rng.random((swaps, 2)).tolist():
            position = int(position_draw * len(words))
            # Assigning to a slice works for a chunk without words too.
            words[position : position + 1] = [self._words[int(word_draw * len(self._words))]]
        text = " ".join(words) + "\n\n"
        return replace(chunk, text=text, tokens=count_tokens(text))

    def _with_noise(self, vectors: Vector) -> Vector:
        """Each row of the result has a length of 1."""
        noise = self._rng.standard_normal(vectors.shape, np.float32) * (_NOISE / vectors.shape[1] ** 0.5)
        noisy: Vector = vectors + noise
        noisy /= np.linalg.norm(noisy, axis=1, keepdims=True)
        return noisy


def texts_of(entries: Sequence[Entry]) -> list[str]:
    return [searched_text(chunk.context, chunk.text) for entry in entries for chunk in entry.chunks]


def paired(entries: Sequence[Entry], vectors: Vector) -> list[Embedded]:
    """`vectors` has a row for each chunk of the entries."""
    ends = np.cumsum([len(entry.chunks) for entry in entries])
    return list(map(Embedded, entries, np.split(vectors, ends[:-1])))


def _with_readers(threads: Sequence[Sequence[Fields]]) -> Iterator[Fields]:
    for number, thread in enumerate(threads):
        group = OTHER_GROUP if number % 2 else GROUP
        for record in thread:
            yield {**record, "readers": [group]}
