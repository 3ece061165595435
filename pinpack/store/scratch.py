"""Scratch: a run's intermediate results, as JSON."""

import json
from typing import Any

from pinpack.core.errors import InvalidInput
from pinpack.core.records import Record
from pinpack.core.validation import encodable


def scratch_text(value: object) -> str:
    """The JSON to store. A value that would not come back exactly as it is gets refused."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
        if json.loads(text) != value:
            raise ValueError("it has a tuple, or a key that is not a string")
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The value would not come back from JSON as it is: {error}. Convert it first.") from error
    # The ledger would replace a lone surrogate, so a text that has one is stored with ASCII escapes.
    return text if encodable(text) == text else json.dumps(value)


def scratch_value(record: Record) -> Any:
    try:
        return json.loads(record.text)
    except ValueError as error:
        raise InvalidInput(
            f"{record.key} was not written by put_scratch, and is not JSON. Read it with get."
        ) from error
