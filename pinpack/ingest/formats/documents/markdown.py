"""Markdown, cut at its headings. Front matter may give the title, the author and the date."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pinpack.ingest.formats.dates import AmbiguousDate, read_date
from pinpack.ingest.formats.documents.front_matter import metadata_in
from pinpack.ingest.formats.protocol import Part, Reader, Skipped, SourceFile
from pinpack.ingest.formats.sections import (
    Block,
    Heading,
    Properties,
    believable_author,
    believable_time,
    document_drafts,
    page_links,
    under_headings,
)
from pinpack.ingest.formats.sniffing import require_text
from pinpack.ingest.formats.tables.row_text import table_blocks

# YAML or TOML. The look-ahead asks for a field, which tells front matter from a horizontal rule at the top of a page.
_FRONT_MATTER = re.compile(
    r"\A\s*(?P<fence>---|\+\+\+)[ \t]*\n"
    r"(?=(?:[ \t]*(?:#.*)?\n)*+[\w\"' .-]+[:=])"
    r"(?P<fields>(?s:.*?)\n)"
    r"(?:(?P=fence)|\.\.\.)[ \t]*(?:\n|\Z)"
)
# A link's target that has escapes in it, as Notion's have. Plain paths are found later, as in any other text.
_ESCAPED_TARGET = re.compile(r"\]\((?=[^\s)]{0,500}%)((?:[^\s()]|\([^\s()]*\)){1,1000})\)")
_DATE_FIELDS = ("updated", "last_updated", "modified", "last_modified", "lastmod", "date", "created")


def _accepts(file: SourceFile) -> bool:
    return file.suffix in {".md", ".markdown", ".mdx", ".mdc"}


def _read(file: SourceFile) -> Iterator[Part]:
    require_text(file, "Markdown")
    text = file.text()
    front_matter, body = _split_front_matter(text)
    metadata = None
    try:
        metadata = metadata_in(front_matter, is_toml=text.lstrip().startswith("+++"))
    except ValueError as error:
        yield Skipped("the front matter's fields", f"they are kept as text only: {error}")

    author = _field(front_matter, "author")
    if believable_author(author):
        front_matter = _without_field(front_matter, "author")

    time = None
    for name in _DATE_FIELDS:
        try:
            time = believable_time(read_date(_field(front_matter, name)))
        except AmbiguousDate as error:
            yield Skipped(f"the field {name}", str(error))
        if time:
            front_matter = _without_field(front_matter, name)
            break

    # The other fields, such as a title or a memory's description, are content, and stay as they were written.
    sections = list(under_headings(markdown_blocks(body)))
    if front_matter.strip():
        sections[0] = sections[0]._replace(text=f"{front_matter}\n{sections[0].text}")
    title = _field(front_matter, "title") or _field(front_matter, "name")
    links = page_links(file, _ESCAPED_TARGET.findall(body))
    for draft in document_drafts(file, sections, Properties(title, author, time, metadata)):
        yield replace(draft, links=links)


def _split_front_matter(text: str) -> tuple[str, str]:
    match = _FRONT_MATTER.match(text)
    if match is None:
        return "", text
    return match["fields"], text[match.end() :].lstrip("\n")


def _field_pattern(name: str) -> re.Pattern[str]:
    """Matches a field whose value is on one line, and is neither a list nor a mapping."""
    return re.compile(rf"""(?im)^{name} *[:=][ \t]*["']?([^\s\[{{|>].*?)["']?[ \t]*\n""")


def _field(front_matter: str, name: str) -> str:
    match = _field_pattern(name).search(front_matter)
    return match[1] if match else ""


def _without_field(front_matter: str, name: str) -> str:
    return _field_pattern(name).sub("", front_matter, count=1)


def markdown_blocks(text: str) -> Iterator[Block]:
    """The text as it is written, except that a table too long for one chunk has its column names in every row."""
    from markdown_it import MarkdownIt

    lines = re.findall(r".*\n|.+", text)
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    next_line = 0  # The lines before this one have been yielded.
    start = end = 0  # The lines of the top-level element that the token is in.
    rows: list[list[str]] = []
    for index, token in enumerate(tokens):
        is_top_level = token.level == 0
        if is_top_level and token.map:
            start, end = token.map
        if token.type == "tr_open":
            rows.append([])
        elif token.type in ("th_open", "td_open"):
            rows[-1].append(tokens[index + 1].content)
        elif token.type == "table_close":
            table = table_blocks(rows, has_header=any(rows[0]))
            rows = []
            if is_top_level and len(table) > 1:
                yield "".join(lines[next_line:start])
                yield from table[:-1]  # The last block is an empty line, which the text has already.
                next_line = end
        elif token.type == "heading_open" and is_top_level:
            yield "".join(lines[next_line:start])
            yield Heading(level=int(token.tag[1]), title=tokens[index + 1].content, written="".join(lines[start:end]))
            next_line = end
    yield "".join(lines[next_line:])


MARKDOWN = Reader("markdown", _accepts, _read)
