"""One pass of extraction: a chat model turns raw records into facts, and finished runs into summaries."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from pinpack.core import times
from pinpack.core.access import OWNER
from pinpack.core.errors import NotFound
from pinpack.core.hashing import digest
from pinpack.core.links import DERIVED_FROM, KEY, NEEDS
from pinpack.core.records import Draft, Entry, Link, Record
from pinpack.extraction import prompts
from pinpack.extraction.chat_client import Chat
from pinpack.extraction.prompts import Rejected, Statement
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ingest.sync.report import Progress
from pinpack.ledger import extraction_state
from pinpack.ledger.extraction_state import EXTRACTOR, Audience, Job, SourceRecord
from pinpack.ledger.ledger import Ledger
from pinpack.retrieval.embedders.openai_client import ApiFailure

logger = logging.getLogger("pinpack")

_MOST_BATCH_RECORDS = 20
_MOST_QUOTED_CHARS = 200
_MOST_RUN_CHARS_IN_A_KEY = 1000


@dataclass(frozen=True, slots=True)
class ExtractionProblem:
    """A batch that failed, or a proposal that was rejected."""

    batch: str
    reason: str
    output: str | None = None
    """The start of what the model proposed."""


@dataclass
class Extraction:
    """What one pass did. A run's summary counts as one batch, however many requests it took."""

    batches: int = 0
    facts: list[str] = field(default_factory=list)
    """The keys of the facts that were written."""
    summaries: list[str] = field(default_factory=list)
    """The keys of the summaries that were written."""
    rejected: list[ExtractionProblem] = field(default_factory=list)
    failed: list[ExtractionProblem] = field(default_factory=list)
    waiting: int = 0
    """Batches left for the next pass: they failed, were not tried, or changed while the model worked."""


class _Task(NamedTuple):
    """The work that is committed in one transaction. All its sources have the same audience."""

    job: Job
    sources: list[SourceRecord]

    def describe(self) -> str:
        first = self.sources[0].row
        if first.run:
            origin = f"run {first.run}"
        elif first.thread:
            origin = f"thread {first.thread}"
        else:
            origin = f"source {first.source}"
        seqs = [source.row.seq for source in self.sources]
        return f"{self.job} of {origin}, seq {min(seqs)} to {max(seqs)}"


class _Overtaken(Exception):
    """A source has changed or is gone, or another extractor was quicker."""


class Extractor:
    """Runs one pass. No transaction is open while the model works, so each step checks its sources again."""

    def __init__(self, ledger: Ledger, chat: Chat, batch_chars: int) -> None:
        self._ledger = ledger
        self._chat = chat
        self._batch_chars = batch_chars
        self._report = Extraction()

    def run(self, run: str | None, idle: timedelta, progress: Progress | None) -> Extraction:
        """Extract from one run or from all records. A run is summarised if it is named, or was quiet for `idle`."""
        report = self._report
        tasks = self._plan(run, idle)
        for done, task in enumerate(tasks, 1):
            try:
                self._perform(task)
            except _Overtaken:
                logger.debug("A batch of extraction was skipped: its records changed, or another extractor did it.")
            except Rejected as reason:
                report.failed.append(ExtractionProblem(task.describe(), f"The summary was rejected: {reason}."))
            except ApiFailure as failure:
                report.failed.append(ExtractionProblem(task.describe(), f"The chat endpoint {failure}"))
                if failure.general:  # Every other batch would fail in the same way.
                    break
            if progress:
                progress(done, len(tasks))
        if report.batches < len(tasks):
            report.waiting = len(self._plan(run, idle))
        return report

    def _plan(self, run: str | None, idle: timedelta) -> list[_Task]:
        with self._ledger.read_transaction(OWNER) as ledger:
            if run is not None and not extraction_state.has_run(ledger, run):
                raise NotFound(f"No record has the run {run!r}. Check the spelling.")
            awaiting_facts = extraction_state.awaiting_facts(ledger, run)
            awaiting_summary = extraction_state.awaiting_summary(ledger, run)

        tasks = []
        for group in _related_groups(awaiting_facts):
            tasks += [_Task("facts", batch) for batch in _batches(group, self._batch_chars)]
        quiet_since_micros = times.to_micros(times.now() - idle)
        for sources in awaiting_summary:
            if run or _last_activity_micros(sources) <= quiet_since_micros:
                tasks.append(_Task("summary", sources))
        return tasks

    def _perform(self, task: _Task) -> None:
        with self._ledger.database.read_transaction() as transaction:
            if extraction_state.is_taken(transaction, task.job, task.sources):
                raise _Overtaken
        entries = self._ask_for_facts(task) if task.job == "facts" else [self._ask_for_summary(task)]
        self._commit(task, entries)

    def _ask_for_facts(self, task: _Task) -> list[Entry]:
        records = self._load(task.sources)
        data = {"records": prompts.numbered(records)}
        answer = self._chat.ask(prompts.FACT_INSTRUCTIONS, data, prompts.facts_schema(len(records)), prompts.Facts)

        facts: dict[str, Statement] = {}
        for proposal in answer.facts:
            try:
                name, fact = prompts.checked_fact(proposal, records, facts)
            except Rejected as reason:
                self._report_rejection(task, str(reason), proposal)
            else:
                facts[name] = fact
        return [_entry("extracted", name, fact, task.sources, _latest_time(fact.cited)) for name, fact in facts.items()]

    def _ask_for_summary(self, task: _Task) -> Entry:
        """A long run takes several requests. Each has the next batch, and the summary of the batches before it."""
        summary = Statement(text="", cited=[])
        records: list[Record] = []
        for batch in _batches(task.sources, self._batch_chars):
            records = self._load(batch)
            data: dict[str, object] = {}
            if summary.text:
                data["earlier"] = summary.text
            data["records"] = prompts.numbered(records)
            schema = prompts.summary_schema(len(records))
            proposal = self._chat.ask(prompts.SUMMARY_INSTRUCTIONS, data, schema, prompts.Summary)
            try:
                summary = prompts.checked_summary(proposal, records, summary)
            except Rejected as reason:
                self._report_rejection(task, str(reason), proposal)
                raise
        name = _summary_name(task.sources[0].row.run or "")
        # With the time of the last cited record, the summary of a run that has grown could lose to the old summary.
        return _entry("summary", name, summary, task.sources, _latest_time(records))

    def _load(self, sources: Sequence[SourceRecord]) -> list[Record]:
        """Read the texts just before a request, so that what was erased since the plan is not sent."""
        seqs = [source.row.seq for source in sources]
        with self._ledger.read_transaction(OWNER) as ledger:
            if not extraction_state.are_unchanged(ledger.transaction, ledger.rules_now, sources):
                raise _Overtaken
            records_by_seq = {record.seq: record for record in ledger.at(seqs)}
        return [_shortened(records_by_seq[seq], self._batch_chars) for seq in seqs]

    def _commit(self, task: _Task, entries: list[Entry]) -> None:
        left_out = extraction_state.commit(self._ledger, task.job, task.sources, entries)
        if left_out is None:
            raise _Overtaken
        self._report.batches += 1
        written_keys = self._report.facts if task.job == "facts" else self._report.summaries
        for entry in entries:
            if entry in left_out:
                self._report_rejection(task, f"someone else has written the key {entry.draft.key}", entry.draft.text)
            else:
                written_keys.append(entry.draft.key or "")

    def _report_rejection(self, task: _Task, reason: str, proposal: object) -> None:
        output = msgspec.json.encode(proposal).decode()[:_MOST_QUOTED_CHARS]
        self._report.rejected.append(ExtractionProblem(task.describe(), reason, output))


def _related_groups(sources: Iterable[SourceRecord]) -> list[list[SourceRecord]]:
    """Records may share a batch if they have one source, one audience, and one run or else one thread."""
    groups: dict[object, list[SourceRecord]] = {}
    for source in sources:
        row = source.row
        thread = None if row.run else row.thread
        groups.setdefault((row.source, row.run, thread, source.audience), []).append(source)
    return list(groups.values())


def _last_activity_micros(sources: Iterable[SourceRecord]) -> int:
    """A record counts from its own time, or from when it was written if that is earlier.

    So an old transcript is finished as soon as it is ingested, and a record dated in the future keeps no run open.
    """
    return max(min(source.row.time, source.row.written) for source in sources)


def _batches(sources: Iterable[SourceRecord], batch_chars: int) -> Iterator[list[SourceRecord]]:
    """Sizes are counted in bytes, which makes batches smaller for the scripts that take most tokens."""
    batch: list[SourceRecord] = []
    batch_bytes = 0
    for source in sources:
        is_full = len(batch) == _MOST_BATCH_RECORDS or batch_bytes + source.size_bytes > batch_chars
        if batch and is_full:
            yield batch
            batch = []
            batch_bytes = 0
        batch.append(source)
        batch_bytes += source.size_bytes
    yield batch


def _shortened(record: Record, most_chars: int) -> Record:
    """A long text keeps both its ends, since a tool's output tends to have its result last."""
    if len(record.text) <= most_chars:
        return record
    start = record.text[: most_chars // 2]
    end = record.text[-most_chars // 2 :]
    return replace(record, text=f"{start} … {end}")


def _latest_time(records: Iterable[Record]) -> datetime:
    return max(record.time for record in records)


def _summary_name(run: str) -> str:
    """The run's name, or its hash if the name is too long for a key or could pass for the tag of an audience."""
    if "~" in run or len(run) > _MOST_RUN_CHARS_IN_A_KEY:
        return digest(run).hex()
    return run


def _key(namespace: str, audience: Audience, name: str) -> str:
    """Each audience has keys of its own, so that a hidden fact never replaces a public one."""
    if audience.tag:
        return f"{namespace}/~{audience.tag}/{name}"
    return f"{namespace}/{name}"


def _entry(namespace: str, name: str, statement: Statement, seen: Sequence[SourceRecord], time: datetime) -> Entry:
    """The record to write for a statement. `seen` are all the records that the model was shown."""
    audience = seen[0].audience
    links = [Link(DERIVED_FROM, KEY + record.key) for record in statement.cited]
    # Anything that the model saw may have found its way into the text, cited or not.
    links += [Link(NEEDS, KEY + source.row.key) for source in seen]
    expiries = [record.valid_until for record in statement.cited if record.valid_until]
    draft = Draft(
        text=statement.text,
        key=_key(namespace, audience, name),
        kind="fact",
        source=EXTRACTOR,
        author=EXTRACTOR,
        time=time,
        valid_until=min(expiries, default=None),
        readers=audience.readers,
        standing=False,
        mode="log",
        links=tuple(links),
    )
    return chunk_draft(draft)
