"""The checks that every value passes on its way into the ledger, whether from Python, the CLI, HTTP or MCP."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from typing import Any

from pinpack.core.errors import InvalidInput
from pinpack.core.fields import MAX_VALUE_BYTES, check_json, check_metadata, text_of_value
from pinpack.core.links import EXPLICIT, KEY
from pinpack.core.names import trimmed
from pinpack.core.records import CALLER_FIELDS, KINDS, Draft, Link
from pinpack.core.times import parse_duration, parse_local_time, parse_time

Names = Iterable[str] | None

MAX_BATCH = 100_000
MAX_NAMES = 10_000
MAX_TEXT_CHARS = 20_000_000
MAX_NAME_CHARS = 2_000
_MAX_SPACE_NAME_CHARS = 200
WRITE_FIELDS = (*CALLER_FIELDS, *EXPLICIT)
"""The keywords of a write."""

_LARGEST_MARGIN = 0.9
_FREE_TEXT_FIELDS = ("title", "url")
"""These are tidied into one line, where a name with a line break is refused."""
_NAME_FIELDS = tuple(
    field.name
    for field in dataclass_fields(Draft)
    if field.type == str | None and field.name not in ("kind", *_FREE_TEXT_FIELDS)
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def encodable(text: str) -> str:
    """Replace lone surrogates, which no encoding can carry, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Make free text, such as a mail's subject, fit for use as a name or a title."""
    if text.isprintable() and " " not in text:
        return text[:MAX_NAME_CHARS]
    words = _CONTROL.sub(" ", encodable(text)).split()
    return " ".join(words)[:MAX_NAME_CHARS]


def check_text(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{field} must be a string, not {type(value).__name__}.")
    if len(value) > MAX_TEXT_CHARS:
        raise InvalidInput(f"{field} has {len(value):,} characters; the limit is {MAX_TEXT_CHARS:,}. Split it up.")
    return encodable(value)


def check_name(value: object, field: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{field} must be a string that is not empty; got {value!r}.")
    if len(value) > MAX_NAME_CHARS:
        raise InvalidInput(f"{field} has {len(value):,} characters; the limit is {MAX_NAME_CHARS:,}. Shorten it.")
    if _CONTROL.search(value):
        raise InvalidInput(f"{field} {value!r} holds a line break or a control character. Remove it.")
    return value


def check_names(values: object, field: str) -> tuple[str, ...]:
    """Read a list of names, sorted and without repeats. A lone string is one name."""
    if isinstance(values, str):
        values = [values]
    if not isinstance(values, Iterable) or isinstance(values, Mapping | bytes):
        raise InvalidInput(f"{field} must be a list of names; got {values!r}.")
    names = tuple(sorted({check_name(value, f"Each of {field}") for value in values}))
    if len(names) > MAX_NAMES:
        raise InvalidInput(f"{field} has more than {MAX_NAMES:,} names, which is the limit. Use groups.")
    return names


def check_members(values: object, field: str) -> tuple[str, ...]:
    """Read a list of callers and groups. Padding is dropped, since " hr " would lock the group hr out in silence."""
    return check_names([trimmed(name) for name in check_names(values, field)], field)


def check_caller_name(value: object) -> str:
    """Padding is refused here, since dropping it would let " ann" act as ann."""
    name = check_name(value, "name")
    if name != trimmed(name):
        raise InvalidInput(f"The name {name!r} has spaces around it, so no list of readers could name it. Remove them.")
    return name


def check_space_name(value: object) -> str:
    name = check_name(value, "A space's name")
    if len(name) > _MAX_SPACE_NAME_CHARS:
        raise InvalidInput(f"A space's name has {len(name):,} characters; the limit is {_MAX_SPACE_NAME_CHARS}.")
    if name != trimmed(name):
        raise InvalidInput(f"The space's name {name!r} has blanks around it. Remove them.")
    return name


def check_kind(value: object) -> str:
    if not isinstance(value, str) or value not in KINDS:
        raise InvalidInput(f"{value!r} is not a kind. Use one of: {', '.join(KINDS)}.")
    return value


def check_count(value: object, field: str, least: int, most: int = 2**62) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InvalidInput(f"{field} must be a whole number of at least {least}; got {value!r}.")
    if value > most:
        raise InvalidInput(f"{field} is {value:,}; the limit is {most:,}.")
    return value


def check_flag(value: object, field: str) -> bool:
    if not isinstance(value, bool | None):
        raise InvalidInput(f"{field} must be true or false; got {value!r}.")
    return bool(value)


def check_margin(value: object, field: str) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not 0 <= value <= _LARGEST_MARGIN:
        raise InvalidInput(
            f"{field} is the share of the budget to leave unused, from 0 to {_LARGEST_MARGIN}; got {value!r}."
        )
    return float(value)


def check_share(value: object, field: str) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not 0 <= value <= 1:
        raise InvalidInput(f"{field} must be a number from 0 to 1; got {value!r}.")
    return float(value)


def draft_from(fields: object) -> Draft:
    """Read the keywords of a write."""
    if not isinstance(fields, Mapping):
        raise InvalidInput(f"A record must be a mapping with a 'text' field, not {type(fields).__name__}.")
    unknown = [repr(name) for name in fields if name not in WRITE_FIELDS]
    if unknown:
        raise InvalidInput(f"Unknown field {', '.join(unknown)}. The fields are: {', '.join(WRITE_FIELDS)}.")
    if fields.get("text") is None and fields.get("value") is None:
        raise InvalidInput("The record has no 'text' field. Give it the text to store, or a JSON value.")
    given = {name: value for name, value in fields.items() if name not in EXPLICIT}
    if given.get("text") is None:
        given["text"] = text_of_value(check_json(given["value"], "value", MAX_VALUE_BYTES))
    links = []
    for relation in EXPLICIT:
        for key in check_names(fields.get(relation) or (), relation):
            links.append(Link(relation, KEY + key))
    return checked_draft(Draft(**given, links=tuple(links)))


def checked_draft(draft: Draft) -> Draft:
    """Return the draft with every field in its normal form, or say which one is wrong."""
    fields: dict[str, Any] = {"text": check_text(draft.text, "text")}
    if not draft.text or draft.text.isspace():
        raise InvalidInput("The text is empty. Give the text to store; to remove a record, use forget.")
    for name in _NAME_FIELDS:
        value = getattr(draft, name)
        if value is not None:
            check_name(value, name)
    for name in _FREE_TEXT_FIELDS:
        value = getattr(draft, name)
        if value is not None:
            fields[name] = one_line(check_text(value, name)) or None
    fields.update(_checked_times(draft))
    if draft.kind is not None:
        check_kind(draft.kind)
    if draft.metadata is not None:
        fields["metadata"] = check_metadata(draft.metadata)
    if draft.value is not None:
        fields["value"] = check_json(draft.value, "value", MAX_VALUE_BYTES)
    if draft.readers is not None:
        fields["readers"] = check_members(draft.readers, "readers")
    for name in ("standing", "run_private"):
        check_flag(getattr(draft, name), name)
    if draft.run_private and (draft.key is None or draft.run is None):
        raise InvalidInput("run_private keeps a key for one run. Give both the key and the run.")
    if draft.expect_version is not None:
        check_count(draft.expect_version, "expect_version", 0)
        if draft.key is None:
            raise InvalidInput("expect_version needs a key. Name the key whose version you expect.")
    return replace(draft, **fields)


def _checked_times(draft: Draft) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if draft.time is not None:
        fields["time"] = parse_local_time(draft.time, "time")
    if draft.valid_until is not None:
        fields["valid_until"] = parse_time(draft.valid_until, "valid_until", end_of_day=True)
    if draft.ttl is not None:
        if draft.valid_until is not None:
            raise InvalidInput("ttl and valid_until both say when the record expires. Give one of them.")
        fields["ttl"] = parse_duration(draft.ttl, "ttl")
    return fields
