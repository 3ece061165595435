"""Finding the records that ranking asks for. When one is new to the catalog, ranking starts again."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import product

import numpy as np

from pinpack.core.key_patterns import parts_in_matches
from pinpack.core.rules import AccessLabel
from pinpack.core.times import LAST_MICROS
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.postings import Span, postings_by_time, postings_in, postings_of
from pinpack.retrieval.cluster.census import Census
from pinpack.retrieval.cluster.partial_catalog import PartialCatalog
from pinpack.retrieval.cluster.tags import tag_of
from pinpack.retrieval.query import Query
from pinpack.retrieval.visibility.columns import Ints
from pinpack.retrieval.visibility.reading_order import SLOW_KINDS, longest_pause
from pinpack.retrieval.visibility.view import Focus, Test, TimeSpan, View

# If too few of the records that were found are visible, this many times as many are looked for.
GROWTH = 4


class Outgrown(Exception):
    """The catalog has gained records, so every view of it is out of date."""


class Loader:
    """It serves one query, and remembers what it has looked up."""

    def __init__(self, transaction: Transaction, part: PartialCatalog, census: Census, query: Query) -> None:
        self._transaction = transaction
        self._part = part
        self._census = census
        self._filters = query.filters
        self._loaded_tags: set[int] = set()
        self._surrounded_seqs: set[int] = set()
        self._first_of = cache(self._find_first)
        patterns = [parts_in_matches(pattern) for pattern in query.filters.keys or ()]
        tags_of_each = tuple(tuple(tag_of("part", part) for part in parts) for parts in patterns)
        self.parts = tags_of_each if all(patterns) else ()
        """Every key that passes the filter has all the tags of one of these, if there are any."""

    def load_tagged(self, tags: Iterable[int]) -> None:
        """All the current records that have one of these tags."""
        new = set(tags) - self._loaded_tags
        self._loaded_tags |= new
        self._add(posting.seq for posting in postings_of(self._transaction, new) if posting.gate in self._census.labels)

    def load_first(self, counts: Test, focus: Focus, count: int | None, *, oldest_first: bool | None) -> None:
        gates = frozenset(self.gates_in(focus))
        spans = [Span(tag, *times) for tag, times in product(self._tags_for(focus, gates), self.times_in(focus))]
        limit = count
        while spans:
            found = {span: self._first_of(span, gates, limit, oldest_first) for span in spans}
            self._add(seq for seqs in found.values() for seq in seqs)
            if limit is None or count is None:
                return
            shown = {span: counts(self._part.records_at(seqs)).sum() for span, seqs in found.items()}
            spans = [span for span in spans if len(found[span]) >= limit and shown[span] < count]
            limit *= GROWTH

    def load_around(self, view: View, records: Ints) -> None:
        """The records of their threads, as far as a chain of short pauses reaches."""
        catalog = view.catalog
        slow_sources = self._census.sources_with(SLOW_KINDS)
        pause_by_tag = {}
        frontier = {}
        for record in records[catalog.records["thread"][records] >= 0].tolist():
            source, thread = catalog.threads.values[catalog.records["thread"][record]]
            tag = tag_of("thread", source, thread)
            pause_by_tag[tag] = int(longest_pause(np.array(source in slow_sources)))
            frontier[int(catalog.records["seq"][record])] = tag, int(catalog.records["time"][record])
        found: set[int] = set()
        while frontier := {seq: place for seq, place in frontier.items() if seq not in self._surrounded_seqs}:
            self._surrounded_seqs.update(frontier)
            found.update(frontier)
            spans = _joined(Span(tag, at - pause_by_tag[tag], at + pause_by_tag[tag]) for tag, at in frontier.values())
            near = [posting for posting in postings_in(self._transaction, spans) if posting.gate in self._census.shown]
            frontier = {posting.seq: (posting.tag, posting.time) for posting in near}
        self._add(found)

    def gates_in(self, focus: Focus) -> set[int]:
        def is_in_focus(label: AccessLabel) -> bool:
            fields = (label.author, focus.authors), (label.kind, focus.kinds), (label.source, focus.sources)
            return all(wanted is None or value in wanted for value, wanted in fields)

        return self._census.gates_where(is_in_focus, self._census.shown)

    def times_in(self, focus: Focus) -> list[TimeSpan]:
        since = -LAST_MICROS if self._filters.since is None else self._filters.since
        until = LAST_MICROS if self._filters.until is None else self._filters.until
        spans = [(max(first, since), min(last, until)) for first, last in focus.times or [(since, until)]]
        return [(first, last) for first, last in spans if first <= last]

    def _tags_for(self, focus: Focus, gates: Collection[int]) -> set[int]:
        """Tags of which every record in focus has one, and few others do."""
        labels = [self._census.labels[gate] for gate in gates]
        if not labels:
            return set()
        if focus.thread:
            return {tag_of("thread", *focus.thread)}
        if self.parts:
            return {tags[-1] for tags in self.parts}
        if focus.authors or self._filters.authors:
            return {tag_of("author", label.author) for label in labels}
        return {tag_of("kind", label.kind) for label in labels}

    def _find_first(self, span: Span, gates: frozenset[int], limit: int | None, oldest_first: bool | None) -> list[int]:
        """If the order matters, all the records that tie with the last are taken too."""
        seqs: list[int] = []
        last_time = None
        for posting in postings_by_time(self._transaction, span, oldest_first=bool(oldest_first)):
            is_full = limit is not None and len(seqs) >= limit
            if is_full and (oldest_first is None or posting.time != last_time):
                break
            if posting.gate in gates:
                seqs.append(posting.seq)
                last_time = posting.time
        return seqs

    def _add(self, seqs: Iterable[int]) -> None:
        if self._part.add(seqs):
            raise Outgrown


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and joined[-1].tag == span.tag and joined[-1].last >= span.first:
            joined[-1] = joined[-1]._replace(last=max(joined[-1].last, span.last))
        else:
            joined.append(span)
    return joined
