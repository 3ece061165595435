"""Deleting versions, so that their keys stay in order and nothing that belonged to them is left."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pinpack.core.access import named_readers
from pinpack.core.links import KEY
from pinpack.core.rules import Rules
from pinpack.ledger.append import UNKNOWN_AUTHOR
from pinpack.ledger.db.protocol import Transaction, execute_in, select_in
from pinpack.ledger.generations import Revisions, start_generation
from pinpack.ledger.rows import COLUMNS, RecordRow
from pinpack.ledger.sync.file_keys import clear_stamps_for_key
from pinpack.ledger.versions import resettle, rows_in_force

_TABLES_BY_SEQ = ("records", "chunks", "links", "late_links", "echoes", "extracted", "urgent")
_UNUSED_POINTS = (
    "SELECT id, digest, length(text) FROM points "
    "WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE point = points.id) AND id IN ({})"
)
_UNUSED_VECTORS = "vectors WHERE NOT EXISTS (SELECT 1 FROM points p WHERE p.digest = vectors.digest) AND digest IN ({})"


class Deletion(NamedTuple):
    """What was deleted. The three lists have the size in bytes of each row."""

    keys: list[str]
    """Those that have no version left."""
    records: list[int]
    points: list[int]
    vectors: list[int]


def delete_versions(transaction: Transaction, rules: Rules, seqs: Collection[int]) -> Deletion:
    """Delete these versions with their chunks, links and vectors, and start a generation."""
    deleted_seqs = set(seqs)
    changed_seqs: set[int] = set()
    deleted_keys = []
    keys = {key for (key,) in select_in(transaction, "SELECT key FROM records WHERE seq IN ({})", list(seqs))}
    for key, versions in versions_by_key(transaction, keys).items():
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
                changed_seqs.add(current.seq)
            changed_seqs |= _settle_remaining(transaction, rules, versions, deleted_seqs)

    ordered = sorted(deleted_seqs)
    record_sizes = _column(transaction, "SELECT length(text) FROM records WHERE seq IN ({})", ordered)
    points = set(_column(transaction, "SELECT point FROM chunks WHERE seq IN ({})", ordered))
    for table in _TABLES_BY_SEQ:
        execute_in(transaction, f"DELETE FROM {table} WHERE seq IN ({{}})", ordered)
    execute_in(transaction, "DELETE FROM echoes WHERE original IN ({})", ordered)
    changed_seqs |= _delete_links_to(transaction, deleted_keys)

    unused = list(select_in(transaction, _UNUSED_POINTS, sorted(points)))
    unused_points = [point for point, _, _ in unused]
    _delete_points(transaction, unused_points)
    digests = list({bytes(digest) for _, digest, _ in unused})
    vector_sizes = _column(transaction, f"SELECT length(vector) FROM {_UNUSED_VECTORS}", digests)
    execute_in(transaction, f"DELETE FROM {_UNUSED_VECTORS}", digests)

    revisions = Revisions(frozenset(deleted_seqs | changed_seqs), frozenset(unused_points))
    start_generation(transaction, revisions, leaves_traces=True)
    return Deletion(deleted_keys, record_sizes, [size for _, _, size in unused], vector_sizes)


def _column(transaction: Transaction, sql: str, values: Sequence[object]) -> list[int]:
    return [number for (number,) in select_in(transaction, sql, values)]


def _delete_points(transaction: Transaction, points: list[int]) -> None:
    execute_in(transaction, "DELETE FROM points WHERE id IN ({})", points)
    last_point = max(points, default=0)
    transaction.execute("UPDATE store SET last_deleted_point = ? WHERE last_deleted_point < ?", [last_point] * 2)
    # `embedded_point` always names a point that is there, or is 0.
    transaction.execute(
        "UPDATE store SET embedded_point = "
        "(SELECT coalesce(max(points.id), 0) FROM points WHERE points.id <= embedded_point)"
    )


def _delete_links_to(transaction: Transaction, keys: list[str]) -> set[int]:
    """Delete the links that name these keys. Return the `seq` of the records that had them."""
    names = [KEY + key for key in keys]
    seqs = set(_column(transaction, "SELECT seq FROM links WHERE name IN ({})", names))
    execute_in(transaction, "DELETE FROM links WHERE name IN ({})", names)
    return seqs


def versions_by_key(transaction: Transaction, keys: Collection[str]) -> dict[str, list[RecordRow]]:
    """All the versions of each of these keys, in order."""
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
) -> set[int]:
    """Decide which of a key's remaining versions is current, without making the key more readable than it was.

    Returns the `seq` of the versions that this changed.
    """
    remaining = [row for row in versions if row.seq not in deleted_seqs]
    settled = resettle(transaction, rules, remaining)
    changed = [new for new, old in zip(settled, remaining, strict=True) if new != old]
    sql = "UPDATE records SET outcome = ?, reason = ? WHERE seq = ?"
    transaction.executemany(sql, [(row.outcome, row.reason, row.seq) for row in changed])
    changed_seqs = {row.seq for row in changed}

    in_force = rows_in_force(settled)
    old_current = rows_in_force(versions)[-1]
    if not in_force or in_force[-1].seq == old_current.seq:
        return changed_seqs
    new_current = in_force[-1]
    sql = "UPDATE records SET readers = ?, keeper = ? WHERE seq = ?"
    transaction.execute(sql, (*_readers_and_keeper_after(old_current, new_current), new_current.seq))
    clear_stamps_for_key(transaction, new_current.key)
    return changed_seqs | {new_current.seq}


def _readers_and_keeper_after(erased: RecordRow, survivor: RecordRow) -> tuple[str | None, str]:
    """Erasing a version that let more callers in undoes that. Erasing a revocation doesn't undo it."""
    erased_names = named_readers(erased.label.readers)
    if erased_names is None:
        return survivor.readers, survivor.keeper
    own_names = named_readers(survivor.label.readers)
    was_widened = own_names is not None and own_names <= erased_names
    keeper = erased.keeper if erased.keeper == survivor.keeper else ""
    readers = survivor.readers if was_widened else erased.readers
    return readers, keeper
