"""The answer of `why_not`, and the case that it examines."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from pinpack.core.records import Record
from pinpack.core.snapshot import Snapshot
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import RecordRow
from pinpack.ledger.team.logged_pack import LoggedPack
from pinpack.packer.pack import Candidate
from pinpack.packing.request import PackRequest


class Cause(StrEnum):
    """Each member is also its name in lower case, as a string. docs/inspector.md says what each means."""

    IN_PACK = "in_pack"
    WRITTEN_LATER = "written_later"
    QUARANTINE = "quarantine"
    READERS = "readers"
    RULE = "rule"
    SHOWN_EARLIER = "shown_earlier"
    EXPIRED = "expired"
    OUTDATED = "outdated"
    OTHER_RUN = "other_run"
    WEIGHT = "weight"
    FILTER = "filter"
    NO_QUERY = "no_query"
    NO_VECTOR = "no_vector"
    WEAK_MATCH = "weak_match"
    REPEAT = "repeat"
    NO_ROOM = "no_room"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class WhyNot:
    """Why a pack lacks one version of a record."""

    pack_id: str
    key: str
    version: int
    seq: int
    cause: Cause
    reason: str
    """The cause in words, with its particulars."""
    notes: list[str] = field(default_factory=list)
    """Further causes, why the record was not pinned, and what became of the key's other versions."""
    rule: int | None = None
    """The number of the rule that is the cause, from 1, among the rules of that time."""
    candidate: Candidate | None = None
    """The record's best chunk with its score, if the search found one."""

    def __str__(self) -> str:
        return "\n".join([self.reason, *self.notes])


class Reason(NamedTuple):
    cause: Cause
    text: str
    rule: int | None = None
    candidate: Candidate | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """One version of a record, and one logged pack."""

    logged: LoggedPack
    request: PackRequest
    snapshot: Snapshot
    chain: list[LoggedPack]
    """The packs that this one follows."""
    ledger: ReadTransaction
    """As the pack's caller sees it, at the pack's snapshot."""
    row: RecordRow
    record: Record
    """With its status at the snapshot, and without its text."""
    shows_rules: bool
    """Only an admin is told what a rule says."""
