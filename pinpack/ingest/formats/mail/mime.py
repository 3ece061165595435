"""The email package's message, made to bear headers that would stall it or make it raise."""

import logging
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import Any

# The email package takes quadratic time over some headers, and most over those with parameters.
_LONGEST_HEADER_CHARS = 100_000
_LONGEST_CONTENT_HEADER_CHARS = 4000

log = logging.getLogger("pinpack")


class MimePart(Message):
    def set_raw(self, name: str, value: str) -> None:
        """The parser stores each header through this method."""
        super().set_raw(name, shortened(name, value))

    def get_param(self, param: str, failobj: Any = None, header: str = "content-type", unquote: bool = True) -> Any:
        """Return a parameter as text, also one that names its own charset (RFC 2231)."""
        try:
            value = super().get_param(param, failobj, header, unquote)
            return collapse_rfc2231_value(value) if isinstance(value, tuple) else value
        except (TypeError, ValueError) as error:
            log.debug("The parameters of a mail's header can't be read: %s.", type(error).__name__)
            return failobj


def shortened(name: str, value: str) -> str:
    """Cut an overlong header at a comma or a space, since a part of an address could be someone else's."""
    most_chars = _LONGEST_CONTENT_HEADER_CHARS if name.lower().startswith("content-") else _LONGEST_HEADER_CHARS
    if len(value) <= most_chars:
        return value
    return value[: max(value.rfind(",", 0, most_chars), value.rfind(" ", 0, most_chars), 0)]
