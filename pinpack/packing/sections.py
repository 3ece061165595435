"""The passage around a hit in a document: its section, its page, or its release in a changelog."""

import re
from collections.abc import Collection
from typing import NamedTuple

from pinpack.core.blocks import Stretch, blocks_among
from pinpack.core.paragraphs import paragraphs_of
from pinpack.packing.record_text import LONGEST_REACH_CHUNKS, Passage, RecordText, ValueOf
from pinpack.retrieval.text.intent import VERSION

# Of a longer section, only the paragraphs near the hit are taken.
_LONGEST_SECTION_CHUNKS = 8
_REACH_IN_PROSE = 2
_FENCE = "```"
# The sections of a document up to this size would cost nearly as much in labels as they save.
_SHORT_DOCUMENT_CHARS = 560

# A title is a short line after a blank one. That of a release has its version among the first words, and no full stop.
_RELEASE_TITLE = re.compile(
    r"(?:\A|\n\r?\n)(?![-*+] )"
    r"(?P<title>(?:[^\s\d]{1,20}+ ){0,4}[\[(*]{0,2}v?\d{1,4}\.\d[^\n]{0,60}+)(?<![.,])(?<![.,]\r)\n"
)
_UNDERLINED_TITLE = re.compile(r"(?:\A|\n\r?\n)(?P<title>\w[^\n]{0,80}+)\n[-=~]{3,}+\r?\n")


class _Part(NamedTuple):
    """A titled stretch of a text in which ingest found no headings."""

    title: str
    start: int
    end: int


def section_at(source: RecordText, hit: int, names: Collection[str], value_of: ValueOf) -> Passage | None:
    locator = source.chunks[hit].locator
    release = _named_release(locator, names)
    if release:
        prefixes = f"{release} > ", f"{release}, "
        run = source.run_around(hit, lambda other: other == release or other.startswith(prefixes))
        return _near(source, hit, run, LONGEST_REACH_CHUNKS, release)

    title = locator.partition(" > ")[0]
    under_title = source.run_around(hit, lambda other: other.partition(" > ")[0] == title)
    is_short = len(under_title) == len(source.chunks) and len(source.text) <= _SHORT_DOCUMENT_CHARS
    if title and is_short and not VERSION.search(locator):
        return _near(source, hit, under_title, len(under_title), title)

    run = source.run_around(hit, lambda other: other == locator)
    passage = None if locator else _titled_part_at(source, hit, run, names, value_of)
    reach = _LONGEST_SECTION_CHUNKS if len(run) <= _LONGEST_SECTION_CHUNKS else _REACH_IN_PROSE
    return passage or _near(source, hit, run, reach, locator)


def _named_release(locator: str, names: Collection[str]) -> str | None:
    """The locator down to the heading that has a version which the query names."""
    headings = locator.split(" > ")
    for depth, heading in enumerate(headings, 1):
        if _has_named_version(heading, names):
            return " > ".join(headings[:depth])
    return None


def _has_named_version(title: str, names: Collection[str]) -> bool:
    return any(version in names for version in VERSION.findall(title))


def _near(source: RecordText, hit: int, run: range, reach: int, locator: str) -> Passage | None:
    """The paragraphs of a run that are in reach of the hit. On each side they stop where another passage begins."""
    blocks = paragraphs_of(source.text, *source.window(run, hit, reach, _FENCE))
    chunk = source.stretch_of_chunk(hit)
    is_free = [not source.is_taken(block.start, block.end) for block in blocks]
    in_chunk = (number for number, block in enumerate(blocks) if block.start < chunk.end and chunk.start < block.end)
    anchor = next((number for number in in_chunk if is_free[number]), None)
    if anchor is None:
        return None
    first = last = anchor
    while first > 0 and is_free[first - 1]:
        first -= 1
    while last + 1 < len(blocks) and is_free[last + 1]:
        last += 1
    whole = source.stretch_of(run)
    has_before = bool(source.text[whole.start : blocks[first].start].strip())
    has_after = bool(source.text[blocks[last].end : whole.end].strip())
    return Passage(source, blocks_among(blocks, range(first, last + 1)), locator, is_cut=(has_before, has_after))


def _titled_part_at(
    source: RecordText, hit: int, run: range, names: Collection[str], value_of: ValueOf
) -> Passage | None:
    """In plain text such as a NEWS file, a release or a section runs from its title to the next."""
    chunk = source.stretch_of_chunk(hit)
    parts = _titled_parts(source.text, source.window(run, hit, LONGEST_REACH_CHUNKS, _FENCE))
    parts = [part for part in parts if part.start < chunk.end and chunk.start < part.end]
    parts = [part for part in parts if not source.is_taken(part.start, part.end)]
    if not parts:
        return None

    def value(part: _Part) -> tuple[bool, float, int]:
        in_chunk = source.text[max(part.start, chunk.start) : min(part.end, chunk.end)]
        return _has_named_version(part.title, names), value_of(in_chunk), len(in_chunk)

    best = max(parts, key=value)
    best_run = source.chunks_in(best.start, best.end)
    if len(best_run) > _LONGEST_SECTION_CHUNKS and not _has_named_version(best.title, names):
        return _near(source, hit, best_run, _REACH_IN_PROSE, best.title)
    return Passage(source, paragraphs_of(source.text, best.start, best.end), best.title)


def _titled_parts(text: str, window: Stretch) -> list[_Part]:
    """What comes before the first title is a part without one. A text needs two titles to have parts at all."""
    near = text[window.start : window.end]
    titles = list(_RELEASE_TITLE.finditer(near))
    if len(titles) < 2:
        titles = list(_UNDERLINED_TITLE.finditer(near))
    if len(titles) < 2:
        return []
    starts = [window.start, *(window.start + title.start("title") for title in titles)]
    names = ["", *(title["title"].strip("=#*: \r") for title in titles)]
    parts = map(_Part, names, starts, [*starts[1:], window.end])
    return [part for part in parts if part.start < part.end]
