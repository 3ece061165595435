"""Some blocks of a passage as one piece of text, with a mark for each gap between them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby, pairwise

from pinpack.core.blocks import Stretch
from pinpack.packer.pieces import Piece
from pinpack.packing.record_text import Passage, RecordText

# A mark costs about as many tokens as this much text.
_MARK_CHARS = 40


def piece_of(passage: Passage, template: Piece, shown: set[int], wanted: list[int]) -> Piece:
    """`wanted` are the blocks of the whole passage, in order: all but its boilerplate."""
    source = passage.source
    shown = shown | _in_short_gaps(passage, shown, wanted)
    numbers = sorted(shown)
    hidden = set(wanted) - shown
    parts = [passage.text_of(numbers[0])]
    for before, after in pairwise(numbers):
        parts += (_between(passage, before, after, hidden), passage.text_of(after))

    start = passage.blocks[numbers[0]].start
    end = passage.blocks[numbers[-1]].end
    # The label of code gives its first line, so only a line that is cut needs a mark before it.
    has_before = passage.is_cut[0] or numbers[0] > wanted[0]
    is_marked_before = has_before and (source.record.kind != "code" or source.text[start - 1 : start] != "\n")
    touched = _chunks_of(passage, shown)
    partial = _chunks_of(passage, hidden) | _shared_chunks(passage)
    return replace(
        template,
        text="".join(parts),
        locator=passage.locator,
        line=source.line_at(start),
        last_line=source.line_at(end - 1),
        elided=(is_marked_before, passage.is_cut[1] or numbers[-1] < wanted[-1]),
        is_quote=source.chunks[template.position - source.first_position].quoted,
        is_outline=bool(hidden),
        whole_chunks=tuple(source.first_position + number for number in sorted(touched - partial)),
        partial_chunks=tuple(source.first_position + number for number in sorted(touched & partial)),
    )


def _in_short_gaps(passage: Passage, shown: set[int], wanted: list[int]) -> set[int]:
    """The blocks whose text costs no more than the mark that would stand for them."""
    runs = [(is_shown, list(run)) for is_shown, run in groupby(wanted, shown.__contains__)]
    short: set[int] = set()
    for is_shown, run in runs[1:-1]:
        if not is_shown and len(run) <= _MARK_CHARS:
            chars = sum(len(passage.text_of(number).strip()) for number in run)
            if chars <= _MARK_CHARS:
                short.update(run)
    return short


def _between(passage: Passage, before: int, after: int, hidden: set[int]) -> str:
    """What stands between two shown blocks: the text's own white space, or a mark."""
    source = passage.source
    gap = Stretch(passage.blocks[before].end, passage.blocks[after].start)
    text = source.text[gap.start : gap.end]
    if not text or text.isspace():
        return text
    skipped = range(before + 1, after)
    if skipped and hidden.isdisjoint(skipped):
        return "\n\n"  # Only boilerplate is left out.
    if source.record.kind == "code":
        return _mark_in_code(source, gap)
    is_between_lines = text.endswith("\n") and text.lstrip(" \t\r").startswith("\n")
    return "\n…\n" if is_between_lines else " … "


def _mark_in_code(source: RecordText, gap: Stretch) -> str:
    """The mark names every line between the two that are shown, so that a reader can count on from it."""
    rest_of_line, *lines = source.text[gap.start : gap.end].split("\n")
    if not lines:
        return " … "
    start_of_line = lines.pop()
    mark = " …\n" if rest_of_line.strip() else "\n"
    if lines:
        first_text = next((line for line in lines if line.strip()), "")
        indentation = first_text[: len(first_text) - len(first_text.lstrip(" \t"))]
        line_numbers = _line_numbers(source.line_at(gap.start - 1), len(lines))
        mark += f"{indentation}…{line_numbers}\n"
    return mark + ("… " if start_of_line.strip() else "")


def _line_numbers(line_before: int | None, count: int) -> str:
    if line_before is None:
        return ""
    return f" line {line_before + 1}" if count == 1 else f" lines {line_before + 1}-{line_before + count}"


def _chunks_of(passage: Passage, numbers: Iterable[int]) -> set[int]:
    blocks = (passage.blocks[number] for number in numbers)
    return {chunk for block in blocks for chunk in passage.source.chunks_in(block.start, block.end)}


def _shared_chunks(passage: Passage) -> set[int]:
    """The chunks at the passage's ends, if they have words that are not the passage's."""
    source = passage.source
    start = passage.blocks[0].start
    end = passage.blocks[-1].end
    first = source.chunk_at(start)
    last = source.chunk_at(end - 1)
    text_before = source.text[source.offsets[first] : start]
    text_after = source.text[end : source.offsets[last + 1]]
    outside = [(first, text_before), (last, text_after)]
    return {chunk for chunk, text in outside if any(map(str.isalnum, text))}
