"""Word documents, by way of HTML. Tracked changes count as accepted."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from pinpack.ingest.formats.documents.html import html_blocks, parse_html
from pinpack.ingest.formats.sections import Section, tidy, under_headings

# Without these rules, mammoth takes a title for a plain paragraph and drops comments.
_STYLE_MAP = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"
_HEADER_OR_FOOTER = re.compile(r"word/(header|footer)\d*\.xml")
_PAGE_NUMBER = re.compile(r"(page|of|[\W\d])*", re.IGNORECASE)


def word_sections(path: Path, archive: ZipFile) -> Iterator[Section]:
    import mammoth

    no_pictures = mammoth.images.img_element(lambda image: {})
    with path.open("rb") as stream:
        result = mammoth.convert_to_html(
            stream, style_map=_STYLE_MAP, include_embedded_style_map=False, convert_image=no_pictures
        )
    root = parse_html(result.value)
    # mammoth ends each footnote with an arrow that links back to the text.
    for arrow in root.xpath("//a[.='↑']"):
        arrow.text = ""
    yield from under_headings(html_blocks(root))
    distinct_lines = dict.fromkeys(_header_and_footer_lines(archive))
    yield Section("".join(distinct_lines), "header and footer")


def _header_and_footer_lines(archive: ZipFile) -> Iterator[str]:
    """mammoth doesn't read headers and footers, so they are taken from the archive."""
    names = [name for name in archive.namelist() if _HEADER_OR_FOOTER.fullmatch(name)]
    for name in sorted(names):
        root = ElementTree.fromstring(archive.read(name))
        for paragraph in root.iterfind(".//{*}p"):
            texts_and_tabs = [element for element in paragraph.iter() if element.tag.endswith(("}t", "}tab"))]
            line = tidy("".join(element.text or " " for element in texts_and_tabs))
            if not _PAGE_NUMBER.fullmatch(line):
                yield line + "\n"
