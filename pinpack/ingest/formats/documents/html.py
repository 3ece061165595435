"""HTML, cut at its headings. Word documents, mails and calendar entries take this path too."""

import re
from collections.abc import Iterator
from typing import Any

from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile, Unreadable
from pinpack.ingest.formats.sections import Block, Heading, Properties, document_drafts, tidy, under_headings
from pinpack.ingest.formats.sniffing import opening, require_text
from pinpack.ingest.formats.tables.row_text import table_blocks

Element = Any  # lxml has no type annotations.

_START = re.compile(r"(<\?xml[^>]*>\s*|<!--[^>]*-->\s*)*<(!doctype html|html|head|body|meta|table)\b", re.IGNORECASE)
_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^>]*?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_PAGE_END_OR_NUL = re.compile(r"</(body|html)\s*>|\x00", re.IGNORECASE)
_DISPLAY_NONE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_DATE_META_NAMES = ("article:modified_time", "article:published_time", "date")

_HIDDEN_TAGS = {"title", "script", "style", "template", "svg", "nav", "select", "xml"}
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
# Struck-out text gets ~~ around it, or it would read as if it still held.
_STRUCK_TAGS = {"s", "del", "strike"}
_MAX_CELL_SPAN = 100


def _accepts(file: SourceFile) -> bool:
    return file.suffix in {".html", ".htm", ".xhtml"} or _START.match(opening(file)) is not None


def _read(file: SourceFile) -> Iterator[Part]:
    require_text(file, "HTML")
    match = _CHARSET.search(file.head)
    declared_charset = match[1].decode() if match else None
    root = parse_html(file.decode(file.path.read_bytes(), declared_charset))
    yield from document_drafts(file, under_headings(html_blocks(root)), _properties(root))


def _properties(root: Element) -> Properties:
    meta = {}
    for element in root.iter("meta"):
        name = element.get("name") or element.get("property") or ""
        meta[name.lower()] = element.get("content")
    time = None
    for name in _DATE_META_NAMES:
        time = time or unambiguous_date(meta.get(name))
    return Properties(root.findtext("head/title"), meta.get("author"), time)


def parse_html(html: str) -> Element:
    from lxml import etree

    # libxml2 drops what follows the end of the page, which browsers show.
    data = _PAGE_END_OR_NUL.sub("", html).encode()
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(data or b" ", parser)
    if any("depth" in error.message.lower() for error in parser.error_log):
        raise Unreadable("its elements are nested more deeply than the parser's limit; save it again from a browser")
    return etree.Element("html") if root is None else root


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


class _BlockWriter:
    """Collects blocks while the elements of a tree are opened and closed in document order."""

    def __init__(self, root: Element) -> None:
        self.blocks: list[Block] = []
        self._root = root
        self._line: list[str] = []
        self._list_marker = ""
        self._open_lists: list[int | None] = []
        """For each open list its next number, or None if the list has bullets."""
        self._follows_empty_line = True

    def open(self, element: Element) -> bool:
        """Returns whether the element's children are still to be read."""
        tag = element.tag
        if tag in _LIST_TAGS:
            self._open_lists.append(_first_number(element))
        if _is_hidden(element):
            return False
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
        if tag == "li" and self._open_lists:
            self._start_list_item()
        elif tag == "img":
            self._write_image(element)
        elif tag in _STRUCK_TAGS:
            self._line.append("~~")
        self._line.append(element.text or "")
        return True

    def close(self, element: Element) -> None:
        if element.tag in _LIST_TAGS:
            self._open_lists.pop()
        if not _is_hidden(element):
            if element.tag in _STRUCK_TAGS:
                self._line.append("~~")
            self._break_at(element.tag)
        if element is not self._root:
            self._line.append(element.tail or "")

    def end_line(self) -> None:
        line = tidy("".join(self._line))
        self._line = []
        if line:
            self.blocks.append(f"{self._list_marker}{line}\n")
            self._list_marker = ""
            self._follows_empty_line = False

    def _break_at(self, tag: str) -> None:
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
        text = "".join(element.itertext())
        self.blocks.append(text.strip("\n") + "\n\n")

    def _write_table(self, table: Element) -> None:
        for caption in table.findall("caption"):
            self.blocks.append(_one_line_text(caption) + "\n")
        self.blocks += _data_table_blocks(table)

    def _write_image(self, element: Element) -> None:
        description = element.get("alt", "").strip()
        if description:
            self._line.append(f" [{description}] ")

    def _start_list_item(self) -> None:
        indent = "  " * (len(self._open_lists) - 1)
        number = self._open_lists[-1]
        if number is None:
            self._list_marker = f"{indent}- "
        else:
            self._list_marker = f"{indent}{number}. "
            self._open_lists[-1] = number + 1


def _first_number(list_element: Element) -> int | None:
    if list_element.tag == "ul":
        return None
    start = list_element.get("start", "")
    return int(start) if start.isdecimal() else 1


def _is_hidden(element: Element) -> bool:
    if element.tag in _HIDDEN_TAGS or "hidden" in element.attrib:
        return True
    return _DISPLAY_NONE.search(element.get("style", "")) is not None


def _one_line_text(element: Element) -> str:
    if len(element) == 0:
        return tidy(element.text or "")
    sections = under_headings(html_blocks(element))
    return tidy(" ".join(section.text for section in sections))


def _rows(table: Element) -> list[list[Element]]:
    """The cells of each visible row, without the rows of tables inside this one."""
    rows = []
    for row in table.iter("tr"):
        if next(row.iterancestors("table")) is not table or _is_hidden(row):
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
    value = cell.get(attribute, "")
    if not value.isdecimal():
        return 1
    return max(1, min(int(value), _MAX_CELL_SPAN))


HTML = Reader("html", _accepts, _read)
