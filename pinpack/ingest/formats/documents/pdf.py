"""The text of a PDF, page by page."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from itertools import groupby
from typing import Any

from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.protocol import ENCRYPTED, Failed, Part, Reader, Skipped, SourceFile, Unreadable
from pinpack.ingest.formats.sections import Properties, Section, document_drafts, tidy
from pinpack.ingest.formats.sniffing import damaged

_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)([+-]\d\d'?\d\d)?)?")
# Ligatures, and the shapes that Arabic letters take in print.
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
# PDFium gives one of these characters for a hyphen at the end of a line.
_LINE_END_HYPHEN = re.compile("[\ufffe\x02]\\s*")
_SCAN_REMEDY = "probably a scan; run it through OCR (ocrmypdf, for one) and ingest the result"


def _begins_as_pdf(file: SourceFile) -> bool:
    return file.head.lstrip().startswith(b"%PDF-")


def _has_pdf_suffix(file: SourceFile) -> bool:
    return file.suffix == ".pdf"


def _read(file: SourceFile) -> Iterator[Part]:
    import pypdfium2 as pdfium

    if not file.head:
        return
    pages: dict[int, str] = {}
    with closing(_open(file)) as document:
        for number in range(1, len(document) + 1):
            try:
                pages[number] = _page_text(document, number)
            except pdfium.PdfiumError:
                yield Failed(f"page {number}", "it is damaged; get the file again, or save a new copy")
        metadata = document.get_metadata_dict()
    if not pages:
        raise damaged(file, "it has no readable page")
    if not any(pages.values()):
        raise Unreadable(f"it has no text, so it is {_SCAN_REMEDY}")
    yield from _pages_without_text(pages)
    sections = [Section(text + "\n\n", f"page {number}") for number, text in pages.items() if text]
    time = _date(metadata.get("ModDate", "")) or _date(metadata.get("CreationDate", ""))
    yield from document_drafts(file, sections, Properties(metadata.get("Title"), metadata.get("Author"), time))


def _open(file: SourceFile) -> Any:
    import pypdfium2 as pdfium

    try:
        return pdfium.PdfDocument(file.path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Unreadable(ENCRYPTED) from error
        raise damaged(file, "no PDF can be read from it") from error


def _page_text(document: Any, number: int) -> str:
    with closing(document[number - 1]) as page, closing(page.get_textpage()) as text_layer:
        text = text_layer.get_text_range()
    text = _LINE_END_HYPHEN.sub("", text)
    text = _PRESENTATION_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    lines = [tidy(line) for line in text.splitlines()]
    return "\n".join(line for line in lines if line)


def _pages_without_text(pages: dict[int, str]) -> Iterator[Skipped]:
    """One notice for each run of such pages."""
    for has_text, run in groupby(pages, key=lambda number: bool(pages[number])):
        if has_text:
            continue
        numbers = list(run)
        where = f"page {numbers[0]}" if len(numbers) == 1 else f"pages {numbers[0]}–{numbers[-1]}"
        yield Skipped(where, f"no text; if not blank, {_SCAN_REMEDY}")


def _date(text: str) -> date | None:
    """Read a date in PDF's own form, such as D:20240302100000+01'00."""
    match = _DATE.match(text)
    if match is None:
        return None
    year, month, day, hour, minute, second, zone = match.groups("")
    written = f"{year}-{month}-{day}"
    if hour:
        written += f" {hour}:{minute}:{second}" + zone.replace("'", "")
    return unambiguous_date(written)


PDF = Reader("pdf", _begins_as_pdf, _read)
NAMED_PDF = Reader("pdf by name", _has_pdf_suffix, _read)
