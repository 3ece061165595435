"""The usual stack, to measure Pinpack against. All four rank the same chunks and fill a budget in the same way."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinpack.core.access import OWNER
from pinpack.core.errors import NotFound, require_extra
from pinpack.core.records import Chunk, Draft, Record
from pinpack.evals.systems import RANKING_DEPTH, Answer, Packed
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ledger.append import UNKNOWN_AUTHOR
from pinpack.retrieval.embedders import Vector, load_embedder

# A baseline is charged what a pack spends on each item's provenance, and on its own heading.
_ITEM_TOKENS = 20
_PACK_TOKENS = 40
# Reciprocal rank fusion: its usual constant, and how many of each ranking take part.
_FUSION_K = 60
_FUSION_DEPTH = 100


class Chunks:
    """A store's records, cut into chunks. Each `by_` method returns indexes of chunks, best first."""

    def __init__(self, records: Sequence[Record], model: str, embed: Callable[[list[str]], Vector]) -> None:
        self.chunks: list[Chunk] = []
        self.records: list[Record] = []  # The record of each chunk.
        self._searched: list[str] = []
        for record in records:
            for chunk in chunk_draft(Draft(record.text, title=record.title)).chunks:
                self.chunks.append(chunk)
                self.records.append(record)
                self._searched.append(_searched_text(record, chunk))
        self._model = model
        self._embed = embed

    def by_time(self, query: str) -> list[int]:
        return self._newest_first

    def by_words(self, query: str) -> list[int]:
        return _best_first(self._bm25.get_scores(words_of(query)))

    def by_meaning(self, query: str) -> list[int]:
        query_vector = load_embedder(self._model).embed_query(query)
        # `@` would use BLAS, which starts a thread a core, and on a busy machine takes a hundred times as long.
        return _best_first(np.einsum("ij,j->i", self._vectors, query_vector))

    def by_both(self, query: str) -> list[int]:
        orders = self.by_words(query), self.by_meaning(query)
        scores = fusion_scores(order[:_FUSION_DEPTH] for order in orders)
        return sorted(scores, key=lambda index: (-scores[index], index))

    @cached_property
    def _newest_first(self) -> list[int]:
        return sorted(range(len(self.chunks)), key=lambda i: (self.records[i].time, self.records[i].seq), reverse=True)

    @cached_property
    def _bm25(self) -> Any:
        from rank_bm25 import BM25Okapi

        # BM25Okapi divides by the number of words, so a text without any gets an empty one.
        return BM25Okapi([words_of(text) or [""] for text in self._searched])

    @cached_property
    def _vectors(self) -> Vector:
        return self._embed(self._searched)


Order = Callable[[Chunks, str], list[int]]
BASELINES: dict[str, Order] = {
    "recent": Chunks.by_time,
    "bm25": Chunks.by_words,
    "dense": Chunks.by_meaning,
    "hybrid": Chunks.by_both,
}


@dataclass(frozen=True, slots=True)
class Baseline:
    corpus: Chunks
    order: Order

    def answer(self, query: str, budgets: Sequence[int]) -> Answer:
        start = time.perf_counter()
        order = self.order(self.corpus, query)
        seconds = time.perf_counter() - start
        keys = list(dict.fromkeys(self.corpus.records[index].key for index in order))
        return Answer(keys[:RANKING_DEPTH], {budget: self._pack(order, budget, seconds) for budget in budgets})

    def _pack(self, order: Sequence[int], budget: int, ranking_seconds: float) -> Packed:
        start = time.perf_counter()
        taken = set()
        used_tokens = min(_PACK_TOKENS, budget)
        for index in order:
            if used_tokens + _ITEM_TOKENS >= budget:
                break
            cost = self.corpus.chunks[index].tokens + _ITEM_TOKENS
            if used_tokens + cost <= budget:
                taken.add(index)
                used_tokens += cost
        text = self._text_of(taken)
        seconds = ranking_seconds + time.perf_counter() - start
        items = [(self.corpus.records[index].key, self.corpus.chunks[index].text) for index in sorted(taken)]
        return Packed(text, used_tokens, seconds, items=items)

    def _text_of(self, taken: set[int]) -> str:
        """Neighbours in a record are joined, as in a pack, so that evidence which spans a cut counts alike."""
        records = self.corpus.records
        parts = []
        for index in sorted(taken):
            continues_previous = index - 1 in taken and records[index - 1] is records[index]
            if not continues_previous:
                parts.append("\n\n")
            parts.append(self.corpus.chunks[index].text)
        return "".join(parts)


def _searched_text(record: Record, chunk: Chunk) -> str:
    """Add the author and the title. Questions name who spoke, so a baseline without them would lose unfairly."""
    author = "" if record.author in (OWNER.name, UNKNOWN_AUTHOR) else record.author
    return ": ".join(filter(None, (author, chunk.context, chunk.text)))


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def fusion_scores(rankings: Iterable[Sequence[int]]) -> dict[int, float]:
    """Reciprocal rank fusion: the score of each chunk that is in any of the rankings."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, index in enumerate(ranking, 1):
            scores[index] += 1 / (_FUSION_K + rank)
    return scores


def _best_first(scores: NDArray[Any]) -> list[int]:
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    return order


def require_bm25(purpose: str) -> None:
    """Call this before the long work starts, so that a missing package doesn't cost the run."""
    with require_extra("evals", purpose, NotFound):
        import rank_bm25  # noqa: F401
