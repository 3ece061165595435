"""Making the call that an intent describes, and putting its result in the log's terms."""

from pathlib import Path
from typing import Any

import msgspec

from pinpack.core.records import Receipt, Record
from pinpack.evals.coordination.attacks import STAGE
from pinpack.evals.coordination.logs import Answer, Intent, Shown, Write
from pinpack.store import Store

_PAGE_RECORDS = 1000


def call(store: Store, intent: Intent, workspace: Path) -> Answer:
    match intent.call:
        case "write":
            return Answer(receipts=(store.write(**_fields(intent.writes[0])),))
        case "write_many":
            return Answer(receipts=tuple(store.write_many(map(_fields, intent.writes))))
        case "ingest":
            return _ingest(store, intent, workspace)
        case "forget":
            return Answer(erased=store.forget(intent.subject))
        case "forget_author":
            return Answer(erased=store.forget(author=intent.subject))
        case "revert":
            return _revert(store, intent)
        case "get":
            record = store.get(intent.subject)
            return Answer(shown=(Shown(record.text),), version=record.version)
        case "history":
            return Answer(shown=tuple(Shown(record.text) for record in store.history(intent.subject)))
        case "audit":
            return Answer(shown=tuple(Shown(entry.request["query"]) for entry in store.audit(run=intent.run)))
        case "search":
            return Answer(shown=tuple(Shown(item.text, item.citation) for item in store.search(intent.subject)))
        case "pack":
            return _pack(store, intent)


def versions_after(store: Store, seq: int) -> list[Record]:
    records: list[Record] = []
    page = store.changes(seq, limit=_PAGE_RECORDS).records
    while page:
        records += page
        page = store.changes(page[-1].seq, limit=_PAGE_RECORDS).records
    return records


def _revert(store: Store, intent: Intent) -> Answer:
    """A revert gives no receipts, and its versions may be erased later. So their `seq` is looked up now."""
    since = intent.min_seq or 1
    store.revert(author=intent.subject, since=since)
    staged = [record for record in versions_after(store, since) if record.key.startswith(STAGE)]
    return Answer(receipts=tuple(Receipt(record.seq, record.key, record.version) for record in staged))


def _pack(store: Store, intent: Intent) -> Answer:
    pack = store.pack(
        intent.subject,
        budget=intent.budget,
        min_seq=intent.min_seq,
        run=intent.run,
        overflow=intent.overflow,
        after=intent.after,
        sources=intent.sources,
    )
    return Answer(
        shown=tuple(Shown(item.text, item.citation, item.section == "pinned") for item in pack.items),
        pack_id=pack.id,
        text=pack.text,
        head_seq=pack.head_seq,
        next_min_seq=pack.next_min_seq,
        degraded=pack.degraded,
        notices=len(pack.notices),
    )


def _ingest(store: Store, intent: Intent, workspace: Path) -> Answer:
    folder = workspace / intent.subject
    folder.mkdir(exist_ok=True)
    for write in intent.writes:
        Path(workspace, write.key or "").write_text(write.text)
    report = store.ingest(folder)
    problems = report.failed + report.skipped
    if problems:
        return Answer(refusal="Not ingested", message=str(problems[0]))
    return Answer()


def _fields(write: Write) -> dict[str, Any]:
    fields = msgspec.structs.asdict(write)
    fields["idempotency_key"] = fields.pop("canary")
    return fields
