"""A PDF, page by page. A page without text is recognised, if the extra `ocr` is installed."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple

from pinpack.ingest.formats import left_out, limits, ocr
from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.documents.pdf_annotations import apply_annotations
from pinpack.ingest.formats.documents.pdf_drawings import add_check_boxes, page_shapes, rules_among, strike_out
from pinpack.ingest.formats.documents.pdf_text import (
    line_text,
    page_lines,
    rejoin_words,
    spelling_of,
)
from pinpack.ingest.formats.markup.page_layout import in_reading_order
from pinpack.ingest.formats.protocol import ENCRYPTED, Failed, Part, Reader, Skipped, SourceFile, Unreadable
from pinpack.ingest.formats.sandbox import show_progress
from pinpack.ingest.formats.sections import Properties, Section, document_drafts
from pinpack.ingest.formats.sniffing import damaged

_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)([+-]\d\d'?\d\d)?)?")
_MOST_SCALE = 4  # Pixels to a point. That is about 300 to an inch.
# A scan may have a stamp or a page number as real text.
_MOST_STAMP_CHARS = 100
_LEAST_SCAN_COVER = 0.5


class _Page(NamedTuple):
    text: str
    is_scan: bool = False


def _begins_as_pdf(file: SourceFile) -> bool:
    return file.head.lstrip().startswith(b"%PDF-")


def _has_pdf_suffix(file: SourceFile) -> bool:
    return file.suffix == ".pdf"


def _read(file: SourceFile) -> Iterator[Part]:
    import pypdfium2 as pdfium

    if not file.head:
        return
    pages: dict[int, _Page] = {}
    omitted = left_out.LeftOut()
    scans = 0
    with closing(_open(file)) as document:
        if len(document) > limits.MAX_PAGES:
            raise Unreadable(f"it has {len(document):,} pages, and the limit is {limits.MAX_PAGES:,}")
        yield from _load_form(document)
        omitted[left_out.OBJECT] += document.count_attachments()
        for number in range(1, len(document) + 1):
            show_progress()
            try:
                with closing(document[number - 1]) as page:
                    may_recognise = ocr.is_installed() and scans < limits.MAX_RECOGNISED_PAGES
                    pages[number] = _read_page(page, omitted, may_recognise=may_recognise)
                scans += pages[number].is_scan
            except pdfium.PdfiumError:
                yield Failed(f"page {number}", "it is damaged; get the file again, or save a new copy")
        metadata = document.get_metadata_dict()
    if not pages:
        raise damaged(file, "it has no readable page")
    remedy = _remedy_for_scans(scans)
    if not any(page.text for page in pages.values()):
        raise Unreadable(f"it has no text, so it is probably a scan; {remedy}")
    yield from _pages_without_text(pages, remedy)
    time = _date(metadata.get("ModDate", "")) or _date(metadata.get("CreationDate", ""))
    yield from document_drafts(file, _sections(pages), Properties(metadata.get("Title"), metadata.get("Author"), time))
    yield from omitted.parts()


def _load_form(document: Any) -> Iterator[Skipped]:
    from pypdfium2 import raw

    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        yield Skipped("its form", "a dynamic XFA form is left out; print it to a PDF")
    else:
        document.init_forms()


def _sections(pages: dict[int, _Page]) -> Iterator[Section]:
    spelling = spelling_of(" ".join(page.text for page in pages.values()))
    for number, page in pages.items():
        text = rejoin_words(page.text, spelling)
        if text and page.is_scan:
            yield ocr.recognised_section(text, f"page {number}")
        elif text:
            yield Section(text + "\n\n", f"page {number}")


def _remedy_for_scans(recognised_pages: int) -> str:
    if not ocr.is_installed():
        return ocr.ADVICE
    return limits.TOO_MANY_SCANS if recognised_pages == limits.MAX_RECOGNISED_PAGES else "OCR found no text in it"


def _open(file: SourceFile) -> Any:
    import pypdfium2 as pdfium

    try:
        return pdfium.PdfDocument(file.path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Unreadable(ENCRYPTED) from error
        raise damaged(file, "no PDF can be read from it") from error


def _read_page(page: Any, omitted: left_out.LeftOut, *, may_recognise: bool) -> _Page:
    from pypdfium2 import raw

    shapes = page_shapes(page)
    rules = rules_among(shapes)
    lines = in_reading_order(page_lines(page), rules)
    strike_out(lines, rules)
    if not page.pdf.formenv:  # A form has the state of its boxes in its fields.
        add_check_boxes(lines, shapes)
    notes = apply_annotations(page, lines)
    text = "\n".join(filter(None, [*map(line_text, lines), *notes]))
    pictures = list(page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]))
    is_drawn = not text and raw.FPDFPage_CountObjects(page) > 0
    is_scan = is_drawn or (sum(map(len, lines)) <= _MOST_STAMP_CHARS and _cover(page, pictures) > _LEAST_SCAN_COVER)
    if not (is_scan and may_recognise):
        omitted[left_out.PICTURE] += len(pictures) if text else 0
        return _Page(text)
    scale = min(_MOST_SCALE, ocr.LONGEST_SIDE_PIXELS / max(page.get_size()))
    recognised = ocr.recognised_text(page.render(scale=scale).to_pil())
    return _Page("\n".join([recognised, *notes]), is_scan=True) if recognised else _Page(text)


def _cover(page: Any, pictures: list[Any]) -> float:
    """The share of the page that the pictures take."""
    bounds = [picture.get_bounds() for picture in pictures]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return float(area / max(page.get_width() * page.get_height(), 1))


def _pages_without_text(pages: dict[int, _Page], remedy: str) -> Iterator[Skipped]:
    """One notice for each run of such pages."""
    for has_text, run in groupby(pages, key=lambda number: bool(pages[number].text)):
        if has_text:
            continue
        numbers = list(run)
        where = f"page {numbers[0]}" if len(numbers) == 1 else f"pages {numbers[0]}–{numbers[-1]}"
        yield Skipped(where, f"no text; if not blank, probably a scan; {remedy}")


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
