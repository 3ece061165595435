"""The few properties of CSS that change what a page says."""

import logging
import re
from collections.abc import Iterable, Iterator

from pinpack.ingest.formats.markup.inline import Position, Style
from pinpack.ingest.formats.markup.xml_parts import Element

_log = logging.getLogger("pinpack")

_DECLARATION = re.compile(
    r"(?<![\w-])(text-decoration|vertical-align|list-style|font-size|top)(?:-line|-type)?\s*:\s*([^;!]*)", re.IGNORECASE
)
_TELLING_VALUE = re.compile(
    r"line-through|vertical-align\s*:\s*su|(?<!-)top\s*:\s*-?0?\.\d+em|-(alpha|latin|roman)\b", re.IGNORECASE
)
_OFFSET = re.compile(r"(-?)0?\.[2-6]\d*em")
_SMALL_SIZE = re.compile(r"0?\.[4-8]\d*em|[4-8]\d%|smaller")
_STRUCK_TAGS = {"s", "del", "strike"}
_POSITIONS: dict[str, Position] = {"sup": "raised", "super": "raised", "sub": "lowered"}


def declared(element: Element) -> dict[str, str]:
    """The element's own values of these properties. Of two declarations, the later counts."""
    style = element.get("style")
    if not style:
        return {}
    return {name.lower(): value.strip().lower() for name, value in _DECLARATION.findall(style)}


def style_of(element: Element, outer: Style) -> Style:
    """The style of the element's text, where `outer` is that of the text around it."""
    values = declared(element)
    is_struck = outer.is_struck or element.tag in _STRUCK_TAGS or "line-through" in values.get("text-decoration", "")
    position = _POSITIONS.get(element.tag) or _POSITIONS.get(values.get("vertical-align", ""))
    return Style(is_struck, position or _position_by_offset(element, values) or outer.position)


def _position_by_offset(element: Element, values: dict[str, str]) -> Position | None:
    """Books, and pages that LibreOffice has saved, move small text by hand."""
    if element.get("class") == "sdfootnotesym":
        return "raised"
    offset = _OFFSET.fullmatch(values.get("top", ""))
    if offset and element.tag == "span" and _SMALL_SIZE.fullmatch(values.get("font-size", "")):
        return "raised" if offset[1] else "lowered"
    return None


def apply_style_sheets(root: Element, linked: Iterable[str] = ()) -> None:
    """Copy what the page's style sheets, and the `linked` ones, say of each element into its `style` attribute."""
    sheets = [*linked, *(element.text or "" for element in root.iter("style"))]
    if not any(map(_TELLING_VALUE.search, sheets)):
        return
    rules = sorted((rule for sheet in sheets for rule in _rules(sheet)), key=lambda rule: rule[0])
    # The weaker a rule, the further to the front it goes, so that the element's own declarations stay last.
    for _, xpath, declarations in reversed(rules):
        for element in root.xpath(xpath):
            element.set("style", f"{declarations};{element.get('style', '')}")


def _rules(sheet: str) -> Iterator[tuple[tuple[int, int, int], str, str]]:
    """For each selector of a rule that sets one of the properties: its specificity, its XPath, and what it sets."""
    import cssselect
    import tinycss2

    for rule in tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True):
        if rule.type != "qualified-rule":
            continue
        declarations = ";".join(found[0] for found in _DECLARATION.finditer(tinycss2.serialize(rule.content)))
        if not declarations:
            continue
        try:
            for selector in cssselect.parse(tinycss2.serialize(rule.prelude)):
                if not selector.pseudo_element:
                    yield selector.specificity(), cssselect.HTMLTranslator().selector_to_xpath(selector), declarations
        except cssselect.SelectorError as error:
            _log.debug("A rule of a style sheet is passed over (%s)", type(error).__name__)
