"""One search leg, BM25 or dense: from the index's points to the slots of a view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.index.protocol import Index, ScoredPoints
from pinpack.retrieval.text.terms import Sparse
from pinpack.retrieval.visibility.columns import Floats, Ints
from pinpack.retrieval.visibility.view import View

_DECIMALS = 5
# Two scores that are closer than this may be equal once they are rounded.
_TIE_MARGIN = 2 * 10.0**-_DECIMALS
_PAST_THE_LIMIT = 32


class Leg(NamedTuple):
    slots: Ints
    scores: Floats


NO_LEG = Leg(np.empty(0, np.intp), np.empty(0))


def is_approximate(index: Index, view: View) -> bool:
    """Whether dense search in `view` is approximate. Only what the caller sees counts towards the limit."""
    return view.size > index.exact_limit() and view.vector_share > 0 and index.can_approximate()


def search_leg(index: Index, view: View, query: Sparse | Vector, depth: int) -> Leg:
    """The best `depth` chunks, by slot. Which ones they are doesn't depend on the order of loading."""
    is_dense = not isinstance(query, dict)
    if not len(query) or not view.size or (is_dense and not view.vector_share):
        return NO_LEG
    found = _search_past_ties(index, view, query, depth)
    if not found:
        return NO_LEG

    points, point_scores = zip(*found, strict=True)
    slots, places = view.slots_at(np.array(points))
    scores = np.array(point_scores).round(_DECIMALS)[places]
    if is_dense:
        has_vector = view.has_vector(slots)
        slots, scores = slots[has_vector], scores[has_vector]
    return _cut(view, Leg(slots, scores), depth)


def _search_past_ties(index: Index, view: View, query: Sparse | Vector, depth: int) -> ScoredPoints:
    is_dense = not isinstance(query, dict)
    exact = not is_approximate(index, view)
    limit = depth + _PAST_THE_LIMIT
    found = view.search(index, query, limit, None, exact=exact)
    if len(found) < limit:
        return found
    _, last_wanted = found[depth - 1]
    _, last_found = found[-1]
    if last_wanted - last_found >= _TIE_MARGIN:
        return found
    # Qdrant cuts a tie in the order of insertion, so all of the tie is fetched. An approximate dense search could
    # miss a part of it.
    floor = last_wanted - _TIE_MARGIN
    return view.search(index, query, None, floor, exact=exact or is_dense)


def _cut(view: View, leg: Leg, depth: int) -> Leg:
    slots, scores = leg
    if len(slots) <= depth:
        return leg
    lowest = np.partition(scores, -depth)[-depth]
    keep = scores > lowest
    tied = np.flatnonzero(scores == lowest)
    places_left = depth - int(keep.sum())
    keep[tied[view.best(slots[tied], scores[tied], places_left)]] = True
    return Leg(slots[keep], scores[keep])


def best_scores(slots: Ints, legs: Sequence[Leg]) -> Floats:
    """For each of `slots`, its best score in `legs`."""
    scores = np.zeros(len(slots))
    for leg in legs:
        at = np.searchsorted(slots, leg.slots)
        scores[at] = np.maximum(scores[at], leg.scores)
    return scores
