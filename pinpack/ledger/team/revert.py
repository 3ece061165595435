"""Undoing what an agent wrote, by new versions. Nothing is erased, so the history still shows what it did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinpack.core import times
from pinpack.core.access import OWNER
from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.links import DERIVED_FROM, KEY, REPLACES
from pinpack.core.rules import Rules
from pinpack.core.visibility import outdates
from pinpack.ledger.append import Appender
from pinpack.ledger.db.protocol import Transaction, select_in
from pinpack.ledger.ledger import Ledger, read_state
from pinpack.ledger.rows import COLUMNS, RecordRow, explicit_links
from pinpack.ledger.versions import resettle, rows_in_force, versions_of


@dataclass(frozen=True, slots=True)
class Reversion:
    """What `revert` did, or in a dry run would do. Each field holds keys."""

    restored: tuple[str, ...]
    """These got a new version, which says what they would say had the agent not written, to the same readers."""
    retired: tuple[str, ...]
    """Only the agent had written these, so they are no longer current."""
    derived: tuple[str, ...]
    """Others derived or extracted these from the keys that the agent wrote. They stay, and may need a look."""


class _Change(NamedTuple):
    """What one key goes back to."""

    current: RecordRow
    versions: list[RecordRow]
    """The version to store again, or the sides of a contest. Empty if the key is to be retired."""


def revert(ledger: Ledger, authors: Collection[str], since_seq: int, *, dry_run: bool) -> Reversion:
    if dry_run:
        with ledger.database.read_transaction() as transaction:
            state = read_state(transaction)
            rules = ledger.rules(transaction, state.rules_version)
            return _Plan(transaction, rules, authors, since_seq, state.head_seq).report()
    with ledger.appending(OWNER) as appender:
        plan = _Plan(appender.transaction, appender.rules, authors, since_seq, appender.head_seq)
        report = plan.report()
        plan.carry_out(appender)
    return report


class _Plan:
    """The changes that undo the authors' writes from `since_seq` on, which are called the bad versions here."""

    def __init__(
        self, transaction: Transaction, rules: Rules, authors: Collection[str], since_seq: int, head_seq: int
    ) -> None:
        if since_seq > head_seq + 1:
            raise InvalidInput(f"since is {since_seq}, and the store's last seq is {head_seq}. Give an earlier one.")
        self._transaction = transaction
        self._rules = rules
        self._head_seq = head_seq
        self._now_micros = times.to_micros(times.now())
        self._bad_keys_by_seq = _writes_of(transaction, authors, since_seq)
        self._changes: dict[str, _Change] = {}
        for key in sorted(set(self._bad_keys_by_seq.values())):
            self._plan_key(key)
        self._keep_replacements_in_force()

    def report(self) -> Reversion:
        keys = sorted(self._changes)
        return Reversion(
            restored=tuple(key for key in keys if self._changes[key].versions),
            retired=tuple(key for key in keys if not self._changes[key].versions),
            derived=tuple(self._derived_keys()),
        )

    def carry_out(self, appender: Appender) -> None:
        restorations = []
        for change in self._changes.values():
            if change.versions:
                restorations.append(change.versions)
            else:
                appender.retire(change.current, change.current.readers)
        # A record outdates another key only if it is stored after it, so the copies keep the order of the originals.
        restorations.sort(key=lambda versions: (versions[-1].time, versions[-1].seq))
        copies = [(row, self._keys_beyond_its_right(row)) for versions in restorations for row in versions]
        for row, spared_keys in copies:
            appender.repeat(row, not_replacing=spared_keys)

    def _keys_beyond_its_right(self, row: RecordRow) -> list[str]:
        """The keys in a version's `replaces` that it doesn't outdate, but a copy would, since that is stored later."""
        as_copy = row._replace(seq=self._head_seq + 1)
        keys = []
        for key in self._keys_replaced_by(row):
            wanted = self._without_bad_versions(versions_of(self._transaction, key))
            if self._outdates(as_copy, wanted) and not self._outdates(row, wanted):
                keys.append(key)
        return keys

    def _plan_key(self, key: str) -> None:
        versions = versions_of(self._transaction, key)
        in_force = rows_in_force(versions)
        wanted = self._without_bad_versions(versions)
        if _contents(wanted) == _contents(in_force):
            return
        self._changes[key] = _Change(in_force[-1], wanted)
        for row in in_force:
            if row.seq in self._bad_keys_by_seq and row.outcome != "retired":
                self._bring_back_replaced(row)

    def _without_bad_versions(self, versions: Sequence[RecordRow]) -> list[RecordRow]:
        """The versions that would be in force had the bad ones never been written, with the readers they would have."""
        good = [row for row in versions if row.seq not in self._bad_keys_by_seq]
        in_force = rows_in_force(resettle(self._transaction, self._rules, good))
        if not in_force or in_force[-1].outcome == "retired":
            return []
        namer = self._last_to_name_readers(versions) or in_force[-1]
        restored = []
        for row in in_force:
            # A key without readers has the author of each version as its keeper, and a loser had its rival's.
            own_keeper = row.keeper if row.keeper == row.author else ""
            keeper = own_keeper if namer.readers is None else namer.keeper
            restored.append(row._replace(readers=namer.readers, keeper=keeper))
        return restored

    def _last_to_name_readers(self, versions: Sequence[RecordRow]) -> RecordRow | None:
        """The last good version that changed the key's readers, or else the first good one. None if all those lost."""
        namer = None
        readers_before = None
        for row in versions:
            if row.outcome == "lost":
                continue
            if row.seq not in self._bad_keys_by_seq and (namer is None or row.readers != readers_before):
                namer = row
            readers_before = row.readers
        return namer

    def _bring_back_replaced(self, bad: RecordRow) -> None:
        """Store again the keys that a bad version outdated, so that agents who follow the pins get them back."""
        for key in self._keys_replaced_by(bad):
            if key in self._changes:
                continue
            versions = versions_of(self._transaction, key)
            wanted = self._without_bad_versions(versions)
            if wanted and self._outdates(bad, wanted):
                self._changes[key] = _Change(rows_in_force(versions)[-1], wanted)

    def _keep_replacements_in_force(self) -> None:
        """A key that a good record outdates must stay outdated, so that record is stored again after it."""
        sql = f"SELECT DISTINCT key FROM links JOIN records USING (seq) WHERE relation = '{REPLACES}' AND name = ?"
        unchecked = list(self._changes)
        while unchecked:
            key = unchecked.pop()
            restored = self._changes[key].versions
            for (other_key,) in self._transaction.execute(sql, (KEY + key,)).fetchall():
                if not restored or other_key in self._changes:
                    continue
                versions = versions_of(self._transaction, other_key)
                wanted = self._without_bad_versions(versions)
                if any(key in self._keys_replaced_by(row) and self._outdates(row, restored) for row in wanted):
                    self._changes[other_key] = _Change(rows_in_force(versions)[-1], wanted)
                    unchecked.append(other_key)

    def _keys_replaced_by(self, row: RecordRow) -> list[str]:
        """The keys that a version names in `replaces`, whether or not it outdates them."""
        links = explicit_links(self._transaction, row.seq)
        return [link.name.removeprefix(KEY) for link in links if link.relation == REPLACES]

    def _outdates(self, replacement: RecordRow, versions: Sequence[RecordRow]) -> bool:
        if replacement.has_expired(self._now_micros):
            return False
        return outdates(replacement.write, [row.write for row in versions])

    def _derived_keys(self) -> list[str]:
        first_bad_seq: dict[str, int] = {}
        for seq, key in sorted(self._bad_keys_by_seq.items()):
            first_bad_seq.setdefault(KEY + key, seq)
        sql = (
            f"SELECT name, {COLUMNS} FROM links JOIN records USING (seq) "
            f"WHERE relation = '{DERIVED_FROM}' AND name IN ({{}})"
        )
        derived = set()
        for name, *values in select_in(self._transaction, sql, list(first_bad_seq)):
            row = RecordRow._make(values)
            if row.seq < first_bad_seq[name] or row.seq in self._bad_keys_by_seq:
                continue
            if row in rows_in_force(versions_of(self._transaction, row.key)):
                derived.add(row.key)
        return sorted(derived)


def _writes_of(transaction: Transaction, authors: Collection[str], since_seq: int) -> dict[int, str]:
    """The key of each version that the authors wrote from `since_seq` on. Ingested records follow their source.

    The copy that an earlier revert made of a version counts as written when the original was.
    """
    sql = (
        "SELECT seq, key, min(seq) OVER (PARTITION BY key, fingerprint, time) FROM records "
        "WHERE author = ? AND mode = 'write'"
    )
    keys_by_seq = {}
    for author in authors:
        written = transaction.execute(sql, (author,)).fetchall()
        if not written:
            raise NotFound(f"No record was written by {author!r}. Nothing was changed; check the spelling.")
        keys_by_seq.update({seq: key for seq, key, original_seq in written if original_seq >= since_seq})
    return keys_by_seq


def _contents(in_force: Sequence[RecordRow]) -> list[tuple[object, ...]]:
    """What a key says, and to whom. A version and its copy are alike in this."""
    live = [row for row in in_force if row.outcome != "retired"]
    return [(row.fingerprint, row.author, row.time, row.kind, row.source, row.readers) for row in live]
