"""A file that a service has handed over, as one record."""

from collections.abc import Iterator
from dataclasses import replace

from pinpack.core.records import Draft
from pinpack.ingest.formats import limits, ocr
from pinpack.ingest.formats.one_record import joined, unless_private
from pinpack.ingest.formats.protocol import FOR_SECRETS, UNKNOWN_FORMAT, Failed, Part, Skipped, SourceFile
from pinpack.ingest.formats.registry import read_inside
from pinpack.ingest.prepare.secret_patterns import SECRET_FILE


def reason_to_pass_over(name: str, media_type: str, size_bytes: int) -> str | None:
    """Why a file isn't worth downloading, if it isn't."""
    if SECRET_FILE.fullmatch(name.rpartition("/")[2]):
        return FOR_SECRETS
    if media_type.startswith(("audio/", "video/")) or (media_type.startswith("image/") and not ocr.is_installed()):
        return UNKNOWN_FORMAT
    if size_bytes > limits.MAX_FILE_BYTES:
        return f"it is larger than the limit of {limits.MAX_FILE_BYTES:,} bytes"
    return None


def downloaded_parts(file: SourceFile, data: bytes, template: Draft) -> Iterator[Part]:
    """Only the file's words are taken, so that whoever can upload a file can't choose a record's key or readers."""
    attachment = replace(file, is_attachment=True)
    parts = [unless_private(part) for part in read_inside(attachment, file.name, file.key, data)]
    yield from (part for part in parts if isinstance(part, Failed | Skipped))
    drafts = [part for part in parts if isinstance(part, Draft) and part.text.strip()]
    if drafts:
        text, spans = joined(drafts)
        yield replace(template, text=text, spans=spans, kind="code" if drafts[0].kind == "code" else "doc")
