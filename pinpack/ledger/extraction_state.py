"""Which records wait for extraction, who may read them, and committing what was extracted from them."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from pinpack.core.access import OWNER
from pinpack.core.hashing import digest
from pinpack.core.records import EVERYONE, Entry
from pinpack.core.rules import AccessLabel, Rules
from pinpack.ledger.db.protocol import Transaction, select_in
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import COLUMNS, RecordRow
from pinpack.ledger.versions import current_row

EXTRACTOR = "extractor"
Job = Literal["facts", "summary"]

_CURRENT_EVENTS_AND_MESSAGES = (
    f"SELECT {COLUMNS}, length(text) FROM records r WHERE kind IN ('event', 'message') AND outcome = 'won' "
    "AND NOT EXISTS (SELECT 1 FROM records c WHERE c.key = r.key AND c.seq > r.seq AND c.outcome != 'lost')"
)
_NOT_DONE = "NOT EXISTS (SELECT 1 FROM extracted e WHERE e.seq = r.seq AND job = ?)"


class Audience(NamedTuple):
    """Records with equal audiences are read by the same callers."""

    tag: str = ""
    """A hash of all that limits who may read the records. Empty when nothing does."""
    readers: tuple[str, ...] | None = None
    """Names that include every such caller. What is extracted gets them as readers, besides its `needs` links,
    because those links ask about a key and not about one version."""


class SourceRecord(NamedTuple):
    """A current event or message."""

    row: RecordRow
    audience: Audience
    size_bytes: int


def audience_of(rules: Rules, label: AccessLabel) -> Audience:
    by_rule = {rule.readers for rule in rules.rule if rule.readers is not None and rule.applies_to(label)}
    reader_lists = [*sorted(by_rule), label.readers]
    limits = [names for names in reader_lists if names is not None and EVERYONE not in names]
    if not limits:
        return Audience()
    tag = digest(label.source, label.keeper, *limits).hex()[:16]
    readers = {*limits[0], label.keeper} - {""}
    return Audience(tag, tuple(sorted(readers)))


def awaiting_facts(ledger: ReadTransaction, run: str | None) -> list[SourceRecord]:
    return _source_records(ledger, run, _NOT_DONE, "facts")


def awaiting_summary(ledger: ReadTransaction, run: str | None) -> list[list[SourceRecord]]:
    """The whole runs that have records which no summary has seen, with one list for each audience of a run."""
    unseen = _source_records(ledger, run, f"run IS NOT NULL AND {_NOT_DONE}", "summary")
    due_groups = {(source.row.run, source.audience) for source in unseen}
    if not due_groups:
        return []
    groups: dict[tuple[str | None, Audience], list[SourceRecord]] = {}
    for source in _source_records(ledger, run, f"run IN (SELECT run FROM records r WHERE {_NOT_DONE})", "summary"):
        group = (source.row.run, source.audience)
        if group in due_groups:
            groups.setdefault(group, []).append(source)
    return list(groups.values())


def has_run(ledger: ReadTransaction, run: str) -> bool:
    return ledger.transaction.execute("SELECT 1 FROM records WHERE run = ? LIMIT 1", (run,)).fetchone() is not None


def _source_records(ledger: ReadTransaction, run: str | None, condition: str, job: Job) -> list[SourceRecord]:
    """The current events and messages that meet `condition`, whose one parameter is the job."""
    sql = f"{_CURRENT_EVENTS_AND_MESSAGES} AND {condition}"
    parameters: list[str] = [job]
    if run is not None:
        sql += " AND run = ?"
        parameters.append(run)
    found = ledger.transaction.execute(sql + " ORDER BY time, seq", parameters).fetchall()
    sized_rows = [(RecordRow._make(columns), size_bytes) for *columns, size_bytes in found]

    # The query can't tell which records have expired, or are replaced by another key.
    records = ledger.at((row.seq for row, _ in sized_rows), text=False)
    current_seqs = {record.seq for record in records if record.status == "current"}
    return [
        SourceRecord(row, audience_of(ledger.rules_now, row.label), size_bytes)
        for row, size_bytes in sized_rows
        if row.seq in current_seqs
    ]


def are_unchanged(transaction: Transaction, rules: Rules, sources: Sequence[SourceRecord]) -> bool:
    """False once a source is erased, has a new version, or has other readers."""
    return all(
        current_row(transaction, row.key) == row and audience_of(rules, row.label) == audience
        for row, audience, _ in sources
    )


def is_taken(transaction: Transaction, job: Job, sources: Sequence[SourceRecord]) -> bool:
    """Whether another extractor has done the job: for facts on any of the records, or for a summary on all of them."""
    sql = "SELECT seq FROM extracted WHERE job = ? AND seq IN ({})"
    done = list(select_in(transaction, sql, [source.row.seq for source in sources], job))
    if job == "facts":
        return len(done) > 0
    return len(done) == len(sources)


def commit(ledger: Ledger, job: Job, sources: Sequence[SourceRecord], entries: Sequence[Entry]) -> list[Entry] | None:
    """Append the entries and note their sources as done, in one transaction; or return None if it is too late.

    Returns the entries that were left out because someone else wrote their key. A new version would overrule that
    writer, and give their versions its own readers.
    """
    with ledger.appending(OWNER) as appender:
        transaction = appender.transaction
        if is_taken(transaction, job, sources) or not are_unchanged(transaction, appender.rules, sources):
            return None
        left_out = []
        for entry in entries:
            current = current_row(transaction, entry.draft.key or "")
            if current and (current.mode, current.source, current.author) != ("log", EXTRACTOR, EXTRACTOR):
                left_out.append(entry)
            else:
                appender.append(entry)
        seqs = [source.row.seq for source in sources]
        batch = max(seqs)
        sql = "INSERT INTO extracted VALUES (?, ?, ?) ON CONFLICT (seq, job) DO UPDATE SET batch = excluded.batch"
        transaction.executemany(sql, [(seq, job, batch) for seq in seqs])
    return left_out


def reopen_batches(transaction: Transaction, erased_seqs: Collection[int]) -> None:
    """Make the other records of a batch due again.

    Erasing any version of one of a batch's keys erases all that was extracted from the batch.
    """
    sql = (
        "SELECT job, batch FROM extracted JOIN records USING (seq) "
        "WHERE key IN (SELECT key FROM records WHERE seq IN ({}))"
    )
    batches = set(select_in(transaction, sql, list(erased_seqs)))
    transaction.executemany("DELETE FROM extracted WHERE job = ? AND batch = ?", batches)
