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
"""How long a reader may take until its first record, and from each record to the next."""
PARSE_MEMORY_BYTES = 4_000_000_000
_ZIP_ENCRYPTED_FLAG = 1


def require_size(path: Path, remedy: str = "") -> None:
    """Refuse a file that is too large to be parsed whole."""
    size = path.stat().st_size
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
    size = sum(member.file_size for member in members)
    if size > MAX_UNPACKED_BYTES:
        fault = f"it unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}"
    elif len(members) > MAX_MEMBERS:
        fault = f"it holds {len(members):,} files, and the limit is {MAX_MEMBERS:,}"
    elif any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
        fault = ENCRYPTED
    else:
        return archive
    archive.close()
    raise Unreadable(fault)
