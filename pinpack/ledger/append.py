"""Appending records inside one write transaction: permission, defaults, the conflict, and the rows."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from pinpack.core import times
from pinpack.core.access import TRUSTED, UNTRUSTED, Caller
from pinpack.core.conflicts import REASONS, Claim, Verdict, decide, policy_of
from pinpack.core.errors import Forbidden, InvalidInput, VersionConflict
from pinpack.core.fields import dump
from pinpack.core.hashing import digest, opaque_id
from pinpack.core.links import KEY, REPLACES
from pinpack.core.records import PLAIN_FIELDS, Chunk, Draft, Entry, Receipt, plain_fields_of
from pinpack.core.reserved_keys import (
    KEYLESS_PREFIX,
    QUARANTINE_PREFIX,
    QUARANTINE_REASON,
    RUN_MARK,
    intended_key,
    is_run_key,
    keyless_key,
    quarantine_key,
    run_key,
    without_run,
)
from pinpack.core.rules import AccessLabel, Rules
from pinpack.core.validation import check_name
from pinpack.core.zones import offset_of
from pinpack.ledger.db.protocol import Transaction, placeholders, select_number
from pinpack.ledger.quoted_mail import note_echoes
from pinpack.ledger.rights import INGESTED_MODES, require_changeable, require_no_lockout, require_writer
from pinpack.ledger.rows import COLUMNS, RecordRow, dump_readers, load_readers, stored_readers, text_of
from pinpack.ledger.versions import current_row, leading_row, unless_retired

DEFAULT_SOURCE = "agents"
UNKNOWN_AUTHOR = "unknown"

_INSERT_RECORD = f"INSERT INTO records ({COLUMNS}, text) VALUES ({placeholders(len(RecordRow._fields) + 1)})"
# An id is never given out twice, since an index may still hold the deleted point that had it.
_INSERT_POINT = (
    "INSERT INTO points SELECT coalesce((SELECT max(points.id) FROM points WHERE points.id > last_deleted_point), "
    "last_deleted_point) + 1, ?, ?, ?, ?, ? FROM store WHERE true ON CONFLICT (digest, facet) DO NOTHING"
)
_CHUNK_COLUMNS = "position, point, facet, tokens, quoted, locator, line, traits"
_LINK_COLUMNS = "relation, name, position"
_JSON_FIELDS = ("metadata", "value")
_FIELDS_SINCE_SCHEMA_1 = tuple(name for name in PLAIN_FIELDS if name not in ("run", "thread", "title", "url"))


def fingerprint_of(draft: Draft) -> bytes:
    """The hash by which ingest tells a changed item from an unchanged one.

    Fingerprints are stored, so the parts below are frozen, with their order and types (see `core/hashing.py`). A newer
    plain field joins them only when it is set, so that drafts without that field keep their fingerprints.
    """
    # A mirror's time may be that of its file, and touching a file changes nothing.
    time = times.to_micros(draft.time) if draft.time and draft.mode != "mirror" else None
    expiry = times.to_micros(draft.valid_until) if draft.valid_until else None
    ttl_seconds = draft.ttl and draft.ttl.total_seconds()
    links_to_keys = sorted((link.relation, link.name) for link in draft.links if link.name.startswith(KEY))
    newer_fields = [(name, getattr(draft, name)) for name in _FIELDS_SINCE_SCHEMA_1 if getattr(draft, name) is not None]
    newer_fields += [(name, dump(getattr(draft, name))) for name in _JSON_FIELDS if getattr(draft, name) is not None]
    return digest(
        draft.text,
        draft.kind,
        draft.source,
        draft.run,
        draft.thread,
        draft.title,
        draft.url,
        draft.standing,
        draft.author,
        time,
        expiry,
        draft.lineage,
        ttl_seconds,
        links_to_keys,
        *newer_fields,
    )


class _Resolved(NamedTuple):
    """A draft, with the values that it left to the ledger and the versions that it meets."""

    draft: Draft
    key: str
    kind: str
    source: str
    author: str
    time: int
    written: int
    current: RecordRow | None
    """The key's last version that did not lose. It may mark a removal."""
    rival: RecordRow | None
    """The version to settle against. None if the key is new or was removed."""


class Appender:
    """Writes records within one transaction. An entry that is refused raises before anything of it is written."""

    def __init__(self, transaction: Transaction, caller: Caller, rules: Rules, head_seq: int) -> None:
        self.transaction = transaction
        self.head_seq = head_seq
        self.rules = rules
        self._caller = caller

    def append(self, entry: Entry) -> Receipt:
        self._authorise(entry.draft)
        entry = replace(entry, draft=self._within_its_run(entry.draft))
        idempotency = self._idempotency_of(entry.draft)
        earlier_receipt = self._earlier_receipt(idempotency, entry.draft)
        if earlier_receipt:
            return earlier_receipt

        write = self._resolve_defaults(entry.draft)
        verdict = self._settle(write)
        row = self._row_of(write, verdict, idempotency)
        require_writer(self._caller, self.rules, row.label._replace(key=intended_key(row.key)))
        if write.current:
            require_no_lockout(self.transaction, self._caller, self.rules, write.current, row)
        self._insert(row, entry)
        if write.current and write.current.mode == "mirror" and row.mode == "write":
            self._mark_files_changed(row.key)
        return _receipt(row.seq, row.key, row.version, row.outcome, row.reason)

    def append_unless_retry(self, entry: Entry) -> bool:
        """Return False if nothing was stored, because the draft's idempotency key was used before."""
        head_before = self.head_seq
        self.append(entry)
        return self.head_seq != head_before

    def retire(self, current: RecordRow, readers: str | None) -> None:
        """Record that a key was removed at its source. The removal takes a `seq`, so earlier snapshots still hold."""
        written = times.to_micros(times.now())
        removal = current._replace(
            seq=self.head_seq + 1,
            version=self._next_version(current.key),
            outcome="retired",
            time=written,
            written=written,
            valid_until=None,
            standing=0,
            fingerprint=b"",
            idempotency=None,
            readers=readers,
            reason=None,
            metadata=None,
            value=None,
            utc_offset=0,
        )
        self._insert_record(removal, "")

    def repeat(self, row: RecordRow, not_replacing: Iterable[str] = ()) -> None:
        """Store a version again, as the newest of its key. `row` is that version's row, with any changes made."""
        written = times.to_micros(times.now())
        version = self._next_version(row.key)
        copy = row._replace(seq=self.head_seq + 1, version=version, written=written, idempotency=None)
        self._insert_record(copy, text_of(self.transaction, row.seq))
        for table, columns in (("chunks", _CHUNK_COLUMNS), ("links", _LINK_COLUMNS), ("late_links", _LINK_COLUMNS)):
            sql = f"INSERT INTO {table} (seq, {columns}) SELECT ?, {columns} FROM {table} WHERE seq = ?"
            self.transaction.execute(sql, (copy.seq, row.seq))
        sql = f"DELETE FROM links WHERE seq = ? AND relation = '{REPLACES}' AND name = ?"
        self.transaction.executemany(sql, [(copy.seq, KEY + key) for key in not_replacing])

    def authorise_amendment(self, current: RecordRow) -> None:
        """Changing the links or the readers of a stored version takes the right to ingest its key."""
        require_changeable(self._caller, self.rules, current, by_ingest=True)

    # Step 1: authorise.

    def _authorise(self, draft: Draft) -> None:
        """Refuse what the caller may not write to any key. The right to one key is checked once the key is known."""
        caller = self._caller
        if draft.standing and caller.trust < TRUSTED:
            raise Forbidden(f"{caller.name} may not write standing records, which lead every pack. Use a trusted key.")
        if draft.key and draft.key.startswith(QUARANTINE_PREFIX):
            raise InvalidInput(f"Keys that begin with {QUARANTINE_PREFIX!r} are the store's own. Use another key.")
        if not caller.is_owner and draft.mode == "write" and draft.author not in (None, caller.name):
            raise Forbidden(f"{caller.name} can't write as {draft.author!r}. Leave `author` out.")

    def _idempotency_of(self, draft: Draft) -> bytes | None:
        if not draft.idempotency_key:
            return None
        return digest(self._caller.name, self._caller.is_owner, draft.idempotency_key)

    def _earlier_receipt(self, idempotency: bytes | None, draft: Draft) -> Receipt | None:
        """The receipt of the first try, if this write is a retry."""
        if idempotency is None:
            return None
        sql = "SELECT seq, key, version, outcome, reason, text FROM records WHERE idempotency = ?"
        row = self.transaction.execute(sql, (idempotency,)).fetchone()
        if row is None:
            return None
        seq, key, version, outcome, reason, text = row
        is_same_key = not draft.key or without_run(draft.key, draft.run) == without_run(intended_key(key), draft.run)
        if text.decode() != draft.text or not is_same_key:
            raise InvalidInput(
                f"The idempotency_key {draft.idempotency_key!r} was used for another write. Give each write its own."
            )
        return _receipt(seq, key, version, outcome, reason)

    # Step 2: resolve defaults.

    def _within_its_run(self, draft: Draft) -> Draft:
        """In the draft and its links, put the run's private key in place of a shared one, where the run has one."""
        run = draft.run
        if run is None or draft.mode == "mirror":
            return draft

        def meant(key: str) -> str:
            own = run_key(key, run)
            return own if current_row(self.transaction, own) else key

        key = draft.key
        if key and draft.run_private is not False:
            key = check_name(run_key(key, run), "The key with its run") if draft.run_private else meant(key)
        links = [
            replace(link, name=KEY + meant(link.name.removeprefix(KEY))) if link.name.startswith(KEY) else link
            for link in draft.links
        ]
        return replace(draft, key=key, links=tuple(links))

    def _resolve_defaults(self, draft: Draft) -> _Resolved:
        default_author = self._caller.name if draft.mode == "write" else UNKNOWN_AUTHOR
        author = draft.author or default_author
        # The clock is read under the write lock, so a write that names no time never loses to an earlier `seq`.
        written = times.to_micros(times.now())
        given_time = times.to_micros(draft.time) if draft.time else None
        time_in_key = written if given_time is None else given_time
        key = draft.key or keyless_key(author, draft.run, time_in_key, draft.text)

        current = current_row(self.transaction, key)
        if current:
            require_changeable(self._caller, self.rules, current, by_ingest=draft.mode != "write")
        # A stored key may have the mark in its name without belonging to a run. It stays writable.
        is_older_name = current is not None and not is_run_key(key, current.run)
        names_another_run = RUN_MARK in key and not is_run_key(key, draft.run)
        if names_another_run and not is_older_name and draft.mode != "mirror":
            raise Forbidden(f"The key {key!r} is private to the run that it names. Write it within that run.")
        if self._caller.trust == UNTRUSTED:
            draft, key, current = self._divert_to_quarantine(draft, key, current, written)
        rival = None
        if current:
            written = max(written, current.written)  # The clock may have been set back.
            if current.outcome != "retired":
                rival = leading_row(self.transaction, current, written)

        # Like its readers, a key's kind and source carry over, because rules that limit access may match on them.
        return _Resolved(
            draft=draft,
            key=key,
            kind=draft.kind or _default_kind(draft, current),
            source=draft.source or (current.source if current else DEFAULT_SOURCE),
            author=author,
            time=written if given_time is None else given_time,
            written=written,
            current=current,
            rival=rival,
        )

    def _divert_to_quarantine(
        self, draft: Draft, key: str, current: RecordRow | None, now: int
    ) -> tuple[Draft, str, RecordRow | None]:
        """The draft, the key and the current version that the write has in quarantine.

        The draft takes along the kind and the source that it would have inherited from the real key.
        """
        diverted_key = quarantine_key(self._caller.name, key)
        waiting = current_row(self.transaction, diverted_key)
        seen_by_caller = unless_retired(waiting) or unless_retired(current)
        _require_expected_version(draft, key, seen_by_caller, now)
        self._authorise_replacements(draft)
        kind = draft.kind or _default_kind(draft, current)
        source = draft.source or (current.source if current else None)
        diverted = replace(draft, mode="quarantined", kind=kind, source=source or None, expect_version=None)
        return diverted, diverted_key, waiting

    # Step 3: settle.

    def _settle(self, write: _Resolved) -> Verdict:
        draft = write.draft
        rival = write.rival
        _require_expected_version(draft, write.key, rival, write.written)
        self._authorise_replacements(draft)
        if rival is None:
            return Verdict("won")
        if draft.mode in ("mirror", "quarantined"):
            return Verdict("won", "ingested")

        def differs() -> bool:
            return text_of(self.transaction, rival.seq) != draft.text or rival.value != dump(draft.value)

        label = AccessLabel(write.key, write.source, write.kind, write.author, readers=None, keeper="")
        claim = Claim(label, write.time, self._caller.trust)
        expected = draft.expect_version is not None
        return decide(self.rules, claim, rival.claim, now=write.written, differs=differs, expected=expected)

    def _authorise_replacements(self, draft: Draft) -> None:
        """Naming a key in `replaces` hides it, so that takes the right to change it, and can't get round a policy."""
        for link in draft.links:
            if link.relation != REPLACES:
                continue
            old = current_row(self.transaction, link.name.removeprefix(KEY))
            if old is None:
                continue
            require_changeable(self._caller, self.rules, old)
            policy = policy_of(self.rules, old.label)
            if policy != "latest" and not self._caller.is_owner:
                raise Forbidden(f"The key {old.key!r} has the policy {policy!r}. Write to that key to replace it.")

    # Step 4: insert.

    def _row_of(self, write: _Resolved, verdict: Verdict, idempotency: bytes | None) -> RecordRow:
        draft = write.draft
        readers, keeper = self._readers_and_keeper(draft, write.current, won=verdict.outcome == "won")
        return RecordRow(
            seq=self.head_seq + 1,
            key=write.key,
            version=self._next_version(write.key) if write.current else 1,
            outcome=verdict.outcome,
            mode=draft.mode,
            kind=write.kind,
            source=write.source,
            author=write.author,
            readers=readers,
            keeper=keeper,
            time=write.time,
            valid_until=_expiry(draft, write.time),
            standing=int(_is_standing(draft, write.rival)),
            written=write.written,
            fingerprint=fingerprint_of(draft),
            idempotency=idempotency,
            reason=verdict.reason,
            trust=self._caller.trust,
            metadata=dump(draft.metadata),
            value=dump(draft.value),
            utc_offset=offset_of(draft.time) if draft.time else 0,
            **plain_fields_of(draft),
        )

    def _readers_and_keeper(self, draft: Draft, current: RecordRow | None, *, won: bool) -> tuple[str | None, str]:
        """Only a winner changes who may read a key, and a winner that names no readers keeps those that are set."""
        if current and (not won or (draft.readers is None and current.readers is not None)):
            return current.readers, current.keeper
        readers = stored_readers(draft.readers)
        if current and self._only_adds_readers(draft, readers, current):
            keeper = current.keeper  # The keeper need not be on the list, and would lose the key.
        elif draft.mode == "mirror" and draft.readers != ():
            keeper = ""  # Having sent a mail or last touched a file must not open it to an agent of that name.
        elif draft.author:
            keeper = draft.author
        elif self._caller.is_owner or draft.mode in INGESTED_MODES:
            keeper = ""
        else:
            keeper = self._caller.name
        return dump_readers(readers), keeper

    def _only_adds_readers(self, draft: Draft, readers: tuple[str, ...] | None, current: RecordRow) -> bool:
        """Whether an agent names all the readers that somebody has given the key, and perhaps more."""
        readers_before = load_readers(current.readers)
        if self._caller.is_owner or draft.mode != "write" or not current.keeper:
            return False
        return readers is not None and readers_before is not None and set(readers_before) <= set(readers)

    def _next_version(self, key: str) -> int:
        sql = "SELECT version FROM records WHERE key = ? ORDER BY seq DESC LIMIT 1"
        return select_number(self.transaction, sql, key) + 1

    def _insert(self, row: RecordRow, entry: Entry) -> None:
        self._insert_record(row, entry.draft.text)
        self._insert_chunks(row, entry.chunks)
        if entry.draft.links:
            links = [(row.seq, link.relation, link.name, link.position) for link in entry.draft.links]
            sql = f"INSERT INTO links (seq, {_LINK_COLUMNS}) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            self.transaction.executemany(sql, links)
            note_echoes(self.transaction, row.seq, entry)

    def _insert_record(self, row: RecordRow, text: str) -> None:
        self.transaction.execute(_INSERT_RECORD, (*row, text.encode()))
        self.head_seq = row.seq

    def _insert_chunks(self, row: RecordRow, chunks: tuple[Chunk, ...]) -> None:
        facet = opaque_id(row.source, row.kind, row.readers, row.keeper if row.readers else "")
        rows = []
        for position, chunk in enumerate(chunks):
            point = self._point_of(chunk, facet, row.seq)
            quoted = int(chunk.quoted)
            rows.append(
                (row.seq, position, point, facet, chunk.tokens, quoted, chunk.locator, chunk.line, chunk.traits)
            )
        sql = f"INSERT INTO chunks (seq, {_CHUNK_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self.transaction.executemany(sql, rows)

    def _point_of(self, chunk: Chunk, facet: int, seq: int) -> int:
        """Equal chunks share a point, so a new version of a file adds only what changed to the index."""
        text_digest = digest(chunk.context, chunk.text)
        self.transaction.execute(_INSERT_POINT, (text_digest, facet, seq, chunk.context, chunk.text.encode()))
        sql = "SELECT id FROM points WHERE digest = ? AND facet = ?"
        return int(self.transaction.execute(sql, (text_digest, facet)).fetchone()[0])

    def _mark_files_changed(self, key: str) -> None:
        """After a write over an ingested key, the next ingest must read its files again, though they look unchanged."""
        sql = "UPDATE files SET stamp = '' WHERE path IN (SELECT path FROM holdings WHERE key = ?)"
        self.transaction.execute(sql, (key,))


def _require_expected_version(draft: Draft, key: str, found: RecordRow | None, now: int) -> None:
    version = found.version if found else 0
    if draft.expect_version in (None, version):
        return
    # An expired key counts as new too, since that is how it looks to `get`.
    if draft.expect_version == 0 and found and found.has_expired(now):
        return
    raise VersionConflict(
        f"The key {key!r} is at version {version}, not {draft.expect_version}. Read it again and retry."
    )


def _default_kind(draft: Draft, current: RecordRow | None) -> str:
    if current:
        return current.kind
    if draft.thread:
        return "message"
    if draft.key and not draft.key.startswith(KEYLESS_PREFIX):
        return "fact"
    return "event"


def _expiry(draft: Draft, time: int) -> int | None:
    if draft.ttl:
        return min(time + draft.ttl // timedelta(microseconds=1), times.LAST_MICROS)
    if draft.valid_until:
        return times.to_micros(draft.valid_until)
    return None


def _is_standing(draft: Draft, rival: RecordRow | None) -> bool:
    """Unless the draft says otherwise, a standing key stays so while it is written within the same run."""
    if draft.standing is not None:
        return draft.standing
    return rival is not None and rival.standing == 1 and rival.run == draft.run


def _receipt(seq: int, key: str, version: int, outcome: str, reason: str | None) -> Receipt:
    if key.startswith(QUARANTINE_PREFIX):
        return Receipt(seq, intended_key(key), version, won=False, reason=QUARANTINE_REASON)
    return Receipt(seq, key, version, won=outcome == "won", reason=REASONS.get(reason or ""))
