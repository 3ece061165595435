"""The fields of a document's front matter, as a record's metadata."""

import json
import tomllib
from typing import Any

import yaml

from pinpack.core.fields import MAX_METADATA_BYTES, check_metadata
from pinpack.core.validation import one_line


def metadata_in(front_matter: str, *, is_toml: bool) -> dict[str, Any] | None:
    """Raises `ValueError` if the fields can't be read, or pass a limit. Dates become strings in ISO 8601."""
    if not front_matter:
        return None
    if len(front_matter) > MAX_METADATA_BYTES:
        raise ValueError(f"they take more than {MAX_METADATA_BYTES:,} bytes")
    try:
        fields = tomllib.loads(front_matter) if is_toml else _yaml_fields(front_matter)
        as_json = json.dumps(fields, default=lambda value: value.isoformat())
    except (yaml.YAMLError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(one_line(str(getattr(error, "problem", None) or error))) from error
    return check_metadata(json.loads(as_json), "the front matter")


def _yaml_fields(text: str) -> Any:
    # A few lines of aliases can stand for gigabytes.
    if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
        raise ValueError("they have an alias")
    return yaml.safe_load(text)
