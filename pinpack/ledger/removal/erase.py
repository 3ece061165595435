"""Erasure: records are deleted with all that was derived from them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

from pinpack.core.access import REVIEWER, UNTRUSTED, Caller
from pinpack.core.conflicts import policy_of
from pinpack.core.errors import Forbidden, NotFound, unknown_key
from pinpack.core.links import DERIVED_FROM, KEY, NEEDS
from pinpack.core.records import Record
from pinpack.core.reserved_keys import QUARANTINE_PREFIX, intended_key
from pinpack.ledger.db.protocol import Database, Transaction, select_in
from pinpack.ledger.extraction_state import reopen_batches
from pinpack.ledger.ledger import Ledger, read_state
from pinpack.ledger.postings import drop_postings_before
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.removal.delete import delete_versions
from pinpack.ledger.rights import require_changeable, require_writer
from pinpack.ledger.rows import COLUMNS, RecordRow
from pinpack.ledger.sync.failures import erase_failures
from pinpack.ledger.sync.file_keys import forget_erased_keys
from pinpack.ledger.sync.tombstones import clear_tombstones
from pinpack.ledger.team.audit_log import AuditLog
from pinpack.ledger.team.blanking import Blanking, Erased, blanking_for
from pinpack.ledger.versions import current_row

_DERIVED_RECORDS = (
    f"SELECT seq, name, relation FROM links WHERE relation IN ('{DERIVED_FROM}', '{NEEDS}') AND name IN ({{}})"
)

log = logging.getLogger("pinpack")


def erase(ledger: Ledger, caller: Caller, selectors: Mapping[str, str], first: Callable[[Blanking], None]) -> int:
    """Delete the versions whose columns have the values in `selectors`, and what was derived from them.

    Only versions that the caller may read are selected. Returns how many of the deleted ones the caller could read.
    `first` gets what the audit log must blank, before the records are deleted. Scrub the files afterwards.
    """
    with ledger.database.write_transaction() as transaction:
        state = read_state(transaction)
        rules = ledger.rules(transaction, state.rules_version)
        # An owner may erase what waits in quarantine too. The instant is 0, so that no record counts as expired.
        eraser = replace(caller, reviews=caller.is_owner)
        as_caller = ReadTransaction(transaction, eraser, state.head_seq, 0, rules, rules)
        as_reviewer = ReadTransaction(transaction, REVIEWER, state.head_seq, 0, rules, rules)

        selected = _select(as_caller, selectors)
        if not caller.is_owner:
            _require_erasable(as_caller, selected, selectors)
        if "key" in selectors and any(not record.key.startswith(QUARANTINE_PREFIX) for record in selected):
            # An approved write leaves a retired copy in quarantine, which goes with the key. A write that still
            # waits is left to its author and the reviewer.
            copies = _copies_in_quarantine(as_reviewer, selectors)
            selected += [copy for copy in copies if copy.status == "retired"]
        seqs = _with_derived(as_caller, selected)
        readable_count = len(as_caller.at(seqs, text=False))

        erased = as_reviewer.at(seqs)
        first(blanking_for(_with_access(as_reviewer, erased), selectors, rules, by_owner=caller.is_owner))
        erase_failures(transaction, erased, selectors.values())
        reopen_batches(transaction, seqs)
        for key in delete_versions(transaction, rules, seqs).keys:
            clear_tombstones(transaction, key)
        forget_erased_keys(transaction, {record.key for record in erased})
    return readable_count


def scrub_databases(database: Database, audit_log: AuditLog, generation: int) -> None:
    """Remove the traces of the erasures up to `generation`, and note that. The index must be clean already."""
    drop_postings_before(database, generation)
    audit_log.finish_blanking()
    audit_log.database.scrub()
    database.scrub()
    with database.write_transaction() as transaction:
        # A failover may have taken the generation back meanwhile, and `scrubbed` must never be ahead of it.
        transaction.execute("UPDATE store SET scrubbed = ? WHERE ? BETWEEN scrubbed AND erasures", [generation] * 2)


def _select(ledger: ReadTransaction, selectors: Mapping[str, str]) -> list[Record]:
    """The readable versions that match, without their text. Raises `NotFound` if there are none."""
    conditions = " AND ".join(f"{column} = ?" for column in selectors)
    rows = ledger.transaction.execute(f"SELECT seq FROM records WHERE {conditions}", list(selectors.values()))
    selected = ledger.at([seq for (seq,) in rows.fetchall()], text=False)
    if "key" in selectors:
        selected += _copies_in_quarantine(ledger, selectors)
    if selected:
        return selected

    if set(selectors) == {"key"}:
        raise unknown_key(selectors["key"])
    wanted = " and ".join(f"the {column} {value!r}" for column, value in selectors.items())
    raise NotFound(f"No record that you may read has {wanted}. Nothing was erased; check the spelling.")


def _copies_in_quarantine(ledger: ReadTransaction, selectors: Mapping[str, str]) -> list[Record]:
    """The writes in quarantine that were meant for the selected key, and that match the other selectors."""
    rows = ledger.transaction.execute("SELECT seq, key FROM records WHERE mode = 'quarantined'").fetchall()
    seqs = [seq for seq, key in rows if intended_key(key) == selectors["key"]]
    copies = ledger.at(seqs, text=False)
    for column, value in selectors.items():
        if column != "key":
            copies = [copy for copy in copies if getattr(copy, column) == value]
    return copies


def _require_erasable(ledger: ReadTransaction, selected: list[Record], selectors: Mapping[str, str]) -> None:
    """Raise `Forbidden` unless the caller, who is not the owner, may erase all these records."""
    caller = ledger.caller
    includes_others = any(record.author != caller.name for record in selected)
    if includes_others and "key" not in selectors:
        raise Forbidden(f"{caller.name} may erase others' records only by key. Add author={caller.name!r}.")
    for row in _rows_at(ledger.transaction, [record.seq for record in selected]):
        _require_right_to_erase(ledger, row)


def _require_right_to_erase(ledger: ReadTransaction, row: RecordRow) -> None:
    """Raise `Forbidden` unless the caller, who is not the owner, may erase this version, which it can read."""
    caller = ledger.caller
    is_own = row.author == caller.name
    if not is_own and caller.trust == UNTRUSTED:
        raise Forbidden(f"{caller.name} is untrusted, and may erase only its own records.")
    current = current_row(ledger.transaction, row.key)
    if current is None or row.key.startswith(QUARANTINE_PREFIX):
        return
    require_changeable(caller, ledger.rules_now, current)
    require_writer(caller, ledger.rules_now, row.label)
    # Under any other policy, erasing the winner would be a way to win.
    policy = policy_of(ledger.rules_now, current.label)
    if not is_own and policy != "latest":
        raise Forbidden(
            f"The key {row.key!r} has the policy {policy!r}, so {caller.name} may not erase others' versions of "
            f"it. Add author={caller.name!r}, or ask the store's owner."
        )


def _may_erase(ledger: ReadTransaction, row: RecordRow) -> bool:
    if ledger.caller.is_owner:
        return True
    try:
        _require_right_to_erase(ledger, row)
    except Forbidden:
        log.debug("Record %d is derived from an erased one, and stays, since the caller may not erase it.", row.seq)
        return False
    return True


def _with_derived(ledger: ReadTransaction, selected: list[Record]) -> set[int]:
    """The `seq` of the selected versions, and of those derived from them that the erasure reaches, directly or not.

    The owner's erasure reaches all that names an erased key as its source. An agent's reaches only what can have come
    from the erased versions, which must be later than one that didn't lose. Of that it takes the extracted facts, and
    what the agent could have erased by key. It goes on only from records that the agent can read, so that its result
    tells nothing of the others.
    """
    is_owner = ledger.caller.is_owner
    seqs = {record.seq for record in selected}
    sources = [(record.seq, record.key) for record in selected if is_owner or record.entered != "lost"]
    while sources:
        first_erased_seq: dict[str, int] = {}
        for seq, key in sorted(sources):
            first_erased_seq.setdefault(KEY + key, seq)

        derived = set()
        extracted = set()
        for seq, link_name, relation in select_in(ledger.transaction, _DERIVED_RECORDS, list(first_erased_seq)):
            if seq not in seqs and (is_owner or seq > first_erased_seq[link_name]):
                derived.add(seq)
                if relation == NEEDS:
                    extracted.add(seq)

        readable = _rows_at(ledger.transaction, [record.seq for record in ledger.at(derived, text=False)])
        sources = [(row.seq, row.key) for row in readable if row.seq in extracted or _may_erase(ledger, row)]
        seqs.update(extracted, (seq for seq, _ in sources))
    return seqs


def _with_access(ledger: ReadTransaction, records: list[Record]) -> list[tuple[Record, Erased]]:
    """The records, each with what decides who could read it."""
    rows = {row.seq: row for row in _rows_at(ledger.transaction, [record.seq for record in records])}
    erased = []
    for record in records:
        row = rows[record.seq]
        current = current_row(ledger.transaction, row.key) or row
        erased.append((record, Erased(row.written, row.label, current.label)))
    return erased


def _rows_at(transaction: Transaction, seqs: list[int]) -> list[RecordRow]:
    rows = select_in(transaction, f"SELECT {COLUMNS} FROM records WHERE seq IN ({{}})", seqs)
    return [RecordRow._make(row) for row in rows]
