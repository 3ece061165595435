"""OpenDocument texts and presentations, as archives (.odt, .odp) or as one XML file (.fodt, .fodp)."""

import posixpath
from collections.abc import Callable, Iterator
from zipfile import ZipFile

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.documents.html_blocks import html_blocks, html_text
from pinpack.ingest.formats.documents.odf_html import OdfConverter
from pinpack.ingest.formats.documents.slides import slide_heading
from pinpack.ingest.formats.markup.odf_styles import OdfStyles
from pinpack.ingest.formats.markup.xml_parts import Element, attribute, parse_xml, read_part
from pinpack.ingest.formats.protocol import ENCRYPTED, Part, Reader, SourceFile, Unreadable
from pinpack.ingest.formats.sections import (
    Block,
    Properties,
    Section,
    document_drafts,
    header_and_footer,
    tidy,
    under_headings,
)
from pinpack.ingest.formats.sniffing import damaged


def read_open_document(file: SourceFile, archive: ZipFile) -> Iterator[Part]:
    if read_part(archive, "META-INF/manifest.xml").find(".//{*}encryption-data") is not None:
        raise Unreadable(ENCRYPTED)

    def read_object(path: str) -> Element:
        return read_part(archive, posixpath.normpath(f"{path}/content.xml"))

    content, shared, meta = (read_part(archive, f"{name}.xml") for name in ("content", "styles", "meta"))
    yield from _read(file, content, shared, meta, read_object)


def _is_flat(file: SourceFile) -> bool:
    return file.suffix in {".fodt", ".fodp"}


def _read_flat(file: SourceFile) -> Iterator[Part]:
    try:
        root = parse_xml(file.path.read_bytes())
    except SyntaxError as error:
        raise damaged(file, error) from error
    yield from _read(file, root, root, root, lambda path: root.makeelement("missing"))


def _read(
    file: SourceFile, content: Element, shared: Element, meta: Element, read_object: Callable[[str], Element]
) -> Iterator[Part]:
    """`shared` holds the named styles, and the headers and footers."""
    body = content.find("{*}body/*")
    if body is None:
        raise damaged(file, "there is no document in it")
    omitted = left_out.LeftOut()
    styles = OdfStyles([shared, content])
    converter = OdfConverter(styles, read_object, omitted)
    converter.note_controls(body)
    properties = _properties(meta)

    sections: list[Section] = []
    for number, slide in enumerate(body.iterfind("{*}page"), 1):
        sections += under_headings(_slide_blocks(slide, number, styles, converter))
        properties = properties._replace(title=None)  # A deck's title is mostly that of its template.
    if not sections:
        sections += under_headings(html_blocks(converter.tree(list(body))))
        margins = shared.findall("{*}master-styles/{*}master-page/*/{*}p")
        margin_converter = OdfConverter(OdfStyles([shared]), read_object, left_out.LeftOut())
        sections.append(header_and_footer(tidy(html_text(margin_converter.tree([line]))) for line in margins))
    yield from document_drafts(file, sections, properties)
    yield from omitted.parts()


def _slide_blocks(slide: Element, number: int, styles: OdfStyles, converter: OdfConverter) -> Iterator[Block]:
    titles = [shape for shape in slide if attribute(shape, "class") == "title"]
    is_hidden = styles.value(attribute(slide, "style-name"), "visibility") == "hidden"
    yield slide_heading(number, tidy(html_text(converter.tree(titles))), is_hidden=is_hidden)
    yield from html_blocks(converter.tree([shape for shape in slide if shape not in titles]))
    frames = [frame for frame in slide.iterfind("{*}notes/{*}frame") if attribute(frame, "class") in (None, "notes")]
    notes = html_text(converter.tree(frames)).strip()
    if notes:
        yield f"Notes: {notes}\n\n"


def _properties(root: Element) -> Properties:
    def stated(name: str) -> str | None:
        text: str | None = root.findtext(f"{{*}}meta/{{*}}{name}")
        return text

    time = unambiguous_date(stated("date")) or unambiguous_date(stated("creation-date"))
    return Properties(stated("title"), stated("initial-creator") or stated("creator"), time)


FLAT_OPEN_DOCUMENT = Reader("flat OpenDocument", _is_flat, _read_flat)
