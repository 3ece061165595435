"""What ranking may look at for one query: the index, the caller's view, and the texts of a few chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pinpack.retrieval.index.protocol import Index
from pinpack.retrieval.query import Query
from pinpack.retrieval.ranking.legs import Leg, search_leg
from pinpack.retrieval.text.terms import Sparse
from pinpack.retrieval.visibility.columns import Ints
from pinpack.retrieval.visibility.view import View

ChunkText = tuple[str, str]
"""A chunk's context, which is its title and its place in the record, and its text."""


@dataclass(frozen=True, slots=True)
class Searcher:
    index: Index
    view: View
    read_points: Callable[[Sequence[int]], list[ChunkText]]
    query: Query
    _texts: dict[int, ChunkText] = field(default_factory=dict)

    def search(self, terms: Sparse, depth: int) -> Leg:
        return search_leg(self.index, self.view, terms, depth)

    def best_texts(self, leg: Leg, count: int) -> list[ChunkText]:
        """The texts of the leg's best chunks, best first."""
        best = self.view.best(leg.slots, leg.scores, count)
        return self.texts_at(leg.slots[best])

    def texts_at(self, slots: Ints) -> list[ChunkText]:
        points = self.view.point[slots].tolist()
        unread = sorted(set(points) - self._texts.keys())
        if unread:
            self._texts.update(zip(unread, self.read_points(unread), strict=True))
        return [self._texts[point] for point in points]
