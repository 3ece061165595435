"""The text of an OpenDocument file as a tree of HTML. Tracked changes count as accepted."""

from collections import defaultdict
from collections.abc import Callable
from html import escape
from typing import NamedTuple

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.documents.html_blocks import parse_html
from pinpack.ingest.formats.documents.html_lists import OWN_LABELS
from pinpack.ingest.formats.markup.equations import mathml_text
from pinpack.ingest.formats.markup.inline import PLAIN, Style, box_of_bullet, check_box, comment_line, from_symbol_font
from pinpack.ingest.formats.markup.list_labels import Counters, numeral, whole_number
from pinpack.ingest.formats.markup.odf_styles import OdfStyles
from pinpack.ingest.formats.markup.xml_parts import Element, attribute, tag_of

# A deleted passage is kept under `tracked-changes`. The others hold settings, or what is read in another place.
_SILENT_TAGS = {"tracked-changes", "forms", "notes", "number", "covered-table-cell", "binary-data", "page-thumbnail"}
_SPACES = {"s": " ", "tab": " ", "line-break": "<br>"}
_BLOCK_TAGS = {"table": "table", "table-row": "tr", "text-box": "div"}
_POSITION_TAGS = {"raised": "sup", "lowered": "sub"}
_MOST_REPEATS = 100


class _List(NamedTuple):
    """The list that an element is in."""

    style: Element | None = None
    counters: Counters | None = None
    depth: int = -1


class OdfConverter:
    def __init__(self, styles: OdfStyles, read_object: Callable[[str], Element], omitted: left_out.LeftOut) -> None:
        """`read_object` gives the content of an embedded object, by the path that the document names."""
        self._styles = styles
        self._read_object = read_object
        self._omitted = omitted
        self._controls: dict[str | None, Element] = {}
        self._counters_by_id: dict[str | None, Counters] = {}
        self._last_counters: dict[Element | None, Counters] = defaultdict(Counters)
        self._comments: list[str] = []
        self._notes: list[str] = []

    def note_controls(self, body: Element) -> None:
        """A form's controls are listed apart from the places where they are drawn."""
        for form in body.iter("{*}form"):
            self._controls |= {attribute(control, "id"): control for control in form}

    def tree(self, elements: list[Element]) -> Element:
        html = "".join(self._html(element, PLAIN, _List()) for element in elements)
        html += self._take_comments() + "".join(self._notes)
        self._notes = []
        return parse_html(html)

    def _html(self, element: Element, outer: Style, in_list: _List) -> str:
        tag = tag_of(element)
        if tag in _SILENT_TAGS or tag.endswith(("-decls", "-source")):
            return ""
        if tag in _SPACES:
            return _SPACES[tag]
        style = self._styles.applied(attribute(element, "style-name"), outer)
        self._omitted[left_out.HIDDEN] += style.is_hidden and not outer.is_hidden
        if tag in ("p", "h"):
            return self._paragraph(element, style, "")
        if tag == "list":
            return self._list(element, outer, in_list)
        if tag == "table-cell":
            return self._cell(element, style)
        special = self._without_running_text(element, tag)
        if special is not None:
            return special
        content = self._content(element, style)
        return f"<{_BLOCK_TAGS[tag]}>{content}</{_BLOCK_TAGS[tag]}>" if tag in _BLOCK_TAGS else content

    def _content(self, element: Element, style: Style) -> str:
        pieces = [_styled(element.text, style)]
        for child in element:
            pieces += [self._html(child, style, _List()), _styled(child.tail, style)]
        return "".join(pieces)

    def _paragraph(self, element: Element, style: Style, label: str) -> str:
        tag = "p"
        if tag_of(element) == "h":
            level = min(max(whole_number(attribute(element, "outline-level"), 1), 1), 10)
            tag = f"h{min(level, 6)}"
            label = label or self._heading_label(element, level - 1)
        elif attribute(element, "style-name") == "Title":
            tag = "h1"
        content = self._content(element, style)
        return f"<{tag}>{escape(label)} {content}</{tag}>{self._take_comments()}"

    def _heading_label(self, heading: Element, depth: int) -> str:
        has_own_list_style = self._styles.value(attribute(heading, "style-name"), "list-style-name") == ""
        is_in_list = tag_of(heading.getparent()).startswith("list-")
        if attribute(heading, "is-list-header") == "true" or has_own_list_style or is_in_list:
            return ""
        outline = self._styles.outline
        return _next_label(_List(outline, self._last_counters[outline], depth), heading)

    def _list(self, element: Element, style: Style, outer: _List) -> str:
        list_style = self._styles.list_style(attribute(element, "style-name"))
        if list_style is None:
            list_style = outer.style
        this = _List(list_style, outer.counters or self._counters(element, list_style), outer.depth + 1)
        items = []
        for item in element:
            # An item that begins with a list only indents that list, and a header has no number.
            is_counted = tag_of(item) == "list-item" and len(item) > 0 and tag_of(item[0]) != "list"
            label = _next_label(this, item) if is_counted else ""
            content = ""
            for child in item:
                if tag_of(child) in ("p", "h"):
                    child_style = self._styles.applied(attribute(child, "style-name"), style)
                    content += self._paragraph(child, child_style, label)
                    label = ""
                else:
                    content += self._html(child, style, this)
            items.append(f"<li>{content}</li>")
        is_numbered = attribute(_level(list_style, this.depth), "num-format") is not None
        return f"<ul {OWN_LABELS if is_numbered else ''}>{''.join(items)}</ul>"

    def _counters(self, element: Element, list_style: Element | None) -> Counters:
        continued = self._counters_by_id.get(attribute(element, "continue-list") or "")
        if continued is None and attribute(element, "continue-numbering") == "true":
            continued = self._last_counters[list_style]
        counters = continued or Counters()
        self._last_counters[list_style] = self._counters_by_id[attribute(element, "id")] = counters
        return counters

    def _cell(self, element: Element, style: Style) -> str:
        tag = "th" if tag_of(element.getparent().getparent()) == "table-header-rows" else "td"
        columns, rows, repeats = (
            whole_number(attribute(element, f"number-{name}"), 1)
            for name in ("columns-spanned", "rows-spanned", "columns-repeated")
        )
        cell = f"<{tag} colspan={columns} rowspan={rows}>{self._content(element, style)}</{tag}>"
        return cell * min(repeats, _MOST_REPEATS)

    def _without_running_text(self, element: Element, tag: str) -> str | None:
        """The HTML of a comment, a footnote, a control, a picture or an object. None for other elements."""
        if tag == "annotation":
            text = " ".join("".join(paragraph.itertext()) for paragraph in element.iter("{*}p"))
            self._comments.append(comment_line(text, element.findtext("{*}creator")))
            return ""
        if tag == "note":
            mark = f"[{escape(element.findtext('{*}note-citation') or '')}]"
            paragraphs = [self._content(paragraph, PLAIN) for paragraph in element.iterfind("{*}note-body//{*}p")]
            self._notes.append(f"<p>{mark} {' '.join(paragraphs)}</p>")
            return mark
        if tag == "control":
            return escape(_control_text(self._controls.get(attribute(element, "control"))))
        if tag == "fieldmark":
            return escape(_field_text(element))
        if tag in ("title", "desc") and tag_of(element.getparent()) not in ("p", "h", "span"):
            return f" [{escape(element.text)}] " if element.text else ""
        if tag == "image":
            # A frame may have a picture after its content, for programs that can't show that.
            self._omitted[left_out.PICTURE] += element.getprevious() is None
            return None if element.getprevious() is None else ""
        if tag in ("object", "object-ole", "plugin"):
            return self._object(element)
        return None

    def _object(self, element: Element) -> str:
        content = element[0] if len(element) else self._read_object(attribute(element, "href") or "")
        if tag_of(content) == "math":
            return escape(mathml_text(content))
        self._omitted[left_out.OBJECT] += 1
        return ""

    def _take_comments(self) -> str:
        html = "".join(f"<p>{escape(comment)}</p>" for comment in self._comments)
        self._comments = []
        return html


def _styled(text: str | None, style: Style) -> str:
    html = "" if style.is_hidden else escape(from_symbol_font(text or "", style.font))
    if html and style.position in _POSITION_TAGS:
        html = f"<{_POSITION_TAGS[style.position]}>{html}</{_POSITION_TAGS[style.position]}>"
    return f"<s>{html}</s>" if html and style.is_struck else html


def _level(list_style: Element | None, depth: int) -> Element | None:
    levels = () if list_style is None else list_style
    return next((level for level in levels if attribute(level, "level") == str(depth + 1)), None)


def _next_label(in_list: _List, item: Element) -> str:
    list_style, counters, depth = in_list
    level = _level(list_style, depth)
    if counters is None or level is None:
        return ""
    restart = attribute(item, "start-value")
    counters.advance(
        depth,
        lambda outer: whole_number(attribute(_level(list_style, outer), "start-value"), 1),
        None if restart is None else whole_number(restart, 1),
    )
    if not attribute(level, "num-format"):
        font = level.find("{*}text-properties")
        font_name = attribute(font, "font-name") or attribute(font, "font-family") or ""
        return box_of_bullet(attribute(level, "bullet-char") or "", font_name)
    first_shown = max(0, depth + 1 - whole_number(attribute(level, "display-levels"), 1))
    kinds = {shown: attribute(_level(list_style, shown), "num-format") for shown in range(first_shown, depth + 1)}
    numbers = ".".join(numeral(counters.at(shown), kind) for shown, kind in kinds.items() if kind)
    return (attribute(level, "num-prefix") or "") + numbers + (attribute(level, "num-suffix") or "")


def _control_text(control: Element | None) -> str:
    if control is None:
        return ""
    if tag_of(control) in ("checkbox", "radio"):
        is_checked = (
            attribute(control, "current-state") == "checked" or attribute(control, "current-selected") == "true"
        )
        return f" {check_box(is_checked)} {attribute(control, 'label') or ''} "
    chosen = [attribute(option, "label") or "" for option in control if attribute(option, "current-selected") == "true"]
    return f" {attribute(control, 'current-value') or ', '.join(chosen)} "


def _field_text(field: Element) -> str:
    """A form field that came from Word."""
    values = defaultdict(list)
    for parameter in field:
        values[attribute(parameter, "name")].append(attribute(parameter, "value") or "")
    if (attribute(field, "type") or "").endswith("FORMCHECKBOX"):
        return check_box("true" in values["Checkbox_Checked"])
    chosen = whole_number("".join(values["Dropdown_Selected"]), 0)
    return "".join(values["Dropdown_ListEntry"][chosen : chosen + 1])
