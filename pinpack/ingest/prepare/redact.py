"""What is taken out of a draft before it reaches the ledger: secrets, base64, and packs that were pasted back."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pinpack.core.pack_delimiters import PACK_LEFT_OUT, PASTED_PACK
from pinpack.core.records import Draft
from pinpack.ingest.prepare.encoded_data import BASE64_LEFT_OUT, base64_runs
from pinpack.ingest.prepare.secret_patterns import REDACTED, find_secrets

_FENCE = re.compile(r"```\w*\s*$")
# How far before a pack the opening of a code fence is looked for.
_FENCE_CHARS = 40


class _Edit(NamedTuple):
    start: int
    end: int
    new_text: str


def without_pasted_packs(draft: Draft) -> Draft | None:
    """Return the draft with a note in place of each pack, or None if it is nothing but a pack."""
    edits = []
    if draft.kind != "code":
        for pack in PASTED_PACK.finditer(draft.text):
            if not _is_example(draft, pack.start()):
                edits.append(_Edit(pack.start(), pack.end(), PACK_LEFT_OUT))
    draft = _edit_draft(draft, edits)
    return None if draft.text.strip() == PACK_LEFT_OUT else draft


def _is_example(draft: Draft, start: int) -> bool:
    """A manual may well show a pack, in a code fence."""
    if draft.kind not in ("doc", "decision"):
        return False
    return bool(_FENCE.search(draft.text, max(start - _FENCE_CHARS, 0), start))


def without_base64(draft: Draft) -> tuple[Draft, int]:
    """Return the draft with a note in place of each block of base64, and how many there were."""
    has_line_numbers = any(span.line is not None for span in draft.spans)
    edits = []
    for start, end in base64_runs(draft.text):
        line_breaks = "\n" * draft.text.count("\n", start, end) if has_line_numbers else ""
        edits.append(_Edit(start, end, BASE64_LEFT_OUT + line_breaks))
    return _edit_draft(draft, edits), len(edits)


def without_values(draft: Draft, secrets: Sequence[str]) -> Draft:
    """Take out the very secrets that the draft was fetched with, which need not look like any pattern."""
    for secret in secrets:
        edits = [_Edit(*found.span(), REDACTED) for found in re.finditer(re.escape(secret), draft.text)]
        draft = _edit_draft(draft, edits)
        if secret in (draft.title or ""):
            draft = replace(draft, title=(draft.title or "").replace(secret, REDACTED))
    return draft


def redacted(draft: Draft) -> tuple[Draft, int]:
    """Return the draft without its secrets, and how many there were."""
    edits = _redactions(draft.text)
    draft = _edit_draft(draft, edits)
    title = draft.title and _redact_text(draft.title)
    url = draft.url and _redact_text(draft.url)
    count = len(edits)
    if title != draft.title:
        count += 1
    if url != draft.url:
        count += 1
    metadata, value = _redact_json(draft.metadata), _redact_json(draft.value)
    if (metadata, value) != (draft.metadata, draft.value):
        count = max(count, 1)  # The text mostly has the same secrets.
    if count:
        spans = tuple(replace(span, locator=_redact_text(span.locator)) for span in draft.spans)
        draft = replace(draft, title=title, url=url, spans=spans, metadata=metadata, value=value)
    return draft, count


def _redact_json(value: Any, name: str = "") -> Any:
    """A string is read with its field's name, which may be what shows it to be a secret."""
    if isinstance(value, dict):
        return {field: _redact_json(part, field) for field, part in value.items()}
    if isinstance(value, list):
        return [_redact_json(part, name) for part in value]
    if not isinstance(value, str):
        return value
    without_secrets = _redact_text(value)
    is_named_secret = without_secrets == value and any(find_secrets(f'{name}: "{value}"'))
    return REDACTED if is_named_secret else without_secrets


def _redact_text(text: str) -> str:
    return _edit_text(text, _redactions(text))


def _redactions(text: str) -> list[_Edit]:
    edits = []
    for start, end in find_secrets(text):
        # The line breaks stay, so that what follows keeps its line numbers.
        line_breaks = "\n" * text.count("\n", start, end)
        edits.append(_Edit(start, end, REDACTED + line_breaks))
    return edits


def _edit_text(text: str, edits: Sequence[_Edit]) -> str:
    parts = []
    position = 0
    for edit in edits:
        parts += [text[position : edit.start], edit.new_text]
        position = edit.end
    return "".join(parts) + text[position:]


def _edit_draft(draft: Draft, edits: Sequence[_Edit]) -> Draft:
    """Edit the text, and move the spans with it."""
    if not edits:
        return draft
    starts = [edit.start for edit in edits]
    shifts = [0]  # How far the first n edits move the text after them.
    for edit in edits:
        shifts.append(shifts[-1] + len(edit.new_text) - (edit.end - edit.start))

    def moved(offset: int) -> int:
        edits_before = bisect_left(starts, offset)
        if edits_before:
            # A span that began inside an edit now begins after it.
            offset = max(offset, edits[edits_before - 1].end)
        return offset + shifts[edits_before]

    spans = tuple(replace(span, start=moved(span.start)) for span in draft.spans)
    return replace(draft, text=_edit_text(draft.text, edits), spans=spans)
