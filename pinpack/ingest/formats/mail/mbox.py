"""Mailboxes in the mbox format, plain or gzipped, read as a stream."""

import codecs
import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, pairwise
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from pinpack.core.links import IS
from pinpack.core.records import Draft
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.decoding import decode, wide_encoding
from pinpack.ingest.formats.mail import message
from pinpack.ingest.formats.mail.headers import mail_time
from pinpack.ingest.formats.protocol import Failed, Part, ReadInside, SourceFile, Unreadable, reason_of

log = logging.getLogger("pinpack")

# Archives leave "From " unescaped in bodies, so a separator also needs its date, and a header on the next line.
_SEPARATOR = re.compile(rb"From (?:.{0,300}?(\w{3},? +(?:\w{3} +\d\d?|\d\d? +\w{3}) .{0,20}\d:\d\d.{0,40}?)|\S*)\s*$")
_HEADER = re.compile(rb"[!-9;-~]+:")
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_GZIP_MARK = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_LINE_CHARS = 65_536
# A larger mail waits on disk until its end shows whether it is within the limit.
_SPOOL_BYTES = 4_000_000
_REMEMBERED_REPLIES = 20_000


class _Separator(NamedTuple):
    """The "From " line that begins a mail."""

    number: int
    date: str


def _head(file: SourceFile) -> bytes:
    """Return the first bytes, unpacked if they are gzip data."""
    if not file.head.startswith(_GZIP_MARK):
        return file.head
    try:
        return zlib.decompressobj(wbits=_GZIP_WINDOW_BITS).decompress(file.head, len(file.head))
    except zlib.error as error:
        log.debug("A file begins like gzip data, but can't be unpacked: %s.", type(error).__name__)
        return file.head


def is_mbox(file: SourceFile) -> bool:
    if file.name.lower().endswith((".mbox", ".mbox.gz")):
        return True
    if file.suffix in (".patch", ".diff"):
        return False  # git writes a patch in the form of a mailbox.
    head = _head(file)
    # This cheap test spares most files the decoding. UTF-16 has NULs between the letters.
    if b"From " not in head[:100].replace(b"\0", b""):
        return False
    first_line, _, rest = decode(head).lstrip().encode().partition(b"\n")
    return bool(_SEPARATOR.match(first_line) and _HEADER.match(rest))


def _lines(file: SourceFile) -> Iterator[bytes]:
    """Yield the lines, with their endings. A very long line comes in pieces."""
    head = _head(file)
    # A few NULs in the first mail could make the whole mailbox look like UTF-16.
    file_encoding = None if head.startswith(b"From ") else wide_encoding(head)
    line_encoding = "utf-8"
    if file_encoding in (None, "utf-8-sig"):
        # Each mail names its own charset, and Latin-1 hands its bytes through unchanged.
        file_encoding = line_encoding = "latin-1"
    is_packed = file.head.startswith(_GZIP_MARK)
    stream = gzip.GzipFile(file.path) if is_packed else file.path.open("rb")
    size = 0
    with io.TextIOWrapper(stream, file_encoding, "replace", newline="") as text:
        try:
            while line := text.readline(_LINE_CHARS):
                size += len(line)
                if is_packed and size > limits.MAX_UNPACKED_BYTES:
                    raise limits.unpacked_too_much()
                yield line.encode(line_encoding).removeprefix(codecs.BOM_UTF8)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Unreadable(f"its gzip data is damaged or cut short ({error})") from error


def _with_separators(lines: Iterable[bytes]) -> Iterator[tuple[_Separator, bytes]]:
    """Yield each line of a mail, with the separator of that mail."""
    separator = _Separator(number=0, date="")
    for line, next_line in pairwise(chain(lines, [b""])):
        found = _SEPARATOR.match(line) if line.startswith(b"From ") else None
        if found and _HEADER.match(next_line):
            date = (found[1] or b"").decode("ascii", "replace")
            separator = _Separator(separator.number + 1, date)
        elif separator.number:
            yield separator, line
        elif line.strip():
            raise Unreadable("it doesn't begin with a 'From ' line, as a mailbox does")


def read_mbox(file: SourceFile, read_inside: ReadInside) -> Iterator[Part]:
    threads: dict[str | None, str | None] = {}
    for separator, lines in groupby(_with_separators(_lines(file)), key=lambda pair: pair[0]):
        with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            size = 0
            for _, line in lines:
                size += len(line)
                if size <= message.MAX_MAIL_BYTES:
                    spool.write(line)
            try:
                message.check_size(size)
                spool.seek(0)
                mail = message.parse(_ESCAPED.sub(rb"\1", spool.read()))
                fallback_time = mail_time(separator.date) or file.time
                for part in message.mail_parts(mail, file, fallback_time, read_inside):
                    yield _threaded(part, threads) if isinstance(part, Draft) else part
            except Exception as error:  # One bad mail never stops a mailbox.
                yield Failed(f"message {separator.number}", reason_of(error))


def _threaded(draft: Draft, threads: dict[str | None, str | None]) -> Draft:
    """Some programs name only the mail that they answer. If that came earlier in the mailbox, its thread is known."""
    thread = threads.get(draft.thread, draft.thread)
    for link in draft.links:
        if link.relation == IS and link.name != thread:
            threads[link.name] = thread
    if len(threads) > _REMEMBERED_REPLIES:
        oldest = next(iter(threads))
        del threads[oldest]
    return replace(draft, thread=thread)
