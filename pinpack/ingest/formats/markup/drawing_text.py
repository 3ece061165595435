"""The paragraphs of DrawingML, in which Office keeps the text of slides' and workbooks' shapes."""

import re
from collections.abc import Iterator, Sequence

from pinpack.ingest.formats.markup.equations import office_math_text
from pinpack.ingest.formats.markup.inline import (
    PLAIN,
    Run,
    Style,
    box_of_bullet,
    from_symbol_font,
    marked_text,
    position_of,
    symbol_font,
)
from pinpack.ingest.formats.markup.list_labels import numeral, whole_number
from pinpack.ingest.formats.markup.xml_parts import Element, attribute, tag_of
from pinpack.ingest.formats.sections import tidy

_BULLET_TAGS = ("{*}buNone", "{*}buAutoNum", "{*}buChar", "{*}buBlip")
# A scheme's name is a kind of numeral and then its punctuation, as in "alphaLcParenR".
_SCHEME = re.compile(r"(alphaLc|alphaUc|romanLc|romanUc)?.*?(ParenBoth|ParenR|Plain)?")
_NUMERALS = {"alphaLc": "aa", "alphaUc": "AA", "romanLc": "i", "romanUc": "I"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}
_PRIVATE_USE = re.compile("([\uf020-\uf0ff]+)")
_DEEPEST_LEVEL = 8


def body_text(body: Element, inherited: Sequence[Element] = ()) -> str:
    """The lines of a text body. `inherited` are the list styles of a slide's layout and master, the nearest first."""
    list_styles = [*body.findall("{*}lstStyle"), *inherited]
    numbering = _Numbering()
    written = []
    for paragraph in body.iterfind("{*}p"):
        lines = [line for line in map(tidy, _lines(paragraph)) if line]
        if not lines:
            continue
        own = paragraph.findall("{*}pPr")
        level = min(max(whole_number(own[0].get("lvl") if own else None, 0), 0), _DEEPEST_LEVEL)
        of_level = [found for style in list_styles for found in style.findall(f"{{*}}lvl{level + 1}pPr")]
        label = numbering.label(level, _bullet([*own, *of_level]))
        lines[0] = f"{label} {lines[0]}".lstrip()
        written += [f"{'  ' * level}{line}\n" for line in lines]
    return "".join(written)


def _lines(paragraph: Element) -> Iterator[str]:
    runs: list[Run] = []
    for child in paragraph:
        tag = tag_of(child)
        if tag == "br":
            yield marked_text(runs)
            runs = []
        elif tag in ("r", "fld"):
            # A sign from another font is a character for private use, and the run names that font apart.
            sign_font = symbol_font(attribute(child.find("{*}rPr/{*}sym"), "typeface"))
            pieces = _PRIVATE_USE.split(child.findtext("{*}t") or "")
            pieces[1::2] = [from_symbol_font(signs, sign_font) for signs in pieces[1::2]]
            runs.append(Run("".join(pieces), _style(child.find("{*}rPr"))))
        else:
            runs += [Run(office_math_text(equation)) for equation in child.iter("{*}oMath")]
    yield marked_text(runs)


def _style(properties: Element | None) -> Style:
    if properties is None:
        return PLAIN
    height = whole_number(properties.get("baseline", "").removesuffix("%"), 0)
    font = symbol_font(attribute(properties.find("{*}latin"), "typeface"))
    return Style(properties.get("strike", "noStrike") != "noStrike", position_of(height), font)


def _bullet(paragraph_properties: list[Element]) -> Element | None:
    return next((bullet for found in paragraph_properties for bullet in found.iterchildren(*_BULLET_TAGS)), None)


class _Numbering:
    """A paragraph continues the numbers of the last one at its level, if both have the same scheme and start."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[str, int, int]] = {}

    def label(self, level: int, bullet: Element | None) -> str:
        last = self._last.get(level)
        self._last = {outer: state for outer, state in self._last.items() if outer < level}
        if bullet is None:
            return ""
        if tag_of(bullet) != "buAutoNum":
            font = bullet.getparent().find("{*}buFont")
            return box_of_bullet(bullet.get("char", ""), "" if font is None else font.get("typeface", ""))
        scheme = bullet.get("type", "")
        start = whole_number(bullet.get("startAt"), 1)
        number = last[2] + 1 if last and last[:2] == (scheme, start) else start
        self._last[level] = (scheme, start, number)
        parts = _SCHEME.fullmatch(scheme)
        kind, punctuation = parts.groups("") if parts else ("", "")
        return _PUNCTUATION.get(punctuation, "{}.").format(numeral(number, _NUMERALS.get(kind, "1")))
