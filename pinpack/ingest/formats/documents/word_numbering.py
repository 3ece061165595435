"""The labels of a Word document's numbered paragraphs. The file holds only the rules, so they are counted here."""

import re
from collections import defaultdict
from collections.abc import Iterator

from pinpack.ingest.formats.markup.inline import box_of_bullet
from pinpack.ingest.formats.markup.list_labels import Counters, numeral, whole_number
from pinpack.ingest.formats.markup.xml_parts import Element, ancestry_of, attribute

_NUMERALS = {"lowerLetter": "aa", "upperLetter": "AA", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}
_PLACEHOLDER = re.compile(r"%([1-9])")
_DEEPEST_LEVEL = 8


def value_at(element: Element | None, *path: str) -> str | None:
    """The `val` of the element that this path of names leads to."""
    if element is None:
        return None
    return attribute(element.find("/".join(f"{{*}}{name}" for name in path)), "val")


class WordStyles:
    def __init__(self, root: Element) -> None:
        self._by_id = {attribute(style, "styleId"): style for style in root.iterfind("{*}style")}

    def ancestry(self, style_id: str | None) -> Iterator[Element]:
        return ancestry_of(style_id, self._by_id, lambda style: value_at(style, "basedOn"))


class Numbering:
    """A paragraph names a list. Lists that share a definition share their count, unless they restart it."""

    def __init__(self, root: Element, styles: WordStyles) -> None:
        self._styles = styles
        self._lists = {attribute(found, "numId"): found for found in root.iterfind("{*}num")}
        self._definitions = {attribute(found, "abstractNumId"): found for found in root.iterfind("{*}abstractNum")}
        self._counters: dict[str | None, Counters] = defaultdict(Counters)
        self._begun: set[tuple[str | None, int]] = set()

    def next_label(self, paragraph: Element) -> str:
        """Count the paragraph. The label is empty for one that is in no list, or has a plain bullet."""
        holders = [paragraph, *self._styles.ancestry(value_at(paragraph, "pPr", "pStyle"))]
        list_id = _inherited(holders, "numId")
        definition_id = self._definition_id(list_id)
        if definition_id not in self._definitions:
            return ""
        overrides = {_depth(found): found for found in self._lists[list_id].iterfind("{*}lvlOverride")}
        levels = {_depth(level): level for level in self._definitions[definition_id].iterfind("{*}lvl")}
        levels |= {depth: level for depth, found in overrides.items() for level in found.iterfind("{*}lvl")}
        depth = _depth_of_paragraph(holders, levels)
        if depth not in levels:
            return ""

        restart = None if (list_id, depth) in self._begun else value_at(overrides.get(depth), "startOverride")
        self._begun.add((list_id, depth))
        counters = self._counters[definition_id]
        counters.advance(
            depth,
            lambda outer: whole_number(value_at(levels.get(outer), "start"), 0),
            None if restart is None else whole_number(restart, 1),
            # A level may say after which outer one it begins again, counted from 1. After 0 it never does.
            {inner for inner, level in levels.items() if whole_number(value_at(level, "lvlRestart"), inner) <= depth},
        )
        return _label(levels, depth, counters)

    def _definition_id(self, list_id: str | None) -> str | None:
        """A definition may only name a list style, whose own list then has the real one."""
        definition_id = value_at(self._lists.get(list_id), "abstractNumId")
        style_id = value_at(self._definitions.get(definition_id), "numStyleLink")
        if style_id is None:
            return definition_id
        linked_id = _inherited(list(self._styles.ancestry(style_id)), "numId")
        return value_at(self._lists.get(linked_id), "abstractNumId")


def _inherited(holders: list[Element], name: str) -> str | None:
    values = (value_at(holder, "pPr", "numPr", name) for holder in holders)
    return next((value for value in values if value is not None), None)


def _depth(level: Element) -> int:
    return min(whole_number(attribute(level, "ilvl"), 0), _DEEPEST_LEVEL)


def _depth_of_paragraph(holders: list[Element], levels: dict[int, Element]) -> int:
    """A paragraph or its style gives the level, or else the level names the style."""
    style_ids = {attribute(style, "styleId") for style in holders[1:]} - {None}
    by_style = next((depth for depth, level in levels.items() if value_at(level, "pStyle") in style_ids), 0)
    return whole_number(_inherited(holders, "ilvl"), by_style)


def _label(levels: dict[int, Element], depth: int, counters: Counters) -> str:
    level = levels[depth]
    pattern = value_at(level, "lvlText")
    if value_at(level, "numFmt") == "bullet":
        return box_of_bullet(pattern or "", attribute(level.find("{*}rPr/{*}rFonts"), "ascii") or "")
    is_legal = level.find("{*}isLgl") is not None  # Legal numbering writes every level in digits.

    def number(placeholder: re.Match[str]) -> str:
        shown_depth = int(placeholder[1]) - 1
        number_format = value_at(levels.get(shown_depth), "numFmt") or ""
        if number_format in ("none", "bullet"):
            return ""
        kind = _NUMERALS.get(number_format, "1")
        return numeral(counters.at(shown_depth), "1" if is_legal and kind != "01" else kind)

    return _PLACEHOLDER.sub(number, f"%{depth + 1}." if pattern is None else pattern).strip()
