"""Storing a mirror: the copy of a page, a mail or a ticket that is kept elsewhere.

Several files may have the same key, as two mailboxes have one mail. Only one of those copies becomes the record.
"""

from collections.abc import Sequence
from dataclasses import replace

from pinpack.core.records import EVERYONE, Draft, Entry
from pinpack.core.times import to_micros
from pinpack.ledger.append import Appender, fingerprint_of
from pinpack.ledger.rows import dump_readers, is_private, load_readers, same_readers, text_of
from pinpack.ledger.sync.file_keys import Copy, copies_of, note_holding, rival_copies
from pinpack.ledger.sync.late_links import note_late_links
from pinpack.ledger.sync.protocol import Change, Holding
from pinpack.ledger.sync.tombstones import find_tombstone, was_dropped
from pinpack.ledger.versions import current_row, unless_retired


def store_mirror(appender: Appender, holding: Holding, entry: Entry) -> Change:
    """Note that the file has the key, and append the entry unless it is stored already or another copy counts."""
    transaction = appender.transaction
    draft = entry.draft
    key = holding.key
    current = current_row(transaction, key)
    live = unless_retired(current)
    tombstone = None if current else find_tombstone(transaction, key)
    copies = copies_of(transaction, key) if current or tombstone else []

    revised_micros = to_micros(draft.revised) if draft.revised else 0
    note_holding(transaction, holding, dump_readers(draft.readers), revised_micros)
    is_outranked = _is_outranked(holding, revised_micros, copies)

    if tombstone:
        if is_outranked or was_dropped(transaction, key, fingerprint_of(draft)):
            return "unchanged"
        draft = tombstone.lend_readers(draft)
    if live and draft.readers is None and is_private(live):
        draft = replace(draft, readers=(EVERYONE,))  # The original is no longer private.
    if live:
        draft = _with_readers_of_other_files(draft, holding.path, copies)
        if same_readers(draft.readers, live):
            if live.fingerprint == fingerprint_of(draft):
                note_late_links(appender, live, draft.links)
                return "unchanged"
            if is_outranked:
                return "unchanged" if text_of(transaction, live.seq) == draft.text else "passed over"

    if not appender.append_unless_retry(replace(entry, draft=draft)):
        return "unchanged"
    return "updated" if live else "added"


def _is_outranked(holding: Holding, revised_micros: int, copies: Sequence[Copy]) -> bool:
    """Whether another copy counts instead of this one.

    Copies may differ, as a mail that was sent differs from the one that a list delivered. The copy that was revised
    last counts. Among equals the first counts: by path, and then by position in the file.
    """
    rank = (-revised_micros, holding.path)
    rivals = rival_copies(copies, holding.path, holding.reading)
    return any((-rival.revised_micros, rival.path) <= rank for rival in rivals)


def _with_readers_of_other_files(draft: Draft, path: str, copies: Sequence[Copy]) -> Draft:
    """A mail that is in two people's mailboxes is for both of them."""
    if draft.readers is None:
        return draft
    readers = set(draft.readers)
    for copy in copies:
        if copy.path != path:
            readers.update(load_readers(copy.readers) or ())
    return replace(draft, readers=tuple(sorted(readers)))
