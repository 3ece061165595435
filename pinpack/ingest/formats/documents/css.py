"""The few properties of CSS that change what a page says."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pinpack.ingest.formats.markup.inline import Position, Style, position_of, symbol_font
from pinpack.ingest.formats.markup.xml_parts import Element

log = logging.getLogger("pinpack")

COUNTER_LABEL = "data-counter-label"
"""The attribute that has the `content` which a style sheet puts before a list's item, if that shows a counter."""

_PROPERTIES = "text-decoration|vertical-align|list-style|font-size|font-family|top|counter-increment"
_DECLARATION = re.compile(rf"(?<![\w-])({_PROPERTIES})(?:-line|-type)?\s*:\s*([^;!]*)", re.IGNORECASE)
# A rule without one of these changes nothing that is read here, and matching all rules would be slow.
_TELLING = re.compile(
    r"text-decoration[^;]*(line-through|none)|vertical-align\s*:\s*(su|[-.\d])|list-style|counter-inc"
    r"|(?<!-)top\s*:\s*-?0?\.\d+em|wingdings",
    re.IGNORECASE,
)
_COUNTER_CONTENT = re.compile(r"(?<![\w-])content\s*:([^;]*counter[^;]*)")
_CLASS = re.compile(r"\.([\w-]+)")
_LENGTH = re.compile(r"(-?\d*\.?\d+)(em|%|pt|px)")
_LEAST_SHIFTS = {"em": 0.2, "%": 20, "pt": 3, "px": 4}
_SMALL_SIZE = re.compile(r"0?\.[4-8]\d*em|[4-8]\d%|smaller|[4-8](\.\d+)?pt")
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
    font = values.get("font-family") or element.get("face")
    position = position or _position_by_offset(element, values) or outer.position
    return Style(is_struck, position, symbol_font(font) if font else outer.font)


def _position_by_offset(element: Element, values: dict[str, str]) -> Position | None:
    """Books, and pages that LibreOffice has saved, move small text by hand."""
    if element.get("class") == "sdfootnotesym":
        return "raised"
    if element.tag != "span":
        return None
    height = _shift(values.get("vertical-align", "")) or -_shift(values.get("top", ""))
    is_small = _SMALL_SIZE.fullmatch(values.get("font-size", "")) or "mso-text-raise" in element.get("style", "")
    return position_of(height) if height and is_small else None


def _shift(value: str) -> float:
    length = _LENGTH.fullmatch(value)
    return float(length[1]) if length and abs(float(length[1])) >= _LEAST_SHIFTS[length[2]] else 0


def apply_style_sheets(root: Element, linked: Iterable[str] = ()) -> None:
    """Copy what the page's style sheets, and the `linked` ones, say of each element into its `style` attribute."""
    own = [style.text or "" for style in root.iter("style")]
    sheets = [sheet for sheet in (*linked, *own) if _TELLING.search(sheet)]
    if not sheets:
        return
    import tinycss2

    classes = {name for names in root.xpath("//@class") for name in names.split()}
    rules = [rule for sheet in sheets for rule in _rules(tinycss2.parse_stylesheet(sheet), classes)]
    # The weaker a rule, the further to the front it goes, so that the element's own declarations stay last.
    rules.sort(key=lambda rule: rule.specificity)
    for rule in reversed(rules):
        for element in root.xpath(rule.xpath):
            if rule.is_label:
                element.set(COUNTER_LABEL, element.get(COUNTER_LABEL, rule.text))
            else:
                element.set("style", f"{rule.text};{element.get('style', '')}")


class _Rule(NamedTuple):
    specificity: tuple[int, int, int]
    xpath: str
    text: str
    is_label: bool


def _rules(nodes: list[Any], classes: set[str]) -> Iterator[_Rule]:
    import tinycss2

    for node in nodes:
        if node.type == "qualified-rule":
            yield from _selected(tinycss2.serialize(node.prelude), tinycss2.serialize(node.content), classes)
        elif (
            node.type == "at-rule"
            and node.content
            and _applies_always(node.lower_at_keyword, tinycss2.serialize(node.prelude))
        ):
            yield from _rules(tinycss2.parse_rule_list(node.content), classes)


def _applies_always(keyword: str, condition: str) -> bool:
    return keyword == "layer" or (keyword == "media" and condition.strip().lower() in ("all", "screen", "only screen"))


def _selected(selectors: str, declarations: str, classes: set[str]) -> Iterator[_Rule]:
    import cssselect

    label = _COUNTER_CONTENT.search(declarations)
    if not label and not _TELLING.search(declarations):
        return
    if "," not in selectors and ":not" not in selectors and not classes.issuperset(_CLASS.findall(selectors)):
        return
    style = ";".join(found[0] for found in _DECLARATION.finditer(declarations))
    try:
        for selector in cssselect.parse(selectors):
            xpath = cssselect.HTMLTranslator().selector_to_xpath(selector)
            if label and selector.pseudo_element in ("before", "marker"):
                yield _Rule(selector.specificity(), xpath, label[1], is_label=True)
            elif not selector.pseudo_element:
                yield _Rule(selector.specificity(), xpath, style, is_label=False)
    except cssselect.SelectorError as error:
        log.debug("A rule of a style sheet is passed over (%s)", type(error).__name__)
