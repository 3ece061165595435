"""From a document's headings, paragraphs and tables to its record.

A format yields blocks. `under_headings` groups the blocks into sections, and `document_drafts` joins the sections
into a draft whose spans say where each section begins.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from pinpack.core.links import MENTIONS, file_names
from pinpack.core.normal_forms import normalised
from pinpack.core.records import Draft, Link, Span
from pinpack.core.times import now, parse_local_time
from pinpack.core.validation import MAX_TEXT_CHARS, encodable, one_line
from pinpack.ingest.formats.protocol import SourceFile, resolve

# Terminal colour codes, control characters, soft hyphens and spaces without width.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff]")
_PLACEHOLDER_AUTHOR = re.compile(
    r"(microsoft )?(office |windows )?(user|admin(istrator)?|owner|author|unknown|anonymous|none|unspecified)\d*"
    r"|python-\w+|openpyxl|apache poi|sheetjs|pptxgenjs|[\W\d]*",
    re.IGNORECASE,
)
_PLACEHOLDER_TITLE = re.compile(
    r"(anonymous|untitled|(word |untitled )?document|(powerpoint )?presentation|slide|book|title)\W*\d*"
    r"|microsoft \w+ - .*|.*\.(docx?|pdf|dvi|tex|indd|pptx?|xlsx?|html?)",
    re.IGNORECASE,
)
# Files made with python-docx and python-pptx keep the dates of those libraries' templates.
_TEMPLATE_TIMES = {datetime(2013, 12, 23, 23, 15, tzinfo=UTC), datetime(2013, 1, 27, 9, 15, 58, tzinfo=UTC)}
_FIRST_YEAR = 1985  # Earlier times come from clocks that were never set: 1601, 1970, 1980.
_MAX_TITLE_CHARS = 200
_PAGE_NUMBER = re.compile(r"(page|of|[\W\d])*", re.IGNORECASE)
_NOTION_ID = re.compile(r" [0-9a-f]{32}(?=[./]|_all\.)")
_RELATIVE_URL = re.compile(r"[^:/#?][^:#?]*\.\w{1,8}([#?].*)?")
_MOST_PAGE_LINKS = 200


class Section(NamedTuple):
    """A stretch of text that is chunked by itself."""

    text: str
    locator: str = ""
    """Where the text stands in its document, such as "page 3"."""


class Heading(NamedTuple):
    level: int
    title: str
    """The heading as a locator shows it."""
    written: str
    """The heading as the record's text shows it."""


Block = str | Heading | Section
"""Running text, a heading, or a part that stands alone under the heading. Each brings its own line ends."""


class Properties(NamedTuple):
    """What a document says of itself."""

    title: str | None = None
    author: str | None = None
    time: date | None = None
    metadata: dict[str, Any] | None = None


def tidy(text: str) -> str:
    """The text on one line, without invisible characters."""
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", encodable(text))
        text = normalised("NFC", text)
    return " ".join(text.split())


def join_locator(*parts: str) -> str:
    return ", ".join(part for part in parts if part)


def header_and_footer(lines: Iterable[str]) -> Section:
    """Each line once, without those that are only a page's number."""
    kept = [line + "\n" for line in dict.fromkeys(lines) if not _PAGE_NUMBER.fullmatch(line)]
    return Section("".join(kept), "header and footer")


def under_headings(blocks: Iterable[Block]) -> Iterator[Section]:
    """Sections, located by their path of headings. A heading with no text of its own joins the next section."""
    path: list[Heading] = []
    locator = ""
    texts: list[str] = []
    has_body = False
    for block in blocks:
        if isinstance(block, str):
            texts.append(block)
            if block.strip():
                has_body = True
            continue
        if has_body:
            yield Section("".join(texts), locator)
            texts = []
            has_body = False
        if isinstance(block, Heading):
            path = [heading for heading in path if heading.level < block.level]
            path.append(block)
            locator = " > ".join(heading.title for heading in path if heading.title)
            texts.append(block.written)
        else:
            yield Section("".join(texts) + block.text, join_locator(locator, block.locator))
            texts = []
    yield Section("".join(texts), locator)


def document_drafts(
    file: SourceFile, sections: Iterable[Section], properties: Properties | None = None
) -> Iterator[Draft]:
    """The file's record, if the file has any text. Text too long for one record goes on in `<key>#2`, and so on."""
    properties = properties or Properties()
    author = believable_author(properties.author) or file.author
    time = believable_time(properties.time) or file.time
    title = _title(file.name, properties.title)
    for number, group in enumerate(_record_sized_groups(sections), 1):
        text = "".join(section.text for section in group)
        if not text.strip():
            continue
        key = file.key if number == 1 else f"{file.key}#{number}"
        draft = file.draft(text, "doc", _spans(group))
        yield replace(draft, key=key, author=author, time=time, title=title, metadata=properties.metadata)


def page_links(file: SourceFile, targets: Iterable[str]) -> tuple[Link, ...]:
    """Links to the files beside this one that its hyperlinks lead to, as those between the pages of a wiki's export."""
    paths = [resolve(file.key, target) for target in targets if _RELATIVE_URL.fullmatch(target)]
    others = [one_line(path) for path in dict.fromkeys(paths) if path != file.key]
    return tuple(Link(MENTIONS, file_names(path)[0]) for path in others[:_MOST_PAGE_LINKS])


def believable_author(name: str | None) -> str | None:
    """The name, unless it is a placeholder such as "Administrator"."""
    name = one_line(name or "")
    if _PLACEHOLDER_AUTHOR.fullmatch(name.strip("()")):
        return None
    return name


def believable_time(moment: date | None) -> datetime | None:
    """The time, unless it comes from an unset clock or a template, or lies in the future."""
    if moment is None or not _FIRST_YEAR <= moment.year <= now().year + 1:
        return None
    time = parse_local_time(moment, "The document's date")
    if time in _TEMPLATE_TIMES or time >= now() + timedelta(days=1):
        return None
    return time


def _title(file_name: str, own_title: str | None) -> str:
    """A document's own title goes before the file's name if the title says more."""
    file_name = _NOTION_ID.sub("", file_name)
    own_title = tidy(own_title or "")[:_MAX_TITLE_CHARS]
    if _words(own_title) <= _words(file_name) or _PLACEHOLDER_TITLE.fullmatch(own_title.strip("()")):
        return file_name
    return f"{own_title} ({file_name})"


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _spans(sections: Iterable[Section]) -> list[Span]:
    spans = []
    start = 0
    for section in sections:
        spans.append(Span(start, section.locator))
        start += len(section.text)
    return spans


def _record_sized_groups(sections: Iterable[Section]) -> Iterator[list[Section]]:
    group: list[Section] = []
    chars = 0
    for section in sections:
        if group and chars + len(section.text) > MAX_TEXT_CHARS:
            yield group
            group = []
            chars = 0
        if section.text:
            group.append(section)
            chars += len(section.text)
    yield group
