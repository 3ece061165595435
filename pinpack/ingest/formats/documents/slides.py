"""Presentations, slide by slide, with their groups, tables, charts and notes."""

import logging
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pinpack.ingest.formats.sections import Block, Heading, Section, tidy, under_headings
from pinpack.ingest.formats.tables.normalise import cell_text
from pinpack.ingest.formats.tables.row_text import table_blocks

_log = logging.getLogger("pinpack")

_LOCATOR_TITLE_CHARS = 120


def slide_sections(path: Path) -> Iterator[Section]:
    from pptx import Presentation

    with path.open("rb") as stream:
        slides: Any = Presentation(stream).slides
    for number, slide in enumerate(slides, 1):
        yield from under_headings(_slide_blocks(slide, number))


def _slide_blocks(slide: Any, number: int) -> Iterator[Block]:
    title_shape = slide.shapes.title
    title = ""
    if title_shape is not None and title_shape.has_text_frame:
        title = tidy(title_shape.text)
    if title:
        yield Heading(1, f"slide {number}: {title[:_LOCATOR_TITLE_CHARS]}", f"# {title}\n")
        yield from _shape_blocks([shape for shape in slide.shapes if shape != title_shape])
    else:
        yield Heading(1, f"slide {number}", "")
        yield from _shape_blocks(slide.shapes)
    notes = _notes(slide)
    if notes:
        yield f"Notes: {notes}\n"


def _notes(slide: Any) -> str:
    if not slide.has_notes_slide:
        return ""
    frame = slide.notes_slide.notes_text_frame
    return "" if frame is None else _frame_text(frame)


def _shape_blocks(shapes: Any) -> Iterator[Block]:
    # Shapes are stored from back to front, but people read them from the top.
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shape_blocks(shape.shapes)
        elif shape.has_text_frame:
            yield from _paragraph(_frame_text(shape.text_frame))
        elif getattr(shape, "has_table", False):
            yield from table_blocks(_table_rows(shape.table))
        elif getattr(shape, "has_chart", False):
            yield from _chart_blocks(shape.chart)
        else:
            yield from _paragraph(_smart_art_text(shape))


def _paragraph(text: str) -> Iterator[Block]:
    if text:
        yield text + "\n"


def _frame_text(frame: Any) -> str:
    lines = []
    for paragraph in frame.paragraphs:
        indent = "  " * paragraph.level
        # python-pptx gives a line break inside a paragraph as a vertical tab.
        for line in map(tidy, paragraph.text.split("\v")):
            if line:
                lines.append(f"{indent}{line}\n")
    return "".join(lines)


def _table_rows(table: Any) -> list[list[str]]:
    return [[tidy(cell.text) for cell in row.cells] for row in table.rows]


def _chart_blocks(chart: Any) -> Iterator[Block]:
    if chart.has_title:
        yield _frame_text(chart.chart_title.text_frame)
    try:
        for plot in chart.plots:
            rows = _plot_rows(plot)
            yield from table_blocks(rows, has_header=any(rows[0]))
    except (ValueError, NotImplementedError) as error:
        _log.debug("A chart's data is left out, as python-pptx knows only common charts (%s)", type(error).__name__)


def _plot_rows(plot: Any) -> list[list[str]]:
    """A row for each category and a column for each series, below a row with the names of the series."""
    columns = [["", *plot.categories]]
    for series in plot.series:
        columns.append([series.name, *series.values])
    rows = []
    for values in zip_longest(*columns):
        rows.append(["" if value is None else cell_text(value) for value in values])
    return rows


def _smart_art_text(shape: Any) -> str:
    """SmartArt keeps its words in a separate part of the archive."""
    lines = []
    for relation in shape.element.xpath(".//@r:dm"):
        diagram = ElementTree.fromstring(shape.part.related_part(relation).blob)
        for paragraph in diagram.iterfind(".//{*}p"):
            lines.append(tidy("".join(paragraph.itertext())))
    return "".join(f"{line}\n" for line in lines if line)
