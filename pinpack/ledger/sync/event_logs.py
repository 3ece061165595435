"""Storing the lines of a log, and settling a key again when its lines are deleted or given other readers.

Each line is a write, so a log holds a key's earlier versions too. A line is known by its fingerprint, which
leaves its readers out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pinpack.core.records import Entry
from pinpack.ledger.append import UNKNOWN_AUTHOR, Appender
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import RecordRow, dump_readers, load_readers, same_readers, stored_readers
from pinpack.ledger.sync.file_keys import FORMER, Readers, note_holding, note_readers_edited, sightings_of_line
from pinpack.ledger.sync.protocol import Change, Holding
from pinpack.ledger.sync.tombstones import find_tombstone, was_dropped
from pinpack.ledger.versions import current_row, resettle, rows_in_force, unless_retired, versions_of


class _Audience(NamedTuple):
    readers: Readers
    keeper: str


def store_line(appender: Appender, holding: Holding, entry: Entry) -> Change:
    """Note that the log has the line, and append it if it is new, has returned, or changes the key's readers."""
    transaction = appender.transaction
    draft = entry.draft
    key = holding.key
    current = current_row(transaction, key)
    live = unless_retired(current)
    tombstone = None if current else find_tombstone(transaction, key)

    readers = dump_readers(draft.readers)
    sightings = sightings_of_line(transaction, key, holding.line) if live else []
    has_returned = {state for state, _ in sightings} == {FORMER}
    has_new_readers = all(earlier_readers != readers for _, earlier_readers in sightings)
    note_holding(transaction, holding, readers)
    if sightings and has_new_readers:
        note_readers_edited(transaction, holding)

    if (current or tombstone) and was_dropped(transaction, key, holding.line):
        return "unchanged"
    if tombstone:
        draft = tombstone.lend_readers(draft)

    outcomes = _outcomes_of_line(transaction, key, holding.line) if current else []
    is_stored = bool(outcomes) and outcomes[-1] != "retired"
    if live and is_stored:
        if live.fingerprint == holding.line:
            must_append = has_new_readers and not same_readers(draft.readers, live)
        else:
            must_append = has_returned
        if not must_append:
            return "unchanged"
    if any(outcome != "retired" for outcome in outcomes):
        # The line met its conditions when it was first stored. Checked again, they would refuse or skip it.
        draft = replace(draft, idempotency_key=None, expect_version=None)

    if not appender.append_unless_retry(replace(entry, draft=draft)):
        return "unchanged"
    return "updated" if live else "added"


def _outcomes_of_line(transaction: Transaction, key: str, line: bytes) -> list[str]:
    """The outcome of each version that came from the line, in order, with the key's retirements between them."""
    sql = "SELECT outcome FROM records WHERE key = ? AND (fingerprint = ? OR outcome = 'retired') ORDER BY seq"
    return [outcome for (outcome,) in transaction.execute(sql, (key, line)).fetchall()]


def settle_by_lines(appender: Appender, key: str, lines: Mapping[bytes, Readers], *, may_add_readers: bool) -> bool:
    """Give the key the version and the readers that it would have if its logs had only ever had `lines`.

    Direct writes to the key still count. Return whether an older version, or none, took the current one's place.
    """
    versions = versions_of(appender.transaction, key)
    retired_seq = max((row.seq for row in versions if row.outcome == "retired"), default=0)
    in_force = [row for row in rows_in_force(versions) if row.seq > retired_seq]
    if not in_force:
        return False
    current = in_force[-1]

    since_retired = [row for row in versions if row.seq > retired_seq]
    remaining = [row for row in since_retired if row.mode == "write" or row.fingerprint in lines]
    if not remaining:
        appender.retire(current, current.readers)
        return True

    current_audience = _Audience(load_readers(current.readers), current.keeper)
    audience = _audience_of(appender, remaining, lines) or current_audience
    if not may_add_readers:
        audience = _narrowed(audience, current_audience)

    if all(row in remaining for row in in_force):
        if audience.readers == current_audience.readers:
            return False
        successors = in_force
    else:
        successors = rows_in_force(resettle(appender.transaction, appender.rules, remaining))
    for row in successors:
        appender.repeat(row._replace(readers=dump_readers(audience.readers), keeper=audience.keeper))
    # A successor that is no older comes from an edited line, which has been counted as updated already.
    return successors[-1].seq < current.seq


def _audience_of(appender: Appender, versions: Sequence[RecordRow], lines: Mapping[bytes, Readers]) -> _Audience | None:
    """The key's audience, had only these versions been written. None if no winner among them names readers."""
    # A line may have been stored several times. Only the first of those says when it was written.
    originals: dict[bytes | int, RecordRow] = {}
    for row in versions:
        originals.setdefault(row.fingerprint if row.mode == "log" else row.seq, row)
    # `resettle` decides only the versions after the last winner, so none may look like a winner.
    undecided = [row._replace(outcome="lost") for row in originals.values()]

    for row in reversed(resettle(appender.transaction, appender.rules, undecided)):
        if row.outcome != "won":
            continue
        if row.mode == "log":
            readers = lines[row.fingerprint]
            keeper = "" if row.author == UNKNOWN_AUTHOR else row.author
        else:
            readers = load_readers(row.readers)
            keeper = row.keeper
        if readers is not None:
            return _Audience(stored_readers(readers), keeper)
    return None


def _narrowed(audience: _Audience, limit: _Audience) -> _Audience:
    """The part of `audience` that is in `limit` too."""
    if limit.readers is None:
        return audience
    keeper = audience.keeper if audience.keeper == limit.keeper else ""
    if audience.readers is None:
        return _Audience(limit.readers, keeper)
    return _Audience(tuple(sorted(set(audience.readers) & set(limit.readers))), keeper)
