"""What one caller may see of the whole store at one snapshot: the gates, the counts, and the filters for Qdrant.

The tables are a little behind the snapshot, or ahead of it. The records in between are *unsettled*: they are loaded,
the counts are corrected by them, and their points are listed by id.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Set

from pinpack.core.filters import Filters, fields_pass
from pinpack.core.rules import AccessLabel
from pinpack.core.times import DAY_MICROS
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.index_feed import last_point
from pinpack.ledger.postings import FIRST_YEAR_SPAN, Tally, gate_counts_of, read_gates, read_tallies, stale_points
from pinpack.ledger.rows import LATEST
from pinpack.retrieval.cluster.derivation import CHUNKS, PROGRAM_CHUNKS, RECORDS, Change
from pinpack.retrieval.cluster.gates import Gatekeeper, decoded
from pinpack.retrieval.index.server_filters import Selection
from pinpack.retrieval.text.parse_query import words_for
from pinpack.retrieval.visibility.files import FILE_KINDS
from pinpack.retrieval.visibility.repositories import is_repository
from pinpack.retrieval.visibility.view import TimeSpan


class Census:
    def __init__(
        self, transaction: Transaction, keeper: Gatekeeper, filters: Filters, change: Change, points: Set[int]
    ) -> None:
        """`change` leads from the tables to the snapshot, and `points` are those of the unsettled records."""
        self._transaction = transaction
        self._change = change
        self._amounts = Counter(read_tallies(transaction, FIRST_YEAR_SPAN, LATEST))
        stored = read_gates(transaction, {tally.gate for tally in self._amounts})
        gates = {number: decoded(gate) for number, gate in stored.items()} | change.gates
        changes_by_year = {tally: amount for tally, amount in change.amounts.items() if tally.span >= FIRST_YEAR_SPAN}
        self._amounts.update(changes_by_year)

        self.labels = {number: gate.own.access for number, gate in gates.items() if keeper.passes(gate)}
        """The gates that the caller passes, each with the label of its records."""
        passing = self.gates_where(lambda label: fields_pass(label, filters), self.labels)
        self.shown = {number for number in passing if keeper.has_weight(gates[number])}
        """Those whose records also have a weight, and pass the filters on labels."""

        self._last_point = last_point(transaction)
        self._listed_points = {*points, *stale_points(transaction, LATEST)}
        self._postings_by_point_and_gate = Counter(gate_counts_of(transaction, self._listed_points))
        self._postings_by_point_and_gate.subtract((posting.tag, posting.gate) for posting in change.removed)
        self._postings_by_point_and_gate.update((posting.tag, posting.gate) for posting in change.added)

        counted = list(self._counts(RECORDS, self.shown))
        self.record_count = sum(amount for _, _, amount in counted)
        self.chunk_count = sum(amount for _, _, amount in self._counts(CHUNKS, self.shown))
        self.years = {year for _, year, _ in counted}
        self.authors_by_word: dict[str, list[str]] = defaultdict(list)
        for author in sorted({label.author for label, _, _ in counted}):
            for word in words_for(author):
                self.authors_by_word[word].append(author)
        self.repository_sources = self._repository_sources()

    def gates_where(self, is_wanted: Callable[[AccessLabel], bool], among: Collection[int]) -> set[int]:
        return {number for number in among if is_wanted(self.labels[number])}

    def sources_with(self, kinds: Collection[str]) -> set[str]:
        return {label.source for label, _, _ in self._counts(CHUNKS, self.labels) if label.kind in kinds}

    def count_records(self, spans: Collection[TimeSpan]) -> int:
        """The spans are of whole days, and may overlap."""
        amounts: dict[Tally, int] = {}
        day_ranges = [range(first // DAY_MICROS, last // DAY_MICROS + 1) for first, last in spans]
        for days in day_ranges:
            amounts |= read_tallies(self._transaction, days.start, days.stop - 1)
        changed = [each for each in self._change.amounts.items() if any(each[0].span in days for days in day_ranges)]
        return sum(amount for tally, amount in [*amounts.items(), *changed] if tally.gate in self.shown)

    def selection(self, gates: Collection[int]) -> Selection:
        """Exactly the points that have a chunk behind one of these gates."""
        counts = self._postings_by_point_and_gate
        plus = {point for (point, gate), count in counts.items() if count and point > 0 and gate in gates}
        without = self._listed_points - plus
        return Selection(tuple(sorted(gates)), self._last_point, without=frozenset(without), plus=frozenset(plus))

    def _counts(self, measure: str, gates: Collection[int]) -> Iterator[tuple[AccessLabel, int, int]]:
        """Each label and year, with its amount."""
        for tally, amount in self._amounts.items():
            if amount and tally.measure == measure and tally.gate in gates:
                yield self.labels[tally.gate], tally.span - FIRST_YEAR_SPAN, amount

    def _repository_sources(self) -> set[str]:
        file_chunks: Counter[str] = Counter()
        program_chunks: Counter[str] = Counter()
        for measure, by_source in ((CHUNKS, file_chunks), (PROGRAM_CHUNKS, program_chunks)):
            for label, _, amount in self._counts(measure, self.labels):
                if label.kind in FILE_KINDS:
                    by_source[label.source] += amount
        return {source for source in program_chunks if is_repository(file_chunks[source], program_chunks[source])}
