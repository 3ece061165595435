"""The formats that ingest knows. The first reader that accepts a file reads it."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from pinpack.core.hashing import digest
from pinpack.ingest.formats import agents, documents, limits, ocr
from pinpack.ingest.formats.archives import archive_readers
from pinpack.ingest.formats.captions import CAPTIONS
from pinpack.ingest.formats.code import CODE
from pinpack.ingest.formats.documents.html import MHTML
from pinpack.ingest.formats.documents.notebook import NOTEBOOK
from pinpack.ingest.formats.mail import mail_readers
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile, Unreadable, Unsupported
from pinpack.ingest.formats.sandbox import read_in_child, serve
from pinpack.ingest.formats.slack.export import SLACK_DAY, SLACK_LIST, SLACK_ZIP
from pinpack.ingest.formats.text import TEXT
from pinpack.ingest.formats.tickets.github import GITHUB
from pinpack.ingest.formats.tickets.jira import JIRA

ENTRY_POINT_GROUP = "pinpack.readers"
# Raise this when code that several readers share gives other text than before. Each `Reader` has a version too.
_SHARED_VERSION = 2
_LONGEST_SUFFIX_CHARS = 19

log = logging.getLogger("pinpack")


@cache
def all_readers() -> tuple[Reader, ...]:
    """Other packages' readers come first, so that one of them can take a format over."""
    return (
        *_readers_of_other_packages(),
        MHTML,
        NOTEBOOK,
        *mail_readers(read_inside),
        SLACK_ZIP,
        SLACK_DAY,
        SLACK_LIST,
        GITHUB,
        JIRA,
        *agents.READERS,
        CAPTIONS,
        ocr.PICTURE,
        *documents.READERS,
        *archive_readers(read_file, read_inside),
        CODE,
        TEXT,
    )


def formats_version() -> str:
    """Changes when a reader does. A file may hold any other, or pass to a new reader, so all are then read again."""
    versions = [(reader.name, reader.version) for reader in all_readers()]
    return digest(_SHARED_VERSION, ocr.is_installed(), versions).hex()


def _readers_of_other_packages() -> Iterator[Reader]:
    from importlib.metadata import entry_points

    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        try:
            reader = point.load()
            if not isinstance(reader, Reader):
                raise TypeError("it is not a pinpack.ingest.Reader")
        except Exception as error:
            log.warning("The reader %s (%s) is left out: %s", point.name, point.value, error)
        else:
            yield reader


def read_file(file: SourceFile) -> Iterator[Part]:
    """Yield the file's parts. Raises `Unsupported`, or `Unreadable`, which may come after some parts."""
    for position, reader in enumerate(all_readers()):
        if not reader.accepts(file):
            continue
        if not reader.streams:
            limits.require_size(file.path)
        if reader.isolated:
            yield from read_in_child(position, file)
        else:
            yield from reader.read(file)
        return
    raise Unsupported


def read_inside(outer: SourceFile, name: str, key: str, data: bytes) -> list[Part]:
    """Read an attachment or a member of an archive, as a file of that name and key. It raises as `read_file` does."""
    if outer.depth >= limits.MAX_NESTING:
        raise Unreadable(f"it is nested more than {limits.MAX_NESTING} deep")
    # The name comes from outside, so only a harmless suffix of it reaches the disk.
    suffix = PurePosixPath(name).suffix
    if not suffix[1:].isalnum() or len(suffix) > _LONGEST_SUFFIX_CHARS:
        suffix = ""
    with tempfile.TemporaryDirectory(prefix="pinpack-") as folder:
        path = Path(folder, f"inner{suffix}")
        path.write_bytes(data)
        inner = replace(outer, path=path, name=name, key=key, depth=outer.depth + 1)
        return list(read_file(inner))


def serve_readers(descriptor: int) -> None:
    """The program of the sandbox's child."""
    serve(descriptor, all_readers)
