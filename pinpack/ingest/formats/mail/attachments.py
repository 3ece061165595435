"""Attachments as records. Only a file's words are taken: all else about the record comes from its mail."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pinpack.core.links import ATTACHED_TO
from pinpack.core.records import Draft, Link
from pinpack.ingest.formats import ocr
from pinpack.ingest.formats.mail.body import Attachment
from pinpack.ingest.formats.mail.signed import WRAPPERS
from pinpack.ingest.formats.one_record import joined, unless_private
from pinpack.ingest.formats.protocol import (
    FOR_SECRETS,
    NO_TEXT,
    UNKNOWN_FORMAT,
    Failed,
    Part,
    ReadInside,
    Skipped,
    SourceFile,
    Unreadable,
    Unsupported,
    reason_of,
    within,
)
from pinpack.ingest.prepare.secret_patterns import SECRET_FILE


def attachment_parts(
    attachments: Iterable[Attachment], mail: Draft, mail_id: str, file: SourceFile, read_inside: ReadInside
) -> Iterator[Part]:
    times_seen: Counter[str] = Counter()
    for attachment in attachments:
        times_seen[attachment.name] += 1
        key = f"{mail.key}/{attachment.name}"
        if times_seen[attachment.name] > 1:
            key += f"/{times_seen[attachment.name]}"
        label = f"{attachment.name} in <{mail_id}>"
        if SECRET_FILE.fullmatch(attachment.name):
            yield Skipped(label, FOR_SECRETS)
            continue
        try:
            parts = _read(attachment, key, file, read_inside)
        except Unsupported:
            yield Skipped(label, UNKNOWN_FORMAT)
            continue
        except Exception as error:  # The mail and its other attachments go on.
            yield Failed(label, reason_of(error), for_good=True)
            continue
        if mail.readers is None:
            parts = [unless_private(part) for part in parts]
        for part in parts:
            if isinstance(part, Failed | Skipped):
                yield within(label, part)
        drafts = [part for part in parts if isinstance(part, Draft) and part.text.strip()]
        if drafts:
            text, spans = joined(drafts)
            title = f"{attachment.name}, attached to: {mail.title}" if mail.title else attachment.name
            links = (Link(ATTACHED_TO, f"mail:{mail_id}"),)
            yield replace(mail, text=text, key=key, kind="doc", title=title, spans=spans, links=links)
        elif not parts:
            yield Skipped(label, NO_TEXT)


def _read(attachment: Attachment, key: str, file: SourceFile, read_inside: ReadInside) -> list[Part]:
    is_picture = attachment.media_type.startswith("image/")
    if attachment.media_type.startswith(("audio/", "video/")) or (is_picture and not ocr.reads(attachment.data)):
        raise Unsupported
    if attachment.media_type in WRAPPERS or attachment.data.lstrip().startswith(b"-----BEGIN PGP MESSAGE-----"):
        raise Unreadable("it is encrypted with S/MIME or PGP; save a decrypted copy")
    return read_inside(replace(file, is_attachment=True), attachment.name, key, attachment.data)
