"""A view: the chunks that one caller may recall at one snapshot. Searches and ranking see nothing else."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinpack.core.times import from_micros
from pinpack.retrieval.index.protocol import PointFilter
from pinpack.retrieval.query import Query
from pinpack.retrieval.text.parse_query import Names, names_of
from pinpack.retrieval.visibility.bursts import Threads, threads_of
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask
from pinpack.retrieval.visibility.current import current_records
from pinpack.retrieval.visibility.point_filter import filter_for, passing_records
from pinpack.retrieval.visibility.readable import Access, readable_records
from pinpack.retrieval.visibility.repositories import Repositories, repositories_in

_MOST_YEARS = 40


@dataclass(frozen=True, eq=False)
class View:
    """Arrays run over the visible chunks in reading order. An index into them is a slot."""

    catalog: Catalog
    access: Access
    current: Mask
    """For each record of the catalog, whether it is readable and current, whatever the filters."""
    chunk: Ints
    record: Ints
    point: Ints
    has_vector: Mask
    lexical: PointFilter
    dense: PointFilter
    corpus: PointFilter
    """What BM25 takes its statistics from: all that is readable and current, whatever the filters."""

    @cached_property
    def vector_share(self) -> float:
        return float(self.has_vector.mean()) if len(self.chunk) else 1.0

    @cached_property
    def threads(self) -> Threads:
        return threads_of(self.catalog, self.record, self.catalog.chunks["tokens"][self.chunk])

    @cached_property
    def repositories(self) -> Repositories | None:
        return repositories_in(self.catalog, self.current, self.record)

    @cached_property
    def sources_with_commits(self) -> Mask:
        records = self.catalog.records
        is_commit = records["kind"][: len(self.current)] == self.catalog.kinds.numbers.get("commit", -1)
        commits = np.flatnonzero(self.current & is_commit)
        return np.bincount(records["source"][commits], minlength=len(self.catalog.sources.values)) > 0

    @cached_property
    def names(self) -> Names:
        present = np.flatnonzero(np.bincount(self.catalog.records["author"][self.record]))
        return names_of(self.catalog.authors.values[author] for author in present.tolist())

    @cached_property
    def years(self) -> range:
        times = self.catalog.records["time"][self.record]
        if not len(times):
            return range(0)
        first = from_micros(int(times.min())).year
        last = from_micros(int(times.max())).year
        return range(max(first, last - _MOST_YEARS), last + 1)

    @cached_property
    def _turn_of_record(self) -> Ints:
        turns = np.full(len(self.current), -1, np.int32)
        turns[self.threads.record] = np.arange(len(self.threads.record))
        return turns

    @cached_property
    def _slots_by_point(self) -> tuple[Ints, Ints]:
        """One slot of each point, or -1; and the other slots, of chunks that are alike and so share a point."""
        slots = np.arange(len(self.point), dtype=np.int32)
        slot_of_point = np.full(self.catalog.points.size, -1, np.int32)
        slot_of_point[self.point] = slots
        return slot_of_point, np.flatnonzero(slot_of_point[self.point] != slots)

    def slots_at(self, points: Ints) -> tuple[Ints, Ints]:
        """The slots of these points, in order, and for each its place in `points`."""
        slot_of_point, other_slots = self._slots_by_point
        by_id = np.argsort(points)
        nearest = np.minimum(np.searchsorted(points[by_id], self.point[other_slots]), len(points) - 1)
        is_wanted = points[by_id[nearest]] == self.point[other_slots]
        slots = np.concatenate([slot_of_point[points], other_slots[is_wanted]])
        places = np.concatenate([np.arange(len(points)), by_id[nearest[is_wanted]]])
        # A point that is not visible has the slot -1, which sorts first.
        in_order = np.argsort(slots)[np.count_nonzero(slots < 0) :]
        return slots[in_order], places[in_order]

    def shows_the_same(self, other: "View") -> bool:
        """Whether BM25 gives the same in both. A write after the snapshot makes a new view, and seldom another one."""
        return self is other or (
            self.catalog is other.catalog
            and np.array_equal(self.chunk, other.chunk)
            and np.array_equal(np.flatnonzero(self.current), np.flatnonzero(other.current))
        )

    def turns_of(self, records: Ints) -> Ints:
        """The place of each record in reading order, or -1 if it is not visible."""
        return self._turn_of_record[records]

    def slots_of(self, record: int) -> range:
        turn = self._turn_of_record[record]
        if turn < 0:
            return range(0)
        starts = self.threads.first_slot
        end = starts[turn + 1] if turn + 1 < len(starts) else len(self.chunk)
        return range(starts[turn], end)

    def embedded_up_to(self, covered_seq: int, vector_point: int) -> "View":
        """The view in which only records up to `covered_seq` have vectors."""
        if covered_seq >= self.catalog.head_seq:
            return self
        has_vector = self.record < np.searchsorted(self.catalog.records["seq"], covered_seq, "right")
        dense = self.lexical if has_vector.all() else filter_for(self.catalog, self.point[has_vector], vector_point)
        view = replace(self, has_vector=has_vector, dense=dense)
        # Embedding moves on with every batch, so the cached arrays that don't depend on it are shared.
        for name in ("threads", "repositories", "_turn_of_record", "_slots_by_point"):
            vars(view)[name] = getattr(self, name)
        return view

    def narrowed(self, slots: Ints) -> "View":
        """The view of these slots alone. BM25 keeps the statistics of the whole."""
        point = self.point[slots]
        has_vector = self.has_vector[slots]
        return replace(
            self,
            chunk=self.chunk[slots],
            record=self.record[slots],
            point=point,
            has_vector=has_vector,
            lexical=filter_for(self.catalog, point, self.catalog.last_point),
            dense=filter_for(self.catalog, point[has_vector], self.catalog.last_point),
        )

    def of_records(self, column: str, slots: Ints) -> Ints:
        return self.catalog.records[column][self.record[slots]]

    def of_chunks(self, column: str, slots: Ints) -> Ints:
        return self.catalog.chunks[column][self.chunk[slots]]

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


def build_view(catalog: Catalog, query: Query, then: Access, now: Access) -> View:
    """The view as it is once all is embedded. `then` is the access at the snapshot, and `now` that at the head."""
    chunks = catalog.chunks
    readable = readable_records(catalog, then, query.head_seq)
    if then.classes is not now.classes or query.head_seq < catalog.head_seq:
        readable &= readable_records(catalog, now, catalog.head_seq)
    current = current_records(catalog, readable, query.head_seq, query.instant_micros, query.filters.as_of)
    # Scratch of other runs is removed only after versions are settled, so that a version it replaced stays hidden.
    if catalog.scopes.values:
        current &= np.isin(catalog.records["scope"], [-1, catalog.scopes.numbers.get(query.run, -1)])

    # A quote of a mail is left out where the caller can read the mail itself.
    in_corpus = current[chunks["record"]]
    has_original = current[catalog.echoes["original"]]
    in_corpus[catalog.echoes["chunk"][has_original]] = False

    has_weight = (then.classes["weight"] > 0)[then.class_of]
    wanted = passing_records(catalog, query.filters) & has_weight
    visible = in_corpus if wanted.all() else in_corpus & wanted[chunks["record"]]
    chunk = catalog.order[visible[catalog.order]]
    point = chunks["point"][chunk]
    lexical = filter_for(catalog, point, catalog.last_point)
    corpus = lexical if visible is in_corpus else filter_for(catalog, chunks["point"][in_corpus], catalog.last_point)
    return View(
        catalog=catalog,
        access=then,
        current=current,
        chunk=chunk,
        record=chunks["record"][chunk],
        point=point,
        has_vector=np.ones(len(chunk), bool),
        lexical=lexical,
        dense=lexical,
        corpus=corpus,
    )
