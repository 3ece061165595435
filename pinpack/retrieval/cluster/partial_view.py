"""A view of a partial catalog, which answers ranking as the view of the whole catalog would."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from pinpack.retrieval.cluster.census import Census
from pinpack.retrieval.cluster.loader import GROWTH, Loader
from pinpack.retrieval.cluster.partial_catalog import PartialCatalog
from pinpack.retrieval.cluster.tags import tag_of
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.errors import index_call
from pinpack.retrieval.index.protocol import Index, ScoredPoints, weighted_by_idf
from pinpack.retrieval.index.server import QdrantIndex
from pinpack.retrieval.index.server_filters import Selection
from pinpack.retrieval.text.terms import Sparse
from pinpack.retrieval.visibility.columns import Ints, Mask
from pinpack.retrieval.visibility.view import Focus, NameKind, Test, TimeSpan, View, years_between

# A search for all of a tie asks for this many points at first.
_MOST_AT_FIRST = 2000


class Searches:
    """One query's requests to Qdrant. Each is made once, however often ranking starts again."""

    def __init__(self, index: QdrantIndex, census: Census, loader: Loader) -> None:
        self._index = index
        self._census = census
        self._loader = loader
        self._corpus = census.selection(census.labels)
        self._term_counts: dict[int, int] = {}
        self._found: dict[object, ScoredPoints] = {}
        self._count = cache(index.count_in)
        self.vector_point = 0
        """The last point whose vector the snapshot has. It also has those of `early_points`."""
        self.early_points: frozenset[int] = frozenset()

    def vector_share(self) -> float:
        shown = self._census.selection(self._census.shown)
        with index_call():
            return self._count(self._with_vectors(shown)) / max(self._count(shown), 1)

    def find(self, query: Sparse | Vector, focus: Focus, limit: int, floor: float | None, exact: bool) -> ScoredPoints:
        """The best points that Qdrant's filter lets pass. Some of them may not be visible, or not in focus."""
        name = tuple(query.items()) if isinstance(query, dict) else query.tobytes()
        request = name, focus, limit, floor, exact
        if request not in self._found:
            among = self._census.selection(self._loader.gates_in(focus))
            among = replace(among, times=tuple(self._loader.times_in(focus)), parts=self._loader.parts)
            with index_call():
                if isinstance(query, dict):
                    query = self._weighted(query)
                else:
                    among = self._with_vectors(among)
                self._found[request] = self._index.search_in(query, among, limit, floor, exact=exact)
        return self._found[request]

    def _with_vectors(self, points: Selection) -> Selection:
        return replace(points, last_point=self.vector_point, later_points=self.early_points)

    def count_having(self, terms: Collection[int]) -> dict[int, int]:
        self._term_counts |= self._index.count_terms_in(self._corpus, set(terms) - self._term_counts.keys())
        return {term: self._term_counts[term] for term in terms}

    def _weighted(self, query: Sparse) -> Sparse:
        return weighted_by_idf(query, self._count(self._corpus), self.count_having(query).values())


@dataclass(frozen=True, eq=False)
class PartialView(View):
    """`size` and `embedded` are those of the whole store. Any of its methods may raise `Outgrown`."""

    part: PartialCatalog
    census: Census
    loader: Loader
    searches: Searches
    focus: Focus

    may_have_links = True

    @cached_property
    def sources_with_commits(self) -> Mask:
        sources = self.census.sources_with(["commit"])
        return np.array([source in sources for source in self.catalog.sources.values], bool)

    @property
    def years(self) -> range:
        return years_between(self.census.years)

    def count_having(self, index: Index, terms: Collection[int]) -> dict[int, int]:
        with index_call():
            return self.searches.count_having(terms)

    def authors_called(self, word: str) -> list[str]:
        return self.census.authors_by_word.get(word, [])

    def count_records(self, spans: Sequence[TimeSpan] | None = None) -> int:
        return self.census.record_count if spans is None else self.census.count_records(spans)

    def load_named(self, kind: NameKind, names: Iterable[str]) -> None:
        self.loader.load_tagged(tag_of(kind, name) for name in names)

    def load_first(
        self, focus: Focus, count: int | None, *, oldest_first: bool | None = None, passes: Test | None = None
    ) -> None:
        def counts(records: Ints) -> Mask:
            return self.shows(records) & (passes(records) if passes else True)

        self.loader.load_first(counts, focus, count, oldest_first=oldest_first)

    def load_around(self, records: Ints) -> None:
        self.loader.load_around(self, records)

    def narrowed(self, slots: Ints, focus: Focus) -> "PartialView":
        is_shown = np.zeros(len(self.is_shown), bool)
        is_shown[slots] = True
        return replace(self, is_shown=is_shown, focus=focus)

    def search(
        self, index: Index, query: Sparse | Vector, limit: int | None, floor: float | None, *, exact: bool
    ) -> ScoredPoints:
        """Qdrant's filter lets some points pass that aren't visible, so it is asked for more until enough are."""
        asked = limit or _MOST_AT_FIRST
        while True:
            found = self.searches.find(query, self.focus, asked, floor, exact)
            self.loader.load_tagged(point for point, _ in found)
            numbers = self.part.point_numbers
            known = [(numbers[point], score) for point, score in found if point in numbers]
            slots, _ = self.slots_at(np.array([number for number, _ in known], np.intp))
            if not isinstance(query, dict):
                slots = slots[self.has_vector(slots)]
            visible = set(self.point[slots].tolist())
            hits = [(number, score) for number, score in known if number in visible]
            if len(found) < asked or (limit and len(hits) >= limit):
                return hits[:limit]
            asked *= GROWTH
