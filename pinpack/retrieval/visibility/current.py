"""Which readable records are in force at a given moment. This applies `core.visibility` to arrays."""

import numpy as np

from pinpack.core.visibility import Write, is_in_force, outdates
from pinpack.retrieval.visibility.catalog import CONTESTED, LOST, RETIRED, WON
from pinpack.retrieval.visibility.columns import Mask
from pinpack.retrieval.visibility.versions import Versions


def current_records(records: Versions, readable: Mask, head_seq: int, instant_micros: int, as_of: int | None) -> Mask:
    in_force = records_in_force(records, readable, head_seq, instant_micros, as_of)
    return in_force & ~_replaced_by_links(records, in_force)


def records_in_force(records: Versions, readable: Mask, head_seq: int, instant_micros: int, as_of: int | None) -> Mask:
    """The versions that hold within their own keys."""
    outcome = records["outcome"]
    if as_of is None:
        is_void = (outcome == LOST) | (outcome == RETIRED)
        settles = (records["seq"] <= head_seq) & ((outcome == WON) | (outcome == RETIRED))
        is_superseded = np.arange(len(outcome)) < records.latest_of_each_key(settles)[records.key]
    else:
        is_void = outcome == RETIRED
        had_happened = readable & (records["time"] <= as_of) & ~records["lost_by_policy"]
        is_superseded = ~_winners_among(records, had_happened)
    has_expired = records["valid_until"] <= (instant_micros if as_of is None else as_of)
    current: Mask = readable & is_in_force(is_void=is_void, is_superseded=is_superseded, has_expired=has_expired)
    return current


def _winners_among(records: Versions, entrants: Mask) -> Mask:
    """Settle each key again among these versions alone.

    A write that arrived late, and lost for that reason, is still what was true in its own time.
    """
    time = records["time"]
    key = records.key
    outcome = records["outcome"]
    entrants_of_key = np.bincount(key[entrants], minlength=records.key_count)
    has_rivals = entrants_of_key[key] > 1
    sides_of_key: dict[int, list[int]] = {}
    for record in np.flatnonzero(entrants & has_rivals).tolist():
        sides = sides_of_key.setdefault(key[record], [])
        if not sides or outcome[record] == CONTESTED:
            sides.append(record)
        elif outcome[record] != LOST or time[record] >= time[sides[-1]]:
            sides[:] = [record]
    wins: Mask = entrants & ~has_rivals
    wins[[record for sides in sides_of_key.values() for record in sides]] = True
    return wins


def _replaced_by_links(records: Versions, current: Mask) -> Mask:
    """The records that a current record of another key outdates by naming them in `replaces`."""
    replaced = np.zeros(len(current), bool)
    is_active = current[records.replacements.record]
    if not is_active.any():
        return replaced
    replacing_records = records.replacements.record[is_active]
    replaced_keys = records.replacements.key[is_active]

    sides_of_key: dict[int, list[int]] = {}
    for record in np.flatnonzero(current & np.isin(records.key, replaced_keys)).tolist():
        sides_of_key.setdefault(records.key[record], []).append(record)

    columns = [records[field] for field in Write._fields]

    def write_of(record: int) -> Write:
        return Write._make(column[record] for column in columns)

    for record, key in zip(replacing_records, replaced_keys, strict=True):
        sides = sides_of_key.get(key, [])
        if outdates(write_of(record), map(write_of, sides)):
            replaced[sides] = True
    return replaced
