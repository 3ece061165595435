"""The text of a record around its hits, and the passages that are taken from it."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from pinpack.core.blocks import Block, Stretch
from pinpack.core.records import Chunk, Record

# A passage reaches no further than this to each side of its hit. That is about 8,000 tokens, and bounds the work.
LONGEST_REACH_CHUNKS = 40

ValueOf = Callable[[str], float]
"""Says how well a text matches the query."""


@dataclass
class RecordText:
    """Chunks of one record that follow each other, joined. A chunk's number is its place among them."""

    record: Record
    first_position: int
    chunks: Sequence[Chunk]
    taken: list[tuple[int, int]] = field(default_factory=list)
    """The stretches of the text that belong to a passage already. They keep two passages from overlapping."""

    def __post_init__(self) -> None:
        self.text = "".join(chunk.text for chunk in self.chunks)
        self.offsets = [0, *accumulate(len(chunk.text) for chunk in self.chunks)]

    def chunk_at(self, offset: int) -> int:
        return bisect_right(self.offsets, offset) - 1

    def chunks_in(self, start: int, end: int) -> range:
        return range(self.chunk_at(start), self.chunk_at(end - 1) + 1)

    def stretch_of(self, run: range) -> Stretch:
        return Stretch(self.offsets[run.start], self.offsets[run.stop])

    def stretch_of_chunk(self, number: int) -> Stretch:
        return Stretch(self.offsets[number], self.offsets[number + 1])

    def line_at(self, offset: int) -> int | None:
        number = self.chunk_at(offset)
        line = self.chunks[number].line
        return None if line is None else line + self.text.count("\n", self.offsets[number], offset)

    def is_taken(self, start: int, end: int) -> bool:
        return any(taken_start < end and start < taken_end for taken_start, taken_end in self.taken)

    def run_around(self, hit: int, belongs: Callable[[str], bool]) -> range:
        """The numbers of the chunks around the hit whose locators belong with it."""
        first = last = hit
        while first > 0 and belongs(self.chunks[first - 1].locator):
            first -= 1
        while last + 1 < len(self.chunks) and belongs(self.chunks[last + 1].locator):
            last += 1
        return range(first, last + 1)

    def window(self, run: range, hit: int, reach: int, fence: str) -> Stretch:
        """The part of a run that is near the hit, widened so that it cuts no line and nothing between two fences."""
        whole = self.stretch_of(run)
        start, end = self.stretch_of(range(max(run.start, hit - reach), min(run.stop, hit + reach + 1)))
        limit = self.stretch_of(range(max(run.start, hit - 2 * reach - 4), min(run.stop, hit + 2 * reach + 5)))
        # An odd number of fences before an offset means that the offset lies between two of them.
        if self.text.count(fence, whole.start, start) % 2:
            start = max(self.text.rfind(fence, whole.start, start), limit.start)
        if self.text.count(fence, whole.start, end) % 2:
            end = max(self.text.find(fence, end, limit.end) + 1, end)
        line_end = self.text.find("\n", end - 1, limit.end)
        line_start = self.text.rfind("\n", limit.start, start) + 1
        return Stretch(line_start or limit.start, line_end + 1 or limit.end)


@dataclass(frozen=True, slots=True)
class Passage:
    source: RecordText
    blocks: list[Block]
    """Their offsets are into the source's text."""
    locator: str
    boilerplate: Collection[int] = ()
    """The blocks that are shown only if they alone have words of the query."""
    is_cut: tuple[bool, bool] = (False, False)
    """Whether its definition or section goes on before it, and after it."""

    def text_of(self, number: int) -> str:
        block = self.blocks[number]
        return self.source.text[block.start : block.end]
