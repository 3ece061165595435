"""What a pack says about itself, and about the items that it or an earlier pack of its chain cites."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pinpack.packer.escaping import quoted, without_footer

NoticeKind = Literal[
    "replaced",
    "retired",
    "expired",
    "withdrawn",
    "contested",
    "more_pins",
    "older_pins",
    "more_changes",
    "standing_left_out",
    "degraded",
    "index_unavailable",
    "nothing_relevant",
    "weak_matches",
    "missing_words",
    "failing_source",
]


@dataclass(frozen=True, slots=True)
class Notice:
    """A line at the end of a pack. Code should go by its `kind`, since its words are for the model."""

    kind: NoticeKind
    text: str
    citations: tuple[int, ...] = ()
    """The items that it is about. It has none if it is about the pack as a whole."""


MORE_PINS = Notice("more_pins", "more pinned records follow on the next page.")
MORE_CHANGES = Notice("more_changes", "more of the earlier items are outdated or withdrawn; the next pack names them.")
STANDING_LEFT_OUT = Notice("standing_left_out", "some standing records did not fit.")
DEGRADED = Notice("degraded", "recall is degraded: it had mostly keywords to go by, not meaning.")
INDEX_UNAVAILABLE = Notice("index_unavailable", "recall is degraded: the index could not be searched.")
NOTHING_RELEVANT = Notice("nothing_relevant", "nothing relevant to the query was found.")
WEAK_MATCHES = Notice("weak_matches", "only weak matches were found, so the store may not hold the answer.")

MOST_COUNTED_PINS = 10_000
_MOST_NAMED_WORDS = 6
_LONGEST_WORD_CHARS = 40


def missing_words(words: Sequence[str], query: str) -> Notice:
    """`words` are single tokens of the query, so none can break the line or close the quotes."""
    if set(query.split()) <= set(words):
        return Notice("missing_words", "no record that was searched has any word of the query.")
    named = ", ".join(f'"{word[:_LONGEST_WORD_CHARS]}"' for word in words[:_MOST_NAMED_WORDS])
    return Notice("missing_words", f"no record that was searched has these words: {named}.")


def failing_source(name: str, since: datetime) -> Notice:
    text = f"the source {quoted(name)} has failed to sync since {since:%Y-%m-%d}, so its records may be out of date."
    return Notice("failing_source", without_footer(text))


def older_pins(count: int, keys: Sequence[str]) -> Notice:
    number = f"{count:,}" if count <= MOST_COUNTED_PINS else f"over {MOST_COUNTED_PINS:,}"
    subject = "1 older pinned record was" if count == 1 else f"{number} older pinned records were"
    text = f'{subject} left out. Ask by subject, or page from next_min_seq with overflow="page".'
    if keys:
        text += f" Left out, among others: {', '.join(map(quoted, keys))}."
    return Notice("older_pins", without_footer(text))
