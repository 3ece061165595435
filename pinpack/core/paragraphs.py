"""Prose as headings, paragraphs, list items, rows and fenced code, so that it can be cut between them."""

import re
from collections.abc import Iterator

from pinpack.core.blocks import Block, Stretch, add_enclosed, are_adjacent, indentation_of, lines_of, parts_of
from pinpack.core.boilerplate import begins_afresh, boilerplate_in, stands_alone

_LONGEST_PARAGRAPH_CHARS = 600
_LONGEST_CODE_CHARS = 2000

_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+(?=\w)|~~~$)")
_ITEM = re.compile(r"\s*+(?:[-*+•]|\d{1,3}[.)]) ")
_HEADING = re.compile(r"(?P<hashes>#{1,6}) |(?:[-=~^*#]{3,}+\r?\n)?.++\n(?P<underline>[-=~^*#]){3,}+$")
_UNDERLINE = re.compile(r"[-=~^*#]{3,}+$")
_TABLE_RULE = re.compile(r"[\s|:+=-]++$")
_PATCH = re.compile(r"diff -|Index: |--- \S|@@ ")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\d\.)(?<!\b\w\.\w\.)\s++(?![a-z])|(?<=[。！？])")
_UNDERLINE_LEVELS = {"=": 1, "*": 1, "#": 1, "-": 2}
_DEEPEST_HEADING = 6


def paragraphs_of(text: str, start: int = 0, end: int | None = None) -> list[Block]:
    """The blocks of a stretch of `text`, in order. A long paragraph comes in sentences, and a long table in rows.

    A block's parent is the heading that it stands under, the item that it is indented under, or its table's header.
    """
    blocks: list[Block] = []
    outer: list[tuple[int, int]] = []  # The depth and the number of each heading and item that may get children.
    for paragraph in _paragraphs_in(text, start, len(text) if end is None else end):
        words = text[paragraph.start : paragraph.end]
        level = _heading_level(words)
        depth = level or _DEEPEST_HEADING + 1 + indentation_of(words)
        while outer and outer[-1][0] >= depth:
            outer.pop()
        whole = Block(*paragraph, parent=outer[-1][1] if outer else None)
        if level or _ITEM.match(words):
            outer.append((depth, len(blocks)))
        _add_paragraph(blocks, text, whole)
    return blocks


def is_heading(paragraph: str) -> bool:
    return _heading_level(paragraph) > 0


def boilerplate_among(text: str, blocks: list[Block], author: str = "") -> set[int]:
    """The numbers of the blocks that are a signature, a footer, a trailer, or the line that introduces a quote."""
    # The sentences of a long paragraph, such as a disclaimer, are judged together.
    groups: list[list[int]] = []
    for number, block in enumerate(blocks):
        if groups and block.continues:
            groups[-1].append(number)
        else:
            groups.append([number])
    paragraphs = [text[blocks[group[0]].start : blocks[group[-1]].end] for group in groups]
    return {number for place in boilerplate_in(paragraphs, author) for number in groups[place]}


def _heading_level(paragraph: str) -> int:
    """0 if the paragraph is no heading."""
    found = _HEADING.match(paragraph)
    if found is None:
        return 0
    return len(found["hashes"]) if found["hashes"] else _UNDERLINE_LEVELS.get(found["underline"], 3)


def _paragraphs_in(text: str, start: int, end: int) -> Iterator[Stretch]:
    stretches = list(lines_of(text, start, end))
    lines = [text[line.start : line.end] for line in stretches]
    first = 0
    while first < len(lines):
        fence = _fence_of(lines[first])
        last = _last_of_fence(lines, first, fence) if fence else _last_of_paragraph(text, stretches, lines, first)
        yield Stretch(stretches[first].start, stretches[last].end)
        first = last + 1


def _fence_of(line: str) -> str:
    """The backticks or tildes with which the line opens fenced code, if it does."""
    found = _FENCE.match(line)
    return found[1] if found else ""


def _last_of_fence(lines: list[str], first: int, fence: str) -> int:
    closing = (number for number in range(first + 1, len(lines)) if lines[number].lstrip().startswith(fence))
    return next(closing, len(lines) - 1)


def _last_of_paragraph(text: str, stretches: list[Stretch], lines: list[str], first: int) -> int:
    is_patch = _PATCH.match(lines[first]) is not None
    is_one_line = lines[first].startswith("#") and is_heading(lines[first])
    if is_one_line or (stands_alone(lines[first]) and not _has_overline(lines, first)):
        return first
    for last in range(first, len(lines) - 1):
        following = lines[last + 1]
        if not are_adjacent(text, stretches[last].end, stretches[last + 1].start):
            return last
        if _UNDERLINE.match(following):
            title = first + 1 if _has_overline(lines, first) else first
            if last == title:
                return last + 1
        if not is_patch and _begins_paragraph(following):
            return last
    return len(lines) - 1


def _has_overline(lines: list[str], first: int) -> bool:
    return _UNDERLINE.match(lines[first]) is not None and lines[first + 2 : first + 3] == [lines[first]]


def _begins_paragraph(line: str) -> bool:
    if line.startswith(("## ", "### ", "Files: ", "diff -")) or _ITEM.match(line) or _fence_of(line):
        return True
    return stands_alone(line) or begins_afresh(line)


def _add_paragraph(blocks: list[Block], text: str, whole: Block) -> None:
    words = text[whole.start : whole.end]
    lines = words.split("\n")
    is_code = bool(_fence_of(lines[0].rstrip()) or _PATCH.match(words))
    is_table = len(lines) > 1 and all("|" in line or _TABLE_RULE.match(line) for line in lines)
    if whole.chars <= (_LONGEST_CODE_CHARS if is_code else _LONGEST_PARAGRAPH_CHARS):
        blocks.append(whole)
    elif is_code:
        add_enclosed(blocks, text, whole)
    elif is_table:
        _add_rows(blocks, text, whole)
    else:
        for number, sentence in enumerate(_sentences_in(text, whole)):
            blocks.append(Block(*sentence, parent=whole.parent, continues=number > 0))


def _add_rows(blocks: list[Block], text: str, table: Block) -> None:
    """The header ends with a rule. A table that has none names its columns in every row."""
    rows = list(lines_of(text, table.start, table.end))
    rules = [number for number, row in enumerate(rows[1:3], 1) if _TABLE_RULE.match(text[row.start : row.end])]
    parent = table.parent
    if rules:
        blocks.append(Block(table.start, rows[rules[0]].end, parent))
        parent = len(blocks) - 1
        rows = rows[rules[0] + 1 :]
    for row in rows:
        parts = [row] if row.end - row.start <= _LONGEST_CODE_CHARS else parts_of(text, *row)
        blocks += [Block(*part, parent=parent) for part in parts]


def _sentences_in(text: str, paragraph: Block) -> Iterator[Stretch]:
    gaps = [gap.span() for gap in _SENTENCE_END.finditer(text, paragraph.start, paragraph.end)]
    start = paragraph.start
    for end, next_start in [*gaps, (paragraph.end, paragraph.end)]:
        if end - start > _LONGEST_PARAGRAPH_CHARS:
            yield from parts_of(text, start, end)
        elif text[start:end].strip():
            yield Stretch(start, end)
        start = next_start
