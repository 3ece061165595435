"""A record's fields: `Draft` is what goes into the ledger, and `Record` is what comes out.

To add a field that is stored and returned as it was given:

1. Add it at the end of `Draft` and of `Record`, with the default None.
2. Add its column in a new migration, in `ledger/db/migrations.py`.
3. Add it to `RecordRow`, in `ledger/rows.py`.
4. Add its keyword to `Store.write`.

Validation, storage, the fingerprint and the export follow from those. `tests/ledger/test_record_fields.py` fails if
a step is left out.
"""

from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from enum import IntFlag
from typing import Any, Literal

from pinpack.core.links import WHOLE
from pinpack.core.zones import Dated

KINDS = (
    "event",
    "message",
    "fact",
    "decision",
    "goal",
    "scratch",
    "mail",
    "doc",
    "ticket",
    "code",
    "commit",
    "calendar",
)
EVERYONE = "*"
"""Among a record's readers, this name admits every caller."""
PRIVATE = "(private)"
"""Among an ingested record's readers, this name says that the original has set them. Ingest then adds no others."""

Entered = Literal["new", "replacing", "contested", "lost"]
Status = Literal["current", "contested", "replaced", "lost", "retired", "expired"]
Mode = Literal["write", "log", "mirror", "quarantined"]
"""How a record arrived. `log` is an ingested line that behaves like a write. `mirror` is an ingested copy of
something that lives elsewhere, and is current whatever its time. `quarantined` is an untrusted caller's write."""


class Trait(IntFlag):
    """What the wording of a chunk shows. Ranking uses these as signals."""

    ASKS = 1
    FIRST_PERSON = 2
    TELLS_TIME = 4
    ROUTINE = 8
    """The chunk is of a tool's output, and has only lines whose pattern recurs there."""


@dataclass(frozen=True, slots=True)
class Span:
    """A structural part of a draft's text, from `start` to the next span. No chunk crosses into another span."""

    start: int
    locator: str = ""
    line: int | None = None
    quoted: bool = False


@dataclass(frozen=True, slots=True)
class Link:
    """A name that a record goes by (the relation `is`), or a name that it refers to."""

    relation: str
    name: str
    position: int = WHOLE
    """The chunk in which it was found, or `WHOLE` for a link of the whole record."""


@dataclass(frozen=True, slots=True)
class Draft:
    """A record that is not yet written. The ledger fills in what is None."""

    text: str
    key: str | None = None
    kind: str | None = None
    source: str | None = None
    author: str | None = None
    run: str | None = None
    thread: str | None = None
    time: datetime | None = None
    title: str | None = None
    url: str | None = None
    readers: tuple[str, ...] | None = None
    valid_until: datetime | None = None
    standing: bool | None = None
    expect_version: int | None = None
    idempotency_key: str | None = None
    ttl: timedelta | None = None
    mode: Mode = "write"
    revised: datetime | None = None
    """When the original last changed. If two files have a copy of the original, the later copy counts."""
    lineage: int = 0
    """A hash of the lines for the same key that came before this one in its log."""
    spans: tuple[Span, ...] = ()
    links: tuple[Link, ...] = ()
    run_private: bool | None = None
    """Whether the key is the run's own. None: it is if the run has such a key already."""
    metadata: dict[str, Any] | None = field(default=None, hash=False)
    value: Any = field(default=None, hash=False)


# The two lists below name the fields of `Draft` that have code of their own. Every other field is plain.
_INGEST_FIELDS = ("mode", "revised", "lineage", "spans", "links")
_INTERPRETED_FIELDS = (
    "text",
    "key",
    "kind",
    "source",
    "author",
    "time",
    "readers",
    "valid_until",
    "standing",
    "expect_version",
    "idempotency_key",
    "ttl",
    "run_private",
    "metadata",
    "value",
)

CALLER_FIELDS = tuple(each.name for each in fields(Draft) if each.name not in _INGEST_FIELDS)
"""The fields of `Draft` that a write takes as keywords."""
PLAIN_FIELDS = tuple(name for name in CALLER_FIELDS if name not in _INTERPRETED_FIELDS)
"""The fields that pass unchanged from a `Draft` to a column of the same name, and from there to a `Record`."""


def plain_fields_of(source: object) -> dict[str, Any]:
    """The plain fields of a draft, a row or a record, as keywords for making another of the three."""
    return {name: getattr(source, name) for name in PLAIN_FIELDS}


@dataclass(frozen=True, slots=True)
class Chunk:
    """A piece of a record. Joined in order, a record's chunks are its text."""

    text: str
    tokens: int
    context: str = ""
    """The title and the headings above the chunk. They are searched with its text, but not shown."""
    locator: str = ""
    line: int | None = None
    quoted: bool = False
    traits: int = 0


@dataclass(frozen=True, slots=True)
class Entry:
    """A draft with its chunks, cut before the ledger is locked."""

    draft: Draft
    chunks: tuple[Chunk, ...]


@dataclass(frozen=True, slots=True)
class Receipt:
    """Proof that a write is durable. `won` is false when it lost or is contested, and `reason` then says why."""

    seq: int
    key: str
    version: int
    won: bool = True
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Record(Dated):
    """One version of one thing."""

    seq: int
    key: str
    version: int
    status: Status
    kind: str
    source: str
    author: str
    run: str | None
    thread: str | None
    time: datetime
    title: str | None
    url: str | None
    readers: tuple[str, ...] | None
    valid_until: datetime | None
    standing: bool
    text: str
    reason: str | None = None
    """Why this version lost or is contested, or which other key replaces it."""
    replaces: tuple[str, ...] = ()
    """The other keys that this version replaces."""
    entered: Entered = "new"
    """How this version entered the ledger. Unlike `status`, this never changes."""
    lines: tuple[tuple[int, ...], ...] = ()
    """If `get` was asked for a part: the first and the last line of each stretch that `text` holds."""
    symbol: str | None = None
    """If `get` was asked for a symbol: its name in full."""
    metadata: dict[str, Any] | None = field(default=None, hash=False)
    """The writer's own fields."""
    value: Any = field(default=None, hash=False)
    """The JSON that was written as the record's value, exactly."""
    utc_offset: int = 0
    """By how many minutes the writer's clock was ahead of `time`, which is in UTC."""


@dataclass(frozen=True, slots=True)
class Listing:
    """A page of current records."""

    records: list[Record]
    next_cursor: str | None
    """The `cursor` of the next page, or None if this is the last."""


def searched_text(context: str, text: str) -> str:
    """What is indexed and embedded of a chunk."""
    return f"{context}\n{text}" if context else text


@dataclass(frozen=True, slots=True)
class Position:
    """How far writing and embedding have come."""

    head_seq: int
    covered_seq: int
    erasures: int
    """It grows when records are erased or compacted away. The feed of changes doesn't name those."""
    rules_version: int = field(default=0, compare=False)
    """It grows when the rules are changed."""
