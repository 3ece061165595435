"""A view: the chunks that one caller may recall at one snapshot. Searches and ranking see nothing else."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from pinpack.core.times import DAY_MICROS, from_micros
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.errors import index_call
from pinpack.retrieval.index.protocol import Corpus, Index, PointFilter, ScoredPoints
from pinpack.retrieval.text.terms import Sparse
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask, distinct, is_among, rows_with
from pinpack.retrieval.visibility.point_filter import filter_for
from pinpack.retrieval.visibility.readable import Access
from pinpack.retrieval.visibility.repositories import Repositories

TimeSpan = tuple[int, int]
"""The first and the last moment, in microseconds."""
Test = Callable[[Ints], Mask]
"""Says which of some records pass."""
NameKind = Literal["author", "definition", "expiry", "folded", "kind", "link", "part", "role", "stem", "thread"]
"""The kinds of names by which records are looked up. `cluster/tags.py` says which names a record has."""


class Focus(NamedTuple):
    """Some of the visible records. A field that is None leaves none out."""

    authors: frozenset[str] | None = None
    times: tuple[TimeSpan, ...] | None = None
    kinds: tuple[str, ...] | None = None
    sources: frozenset[str] | None = None
    thread: tuple[str, str] | None = None
    """With its source first."""


@dataclass(frozen=True, eq=False)
class View:
    """A view never changes, and callers with the same rights share it. Its masks run over the catalog's rows.

    On a Qdrant server the catalog has only a part of the store. So before ranking looks for records other than those
    that a search has found, it calls one of the `load` methods. Here they have nothing to do.
    """

    catalog: Catalog
    access: Access
    current: Mask
    """For each record, whether it is readable and current, whatever the filters."""
    visible: Mask
    """For each record, whether it has a visible chunk."""
    counted: Mask
    """As `visible`, but ignoring the filters on keys, metadata and times. A query's names and dates refer to these."""
    is_shown: Mask
    """For each slot, whether its chunk is visible."""
    size: int
    """How many chunks are visible."""
    embedded: int
    """How many of them have a vector."""
    embedded_records: int
    """The records before this one have their vectors."""
    urgent_records: Ints
    """So have these later ones, which are in order."""
    records_by_author: Ints
    records_by_day: Ints
    """These two count the `counted` records, by the catalog's numbers for authors and days."""
    repositories: Repositories | None
    lexical: PointFilter
    dense: PointFilter
    corpus: Corpus
    """What BM25 takes its statistics from: all that is readable and current, whatever the filters."""

    @property
    def record(self) -> Ints:
        """For each slot, its record."""
        return self.catalog.chunks["record"]

    @property
    def point(self) -> Ints:
        """For each slot, its point."""
        return self.catalog.chunks["point"]

    @property
    def vector_share(self) -> float:
        return self.embedded / self.size if self.size else 1.0

    @cached_property
    def sources_with_commits(self) -> Mask:
        commits = self.records_with("kind", self.catalog.kinds.numbers_of(["commit"]), among=self.current)
        return np.bincount(self.catalog.records["source"][commits], minlength=len(self.catalog.sources.values)) > 0

    @property
    def day_starts(self) -> Ints:
        """For each entry of `records_by_day`, the first moment of its day."""
        return np.array(self.catalog.days.values[: len(self.records_by_day)], np.int64) * DAY_MICROS

    @property
    def years(self) -> range:
        times = self.day_starts[self.records_by_day > 0]
        ends = (times.min(), times.max()) if len(times) else ()
        return years_between([from_micros(int(end)).year for end in ends])

    @property
    def may_have_links(self) -> bool:
        return self.catalog.links.size > 0

    def count_records(self, spans: Sequence[TimeSpan] | None = None) -> int:
        """How many `counted` records there are in all, or in these spans of whole days."""
        if spans is None:
            return int(self.records_by_day.sum())
        firsts, lasts = np.array(spans).T[:, :, None]
        day_starts = self.day_starts
        is_in_a_span = ((firsts <= day_starts) & (day_starts <= lasts)).any(axis=0)
        return int(self.records_by_day[is_in_a_span].sum())

    def load_named(self, kind: NameKind, names: Iterable[str]) -> None:
        """All the current records that go by one of these names."""

    def load_first(
        self, focus: Focus, count: int | None, *, oldest_first: bool | None = None, passes: Test | None = None
    ) -> None:
        """At least the newest or the oldest `count` records in focus that pass. Without an order, any will do."""

    def load_around(self, records: Ints) -> None:
        """All the visible records of the bursts that these are in."""

    def search(
        self, index: Index, query: Sparse | Vector, limit: int | None, floor: float | None, *, exact: bool
    ) -> ScoredPoints:
        """The best of the visible points that score above `floor`."""
        among = self.lexical if isinstance(query, dict) else self.dense
        with index_call():
            return index.search(query, among, self.corpus, limit or self.size, floor, exact=exact)

    def count_having(self, index: Index, terms: Collection[int]) -> dict[int, int]:
        """For each term, how many of the readable and current points have it."""
        with index_call():
            return index.count_having(terms, self.corpus)

    def authors_called(self, word: str) -> list[str]:
        """The authors of `counted` records whom this word can stand for."""
        counts = self.records_by_author
        numbers = self.catalog.authors_by_word.get(word, ())
        return [self.catalog.authors.values[number] for number in numbers if number < len(counts) and counts[number]]

    def shows(self, records: Ints) -> Mask:
        """Whether each record is visible. Those that are newer than the view are not."""
        is_known = records < len(self.visible)
        is_known[is_known] = self.visible[records[is_known]]
        return is_known

    def has_vector(self, slots: Ints) -> Mask:
        records = self.record[slots]
        return (records < self.embedded_records) | is_among(records, self.urgent_records)

    def records_with(self, column: str, numbers: list[int] | Ints, among: Mask | None = None) -> Ints:
        """The visible records, or those `among`, that have one of these numbers in a column of the catalog."""
        records = rows_with(self.catalog.records[column][: len(self.visible)], np.asarray(numbers, np.intp))
        return records[(self.visible if among is None else among)[records]]

    def slots_at(self, points: Ints) -> tuple[Ints, Ints]:
        """The visible slots of these points, in order, and for each its place in `points`."""
        slots = np.sort(self.catalog.slots_at(points))
        slots = slots[(slots >= 0) & (slots < len(self.is_shown))]
        slots = slots[self.is_shown[slots]]
        by_id = np.argsort(points)
        return slots, by_id[np.searchsorted(points[by_id], self.point[slots])]

    def slots_of(self, records: Ints | int) -> Ints:
        """The visible slots of a record, or of several."""
        slots = self.catalog.slots_of(np.atleast_1d(records))
        return slots[self.is_shown[slots]]

    def first_slots(self, records: Ints) -> Ints:
        """The first visible slot of each of these visible records."""
        first_slots: Ints = self.catalog.records["first_slot"][records].astype(np.intp)
        for at in np.flatnonzero(~self.is_shown[first_slots]).tolist():  # A mail may begin with a quote.
            first_slots[at] = self.slots_of(records[at])[0]
        return first_slots

    def tokens_of(self, records: Ints) -> Ints:
        """The tokens in the visible chunks of each of these visible records."""
        each_once = distinct(records)
        slots = self.slots_of(each_once)
        starts = np.searchsorted(self.record[slots], each_once)
        tokens: Ints = np.add.reduceat(self.of_chunks("tokens", slots), starts)
        return tokens[np.searchsorted(each_once, records)]

    def shows_the_same(self, other: "View") -> bool:
        """Whether BM25 gives the same in both. A write after the snapshot makes a new view, which seldom differs."""
        return self is other or (
            self.catalog is other.catalog
            and _marks_the_same(self.is_shown, other.is_shown)
            and _marks_the_same(self.current, other.current)
        )

    def embedded_up_to(self, covered_seq: int, urgent_seqs: list[int], is_in_index: Callable[[Ints], Mask]) -> "View":
        """The view in which only the records up to `covered_seq`, and the urgent ones, have vectors.

        `is_in_index` says which points have a vector in the index by now.
        """
        embedded_records = self.catalog.records_up_to(covered_seq)
        if embedded_records >= len(self.visible):
            return self
        urgent_records = np.searchsorted(self.catalog.records["seq"], urgent_seqs)
        view = replace(self, embedded_records=embedded_records, urgent_records=urgent_records)
        first_slot = int(self.catalog.records["first_slot"][embedded_records])
        later = first_slot + np.flatnonzero(self.is_shown[first_slot:])
        waiting = later[~view.has_vector(later)]
        view = replace(view, embedded=self.size - len(waiting))
        if not view.embedded:
            return view

        # A vector that came after the snapshot is left out, unless an earlier chunk has the same point.
        points = self.point[waiting]
        points = distinct(points[is_in_index(points)])
        slots, _ = view.slots_at(points)
        embedded_points = np.sort(self.point[slots[view.has_vector(slots)]])
        too_new = frozenset(points[~is_among(points, embedded_points)].tolist())
        if not too_new:
            return view
        lexical = self.lexical
        return replace(view, dense=replace(lexical, without=lexical.without | too_new, plus=lexical.plus - too_new))

    def narrowed(self, slots: Ints, focus: Focus) -> "View":
        """The view whose searches find only these slots, those in focus. BM25 keeps the whole's statistics."""
        is_shown = np.zeros(len(self.is_shown), bool)
        is_shown[slots] = True
        embedded = slots[self.has_vector(slots)]
        lexical = filter_for(self.catalog, self.point[slots])
        dense = lexical if len(embedded) == len(slots) else filter_for(self.catalog, self.point[embedded])
        return replace(self, is_shown=is_shown, size=len(slots), embedded=len(embedded), lexical=lexical, dense=dense)

    def of_records(self, column: str, slots: Ints) -> Ints:
        return self.catalog.records[column][self.record[slots]]

    def of_chunks(self, column: str, slots: Ints) -> Ints:
        return self.catalog.chunks[column][slots]

    def best(self, slots: Ints, scores: Floats, count: int) -> Ints:
        """Indexes into `slots`, best first. Ties go to the newer, then by key: never by the order of loading."""
        among = np.arange(len(slots))
        if len(slots) > count:
            among = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        position = self.of_chunks("position", slots[among])
        time = self.of_records("time", slots[among])
        order = np.lexsort((position, -time, -scores[among]))
        among = among[order]

        # Keys are compared only where score and time are equal, which is rare.
        ties_with_next = (np.diff(time[order]) == 0) & (np.diff(scores[among]) == 0)
        edges = np.flatnonzero(np.diff(np.concatenate([[0], ties_with_next, [0]])))
        for first, last in edges.reshape(-1, 2).tolist():
            tied = among[first : last + 1]
            keys = [self.catalog.keys.values[key] for key in self.of_records("key", slots[tied]).tolist()]
            tied[:] = tied[sorted(range(len(tied)), key=keys.__getitem__)]
        return among[:count]


def years_between(years: Collection[int]) -> range:
    return range(min(years), max(years) + 1) if years else range(0)


def _marks_the_same(mask: Mask, other: Mask) -> bool:
    shorter, longer = sorted((mask, other), key=len)
    return np.array_equal(shorter, longer[: len(shorter)]) and not longer[len(shorter) :].any()
