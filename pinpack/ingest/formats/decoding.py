"""Bytes to text, so that a file gives the same text however it was saved. chardet does all the detecting."""

import codecs
import re
from email.message import Message

from pinpack.core.errors import InvalidInput
from pinpack.core.normal_forms import normalised
from pinpack.core.validation import encodable

# Mail programs and web pages name a charset and then use its larger successor.
_SUPERSETS = {"iso8859-1": "cp1252", "ascii": "utf-8", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
# Python has codecs of these names, but they are no charsets, and the first two take quadratic time.
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROL_BYTES = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_HEAD_BYTES = 2000


def decode(data: bytes, declared: str | None = None) -> str:
    """Return the text, in the charset that its mail, page or format has `declared`, or else in the detected one."""
    text = decode_as_declared(data, declared) if declared else None
    if text is None:
        text = data.decode(_detect(data), "replace")
    return normalise(text)


def normalise(text: str) -> str:
    """Make lines end in LF, compose accents, and drop a byte order mark."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    return normalised("NFC", encodable(text).lstrip("\ufeff"))


def join_surrogates(text: str) -> str:
    """Make one character of each pair of UTF-16 surrogates. A surrogate without its pair becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def has_byte_order_mark(data: bytes) -> bool:
    return data.startswith(_BYTE_ORDER_MARKS)


def wide_encoding(head: bytes) -> str | None:
    """Return the encoding if it is UTF-16, UTF-32, or UTF-8 with a byte order mark.

    A format that is split into lines as bytes has to decode such a file first.
    """
    encoding = codecs.lookup(_detect(head[:_HEAD_BYTES])).name
    return encoding if encoding.startswith(("utf-16", "utf-32", "utf-8-sig")) else None


def is_binary(head: bytes) -> bool:
    """Judge by a file's first bytes. A stray NUL doesn't make a text binary."""
    control_bytes = len(_CONTROL_BYTES.findall(head))
    return control_bytes > max(1, len(head) // 100) and not wide_encoding(head)


def check_encoding(name: object) -> str:
    """Return Python's own name for an encoding that the user has given."""
    try:
        "a".encode(str(name))  # Unlike a lookup, this refuses codecs that aren't for text, such as base64.
    except (LookupError, ValueError) as error:
        raise InvalidInput(
            f"{name!r} is not a known text encoding. Give a name such as utf-8, cp1252, shift_jis or utf-16."
        ) from error
    return codecs.lookup(str(name)).name


def _detect(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=max(len(data), 1), prefer_superset=True
    )
    return found["encoding"] or "utf-8"  # chardet names none for bytes that it takes for binary.


def decode_as_declared(data: bytes, charset: str) -> str | None:
    """Return None if the charset is unknown, the bytes don't fit it, or a byte order mark overrules it."""
    if has_byte_order_mark(data):
        return None
    try:
        name = codecs.lookup(charset).name
        return None if name in _NO_CHARSETS else data.decode(_SUPERSETS.get(name, name))
    except (LookupError, ValueError):
        return None


def payload_of(part: Message) -> bytes:
    """The bytes of one part of a mail or of a saved page."""
    encoding = str(part.get("Content-Transfer-Encoding", ""))
    if encoding != encoding.strip():  # The email package doesn't know "base64 ", and would decode nothing.
        part.replace_header("Content-Transfer-Encoding", encoding.strip())
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""
