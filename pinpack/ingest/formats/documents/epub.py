"""EPUB books: the pages that the package lists, in reading order."""

from collections.abc import Iterator
from zipfile import ZipFile

from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.documents.html import page_source, read_pages
from pinpack.ingest.formats.documents.html_blocks import parse_html
from pinpack.ingest.formats.markup.xml_parts import attribute, read_part
from pinpack.ingest.formats.protocol import Part, SourceFile, Unreadable, resolve
from pinpack.ingest.formats.sections import Properties
from pinpack.ingest.formats.sniffing import damaged


def read_epub(file: SourceFile, archive: ZipFile) -> Iterator[Part]:
    package_name = attribute(read_part(archive, "META-INF/container.xml").find(".//{*}rootfile"), "full-path") or ""
    package = read_part(archive, package_name)
    items = package.findall("{*}manifest/{*}item")
    paths = {item.get("id"): resolve(package_name, item.get("href", "")) for item in items}
    pages = [paths[entry.get("idref")] for entry in package.iterfind("{*}spine/{*}itemref")]
    if not pages:
        raise damaged(file, "it lists no pages")
    # Fonts are often listed as encrypted too, in books that anyone may read.
    references = read_part(archive, "META-INF/encryption.xml").iter("{*}CipherReference")
    if any(resolve("", reference.get("URI", "")) in pages for reference in references):
        raise Unreadable("it is protected by DRM; get a copy without it")

    def text(path: str) -> str:
        return page_source(file, archive.read(path), "utf-8")

    sheet_paths = [paths[item.get("id")] for item in items if item.get("media-type") == "text/css"]
    style_sheets = tuple(text(path) for path in sheet_paths if path in archive.NameToInfo)
    title, author, date = (package.findtext(f"{{*}}metadata/{{*}}{name}") for name in ("title", "creator", "date"))
    roots = [parse_html(text(path), style_sheets) for path in dict.fromkeys(pages)]
    yield from read_pages(file, roots, Properties(title, author, unambiguous_date(date)))
