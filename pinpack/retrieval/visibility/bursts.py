"""The visible records around some hits, and the bursts that they form: runs of a thread without a long pause."""

from dataclasses import dataclass

import numpy as np

from pinpack.retrieval.visibility.columns import Ints, Mask
from pinpack.retrieval.visibility.reading_order import SLOW_KINDS, longest_pause
from pinpack.retrieval.visibility.view import View


@dataclass(frozen=True, slots=True, eq=False)
class Bursts:
    """A turn is a record's place here. Within a burst, turns are in reading order."""

    record: Ints
    """For each turn, its record."""
    burst: Ints
    """For each turn, its burst."""
    burst_start: Ints
    """The first turn of each burst, and then the number of turns."""
    _turns_by_record: Ints

    def turns_of(self, records: Ints) -> Ints:
        return self._turns_by_record[np.searchsorted(self.record[self._turns_by_record], records)]


def bursts_around(view: View, records: Ints) -> Bursts:
    """The bursts that these visible records are in, whole."""
    near = view.catalog.reading_order.around(records)
    record = near[view.shows(near)]
    view.load_around(record)
    begins_burst = _begins_burst(view, record)
    return Bursts(
        record=record,
        burst=np.cumsum(begins_burst) - 1,
        burst_start=np.append(np.flatnonzero(begins_burst), len(record)),
        _turns_by_record=np.argsort(record, kind="stable"),
    )


def _begins_burst(view: View, record: Ints) -> Mask:
    catalog = view.catalog
    thread = catalog.records["thread"][record]
    pause = np.diff(catalog.records["time"][record])
    is_long = pause > longest_pause(catalog.is_of_kind(record[1:], SLOW_KINDS))
    begins = np.ones(len(record), bool)
    begins[1:] = (thread[1:] != thread[:-1]) | (thread[1:] < 0) | is_long
    return begins
