"""Counting in o200k_base, which sizes chunks and is the default measure of a budget."""

import math
import sys
from collections.abc import Callable
from functools import lru_cache

import toktok

from pinpack.core.errors import InvalidInput

Tokenizer = Callable[[str], int]

BYTES_PER_TOKEN = 4


@lru_cache(maxsize=2)  # A pack is counted to see that it fits, and again for its result.
def count_tokens(text: str) -> int:
    """Count `text`. Markers such as <|endoftext|> are ordinary text."""
    # `truncate` with no limit is the quickest way to count one text. `batch_count` takes 50 µs to start, which is
    # ten times as long as counting a sentence.
    _, tokens = toktok.truncate(text, sys.maxsize, "o200k_base")
    return int(tokens)


def tokens_or_size(text: str) -> int:
    """A count that also satisfies a reader who guesses tokens from a text's size."""
    size = len(text.encode(errors="replace"))
    return max(count_tokens(text), math.ceil(size / BYTES_PER_TOKEN))


TOKENIZERS: dict[str, Tokenizer] = {tokens_or_size.__name__: tokens_or_size}
"""Those that one process can name to another."""


def checked_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    if not callable(tokenizer) or not isinstance(tokenizer("a"), int):
        raise InvalidInput("tokenizer must give the number of tokens in a text, as in lambda text: len(encode(text)).")
    return tokenizer
