"""A mail's MIME tree as one text, and the files that came with it."""

import binascii
import email
import logging
import re
from base64 import b64decode
from collections.abc import Iterator
from email.message import Message
from typing import NamedTuple

from pinpack.ingest.formats.decoding import decode, payload_of
from pinpack.ingest.formats.documents.html_blocks import html_text, parse_html
from pinpack.ingest.formats.documents.rtf import rtf_text
from pinpack.ingest.formats.mail import headers
from pinpack.ingest.formats.mail.mime import MimePart
from pinpack.ingest.formats.markup.inline import MARK

RTF_BODY = "text/rtf"

_SIGNATURES = {"pgp-signature", "pkcs7-signature", "x-pkcs7-signature", "pgp-encrypted"}
_BODIES = {"text/plain", "text/html", "text/enriched", "text/markdown", "text/rfc822-headers", RTF_BODY}
_FORMATTING = re.compile(
    rb"[<\\](?:sup|super|sub|del|strike)\b|<s[ >]|line-through|vertical-align: ?su|checkbox", re.IGNORECASE
)
# Private-use characters carry a quote's bounds through the conversion to text.
_OPEN = "\U000f0000"
_CLOSE = "\U000f0001"
_QUOTE_TAG = re.compile(r"<(/?)blockquote\b[^<>]*>", re.IGNORECASE)
_LINK = re.compile(r"[<(\[]?(?P<address>https?://[^\s<>()\[\]]+)")
_LINK_TEXT_CHARS = 60
_BLANK_LINES = re.compile(r"(\n>* ?)(?:\n>* ?)+(?=\n)")
# A plain part below this length may be a stub. It is one if it points to the HTML, or the HTML is many times as long.
_STUB_CHARS = 200
_STUB_RATIO = 4
_LONGEST_SUFFIX_CHARS = 15
_SIGNATURE_LINE = "-- "
# A line gets no more quote marks than this, or nested tags would make the text grow with the square of its length.
_DEEPEST_QUOTE = 50

log = logging.getLogger("pinpack")


class Attachment(NamedTuple):
    name: str
    media_type: str
    data: bytes


def text_of(part: Message) -> str:
    """Return what the sender wrote, and any mail that the part holds, under that mail's own headers."""
    if part.get_content_type() == "message/delivery-status":
        return _delivery_status(part)
    if not part.is_multipart():
        return _body_text(part) if _is_body(part) else ""
    children = _children(part)
    if part.get_content_maintype() == "message":
        return "\n\n".join(_forwarded(child) for child in children)
    if part.get_content_subtype() == "alternative":
        return _best_alternative(children)
    return "\n\n".join(_texts_of(children))


def _texts_of(parts: list[Message]) -> Iterator[str]:
    for part in parts:
        text = text_of(part)
        if text:
            yield text


def _delivery_status(part: Message) -> str:
    lines = []
    for block in _children(part):
        lines += [f"{name}: {words}" for name, words in headers.each_in_words(block)]
    return "\n".join(lines)


def _best_alternative(parts: list[Message]) -> str:
    """Prefer the plain text, unless it is a stub, or has lost formatting that changes what the mail says."""
    plain_first = sorted(parts, key=lambda part: part.get_content_type() != "text/plain")
    texts = _texts_of(plain_first)
    first = next(texts, "")
    may_have_marks = any(_may_have_marks(inner) for part in parts for inner in part.walk())
    if len(first) >= _STUB_CHARS and not may_have_marks:
        return first
    other = next(texts, "")
    if len(MARK.findall(other)) > len(MARK.findall(first)):
        return _with_addresses(other, first)
    if len(first) >= _STUB_CHARS:
        return first
    points_away = re.search(r"html|browser", first, re.IGNORECASE) and "html" not in other.lower()
    is_far_shorter = len(other) > _STUB_RATIO * len(first) + _STUB_CHARS
    return other if other and (points_away or is_far_shorter) else first


def _with_addresses(text: str, plain_text: str) -> str:
    """HTML hides the addresses of its links, which the plain text spells out. Each goes after the words before it."""
    lost = []
    for link in _LINK.finditer(plain_text):
        if link["address"] in text:
            continue
        words = " ".join(plain_text[max(0, link.start() - _LINK_TEXT_CHARS) : link.start()].split()[-2:])
        if words and text.count(words) == 1:
            text = text.replace(words, f"{words} <{link['address']}>")
        else:
            lost.append(link["address"])
    return f"{text}\nLinks: {' '.join(dict.fromkeys(lost))}" if lost else text


def _may_have_marks(part: Message) -> bool:
    """A quick test, which spares most mails the reading of their HTML."""
    return part.get_content_type() in ("text/html", RTF_BODY) and _FORMATTING.search(payload_of(part)) is not None


def _body_text(part: Message) -> str:
    text = decode(payload_of(part), part.get_content_charset())
    if part.get_content_subtype() == "html":
        text = _from_html(text)
    elif part.get_content_type() == RTF_BODY:
        text = rtf_text(text)
    elif str(part.get_param("format")).lower() == "flowed":
        text = _unwrap(text, drop_space=str(part.get_param("delsp")).lower() == "yes")
    lines = text.replace("\xa0", " ").split("\n")
    return "\n".join(line.rstrip() for line in lines).strip("\n")


def attachments_of(part: Message) -> Iterator[Attachment]:
    """Look in every alternative, since some programs put files under the HTML one only."""
    if part.is_multipart():
        for child in _children(part):
            yield from attachments_of(child)
    elif not _is_body(part) and part.get_content_subtype() not in _SIGNATURES:
        name = headers.file_name(part) or _made_up_name(part.get_content_subtype())
        yield Attachment(name, part.get_content_type(), payload_of(part))


def _made_up_name(subtype: str) -> str:
    if subtype == "calendar":
        return "attachment.ics"
    return "attachment." + re.sub(r"[^a-z0-9]", "", subtype)[:_LONGEST_SUFFIX_CHARS]


def _is_body(part: Message) -> bool:
    # A multipart whose boundary never comes is left as one text.
    is_text = part.get_content_type() in _BODIES or part.get_content_maintype() == "multipart"
    return is_text and part.get_content_disposition() != "attachment" and not headers.file_name(part)


def _children(part: Message) -> list[Message]:
    children = [child for child in part.get_payload() if isinstance(child, Message)]
    if part.get_content_maintype() == "message" and headers.raw(part, "content-transfer-encoding").lower() == "base64":
        return [_from_base64(child) for child in children]
    return children


def _from_base64(message: Message) -> Message:
    """The standard forbids base64 for an enclosed mail, so the email package leaves it encoded and finds no headers."""
    if message.keys():
        return message
    try:
        return email.message_from_bytes(b64decode(payload_of(message) + b"=="), MimePart)
    except binascii.Error as error:
        log.debug("An enclosed mail is left as it is, since it is not in base64: %s.", error)
        return message


def _forwarded(message: Message) -> str:
    lines = ["---------- Forwarded message ----------"]
    for name in ("From", "Date", "Subject", "To"):
        value = headers.words(message, name.lower())
        if value:
            lines.append(f"{name}: {value}")
    lines += ["", text_of(message)]
    return "\n".join(lines).rstrip()


def _unwrap(text: str, *, drop_space: bool) -> str:
    """Undo format=flowed (RFC 3676): a line that ends in a space goes on in the next one of its quote depth."""
    paragraphs: list[tuple[int, list[str]]] = []
    is_open = False
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        content = line[depth:].removeprefix(" ")
        if not is_open or depth != paragraphs[-1][0] or content == _SIGNATURE_LINE:
            paragraphs.append((depth, []))
        is_open = content.endswith(" ") and content != _SIGNATURE_LINE
        paragraphs[-1][1].append(content[:-1] if is_open and drop_space else content)
    return "\n".join(_quoted(depth, "".join(pieces)) for depth, pieces in paragraphs)


def _from_html(html: str) -> str:
    """Return the page's text, with its block quotes marked as in plain mail."""
    marked = _QUOTE_TAG.sub(lambda tag: f"<div>{_CLOSE if tag[1] else _OPEN}</div>", html)
    text = html_text(parse_html(marked))
    lines = []
    depth = 0
    for line in text.split("\n"):
        depth = max(0, depth + line.count(_OPEN) - line.count(_CLOSE))
        words = line.replace(_OPEN, "").replace(_CLOSE, "")
        if words or not line:
            lines.append(_quoted(min(depth, _DEEPEST_QUOTE), words))
    return _BLANK_LINES.sub(r"\1", "\n".join(lines))


def _quoted(depth: int, line: str) -> str:
    return f"{'>' * depth} {line}" if depth else line
