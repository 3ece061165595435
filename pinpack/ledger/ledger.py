"""The ledger: its state, its rules, and the transactions that write and read it."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from pinpack.core import times
from pinpack.core.access import Caller
from pinpack.core.errors import SnapshotGone
from pinpack.core.records import Entry, Receipt
from pinpack.core.rules import AccessLabel, Rule, Rules
from pinpack.core.snapshot import Snapshot, head_hash_of
from pinpack.ledger.append import Appender
from pinpack.ledger.db.migrations import migrate
from pinpack.ledger.db.protocol import Database, Transaction
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.urgent import note_if_urgent

_PAGE_ROWS = 5000


class State(NamedTuple):
    """The one row of the table `store`, and two values that follow from that row."""

    id: str
    model: str
    head_seq: int
    rules_version: int
    generation: int
    """Grows with each erasure, compaction, reindex and import. See `generations`."""
    scrubbed: int
    """The value of `generation` up to which the database's files are known to be clean."""
    compactions: int
    embedded_point: int
    """Every point up to this one has its vector."""
    urgent_seq: int
    """Every urgent record up to this one has all its vectors."""
    covered_seq: int
    """Every record up to this one has all its vectors."""
    head_written: int | None
    """When the record at `head_seq` was written. None if there is no such record."""

    @property
    def needs_scrub(self) -> bool:
        """Whether the files may still hold traces of deleted rows."""
        return self.scrubbed < self.generation

    def has_vectors_of(self, covered_seq: int, urgent_seq: int) -> bool:
        """Whether embedding is as far as it was at a snapshot. A reindex can take it back."""
        return covered_seq <= self.covered_seq and urgent_seq <= max(self.urgent_seq, self.covered_seq)


# `generation` is stored in the column `erasures`.
_STATE = (
    "SELECT id, model, head_seq, rules_version, erasures, scrubbed, compactions, embedded_point, urgent_seq, "
    "coalesce((SELECT first_seq - 1 FROM points WHERE points.id > embedded_point ORDER BY points.id LIMIT 1), "
    "head_seq), (SELECT written FROM records WHERE seq = head_seq) FROM store"
)


def read_state(transaction: Transaction) -> State:
    return State._make(transaction.execute(_STATE).fetchone())


def renew_store_id(transaction: Transaction) -> None:
    """Make a copy a store of its own. It may come to differ, so it must not replay the original's snapshots."""
    transaction.execute("UPDATE store SET id = ?", (_new_store_id(),))


def _new_store_id() -> str:
    return secrets.token_hex(8)


def _require_same_head(transaction: Transaction, state: State, snapshot: Snapshot) -> None:
    written = state.head_written
    if snapshot.head_seq != state.head_seq:
        sql = "SELECT max(written) FROM records WHERE seq = ?"
        (written,) = transaction.execute(sql, (snapshot.head_seq,)).fetchone()
    if snapshot.head_hash and head_hash_of(state.id, written) not in (0, snapshot.head_hash):
        raise SnapshotGone("The store has lost that snapshot's last writes in a failover or a restore. Ask without it.")


class Ledger:
    def __init__(self, database: Database, model: str) -> None:
        """Open the ledger in `database`. `model` is recorded only if the ledger is new."""
        self.database = database
        self._rules_by_version: dict[int, tuple[str, Rules]] = {0: ("", Rules())}
        migrate(database)
        with database.read_transaction() as transaction:
            if transaction.execute("SELECT 1 FROM store").fetchone():
                return
        with database.write_transaction() as transaction:
            transaction.execute(
                "INSERT INTO store (id, model, head_seq, rules_version, erasures, scrubbed, compactions, "
                "embedded_point) SELECT ?, ?, 0, 0, 0, 0, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM store)",
                (_new_store_id(), model),
            )

    def state(self) -> State:
        with self.database.read_transaction() as transaction:
            return read_state(transaction)

    def rules(self, transaction: Transaction, version: int) -> Rules:
        """The document is read each time, because a ledger that has lost commits gives a version to other rules."""
        sql = "SELECT document FROM rules WHERE version = ?"
        row = transaction.execute(sql, (version,)).fetchone() if version else None
        document, rules = self._rules_by_version.get(version, ("", None))
        if row and row[0] != document:
            rules = msgspec.json.decode(row[0], type=Rules)
            self._rules_by_version[version] = row[0], rules
        if rules is None:
            raise SnapshotGone("A compaction has just dropped the rules of that snapshot. Ask again without it.")
        return rules

    def current_rules(self, transaction: Transaction) -> Rules:
        return self.rules(transaction, read_state(transaction).rules_version)

    def set_rules(self, rules: Rules) -> int:
        """Replace the rules and return their version. Earlier versions stay, for snapshots."""
        with self.database.write_transaction() as transaction:
            version = read_state(transaction).rules_version
            if rules != self.rules(transaction, version):
                version += 1
                document = msgspec.json.encode(rules).decode()
                transaction.execute("INSERT INTO rules VALUES (?, ?)", (version, document))
                transaction.execute("UPDATE store SET rules_version = ?", (version,))
            return version

    def unmatched_rules(self) -> dict[int, Rule]:
        """The rules in force that apply to no version of any record, by their number from 1."""
        with self.database.read_transaction() as transaction:
            rules = self.current_rules(transaction)
            unmatched = dict(enumerate(rules.rule, 1))
            sql = "SELECT seq, key, source, kind, author FROM records WHERE seq > ? ORDER BY seq LIMIT ?"
            last_seq = 0
            while unmatched:
                rows = transaction.execute(sql, (last_seq, _PAGE_ROWS)).fetchall()
                if not rows:
                    break
                labels = [AccessLabel(key, source, kind, author, None, "") for _, key, source, kind, author in rows]
                unmatched = {
                    number: rule for number, rule in unmatched.items() if not any(map(rule.applies_to, labels))
                }
                last_seq = rows[-1][0]
        return unmatched

    @contextmanager
    def appending(self, caller: Caller) -> Iterator[Appender]:
        """One durable transaction. The head moves with it, so `seq` has no gaps and is in commit order."""
        with self.database.write_transaction() as transaction:
            state = read_state(transaction)
            appender = Appender(transaction, caller, self.rules(transaction, state.rules_version), state.head_seq)
            yield appender
            if appender.head_seq != state.head_seq:
                transaction.execute("UPDATE store SET head_seq = ?", (appender.head_seq,))

    def append(self, caller: Caller, entries: Sequence[Entry]) -> list[Receipt]:
        with self.appending(caller) as appender:
            after_seq = appender.head_seq
            receipts = [appender.append(entry) for entry in entries]
            note_if_urgent(appender.transaction, entries, after_seq)
            return receipts

    @contextmanager
    def read_transaction(self, caller: Caller, snapshot: Snapshot | None = None) -> Iterator[ReadTransaction]:
        """What `caller` may read now, or both now and at `snapshot`."""
        with self.database.read_transaction() as transaction:
            state = read_state(transaction)
            if snapshot:
                _require_same_head(transaction, state, snapshot)
            then = snapshot or state
            rules_then = rules_now = self.rules(transaction, state.rules_version)
            if then.rules_version != state.rules_version:
                rules_then = self.rules(transaction, then.rules_version)
            instant_micros = snapshot.instant_micros if snapshot else times.to_micros(times.now())
            yield ReadTransaction(transaction, caller, then.head_seq, instant_micros, rules_then, rules_now)
