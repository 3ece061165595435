"""The ledger's numbers in memory, as arrays. They decide which chunks a search may see, and which are neighbours."""

import numpy as np

from pinpack.core.filters import FIELD_FILTERS
from pinpack.core.links import DEFINITION, KEY, NEEDS, REPLACES
from pinpack.core.rules import AccessLabel
from pinpack.ledger.index_feed import ChunkColumns, EchoColumns, Growth, LinkColumns, RecordColumns
from pinpack.ledger.rows import LATEST, load_readers
from pinpack.retrieval.visibility.columns import Ints, Mask, Numbering, Table
from pinpack.retrieval.visibility.files import FileIndex
from pinpack.retrieval.visibility.key_matches import KeyMatches

WON, LOST, RETIRED, CONTESTED = range(4)
_OUTCOMES = {"won": WON, "lost": LOST, "retired": RETIRED, "contested": CONTESTED}


class Catalog:
    """A record is known here by its row in `records`, and a chunk by its row in `chunks`. Rows are only ever added."""

    def __init__(self) -> None:
        self.head_seq = 0
        self.last_point = 0
        self.records = Table(
            seq="i8",
            time="i8",
            valid_until="i8",
            key="i4",
            profile="i4",  # All that decides access to the record, but for its key.
            thread="i4",
            outcome="i1",
            lost_by_policy="?",  # The version lost, and would have lost whatever its time.
            trust="i1",
            scope="i4",  # The run of a scratch record, or -1.
            **dict.fromkeys(FIELD_FILTERS.values(), "i4"),
        )
        self.chunks = Table(record="i4", position="i4", point="i4", tokens="i4", line="i4", quoted="?", traits="i1")
        self.points = Table(facet="i4")
        """The row is the point's id. An id that no chunk uses has the facet -1."""
        self.echoes = Table(chunk="i4", original="i4")
        """Each chunk that only quotes a mail, with that mail's record."""
        self.links = Table(record="i4", relation="i1", name="i4", position="i4")
        self.needs = Table(record="i4", key="i4")
        self.replacements = Table(record="i4", key="i4")
        self.order: Ints = np.empty(0, np.int32)
        """All chunks in reading order: thread by thread, and within one by time, `seq` and position."""
        self._order_keys = np.empty(0, "S24")

        self.keys = Numbering[str]()
        self.field_values = {field: Numbering[str]() for field in FIELD_FILTERS.values()}
        self.authors = self.field_values["author"]
        self.sources = self.field_values["source"]
        self.kinds = self.field_values["kind"]
        self.key_matches = KeyMatches(self.records, self.keys.values, self.sources.values)
        self.scopes = Numbering[str | None]()
        self.facets = Numbering[int]()
        self.relations = Numbering[str]()
        self.link_names = Numbering[str]()
        self.definition_links: dict[str, list[tuple[str, str]]] = {}
        """For the name of a definition, each link name that stands for it, with the path of its file."""
        self._files = FileIndex()
        self._threads = Numbering[tuple[str, str]]()
        self._profiles = Numbering[tuple[str, str, str, str | None, str, bool]]()

    def key_of(self, record: int) -> str:
        key: str = self.keys.values[self.records["key"][record]]
        return key

    def label(self, record: int) -> AccessLabel:
        source, kind, author, readers, keeper, quarantined = self._profiles.values[self.records["profile"][record]]
        return AccessLabel(self.key_of(record), source, kind, author, load_readers(readers), keeper, quarantined)

    def file_index(self) -> FileIndex:
        """It is brought up to date when it is asked for, so a store without code never pays for it."""
        first = self._files.records.size
        keys = [self.keys.values[key] for key in self.records["key"][first:].tolist()]
        kinds = [self.kinds.values[kind] for kind in self.records["kind"][first:].tolist()]
        self._files.extend(keys, kinds)
        return self._files

    def latest_of_each_key(self, among: Mask) -> Ints:
        """For each key, the last of its records in `among`, or -1."""
        latest = np.full(len(self.keys.values), -1, np.intp)
        chosen = np.flatnonzero(among)
        np.maximum.at(latest, self.records["key"][chosen], chosen)
        return latest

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

    def _add_records(self, new: RecordColumns) -> None:
        is_quarantined = [mode == "quarantined" for mode in new.mode]
        profiles = zip(new.source, new.kind, new.author, new.readers, new.keeper, is_quarantined, strict=True)
        verdicts = zip(new.outcome, new.reason, strict=True)
        kinds_and_runs = zip(new.kind, new.run, strict=True)
        fields = {field: values.number_all(getattr(new, field)) for field, values in self.field_values.items()}
        self.records.append(
            seq=new.seq,
            time=new.time,
            valid_until=[LATEST if expiry is None else expiry for expiry in new.valid_until],
            key=self.keys.number_all(new.key),
            profile=self._profiles.number_all(profiles),
            thread=self._number_threads(new),
            outcome=[_OUTCOMES[outcome] for outcome in new.outcome],
            lost_by_policy=[outcome == "lost" and reason != "older" for outcome, reason in verdicts],
            trust=new.trust,
            scope=[self.scopes.number(run) if kind == "scratch" else -1 for kind, run in kinds_and_runs],
            **fields,
        )

    def _number_threads(self, new: RecordColumns) -> list[int]:
        """A record outside any thread is a thread of its own, with a negative number."""
        rows = enumerate(zip(new.source, new.thread, strict=True), self.records.size)
        return [
            -1 - row if thread is None else self._threads.number((source, thread)) for row, (source, thread) in rows
        ]

    def _add_chunks(self, new: ChunkColumns) -> None:
        first = self.chunks.size
        record = self._records_at(new.seq)
        self.last_point = max(self.last_point, int(new.point.max()))
        self.chunks.append(
            record=record,
            position=new.position,
            point=new.point,
            tokens=new.tokens,
            line=new.line,
            quoted=new.quoted,
            traits=new.traits,
        )
        self.points.append(facet=np.full(self.last_point + 1 - self.points.size, -1))
        self.points["facet"][new.point] = self.facets.number_all(new.facet.tolist())
        self._insert_in_order(np.arange(first, self.chunks.size), record)

    def _insert_in_order(self, chunks: Ints, records: Ints) -> None:
        # Positive big-endian numbers compare as their bytes do, so one sorted array of strings keeps the order.
        thread = self.records["thread"][records].astype(np.int64) + 2**31
        time = self.records["time"][records] + 2**62
        keys = np.stack((thread, time, chunks), axis=1).astype(">i8").view("S24").ravel()
        by_key = np.argsort(keys)
        places = np.searchsorted(self._order_keys, keys[by_key])
        self._order_keys = np.insert(self._order_keys, places, keys[by_key])
        self.order = np.insert(self.order, places, chunks[by_key])

    def _add_echoes(self, new: EchoColumns) -> None:
        first_chunk = np.searchsorted(self.chunks["record"], self._records_at(new.seq))
        self.echoes.append(chunk=first_chunk + new.position, original=self._records_at(new.original))

    def _add_links(self, new: LinkColumns) -> None:
        record = self._records_at(np.array(new.seq))
        known_names = len(self.link_names.values)
        self.links.append(
            record=record,
            relation=self.relations.number_all(new.relation),
            name=self.link_names.number_all(new.name),
            position=new.position,
        )
        for link in self.link_names.values[known_names:]:
            if link.startswith(DEFINITION):
                name, _, path = link.removeprefix(DEFINITION).partition(":")
                self.definition_links.setdefault(name, []).append((link, path))
        for table, wanted in ((self.needs, NEEDS), (self.replacements, REPLACES)):
            rows = [row for row, relation in enumerate(new.relation) if relation == wanted]
            keys = [self.keys.number(new.name[row].removeprefix(KEY)) for row in rows]
            table.append(record=record[rows], key=keys)

    def _records_at(self, seqs: Ints) -> Ints:
        return np.searchsorted(self.records["seq"], seqs).astype(np.int32)
