"""The postings and the tallies of some records. They depend on nothing but the ledger, so a change is a difference."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pinpack.core.times import DAY_MICROS, from_micros
from pinpack.ledger.postings import FIRST_YEAR_SPAN, Posting, Tally
from pinpack.ledger.rows import LATEST
from pinpack.retrieval.cluster.gates import Gate, GateMaker, Moment, id_of
from pinpack.retrieval.cluster.partial_catalog import PartialCatalog
from pinpack.retrieval.cluster.tags import EXPIRY, tags_of

# The measures of a tally.
IN_FORCE = "in force"
RECORDS = "records"
"""Records that have a chunk to show. Only these are also counted by the day."""
CHUNKS = "chunks"
PROGRAM_CHUNKS = "program chunks"


@dataclass(slots=True)
class Derived:
    postings: set[Posting] = field(default_factory=set)
    amounts: Counter[Tally] = field(default_factory=Counter)
    gates: dict[int, Gate] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Change:
    removed: set[Posting]
    added: set[Posting]
    amounts: dict[Tally, int]
    gates: dict[int, Gate]


def change_between(
    part: PartialCatalog, seqs: Iterable[int], before: Moment, after: Moment, patterns: Sequence[str]
) -> Change:
    """`seqs` must have every record that the two moments see differently."""
    records = part.records_at(seqs).tolist()
    old, new = (_derive(part, records, moment, patterns) for moment in (before, after))
    new.amounts.subtract(old.amounts)
    return Change(old.postings - new.postings, new.postings - old.postings, new.amounts, old.gates | new.gates)


def _derive(part: PartialCatalog, records: list[int], moment: Moment, patterns: Sequence[str]) -> Derived:
    catalog = part.catalog
    gate_maker = GateMaker(catalog, moment, patterns)
    derived = Derived()
    for record in records:
        seq, valid_until = (int(catalog.records[column][record]) for column in ("seq", "valid_until"))
        if seq <= moment.seq and valid_until < LATEST:
            derived.postings.add(Posting(EXPIRY, valid_until, seq, 0))
        gate = gate_maker.of_record(record)
        if gate:
            _add_record(derived, part, record, gate, gate_maker)
    return derived


def _add_record(derived: Derived, part: PartialCatalog, record: int, gate: Gate, gate_maker: GateMaker) -> None:
    catalog = part.catalog
    columns = ("seq", "time", "first_slot", "end_slot")
    seq, time, first_slot, end_slot = (int(catalog.records[column][record]) for column in columns)
    year = FIRST_YEAR_SPAN + from_micros(time).year
    chunk_gates = {slot: gate_maker.of_chunk(slot, gate) for slot in range(first_slot, end_slot)}
    derived.gates |= {id_of(each): each for each in (gate, *chunk_gates.values())}

    derived.postings.update(Posting(tag, time, seq, id_of(gate)) for tag in tags_of(catalog, record))
    derived.amounts[Tally(year, id_of(gate), IN_FORCE)] += 1
    for slot, chunk_gate in chunk_gates.items():
        point = part.point_ids[catalog.chunks["point"][slot]]
        derived.postings.add(Posting(point, time, seq, id_of(chunk_gate)))
        derived.amounts[Tally(year, id_of(chunk_gate), CHUNKS)] += 1
    if catalog.file_index().records["is_program"][record]:
        derived.amounts[Tally(year, id_of(gate), PROGRAM_CHUNKS)] += len(chunk_gates)
    if chunk_gates:
        widest = min(chunk_gates.values(), key=lambda each: len(each.unless))
        derived.amounts.update(Tally(span, id_of(widest), RECORDS) for span in (year, time // DAY_MICROS))
