"""The files that ingest has read (the table `files`), and the keys that each contains (the table `holdings`).

A row of `holdings` is in one of three states, which its column `reading` tells:

- present: the column has the id of the last pass that met the key in the file.
- `MISSING`: the file no longer has the key, and the key's record has yet to follow.
- `FORMER`: the record has followed. The row stays, so that a line which returns is recognised, and so that new
  readers of a root reach the keys that have left it.

Its column `line` has the fingerprint of a log's line, `NO_LINE` or `READERS_EDITED`.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pinpack.ledger.db.protocol import Transaction, execute_in, select_number
from pinpack.ledger.rows import load_readers
from pinpack.ledger.sync.protocol import FileFinished, Holding, KnownFile
from pinpack.ledger.sync.roots import is_within

MISSING = ""
FORMER = "former"

NO_LINE = b""
"""The `line` of a mirror, which has one version in a file."""
READERS_EDITED = b"readers"
"""The `line` of a row that is only a reminder: a line's readers were edited, so the key must be settled again."""

# The states are literals and not parameters, so that the database can use its partial index on missing rows.
_IS_MISSING = f"reading = '{MISSING}'"
_IS_PRESENT = f"reading NOT IN ('{MISSING}', '{FORMER}')"

WITHIN = "(path = ? OR (path >= ? AND path < ?))"
"""The condition that a row is at or below a path. `bounds_of` gives its parameters."""

Readers = tuple[str, ...] | None


class Copy(NamedTuple):
    """A key as one file has it."""

    path: str
    pass_id: str
    readers: str | None
    """As stored, in JSON."""
    revised_micros: int
    """When the item says that it was last revised. 0 if it doesn't say."""


class Missing(NamedTuple):
    """The work that the passes of an ingest have left for its end. Both lists are sorted."""

    keys_and_paths: list[tuple[str, str]]
    """Each key that has left a file, wholly or with some of its lines, and the path of that file."""
    edited_keys: list[str]
    """The other keys that have a line whose readers were edited."""


def known_files(transaction: Transaction) -> list[KnownFile]:
    rows = transaction.execute("SELECT path, key, stamp, records FROM files").fetchall()
    return [KnownFile(*row) for row in rows]


def bounds_of(path: str) -> tuple[str, str, str]:
    """The values for `WITHIN`. "0" is the character after the slash."""
    return path, f"{path.rstrip('/')}/", f"{path.rstrip('/')}0"


def records_under(transaction: Transaction, root: str) -> int:
    sql = f"SELECT count(DISTINCT key) FROM holdings WHERE {WITHIN} AND {_IS_PRESENT}"
    return select_number(transaction, sql, *bounds_of(root))


def former_keys(transaction: Transaction, root: str) -> dict[str, str]:
    """The keys that have left the items under `root`, each with an item that had it."""
    sql = f"SELECT key, path FROM holdings WHERE {WITHIN} AND NOT {_IS_PRESENT}"
    return dict(transaction.execute(sql, bounds_of(root)).fetchall())


def is_known(transaction: Transaction, path: str) -> bool:
    return transaction.execute("SELECT 1 FROM files WHERE path = ?", (path,)).fetchone() is not None


def finish_pass(transaction: Transaction, finished: FileFinished) -> None:
    """Save the file's stamp. After a complete pass, the keys that it didn't meet become missing."""
    file = finished.file
    if finished.whole:
        sql = f"UPDATE holdings SET reading = '{MISSING}' WHERE path = ? AND reading != ? AND {_IS_PRESENT}"
        transaction.execute(sql, (file.path, finished.reading))
    transaction.execute(
        "INSERT INTO files VALUES (?, ?, ?, ?) ON CONFLICT (path) DO UPDATE "
        "SET key = excluded.key, stamp = excluded.stamp, records = excluded.records",
        (file.path, file.key, file.stamp, file.records),
    )


def clear_stamps(transaction: Transaction, paths: Iterable[str]) -> None:
    """Make the next ingest read these files, even if they look unchanged."""
    transaction.executemany("UPDATE files SET stamp = '' WHERE path = ?", [(path,) for path in paths])


def clear_stamps_for_key(transaction: Transaction, key: str) -> None:
    """Make the next ingest read every file that has or had `key`."""
    transaction.execute("UPDATE files SET stamp = '' WHERE path IN (SELECT path FROM holdings WHERE key = ?)", (key,))


def forget_files(transaction: Transaction, paths: Iterable[str]) -> None:
    """Forget files that were deleted. All their keys become missing."""
    rows = [(path,) for path in paths]
    transaction.executemany("DELETE FROM files WHERE path = ?", rows)
    transaction.executemany(f"UPDATE holdings SET reading = '{MISSING}' WHERE path = ?", rows)


def forget_erased_keys(transaction: Transaction, keys: Collection[str]) -> None:
    """Forget those of the keys and their lines that have no record now, and their files, which are then read as new."""
    has_no_record = (
        "key IN ({}) AND "
        "NOT EXISTS (SELECT 1 FROM records r WHERE r.key = holdings.key AND (length(line) = 0 OR fingerprint = line))"
    )
    listed = list(keys)
    execute_in(
        transaction, f"DELETE FROM files WHERE path IN (SELECT path FROM holdings WHERE {has_no_record})", listed
    )
    execute_in(transaction, f"DELETE FROM holdings WHERE {has_no_record}", listed)


def note_holding(
    transaction: Transaction, holding: Holding, readers: str | None = None, revised_micros: int = 0
) -> None:
    transaction.execute(
        "INSERT INTO holdings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (path, key, line) DO UPDATE "
        "SET reading = excluded.reading, readers = excluded.readers, revised = excluded.revised",
        (holding.path, holding.key, holding.line, holding.reading, readers, revised_micros),
    )


def note_readers_edited(transaction: Transaction, holding: Holding) -> None:
    """Leave a reminder to settle the key's readers at the end of the ingest, when all its lines are known."""
    note_holding(transaction, replace(holding, line=READERS_EDITED, reading=MISSING))


def take_missing(transaction: Transaction, roots: Sequence[str], deleted_paths: Iterable[str]) -> Missing:
    """Return what is missing under `roots` or from the deleted files, and note it as dealt with.

    Missing rows elsewhere are left alone, since they belong to another ingest, which may still be running.
    """
    deleted = set(deleted_paths)
    keys_and_paths = set()
    reminders = []
    for key, path, line in transaction.execute(f"SELECT key, path, line FROM holdings WHERE {_IS_MISSING}").fetchall():
        is_ours = path in deleted or any(is_within(path, root) for root in roots)
        if not is_ours:
            continue
        if line == READERS_EDITED:
            reminders.append((key, path, line))
        else:
            keys_and_paths.add((key, path))

    edited_keys = {key for key, _, _ in reminders} - {key for key, _ in keys_and_paths}
    missing = Missing(sorted(keys_and_paths), sorted(edited_keys))
    transaction.executemany("DELETE FROM holdings WHERE key = ? AND path = ? AND line = ?", reminders)
    sql = f"UPDATE holdings SET reading = '{FORMER}' WHERE key = ? AND path = ? AND {_IS_MISSING}"
    transaction.executemany(sql, missing.keys_and_paths)
    return missing


def reopen_former_keys(transaction: Transaction, root: str) -> None:
    """Make the keys that have left `root` missing again, so that the end of the ingest gives them its new readers."""
    sql = f"UPDATE holdings SET reading = '{MISSING}' WHERE reading = ? AND {WITHIN}"
    transaction.execute(sql, (FORMER, *bounds_of(root)))


def copies_of(transaction: Transaction, key: str) -> list[Copy]:
    """The key in each file that has it now."""
    sql = f"SELECT path, reading, readers, revised FROM holdings WHERE key = ? AND {_IS_PRESENT}"
    return [Copy(*row) for row in transaction.execute(sql, (key,)).fetchall()]


def rival_copies(copies: Sequence[Copy], path: str, pass_id: str) -> list[Copy]:
    """The copies in other files, and earlier in this pass. What an earlier pass found in this file is no rival."""
    return [copy for copy in copies if copy.path != path or copy.pass_id == pass_id]


def paths_mirroring(transaction: Transaction, key: str) -> list[str]:
    """The files that have `key` now, other than logs."""
    sql = f"SELECT path FROM holdings WHERE key = ? AND line = ? AND {_IS_PRESENT}"
    return [path for (path,) in transaction.execute(sql, (key, NO_LINE)).fetchall()]


def present_lines(transaction: Transaction, key: str) -> dict[bytes, Readers]:
    """The lines that logs have for `key` now, by fingerprint, each with the readers that it names."""
    sql = f"SELECT line, readers FROM holdings WHERE key = ? AND {_IS_PRESENT} ORDER BY path"
    return {line: load_readers(readers) for line, readers in transaction.execute(sql, (key,)).fetchall()}


def sightings_of_line(transaction: Transaction, key: str, line: bytes) -> list[tuple[str, str | None]]:
    """For each log that has or had the line: the state of its row, and the stored readers that the line named."""
    sql = "SELECT reading, readers FROM holdings WHERE key = ? AND line = ?"
    return transaction.execute(sql, (key, line)).fetchall()


def keys_not_met(transaction: Transaction, path: str, pass_id: str) -> list[str]:
    """The keys that the file is known to have, and that this pass didn't meet."""
    sql = f"SELECT DISTINCT key FROM holdings WHERE path = ? AND reading != ? AND {_IS_PRESENT}"
    return [key for (key,) in transaction.execute(sql, (path, pass_id)).fetchall()]
