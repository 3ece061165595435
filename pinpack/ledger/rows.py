"""A row of the `records` table as a value, and its conversions. `db/migrations.py` describes each column."""

import json
from functools import lru_cache
from typing import NamedTuple

from pinpack.core.access import TRUSTED
from pinpack.core.conflicts import REASONS, Claim
from pinpack.core.fields import load
from pinpack.core.links import KEY
from pinpack.core.names import trimmed_names
from pinpack.core.records import EVERYONE, PRIVATE, Entered, Link, Record, Status, plain_fields_of
from pinpack.core.rules import AccessLabel
from pinpack.core.times import from_micros
from pinpack.core.visibility import Write, is_in_force
from pinpack.ledger.db.protocol import Transaction

LATEST = 2**62
"""Greater than any `seq`, point id or time."""
LAST_CHARACTER = "\U0010ffff"
"""A prefix with this after it is greater than any key that begins with the prefix."""


class RecordRow(NamedTuple):
    """A record as stored, without its text. The fields have the names of the columns."""

    seq: int
    key: str
    version: int
    outcome: str
    """`won`, `lost` or `contested` against the version that was current, or `retired` for a removal."""
    mode: str
    kind: str
    source: str
    author: str
    readers: str | None
    keeper: str
    run: str | None
    thread: str | None
    time: int
    valid_until: int | None
    standing: int
    written: int
    fingerprint: bytes
    idempotency: bytes | None
    title: str | None
    url: str | None
    reason: str | None
    trust: int
    metadata: str | None = None
    value: str | None = None
    utc_offset: int = 0

    @property
    def label(self) -> AccessLabel:
        return AccessLabel(
            self.key,
            self.source,
            self.kind,
            self.author,
            load_readers(self.readers),
            self.keeper,
            self.mode == "quarantined",
        )

    @property
    def claim(self) -> Claim:
        # Only a trusted caller's time may lie in the future. Others could keep a key for ever by writing the year 9999.
        time = self.time if self.trust >= TRUSTED else min(self.time, self.written)
        return Claim(self.label, time, self.trust, self.valid_until, self.outcome == "contested")

    def has_expired(self, instant_micros: int) -> bool:
        return self.valid_until is not None and self.valid_until <= instant_micros

    @property
    def write(self) -> Write:
        return Write(self.seq, self.time, self.author, self.trust)

    def status(self, current: "RecordRow", instant_micros: int, *, disputed: bool) -> Status:
        """`current` is the key's current version. `disputed` says that this version is a side of an open contest."""
        is_superseded = self.seq != current.seq and not disputed
        is_void = self.outcome in ("lost", "retired")
        if is_in_force(is_void=is_void, is_superseded=is_superseded, has_expired=self.has_expired(instant_micros)):
            return "contested" if disputed else "current"
        if self.outcome == "lost":
            return "lost"
        if "retired" in (self.outcome, current.outcome):
            return "retired"
        return "replaced" if is_superseded else "expired"

    def record(self, text: str, current: "RecordRow", instant_micros: int, *, disputed: bool) -> Record:
        status = self.status(current, instant_micros, disputed=disputed)
        return Record(
            seq=self.seq,
            key=self.key,
            version=self.version,
            status=status,
            kind=self.kind,
            source=self.source,
            author=self.author,
            time=from_micros(self.time),
            readers=load_readers(self.readers),
            valid_until=None if self.valid_until is None else from_micros(self.valid_until),
            standing=bool(self.standing),
            text=text,
            reason=self._explanation(status),
            entered=self._entered(),
            metadata=load(self.metadata),
            value=load(self.value),
            utc_offset=self.utc_offset,
            **plain_fields_of(self),
        )

    def _explanation(self, status: Status) -> str | None:
        if status == "contested":
            return REASONS["contested"]
        if status == "lost":
            return REASONS.get(self.reason or "")
        return None

    def _entered(self) -> Entered:
        if self.outcome == "lost":
            return "lost"
        if self.outcome == "contested":
            return "contested"
        return "replacing" if self.version > 1 else "new"


COLUMNS = ", ".join(RecordRow._fields)


def text_of(transaction: Transaction, seq: int) -> str:
    (text,) = transaction.execute("SELECT text FROM records WHERE seq = ?", (seq,)).fetchone()
    return bytes(text).decode()


def seqs_with_link(transaction: Transaction, relation: str, name: str) -> list[int]:
    """The versions that have this link, whoever may read them."""
    rows = transaction.execute("SELECT seq FROM links WHERE name = ? AND relation = ?", (name, relation)).fetchall()
    return [seq for (seq,) in rows]


def explicit_links(transaction: Transaction, seq: int) -> tuple[Link, ...]:
    """A record's links to keys. Unlike its other links, these can't be found again in its text."""
    rows = transaction.execute("SELECT relation, name FROM links WHERE seq = ? AND name LIKE ?", (seq, KEY + "%"))
    return tuple(Link(*row) for row in rows.fetchall())


def same_readers(named: tuple[str, ...] | None, row: RecordRow) -> bool:
    """Whether a version that names these readers, or none, leaves those of `row` as they are."""
    return named is None or load_readers(row.readers) == stored_readers(named)


def is_private(row: RecordRow) -> bool:
    return PRIVATE in (load_readers(row.readers) or ())


def stored_readers(named: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The readers as a record stores them, which is None if everyone is among them."""
    return None if EVERYONE in (named or ()) else named


def dump_readers(readers: tuple[str, ...] | None) -> str | None:
    return None if readers is None else json.dumps(readers)


@lru_cache(maxsize=4096)
def load_readers(stored: str | None) -> tuple[str, ...] | None:
    """Stores of schema 1 may hold padded names."""
    return None if stored is None else tuple(sorted(trimmed_names(json.loads(stored))))
