"""The styles of an OpenDocument file, as far as they change what its text says."""

from collections.abc import Iterable

from pinpack.ingest.formats.markup.inline import Position, Style, position_of, symbol_font
from pinpack.ingest.formats.markup.list_labels import whole_number
from pinpack.ingest.formats.markup.xml_parts import Element, ancestry_of, attribute


class OdfStyles:
    def __init__(self, roots: Iterable[Element]) -> None:
        """Where two roots have a style of one name, that of the later root counts."""
        self._by_name: dict[str | None, Element] = {}
        self._lists: dict[str | None, Element] = {}
        self.outline: Element | None = None
        """The list style that numbers the headings."""
        self._families: dict[str | None, str | None] = {}
        for root in roots:
            faces = root.iterfind("{*}font-face-decls/*")
            self._families |= {attribute(face, "name"): attribute(face, "font-family") for face in faces}
            for group in root.iterchildren("{*}styles", "{*}automatic-styles"):
                self._by_name |= {attribute(style, "name"): style for style in group.iterchildren("{*}style")}
                self._lists |= {attribute(style, "name"): style for style in group.iterchildren("{*}list-style")}
                self.outline = next(group.iterchildren("{*}outline-style"), self.outline)

    def applied(self, name: str | None, outer: Style) -> Style:
        """The style of a text that has the named style, inside one that has the style `outer`."""
        if name is None:
            return outer
        line = self.value(name, "text-line-through-style") or self.value(name, "text-line-through-type")
        position = self.value(name, "text-position")
        font = self.value(name, "font-name") or self.value(name, "font-family")
        return Style(
            outer.is_struck if line is None else line != "none",
            outer.position if position is None else _position(position),
            outer.font if font is None else symbol_font(self._families.get(font, font)),
            outer.is_hidden or self.value(name, "display") == "none",
        )

    def value(self, name: str | None, property_name: str) -> str | None:
        """A property of the style, or else of the nearest style that it derives from."""
        for style in ancestry_of(name, self._by_name, lambda style: attribute(style, "parent-style-name")):
            for holder in (style, *style):
                found = attribute(holder, property_name)
                if found is not None:
                    return found
        return None

    def list_style(self, name: str | None) -> Element | None:
        return self._lists.get(name)


def _position(value: str) -> Position:
    """The value is a height and a size, as in "super 58%" or "-33% 58%". Text of full size is only nudged."""
    height, _, size = value.partition(" ")
    percent = {"super": 1, "sub": -1}.get(height) or whole_number(height.rstrip("%").partition(".")[0], 0)
    return "normal" if size == "100%" and height not in ("super", "sub") else position_of(percent)
