"""Counting in o200k_base, which sizes chunks and is the default measure of a budget."""

import sys
from collections.abc import Callable
from functools import lru_cache

import toktok

from pinpack.core.errors import InvalidInput

Tokenizer = Callable[[str], int]

BYTES_PER_TOKEN = 4
"""What clients assume when they guess tokens from a text's size."""
MOST_CHARS_PER_TOKEN = 16
"""Only this much of a text is counted for each token that it may take, so a huge one costs no more than a small one."""


@lru_cache(maxsize=2)  # A pack is counted to see that it fits, and again for its result.
def count_tokens(text: str) -> int:
    """Count `text`. Markers such as <|endoftext|> are ordinary text."""
    # `truncate` with no limit is the quickest way to count one text. `batch_count` takes 50 µs to start, which is
    # ten times as long as counting a sentence.
    _, tokens = toktok.truncate(text, sys.maxsize, "o200k_base")
    return int(tokens)


def size_in_bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def checked_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """It is not called here, since a call may cost a request."""
    if not callable(tokenizer):
        raise InvalidInput("tokenizer must give the number of tokens in a text, as in lambda text: len(encode(text)).")
    return tokenizer
