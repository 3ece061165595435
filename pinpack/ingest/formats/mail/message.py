"""One mail as records, and the format of files that hold one mail."""

import email
import re
from collections.abc import Iterator
from datetime import datetime
from email.message import Message

from pinpack.core.hashing import digest
from pinpack.core.links import FOLLOWS, IS, REPLIES_TO
from pinpack.core.records import PRIVATE, Draft, Link
from pinpack.core.validation import one_line
from pinpack.ingest.formats.decoding import decode, wide_encoding
from pinpack.ingest.formats.mail import headers
from pinpack.ingest.formats.mail.attachments import attachment_parts
from pinpack.ingest.formats.mail.body import attachments_of, text_of
from pinpack.ingest.formats.mail.maildir import is_delivered
from pinpack.ingest.formats.mail.mime import MimePart
from pinpack.ingest.formats.mail.quotes import quote_spans
from pinpack.ingest.formats.mail.signed import unwrap_signed
from pinpack.ingest.formats.protocol import NESTED_TOO_DEEPLY, Part, ReadInside, Skipped, SourceFile, Unreadable

MAX_MAIL_BYTES = 200_000_000
"""Room for 140 MB of attachments, once they are encoded."""

_SHOWN_RECIPIENTS = 8
_LONGEST_ID_CHARS = 500
_LONGEST_THREAD_CHARS = 100
# Each linked ancestor costs a comparison of texts when the mail is stored.
_LINKED_ANCESTORS = 6
_HEADER_BLOCK = re.compile(r"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
_PRIVATE_EVENT = re.compile(rb"^CLASS:(PRIVATE|CONFIDENTIAL)", re.IGNORECASE | re.MULTILINE)
_TRANSPORT_HEADERS = {"message-id", "received", "return-path", "delivered-to", "mime-version"}
# Gmail names its own labels in the account's language.
_DISCARDED = {"spam", "trash", "bin", "papierkorb", "corbeille", "papelera", "cestino", "lixeira", "prullenbak"}
# These labels change as mail is read and tidied. They are left out, so that this makes no new version.
_STATE_LABEL = re.compile(r"inbox|archived|sent|opened|unread|starred|important|category .*|imap_.*", re.IGNORECASE)


def check_size(size: int) -> None:
    if size > MAX_MAIL_BYTES:
        raise Unreadable(f"it has {size:,} bytes, and the limit for one mail is {MAX_MAIL_BYTES:,}")


def parse(data: bytes) -> Message:
    try:
        message = email.message_from_bytes(data, MimePart)
    except RecursionError:
        raise Unreadable(NESTED_TOO_DEEPLY) from None
    if not message.keys():
        raise Unreadable("it has no mail headers")
    return message


def mail_parts(message: Message, file: SourceFile, fallback_time: datetime, read_inside: ReadInside) -> Iterator[Part]:
    """Yield the mail, and then its attachments."""
    unwrap_signed(message)
    if file.encoding:
        _declare_missing_charsets(message, file.encoding)
    own_id = _message_id(message)
    labels = _labels(message)
    discarded = [label for label in labels if label.lower() in _DISCARDED]
    if discarded:
        yield Skipped(f"<{own_id}>", f"labelled {discarded[0]}")
        return

    subject = headers.words(message, "subject")
    attachments = list(attachments_of(message))
    # Labels are the mailbox owner's notes, which the other participants never saw.
    shown_labels = [] if file.participants_read else [label for label in labels if not _STATE_LABEL.fullmatch(label)]
    lines = [
        _listed("To", _recipients(message)),
        _listed("Labels", shown_labels),
        text_of(message) or subject or "(no text)",
        _listed("Attached", [attachment.name for attachment in attachments]),
    ]
    text = "\n".join(line for line in lines if line)
    sender = next((person.name for person in headers.people(message, "from")), None)
    if not own_id:
        own_id = digest(sender, headers.raw(message, "date"), subject, text).hex()
    ancestors = _ancestors(message, own_id)
    readers = _participants(message) if file.participants_read else None
    if any(_PRIVATE_EVENT.search(attachment.data) for attachment in attachments if attachment.name.endswith(".ics")):
        readers = (PRIVATE, *_participants(message))  # The mail's subject and body repeat the invitation.
    mail = Draft(
        text=text,
        key=f"{file.source}/{own_id}",
        kind="mail",
        source=file.source,
        author=sender,
        thread=_thread(message, own_id, ancestors),
        time=headers.sent_time(message) or fallback_time,
        title=subject or None,
        mode="mirror",
        readers=readers,
        spans=tuple(quote_spans(text)),
        links=_links(own_id, ancestors),
    )
    yield mail
    yield from attachment_parts(attachments, mail, own_id, file, read_inside)


def _declare_missing_charsets(message: Message, encoding: str) -> None:
    """Apply the encoding that the user gave to the headers and bodies that name no charset themselves."""
    for part in message.walk():
        has_text = part.get_content_maintype() in ("text", "multipart")
        if has_text and not part.get_content_charset() and not headers.file_name(part):
            part.set_param("charset", encoding)


def _message_id(message: Message) -> str:
    """Return the Message-ID, even one without its angle brackets. It is empty if the mail has none."""
    ids = headers.ids(message, "message-id")
    if ids:
        return ids[0]
    return one_line(headers.raw(message, "message-id"))[:_LONGEST_ID_CHARS]


def _labels(message: Message) -> list[str]:
    labels = [label.strip(' "') for label in headers.words(message, "x-gmail-labels").split(",")]
    return [label for label in labels if label]


def _thread(message: Message, own_id: str, ancestors: list[str]) -> str:
    gmail_thread = headers.words(message, "x-gm-thrid")[:_LONGEST_THREAD_CHARS]
    if gmail_thread:
        return f"gmail:{gmail_thread}"
    first_id = ancestors[0] if ancestors else own_id
    return f"mail:{first_id}"


def _links(own_id: str, ancestors: list[str]) -> tuple[Link, ...]:
    links = [Link(IS, f"mail:{own_id}")]
    if ancestors:
        *earlier, parent = ancestors[-_LINKED_ANCESTORS:]
        links.append(Link(REPLIES_TO, f"mail:{parent}"))
        links += [Link(FOLLOWS, f"mail:{ancestor}") for ancestor in earlier]
    return tuple(links)


def _listed(heading: str, names: list[str]) -> str:
    return f"{heading}: {', '.join(names)}" if names else ""


def _recipients(message: Message) -> list[str]:
    names = [person.name for person in headers.people(message, "to", "cc")]
    shown = names[:_SHOWN_RECIPIENTS]
    if len(names) > len(shown):
        shown[-1] += f" and {len(names) - len(shown)} more"
    return shown


def _participants(message: Message) -> tuple[str, ...]:
    """Return whole addresses only: a header that says `*` or `ops` must not name everyone, or a group."""
    everyone = headers.people(message, "from", "to", "cc", "bcc")
    return tuple(sorted({person.address for person in everyone if person.address}))


def _ancestors(message: Message, own_id: str) -> list[str]:
    """Return the ids from the thread's first mail to the one that this mail answers."""
    parent = headers.ids(message, "in-reply-to")[:1]
    earlier = [other for other in headers.ids(message, "references") if other not in parent]
    return [other for other in earlier + parent if other != own_id]


def is_eml(file: SourceFile) -> bool:
    if file.suffix == ".eml":
        return True
    block = _HEADER_BLOCK.match(file.head_text.lstrip())
    if not block:
        return False
    names = {line.partition(":")[0] for line in block[0].lower().split("\n")}
    if is_delivered(file.path) or len(names & {"from", *_TRANSPORT_HEADERS}) >= 2:
        return True
    # A memo in a .txt file may begin like this too.
    return not file.suffix and "from" in names and bool(names & {"to", "date", "subject"})


def read_eml(file: SourceFile, read_inside: ReadInside) -> Iterator[Part]:
    check_size(file.path.stat().st_size)
    data = file.path.read_bytes()
    if wide_encoding(data):
        data = decode(data).encode()
    yield from mail_parts(parse(data.lstrip()), file, file.time, read_inside)
