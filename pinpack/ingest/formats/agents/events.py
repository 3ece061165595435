"""Agent events: JSON Lines in which each line holds the fields of a write."""

import json
from collections.abc import Iterator
from dataclasses import replace

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest, opaque_id
from pinpack.core.records import Draft
from pinpack.core.reserved_keys import KEYLESS_PREFIX, keyless_key
from pinpack.core.times import to_micros
from pinpack.core.validation import WRITE_FIELDS, draft_from
from pinpack.ingest.formats.json_files import UNFINISHED, Object, head_objects, is_named_lines, text_lines
from pinpack.ingest.formats.protocol import Failed, Part, Reader, Skipped, SourceFile
from pinpack.ledger.append import UNKNOWN_AUTHOR


def _accepts(file: SourceFile) -> bool:
    if is_named_lines(file):
        return any(map(_resembles_event, head_objects(file)))
    # Events are accepted under any other name too: read as plain text, a rotated log would lose its lines' readers.
    first_line = file.head_text.lstrip().partition("\n")[0]
    try:
        first = json.loads(first_line)
    except (ValueError, RecursionError):
        return False
    return isinstance(first, dict) and "text" in first and set(first) <= set(WRITE_FIELDS)


def _resembles_event(line: Object) -> bool:
    """An event with a stray field counts, so that it is reported. A data set with a `text` column doesn't."""
    known_fields = set(line).intersection(WRITE_FIELDS)
    return "text" in line and ("readers" in line or 2 * len(known_fields) > len(line))


def _read(file: SourceFile) -> Iterator[Part]:
    lineages: dict[str | int, int] = {}
    idempotency_keys: set[str] = set()
    for number, line in text_lines(file):
        draft = _parse(line, f"line {number}")
        if not isinstance(draft, Draft):
            yield draft
            continue
        if draft.idempotency_key in idempotency_keys:
            continue  # The line is a retry.
        if draft.idempotency_key:
            idempotency_keys.add(draft.idempotency_key)
        draft = _with_identity(draft, file.key, lineages)
        yield replace(draft, source=draft.source or file.source, mode="log")


def _parse(line: str, where: str) -> Draft | Failed | Skipped:
    try:
        return draft_from(json.loads(line))
    except InvalidInput as error:
        return Failed(where, str(error))
    except (ValueError, RecursionError) as error:
        if line.endswith("\n"):
            return Failed(where, f"it is not JSON ({error})")
        return Skipped(where, UNFINISHED)


def _with_identity(draft: Draft, file_key: str, lineages: dict[str | int, int]) -> Draft:
    """Give a line the key and lineage by which the next ingest knows it again, and update `lineages`."""
    author = draft.author or UNKNOWN_AUTHOR
    time = to_micros(draft.time) if draft.time else None
    if draft.key is None and time is not None:
        return replace(draft, key=keyless_key(author, draft.run, time, draft.text))
    if draft.key is None and draft.idempotency_key:
        return replace(draft, key=KEYLESS_PREFIX + digest(author, draft.idempotency_key).hex()[:24])
    # A line's lineage is a hash of the earlier lines with the same key, so appending to the file doesn't change it.
    name = draft.key or opaque_id(file_key, author, draft.run, draft.text)
    lineage = lineages.get(name, 0)
    lineages[name] = opaque_id(lineage, draft.text, time)
    key = draft.key or KEYLESS_PREFIX + digest(name, lineage).hex()[:24]
    return replace(draft, key=key, lineage=lineage)


EVENTS = Reader("events", _accepts, _read, isolated=False, streams=True)
