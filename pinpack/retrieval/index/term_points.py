"""The points that have each term, for the terms that were asked for last.

IDF must count only what the caller may read. Qdrant can count within a filter, but it goes through all of the filter's
points to do so, in every search. A term's own points are far fewer, and the same for all callers.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pinpack.retrieval.index.protocol import Point

_MOST_BYTES = 64_000_000
_BYTES_PER_TERM = 200


class TermPoints:
    def __init__(self, fetch: Callable[[int], list[int]]) -> None:
        """`fetch` gives all the points that have a term."""
        self._fetch = fetch
        self._points: OrderedDict[int, NDArray[np.int32]] = OrderedDict()
        self._bytes = 0

    def count(self, term: int, has: NDArray[np.bool_]) -> int:
        """How many points have the term, of those that `has` marks."""
        if term not in self._points:
            self._points[term] = np.sort(np.array(self._fetch(term), np.int32))
            self._bytes += _BYTES_PER_TERM + self._points[term].nbytes
        self._points.move_to_end(term)
        points = self._points[term]
        while self._bytes > _MOST_BYTES:
            _, dropped = self._points.popitem(last=False)
            self._bytes -= _BYTES_PER_TERM + dropped.nbytes
        return int(np.count_nonzero(has[points[: points.searchsorted(np.int32(len(has)))]]))

    def add(self, new: Sequence[Point]) -> None:
        """These points have been added to the index, after all others."""
        added = defaultdict(list)
        for point in new:
            for term in filter(self._points.__contains__, point.sparse):
                added[term].append(point.id)
        for term, points in added.items():
            more = np.array(points, np.int32)
            self._points[term] = np.concatenate([self._points[term], more])
            self._bytes += more.nbytes
