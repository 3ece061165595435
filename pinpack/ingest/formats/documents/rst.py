"""reStructuredText, as it is written, cut at its section titles."""

import re
from collections.abc import Iterator

from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile
from pinpack.ingest.formats.sections import Block, Heading, Properties, document_drafts, under_headings
from pinpack.ingest.formats.sniffing import require_text

_PUNCTUATION = r"[!-/:-@\[-`{-~]"
# A title is underlined with one punctuation character, and may have such a line above it too.
_TITLE = re.compile(
    rf"(?:\A|(?<=\n))(?:(?P<over>{_PUNCTUATION})(?P=over)+[ \t]*\n *)?(?P<title>\S.*)\n"
    rf"(?P<underline>(?P<under>{_PUNCTUATION})(?P=under)+)[ \t]*(?:\n|\Z)"
)
_ENOUGH_UNDERLINE_CHARS = 4  # An underline of this length counts even if its title is longer.
_FIELDS_WITHIN_CHARS = 2000


def _accepts(file: SourceFile) -> bool:
    return file.suffix in {".rst", ".rest"}


def _read(file: SourceFile) -> Iterator[Part]:
    require_text(file, "reStructuredText")
    text = file.text()
    properties = Properties(author=_field(text, "author"), time=unambiguous_date(_field(text, "date")))
    yield from document_drafts(file, under_headings(_blocks(text)), properties)


def _blocks(text: str) -> Iterator[Block]:
    styles: list[tuple[str, str]] = []  # A style's level is the order in which the style first appears.
    position = 0
    for match in _TITLE.finditer(text):
        before = text[position : match.start()]
        title = match["title"].strip()
        if not _is_title(title, match["underline"], before):
            continue
        style = (match["over"], match["under"])
        if style not in styles:
            styles.append(style)
        yield before
        yield Heading(styles.index(style), title, match[0])
        position = match.end()
    yield text[position:]


def _is_title(title: str, underline: str, text_before: str) -> bool:
    line_above = text_before[:-1].rpartition("\n")[2]
    if line_above.strip():
        return False
    has_words = re.search(r"\w", title) is not None
    return has_words and len(underline) >= min(len(title), _ENOUGH_UNDERLINE_CHARS)


def _field(text: str, name: str) -> str | None:
    match = re.search(rf"(?im)^:{name}: +(.+)", text[:_FIELDS_WITHIN_CHARS])
    return match[1] if match else None


RST = Reader("rst", _accepts, _read)
