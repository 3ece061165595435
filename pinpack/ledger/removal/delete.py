"""Deleting versions, so that their keys stay in order and nothing that belonged to them is left."""

from collections.abc import Collection

from pinpack.core.access import named_readers
from pinpack.core.links import KEY
from pinpack.core.rules import Rules
from pinpack.ledger.append import UNKNOWN_AUTHOR
from pinpack.ledger.db.protocol import Transaction, select_in
from pinpack.ledger.rows import COLUMNS, RecordRow
from pinpack.ledger.sync.file_keys import clear_stamps_for_key
from pinpack.ledger.versions import resettle, rows_in_force

# The order matters: a point is unused once its chunks are gone, and a vector once its points are.
_DELETE_ORPHANS = (
    "DELETE FROM chunks WHERE seq NOT IN (SELECT seq FROM records)",
    "DELETE FROM links WHERE seq NOT IN (SELECT seq FROM records)",
    "DELETE FROM late_links WHERE seq NOT IN (SELECT seq FROM records)",
    "DELETE FROM echoes WHERE seq NOT IN (SELECT seq FROM records) OR original NOT IN (SELECT seq FROM records)",
    "DELETE FROM extracted WHERE seq NOT IN (SELECT seq FROM records)",
    "DELETE FROM points WHERE id NOT IN (SELECT point FROM chunks)",
    "DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM points)",
)
# If the last points were deleted, their ids are given out again, and the new points must not look embedded.
_START_NEW_GENERATION = (
    "UPDATE store SET erasures = erasures + 1, "
    "embedded_point = (SELECT coalesce(max(id), 0) FROM points WHERE id <= embedded_point)"
)


def delete_versions(transaction: Transaction, rules: Rules, seqs: Collection[int]) -> list[str]:
    """Delete these versions with their chunks, links and vectors. Return the keys that have no version left."""
    deleted_seqs = set(seqs)
    deleted_keys = []
    for key, versions in _versions_by_key(transaction, deleted_seqs).items():
        # A version that retires a key has no text, and is not kept by itself.
        if all(row.seq in deleted_seqs or row.outcome == "retired" for row in versions):
            deleted_seqs.update(row.seq for row in versions)
            deleted_keys.append(key)
        elif any(row.seq in deleted_seqs for row in rows_in_force(versions)):
            current = rows_in_force(versions)[-1]
            if current.outcome == "retired" and current.seq in deleted_seqs:
                # Deleting the retirement would bring the key back, so only its details go.
                deleted_seqs.remove(current.seq)
                _anonymise(transaction, current.seq)
            _settle_remaining(transaction, rules, versions, deleted_seqs)

    transaction.executemany("DELETE FROM records WHERE seq = ?", [(seq,) for seq in deleted_seqs])
    transaction.executemany("DELETE FROM links WHERE name = ?", [(KEY + key,) for key in deleted_keys])
    for statement in _DELETE_ORPHANS:
        transaction.execute(statement)
    transaction.execute(_START_NEW_GENERATION)
    return deleted_keys


def _versions_by_key(transaction: Transaction, seqs: Collection[int]) -> dict[str, list[RecordRow]]:
    """All the versions, in order, of each key that has one of `seqs`."""
    keys = {key for (key,) in select_in(transaction, "SELECT key FROM records WHERE seq IN ({})", list(seqs))}
    sql = f"SELECT {COLUMNS} FROM records WHERE key IN ({{}}) ORDER BY seq"
    versions: dict[str, list[RecordRow]] = {}
    for values in select_in(transaction, sql, sorted(keys)):
        row = RecordRow._make(values)
        versions.setdefault(row.key, []).append(row)
    return versions


def _anonymise(transaction: Transaction, seq: int) -> None:
    sql = "UPDATE records SET author = ?, run = NULL, thread = NULL, title = NULL, url = NULL WHERE seq = ?"
    transaction.execute(sql, (UNKNOWN_AUTHOR, seq))


def _settle_remaining(
    transaction: Transaction, rules: Rules, versions: list[RecordRow], deleted_seqs: Collection[int]
) -> None:
    """Decide which of a key's remaining versions is current, without making the key more readable than it was."""
    remaining = [row for row in versions if row.seq not in deleted_seqs]
    settled = resettle(transaction, rules, remaining)
    changed = [new for new, old in zip(settled, remaining, strict=True) if new != old]
    sql = "UPDATE records SET outcome = ?, reason = ? WHERE seq = ?"
    transaction.executemany(sql, [(row.outcome, row.reason, row.seq) for row in changed])

    in_force = rows_in_force(settled)
    old_current = rows_in_force(versions)[-1]
    if not in_force or in_force[-1].seq == old_current.seq:
        return
    new_current = in_force[-1]
    sql = "UPDATE records SET readers = ?, keeper = ? WHERE seq = ?"
    transaction.execute(sql, (*_readers_and_keeper_after(old_current, new_current), new_current.seq))
    clear_stamps_for_key(transaction, new_current.key)


def _readers_and_keeper_after(erased: RecordRow, survivor: RecordRow) -> tuple[str | None, str]:
    """Erasing a version that let more callers in undoes that. Erasing a revocation doesn't undo it."""
    erased_names = named_readers(erased.label.readers)
    if erased_names is None:
        return survivor.readers, survivor.keeper
    own_names = named_readers(survivor.label.readers)
    was_widened = own_names is not None and own_names <= erased_names
    keeper = erased.keeper if erased.keeper == survivor.keeper else ""
    return survivor.readers if was_widened else erased.readers, keeper
