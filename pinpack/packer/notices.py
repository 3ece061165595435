"""What a pack says about itself, and about the items that it or an earlier pack of its chain cites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

NoticeKind = Literal[
    "replaced",
    "retired",
    "expired",
    "withdrawn",
    "contested",
    "more_pins",
    "standing_left_out",
    "degraded",
    "index_unavailable",
    "nothing_relevant",
    "weak_matches",
    "missing_words",
]


@dataclass(frozen=True, slots=True)
class Notice:
    """A line at the end of a pack. Code should go by its `kind`, since its words are for the model."""

    kind: NoticeKind
    text: str
    citations: tuple[int, ...] = ()
    """The items that it is about. It has none if it is about the pack as a whole."""


MORE_PINS = Notice("more_pins", "more pinned records follow on the next page.")
STANDING_LEFT_OUT = Notice("standing_left_out", "some standing records did not fit.")
DEGRADED = Notice("degraded", "recall is degraded: it had mostly keywords to go by, not meaning.")
INDEX_UNAVAILABLE = Notice("index_unavailable", "recall is degraded: the index could not be searched.")
NOTHING_RELEVANT = Notice("nothing_relevant", "nothing relevant to the query was found.")
WEAK_MATCHES = Notice("weak_matches", "only weak matches were found, so the store may not hold the answer.")

_MOST_NAMED_WORDS = 6
_LONGEST_WORD_CHARS = 40


def missing_words(words: Sequence[str], query: str) -> Notice:
    """`words` are single tokens of the query, so none can break the line or close the quotes."""
    if set(query.split()) <= set(words):
        return Notice("missing_words", "no record that was searched has any word of the query.")
    named = ", ".join(f'"{word[:_LONGEST_WORD_CHARS]}"' for word in words[:_MOST_NAMED_WORDS])
    return Notice("missing_words", f"no record that was searched has these words: {named}.")
