"""What a reader is given, and what it gives back."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from pinpack.core.records import Draft, Span
from pinpack.core.validation import MAX_TEXT_CHARS
from pinpack.ingest.formats.decoding import decode, decode_as_declared, has_byte_order_mark, normalise

ENCRYPTED = "it is encrypted; save a copy without the password"
EXCLUDED = "left out by the include and exclude patterns"
FOR_SECRETS = "a file for secrets"
NO_TEXT = "it holds no text"
UNKNOWN_FORMAT = "in no format that Pinpack reads"
NESTED_TOO_DEEPLY = "its parts are nested too deeply"
_HEAD_BYTES = 8192


class Unreadable(Exception):
    """The file can't be read, for the reason given. What was stored from it before stays."""


class Unsupported(Exception):
    """No reader accepts the file. It is skipped, and what was stored from it before stays."""

    def __init__(self, reason: str = f"binary, {UNKNOWN_FORMAT}") -> None:
        super().__init__(reason)


def reason_of(error: Exception) -> str:
    """Word a reader's exception for the report."""
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, MemoryError):
        return "it needs more memory than the limit"
    if isinstance(error, RecursionError):
        return NESTED_TOO_DEEPLY
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True, slots=True)
class Failed:
    """One part of a file, such as a mail or a line, can't be read. The other parts go on."""

    part: str
    reason: str
    for_good: bool = False
    """True for a part that never changes, such as an attachment: it has no older version, and a retry can't help."""


@dataclass(frozen=True, slots=True)
class Unsettled:
    """A reader yields this first if the file's records depend on other files too. Every ingest then reads it."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """One part of a file, such as an attached picture, is left out on purpose."""

    part: str
    reason: str


Part = Draft | Failed | Skipped | Unsettled


def within(outer: str, part: Part) -> Part:
    """Name the `outer` file in a failed or skipped part of a file inside it."""
    if isinstance(part, Failed | Skipped):
        return replace(part, part=f"{outer}, {part.part}")
    return part


def resolve(origin: str, reference: str) -> str:
    """The path that a relative URL in the file `origin` leads to."""
    path = unquote(reference.partition("#")[0].partition("?")[0])
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), path)).lstrip("/")


@dataclass(frozen=True)
class SourceFile:
    """A file to read, with the names and defaults for its records."""

    path: Path
    name: str
    """The path relative to the ingested folder."""
    key: str
    source: str
    time: datetime
    author: str | None = None
    participants_read: bool = False
    """Whether a mail's participants are to be its readers."""
    depth: int = 0
    """How many files it is inside of."""
    encoding: str | None = None
    """The encoding that the user gave, if any. `text` and `decode` apply it."""
    is_attachment: bool = False
    """Whether the file came with a mail or from a service, and so becomes one record with the readers of that."""
    exclude: tuple[str, ...] = ()
    """Patterns of the files that are to be left out of an archive."""

    @cached_property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @cached_property
    def head(self) -> bytes:
        """The first bytes, to tell the format by."""
        with self.path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def head_text(self) -> str:
        if self.encoding and not has_byte_order_mark(self.head):
            return normalise(self.head.decode(self.encoding, "replace"))  # The head may end inside a character.
        return decode(self.head)

    def text(self) -> str:
        size = self.path.stat().st_size
        if size > MAX_TEXT_CHARS:
            raise Unreadable(f"it has {size:,} bytes, and the limit for one text is {MAX_TEXT_CHARS:,}")
        return self.decode(self.path.read_bytes())

    def decode(self, data: bytes, declared: str | None = None) -> str:
        """Turn bytes of this file into text.

        A byte order mark wins over `encoding`, and so does a `declared` charset that is known and fits the bytes.
        """
        if not self.encoding or has_byte_order_mark(data):
            return decode(data, declared)
        text = decode_as_declared(data, declared) if declared else None
        if text is not None:
            return normalise(text)
        try:
            return normalise(data.decode(self.encoding))
        except UnicodeError as error:
            raise Unreadable(f"it is not in the encoding {self.encoding} ({error}); give another, or none") from error

    def draft(self, text: str, kind: str, spans: Iterable[Span] = ()) -> Draft:
        """Return the record for a file that is one document."""
        return Draft(
            text=text,
            key=self.key,
            kind=kind,
            source=self.source,
            author=self.author,
            time=self.time,
            title=self.name,
            mode="mirror",
            spans=tuple(spans),
        )


ReadInside = Callable[[SourceFile, str, str, bytes], list[Part]]
"""The type of `registry.read_inside`, which reads an attachment or an archive's member in whatever format it has."""


@dataclass(frozen=True, slots=True)
class Reader:
    """A format: how to tell it, and how to read it."""

    name: str
    accepts: Callable[[SourceFile], bool]
    read: Callable[[SourceFile], Iterable[Part]]
    isolated: bool = True
    """`read` runs in a child process, under the limits on time and memory. `accepts` never does: keep it simple."""
    streams: bool = False
    """`read` never holds the whole file in memory, so the limit on a file's size doesn't apply."""
    version: int = 1
    """Raise this when the reader gives other records than before. The next ingest then reads unchanged files again."""
