"""The ledger's numbers in memory, as arrays. They decide which chunks a search may see, and which are neighbours."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pinpack.core.filters import FIELD_FILTERS
from pinpack.core.links import DEFINITION, KEY, NEEDS, REPLACES, split_definition_link
from pinpack.core.reserved_keys import scope_of
from pinpack.core.rules import AccessLabel
from pinpack.core.times import DAY_MICROS
from pinpack.ledger.index_feed import ChunkColumns, EchoColumns, Growth, LinkColumns, RecordColumns
from pinpack.ledger.rows import LATEST, load_readers
from pinpack.retrieval.text.parse_query import words_for
from pinpack.retrieval.visibility.columns import Ints, Mask, Numbering, Table, is_among, ranges, rows_with
from pinpack.retrieval.visibility.files import FileIndex
from pinpack.retrieval.visibility.key_matches import KeyMatches
from pinpack.retrieval.visibility.metadata_matches import MetadataMatches
from pinpack.retrieval.visibility.reading_order import SLOW_KINDS, ReadingOrder

WON, LOST, RETIRED, CONTESTED, ERASED = range(5)
_OUTCOMES = {"won": WON, "lost": LOST, "retired": RETIRED, "contested": CONTESTED}
_NO_RECORD = 2**31 - 1


class Catalog:
    """A record is known here by its row in `records`, and a chunk by its slot, which is its row in `chunks`.

    Both are in the order of `seq`, and no row is ever taken out. An erased record keeps its row, and nobody reads it.
    """

    def __init__(self) -> None:
        self.head_seq = 0
        self.was_revised = False
        self.records = Table(
            seq="i8",
            time="i8",
            utc_offset="i2",
            day="i4",  # In UTC.
            valid_until="i8",
            key="i4",
            profile="i4",  # All that decides access to the record, but for its key.
            thread="i4",  # -1 outside any thread.
            place="i4",  # In the reading order, or -1.
            first_slot="i4",
            end_slot="i4",
            outcome="i1",
            lost_by_policy="?",  # The version lost, and would have lost whatever its time.
            trust="i1",
            scope="i4",  # The only run that recalls the record, or -1.
            metadata="i4",
            **dict.fromkeys(FIELD_FILTERS.values(), "i4"),
        )
        self.chunks = Table(record="i4", position="i4", point="i4", tokens="i4", line="i4", quoted="?", traits="i1")
        self.points = Table(facet="i4", first_slot="i4", is_shared="?")
        """The row is the point's id. An id that no chunk uses has the facet -1."""
        self.repeats = Table(slot="i4", point="i4")
        """Each chunk that shares its point with an earlier one."""
        self.echoes = Table(slot="i4", original="i4")
        """Each chunk that only quotes a mail, with that mail's record."""
        self.expiring = Table(record="i4")
        self.first_versions = Table(record="i4")
        """The row is the key."""
        self.links = Table(record="i4", relation="i1", name="i4", position="i4")
        self.needs = Table(record="i4", key="i4")
        self.replacements = Table(record="i4", key="i4")
        self.reading_order = ReadingOrder(self.records)

        self.keys = Numbering[str]()
        self.field_values = {field: Numbering[str]() for field in FIELD_FILTERS.values()}
        self.authors = self.field_values["author"]
        self.sources = self.field_values["source"]
        self.kinds = self.field_values["kind"]
        self.days = Numbering[int]()
        """Days are counted from 1970."""
        self.key_matches = KeyMatches(self.records, self.keys.values, self.sources.values)
        self.distinct_metadata = Numbering[str | None]()
        self.metadata_matches = MetadataMatches(self.distinct_metadata.values)
        self.scopes = Numbering[str | None]()
        self.facets = Numbering[int]()
        self.relations = Numbering[str]()
        self.link_names = Numbering[str]()
        self.definition_links: dict[str, list[tuple[str, str]]] = {}
        """For the name of a definition, each link name that stands for it, with the path of its file."""
        self.authors_by_word: dict[str, list[int]] = {}
        self._files = FileIndex()
        self.threads = Numbering[tuple[str, str]]()
        self._profiles = Numbering[tuple[str, str, str, str | None, str, bool]]()

    @property
    def last_point(self) -> int:
        return max(self.points.size - 1, 0)

    def key_of(self, record: int) -> str:
        key: str = self.keys.values[self.records["key"][record]]
        return key

    def label(self, record: int) -> AccessLabel:
        source, kind, author, readers, keeper, quarantined = self._profiles.values[self.records["profile"][record]]
        return AccessLabel(self.key_of(record), source, kind, author, load_readers(readers), keeper, quarantined)

    def is_of_kind(self, records: Ints, kinds: Collection[str]) -> Mask:
        is_wanted = np.array([kind in kinds for kind in self.kinds.values], bool)
        of_kind: Mask = is_wanted[self.records["kind"][records]]
        return of_kind

    def records_up_to(self, seq: int) -> int:
        """How many records there are up to this `seq`."""
        return int(np.searchsorted(self.records["seq"], seq, "right"))

    def versions_of(self, keys: Ints) -> Ints:
        """The records of these keys, in order."""
        first = int(self.first_versions["record"][keys].min(initial=self.records.size))
        return first + rows_with(self.records["key"][first:], keys)

    def slots_of(self, records: Ints) -> Ints:
        return ranges(self.records["first_slot"][records], self.records["end_slot"][records])

    def slots_at(self, points: Ints) -> Ints:
        """The slots of all the chunks that have one of these points."""
        repeats = rows_with(self.repeats["point"], points[self.points["is_shared"][points]])
        return np.concatenate([self.points["first_slot"][points], self.repeats["slot"][repeats]])

    def link_rows(self, record: int) -> range:
        """The rows of `links` that are this record's."""
        # With bounds of the column's own type, NumPy doesn't convert the whole column.
        first, end = np.searchsorted(self.links["record"], np.array([record, record + 1], np.int32))
        return range(first, end)

    def file_index(self) -> FileIndex:
        """It is brought up to date when it is asked for, so a store without code never pays for it."""
        kinds = self.records["kind"][self._files.records.size :]
        self._files.extend(kinds, self.kinds.values, self.key_of)
        return self._files

    def tables(self) -> dict[str, Table]:
        parts = vars(self) | vars(self.reading_order)
        return {name: part for name, part in parts.items() if isinstance(part, Table) and name != "_records"}

    def numberings(self) -> dict[str, Numbering[Any]]:
        named = {name: part for name, part in (vars(self) | self.field_values).items() if isinstance(part, Numbering)}
        return {name: part for name, part in named.items() if name not in ("authors", "sources", "kinds")}

    def index_names(self) -> None:
        """Call this once, after filling the tables and numberings of an empty catalog."""
        self._index_authors(0)
        self._index_definitions(0)

    def revise(self, seqs: list[int], remaining: Growth, deleted_points: Collection[int]) -> Ints:
        """Follow changes to the records of these `seq`. Those not in `remaining` are erased. Return their rows."""
        self.was_revised = True
        wanted = np.array(seqs, np.int64)
        rows = self._records_at(wanted[is_among(wanted, self.records["seq"])])
        self.records["outcome"][rows] = ERASED
        if remaining.records:
            self._replace_records(remaining.record_columns())
        link_tables = self.links, self.needs, self.replacements
        for table in link_tables:
            table.take(np.flatnonzero(~is_among(table["record"], rows)))
        if remaining.links:
            self._add_links(remaining.link_columns())
            for table in link_tables:
                table.take(np.argsort(table["record"], kind="stable"))
        self.points["facet"][[point for point in deleted_points if point < self.points.size]] = -1
        return rows

    def extend(self, growth: Growth, head_seq: int) -> None:
        if growth.records:
            self._add_records(growth.record_columns())
        if growth.chunks:
            self._add_chunks(growth.chunk_columns())
        if growth.echoes:
            self._add_echoes(growth.echo_columns())
        if growth.links:
            self._add_links(growth.link_columns())
        self.head_seq = head_seq

    def _replace_records(self, changed: RecordColumns) -> None:
        rows = self._records_at(np.array(changed.seq))
        for name, values in self._standing_of(changed).items():
            self.records[name][rows] = values

    def _standing_of(self, records: RecordColumns) -> dict[str, Sequence[int]]:
        """The columns that can change when another version of a record's key is deleted."""
        known_authors = len(self.authors.values)
        fields = {field: values.number_all(getattr(records, field)) for field, values in self.field_values.items()}
        self._index_authors(known_authors)
        is_quarantined = [mode == "quarantined" for mode in records.mode]
        labels = records.source, records.kind, records.author, records.readers, records.keeper, is_quarantined
        verdicts = zip(records.outcome, records.reason, strict=True)
        return fields | {
            "profile": self._profiles.number_all(zip(*labels, strict=True)),
            "outcome": [_OUTCOMES[outcome] for outcome in records.outcome],
            "lost_by_policy": [outcome == "lost" and reason != "older" for outcome, reason in verdicts],
        }

    def _add_records(self, new: RecordColumns) -> None:
        rows = np.arange(self.records.size, self.records.size + len(new.seq))
        scopes = map(scope_of, new.key, new.kind, new.run)
        threads = zip(new.source, new.thread, strict=True)
        no_slot_yet = np.full(len(rows), self.chunks.size)
        self.records.append(
            seq=new.seq,
            time=new.time,
            utc_offset=new.utc_offset,
            day=self.days.number_all([time // DAY_MICROS for time in new.time]),
            valid_until=[LATEST if expiry is None else expiry for expiry in new.valid_until],
            key=self._number_keys(new.key),
            thread=[-1 if thread is None else self.threads.number((source, thread)) for source, thread in threads],
            place=np.full(len(rows), -1),
            first_slot=no_slot_yet,
            end_slot=no_slot_yet,
            trust=new.trust,
            metadata=self.distinct_metadata.number_all(new.metadata),
            scope=[-1 if run is None else self.scopes.number(run) for run in scopes],
            **self._standing_of(new),
        )
        np.minimum.at(self.first_versions["record"], self.records["key"][rows], rows.astype(np.int32))
        self.expiring.append(record=rows[self.records["valid_until"][rows] < LATEST])
        in_threads = rows[self.records["thread"][rows] >= 0]
        if len(in_threads):
            self.reading_order.add(in_threads, self.is_of_kind(in_threads, SLOW_KINDS))

    def _number_keys(self, keys: Collection[str]) -> list[int]:
        numbers = self.keys.number_all(keys)
        self.first_versions.append(record=np.full(len(self.keys.values) - self.first_versions.size, _NO_RECORD))
        return numbers

    def _index_authors(self, first: int) -> None:
        for number, author in enumerate(self.authors.values[first:], first):
            for word in words_for(author):
                self.authors_by_word.setdefault(word, []).append(number)

    def _add_chunks(self, new: ChunkColumns) -> None:
        first_slot = self.chunks.size
        record = self._records_at(new.seq)
        self.chunks.append(
            record=record,
            position=new.position,
            point=new.point,
            tokens=new.tokens,
            line=new.line,
            quoted=new.quoted,
            traits=new.traits,
        )
        rows = np.arange(record[0], self.records.size)
        self.records["first_slot"][rows] = first_slot + np.searchsorted(record, rows)
        self.records["end_slot"][rows] = first_slot + np.searchsorted(record, rows, "right")
        self._add_points(np.arange(first_slot, self.chunks.size), new.point, new.facet)

    def _add_points(self, slots: Ints, point: Ints, facet: Ints) -> None:
        unused = np.full(max(point.max() + 1 - self.points.size, 0), -1)
        self.points.append(facet=unused, first_slot=unused, is_shared=np.zeros(len(unused), bool))
        points, first_at = np.unique(point, return_index=True)
        firsts = first_at[self.points["facet"][points] < 0]
        self.points["facet"][point[firsts]] = self.facets.number_all(facet[firsts].tolist())
        self.points["first_slot"][point[firsts]] = slots[firsts]
        is_repeat = self.points["first_slot"][point] != slots
        self.points["is_shared"][point[is_repeat]] = True
        self.repeats.append(slot=slots[is_repeat], point=point[is_repeat])

    def _add_echoes(self, new: EchoColumns) -> None:
        first_slot = self.records["first_slot"][self._records_at(new.seq)]
        self.echoes.append(slot=first_slot + new.position, original=self._records_at(new.original))

    def _add_links(self, new: LinkColumns) -> None:
        record = self._records_at(np.array(new.seq))
        known_names = len(self.link_names.values)
        self.links.append(
            record=record,
            relation=self.relations.number_all(new.relation),
            name=self.link_names.number_all(new.name),
            position=new.position,
        )
        self._index_definitions(known_names)
        for table, wanted in ((self.needs, NEEDS), (self.replacements, REPLACES)):
            rows = [row for row, relation in enumerate(new.relation) if relation == wanted]
            table.append(record=record[rows], key=self._number_keys([new.name[row].removeprefix(KEY) for row in rows]))

    def _index_definitions(self, first: int) -> None:
        for link in self.link_names.values[first:]:
            if link.startswith(DEFINITION):
                name, path = split_definition_link(link)
                self.definition_links.setdefault(name, []).append((link, path))

    def _records_at(self, seqs: Ints) -> Ints:
        return np.searchsorted(self.records["seq"], seqs).astype(np.int32)
