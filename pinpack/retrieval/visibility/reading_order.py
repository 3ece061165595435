"""The records of all threads in reading order: thread by thread, and within one by time and `seq`."""

import numpy as np

from pinpack.core.times import DAY_MICROS
from pinpack.retrieval.visibility.columns import Ints, Mask, Table, distinct, ranges

_PAUSE_MICROS = DAY_MICROS // 8
_SLOW_PAUSE_MICROS = 7 * DAY_MICROS
SLOW_KINDS = ("mail", "ticket")
"""A conversation of these kinds goes on after a longer pause."""


def longest_pause(is_slow: Mask) -> Ints:
    return np.where(is_slow, _SLOW_PAUSE_MICROS, _PAUSE_MICROS)


class ReadingOrder:
    """The order is cut into stretches, at pauses that end a burst for every caller. So no burst spans two stretches.

    Writes mostly go to recent threads, which stand at the end. Only what follows the first new record is moved.
    """

    def __init__(self, records: Table) -> None:
        """`records` is the catalog's table. Its column `place` is kept here."""
        self._records = records
        self.places = Table(record="i4", sort_key="S12")
        self.stretches = Table(first_place="i4")
        self.threads = Table(is_slow="?")

    def add(self, new: Ints, is_slow: Mask) -> None:
        """`new` are records with a thread, and `is_slow` says which of them are of a slow kind."""
        thread = self._records["thread"][new]
        self.threads.append(is_slow=np.zeros(max(thread.max() + 1 - self.threads.size, 0), bool))
        turns_slow = thread[is_slow & ~self.threads["is_slow"][thread]]
        self.threads["is_slow"][turns_slow] = True

        sort_keys = _sort_keys(thread, self._records["time"][new])
        order = np.argsort(sort_keys, kind="stable")
        at = np.searchsorted(self.places["sort_key"], sort_keys[order], "right")
        first = int(at[0])
        if len(turns_slow):
            first = min(first, self._span_of(int(turns_slow.min())).start)
        moved = np.insert(self.places["record"][first:], at - first, new[order])
        moved_keys = np.insert(self.places["sort_key"][first:], at - first, sort_keys[order])
        self.places.cut(first)
        self.places.append(record=moved, sort_key=moved_keys)
        self._records["place"][moved] = np.arange(first, self.places.size)
        self._cut_into_stretches(first, at + np.arange(len(at)), again_for_all=len(turns_slow) > 0)

    def around(self, records: Ints) -> Ints:
        """All the records of the stretches that these lie in, in reading order. Those without a thread come last."""
        place = self._records["place"][records]
        firsts = self.stretches["first_place"]
        stretches = distinct(np.searchsorted(firsts, place[place >= 0], "right")) - 1
        ends = np.where(stretches + 1 < len(firsts), firsts.take(stretches + 1, mode="clip"), self.places.size)
        in_threads = self.places["record"][ranges(firsts[stretches], ends)]
        return np.concatenate([in_threads, distinct(records[place < 0])])

    def of_thread(self, thread: int) -> Ints:
        return self.places["record"][self._span_of(thread)]

    def _span_of(self, thread: int) -> slice:
        bounds = _sort_keys(np.array([thread, thread + 1]), np.full(2, -(2**62)))
        return slice(*np.searchsorted(self.places["sort_key"], bounds).tolist())

    def _cut_into_stretches(self, first: int, new_places: Ints, *, again_for_all: bool) -> None:
        """Bring the stretches from the place `first` on up to date."""
        firsts = self.stretches["first_place"]
        kept = int(np.searchsorted(firsts, np.int32(first)))
        if again_for_all:
            doubtful: Ints = np.arange(first, self.places.size)
        else:
            # A new record never lengthens a pause. So a stretch can begin only where one did, or at a new record.
            old_places = new_places - np.arange(len(new_places))
            shifted = firsts[kept:] + np.searchsorted(old_places, firsts[kept:], "right")
            doubtful = distinct(np.concatenate([shifted, new_places]))
        record = self.places["record"][doubtful]
        previous = self.places["record"][doubtful - 1]
        thread = self._records["thread"]
        pause = self._records["time"][record] - self._records["time"][previous]
        is_long = pause > longest_pause(self.threads["is_slow"][thread[record]])
        begins = (doubtful == 0) | (thread[record] != thread[previous]) | is_long
        self.stretches.cut(kept)
        self.stretches.append(first_place=doubtful[begins])


def _sort_keys(thread: Ints, time: Ints) -> Ints:
    """Positive big-endian numbers compare as their bytes do, so one sorted array of strings keeps the order."""
    keys = np.empty(len(thread), [("thread", ">i4"), ("time", ">i8")])
    keys["thread"] = thread
    keys["time"] = time + 2**62
    return keys.view("S12")
