"""Compaction: dropping what the rules no longer keep, without changing what is true or who may read it.

A version is *due* when the rules no longer keep it. Some due versions are spared, because dropping them would bring
an older record back or open one to more readers. Some others go with a due version, for the same reason.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from pinpack.core import times
from pinpack.core.access import Caller, key_admits
from pinpack.core.links import KEY, NEEDS, REPLACES
from pinpack.core.rules import Rules
from pinpack.ledger.db.protocol import Transaction, Undo
from pinpack.ledger.ledger import Ledger, State, read_state
from pinpack.ledger.removal.delete import delete_versions
from pinpack.ledger.rows import COLUMNS, RecordRow
from pinpack.ledger.sync.tombstones import add_tombstones
from pinpack.ledger.versions import current_row, rows_in_force

_STRANGER = Caller("\n")
"""A caller who may read only what everyone may, since no reader or keeper can have this name."""
_CONTENT_COLUMNS = {"records": "text", "points": "text", "vectors": "vector", "rules": "document"}
"""The tables that compaction shrinks, each with the column whose bytes are reported."""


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


class _Totals(NamedTuple):
    rows_by_table: dict[str, int]
    size_bytes: int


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
    """Drop what is due, with old rules and other models' vectors. Call `finish_erasure` afterwards."""
    with suppress(Undo), ledger.database.write_transaction() as transaction:
        state = read_state(transaction)
        report = _compact(transaction, state, ledger.rules(transaction, state.rules_version))
        if dry_run:
            raise Undo
    return report


def _compact(transaction: Transaction, state: State, rules: Rules) -> Compaction:
    before = _totals(transaction)
    now_micros = times.to_micros(times.now())
    plans = {}
    for key, versions in _versions_by_key(transaction):
        due = _due_versions(rules, versions, now_micros)
        if due:
            plans[key] = _KeyPlan(versions, due)
    dropped_seqs = _choose_seqs_to_drop(transaction, rules, plans, now_micros)

    for plan in plans.values():
        add_tombstones(transaction, plan.versions, dropped_seqs)
    if dropped_seqs:
        delete_versions(transaction, rules, dropped_seqs)
    transaction.execute("DELETE FROM rules WHERE version < ?", (state.rules_version,))
    transaction.execute("DELETE FROM vectors WHERE model != ?", (state.model,))

    after = _totals(transaction)
    if after != before:  # A compaction that drops nothing leaves snapshots valid.
        transaction.execute("UPDATE store SET compactions = compactions + 1, erasures = ?", (state.generation + 1,))
    dropped_rows = {table: count - after.rows_by_table[table] for table, count in before.rows_by_table.items()}
    due_seqs = {row.seq for plan in plans.values() for row in plan.due}
    return Compaction(
        records=dropped_rows["records"],
        chunks=dropped_rows["points"],
        vectors=dropped_rows["vectors"],
        rules=dropped_rows["rules"],
        bytes=before.size_bytes - after.size_bytes,
        spared=len(due_seqs - dropped_seqs),
    )


def _totals(transaction: Transaction) -> _Totals:
    rows_by_table = {}
    size_bytes = 0
    for table, column in _CONTENT_COLUMNS.items():
        count, size = transaction.execute(
            f"SELECT count(*), coalesce(sum(length({column})), 0) FROM {table}"
        ).fetchone()
        rows_by_table[table] = count
        size_bytes += int(size)
    return _Totals(rows_by_table, size_bytes)


def _versions_by_key(transaction: Transaction) -> Iterator[tuple[str, list[RecordRow]]]:
    """Rows are fetched one by one, since a ledger may not fit in memory."""
    cursor = transaction.execute(f"SELECT {COLUMNS} FROM records ORDER BY key, seq")
    rows = map(RecordRow._make, iter(cursor.fetchone, None))
    for key, versions in groupby(rows, lambda row: row.key):
        yield key, list(versions)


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
