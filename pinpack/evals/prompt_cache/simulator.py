"""A provider's prompt cache with breakpoints, as the providers describe theirs. Nothing expires in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest


@dataclass(frozen=True, slots=True)
class Terms:
    """A provider's rules and prices. The prices are shares of the full input price."""

    breakpoints: int = 4
    lookback: int = 20
    """How many blocks are tried for each breakpoint, its own included."""
    minimum: int = 1024
    """The shortest prefix that is cached, in tokens."""
    write_price: float = 1.25
    read_price: float = 0.1


class Part(NamedTuple):
    text: str
    tokens: int
    is_breakpoint: bool = False


class Usage(NamedTuple):
    """A request's input tokens: read from the cache, written to it, and neither."""

    read: int
    written: int
    plain: int

    def bill(self, terms: Terms) -> float:
        """In tokens at the full input price."""
        return self.read * terms.read_price + self.written * terms.write_price + self.plain


class Cache:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._prefixes: set[bytes] = set()

    def request(self, parts: Sequence[Part]) -> Usage:
        """Read the longest prefix that is cached and in reach of a breakpoint, and write one at each breakpoint."""
        terms = self._terms
        # A prefix is named by its length in parts. The two lists below have one entry for each length, from 0.
        breakpoints = [length for length, part in enumerate(parts, 1) if part.is_breakpoint]
        if len(breakpoints) > terms.breakpoints:
            raise InvalidInput(
                f"The request has {len(breakpoints)} breakpoints, and the terms allow {terms.breakpoints}."
            )
        digests = [b""]
        tokens = [0]
        for part in parts:
            digests.append(digest(digests[-1], part.text))
            tokens.append(tokens[-1] + part.tokens)

        cacheable = [length for length in breakpoints if tokens[length] >= terms.minimum]
        hit = max((self._look_back(digests, length) for length in cacheable), default=0)
        self._prefixes.update(digests[length] for length in cacheable if length > hit)
        cached_tokens = tokens[max(cacheable, default=0)]
        return Usage(read=tokens[hit], written=cached_tokens - tokens[hit], plain=tokens[-1] - cached_tokens)

    def _look_back(self, digests: Sequence[bytes], end: int) -> int:
        """The length of the longest cached prefix that the breakpoint at `end` reaches, or 0."""
        out_of_reach = max(end - self._terms.lookback, 0)
        for length in range(end, out_of_reach, -1):
            if digests[length] in self._prefixes:
                return length
        return 0
