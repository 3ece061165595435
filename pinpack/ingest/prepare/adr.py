"""Recognising an architecture decision record among documents."""

import re
from dataclasses import replace

from pinpack.core.records import Draft

_STATUS = re.compile(
    r"^[#*_>| \t-]*status[*_:| \t]*+(?:\n[=~-]*+\s*+)?[*_\"' \t-]*"
    r"(proposed|draft|accepted|approved|adopted|rejected|deprecated|superseded|superceded|obsolete|withdrawn)\b",
    re.IGNORECASE | re.MULTILINE,
)
_DECISION = re.compile(r"^[#*_ \t\d.]*decision(?: outcome)?[*_ \t]*(?::|$)", re.IGNORECASE | re.MULTILINE)
_FILED_AS_DECISION = re.compile(r"(?:^|/)(?:adrs?|decisions|decision-records)[/_-]", re.IGNORECASE)
_SUPERSEDED = re.compile(r"^[*_ \t-]*super[sc]eded by\b", re.IGNORECASE | re.MULTILINE)
# The status is looked for this far into a document.
_OPENING_CHARS = 4000


def as_decision_record(draft: Draft) -> Draft:
    """A document with a status and a decision becomes a `decision`, with the status in its title."""
    if draft.kind != "doc":
        return draft
    opening = draft.text[:_OPENING_CHARS]
    status = _STATUS.search(opening)
    if not status:
        return draft
    if not _DECISION.search(draft.text) and not _FILED_AS_DECISION.search(draft.key or ""):
        return draft
    word = status[1].lower()
    if word == "superceded" or _SUPERSEDED.search(opening):
        word = "superseded"
    return replace(draft, kind="decision", title=f"{draft.title} (status: {word})")
