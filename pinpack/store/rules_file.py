"""Reading rules from a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.rules import rules_from
from pinpack.ingest.formats.decoding import decode


def read_rules(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the file's content, once it is known to hold valid rules."""
    try:
        data = Path(path).read_bytes()
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise NotFound(f"The rules file {path} can't be read: {reason}. Check the path.") from error
    try:
        document = tomllib.loads(decode(data))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}. The old rules stay.") from error
    rules_from(document)  # This raises if a rule is wrong.
    return document
