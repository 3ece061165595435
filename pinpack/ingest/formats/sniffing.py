"""What the readers share in telling a format by its content."""

from pinpack.ingest.formats.decoding import is_binary
from pinpack.ingest.formats.protocol import SourceFile, Unreadable

SHEET_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xltx", ".xls", ".ods"}
OFFICE_SUFFIXES = {*SHEET_SUFFIXES, ".docx", ".docm", ".dotx", ".doc", ".pptx", ".pptm", ".ppt", ".odt", ".odp"}
OFFICE_SUFFIXES |= {".ott", ".otp", ".epub"}
COMPOUND_MARK = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
"""How the container of older Office files, and of Outlook's, begins."""
_VAGUE_SUFFIXES = {".txt", ".dat", ".bin", ".pdf", *OFFICE_SUFFIXES}


def opening(file: SourceFile) -> str:
    """Return how a text begins, if its name leaves the format open. A template named .php is code, in any case."""
    has_telling_suffix = file.suffix[1:2].isalpha() and file.suffix not in _VAGUE_SUFFIXES
    if has_telling_suffix or is_binary(file.head):
        return ""
    return file.head_text.lstrip()


def require_text(file: SourceFile, format_name: str) -> None:
    if is_binary(file.head):
        raise Unreadable(f"it is named as {format_name}, but holds binary data; it may be damaged or encrypted")


def damaged(file: SourceFile, detail: object) -> Unreadable:
    """Return the error for a file that its format's parser has refused."""
    if file.head.startswith(b"version https://git-lfs"):
        return Unreadable("it is only a Git LFS pointer; fetch the file with `git lfs pull`")
    return Unreadable(f"it is damaged or incomplete ({str(detail).rstrip('.')}); get it again, or save a new copy")
