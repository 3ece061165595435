"""The labels of the items in a page's lists."""

import re
from dataclasses import dataclass

from pinpack.ingest.formats.documents.css import COUNTER_LABEL, declared
from pinpack.ingest.formats.markup.list_labels import numeral, whole_number
from pinpack.ingest.formats.markup.xml_parts import Element

OWN_LABELS = "data-own-labels"
"""A list with this attribute has each item's label in the item's text."""

_NUMERALS = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_NUMERALS |= {"lower-roman": "i", "upper-roman": "I", "decimal": "1", "decimal-leading-zero": "01"}
_LABEL_PART = re.compile(r"""counter(?P<all>s?)\((?P<arguments>[^)]*)\)|"(?P<text>[^"]*)"|'(?P<other_text>[^']*)'""")


@dataclass(slots=True)
class _List:
    element: Element
    number: int
    """The number of the last item."""
    step: int


class OpenLists:
    """The lists that a walk through a page is inside of."""

    def __init__(self) -> None:
        self._lists: list[_List] = []
        self._counters: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._lists)

    def open(self, element: Element) -> None:
        step = -1 if "reversed" in element.attrib else 1
        first = whole_number(element.get("start"), len(element.findall("li")) if step < 0 else 1)
        self._lists.append(_List(element, first - step, step))

    def close(self) -> None:
        self._lists.pop()

    def next_marker(self, item: Element) -> str:
        return "  " * (len(self._lists) - 1) + self._label(item, self._lists[-1])

    def _label(self, item: Element, current: _List) -> str:
        if OWN_LABELS in current.element.attrib:
            return ""
        if current.element.tag == "ul":
            return "- "
        current.number = whole_number(item.get("value"), current.number + current.step)
        # A CSS counter is assumed to have the number of its list's item, as in legal texts and Google Docs' exports.
        for name in declared(item).get("counter-increment", "").split()[:1]:
            self._counters[name] = current.number
        if COUNTER_LABEL in item.attrib:
            parts = _LABEL_PART.finditer(item.get(COUNTER_LABEL))
            return "".join(map(self._label_part, parts)).strip() + " "
        kind = _numeral_kind(item) or _numeral_kind(current.element)
        return "" if kind == "none" else f"{numeral(current.number, kind)}. "

    def _label_part(self, part: re.Match[str]) -> str:
        if part["arguments"] is None:
            return part["text"] or part["other_text"] or ""
        name, *others = (argument.strip().lower() for argument in part["arguments"].split(","))
        kind = _NUMERALS.get(others[-1], "1") if others else "1"
        if part["all"]:
            return ".".join(numeral(each.number, kind) for each in self._lists if each.element.tag == "ol")
        return numeral(self._counters.get(name, self._lists[-1].number), kind)


def _numeral_kind(element: Element) -> str:
    words = declared(element).get("list-style", "").split()
    if "none" in words:
        return "none"
    return next((_NUMERALS[word] for word in words if word in _NUMERALS), element.get("type") or "")
