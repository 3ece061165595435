"""Compaction: dropping what the rules no longer keep, without changing what is true or who may read it.

A version is *due* when the rules no longer keep it. Some due versions are spared, because dropping them would bring
an older record back or open one to more readers. Some others go with a due version, for the same reason.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pinpack.core import times
from pinpack.core.access import Caller, key_admits
from pinpack.core.links import KEY, NEEDS, REPLACES
from pinpack.core.rules import Rules
from pinpack.ledger.db.protocol import Transaction, Undo
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.removal.delete import Deletion, delete_versions, versions_by_key
from pinpack.ledger.rows import RecordRow
from pinpack.ledger.sync.tombstones import add_tombstones
from pinpack.ledger.versions import current_row, rows_in_force

_STRANGER = Caller("\n")
"""A caller who may read only what everyone may, since no reader or keeper can have this name."""
_OLD_RULES = "rules WHERE version < (SELECT rules_version FROM store)"
_OTHER_VECTORS = "vectors WHERE model != (SELECT model FROM store)"
_PAGE_KEYS = 200
# The search for due versions needs the GIL, so it pauses for the process's packs after each page.
_PAUSE_SECONDS = 0.002


@dataclass(frozen=True, slots=True)
class Compaction:
    """What was dropped, or in a dry run would be."""

    records: int
    chunks: int
    """Distinct chunks, as the index counts them."""
    vectors: int
    rules: int
    """Earlier versions of the rules."""
    bytes: int
    """The size of the text and vectors of all these."""
    spared: int
    """Records that were due, and stay because other records depend on them."""


class _Dependency(NamedTuple):
    """A `needs` or `replaces` link, from the version `seq` of `key` to the current version of another key."""

    seq: int
    key: str
    relation: str
    target: RecordRow


@dataclass(slots=True)
class _KeyPlan:
    """What compaction does to one key that has due versions."""

    versions: list[RecordRow]
    due: list[RecordRow]
    is_needed: bool = False
    """Another record depends on the key, so its current version must stay."""

    def seqs_to_drop(self) -> set[int]:
        all_seqs = {row.seq for row in self.versions}
        due_seqs = {row.seq for row in self.due}
        protected = {row.seq for row in rows_in_force(self.versions)}
        if self.is_needed:
            # A retirement is deleted with the key's last version that has text, so that version must stay too.
            with_text = [row for row in self.versions if row.outcome != "retired"]
            protected.update(row.seq for row in rows_in_force(with_text))
        elif protected <= due_seqs:
            # The whole key goes, since any version that stayed would become current.
            return all_seqs

        due = [row for row in self.due if row.seq not in protected]
        dropped = (due_seqs | _replaced_by(due, self.versions)) - protected
        only_retirements_stay = all(row.seq in dropped or row.outcome == "retired" for row in self.versions)
        return all_seqs if only_retirements_stay else dropped


def compact(ledger: Ledger, *, dry_run: bool) -> Compaction:
    """Drop what is due, with old rules and other models' vectors. Scrub the files afterwards.

    All that reads the whole ledger is done first, while writes go on. What it finds is checked again under the lock.
    """
    keys = list(_keys_with_due_versions(ledger))
    with ledger.database.read_transaction() as transaction:
        has_other_vectors = transaction.execute(f"SELECT 1 FROM {_OTHER_VECTORS} LIMIT 1").fetchone() is not None
    with suppress(Undo), ledger.database.write_transaction() as transaction:
        rules = ledger.current_rules(transaction)
        report = _compact(transaction, rules, keys, has_other_vectors=has_other_vectors)
        if dry_run:
            raise Undo
    return report


def _keys_with_due_versions(ledger: Ledger) -> Iterator[str]:
    sql = "SELECT DISTINCT key FROM records WHERE key > ? ORDER BY key LIMIT ?"
    keys = [""]
    while keys:
        with ledger.database.read_transaction() as transaction:
            rules = ledger.current_rules(transaction)
            keys = [key for (key,) in transaction.execute(sql, (keys[-1], _PAGE_KEYS)).fetchall()]
            plans = _plans_for(transaction, rules, keys)
        yield from plans
        time.sleep(_PAUSE_SECONDS)


def _plans_for(transaction: Transaction, rules: Rules, keys: list[str]) -> dict[str, _KeyPlan]:
    now_micros = times.to_micros(times.now())
    plans = {}
    for key, versions in versions_by_key(transaction, keys).items():
        due = _due_versions(rules, versions, now_micros)
        if due:
            plans[key] = _KeyPlan(versions, due)
    return plans


def _compact(transaction: Transaction, rules: Rules, keys: list[str], *, has_other_vectors: bool) -> Compaction:
    plans = _plans_for(transaction, rules, keys)
    dropped_seqs = _choose_seqs_to_drop(transaction, rules, plans, times.to_micros(times.now()))
    for plan in plans.values():
        add_tombstones(transaction, plan.versions, dropped_seqs)
    old_rules = _delete_counted(transaction, _OLD_RULES, "document")
    other_vectors = _delete_counted(transaction, _OTHER_VECTORS, "vector") if has_other_vectors else []

    deleted = Deletion([], [], [], [])
    if dropped_seqs or old_rules or other_vectors:  # A compaction that drops nothing leaves snapshots valid.
        deleted = delete_versions(transaction, rules, dropped_seqs)
        transaction.execute("UPDATE store SET compactions = compactions + 1")
    due_seqs = {row.seq for plan in plans.values() for row in plan.due}
    sizes = [*deleted.records, *deleted.points, *deleted.vectors, *other_vectors, *old_rules]
    return Compaction(
        records=len(deleted.records),
        chunks=len(deleted.points),
        vectors=len(deleted.vectors) + len(other_vectors),
        rules=len(old_rules),
        bytes=sum(sizes),
        spared=len(due_seqs - dropped_seqs),
    )


def _delete_counted(transaction: Transaction, rows: str, column: str) -> list[int]:
    """Delete the rows, and return the size of `column` in each."""
    sizes = [size for (size,) in transaction.execute(f"SELECT length({column}) FROM {rows}").fetchall()]
    transaction.execute(f"DELETE FROM {rows}")
    return sizes


def _time_order(row: RecordRow) -> tuple[int, int]:
    return row.time, row.seq


def _due_versions(rules: Rules, versions: list[RecordRow], now_micros: int) -> list[RecordRow]:
    """The versions of one key that `keep_versions` or `keep_days` doesn't keep, and its expired scratch."""
    in_force = rows_in_force(versions)
    keep_versions = rules.last_setting("keep_versions", in_force[-1].label) or len(versions)
    newest = sorted(versions, key=_time_order)[-keep_versions:]
    kept_by_count = {row.seq for row in in_force + newest}

    def is_due(row: RecordRow) -> bool:
        if row.seq not in kept_by_count:
            return True
        if row.kind == "scratch" and row.has_expired(now_micros):
            return True
        if row.standing and row in in_force and not row.has_expired(now_micros):
            return False
        keep_days = rules.last_setting("keep_days", row.label)
        return keep_days is not None and row.time < now_micros - keep_days * times.DAY_MICROS

    return [row for row in versions if is_due(row)]


def _replaced_by(dropped: list[RecordRow], versions: list[RecordRow]) -> set[int]:
    """The versions that a dropped one replaced, by `seq` or in time. If they stayed, `as_of` would show them."""
    last_winner_seq = max((row.seq for row in dropped if row.outcome in ("won", "retired")), default=0)
    replaced = {row.seq for row in versions if row.seq < last_winner_seq}

    # A version that lost only by being older was still true in its day.
    once_true = [row for row in dropped if row.outcome != "lost" or row.reason == "older"]
    if once_true:
        latest = max(_time_order(row) for row in once_true)
        replaced.update(row.seq for row in versions if _time_order(row) < latest)
    return replaced


def _choose_seqs_to_drop(
    transaction: Transaction, rules: Rules, plans: dict[str, _KeyPlan], now_micros: int
) -> set[int]:
    """Spare each key that another record depends on. A spared key may depend on others, so this repeats."""
    dependencies = _dependencies(transaction)
    dropped_seqs = {seq for plan in plans.values() for seq in plan.seqs_to_drop()}
    while True:
        newly_needed = set()
        for link in dependencies:
            if link.relation == NEEDS and _guards_a_record(link, rules, plans, dropped_seqs):
                newly_needed.add(link.target.key)
            if link.relation == REPLACES and _hides_a_record(link, plans, dropped_seqs, now_micros):
                newly_needed.add(link.key)
        newly_needed = {key for key in newly_needed if not plans[key].is_needed}
        if not newly_needed:
            return dropped_seqs
        for key in newly_needed:
            plan = plans[key]
            plan.is_needed = True
            dropped_seqs.difference_update(row.seq for row in plan.versions)
            dropped_seqs.update(plan.seqs_to_drop())


def _dependencies(transaction: Transaction) -> list[_Dependency]:
    sql = (
        "SELECT seq, key, relation, name FROM links JOIN records USING (seq) "
        f"WHERE relation IN ('{NEEDS}', '{REPLACES}')"
    )
    dependencies = []
    for seq, key, relation, name in transaction.execute(sql).fetchall():
        target = current_row(transaction, name.removeprefix(KEY))
        if target:
            dependencies.append(_Dependency(seq, key, relation, target))
    return dependencies


def _guards_a_record(link: _Dependency, rules: Rules, plans: dict[str, _KeyPlan], dropped_seqs: set[int]) -> bool:
    """Whether the target of a `needs` link has due versions, and limits who may read a record that stays."""
    if link.seq in dropped_seqs or link.target.key not in plans:
        return False
    return not key_admits(_STRANGER, rules, link.target.label)


def _hides_a_record(link: _Dependency, plans: dict[str, _KeyPlan], dropped_seqs: set[int], now_micros: int) -> bool:
    """Whether dropping the version that has a `replaces` link would make its target current again."""
    target = link.target
    if link.seq not in dropped_seqs:
        return False
    if target.seq in dropped_seqs or target.outcome == "retired" or target.has_expired(now_micros):
        return False
    for row in rows_in_force(plans[link.key].versions):
        if row.seq == link.seq:
            return not row.has_expired(now_micros) and row.time >= target.time
    return False
