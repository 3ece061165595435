"""The passage around a hit: the definition, the section or the mail's own words that the hit's chunk lies in."""

from collections.abc import Collection
from dataclasses import replace
from itertools import groupby

from pinpack.core.blocks import Block, Stretch
from pinpack.core.paragraphs import boilerplate_among, paragraphs_of
from pinpack.packing.definitions import definition_at
from pinpack.packing.record_text import Passage, RecordText, ValueOf
from pinpack.packing.sections import section_at

# A longer message, such as one with a pasted log, is read only this many of its own chunks to each side of a hit.
_REACH_IN_MESSAGE = 12


def passage_at(source: RecordText, position: int, names: Collection[str], value_of: ValueOf) -> Passage | None:
    """`names` are the names in the query. None if the hit has nothing to show, or would repeat an earlier passage."""
    hit = position - source.first_position
    if source.record.kind == "code":
        passage = definition_at(source, hit, names, value_of)
    elif source.record.kind == "doc":
        passage = section_at(source, hit, names, value_of)
    elif source.chunks[hit].quoted:
        passage = _quote_at(source, hit)
    else:
        passage = _own_words_at(source, hit)
    if passage is None or not passage.blocks:
        return None
    stretches = _stretches_of(passage)
    if any(source.is_taken(*stretch) for stretch in stretches):
        return None
    source.taken += stretches
    return passage


def _stretches_of(passage: Passage) -> list[Stretch]:
    """A passage is one stretch, unless it is a reply that is written between quotes."""
    stretches: list[Stretch] = []
    for block in passage.blocks:
        if stretches and not passage.source.text[stretches[-1].end : block.start].strip():
            stretches[-1] = Stretch(stretches[-1].start, block.end)
        else:
            stretches.append(Stretch(block.start, block.end))
    return stretches


def _quote_at(source: RecordText, hit: int) -> Passage:
    """The quoted text of the hit's chunk. A quote is a hit only if the caller has no other copy of that mail."""
    blocks = paragraphs_of(source.text, *source.stretch_of_chunk(hit))
    return Passage(source, blocks, source.chunks[hit].locator or "quoted", boilerplate_among(source.text, blocks))


def _own_words_at(source: RecordText, hit: int) -> Passage | None:
    """A commit's message, or a mail without the history that it quotes."""
    own = [number for number, chunk in enumerate(source.chunks) if not chunk.quoted]
    place = own.index(hit)
    first = max(place - _REACH_IN_MESSAGE, 0)
    in_reach = own[first : place + _REACH_IN_MESSAGE + 1]
    near = {number for number in in_reach if not source.is_taken(*source.stretch_of_chunk(number))}
    if hit not in near:
        return None
    blocks: list[Block] = []
    for is_near, numbers in groupby(range(len(source.chunks)), near.__contains__):
        run = list(numbers)
        if is_near:
            _extend(blocks, paragraphs_of(source.text, *source.stretch_of(range(run[0], run[-1] + 1))))
    boilerplate = boilerplate_among(source.text, blocks, source.record.author)
    is_cut = own[0] not in near, own[-1] not in near
    return Passage(source, blocks, source.chunks[hit].locator, boilerplate, is_cut)


def _extend(blocks: list[Block], more: list[Block]) -> None:
    """Blocks refer to each other by number, so those that are appended are renumbered."""
    shift = len(blocks)
    for block in more:
        parent = None if block.parent is None else block.parent + shift
        blocks.append(replace(block, parent=parent, needs=[number + shift for number in block.needs]))
