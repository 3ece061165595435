"""A mail's headers, as mail programs really write them."""

import logging
import re
from collections.abc import Iterator
from datetime import datetime
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime
from typing import NamedTuple

from pinpack.core.errors import InvalidInput
from pinpack.core.times import parse_local_time
from pinpack.core.validation import one_line
from pinpack.ingest.formats.decoding import decode
from pinpack.ingest.formats.mail.mime import MimePart, shortened

log = logging.getLogger("pinpack")

_MESSAGE_ID = re.compile(r"<([^<>]{1,500})>")
# List archives hide addresses: "ann at example.org (Ann Roe)".
_ARCHIVED_SENDER = re.compile(r"(\S+) at (\S+)(?: \((.*)\))?")
_ADDRESS = re.compile(r"[^\s@<>]{1,200}@[^\s@<>]{1,255}")
_ENCODED_WORD = r"=\?[^?\s]+\?[bBqQ]\?[^?]*\?="
_LONGEST_FILE_NAME_CHARS = 200


class Person(NamedTuple):
    name: str
    """The name, or else whatever stands in the address's place."""
    address: str | None


def raw(message: Message, name: str) -> str:
    """Return a header with its 8-bit bytes decoded, and its encoded words still as they came."""
    values = [str(value) for header, value in message.raw_items() if header.lower() == name]
    data = shortened(name, ", ".join(values)).encode("utf-8", "surrogateescape")
    charset = "ascii" if data.isascii() else message.get_content_charset()
    return " ".join(decode(data, charset).split())


def words(message: Message, name: str) -> str:
    """Return a header as a person would read it."""
    return _decoded(raw(message, name))


def each_in_words(message: Message) -> Iterator[tuple[str, str]]:
    """Yield the name of every header, with what `words` gives for that one alone."""
    for name, value in message.raw_items():
        alone = MimePart()
        alone.set_raw(name, value)
        yield name, words(alone, name.lower())


def people(message: Message, *names: str) -> list[Person]:
    found = []
    for name in names:
        for written_name, written_address in _names_and_addresses(raw(message, name)):
            address = one_line(written_address)
            shown = _decoded(written_name) or address
            if shown:
                found.append(Person(shown, address.lower() if _ADDRESS.fullmatch(address) else None))
    return found


def _names_and_addresses(text: str) -> list[tuple[str, str]]:
    archived = _ARCHIVED_SENDER.fullmatch(text)
    if archived:
        user, host, name = archived.groups()
        return [(name or "", f"{user}@{host}")]
    try:
        return getaddresses([text])
    except RecursionError:
        log.debug("A mail's header names nobody, since its groups or comments are nested too deeply.")
        return []


def ids(message: Message, name: str) -> list[str]:
    """Return the Message-IDs in a header, without their angle brackets."""
    found = [one_line(text).replace(" ", "") for text in _MESSAGE_ID.findall(raw(message, name))]
    return [message_id for message_id in found if message_id]


def file_name(part: Message) -> str:
    # The email package loses the 8-bit bytes in a parameter, so it is given the headers already decoded.
    clean = MimePart()
    for name in ("content-disposition", "content-type"):
        clean[name] = raw(part, name)
    path = _decoded(clean.get_filename(""))
    last_step = re.split(r"[/\\]", path)[-1]
    return last_step[-_LONGEST_FILE_NAME_CHARS:].strip()


def sent_time(message: Message) -> datetime | None:
    """Go by the Date header, or else by the first server that the mail passed."""
    return mail_time(raw(message, "date")) or mail_time(raw(message, "received").rpartition(";")[2].strip())


def mail_time(text: str) -> datetime | None:
    """Read a time in the form of mail headers, or in ISO 8601. Return None for anything else."""
    # A Takeout's separator lines have the offset before the year, which the email package takes for the year.
    text = re.sub(r"(:\d\d) ([+-]\d{4}) (\d{4})$", r"\1 \3 \2", text)
    try:
        return parse_local_time(parsedate_to_datetime(text), "Date")
    except (ValueError, OverflowError, IndexError):
        return _iso_time(text)


def _iso_time(text: str) -> datetime | None:
    try:
        return parse_local_time(text, "Date")
    except InvalidInput as error:
        log.debug("A date in a mail's headers can't be read: %s.", type(error).__name__)
        return None


def _decoded(text: str) -> str:
    def decoded(found: re.Match[str]) -> str:
        try:
            parts = decode_header(found[0])
        except (HeaderParseError, ValueError) as error:
            log.debug("An encoded word in a mail's headers is left as it is: %s.", type(error).__name__)
            return found[0]
        return "".join(part if isinstance(part, str) else decode(part, charset) for part, charset in parts)

    # Only runs of encoded words go to decode_header, which garbles any other text that isn't ASCII.
    return one_line(re.sub(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*", decoded, text))
