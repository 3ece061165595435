"""What happens to the keys that a pass didn't meet: they are retired, or at least get their root's readers."""

from collections.abc import Sequence

from pinpack.core.access import named_readers
from pinpack.core.records import EVERYONE
from pinpack.core.sessions import is_transcript_title
from pinpack.ledger.append import Appender
from pinpack.ledger.rows import RecordRow, dump_readers, is_private
from pinpack.ledger.sync import file_keys
from pinpack.ledger.sync.event_logs import settle_by_lines
from pinpack.ledger.sync.protocol import FileFinished
from pinpack.ledger.sync.roots import places_around, places_by_path, readers_of
from pinpack.ledger.versions import current_row


def retire_missing_keys(appender: Appender, roots: Sequence[str], deleted_paths: Sequence[str]) -> set[str]:
    """Make the records follow what has left the files under `roots`. Return the keys whose current version went."""
    transaction = appender.transaction
    file_keys.forget_files(transaction, deleted_paths)
    missing = file_keys.take_missing(transaction, roots, deleted_paths)
    for key in missing.edited_keys:
        settle_by_lines(appender, key, file_keys.present_lines(transaction, key), may_add_readers=True)

    places = places_by_path(transaction)
    removed = set()
    for key, path in missing.keys_and_paths:
        if _settle_missing_key(appender, key, path, readers_of(places, path)):
            removed.add(key)
    return removed


def _settle_missing_key(appender: Appender, key: str, path: str, root_readers: file_keys.Readers) -> bool:
    """One file has lost `key`, or a line of it. Return whether that takes the key's current version away."""
    transaction = appender.transaction
    other_paths = file_keys.paths_mirroring(transaction, key)
    if other_paths:
        # The copies in those files may differ from the stored one, so the next ingest reads them again.
        file_keys.clear_stamps(transaction, other_paths)
        return False

    lines = file_keys.present_lines(transaction, key)
    if lines:
        # The deleted line stays in the key's history, where those whom it didn't name must not find it.
        return settle_by_lines(appender, key, lines, may_add_readers=False)

    current = current_row(transaction, key)
    if current is None or current.mode == "write":  # A direct write has taken the key over.
        return False
    readers = _readers_after_leaving(current, root_readers)
    was_live = current.outcome != "retired"
    # Coding agents delete their transcripts after some weeks, and what was said in them is still worth knowing.
    if was_live and is_transcript_title(current.title) and not file_keys.is_known(transaction, path):
        if readers != current.readers:
            appender.repeat(current._replace(readers=readers))
        return False
    if was_live or readers != current.readers:
        appender.retire(current, readers)
    return was_live


def _readers_after_leaving(current: RecordRow, root_readers: file_keys.Readers) -> str | None:
    """A key that no file has can still be read, so it follows the readers of its root. A line keeps its own."""
    keeps_its_own = is_private(current) or (current.mode != "mirror" and current.readers is not None)
    if keeps_its_own or named_readers(root_readers) is None:
        return current.readers
    return dump_readers(root_readers)


def restrict_unread_keys(appender: Appender, finished: FileFinished) -> None:
    """Give the root's readers to the keys that an incomplete pass didn't reach, so that no failure leaves them open."""
    transaction = appender.transaction
    path = finished.file.path
    places = places_by_path(transaction)
    readers = readers_of(places, path)
    if readers is None or EVERYONE in readers:
        return
    root_readers = dump_readers(readers)
    participants_read = any(place.participants_read for place in places_around(places, path))

    for key in file_keys.keys_not_met(transaction, path, pass_id=finished.reading):
        current = current_row(transaction, key)
        if current is None or current.outcome != "won" or current.mode == "write" or is_private(current):
            continue
        is_in_several_files = len({copy.path for copy in file_keys.copies_of(transaction, key)}) > 1
        # A log's line, a private channel, a mail's participants and other files bring readers of their own.
        has_own_readers = current.mode == "log" or current.kind == "message" or participants_read or is_in_several_files
        if current.readers is None or (not has_own_readers and current.readers != root_readers):
            appender.repeat(current._replace(readers=root_readers, keeper=""))
