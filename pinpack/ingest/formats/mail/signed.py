"""Mail that S/MIME has wrapped together with its signature. The signature isn't checked."""

import email
import logging
import re
from email.message import Message

from pinpack.ingest.formats import limits
from pinpack.ingest.formats.decoding import payload_of
from pinpack.ingest.formats.mail import headers
from pinpack.ingest.formats.mail.mime import MimePart

WRAPPERS = {"application/pkcs7-mime", "application/x-pkcs7-mime"}
_CONTENT_HEADER = re.compile(rb"^content-type:", re.IGNORECASE | re.MULTILINE)
_HEAD_BYTES = 4000

log = logging.getLogger("pinpack")


def unwrap_signed(message: Message, depth: int = 0) -> None:
    """Put what each signed part holds in that part's place."""
    for part in list(message.walk()):
        content = _signed_content(part) if depth < limits.MAX_NESTING else None
        if content is None:
            continue
        inner: Message
        if _CONTENT_HEADER.search(content[:_HEAD_BYTES]):
            inner = email.message_from_bytes(content, MimePart)
        else:
            inner = _bare_content(content, headers.file_name(part))
        unwrap_signed(inner, depth + 1)
        for name in ("Content-Type", "Content-Disposition", "Content-Transfer-Encoding"):
            del part[name]
        part["Content-Type"] = "multipart/mixed"
        part.set_payload([inner])


def _signed_content(part: Message) -> bytes | None:
    """None for a part that is not signed, or is encrypted."""
    if part.is_multipart() or part.get_content_maintype() == "text":
        return None
    name = headers.file_name(part)
    # Outlook keeps a whole signed mail as one attachment.
    is_whole_mail = part.get_content_type() == "multipart/signed" and bool(name)
    if not is_whole_mail and part.get_content_type() not in WRAPPERS and not name.lower().endswith(".p7m"):
        return None
    data = payload_of(part)
    if is_whole_mail:
        return data

    from asn1crypto.cms import ContentInfo

    try:
        wrapper = ContentInfo.load(data)
        if wrapper["content_type"].native != "signed_data":
            return None
        content = wrapper["content"]["encap_content_info"]["content"].native
    except (ValueError, TypeError, KeyError) as error:
        log.debug("An S/MIME part can't be read: %s.", type(error).__name__)
        return None
    return content if isinstance(content, bytes) else None


def _bare_content(content: bytes, wrapper_name: str) -> Message:
    """A signed file, such as invoice.pdf.p7m, or a text that was signed without headers."""
    part = MimePart()
    part.set_payload(content)
    name = wrapper_name[: -len(".p7m")]
    if "." in name:
        part["Content-Type"] = "application/octet-stream"
        part.add_header("Content-Disposition", "attachment", filename=name)
    return part
