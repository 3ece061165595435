"""A tree of HTML as headings, paragraphs and tables. Word, OpenDocument, mails and events take this path too."""

import re
from html import escape

from pinpack.ingest.formats.documents.css import apply_style_sheets, style_of
from pinpack.ingest.formats.documents.html_controls import control_text, expand_confluence_macros
from pinpack.ingest.formats.documents.html_lists import OpenLists
from pinpack.ingest.formats.markup.equations import mathml_text
from pinpack.ingest.formats.markup.inline import PLAIN, Run, marked_text
from pinpack.ingest.formats.markup.list_labels import whole_number
from pinpack.ingest.formats.markup.xml_parts import Element
from pinpack.ingest.formats.protocol import Unreadable
from pinpack.ingest.formats.sections import Block, Heading, tidy, under_headings
from pinpack.ingest.formats.tables.row_text import table_blocks

_PAGE_END_OR_NUL = re.compile(r"</(body|html)\s*>|\x00", re.IGNORECASE)
# Confluence keeps code in such sections, which HTML takes for comments.
_CONFLUENCE_CDATA = re.compile(r"(?:(?<=-body>)|(?<=\]\]>))\s*<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_DISPLAY_NONE = re.compile(r"display\s*:\s*none", re.IGNORECASE)

_SILENT_TAGS = {"title", "script", "style", "template", "svg", "nav", "option", "optgroup", "xml"}
_HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_LIST_TAGS = {"ul", "ol"}
_SECTIONING_TAGS = {"section", "article", "header", "footer", "aside"}
# These elements have an empty line before and after them.
_PARAGRAPH_TAGS = (
    _HEADING_TAGS | _LIST_TAGS | _SECTIONING_TAGS | {"p", "blockquote", "dl", "figure", "hr", "table", "pre"}
)
_TABLE_PART_TAGS = {"tr", "td", "th", "caption"}
# These elements stand on lines of their own.
_LINE_TAGS = _TABLE_PART_TAGS | {"div", "br", "li", "dt", "dd", "figcaption", "summary", "address", "form", "main"}
_MAX_CELL_SPAN = 100


def parse_html(html: str, style_sheets: tuple[str, ...] = ()) -> Element:
    from lxml import etree

    is_confluence = "<ac:" in html
    if is_confluence:
        html = _CONFLUENCE_CDATA.sub(lambda section: escape(section[1]), html)
    # libxml2 drops what follows the end of the page, which browsers show.
    data = _PAGE_END_OR_NUL.sub("", html).encode()
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(data or b" ", parser)
    if any("depth" in error.message.lower() for error in parser.error_log):
        raise Unreadable("its elements are nested more deeply than the parser's limit; save it again from a browser")
    if root is None:
        return etree.Element("html")
    if is_confluence:
        expand_confluence_macros(root)
    apply_style_sheets(root, style_sheets)
    return root


def html_blocks(root: Element) -> list[Block]:
    from lxml import etree

    writer = _BlockWriter(root)
    # The walk is not recursive, because old pages never close their <font> tags and so nest very deeply.
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if event == "end":
            writer.close(element)
            continue
        needs_children = writer.open(element)
        if not needs_children:
            walk.skip_subtree()
    writer.end_line()
    return writer.blocks


def html_text(root: Element) -> str:
    return "".join(section.text for section in under_headings(html_blocks(root)))


def is_hidden(element: Element) -> bool:
    """Whether the page's author has hidden the element."""
    return "hidden" in element.attrib or _DISPLAY_NONE.search(element.get("style", "")) is not None


class _BlockWriter:
    """Collects blocks while the elements of a tree are opened and closed in document order."""

    def __init__(self, root: Element) -> None:
        self.blocks: list[Block] = []
        self._root = root
        self._line: list[Run] = []
        self._list_marker = ""
        self._open_lists = OpenLists()
        self._follows_empty_line = True
        self._has_lone_control = False
        """A check box waits for its label, even if that stands in an element which would begin a line."""
        style = PLAIN
        for ancestor in root.iterancestors():
            style = style_of(ancestor, style)
        self._styles = [style]

    def open(self, element: Element) -> bool:
        """Returns whether the element's children are still to be read."""
        tag = element.tag
        self._styles.append(style_of(element, self._styles[-1]))
        if tag in _LIST_TAGS:
            self._open_lists.open(element)
        if _is_left_out(element):
            return False
        if tag in ("li", "br", *_TABLE_PART_TAGS):
            self._has_lone_control = False
        self._break_at(tag)
        # A heading with paragraphs in it was never closed, and is read as running text.
        if tag in _HEADING_TAGS and element is not self._root and element.find(".//p") is None:
            self._write_heading(element)
            return False
        if tag == "pre":
            self._write_preformatted(element)
            return False
        if tag == "table" and _holds_data(element):
            self._write_table(element)
            return False
        if tag.rpartition(":")[2] == "math":
            self._write(mathml_text(element))
            return False
        if tag == "li" and self._open_lists:
            self._list_marker = self._open_lists.next_marker(element)
        elif tag == "img":
            self._write_image(element)
        self._write_control(element)
        self._write(element.text)
        return True

    def close(self, element: Element) -> None:
        self._styles.pop()
        if element.tag in _LIST_TAGS:
            self._open_lists.close()
        if not _is_left_out(element):
            self._break_at(element.tag)
        if element is not self._root:
            self._write(element.tail)

    def end_line(self) -> None:
        line = tidy(marked_text(self._line))
        self._line = []
        self._has_lone_control = False
        if line:
            self.blocks.append(f"{self._list_marker}{line}\n")
            self._list_marker = ""
            self._follows_empty_line = False

    def _write(self, text: str | None) -> None:
        if text:
            self._line.append(Run(text, self._styles[-1]))
            self._has_lone_control = self._has_lone_control and text.isspace()

    def _write_control(self, element: Element) -> None:
        text = control_text(element)
        if text:
            self._has_lone_control = bool(self._list_marker) and all(run.text.isspace() for run in self._line)
            self._line.append(Run(text))

    def _break_at(self, tag: str) -> None:
        if self._has_lone_control and tag in ("p", "div"):
            return
        if tag in _PARAGRAPH_TAGS or tag in _LINE_TAGS:
            self.end_line()
        if tag in _PARAGRAPH_TAGS and not self._open_lists and not self._follows_empty_line:
            self.blocks.append("\n")
            self._follows_empty_line = True

    def _write_heading(self, element: Element) -> None:
        title = _one_line_text(element).rstrip("¶ ")  # Sphinx ends each heading with a ¶ that links to it.
        if title:
            level = int(element.tag[1])
            self.blocks.append(Heading(level, title, f"{'#' * level} {title}\n\n"))

    def _write_preformatted(self, element: Element) -> None:
        for line_break in element.iter("br"):
            line_break.text = "\n"
        runs = []
        for text in element.xpath(".//text()"):
            holder = text.getparent().getparent() if text.is_tail else text.getparent()
            runs.append(Run(text, style_of(holder, self._styles[-1])))
        self.blocks.append(marked_text(runs).strip("\n") + "\n\n")

    def _write_table(self, table: Element) -> None:
        for caption in table.findall("caption"):
            self.blocks.append(_one_line_text(caption) + "\n")
        self.blocks += _data_table_blocks(table)

    def _write_image(self, element: Element) -> None:
        description = element.get("alt", "").strip()
        if description:
            self._write(f" [{description}] ")


def _is_left_out(element: Element) -> bool:
    # KaTeX gives each equation as MathML, and then again as a heap of positioned letters.
    return element.tag in _SILENT_TAGS or is_hidden(element) or element.get("class") == "katex-html"


def _one_line_text(element: Element) -> str:
    sections = under_headings(html_blocks(element))
    return tidy(" ".join(section.text for section in sections))


def _rows(table: Element) -> list[list[Element]]:
    """The cells of each visible row, without the rows of tables inside this one."""
    rows = []
    for row in table.iter("tr"):
        if next(row.iterancestors("table")) is not table or is_hidden(row):
            continue
        cells = row.xpath("td|th")
        if cells:
            rows.append(cells)
    return rows


def _holds_data(table: Element) -> bool:
    """Tell a table of data from one that only lays a page out."""
    rows = _rows(table)
    if len(rows) < 2 or max(map(len, rows)) < 2 or table.get("role") == "presentation":
        return False
    has_header_row = all(cell.tag == "th" for cell in rows[0])
    return has_header_row or not table.xpath(".//table|.//h1|.//h2|.//h3")


def _data_table_blocks(table: Element) -> list[Block]:
    rows = _rows(table)
    is_header = [_is_header_row(cells) for cells in rows]
    texts = _cell_texts(rows, is_header)
    header_height = 1 if all(is_header) else is_header.index(False)
    if header_height:
        names = _column_names(texts[:header_height])
        return table_blocks([names, *texts[header_height:]], has_header=True if any(names) else None)
    has_title_row = len(rows[0]) == 1 and len(rows) > 2
    if has_title_row:
        return [texts[0][0] + "\n", *table_blocks(texts[1:])]
    names_are_at_the_left = rows[0][0].tag == "th"
    return table_blocks(texts, has_header=False if names_are_at_the_left else None)


def _is_header_row(cells: list[Element]) -> bool:
    return all(cell.tag == "th" or not _one_line_text(cell) for cell in cells)


def _cell_texts(rows: list[list[Element]], is_header: list[bool]) -> list[list[str]]:
    """The table as a rectangle, in which a cell that spans rows or columns fills each of its positions."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for number, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column in grid[number]:
                column += 1
            text = _one_line_text(cell)
            # A name holds for every column under it, but a value is said only once in a row.
            filler = text if is_header[number] else ""
            spanned = dict.fromkeys(range(column, column + _span(cell, "colspan")), filler)
            spanned[column] = text
            for row in grid[number : number + _span(cell, "rowspan")]:
                row.update(spanned)
    width = max(max(row) for row in grid) + 1
    return [[row.get(column, "") for column in range(width)] for row in grid]


def _column_names(header_rows: list[list[str]]) -> list[str]:
    """Each name is made of the distinct texts that stand above one another in its column."""
    names = []
    for column in zip(*header_rows, strict=True):
        distinct = dict.fromkeys(text for text in column if text)
        names.append(" ".join(distinct))
    return names


def _span(cell: Element, attribute: str) -> int:
    return max(1, min(whole_number(cell.get(attribute), 1), _MAX_CELL_SPAN))
