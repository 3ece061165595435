"""Prepares the drafts that an item holds, sends them to the ledger in batches, and counts them in the report."""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime

from pinpack.core.access import named_readers
from pinpack.core.errors import InvalidInput, PinpackError
from pinpack.core.records import PRIVATE, Draft
from pinpack.core.validation import checked_draft
from pinpack.ingest.formats.left_out import BASE64, LeftOut
from pinpack.ingest.formats.protocol import NO_TEXT, Failed, Part, Skipped, Unsettled, Unsupported, reason_of
from pinpack.ingest.prepare.adr import as_decision_record
from pinpack.ingest.prepare.redact import redacted, without_base64, without_pasted_packs, without_values
from pinpack.ingest.sources.protocol import Content
from pinpack.ingest.sources.secrets import Secrets
from pinpack.ingest.sync import stamps
from pinpack.ingest.sync.options import Options
from pinpack.ingest.sync.report import Problem, Report
from pinpack.ledger.sync.protocol import FileFinished, FileRecord, KnownFile, SyncState

# Short transactions let other writers in, and bound both memory and the work that an interruption loses.
_BATCH_STEPS = 256
_BATCH_CHARS = 500_000
_FAILURES_LISTED_PER_ITEM = 20


@dataclass(slots=True)
class _Pass:
    """One pass over one item."""

    path: str
    file: KnownFile
    readers: tuple[str, ...] | None
    id: str
    """Marks the keys that this pass has met, apart from those of earlier passes. For a settled item it is the stamp."""
    records: int
    label: str
    is_settled: bool = True
    has_text: bool = False
    failures: list[str] = field(default_factory=list)
    """These keep the item's old records in place, and make the next ingest try again."""
    permanent_failures: list[str] = field(default_factory=list)
    omitted: LeftOut = field(default_factory=LeftOut)

    def problem(self, reason: str) -> Problem:
        return Problem(self.path, f"{self.label}: {reason}" if self.label else reason)

    def unsettle(self) -> None:
        """The item may hold something else under the same stamp, so the stamp alone doesn't identify this pass."""
        if self.is_settled:
            self.is_settled = False
            self.id = f"{self.id} {time.time_ns()}"


def _stamp_after(this_pass: _Pass, *, is_final: bool) -> str:
    stamp = this_pass.file.stamp
    if is_final:
        return stamps.failed_for_good(stamp) if this_pass.failures else stamp
    is_done = this_pass.is_settled and this_pass.has_text and not this_pass.failures
    return stamp if is_done else stamps.to_read_again(stamp)


class Writer:
    def __init__(self, state: SyncState, report: Report, options: Options, secrets: Secrets) -> None:
        self._state = state
        self._report = report
        self._options = options
        self._secrets = secrets
        self._first_seen: dict[str | None, tuple[int, datetime | None]] = {}
        self._batch: list[FileRecord | FileFinished] = []
        self._batch_chars = 0
        self.refused_paths: set[str] = set()
        """Items of which the ledger refused a record."""

    def write(self, content: Content, file: KnownFile, readers: tuple[str, ...] | None) -> None:
        """Read an item to its end. `file` is what the store is to remember of it if nothing fails."""
        path = content.request.item.path
        this_pass = _Pass(path, file, readers, id=file.stamp, records=content.kept_records, label=content.label)
        if not content.is_settled or content.is_final:  # A service's item may be fetched again under one stamp.
            this_pass.unsettle()
        self._report.unchanged += content.kept_records
        skips_before = len(self._report.skipped)
        is_read = True
        try:
            for part in content.parts:
                self._take_part(part, this_pass)
        except Unsupported as error:
            self._skip(this_pass, str(error))
            is_read = False
        except PinpackError:
            raise
        except Exception as error:  # A format's crash fails this item, and not the ingest.
            this_pass.failures.append(reason_of(error))

        for skipped in this_pass.omitted.parts():
            self._take_part(skipped, this_pass)
        if not this_pass.has_text and not this_pass.failures and len(self._report.skipped) == skips_before:
            self._skip(this_pass, NO_TEXT)
        self._report_failures(this_pass)
        if is_read or content.is_final:
            is_whole = is_read and content.kept_records == 0 and not this_pass.failures
            file = replace(file, stamp=_stamp_after(this_pass, is_final=content.is_final), records=this_pass.records)
            self._queue(FileFinished(file, this_pass.id, is_whole))

    def empty(self, file: KnownFile) -> None:
        """Retire all records of a file that still exists, but that the patterns now leave out."""
        self._queue(FileFinished(replace(file, stamp="", records=0), f"empty {time.time_ns()}", whole=True))

    def update_readers(self, file: KnownFile) -> None:
        """Give the records of a file that isn't read the readers that its place has now."""
        self._queue(FileFinished(file, "", whole=False))

    def flush(self) -> None:
        if not self._batch:
            return
        result = self._state.apply(self._batch)
        self._batch = []
        self._batch_chars = 0
        self._report.added += result.counts["added"]
        self._report.updated += result.counts["updated"]
        self._report.unchanged += result.counts["unchanged"]
        for refusal in result.refused:
            self._report.failed.append(Problem(refusal.path, refusal.reason))
            self.refused_paths.add(refusal.path)
        for copy in result.passed_over:
            self._report.skipped.append(Problem(copy.path, copy.reason))

    def _take_part(self, part: Part, this_pass: _Pass) -> None:
        if isinstance(part, Unsettled):
            this_pass.unsettle()
        elif isinstance(part, Skipped):
            self._skip(this_pass, f"{part.part}: {part.reason}")
        elif isinstance(part, Failed):
            failures = this_pass.permanent_failures if part.for_good else this_pass.failures
            failures.append(f"{part.part}: {part.reason}")
        else:
            self._take_draft(part, this_pass)

    def _take_draft(self, draft: Draft, this_pass: _Pass) -> None:
        try:
            prepared = self._prepare(draft, this_pass.readers)
        except InvalidInput as error:
            this_pass.failures.append(str(error))
            return
        if prepared is None:
            self._skip(this_pass, "a pack from Pinpack, pasted back")
            return
        # A log's line is a write, and is stored as a write would be.
        if prepared.mode == "mirror":
            prepared, blocks = without_base64(prepared)
            this_pass.omitted[BASE64] += blocks
        is_copy = self._is_copy(prepared)
        chars = len(prepared.text) + sum(len(link.name) for link in prepared.links)
        self._queue(FileRecord(this_pass.file.path, this_pass.id, prepared, is_copy), chars)
        this_pass.has_text = True
        if not is_copy:
            this_pass.records += 1

    def _prepare(self, draft: Draft, place_readers: tuple[str, ...] | None) -> Draft | None:
        """Return the draft as it is to be stored, or None if it is only a pasted pack."""
        if draft.readers and draft.mode == "mirror":
            draft = replace(draft, readers=self._options.people.readers(draft.readers))
        if draft.readers is None:
            draft = replace(draft, readers=place_readers)
        elif draft.mode == "mirror" and named_readers(place_readers) and PRIVATE not in draft.readers:
            # A mail is for its participants and for the place's readers.
            draft = replace(draft, readers=(*draft.readers, *(place_readers or ())))
        if draft.key is None:
            raise InvalidInput("its reader gave a record without a key")
        prepared = without_pasted_packs(checked_draft(as_decision_record(draft)))
        prepared = prepared and without_values(prepared, self._secrets.values)
        if prepared and self._options.redact:
            prepared, secrets = redacted(prepared)
            self._report.redacted += secrets
        return prepared

    def _is_copy(self, draft: Draft) -> bool:
        """Whether this ingest has met the record before.

        Different mails may share a Message-ID. Only the ledger can tell those from copies for certain.
        """
        if draft.mode != "mirror":
            return False
        if draft.key not in self._first_seen:
            self._first_seen[draft.key] = hash(draft.text), draft.time
            return False
        first_hash, first_time = self._first_seen[draft.key]
        return draft.kind != "mail" or first_hash == hash(draft.text) or first_time == draft.time

    def _report_failures(self, this_pass: _Pass) -> None:
        reasons = this_pass.failures[:_FAILURES_LISTED_PER_ITEM]
        unlisted = len(this_pass.failures) - len(reasons)
        if unlisted:
            reasons.append(f"and {unlisted:,} more failures")
        reasons += this_pass.permanent_failures[:_FAILURES_LISTED_PER_ITEM]
        self._report.failed += map(this_pass.problem, reasons)

    def _skip(self, this_pass: _Pass, reason: str) -> None:
        self._report.skipped.append(this_pass.problem(reason))

    def _queue(self, step: FileRecord | FileFinished, chars: int = 0) -> None:
        self._batch.append(step)
        self._batch_chars += chars
        if len(self._batch) >= _BATCH_STEPS or self._batch_chars >= _BATCH_CHARS:
            self.flush()
