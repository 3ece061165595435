"""Web pages, cut at their headings: HTML files, and pages saved with their parts as MHTML."""

import email
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.decoding import payload_of, wide_encoding
from pinpack.ingest.formats.documents.html_blocks import html_blocks, is_hidden, parse_html
from pinpack.ingest.formats.markup.xml_parts import Element
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile
from pinpack.ingest.formats.sections import Properties, document_drafts, page_links, under_headings
from pinpack.ingest.formats.sniffing import damaged, opening, require_text

_START = re.compile(r"(<\?xml[^>]*>\s*|<!--[^>]*-->\s*)*<(!doctype html|html|head|body|meta|table)\b", re.IGNORECASE)
_CONFLUENCE = re.compile(r"\s*<.*<ac:(structured-macro|task-list|layout|link|image)\b", re.DOTALL)
_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^>]*?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_HEAD_BYTES = 8192
_DATE_META_NAMES = ("article:modified_time", "article:published_time", "date")
_RELATED_PARTS = re.compile(r"^content-type:\s*multipart/related", re.IGNORECASE | re.MULTILINE)
_SIGN_OF_A_SAVED_PAGE = re.compile(r"^(snapshot-content-location|x-document-type):", re.IGNORECASE | re.MULTILINE)


def _accepts(file: SourceFile) -> bool:
    if file.suffix in {".html", ".htm", ".xhtml"} or _START.match(opening(file)):
        return True
    return _CONFLUENCE.match(file.head_text if file.suffix == ".xml" else opening(file)) is not None


def _read(file: SourceFile) -> Iterator[Part]:
    require_text(file, "HTML")
    yield from read_pages(file, [parse_html(page_source(file, file.path.read_bytes()))])


def page_source(file: SourceFile, data: bytes, declared_charset: str | None = None) -> str:
    match = _CHARSET.search(data[:_HEAD_BYTES])
    return file.decode(data, declared_charset or (match[1].decode() if match else None))


def read_pages(file: SourceFile, roots: Sequence[Element], properties: Properties | None = None) -> Iterator[Part]:
    """Read a file that consists of these pages. Without `properties`, it has those of the first page."""
    omitted = left_out.LeftOut()
    targets = []
    for root in roots:
        omitted[left_out.PICTURE] += len(root.xpath("//img"))
        omitted[left_out.OBJECT] += len(root.xpath("//iframe|//embed|//object|//video|//audio"))
        with_words = root.xpath("//*[@hidden or contains(@style, 'none')][normalize-space()]")
        omitted[left_out.HIDDEN] += sum(map(is_hidden, with_words))
        targets += root.xpath("//a[not(ancestor::nav)]/@href")
    blocks = [block for root in roots for block in html_blocks(root)]
    # The links of several pages lead to one another, and not to other files.
    links = page_links(file, targets) if len(roots) == 1 else ()
    for draft in document_drafts(file, under_headings(blocks), properties or _properties(roots[0])):
        yield replace(draft, links=links)
    yield from omitted.parts()


def _properties(root: Element) -> Properties:
    meta = {}
    for element in root.iter("meta"):
        name = element.get("name") or element.get("property") or ""
        meta[name.lower()] = element.get("content")
    time = None
    for name in _DATE_META_NAMES:
        time = time or unambiguous_date(meta.get(name))
    return Properties(root.findtext("head/title"), meta.get("author"), time)


def _accepts_mhtml(file: SourceFile) -> bool:
    """The format is that of a mail. Confluence's "Export to Word" gives it the suffix .doc."""
    if file.suffix in {".mht", ".mhtml"}:
        return True
    headers = opening(file).partition("\n\n")[0]
    if not _RELATED_PARTS.search(headers):
        return False
    return file.suffix in {".doc", ".xls"} or _SIGN_OF_A_SAVED_PAGE.search(headers) is not None


def _read_mhtml(file: SourceFile) -> Iterator[Part]:
    data = file.path.read_bytes()
    if wide_encoding(data):
        data = file.decode(data).encode()
    parts = list(email.message_from_bytes(data.lstrip()).walk())

    def texts(media_type: str) -> tuple[str, ...]:
        chosen = [part for part in parts if part.get_content_type() == media_type]
        return tuple(page_source(file, payload_of(part), part.get_content_charset()) for part in chosen)

    style_sheets = texts("text/css")
    roots = [parse_html(page, style_sheets) for page in texts("text/html")]
    if not roots:
        raise damaged(file, "there is no page in it")
    yield from read_pages(file, roots)


HTML = Reader("html", _accepts, _read)
MHTML = Reader("mhtml", _accepts_mhtml, _read_mhtml)
