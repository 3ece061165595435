"""Presentations, slide by slide, with their groups, tables, charts, notes and comments."""

import logging
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any
from zipfile import ZipFile

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.markup.drawing_text import body_text
from pinpack.ingest.formats.markup.inline import comment_line
from pinpack.ingest.formats.markup.xml_parts import Element, parse_xml, related_roots
from pinpack.ingest.formats.sections import Block, Heading, Section, tidy, under_headings
from pinpack.ingest.formats.tables.normalise import cell_text
from pinpack.ingest.formats.tables.number_formats import formatted
from pinpack.ingest.formats.tables.row_text import table_blocks

log = logging.getLogger("pinpack")

_LOCATOR_TITLE_CHARS = 120


def slide_sections(archive: ZipFile, omitted: left_out.LeftOut) -> Iterator[Section]:
    from pptx import Presentation

    deck: Any = Presentation(archive.filename)
    authors: dict[str, str] = {}
    for root in related_roots(archive, deck.part.partname.membername, "commentAuthors", "authors"):
        authors |= {author.get("id"): author.get("name") for author in root}
    for number, slide in enumerate(deck.slides, 1):
        _choose_alternatives(slide.element)
        blocks = [*_slide_blocks(slide, number, omitted), *_comments(slide, authors)]
        yield from under_headings(blocks)


def slide_heading(number: int, title: str, *, is_hidden: bool) -> Heading:
    place = f"slide {number} (hidden)" if is_hidden else f"slide {number}"
    if not title:
        return Heading(1, place, "")
    return Heading(1, f"{place}: {title[:_LOCATOR_TITLE_CHARS]}", f"# {title}\n")


def _choose_alternatives(slide: Element) -> None:
    """A shape with an equation stands beside a picture of itself, for older programs. python-pptx sees neither."""
    for alternatives in slide.findall(".//{*}AlternateContent"):
        for chosen in alternatives.findall("{*}Choice[1]/*"):
            alternatives.addprevious(chosen)
        alternatives.getparent().remove(alternatives)


def _slide_blocks(slide: Any, number: int, omitted: left_out.LeftOut) -> Iterator[Block]:
    title_shape = slide.shapes.title
    title = tidy(_shape_text(title_shape)) if title_shape is not None else ""
    yield slide_heading(number, title, is_hidden=slide.element.get("show") in ("0", "false"))
    yield from _shape_blocks([shape for shape in slide.shapes if not title or shape != title_shape], omitted)
    placeholder = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
    notes = "" if placeholder is None else _bodies_text(placeholder.element)
    if notes:
        yield f"Notes: {notes}\n"


def _comments(slide: Any, authors: dict[str, str]) -> Iterator[str]:
    """The older form has its words in `text`, and the newer one in a text body, with replies."""
    for relationship in slide.part.rels.values():
        if relationship.is_external or not relationship.reltype.endswith("/comments"):
            continue
        for comment in parse_xml(relationship.target_part.blob).iter("{*}cm", "{*}reply"):
            text = comment.findtext("{*}text") or "".join(map(body_text, comment.findall("{*}txBody")))
            yield comment_line(text, authors.get(comment.get("authorId"))) + "\n"


def _shape_blocks(shapes: Any, omitted: left_out.LeftOut) -> Iterator[Block]:
    # Shapes are stored from back to front, but people read them from the top.
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shape_blocks(shape.shapes, omitted)
        elif shape.has_text_frame:
            yield from _paragraph(_shape_text(shape))
        elif getattr(shape, "has_table", False):
            rows = shape.element.iter("{*}tr")
            yield from table_blocks([[tidy(_bodies_text(cell)) for cell in row.iterfind("{*}tc")] for row in rows])
        elif getattr(shape, "has_chart", False):
            yield from _chart_blocks(shape.chart, omitted)
        elif shape.element.xpath(".//@r:dm"):
            yield from _paragraph(_smart_art_text(shape))
        elif shape.element.tag.endswith(("}pic", "}graphicFrame")):
            omitted[left_out.PICTURE if shape.element.tag.endswith("}pic") else left_out.OBJECT] += 1
            yield from _paragraph(_description(shape))


def _paragraph(text: str) -> Iterator[Block]:
    if text:
        yield text + "\n"


def _bodies_text(element: Element) -> str:
    return "".join(map(body_text, element.findall("{*}txBody")))


def _shape_text(shape: Any) -> str:
    """A placeholder may have its numbering from the one that it stands for in the slide's layout."""
    inherited: list[Element] = []
    if shape.is_placeholder:
        in_layout = shape.part.slide_layout.placeholders.get(shape.placeholder_format.idx)
        inherited = [] if in_layout is None else in_layout.element.findall("{*}txBody/{*}lstStyle")
    return "".join(body_text(body, inherited) for body in shape.element.findall("{*}txBody"))


def _description(shape: Any) -> str:
    description = tidy("".join(shape.element.xpath("*/p:cNvPr/@descr")))
    # Libraries give a picture's file name as its description.
    return f"[{description}]\n" if " " in description else ""


def _chart_blocks(chart: Any, omitted: left_out.LeftOut) -> Iterator[Block]:
    if chart.has_title:
        yield tidy(chart.chart_title.text_frame.text) + "\n"
    try:
        for plot in chart.plots:
            rows = _plot_rows(plot)
            yield from table_blocks(rows, has_header=any(rows[0]))
    except (ValueError, NotImplementedError) as error:
        log.debug("A chart's data is left out, as python-pptx knows only common charts (%s)", type(error).__name__)
        omitted[left_out.OBJECT] += 1


def _plot_rows(plot: Any) -> list[list[str]]:
    """A row for each category and a column for each series, below a row with the names of the series."""
    columns = [["", *map(cell_text, plot.categories)]]
    for series in plot.series:
        number_format = series._element.findtext("{*}val//{*}formatCode") or ""
        values = [
            "" if value is None else formatted(value, number_format) or cell_text(value) for value in series.values
        ]
        columns.append([cell_text(series.name), *values])
    return [list(values) for values in zip_longest(*columns, fillvalue="")]


def _smart_art_text(shape: Any) -> str:
    """SmartArt keeps its words in a separate part of the archive."""
    diagrams = [parse_xml(shape.part.related_part(relation).blob) for relation in shape.element.xpath(".//@r:dm")]
    return "".join(body_text(body) for diagram in diagrams for body in diagram.iterfind(".//{*}pt/{*}t"))
