"""Outlook's .msg files. Each is rebuilt as the mail that it stands for, and read as any other."""

from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from email.utils import format_datetime, quote
from typing import TYPE_CHECKING

from pinpack.ingest.formats.mail.body import RTF_BODY
from pinpack.ingest.formats.mail.message import check_size, mail_parts
from pinpack.ingest.formats.protocol import Failed, Part, ReadInside, SourceFile, Unreadable
from pinpack.ingest.formats.sniffing import COMPOUND_MARK

if TYPE_CHECKING:
    from oxmsg.properties import Properties
    from oxmsg.storage import Storage

# Property ids, from [MS-OXPROPS]. Where there are several, the first that is set counts.
_HEADERS = {"Subject": 0x0037, "Message-ID": 0x1035, "In-Reply-To": 0x1042, "References": 0x1039}
_TRANSPORT_HEADERS = 0x007D
_BODY = 0x1000
_RTF = 0x1009
_HTML = 0x1013
_FILE_DATA = 0x3701
_MEDIA_TYPE = 0x370E
_SENDER_NAMES = (0x0C1A, 0x0042)
_SENDER_ADDRESSES = (0x5D01, 0x5D02, 0x0C1F, 0x0065)
_RECIPIENT_NAMES = (0x3001,)
_RECIPIENT_ADDRESSES = (0x39FE, 0x3003)
_RECIPIENT_TYPE = 0x0C15
_TIMES = (0x0039, 0x0E06)
_FILE_NAMES = (0x3707, 0x3704, 0x3001)
_INNER_MAIL = "__substg1.0_3701000D"
# The header for each recipient type. The type's higher bits are flags.
_RECIPIENT_HEADERS = {1: "To", 2: "Cc", 3: "Bcc"}
_RECIPIENT_TYPE_MASK = 0b11
# How many bytes come before the properties, from [MS-OXMSG] 2.4.1.
_TOP_OFFSET = 32
_INNER_OFFSET = 24
_PART_OFFSET = 8


def is_msg(file: SourceFile) -> bool:
    """Other programs use the suffix for text, and a .doc file begins the same way, so neither sign is enough."""
    if not file.head.startswith(COMPOUND_MARK):
        return False
    return file.suffix == ".msg" or "__substg1".encode("utf-16-le") in file.head


def read_msg(file: SourceFile, read_inside: ReadInside) -> Iterator[Part]:
    from olefile import OleFileIO
    from oxmsg.storage import Storage

    check_size(file.path.stat().st_size)
    failures: list[Failed] = []
    try:
        with OleFileIO(str(file.path)) as container:
            message = _rebuilt(Storage.from_ole(container), _TOP_OFFSET, failures)
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise Unreadable(f"it is damaged, or not an Outlook message ({error})") from error
    yield from mail_parts(message, file, file.time, read_inside)
    yield from failures


def _rebuilt(storage: "Storage", offset: int, failures: list[Failed]) -> Message:
    from oxmsg.properties import Properties

    own = Properties(storage, offset)
    # A mail that came over the internet keeps its headers, with real addresses where Exchange has its own.
    sent = HeaderParser().parsestr(_text(own, _TRANSPORT_HEADERS))
    message = Message()
    for name, value in _headers(storage, own).items():
        if name != "Subject":
            value = sent[name] or value
        if value:
            message[name] = value
    message.set_type("multipart/mixed")
    message.attach(_body(own, failures))
    for inner in storage.iter_attachment_storages():
        message.attach(_attachment(inner, failures))
    return message


def _headers(storage: "Storage", own: "Properties") -> dict[str, str]:
    from oxmsg.properties import Properties

    headers = {name: _text(own, property_id) for name, property_id in _HEADERS.items()}
    headers["From"] = _person(own, _SENDER_NAMES, _SENDER_ADDRESSES)
    times = (own.date_prop_value(property_id) for property_id in _TIMES)
    headers["Date"] = next((format_datetime(time) for time in times if time), "")
    recipients = [Properties(inner, _PART_OFFSET) for inner in storage.iter_recipient_storages()]
    for recipient_type, name in _RECIPIENT_HEADERS.items():
        chosen = [recipient for recipient in recipients if _type_of(recipient) == recipient_type]
        headers[name] = ", ".join(_person(recipient, _RECIPIENT_NAMES, _RECIPIENT_ADDRESSES) for recipient in chosen)
    return headers


def _type_of(recipient: "Properties") -> int:
    return (recipient.int_prop_value(_RECIPIENT_TYPE) or 1) & _RECIPIENT_TYPE_MASK


def _attachment(storage: "Storage", failures: list[Failed]) -> Message:
    from oxmsg.properties import Properties

    mail = next((child for child in storage.storages if child.name == _INNER_MAIL), None)
    if mail:
        part = Message()
        part.set_type("message/rfc822")
        part.attach(_rebuilt(mail, _INNER_OFFSET, failures))
        return part
    properties = Properties(storage, _PART_OFFSET)
    media_type = _text(properties, _MEDIA_TYPE) or "application/octet-stream"
    part = _part(media_type, properties.binary_prop_value(_FILE_DATA) or b"")
    part["Content-Disposition"] = f'attachment; filename="{quote(_text(properties, *_FILE_NAMES))}"'
    return part


def _body(own: "Properties", failures: list[Failed]) -> Message:
    """The plain text, and as its alternative the HTML, or else the RTF."""
    body = Message()
    body.set_type("multipart/alternative")
    body.attach(_part("text/plain; charset=utf-8", _text(own, _BODY).encode()))
    html_bytes = own.binary_prop_value(_HTML)
    rtf_bytes = own.binary_prop_value(_RTF)
    if html_bytes:
        body.attach(_part(f"text/html; charset={own.body_encoding}", html_bytes))
    elif _text(own, _HTML):
        body.attach(_part("text/html; charset=utf-8", _text(own, _HTML).encode()))
    elif rtf_bytes:
        from compressed_rtf import decompress

        try:
            body.attach(_part(f"{RTF_BODY}; charset=cp1252", decompress(rtf_bytes)))
        except Exception as error:  # The library raises plain exceptions.
            failures.append(Failed("the formatted body", f"its RTF is damaged ({error})", for_good=True))
    return body


def _part(media_type: str, data: bytes) -> Message:
    part = Message()
    part["Content-Type"] = media_type
    part.set_payload(data)
    return part


def _text(properties: "Properties", *property_ids: int) -> str:
    for property_id in property_ids:
        text = (properties.str_prop_value(property_id) or "").strip("\0 \r\n")
        if text:
            return text
    return ""


def _person(properties: "Properties", name_ids: tuple[int, ...], address_ids: tuple[int, ...]) -> str:
    """Exchange's own addresses have no @, and are of no use outside it."""
    addresses = (_text(properties, property_id) for property_id in address_ids)
    address = next((address for address in addresses if "@" in address), "")
    return f'"{quote(_text(properties, *name_ids))}" <{address}>'
