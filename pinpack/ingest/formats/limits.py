"""How much one file may ask of the machine. docs/sources.md states these."""

import zipfile
from pathlib import Path

from pinpack.ingest.formats.protocol import ENCRYPTED, Unreadable

MAX_FILE_BYTES = 500_000_000
"""For a file that is parsed whole. Mailboxes and logs are streamed, and have no limit."""
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_MEMBERS = 200_000
MAX_NESTING = 5
PARSE_SECONDS = 120.0
"""How long a reader may take from one record, page or member of an archive to the next."""
PARSE_MEMORY_BYTES = 4_000_000_000
MAX_PAGES = 20_000
MAX_RECOGNISED_PAGES = 500
TOO_MANY_SCANS = f"no more than {MAX_RECOGNISED_PAGES} pages of a file are recognised; split the file"
_ZIP_ENCRYPTED_FLAG = 1


def require_size(path: Path, remedy: str = "") -> None:
    """Refuse a file that is too large to be parsed whole."""
    require_bytes(path.stat().st_size, remedy)


def require_bytes(size: int, remedy: str = "") -> None:
    if size > MAX_FILE_BYTES:
        fault = f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}"
        raise Unreadable(f"{fault}. {remedy}" if remedy else fault)


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open an archive, unless its directory shows it too large. zipfile reads no more than the directory says."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise Unreadable(f"it is damaged, or not the ZIP archive that its format is ({error})") from error
    members = archive.infolist()
    try:
        require_unpackable(sum(member.file_size for member in members), len(members))
        if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
            raise Unreadable(ENCRYPTED)
    except Unreadable:
        archive.close()
        raise
    return archive


def unpacked_too_much() -> Unreadable:
    """Return the error for a compressed stream that has passed the limit, and whose whole size is unknown."""
    return Unreadable(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; unpack it first")


def require_unpackable(size_bytes: int, members: int) -> None:
    if size_bytes > MAX_UNPACKED_BYTES:
        raise Unreadable(f"it unpacks to {size_bytes:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}")
    if members > MAX_MEMBERS:
        raise Unreadable(f"it holds {members:,} files, and the limit is {MAX_MEMBERS:,}")
