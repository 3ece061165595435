"""A view's records in reading order, and the bursts that they form: stretches of a thread without a long pause."""

from dataclasses import dataclass

import numpy as np

from pinpack.core.times import DAY_MICROS
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask

_PAUSE_MICROS = DAY_MICROS // 8
_SLOW_KINDS = ("mail", "ticket")
_SLOW_PAUSE_MICROS = 7 * DAY_MICROS


@dataclass(frozen=True, slots=True, eq=False)
class Threads:
    """A turn is a visible record's place in reading order."""

    turn_of: Ints
    """For each slot, its turn."""
    first_slot: Ints
    """For each turn, the slot of its first chunk. The next three also run over turns."""
    record: Ints
    tokens: Ints
    burst: Ints
    burst_start: Ints
    """The first turn of each burst, and then the number of turns."""


def threads_of(catalog: Catalog, record_of_slot: Ints, tokens_of_slot: Ints) -> Threads:
    begins_record = np.diff(record_of_slot, prepend=-1) != 0
    first_slot = np.flatnonzero(begins_record)
    record = record_of_slot[first_slot]
    begins_burst = _begins_burst(catalog, record)
    return Threads(
        turn_of=np.cumsum(begins_record, dtype=np.int32) - 1,
        first_slot=first_slot,
        record=record,
        tokens=np.add.reduceat(tokens_of_slot, first_slot),
        burst=np.cumsum(begins_burst, dtype=np.int32) - 1,
        burst_start=np.append(np.flatnonzero(begins_burst), len(record)),
    )


def _begins_burst(catalog: Catalog, record: Ints) -> Mask:
    thread = catalog.records["thread"][record]
    is_slow_kind = np.array([kind in _SLOW_KINDS for kind in catalog.kinds.values], bool)
    longest_pause = np.where(is_slow_kind[catalog.records["kind"][record]], _SLOW_PAUSE_MICROS, _PAUSE_MICROS)
    pause = np.diff(catalog.records["time"][record])
    begins = np.ones(len(record), bool)
    begins[1:] = (thread[1:] != thread[:-1]) | (pause > longest_pause[1:])
    return begins
