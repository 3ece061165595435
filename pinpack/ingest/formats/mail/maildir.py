"""Maildirs. Their messages are plain mail files, known by Message-ID, so a move or a new flag changes nothing."""

import re
from collections.abc import Iterator
from pathlib import Path

from pinpack.ingest.formats.protocol import Reader, Skipped, SourceFile

_SERVER_FILE = re.compile(
    r"dovecot[.-].*|courier.*|subscriptions|maildirsize|maildirfolder|\.(uidvalidity|mbsyncstate.*|isyncuidmap\.db)"
)


def is_delivered(path: Path) -> bool:
    """Whether the file lies where a Maildir keeps its mail."""
    return path.parent.name in ("cur", "new") and _is_maildir(path.parent.parent)


def _is_maildir(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in ("cur", "new", "tmp"))


def _accepts(file: SourceFile) -> bool:
    folder = file.path.parent
    if folder.name == "tmp" and _is_maildir(folder.parent):
        return True
    return bool(_SERVER_FILE.fullmatch(file.path.name)) and _is_maildir(folder)


def _read(file: SourceFile) -> Iterator[Skipped]:
    is_arriving = file.path.parent.name == "tmp"
    yield Skipped("Maildir", "not yet delivered" if is_arriving else "a mail program's own file")


HOUSEKEEPING = Reader("maildir", _accepts, _read, isolated=False, streams=True)
