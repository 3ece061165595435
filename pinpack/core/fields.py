"""The JSON that a record can carry: `metadata`, the caller's own fields, and `value`, which its text is made from."""

import json
from collections.abc import Iterator
from typing import Any

from pinpack.core.errors import InvalidInput

MAX_METADATA_BYTES = 16_000
MAX_VALUE_BYTES = 1_000_000
MAX_DEPTH = 32


def check_metadata(metadata: object, field: str = "metadata") -> dict[str, Any] | None:
    """Returns a copy, or None for an empty object."""
    if not isinstance(metadata, dict):
        raise InvalidInput(f'{field} must be a JSON object, such as {{"plan": "pro"}}, not {type(metadata).__name__}.')
    checked: dict[str, Any] = check_json(metadata, field, MAX_METADATA_BYTES)
    return checked or None


def check_json(value: object, field: str, most_bytes: int) -> Any:
    """Returns a copy. What would not come back from JSON exactly as it is gets refused."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
        size = len(text.encode())
        copy = json.loads(text) if size <= most_bytes else value
        if copy != value:
            raise ValueError("it has a tuple, or a key that is not a string")
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{field} would not come back from JSON as it is: {error}. Convert it first.") from error
    if size > most_bytes:
        raise InvalidInput(f"{field} takes {size:,} bytes as JSON; the limit is {most_bytes:,}. Make it smaller.")
    if _is_deeper(copy, MAX_DEPTH):
        raise InvalidInput(f"{field} is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it.")
    return copy


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(part, depth - 1) for part in parts)


def dump(value: object) -> str | None:
    """The form in the ledger."""
    return None if value is None else json.dumps(value, ensure_ascii=False)


def load(stored: str | None) -> Any:
    return None if stored is None else json.loads(stored)


def text_of_value(value: object) -> str:
    """A line for each field, such as `address.city: Oslo`. Strings stand as they are, so their words can be found."""
    text = "\n".join(f"{path}: {shown}" if path else shown for path, shown in _leaves(value, ""))
    return text if text.strip() else json.dumps(value)


def _leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, part in value.items():
            yield from _leaves(part, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and any(isinstance(part, dict | list) for part in value):
        for number, part in enumerate(value):
            yield from _leaves(part, f"{path}[{number}]")
    elif isinstance(value, list) and value:
        yield path, ", ".join(map(_shown, value))
    else:
        yield path, _shown(value)


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
