"""A record's lines, with the numbers that packs give them, and a record cut down to some of them."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from pinpack.core.errors import InvalidInput
from pinpack.core.records import Chunk, Record

_RANGE = re.compile(r"(?:lines? |L)?(?P<first>\d{1,12})(?: ?(?P<dash>[-\u2013:]) ?L?(?P<last>\d{1,12})?)?")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_GAP = "…\n"
_TO_THE_END = 2**62
_MOST_CHARS_IN_ERROR = 40


def parse_lines(value: object) -> range:
    """The line numbers that "23-69", "23-" or 23 names."""
    found = _RANGE.fullmatch(str(value).strip()) if isinstance(value, str | int) else None
    if found is None:
        got = repr(value)[:_MOST_CHARS_IN_ERROR]
        raise InvalidInput(f"lines must be a line's number or a range, such as 23 or 23-69; got {got}.")
    first = int(found["first"])
    last = int(found["last"] or _TO_THE_END) if found["dash"] else first
    if not 1 <= first <= last:
        raise InvalidInput(f"lines is {value!r}. Lines count from 1, and a range gives its first line first.")
    return range(first, last + 1)


class Lines:
    """A line is known here by its index. Its number differs where ingest took lines out, such as those of a secret."""

    def __init__(self, record: Record, chunks: Sequence[Chunk]) -> None:
        self.record = record
        self.chunks = chunks
        self.texts: list[str] = _LINE.findall(record.text)
        self._starts = [0, *accumulate(map(len, self.texts))]
        self.chunk_starts = [0, *accumulate(len(chunk.text) for chunk in chunks)]
        self._numbers = self._numbered()

    def covering(self, start: int, end: int) -> range:
        """The indexes of the lines that a stretch of the text touches."""
        return range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, end - 1))

    def with_numbers(self, numbers: range) -> Record:
        """The record with only these lines. The range may run past the last line."""
        indexes = [index for index, number in enumerate(self._numbers) if number in numbers]
        if not indexes:
            last = max(self._numbers, default=0)
            remedy = "Ask for earlier ones" if numbers.start > last else "That one was left out at ingest"
            raise InvalidInput(f"{self.record.key} has no line {numbers.start}. Its lines end at {last}. {remedy}.")
        return self.excerpt([range(indexes[0], indexes[-1] + 1)])

    def excerpt(self, stretches: Sequence[range], symbol: str | None = None) -> Record:
        """The record with only the lines at these indexes. Stretches with only blank lines between are joined."""
        joined: list[range] = []
        for stretch in sorted(stretches, key=lambda stretch: stretch.start):
            if joined and not "".join(self.texts[joined[-1].stop : stretch.start]).strip():
                joined[-1] = range(joined[-1].start, max(joined[-1].stop, stretch.stop))
            else:
                joined.append(stretch)
        text = _GAP.join("".join(self.texts[stretch.start : stretch.stop]) for stretch in joined)
        lines = tuple((self._numbers[stretch.start], self._numbers[stretch[-1]]) for stretch in joined)
        return replace(self.record, text=text, lines=lines, symbol=symbol)

    def _numbered(self) -> list[int]:
        """A chunk that knows its first line sets the count, and other lines go on from the one before."""
        known = {}
        for chunk, start in zip(self.chunks, self.chunk_starts, strict=False):
            if chunk.line is not None:
                known[bisect_right(self._starts, start) - 1] = chunk.line
        numbers = []
        number = 0
        for index in range(len(self.texts)):
            number = known.get(index, number + 1)
            numbers.append(number)
        return numbers


def describe_lines(record: Record) -> str:
    """The lines of an excerpt, such as "23-69, 80". Empty for a whole record."""
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in record.lines)
