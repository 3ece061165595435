"""Reviewing what untrusted callers wrote.

Such a write waits under a key of its own (see `pinpack.core.reserved_keys`). Approval retires that key, and appends
the write again under the key that it was meant for.
"""

from pinpack.core.access import NORMAL, REVIEWER, Caller
from pinpack.core.errors import NotFound
from pinpack.core.records import Draft, Record, plain_fields_of
from pinpack.core.reserved_keys import QUARANTINE_PREFIX, intended_key
from pinpack.ledger.append import Appender
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import explicit_links
from pinpack.ledger.team.api_keys import list_keys
from pinpack.ledger.versions import current_row


def waiting(ledger: Ledger, after_seq: int, limit: int) -> list[Record]:
    """A page of the writes that wait for review."""
    with ledger.read_transaction(REVIEWER) as read_transaction:
        return read_transaction.quarantined_records(after_seq, limit)


def waiting_at(ledger: ReadTransaction, seq: int) -> Record:
    """The write that waits at `seq`. Raises `NotFound` if none does."""
    for record in ledger.at([seq]):
        if record.key.startswith(QUARANTINE_PREFIX) and record.status == "current":
            return record
    raise NotFound(f"Nothing waits in quarantine at seq {seq}. `pinpack quarantine list` shows what does.")


def take_for_approval(appender: Appender, seq: int, now_micros: int) -> Draft:
    """Take a write out of quarantine, and return the draft that the caller must append in its place."""
    transaction = appender.transaction
    ledger = ReadTransaction(transaction, REVIEWER, appender.head_seq, now_micros, appender.rules, appender.rules)
    record = waiting_at(ledger, seq)
    row = current_row(transaction, record.key)
    assert row is not None
    # The retirement names no readers, or the author's next write would inherit some that the real key has lost since.
    appender.retire(row, None)
    return Draft(
        text=record.text,
        key=intended_key(record.key),
        kind=record.kind,
        source=record.source,
        author=record.author,
        time=record.local_time,
        readers=record.readers,
        valid_until=record.valid_until,
        standing=False,
        metadata=record.metadata,
        value=record.value,
        links=explicit_links(transaction, seq),
        **plain_fields_of(record),
    )


def author_of(ledger: Ledger, seq: int) -> Caller:
    """The caller as whom an approved write is appended: its author, with ordinary trust.

    So approval gives no right to a key that the author may not change by now. The groups are those of the author's
    API keys, or of the newest one if all are revoked.
    """
    with ledger.read_transaction(REVIEWER) as read_transaction:
        author = waiting_at(read_transaction, seq).author
    api_keys = [api_key for api_key in list_keys(ledger.database) if api_key.name == author]
    unrevoked = [api_key for api_key in api_keys if not api_key.revoked]
    groups: set[str] = set()
    for api_key in unrevoked or api_keys[-1:]:
        groups.update(api_key.groups)
    return Caller(author, tuple(sorted(groups)), trust=NORMAL)
